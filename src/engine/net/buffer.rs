//! A queue of bytes: what has been received and not decoded, or encoded and not sent.

use std::mem;

use super::buffer_pool;

/// Bytes join at the back and leave at the front. By default, an empty buffer holds no memory.
#[derive(Default)]
pub(crate) struct Buffer {
    bytes: Vec<u8>,
    /// The bytes before this have left.
    start: usize,
    /// How much memory it may keep while it is empty.
    kept_bytes: usize,
}

impl Buffer {
    /// A buffer that keeps up to `kept_bytes` of memory while it is empty, for a socket that is always busy.
    pub(crate) fn keeping(kept_bytes: usize) -> Self {
        Self { kept_bytes, ..Self::default() }
    }

    /// The bytes that have not left.
    pub(crate) fn as_slice(&self) -> &[u8] {
        &self.bytes[self.start..]
    }

    /// How many bytes have not left.
    pub(crate) fn len(&self) -> usize {
        self.bytes.len() - self.start
    }

    /// Whether all have.
    pub(crate) fn is_empty(&self) -> bool {
        self.len() == 0
    }

    /// For a codec to append to. What is already there must stay as it is.
    pub(crate) fn back(&mut self) -> &mut Vec<u8> {
        &mut self.bytes
    }

    /// Copies `bytes` to the back.
    pub(crate) fn extend(&mut self, bytes: &[u8]) {
        if self.bytes.capacity() == 0 && !bytes.is_empty() {
            self.bytes = buffer_pool::take(bytes.len());
        }
        self.bytes.extend_from_slice(bytes);
    }

    /// Adds `bytes` to the back. An empty buffer takes the vector over, and copies nothing.
    pub(crate) fn append(&mut self, bytes: Vec<u8>) {
        if self.is_empty() && !bytes.is_empty() {
            buffer_pool::put(mem::replace(&mut self.bytes, bytes));
        } else {
            self.extend(&bytes);
            buffer_pool::put(bytes);
        }
    }

    /// Drops `count` bytes from the front.
    pub(crate) fn consume(&mut self, count: usize) {
        assert!(count <= self.len(), "more bytes were consumed than the buffer holds");
        self.start += count;
        if self.is_empty() {
            self.bytes.clear();
            if self.bytes.capacity() > self.kept_bytes {
                buffer_pool::put(mem::take(&mut self.bytes));
            }
            self.start = 0;
        } else if self.start > self.len() {
            // Moving only once most has left keeps the time linear.
            self.bytes.drain(..self.start);
            self.start = 0;
        }
    }
}
