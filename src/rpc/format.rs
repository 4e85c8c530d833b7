//! The two encodings of arguments and results.
//!
//! serde only ever meets JSON. EDN is translated on the way in and out, text to text, so a type
//! behaves alike in both.

use std::borrow::Cow;

use serde::Serialize;
use serde::de::DeserializeOwned;

use super::edn::{self, Brackets};
use super::{MAX_NESTING, outcome::Fault};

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
        self.write_with(Brackets::List, value, &mut output).map(|()| output).map_err(|error| error.to_string())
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
        match self {
            _ if bytes.trim_ascii().is_empty() => Ok("null".into()),
            Self::Json if is_too_deep(bytes) => Err(too_deep()),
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
            Self::Json => serde_json::to_writer(output, value),
            Self::Edn => serde_json::to_vec(value).map(|json| edn::from_json(&json, brackets, output)),
        }
    }
}

pub(super) fn too_deep() -> String {
    format!("values are nested more than {MAX_NESTING} deep")
}

/// serde_json has a limit of its own, but not for the values that it skips or keeps raw.
fn is_too_deep(json: &[u8]) -> bool {
    // Counting brackets, in blocks so that it vectorises, clears most texts without a look at their strings.
    let count = |block: &[u8]| block.iter().map(|byte| u8::from((*byte == b'[') | (*byte == b'{'))).sum::<u8>();
    if json.len() <= MAX_NESTING || json.chunks(128).map(count).map(usize::from).sum::<usize>() <= MAX_NESTING {
        return false;
    }
    let (mut depth, mut rest) = (0, json);
    while let [byte, after @ ..] = rest {
        rest = after;
        match byte {
            b'"' => rest = &rest[edn::string_length(rest).map_or(rest.len(), |length| length + 1)..],
            b'[' | b'{' if depth == MAX_NESTING => return true,
            b'[' | b'{' => depth += 1,
            b']' | b'}' => depth = depth.saturating_sub(1),
            _ => {}
        }
    }
    false
}
