//! A request's body, of a declared length or in chunks, taken as it arrives.

use super::syntax::{MAX_HEAD_BYTES, Malformed, is_token_byte, is_value_byte, parse_number};

const MAX_LINE_BYTES: usize = 8 << 10;
const MAX_SIZE_DIGITS: usize = 16;

const TOO_LARGE: Malformed = Malformed(413, "the request's body is larger than this server takes");
const BAD_CHUNK: Malformed = Malformed(400, "the body is not valid chunked encoding");
const LONG_EXTRAS: Malformed = Malformed(431, "the body's chunk extensions and trailers are too long");

/// Where the reading of one body stands.
pub(super) struct BodyReader {
    expecting: Expecting,
    /// How many more bytes of data are allowed.
    room: usize,
    /// How many more bytes of chunk extensions and trailers are allowed. They are checked, then dropped.
    room_for_extras: usize,
}

#[derive(Clone, Copy)]
enum Expecting {
    Data { bytes: usize, is_chunk: bool },
    EndOfChunk,
    ChunkSize,
    Trailer,
    Nothing,
}

impl BodyReader {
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
            match self.expecting {
                Expecting::Nothing => return Ok(true),
                Expecting::Data { bytes, is_chunk } => {
                    let count = bytes.min(input.len());
                    data.extend_from_slice(&input[..count]);
                    *input = &input[count..];
                    if count < bytes {
                        self.expecting = Expecting::Data { bytes: bytes - count, is_chunk };
                        return Ok(false);
                    }
                    self.expecting = if is_chunk { Expecting::EndOfChunk } else { Expecting::Nothing };
                }
                Expecting::EndOfChunk => {
                    if !take_line_end(input)? {
                        return Ok(false);
                    }
                    self.expecting = Expecting::ChunkSize;
                }
                Expecting::ChunkSize => match take_line(input)? {
                    Some(line) => self.read_chunk_size(line)?,
                    None => return Ok(false),
                },
                Expecting::Trailer => match take_line(input)? {
                    Some(line) => self.read_trailer(line)?,
                    None => return Ok(false),
                },
            }
        }
    }

    fn read_chunk_size(&mut self, line: &[u8]) -> Result<(), Malformed> {
        let digit_count = line.iter().take_while(|byte| byte.is_ascii_hexdigit()).count();
        let (digits, extensions) = line.split_at(digit_count);
        if digit_count > MAX_SIZE_DIGITS || !are_extensions(extensions) {
            return Err(BAD_CHUNK);
        }
        let bytes = parse_number(digits, 16).ok_or(BAD_CHUNK)?;
        self.room = self.room.checked_sub(bytes).ok_or(TOO_LARGE)?;
        self.room_for_extras = self.room_for_extras.checked_sub(extensions.len()).ok_or(LONG_EXTRAS)?;
        self.expecting = if bytes == 0 { Expecting::Trailer } else { Expecting::Data { bytes, is_chunk: true } };
        Ok(())
    }

    fn read_trailer(&mut self, line: &[u8]) -> Result<(), Malformed> {
        self.room_for_extras = self.room_for_extras.checked_sub(line.len()).ok_or(LONG_EXTRAS)?;
        if line.is_empty() {
            self.expecting = Expecting::Nothing;
        } else if !matches!(after_token(line), Some([b':', ..])) {
            return Err(BAD_CHUNK);
        }
        Ok(())
    }
}

/// Takes a line, and returns it without its CRLF. It holds no control character but tabs.
fn take_line<'a>(input: &mut &'a [u8]) -> Result<Option<&'a [u8]>, Malformed> {
    let length = input.iter().take(MAX_LINE_BYTES).take_while(|byte| is_value_byte(byte)).count();
    if length == MAX_LINE_BYTES {
        return Err(LONG_EXTRAS);
    }
    let line = &input[..length];
    let mut rest = &input[length..];
    if !take_line_end(&mut rest)? {
        return Ok(None);
    }
    *input = rest;
    Ok(Some(line))
}

/// Takes the CRLF that must come next, and says whether it has arrived.
fn take_line_end(input: &mut &[u8]) -> Result<bool, Malformed> {
    match *input {
        [b'\r', b'\n', rest @ ..] => {
            *input = rest;
            Ok(true)
        }
        [] | [b'\r'] => Ok(false),
        _ => Err(BAD_CHUNK),
    }
}

/// Any number of `;name`, `;name=token` and `;name="quoted"`.
fn are_extensions(mut text: &[u8]) -> bool {
    while let Some(rest) = after_extension(text) {
        text = rest;
    }
    text.is_empty()
}

fn after_extension(text: &[u8]) -> Option<&[u8]> {
    let name = text.trim_ascii_start().strip_prefix(b";")?.trim_ascii_start();
    let after_name = after_token(name)?;
    let Some(value) = after_name.trim_ascii_start().strip_prefix(b"=") else {
        return Some(after_name);
    };
    match value.trim_ascii_start() {
        [b'"', quoted @ ..] => after_closing_quote(quoted),
        token => after_token(token),
    }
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
