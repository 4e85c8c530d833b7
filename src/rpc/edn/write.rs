//! From JSON to EDN, spelt as Clojure prints it.

use crate::rpc::scan::{find, string_length};

/// What an array becomes.
#[derive(Clone, Copy)]
pub enum Brackets {
    /// `(1 2)`, as servers write a sequence.
    List,
    /// `[1 2]`, as clients write arguments.
    Vector,
}

/// Appends the translation of `json`, which must be valid.
pub fn from_json(json: &[u8], brackets: Brackets, output: &mut Vec<u8>) {
    let [open, close] = match brackets {
        Brackets::List => *b"()",
        Brackets::Vector => *b"[]",
    };
    output.reserve(json.len());
    let mut rest = json;
    while let [byte, after @ ..] = rest {
        rest = after;
        match byte {
            b'"' => {
                let (text, after) = rest.split_at(string_length(rest).expect("valid JSON"));
                rest = after[1..].trim_ascii_start();
                if rest.starts_with(b":") { write_key(text, output) } else { write_string(text, output) }
            }
            b'n' => {
                output.extend(b"nil");
                rest = &rest["ull".len()..];
            }
            b'[' => output.push(open),
            b']' => output.push(close),
            b',' | b':' => output.push(b' '),
            b' ' | b'\t' | b'\r' | b'\n' => {}
            same => output.push(*same),
        }
    }
}

fn write_key(text: &[u8], output: &mut Vec<u8>) {
    if output.pop_if(|last| *last == b' ').is_some() {
        output.extend(b", ");
    }
    let is_name = |name: &[u8]| {
        name.first().is_some_and(|first| first.is_ascii_alphabetic() || *first == b'_')
            && name.iter().all(|byte| byte.is_ascii_alphanumeric() || b"-_.*+!?".contains(byte))
    };
    if text.splitn(2, |byte| *byte == b'/').all(is_name) {
        output.push(b':');
        output.extend(text);
    } else {
        write_string(text, output);
    }
}

fn write_string(mut text: &[u8], output: &mut Vec<u8>) {
    output.push(b'"');
    while let Some(at) = find(text, |byte| byte == b'\\') {
        output.extend(&text[..at]);
        let (byte, after) = match &text[at + 1..] {
            [b'/', after @ ..] => (b'/', after),
            [b'u', b'0', b'0', high @ (b'0' | b'1'), low, after @ ..] => {
                ((high - b'0') * 16 + char::from(*low).to_digit(16).unwrap_or_default() as u8, after)
            }
            escape => {
                output.push(b'\\');
                (escape[0], &escape[1..])
            }
        };
        output.push(byte);
        text = after;
    }
    output.extend(text);
    output.push(b'"');
}
