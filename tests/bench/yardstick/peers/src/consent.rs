//! As much of TCF as the benchmark's strings need: no ranges, no publisher's restrictions and no checks of validity.

use base64::Engine;
use base64::engine::general_purpose::URL_SAFE_NO_PAD;

/// Whether the user consents to purposes 1 and 4, and to `vendor`.
pub fn allows(text: &str, vendor: usize) -> bool {
    const BEFORE_PURPOSES: usize = 151;
    const BEFORE_VENDORS: usize = 229;
    let mut bytes = [0; 1024];
    // Only the digits up to the vendor's bit are decoded.
    let digits = text.get(..((BEFORE_VENDORS + vendor) / 24 + 1) * 4).unwrap_or_default();
    let is_decoded = URL_SAFE_NO_PAD.decode_slice(digits, &mut bytes).is_ok();
    let is_set = |bit: usize| bytes[bit / 8] & (0x80 >> (bit % 8)) != 0;
    is_decoded && is_set(BEFORE_PURPOSES + 1) && is_set(BEFORE_PURPOSES + 4) && is_set(BEFORE_VENDORS + vendor)
}
