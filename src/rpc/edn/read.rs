//! Reading EDN. One walk serves two targets: JSON, and EDN again with nothing lost.

use std::fmt::Write;

use serde::de::IgnoredAny;

use crate::rpc::limits::{MAX_ARGUMENT_BYTES, MAX_NESTING, too_deep};
use crate::rpc::scan::find;

/// The one value in `text`, as JSON.
pub fn to_json(text: &str) -> Result<String, String> {
    Reader::run(text, true, |reader| reader.value(0, ""))
}

/// The only element of the vector or list in `text`, as Clojure would print it.
pub fn only_element(text: &str) -> Result<String, String> {
    Reader::run(text, false, |reader| {
        reader.skip_blanks(0)?;
        let close = if reader.eat("[") {
            "]"
        } else if reader.eat("(") {
            ")"
        } else {
            return Err("expected a vector".into());
        };
        reader.value(1, "")?;
        reader.skip_blanks(1)?;
        if reader.eat(close) { Ok(()) } else { Err("expected one element".into()) }
    })
}

type ReadResult = Result<(), String>;

struct Reader<'a> {
    rest: &'a str,
    writes_json: bool,
    output: String,
    /// `#:name{…}` repeats its name in every key, so a short text could otherwise grow very long.
    repeated_bytes: usize,
}

impl<'a> Reader<'a> {
    fn run(text: &'a str, writes_json: bool, read: impl FnOnce(&mut Self) -> ReadResult) -> Result<String, String> {
        let mut reader = Self { rest: text, writes_json, output: String::with_capacity(text.len()), repeated_bytes: 0 };
        let cause = match read(&mut reader).and_then(|()| reader.skip_blanks(0)) {
            Ok(()) if reader.rest.is_empty() => return Ok(reader.output),
            Ok(()) => "there is more after the value".into(),
            Err(cause) => cause,
        };
        Err(format!("{cause}, at byte {} of the EDN", text.len() - reader.rest.len()))
    }

    /// Takes `prefix` if it comes next, and says whether it did.
    fn eat(&mut self, prefix: &str) -> bool {
        let comes_next = self.rest.starts_with(prefix);
        if comes_next {
            self.skip(prefix.len());
        }
        comes_next
    }

    fn skip(&mut self, length: usize) {
        self.rest = &self.rest[length..];
    }

    fn take(&mut self, length: usize) -> &'a str {
        let taken = &self.rest[..length];
        self.skip(length);
        taken
    }

    /// Takes the bracket that ends a collection if it is next after any blanks, and says whether it was.
    fn eat_end(&mut self, close: &str, depth: usize) -> Result<bool, String> {
        self.skip_blanks(depth)?;
        Ok(self.eat(close))
    }

    /// Takes what stands before the next delimiter, looking from byte `start` on.
    fn token(&mut self, start: usize) -> &'a str {
        let is_delimiter =
            |byte| matches!(byte, 0..=b' ' | b',' | b'"' | b';' | b'\\' | b'(' | b')' | b'[' | b']' | b'{' | b'}');
        self.take(self.rest[start..].bytes().position(is_delimiter).map_or(self.rest.len(), |at| start + at))
    }

    /// Skips white space, commas, comments, and values discarded with `#_`.
    fn skip_blanks(&mut self, depth: usize) -> ReadResult {
        loop {
            match self.rest.as_bytes() {
                [b' ' | b',' | b'\t'..=b'\r', ..] => self.skip(1),
                [b';', ..] => self.skip(self.rest.find('\n').unwrap_or(self.rest.len())),
                [b'#', b'_', ..] => {
                    self.skip(2);
                    let length = self.output.len();
                    // What is discarded need not be expressible in JSON.
                    let writes_json = std::mem::replace(&mut self.writes_json, false);
                    self.value(deeper(depth)?, "")?;
                    self.output.truncate(length);
                    self.writes_json = writes_json;
                }
                _ => return Ok(()),
            }
        }
    }

    /// `namespace` is that of the map whose key this is, if it has one.
    fn value(&mut self, depth: usize, namespace: &str) -> ReadResult {
        self.skip_blanks(depth)?;
        match self.rest.as_bytes() {
            [] => Err("the text ends where a value should be".into()),
            [b'"', ..] => self.string(),
            [b'[', ..] => self.sequence("[", "]", depth),
            [b'(', ..] => self.sequence("(", ")", depth),
            [b'#', b'{', ..] => self.sequence("#{", "}", depth),
            [b'{', ..] => self.map("", depth),
            [b'#', b':', ..] => {
                let namespace = &self.token(0)[2..];
                self.rest = self.rest.trim_ascii_start();
                if starts_a_name(namespace) { self.map(namespace, depth) } else { Err("expected a namespace".into()) }
            }
            [b'#', b'#', ..] => match self.token(0) {
                "##Inf" | "##-Inf" | "##NaN" if self.writes_json => Err("only finite numbers can be passed".into()),
                number @ ("##Inf" | "##-Inf" | "##NaN") => self.write(number),
                _ => Err("expected ##Inf, ##-Inf or ##NaN".into()),
            },
            [b'#', first, ..] if first.is_ascii_alphabetic() => {
                let tag = self.token(0);
                if !self.writes_json {
                    self.output.extend([tag, " "]);
                }
                self.value(deeper(depth)?, "")
            }
            [b'\\', _, ..] => self.character(),
            [b'0'..=b'9', ..] | [b'+' | b'-', b'0'..=b'9', ..] => self.number(),
            _ => self.name(namespace),
        }
    }

    fn write(&mut self, text: &str) -> ReadResult {
        self.output.push_str(text);
        Ok(())
    }

    fn write_either(&mut self, json: &str, edn: &str) -> ReadResult {
        self.write(if self.writes_json { json } else { edn })
    }

    fn sequence(&mut self, open: &str, close: &str, depth: usize) -> ReadResult {
        self.skip(open.len());
        self.write_either("[", open)?;
        let depth = deeper(depth)?;
        let start = self.output.len();
        while !self.eat_end(close, depth)? {
            if self.output.len() > start {
                self.write_either(",", " ")?;
            }
            self.value(depth, "")?;
        }
        self.write_either("]", close)
    }

    fn map(&mut self, namespace: &str, depth: usize) -> ReadResult {
        if !self.eat("{") {
            return Err("expected a map".into());
        }
        self.write("{")?;
        let depth = deeper(depth)?;
        let start = self.output.len();
        while !self.eat_end("}", depth)? {
            if self.output.len() > start {
                self.write_either(",", ", ")?;
            }
            let key = self.output.len();
            self.value(depth, namespace)?;
            match self.output.as_bytes()[key] {
                _ if !self.writes_json => {}
                b'"' => {}
                b'[' | b'{' | b'n' => return Err("a map's key cannot be a collection or nil".into()),
                _ => {
                    self.output.insert(key, '"');
                    self.output.push('"');
                }
            }
            self.write_either(":", " ")?;
            self.value(depth, "")?;
        }
        self.write("}")
    }

    fn string(&mut self) -> ReadResult {
        self.skip(1);
        self.write("\"")?;
        loop {
            let special = find(self.rest.as_bytes(), |byte| (byte == b'"') | (byte == b'\\') | (byte < b' '));
            let plain = self.take(special.ok_or("a string is not closed")?);
            self.write(plain)?;
            let length = match self.rest.as_bytes() {
                [b'"', ..] => break,
                [b'\\', b'"' | b'\\' | b'n' | b't' | b'r' | b'f' | b'b', ..] => 2,
                [b'\\', b'u', a, b, c, d, ..] if [a, b, c, d].into_iter().all(u8::is_ascii_hexdigit) => 6,
                [b'\\', ..] => return Err("a string has an unknown escape".into()),
                _ => 1,
            };
            match self.take(length) {
                control if length == 1 && self.writes_json => {
                    write!(self.output, "\\u{:04x}", control.as_bytes()[0]).expect("a string grows");
                }
                same => self.write(same)?,
            }
        }
        self.skip(1);
        self.write("\"")
    }

    fn character(&mut self) -> ReadResult {
        let first = self.rest[1..].chars().next().unwrap_or_default();
        let token = self.token(1 + first.len_utf8());
        let character = match &token[1..] {
            single if single.len() == first.len_utf8() => first,
            "newline" => '\n',
            "space" => ' ',
            "tab" => '\t',
            "return" => '\r',
            "formfeed" => '\x0c',
            "backspace" => '\x08',
            other => (other.strip_prefix('u').filter(|digits| digits.len() == 4))
                .and_then(|digits| char::from_u32(u32::from_str_radix(digits, 16).ok()?))
                .ok_or("there is no such character")?,
        };
        self.write_either(&serde_json::to_string(&character).expect("a character is JSON"), token)
    }

    fn number(&mut self) -> ReadResult {
        let token = self.token(0);
        let number = token.strip_prefix('+').unwrap_or(token);
        let number = number.strip_suffix(['N', 'M']).unwrap_or(number);
        let is_plain = !number.starts_with('0') && number.bytes().all(|byte| byte.is_ascii_digit());
        if is_plain || serde_json::from_str::<IgnoredAny>(number).is_ok() {
            return self.write_either(number, token);
        }
        let whole = |digits: &str| digits.parse::<i128>().ok().map(|whole| whole as f64);
        let ratio = number.split_once('/').and_then(|(above, below)| Some(whole(above)? / whole(below)?));
        self.write_either(&ratio.filter(|ratio| ratio.is_finite()).ok_or("a number is malformed")?.to_string(), token)
    }

    /// A keyword, a symbol, `nil`, `true` or `false`.
    fn name(&mut self, namespace: &str) -> ReadResult {
        let token = self.token(0);
        let (colon, name) = token.split_at(usize::from(token.starts_with(':')));
        let name = match token {
            "nil" => return self.write_either("null", token),
            "true" | "false" => return self.write(token),
            _ if name.is_empty() || token.starts_with(['#', '\'', '`', '^', '@', '~']) => {
                return Err("expected a value".into());
            }
            _ if namespace.is_empty() => ["", "", name],
            _ if name.contains('/') => {
                ["", "", name.strip_prefix("_/").filter(|bare| starts_a_name(bare)).unwrap_or(name)]
            }
            _ => [namespace, "/", name],
        };
        self.repeated_bytes += name[0].len();
        if self.repeated_bytes > MAX_ARGUMENT_BYTES {
            return Err("namespaced maps expand to too much text".into());
        }
        self.write_either("\"", colon)?;
        self.output.extend(name);
        self.write_either("\"", "")
    }
}

fn starts_a_name(text: &str) -> bool {
    text.starts_with(|first: char| first.is_alphabetic() || "*!_?$%&=<>".contains(first))
}

fn deeper(depth: usize) -> Result<usize, String> {
    if depth < MAX_NESTING { Ok(depth + 1) } else { Err(too_deep()) }
}
