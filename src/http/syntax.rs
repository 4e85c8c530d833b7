//! The pieces of HTTP's grammar that heads, bodies and responses share.

/// The most bytes in a request line and its headers, and in a chunked body's extensions and trailers.
pub(super) const MAX_HEAD_BYTES: usize = 32 << 10;

/// Why bytes are not a request that can be served: the status to close the connection with, and the cause.
pub(super) struct Malformed(pub(super) u16, pub(super) &'static str);

/// Whether `byte` may stand in a method or a header's name.
pub(super) fn is_token_byte(byte: &u8) -> bool {
    byte.is_ascii_alphanumeric() || b"!#$%&'*+-.^_`|~".contains(byte)
}

/// Whether `byte` may stand in a header's value.
pub(super) fn is_value_byte(byte: &u8) -> bool {
    *byte == b'\t' || !byte.is_ascii_control()
}

/// Digits only, and at least one: `str::parse` would also take a plus sign.
pub(super) fn parse_number(digits: &[u8], radix: u32) -> Option<usize> {
    if digits.is_empty() {
        return None;
    }
    let mut number: usize = 0;
    for &digit in digits {
        let value = char::from(digit).to_digit(radix)?;
        number = number.checked_mul(radix as usize)?.checked_add(value as usize)?;
    }
    Some(number)
}
