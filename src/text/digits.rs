//! Numbers as text, several times quicker than `write!`.

/// Appends `number` in decimal.
#[inline]
pub(crate) fn put(output: &mut Vec<u8>, mut number: u64) {
    let start = output.len();
    loop {
        output.push(b'0' + (number % 10) as u8);
        number /= 10;
        if number == 0 {
            break;
        }
    }
    output[start..].reverse();
}
