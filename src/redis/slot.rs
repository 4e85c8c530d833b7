//! Which of a cluster's hash slots a key belongs to.

pub(super) const SLOTS: u16 = 16_384;

/// The hash slot of a key in a cluster. If the key has text between `{` and `}`, only that counts.
pub fn slot_of(key: &[u8]) -> u16 {
    let after_brace = key.splitn(2, |byte| *byte == b'{').nth(1).unwrap_or_default();
    let hashed = match after_brace.iter().position(|byte| *byte == b'}') {
        None | Some(0) => key,
        Some(end) => &after_brace[..end],
    };
    // CRC-16/XMODEM, a byte at a time.
    let mut crc = 0u16;
    for byte in hashed {
        let mut mixed = (crc >> 8) ^ u16::from(*byte);
        mixed ^= mixed >> 4;
        crc = (crc << 8) ^ (mixed << 12) ^ (mixed << 5) ^ mixed;
    }
    crc % SLOTS
}
