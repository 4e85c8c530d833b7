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
    let (open, close) = match brackets {
        Brackets::List => (b'(', b')'),
        Brackets::Vector => (b'[', b']'),
    };
    output.reserve(json.len());
    let mut rest = json;
    while let Some((&byte, after)) = rest.split_first() {
        rest = after;
        match byte {
            b'"' => {
                let length = string_length(rest).expect("the JSON is valid");
                let text = &rest[..length];
                rest = rest[length + 1..].trim_ascii_start();
                if rest.starts_with(b":") {
                    write_key(text, output);
                } else {
                    write_string(text, output);
                }
            }
            b'n' => {
                output.extend(b"nil");
                rest = &rest["ull".len()..];
            }
            b'[' => output.push(open),
            b']' => output.push(close),
            b',' | b':' => output.push(b' '),
            b' ' | b'\t' | b'\r' | b'\n' => {}
            // Braces, numbers, `true` and `false` are the same in both notations.
            _ => output.push(byte),
        }
    }
}

fn write_key(text: &[u8], output: &mut Vec<u8>) {
    // Each of JSON's commas has become a space, but Clojure keeps those between the entries of a map.
    if output.ends_with(b" ") {
        output.pop();
        output.extend(b", ");
    }
    if can_be_keyword(text) {
        output.push(b':');
        output.extend(text);
    } else {
        write_string(text, output);
    }
}

/// A keyword is a name, or a namespace and a name with a slash between them.
fn can_be_keyword(text: &[u8]) -> bool {
    text.splitn(2, |byte| *byte == b'/').all(is_name)
}

fn is_name(text: &[u8]) -> bool {
    let starts_well = text.first().is_some_and(|first| first.is_ascii_alphabetic() || *first == b'_');
    starts_well && text.iter().all(|byte| byte.is_ascii_alphanumeric() || b"-_.*+!?".contains(byte))
}

/// `text` is what stands between the quotes in JSON.
fn write_string(text: &[u8], output: &mut Vec<u8>) {
    output.push(b'"');
    let mut rest = text;
    while let Some(backslash) = find(rest, |byte| byte == b'\\') {
        output.extend(&rest[..backslash]);
        let length = write_escape(&rest[backslash..], output);
        rest = &rest[backslash + length..];
    }
    output.extend(rest);
    output.push(b'"');
}

/// Translates the escape that `text` starts with, and says how many bytes that has taken.
fn write_escape(text: &[u8], output: &mut Vec<u8>) -> usize {
    match *text {
        // EDN has no escape for a slash.
        [b'\\', b'/', ..] => {
            output.push(b'/');
            2
        }
        // Clojure prints such a control character as it is.
        [b'\\', b'u', b'0', b'0', high @ (b'0' | b'1'), low, ..] => {
            output.push(hex_value(high) * 16 + hex_value(low));
            6
        }
        _ => {
            output.extend(&text[..2]);
            2
        }
    }
}

fn hex_value(digit: u8) -> u8 {
    char::from(digit).to_digit(16).expect("the JSON is valid") as u8
}
