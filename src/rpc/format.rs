//! The two encodings of arguments and results.
//!
//! serde only ever meets JSON. EDN is translated on the way in and out, text to text, so a type
//! behaves alike in both.

use std::borrow::Cow;
use std::io;

use serde::Serialize;
use serde::de::DeserializeOwned;

use super::edn::{self, Brackets};
use super::fault::Fault;
use super::limits::{MAX_RESULT_BYTES, too_deep};
use super::scan;

/// How a call's arguments and result are written.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Format {
    /// JSON.
    #[default]
    Json = 1,
    /// Clojure's EDN, which the wire calls `clj`.
    Edn = 2,
}

impl Format {
    /// Writes one value, as a server writes a result.
    pub fn encode(self, value: &impl Serialize) -> Result<Vec<u8>, String> {
        let mut output = Vec::new();
        self.write_with(Brackets::List, value, &mut output).map_err(|error| error.to_string())?;
        Ok(output)
    }

    /// Reads one value.
    pub fn decode<T: DeserializeOwned>(self, bytes: &[u8]) -> Result<T, String> {
        serde_json::from_str(&self.to_json(bytes)?).map_err(|error| error.to_string())
    }

    pub(super) fn of_content_type(code: u8) -> Option<Self> {
        [Self::Json, Self::Edn].into_iter().find(|format| *format as u8 == code)
    }

    /// The value in `bytes` as JSON. No bytes at all stand for `null`.
    pub(super) fn to_json(self, bytes: &[u8]) -> Result<Cow<'_, str>, String> {
        let text = str::from_utf8(bytes).map_err(|error| format!("the text is not UTF-8: {error}"))?;
        if text.trim_ascii().is_empty() {
            return Ok("null".into());
        }
        match self {
            Self::Json if scan::is_too_deep(bytes) => Err(too_deep()),
            Self::Json => Ok(text.into()),
            Self::Edn => edn::to_json(text).map(Cow::Owned),
        }
    }

    /// Appends a result.
    pub(super) fn write(self, value: &(impl Serialize + ?Sized), output: &mut Vec<u8>) -> Result<(), Fault> {
        self.write_with(Brackets::List, value, output)
            .map_err(|error| Fault::failed(format_args!("the result cannot be encoded: {error}")))
    }

    pub(super) fn write_with(
        self,
        brackets: Brackets,
        value: &(impl Serialize + ?Sized),
        output: &mut Vec<u8>,
    ) -> serde_json::Result<()> {
        match self {
            Self::Json => serde_json::to_writer(Capped::new(output), value),
            Self::Edn => {
                let mut json = Vec::new();
                serde_json::to_writer(Capped::new(&mut json), value)?;
                edn::from_json(&json, brackets, output);
                Ok(())
            }
        }
    }
}

/// Stops the serializer as soon as a value is too long, so that the rest of it is never held.
struct Capped<'a> {
    output: &'a mut Vec<u8>,
    max_length: usize,
}

impl<'a> Capped<'a> {
    fn new(output: &'a mut Vec<u8>) -> Self {
        Self { max_length: output.len() + MAX_RESULT_BYTES, output }
    }
}

impl io::Write for Capped<'_> {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.write_all(bytes)?;
        Ok(bytes.len())
    }

    #[inline]
    fn write_all(&mut self, bytes: &[u8]) -> io::Result<()> {
        if self.output.len() + bytes.len() > self.max_length {
            return Err(too_long());
        }
        self.output.extend_from_slice(bytes);
        Ok(())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

#[cold]
fn too_long() -> io::Error {
    io::Error::other(format!("it is longer than {} MiB; split it", MAX_RESULT_BYTES >> 20))
}
