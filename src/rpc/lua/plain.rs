//! The arguments of most calls are a few short keys and whole numbers, which can be told apart without a parser.
//!
//! This accepts only what serde would read alike, and finds no fault: any other text is left to serde.

pub(super) const MAX_VALUES: usize = 8;
/// serde is quicker over long strings.
const MAX_BYTES: usize = 256;

/// The values of a JSON array such as `["a", 1]`, each as its JSON, if all of them are plain.
pub(super) fn split_list<'a, 'r>(json: &'a [u8], room: &'r mut [&'a [u8]; MAX_VALUES]) -> Option<&'r [&'a [u8]]> {
    if json.len() > MAX_BYTES {
        return None;
    }
    let mut rest = json.strip_prefix(b"[")?;
    for count in 1..=MAX_VALUES {
        room[count - 1] = rest.split_off(..plain_length(rest)?)?;
        match rest {
            [b']'] => return Some(&room[..count]),
            [b',', b' ', after @ ..] | [b',', after @ ..] => rest = after,
            _ => return None,
        }
    }
    None
}

/// The length of the natural number, or the ASCII string without escapes, that `json` starts with.
fn plain_length(json: &[u8]) -> Option<usize> {
    match json {
        [b'0', ..] => Some(1),
        [b'1'..=b'9', ..] => json.iter().position(|byte| !byte.is_ascii_digit()),
        [b'"', rest @ ..] => {
            let end = rest.iter().position(|byte| matches!(byte, b'"' | b'\\' | ..b' ' | 0x80..))?;
            (rest[end] == b'"').then_some(end + 2)
        }
        _ => None,
    }
}

#[cfg(test)]
mod tests {
    use serde_json::value::RawValue;

    use super::*;

    #[test]
    fn whatever_is_split_is_read_alike_by_serde() {
        let sample = br#"["a,b", 0,120,""]"#;
        assert_eq!(split_list(sample, &mut [&[]; _]).map(<[_]>::len), Some(4));
        for (at, byte) in (0..sample.len()).flat_map(|at| (0..=u8::MAX).map(move |byte| (at, byte))) {
            let mut json = *sample;
            json[at] = byte;
            if let Some(values) = split_list(&json, &mut [&[]; _]) {
                let read: Vec<&RawValue> = serde_json::from_slice(&json).unwrap();
                assert_eq!(values, Vec::from_iter(read.iter().map(|value| value.get().as_bytes())));
            }
        }
    }
}
