//! gzip for requests and responses.

use std::borrow::Cow;
use std::cell::RefCell;
use std::io::Read;

use flate2::bufread::MultiGzDecoder;
use flate2::{Compress, Compression, FlushCompress, Status};

use super::BadRequest;

/// The most that a compressed request may inflate to.
pub const MAX_INFLATED_BYTES: usize = 1 << 20;

/// Inflates `body` if it is gzip. The first bytes decide, since some senders leave out `Content-Encoding`.
pub fn inflate(body: &[u8]) -> Result<Cow<'_, [u8]>, BadRequest> {
    if !body.starts_with(&[0x1f, 0x8b]) {
        return Ok(body.into());
    }
    let mut plain = Vec::with_capacity((body.len() * 4).min(MAX_INFLATED_BYTES));
    let mut decoder = MultiGzDecoder::new(body).take(MAX_INFLATED_BYTES as u64 + 1);
    match decoder.read_to_end(&mut plain) {
        Ok(length) if length > MAX_INFLATED_BYTES => Err(BadRequest::TooLarge),
        Ok(_) => Ok(plain.into()),
        Err(_) => Err(BadRequest::BadGzip),
    }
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
