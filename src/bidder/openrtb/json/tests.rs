//! Holds the reader to serde_json on seeded documents, whole and damaged.

use fastrand::Rng;
use serde_json::Value;

use super::{Reader, Scalar};

fn setting(name: &str, default: u64) -> u64 {
    std::env::var(name).map_or(default, |number| number.parse().unwrap())
}

fn write_space(out: &mut String, random: &mut Rng) {
    if random.u8(..6) == 0 {
        out.push_str(random.choice([" ", "\n    ", "\t", "\r\n"]).unwrap());
    }
}

fn write_string(out: &mut String, random: &mut Rng, prefix: &str) {
    const PIECES: &[&str] = &[
        r#"\""#,
        r"\\",
        r"\\\\",
        r"\/",
        r"\n",
        r"\u0041",
        r"\ud83d\ude00",
        "é",
        "日本",
        "{",
        "}",
        "[",
        "]",
        ",",
        ":",
        " ",
        "\x7f",
        "null",
        "a run of more than sixteen plain bytes",
    ];
    out.push('"');
    out.push_str(prefix);
    for _ in 0..random.usize(..5) {
        out.push_str(random.choice(PIECES).unwrap());
    }
    out.push('"');
}

fn write_number(out: &mut String, random: &mut Rng) {
    out.push_str(random.choice(["", "", "", "-"]).unwrap());
    out.push_str(&(random.u64(..) >> random.u32(..64)).to_string());
    if random.bool() {
        out.push('.');
        for _ in 0..random.usize(1..12) {
            out.push(random.digit(10));
        }
    }
    out.push_str(random.choice(["", "", "", "", "e3", "E-7", "e+20"]).unwrap());
}

fn write_value(out: &mut String, random: &mut Rng, depth: u8) {
    write_space(out, random);
    match random.u8(..if depth == 0 { 4 } else { 10 }) {
        0 => out.push_str(random.choice(["null", "true", "false", "0", "300"]).unwrap()),
        1 => write_number(out, random),
        2 | 3 => write_string(out, random, ""),
        kind => {
            let is_object = kind > 5;
            out.push(if is_object { '{' } else { '[' });
            write_space(out, random);
            for number in 0..random.usize(..5) {
                out.push_str(if number > 0 { "," } else { "" });
                if is_object {
                    write_space(out, random);
                    write_string(out, random, &number.to_string());
                    write_space(out, random);
                    out.push(':');
                }
                write_value(out, random, depth - 1);
            }
            out.push(if is_object { '}' } else { ']' });
        }
    }
    write_space(out, random);
}

/// Walks the next value, skipping parts at random. True if all that it read is in `expected`, and nothing is missing.
fn agrees(json: &mut Reader, expected: &Value, random: &mut Rng) -> bool {
    if random.u8(..5) == 0 {
        return json.skip();
    }
    let mut count = 0;
    match json.peek() {
        Some(b'{') => {
            let all_agree = json.object(|json, key| {
                count += 1;
                agrees(json, &expected[key], random) && expected.get(key).is_some()
            });
            all_agree && expected.as_object().is_some_and(|members| members.len() == count)
        }
        Some(b'[') => {
            let all_agree = json.list(|json| {
                count += 1;
                agrees(json, &expected[count - 1], random)
            });
            all_agree && expected.as_array().is_some_and(|items| items.len() == count)
        }
        _ => scalar_agrees(json, expected, random),
    }
}

fn scalar_agrees(json: &mut Reader, expected: &Value, random: &mut Rng) -> bool {
    if random.bool() {
        if let Some(text) = json.plain_string() {
            return expected == text;
        }
        if let Some(integer) = json.plain_integer() {
            return expected == integer;
        }
        if let Some(number) = json.plain_decimal() {
            return expected.as_f64() == Some(number);
        }
    }
    match json.scalar() {
        Scalar::Absent => expected.is_null() || expected == "",
        Scalar::Boolean(value) => expected == value,
        Scalar::Text(text) => expected == &*text,
        number @ Scalar::Number(_) => number.number() == expected.as_f64(),
        Scalar::Other => false,
    }
}

#[test]
fn hostile_but_valid_documents_read_as_serde_json_reads_them() {
    let mut random = Rng::with_seed(setting("BIDLOOP_FUZZ_SEED", 1));
    for _ in 0..setting("BIDLOOP_FUZZ_ROUNDS", 5000) {
        let mut document = String::new();
        write_value(&mut document, &mut random, 4);
        let mut json = Reader::new(document.as_bytes());
        assert!(agrees(&mut json, &serde_json::from_str(&document).unwrap(), &mut random), "{document}");
        assert_eq!(json.finish(), Ok(()), "{document}");
    }
}

#[test]
fn hostile_damage_is_refused_only_where_serde_json_refuses_it_and_a_cut_always_is() {
    let mut random = Rng::with_seed(setting("BIDLOOP_FUZZ_SEED", 1));
    let is_accepted = |document: &[u8], random: &mut Rng| {
        let mut json = Reader::new(document);
        agrees(&mut json, &Value::Null, random);
        json.finish().is_ok()
    };
    for _ in 0..setting("BIDLOOP_FUZZ_ROUNDS", 5000) {
        let mut document = String::from("[");
        write_value(&mut document, &mut random, 4);
        let mut document = (document + "]").into_bytes();
        let place = random.usize(..document.len());
        assert!(!is_accepted(&document[..place], &mut random), "{}", document[..place].escape_ascii());

        document[place] = if random.bool() { random.u8(..) } else { random.choice(*br#""\{}[],:0 "#).unwrap() };
        let is_valid = serde_json::from_slice::<Value>(&document).is_ok();
        assert!(is_accepted(&document, &mut random) || !is_valid, "{}", document.escape_ascii());
    }
}
