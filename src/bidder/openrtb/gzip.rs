//! gzip for requests and responses.

use std::cell::RefCell;
use std::io::{Cursor, Read};
use std::ops::Deref;

use flate2::bufread::GzDecoder;
use flate2::{Compress, Compression, Crc, FlushCompress, Status};

use super::BadRequest;
pub use super::error::MAX_INFLATED_BYTES;
use crate::engine::net::buffer_pool;

/// A response up to this size fits one packet with its headers, so making it smaller would gain nothing.
const ONE_PACKET_BYTES: usize = 1_300;

/// A body without compression. The memory of one that was inflated is used again once this is dropped.
pub struct Inflated<'a>(Bytes<'a>);

enum Bytes<'a> {
    AsSent(&'a [u8]),
    Pooled(Vec<u8>),
}

impl Deref for Inflated<'_> {
    type Target = [u8];

    fn deref(&self) -> &[u8] {
        match &self.0 {
            Bytes::AsSent(bytes) => bytes,
            Bytes::Pooled(buffer) => buffer,
        }
    }
}

impl Drop for Bytes<'_> {
    fn drop(&mut self) {
        if let Self::Pooled(buffer) = self {
            buffer_pool::put(std::mem::take(buffer));
        }
    }
}

/// Inflates `body` if it is gzip. The first bytes decide, since some senders leave out `Content-Encoding`.
pub fn inflate(body: &[u8]) -> Result<Inflated<'_>, BadRequest> {
    if !body.starts_with(&[0x1f, 0x8b]) {
        return Ok(Inflated(Bytes::AsSent(body)));
    }
    thread_local! {
        // Setting one up clears 40 KiB. Since it outlives the body, it reads from a copy.
        static DECODER: RefCell<GzDecoder<Cursor<Vec<u8>>>> = RefCell::new(GzDecoder::new(Cursor::default()));
    }
    let mut copy = buffer_pool::take(body.len());
    copy.extend_from_slice(body);
    let mut plain = buffer_pool::take(expected_length(body));
    DECODER.with_borrow_mut(|decoder| {
        *decoder.get_mut() = Cursor::new(copy);
        let outcome = inflate_members(decoder, &mut plain);
        buffer_pool::put(std::mem::take(decoder.get_mut()).into_inner());
        outcome
    })?;
    Ok(Inflated(Bytes::Pooled(plain)))
}

/// The room to make for inflating `body`. Its last four bytes state the length, which is believed within reason.
fn expected_length(body: &[u8]) -> usize {
    // The decoder's fast loop runs only while it has room for the longest match.
    const SLACK_BYTES: usize = 300;
    let stated = body.last_chunk().map_or(0, |length| u32::from_le_bytes(*length) as usize);
    stated.min(16 * body.len()).min(MAX_INFLATED_BYTES) + SLACK_BYTES
}

/// A gzip file may be several, one after the other.
fn inflate_members(decoder: &mut GzDecoder<Cursor<Vec<u8>>>, plain: &mut Vec<u8>) -> Result<(), BadRequest> {
    let length = decoder.get_ref().get_ref().len();
    while decoder.get_ref().position() < length as u64 {
        let rest = std::mem::take(decoder.get_mut());
        decoder.reset(rest);
        let room = MAX_INFLATED_BYTES + 1 - plain.len();
        decoder.take(room as u64).read_to_end(plain).map_err(|_| BadRequest::BadGzip)?;
        if plain.len() > MAX_INFLATED_BYTES {
            return Err(BadRequest::TooLarge);
        }
    }
    Ok(())
}

/// Whether an `Accept-Encoding` header permits a gzip response.
pub fn is_accepted(accept_encoding: &str) -> bool {
    accept_encoding.split(',').any(|choice| {
        let (coding, weight) = choice.split_once(';').unwrap_or((choice, "q=1"));
        coding.trim().eq_ignore_ascii_case("gzip") && weight.bytes().any(|byte| matches!(byte, b'1'..=b'9'))
    })
}

/// Compresses a response, for speed rather than size.
pub fn compress(body: &[u8]) -> Vec<u8> {
    if body.len() <= ONE_PACKET_BYTES {
        return store(body);
    }
    thread_local! {
        // Setting one up costs more than compressing a bid.
        static COMPRESSOR: RefCell<Compress> = RefCell::new(Compress::new_gzip(Compression::fast(), 15));
    }
    // At worst a byte takes nine bits, and the header and trailer come on top.
    let mut compressed = buffer_pool::take(body.len() + body.len() / 7 + 64);
    let status = COMPRESSOR.with_borrow_mut(|compressor| {
        compressor.reset();
        compressor.compress_vec(body, &mut compressed, FlushCompress::Finish)
    });
    assert!(matches!(status, Ok(Status::StreamEnd)), "there is room for the worst case");
    compressed
}

/// Wraps `body` as it is, in one stored block. Even a compressor that is kept must clear 128 KiB each time.
fn store(body: &[u8]) -> Vec<u8> {
    const HEADER: &[u8] = &[0x1f, 0x8b, 8, 0, 0, 0, 0, 0, 0, 0xff];
    const LAST_BLOCK_STORED: &[u8] = &[1];
    let length = body.len() as u16;
    let mut crc = Crc::new();
    crc.update(body);
    let mut stored = buffer_pool::take(body.len() + 32);
    stored.extend_from_slice(HEADER);
    stored.extend_from_slice(LAST_BLOCK_STORED);
    stored.extend_from_slice(&length.to_le_bytes());
    stored.extend_from_slice(&(!length).to_le_bytes());
    stored.extend_from_slice(body);
    stored.extend_from_slice(&crc.sum().to_le_bytes());
    stored.extend_from_slice(&crc.amount().to_le_bytes());
    stored
}
