//! Places in a request's head, which is kept as the text that came.

/// Where a part of a head lies. A head is shorter than 64 KiB.
#[derive(Clone, Copy)]
pub(super) struct Span {
    start: u16,
    length: u16,
}

impl Span {
    pub(super) const BYTES: usize = 4;

    /// The place of `part`, which must be a slice of `head`.
    pub(super) fn of(part: &[u8], head: &[u8]) -> Self {
        let start = part.as_ptr().addr() - head.as_ptr().addr();
        debug_assert!(start + part.len() <= head.len().min(u16::MAX.into()));
        Self { start: start as u16, length: part.len() as u16 }
    }

    pub(super) fn len(self) -> usize {
        self.length.into()
    }

    pub(super) fn within(self, head: &[u8]) -> &[u8] {
        &head[self.start.into()..usize::from(self.start) + self.len()]
    }

    pub(super) fn before(self, head: &[u8]) -> &[u8] {
        &head[..self.start.into()]
    }

    pub(super) fn to_bytes(self) -> [u8; Self::BYTES] {
        (u32::from(self.start) | u32::from(self.length) << 16).to_le_bytes()
    }

    pub(super) fn from_bytes(bytes: [u8; Self::BYTES]) -> Self {
        let both = u32::from_le_bytes(bytes);
        Self { start: both as u16, length: (both >> 16) as u16 }
    }
}
