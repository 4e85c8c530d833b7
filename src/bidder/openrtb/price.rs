//! Currency codes, and decimal amounts read and written without floating point.

use std::fmt;

use crate::text::digits;

/// An ISO 4217 code, in capitals.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub struct Currency([u8; 3]);

impl Currency {
    /// What OpenRTB assumes where no currency is named.
    pub const USD: Self = Self(*b"USD");
    pub(super) const UNKNOWN: Self = Self(*b"???");

    /// Reads three letters in any case.
    #[inline]
    pub fn parse(code: &str) -> Option<Self> {
        let code = if code.len() == 3 { code } else { code.trim_ascii() };
        let &[a, b, c] = code.as_bytes() else { return None };
        // The two cases of a letter differ in one bit.
        let [a, b, c] = [a & !0x20, b & !0x20, c & !0x20];
        (a.is_ascii_uppercase() && b.is_ascii_uppercase() && c.is_ascii_uppercase()).then_some(Self([a, b, c]))
    }

    /// The code.
    pub fn as_str(&self) -> &str {
        str::from_utf8(&self.0).expect("a currency code is ASCII")
    }

    /// The code, as ASCII.
    pub fn as_bytes(&self) -> &[u8; 3] {
        &self.0
    }
}

impl Default for Currency {
    fn default() -> Self {
        Self::USD
    }
}

impl fmt::Display for Currency {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str(self.as_str())
    }
}

impl fmt::Debug for Currency {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str(self.as_str())
    }
}

/// Reads a price such as `2.5` or `1.2E-3` as millionths, to the nearest. `None` for anything else, or a negative one.
pub fn parse_micros(text: &str) -> Option<i64> {
    parse_scaled(text, 6)
}

/// Reads a decimal number that is not negative, times ten to the power of `decimals`, to the nearest whole.
pub(crate) fn parse_scaled(text: &str, decimals: i16) -> Option<i64> {
    let (mantissa, exponent) = text.split_once(['e', 'E']).unwrap_or((text, "0"));
    let (whole, fraction) = mantissa.split_once('.').unwrap_or((mantissa, ""));
    let digits = || whole.bytes().chain(fraction.bytes());
    if digits().next().is_none() || !digits().all(|digit| digit.is_ascii_digit()) {
        return None;
    }
    let kept = whole.len() as i64 + i64::from(exponent.parse::<i16>().ok()?) + i64::from(decimals);
    let Ok(kept) = usize::try_from(kept) else { return Some(0) };
    let mut digits = digits().chain(std::iter::repeat(b'0')).map(|digit| i64::from(digit - b'0'));
    let value = digits.by_ref().take(kept).try_fold(0i64, |sum, digit| sum.checked_mul(10)?.checked_add(digit))?;
    value.checked_add(i64::from(digits.next()? >= 5))
}

/// Appends millionths as a decimal number without trailing zeros.
pub fn write_micros(out: &mut Vec<u8>, micros: i64) {
    if micros < 0 {
        out.push(b'-');
    }
    digits::put(out, micros.unsigned_abs() / 1_000_000);
    let mut fraction = (micros.unsigned_abs() % 1_000_000) as u32;
    if fraction > 0 {
        out.push(b'.');
    }
    while fraction > 0 {
        out.push(b'0' + (fraction / 100_000) as u8);
        fraction = fraction % 100_000 * 10;
    }
}
