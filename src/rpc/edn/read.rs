//! Reading EDN. The reader writes each value out as it goes: as JSON, or as EDN again with nothing lost.

use std::fmt::Write;

use super::cursor::Cursor;
use super::token;
use crate::rpc::limits::{MAX_ARGUMENT_BYTES, MAX_NESTING, too_deep};
use crate::rpc::scan::find;

/// The one value in `text`, as JSON.
pub fn to_json(text: &str) -> Result<String, String> {
    let mut reader = Reader::new(text, Target::Json);
    let outcome = reader.value(0);
    reader.finish(outcome)
}

/// The only element of the vector or list in `text`, as Clojure would print it.
pub fn only_element(text: &str) -> Result<String, String> {
    let mut reader = Reader::new(text, Target::Edn);
    let outcome = reader.only_element();
    reader.finish(outcome)
}

type ReadResult = Result<(), String>;

/// The notation of the output.
#[derive(Clone, Copy, PartialEq)]
enum Target {
    Json,
    Edn,
}

struct Reader<'a> {
    input: Cursor<'a>,
    target: Target,
    output: String,
    /// `#:name{…}` repeats its name in every key, so a short text could otherwise grow very long.
    repeated_bytes: usize,
}

impl<'a> Reader<'a> {
    fn new(text: &'a str, target: Target) -> Self {
        Self { input: Cursor::new(text), target, output: String::with_capacity(text.len()), repeated_bytes: 0 }
    }

    /// Gives the output, or the fault with its place.
    fn finish(mut self, outcome: ReadResult) -> Result<String, String> {
        match outcome.and_then(|()| self.expect_end()) {
            Ok(()) => Ok(self.output),
            Err(cause) => Err(format!("{cause}, at byte {} of the EDN", self.input.position())),
        }
    }

    fn expect_end(&mut self) -> ReadResult {
        self.skip_blanks(0)?;
        if !self.input.rest().is_empty() {
            return Err("there is more after the value".into());
        }
        Ok(())
    }

    fn only_element(&mut self) -> ReadResult {
        self.skip_blanks(0)?;
        let close = match self.input.rest().as_bytes() {
            [b'[', ..] => "]",
            [b'(', ..] => ")",
            _ => return Err("expected a vector".into()),
        };
        self.input.skip(1);
        self.value(1)?;
        if !self.skip_closing_bracket(close, 1)? {
            return Err("expected one element".into());
        }
        Ok(())
    }

    /// `depth` is the number of collections around the value.
    fn value(&mut self, depth: usize) -> ReadResult {
        self.value_in_namespace(None, depth)
    }

    /// A value has a namespace if it is a key of `#:namespace{…}`.
    fn value_in_namespace(&mut self, namespace: Option<&str>, depth: usize) -> ReadResult {
        self.skip_blanks(depth)?;
        match self.input.rest().as_bytes() {
            [] => Err("the text ends where a value should be".into()),
            [b'"', ..] => self.string(),
            [b'[', ..] => self.sequence("[", "]", depth),
            [b'(', ..] => self.sequence("(", ")", depth),
            [b'#', b'{', ..] => self.sequence("#{", "}", depth),
            [b'{', ..] => self.map(None, depth),
            [b'#', b':', ..] => self.map_with_namespace(depth),
            [b'#', b'#', ..] => self.non_finite_number(),
            [b'#', first, ..] if first.is_ascii_alphabetic() => self.tagged_value(depth),
            [b'\\', _, ..] => self.character(),
            [b'0'..=b'9', ..] | [b'+' | b'-', b'0'..=b'9', ..] => self.number(),
            _ => self.name(namespace),
        }
    }

    /// Skips white space, commas, comments, and values that are discarded with `#_`.
    fn skip_blanks(&mut self, depth: usize) -> ReadResult {
        loop {
            match self.input.rest().as_bytes() {
                [b' ' | b',' | b'\t'..=b'\r', ..] => self.input.skip(1),
                [b';', ..] => self.input.skip_line(),
                [b'#', b'_', ..] => self.skip_discarded_value(depth)?,
                _ => return Ok(()),
            }
        }
    }

    fn skip_discarded_value(&mut self, depth: usize) -> ReadResult {
        self.input.skip("#_".len());
        let length = self.output.len();
        let target = self.target;
        // What is discarded need not be expressible in JSON.
        self.target = Target::Edn;
        self.value(deeper(depth)?)?;
        self.target = target;
        self.output.truncate(length);
        Ok(())
    }

    /// Says whether the collection has ended.
    fn skip_closing_bracket(&mut self, close: &str, depth: usize) -> Result<bool, String> {
        self.skip_blanks(depth)?;
        Ok(self.input.skip_prefix(close))
    }

    /// Writes whichever of two spellings belongs to the target.
    fn write_either(&mut self, json: &str, edn: &str) {
        match self.target {
            Target::Json => self.output.push_str(json),
            Target::Edn => self.output.push_str(edn),
        }
    }

    /// A vector, a list or a set.
    fn sequence(&mut self, open: &str, close: &str, depth: usize) -> ReadResult {
        self.input.skip(open.len());
        self.write_either("[", open);
        let depth = deeper(depth)?;
        let mut is_first = true;
        while !self.skip_closing_bracket(close, depth)? {
            if !is_first {
                self.write_either(",", " ");
            }
            is_first = false;
            self.value(depth)?;
        }
        self.write_either("]", close);
        Ok(())
    }

    fn map_with_namespace(&mut self, depth: usize) -> ReadResult {
        self.input.skip("#:".len());
        let namespace = self.input.take_token();
        self.input.skip_white_space();
        if !token::starts_a_name(namespace) {
            return Err("expected a namespace".into());
        }
        self.map(Some(namespace), depth)
    }

    fn map(&mut self, namespace: Option<&str>, depth: usize) -> ReadResult {
        if !self.input.skip_prefix("{") {
            return Err("expected a map".into());
        }
        self.output.push('{');
        let depth = deeper(depth)?;
        let mut is_first = true;
        while !self.skip_closing_bracket("}", depth)? {
            if !is_first {
                self.write_either(",", ", ");
            }
            is_first = false;
            self.key(namespace, depth)?;
            self.write_either(":", " ");
            self.value(depth)?;
        }
        self.output.push('}');
        Ok(())
    }

    /// JSON's keys are strings, so there a number or a boolean is put in quotes.
    fn key(&mut self, namespace: Option<&str>, depth: usize) -> ReadResult {
        let start = self.output.len();
        self.value_in_namespace(namespace, depth)?;
        let key = &self.output[start..];
        if self.target == Target::Edn || key.starts_with('"') {
            return Ok(());
        }
        if key.starts_with(['[', '{']) || key == "null" {
            return Err("a map's key cannot be a collection or nil".into());
        }
        self.output.insert(start, '"');
        self.output.push('"');
        Ok(())
    }

    /// Such as `#inst "2027-01-01"`. JSON gets the value without its tag.
    fn tagged_value(&mut self, depth: usize) -> ReadResult {
        let tag = self.input.take_token();
        if self.target == Target::Edn {
            self.output.push_str(tag);
            self.output.push(' ');
        }
        self.value(deeper(depth)?)
    }

    fn string(&mut self) -> ReadResult {
        self.input.skip(1);
        self.output.push('"');
        loop {
            // With `|` in place of `||`, the compiler tests many bytes at once.
            let is_special = |byte| (byte == b'"') | (byte == b'\\') | (byte < b' ');
            let plain_length = find(self.input.rest().as_bytes(), is_special).ok_or("a string is not closed")?;
            self.output.push_str(self.input.take(plain_length));
            match self.input.rest().as_bytes()[0] {
                b'"' => break,
                b'\\' => self.escape()?,
                control => self.control_character(control),
            }
        }
        self.input.skip(1);
        self.output.push('"');
        Ok(())
    }

    /// The two notations spell their escapes alike.
    fn escape(&mut self) -> ReadResult {
        let length = match self.input.rest().as_bytes() {
            [b'\\', b'"' | b'\\' | b'n' | b't' | b'r' | b'f' | b'b', ..] => 2,
            [b'\\', b'u', a, b, c, d, ..] if [a, b, c, d].into_iter().all(u8::is_ascii_hexdigit) => 6,
            _ => return Err("a string has an unknown escape".into()),
        };
        self.output.push_str(self.input.take(length));
        Ok(())
    }

    /// A string of EDN may hold one as it is, and a string of JSON may not.
    fn control_character(&mut self, byte: u8) {
        self.input.skip(1);
        match self.target {
            Target::Json => write!(self.output, "\\u{byte:04x}").expect("a string grows"),
            Target::Edn => self.output.push(char::from(byte)),
        }
    }

    fn character(&mut self) -> ReadResult {
        // What follows the backslash may be a delimiter, as in `\(`.
        let first = self.input.rest()[1..].chars().next().unwrap_or_default();
        let edn = self.input.take_token_of_at_least(1 + first.len_utf8());
        let character = token::character(&edn[1..]).ok_or("there is no such character")?;
        let json = serde_json::to_string(&character).expect("a character is JSON");
        self.write_either(&json, edn);
        Ok(())
    }

    fn number(&mut self) -> ReadResult {
        let edn = self.input.take_token();
        let json = token::number_as_json(edn).ok_or("a number is malformed")?;
        self.write_either(&json, edn);
        Ok(())
    }

    fn non_finite_number(&mut self) -> ReadResult {
        let number = self.input.take_token();
        if !matches!(number, "##Inf" | "##-Inf" | "##NaN") {
            return Err("expected ##Inf, ##-Inf or ##NaN".into());
        }
        if self.target == Target::Json {
            return Err("only finite numbers can be passed".into());
        }
        self.output.push_str(number);
        Ok(())
    }

    fn name(&mut self, namespace: Option<&str>) -> ReadResult {
        let token = self.input.take_token();
        match token {
            "nil" => self.write_either("null", token),
            "true" | "false" => self.output.push_str(token),
            _ => self.keyword_or_symbol(token, namespace)?,
        }
        Ok(())
    }

    /// Both become strings in JSON. A keyword is the one that starts with a colon.
    fn keyword_or_symbol(&mut self, token: &str, namespace: Option<&str>) -> ReadResult {
        let (colon, name) = match token.strip_prefix(':') {
            Some(name) => (":", name),
            None => ("", token),
        };
        if name.is_empty() || token.starts_with(['#', '\'', '`', '^', '@', '~']) {
            return Err("expected a value".into());
        }
        let (namespace, name) = token::qualify(namespace, name);
        self.write_either("\"", colon);
        if let Some(namespace) = namespace {
            self.repeated_bytes += namespace.len();
            if self.repeated_bytes > MAX_ARGUMENT_BYTES {
                return Err("namespaced maps expand to too much text".into());
            }
            self.output.push_str(namespace);
            self.output.push('/');
        }
        self.output.push_str(name);
        self.write_either("\"", "");
        Ok(())
    }
}

fn deeper(depth: usize) -> Result<usize, String> {
    if depth < MAX_NESTING { Ok(depth + 1) } else { Err(too_deep()) }
}
