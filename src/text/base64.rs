//! URL-safe Base64, without padding.

use crate::sys::base64::spell_leading_groups;

const DIGITS: &[u8; 64] = b"ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789-_";

/// Appends `bytes` as text.
pub(crate) fn encode(bytes: &[u8], output: &mut Vec<u8>) {
    let (groups, rest) = bytes.as_chunks::<3>();
    let start = output.len();
    output.resize(start + groups.len() * 4, 0);
    let text = &mut output[start..];
    let spelt = spell_leading_groups(bytes, text);
    for (digits, group) in text.as_chunks_mut().0[spelt..].iter_mut().zip(&groups[spelt..]) {
        *digits = spell(group);
    }
    match *rest {
        [a] => output.extend_from_slice(&spell(&[a, 0, 0])[..2]),
        [a, b] => output.extend_from_slice(&spell(&[a, b, 0])[..3]),
        _ => {}
    }
}

fn spell(&[a, b, c]: &[u8; 3]) -> [u8; 4] {
    let bits = usize::from(a) << 16 | usize::from(b) << 8 | usize::from(c);
    [DIGITS[bits >> 18], DIGITS[bits >> 12 & 63], DIGITS[bits >> 6 & 63], DIGITS[bits & 63]]
}

/// Writes the bytes that `text` stands for at the start of `output`, and gives them.
///
/// `None` if they do not fit, or if `text` is not exactly what [`encode`] would have written.
pub(crate) fn decode<'o>(text: &[u8], output: &'o mut [u8]) -> Option<&'o [u8]> {
    let output = output.get_mut(..text.len() * 3 / 4)?;
    let (whole, rest) = text.as_chunks::<4>();
    let (groups, last_bytes) = output.as_chunks_mut::<3>();
    for (group, digits) in groups.iter_mut().zip(whole) {
        *group = read(digits)?;
    }

    let mut last_digits = [DIGITS[0]; 4];
    last_digits[..rest.len()].copy_from_slice(rest);
    let last_group = read(&last_digits)?;
    let (used, unused) = last_group.split_at(last_bytes.len());
    last_bytes.copy_from_slice(used);
    // One digit is less than a byte.
    (rest.len() != 1 && unused.iter().all(|byte| *byte == 0)).then_some(output)
}

#[inline]
fn read(digits: &[u8; 4]) -> Option<[u8; 3]> {
    let mut bits = 0;
    for &digit in digits {
        bits = bits << 6 | u32::from(value(digit)?);
    }
    let [_, a, b, c] = bits.to_be_bytes();
    Some([a, b, c])
}

/// Decodes a key as people are handed it: in either alphabet, and with or without padding.
pub(crate) fn decode_as_typed(text: &str) -> Option<Vec<u8>> {
    let url_safe = text.trim().trim_end_matches('=').replace('+', "-").replace('/', "_");
    decode(url_safe.as_bytes(), &mut vec![0; text.len()]).map(Vec::from)
}

/// The six bits that a digit stands for.
pub(crate) const fn value(digit: u8) -> Option<u8> {
    // A token's digits are random, so branches on their ranges would often be mispredicted.
    const VALUES: [Option<u8>; 256] = {
        let mut values = [None; 256];
        let mut value = 0;
        while value < DIGITS.len() {
            values[DIGITS[value] as usize] = Some(value as u8);
            value += 1;
        }
        values
    };
    VALUES[digit as usize]
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn bytes_of_any_length_are_spelt_as_their_groups_are_one_by_one() {
        let mut random = fastrand::Rng::with_seed(1);
        for length in 0..300 {
            let bytes = Vec::from_iter((0..length).map(|_| random.u8(..)));
            let mut together = b"before".to_vec();
            let mut one_by_one = together.clone();
            encode(&bytes, &mut together);
            bytes.chunks(3).for_each(|group| encode(group, &mut one_by_one));
            assert_eq!(together, one_by_one);
            assert_eq!(decode(&together["before".len()..], &mut [0; 300]), Some(&bytes[..]));
        }
    }

    #[test]
    fn bytes_have_exactly_one_spelling() {
        for (bytes, text) in [(&b""[..], ""), (b"f", "Zg"), (b"fo", "Zm8"), (b"foo", "Zm9v"), (b"\xfb\xff", "-_8")] {
            let mut written = Vec::new();
            encode(bytes, &mut written);
            assert_eq!(written, text.as_bytes());
            assert_eq!(decode(&written, &mut [0; 3]), Some(bytes));
        }
        for text in ["Zh", "Zg==", "A", "Zm9vYg", "+/8"] {
            assert_eq!(decode(text.as_bytes(), &mut [0; 3]), None, "{text}");
        }
    }
}
