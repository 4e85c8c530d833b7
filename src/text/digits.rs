//! Numbers as text, several times quicker than `write!`.

/// Appends `number` in decimal.
pub(crate) fn put(output: &mut Vec<u8>, number: u64) {
    if number >= 10 {
        put(output, number / 10);
    }
    output.push(b'0' + (number % 10) as u8);
}
