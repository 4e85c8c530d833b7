//! A request's body, of a declared length or in chunks, taken as it arrives.

use super::head::parse_number;
use super::{MAX_HEAD_BYTES, Malformed, is_token_byte, is_value_byte};

const MAX_LINE_BYTES: usize = 8 << 10;

const TOO_LARGE: Malformed = Malformed(413, "the request's body is larger than this server takes");
const BAD_CHUNK: Malformed = Malformed(400, "the body is not valid chunked encoding");
const LONG_EXTRAS: Malformed = Malformed(431, "the body's chunk extensions and trailers are too long");

/// Where the reading of one body stands.
pub(super) struct Body {
    expecting: Expecting,
    /// How many more bytes of data are allowed.
    room: usize,
    /// How many more bytes of chunk extensions and trailers are allowed. They are checked, then dropped.
    room_for_extras: usize,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Expecting {
    Data { bytes: usize, is_chunk: bool },
    EndOfChunk,
    ChunkSize,
    Trailer,
    Nothing,
}

impl Body {
    pub(super) fn of_length(bytes: usize, max_bytes: usize) -> Result<Self, Malformed> {
        let room = max_bytes.checked_sub(bytes).ok_or(TOO_LARGE)?;
        Ok(Self { expecting: Expecting::Data { bytes, is_chunk: false }, room, room_for_extras: 0 })
    }

    pub(super) fn chunked(max_bytes: usize) -> Self {
        Self { expecting: Expecting::ChunkSize, room: max_bytes, room_for_extras: MAX_HEAD_BYTES }
    }

    /// Moves data from the front of `input` to `data`, and says whether the body is complete.
    pub(super) fn read(&mut self, input: &mut &[u8], data: &mut Vec<u8>) -> Result<bool, Malformed> {
        loop {
            self.expecting = match self.expecting {
                Expecting::Nothing => return Ok(true),
                Expecting::Data { bytes: 0, is_chunk: true } => Expecting::EndOfChunk,
                Expecting::Data { bytes: 0, is_chunk: false } => Expecting::Nothing,
                Expecting::Data { .. } if input.is_empty() => return Ok(false),
                Expecting::Data { bytes, is_chunk } => {
                    let here;
                    (here, *input) = input.split_at(bytes.min(input.len()));
                    data.extend(here);
                    Expecting::Data { bytes: bytes - here.len(), is_chunk }
                }
                Expecting::EndOfChunk if !b"\r\n".starts_with(&input[..input.len().min(2)]) => return Err(BAD_CHUNK),
                expecting => match take_line(input)? {
                    None => return Ok(false),
                    Some(_) if expecting == Expecting::EndOfChunk => Expecting::ChunkSize,
                    Some(line) if expecting == Expecting::ChunkSize => self.after_chunk_size(line)?,
                    Some(line) => self.after_trailer(line)?,
                },
            };
        }
    }

    fn after_chunk_size(&mut self, line: &[u8]) -> Result<Expecting, Malformed> {
        let (digits, extensions) = line.split_at(line.iter().take_while(|byte| byte.is_ascii_hexdigit()).count());
        let bytes =
            parse_number(digits, 16).filter(|_| digits.len() <= 16 && are_extensions(extensions)).ok_or(BAD_CHUNK)?;
        self.room = self.room.checked_sub(bytes).ok_or(TOO_LARGE)?;
        self.room_for_extras = self.room_for_extras.checked_sub(extensions.len()).ok_or(LONG_EXTRAS)?;
        Ok(if bytes == 0 { Expecting::Trailer } else { Expecting::Data { bytes, is_chunk: true } })
    }

    fn after_trailer(&mut self, line: &[u8]) -> Result<Expecting, Malformed> {
        self.room_for_extras = self.room_for_extras.checked_sub(line.len()).ok_or(LONG_EXTRAS)?;
        match after_token(line) {
            _ if line.is_empty() => Ok(Expecting::Nothing),
            Some([b':', ..]) => Ok(Expecting::Trailer),
            _ => Err(BAD_CHUNK),
        }
    }
}

/// A line without its CRLF. It holds no control character but tabs.
fn take_line<'a>(input: &mut &'a [u8]) -> Result<Option<&'a [u8]>, Malformed> {
    let length = input.iter().take(MAX_LINE_BYTES).take_while(|byte| is_value_byte(byte)).count();
    match input.split_at(length) {
        _ if length == MAX_LINE_BYTES => Err(LONG_EXTRAS),
        (line, [b'\r', b'\n', rest @ ..]) => {
            *input = rest;
            Ok(Some(line))
        }
        (_, [] | [b'\r']) => Ok(None),
        _ => Err(BAD_CHUNK),
    }
}

/// Any number of `;name`, `;name=token` and `;name="quoted"`.
fn are_extensions(mut rest: &[u8]) -> bool {
    fn after_extension(text: &[u8]) -> Option<&[u8]> {
        let rest = after_token(text.trim_ascii_start().strip_prefix(b";")?.trim_ascii_start())?;
        match rest.trim_ascii_start().strip_prefix(b"=").map(<[u8]>::trim_ascii_start) {
            Some([b'"', quoted @ ..]) => after_closing_quote(quoted),
            Some(value) => after_token(value),
            None => Some(rest),
        }
    }
    while let Some(after) = after_extension(rest) {
        rest = after;
    }
    rest.is_empty()
}

fn after_token(text: &[u8]) -> Option<&[u8]> {
    let length = text.iter().take_while(|byte| is_token_byte(byte)).count();
    (length > 0).then(|| &text[length..])
}

fn after_closing_quote(mut text: &[u8]) -> Option<&[u8]> {
    loop {
        text = match text {
            [b'"', rest @ ..] => return Some(rest),
            [b'\\', _, rest @ ..] | [_, rest @ ..] => rest,
            [] => return None,
        };
    }
}
