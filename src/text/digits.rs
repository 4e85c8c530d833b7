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

/// Like [`put`], with a minus sign if it is negative.
pub(crate) fn put_signed(output: &mut Vec<u8>, number: i64) {
    if number < 0 {
        output.push(b'-');
    }
    put(output, number.unsigned_abs());
}
