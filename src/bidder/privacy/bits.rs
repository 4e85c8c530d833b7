//! The encoding that TCF and GPP share: each character of URL-safe Base64 is six bits of a stream, highest first.

use crate::text::base64;

/// Each digit's value, as a table, since a branch for each character would be mispredicted.
const VALUES: [u8; 256] = {
    let mut values = [0; 256];
    let mut digit = 0;
    while digit < values.len() {
        if let Some(value) = base64::value(digit as u8) {
            values[digit] = value;
        }
        digit += 1;
    }
    values
};

/// A place in a stream of bits. Nothing is decoded until it is read, and a read past the end gives `None`.
#[derive(Clone, Copy)]
pub(super) struct Bits<'a> {
    digits: &'a [u8],
    position: usize,
}

impl<'a> Bits<'a> {
    /// `None` if `text` has a character that is not a digit.
    pub fn new(text: &'a str) -> Option<Self> {
        // With no early exit, this compiles to vector instructions.
        let is_digit = |byte: u8| {
            ((byte | 0x20).wrapping_sub(b'a') < 26) | byte.is_ascii_digit() | (byte == b'-') | (byte == b'_')
        };
        let are_digits = text.bytes().fold(true, |all, byte| all & is_digit(byte));
        are_digits.then_some(Self { digits: text.as_bytes(), position: 0 })
    }

    /// How many bits the whole stream has.
    pub fn length(self) -> usize {
        6 * self.digits.len()
    }

    /// The number of `width` bits that starts `offset` bits from here. The width is at most 54.
    #[inline(always)]
    pub fn at(self, offset: usize, width: usize) -> Option<u64> {
        let start = self.position + offset;
        let end = start + width;
        let mut bits = 0;
        for digit in self.digits.get(start / 6..end.div_ceil(6))? {
            bits = bits << 6 | u64::from(VALUES[usize::from(*digit)]);
        }
        let spare = end.next_multiple_of(6) - end;
        Some(bits >> spare & ((1 << width) - 1))
    }

    /// Reads the next `width` bits as a number.
    #[inline(always)]
    pub fn take(&mut self, width: usize) -> Option<u64> {
        let number = self.at(0, width)?;
        self.position += width;
        Some(number)
    }

    pub fn skip(&mut self, width: usize) -> Option<()> {
        self.position += width;
        (self.position <= self.length()).then_some(())
    }
}
