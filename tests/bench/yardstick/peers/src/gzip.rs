//! Compressed requests, with the same library as bidloop and a decoder that is kept.

use std::cell::RefCell;
use std::io::{self, Cursor, Read};

use flate2::bufread::GzDecoder;

/// `None` if `body` is not gzip.
pub fn inflate(body: &[u8]) -> io::Result<Option<Vec<u8>>> {
    if !body.starts_with(&[0x1f, 0x8b]) {
        return Ok(None);
    }
    thread_local! {
        static DECODER: RefCell<GzDecoder<Cursor<Vec<u8>>>> = RefCell::new(GzDecoder::new(Cursor::default()));
    }
    DECODER.with_borrow_mut(|decoder| {
        decoder.reset(Cursor::new(body.to_vec()));
        let mut plain = Vec::with_capacity(4 * body.len());
        decoder.take(1 << 20).read_to_end(&mut plain)?;
        Ok(Some(plain))
    })
}
