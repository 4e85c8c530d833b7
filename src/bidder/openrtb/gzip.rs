//! gzip for requests and responses.

use std::borrow::Cow;
use std::cell::RefCell;
use std::io::{Cursor, Read};

use flate2::bufread::GzDecoder;
use flate2::{Compress, Compression, Crc, FlushCompress, Status};

use super::BadRequest;

/// The most that a compressed request may inflate to.
pub const MAX_INFLATED_BYTES: usize = 1 << 20;
/// A response up to this size fits one packet with its headers, so making it smaller would gain nothing.
const ONE_PACKET_BYTES: usize = 1_300;

/// Inflates `body` if it is gzip. The first bytes decide, since some senders leave out `Content-Encoding`.
pub fn inflate(body: &[u8]) -> Result<Cow<'_, [u8]>, BadRequest> {
    if !body.starts_with(&[0x1f, 0x8b]) {
        return Ok(body.into());
    }
    thread_local! {
        // Setting one up clears 40 KiB.
        static DECODER: RefCell<GzDecoder<Cursor<Vec<u8>>>> = RefCell::new(GzDecoder::new(Cursor::default()));
    }
    DECODER.with_borrow_mut(|decoder| {
        *decoder.get_mut() = Cursor::new(body.to_vec());
        let plain = inflate_members(decoder);
        *decoder.get_mut() = Cursor::default();
        plain.map(Cow::Owned)
    })
}

fn inflate_members(decoder: &mut GzDecoder<Cursor<Vec<u8>>>) -> Result<Vec<u8>, BadRequest> {
    let length = decoder.get_ref().get_ref().len();
    let mut plain = Vec::with_capacity((length * 4).min(MAX_INFLATED_BYTES));
    while decoder.get_ref().position() < length as u64 {
        let rest = std::mem::take(decoder.get_mut());
        decoder.reset(rest);
        let room = MAX_INFLATED_BYTES + 1 - plain.len();
        decoder.take(room as u64).read_to_end(&mut plain).map_err(|_| BadRequest::BadGzip)?;
        if plain.len() > MAX_INFLATED_BYTES {
            return Err(BadRequest::TooLarge);
        }
    }
    Ok(plain)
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
    let mut compressed = Vec::with_capacity(body.len() + body.len() / 7 + 64);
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
    let (mut crc, length) = (Crc::new(), body.len() as u16);
    crc.update(body);
    let (sum, amount) = (crc.sum().to_le_bytes(), crc.amount().to_le_bytes());
    [HEADER, LAST_BLOCK_STORED, &length.to_le_bytes(), &(!length).to_le_bytes(), body, &sum, &amount].concat()
}
