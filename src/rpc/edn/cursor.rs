//! A place in an EDN text, which moves forward as the text is taken piece by piece.

pub(super) struct Cursor<'a> {
    text: &'a str,
    rest: &'a str,
}

impl<'a> Cursor<'a> {
    pub(super) fn new(text: &'a str) -> Self {
        Self { text, rest: text }
    }

    /// What has not been taken yet.
    pub(super) fn rest(&self) -> &'a str {
        self.rest
    }

    /// How many bytes have been taken.
    pub(super) fn position(&self) -> usize {
        self.text.len() - self.rest.len()
    }

    pub(super) fn skip(&mut self, length: usize) {
        self.rest = &self.rest[length..];
    }

    /// Skips `prefix` if it comes next, and says whether it did.
    pub(super) fn skip_prefix(&mut self, prefix: &str) -> bool {
        let comes_next = self.rest.starts_with(prefix);
        if comes_next {
            self.skip(prefix.len());
        }
        comes_next
    }

    pub(super) fn skip_white_space(&mut self) {
        self.rest = self.rest.trim_ascii_start();
    }

    pub(super) fn skip_line(&mut self) {
        let length = self.rest.find('\n').unwrap_or(self.rest.len());
        self.skip(length);
    }

    pub(super) fn take(&mut self, length: usize) -> &'a str {
        let (taken, rest) = self.rest.split_at(length);
        self.rest = rest;
        taken
    }

    /// Takes what stands before the next delimiter.
    pub(super) fn take_token(&mut self) -> &'a str {
        self.take_token_of_at_least(0)
    }

    /// Like [`Cursor::take_token`], but the first `length` bytes belong to the token even if they are delimiters.
    pub(super) fn take_token_of_at_least(&mut self, length: usize) -> &'a str {
        let after = &self.rest[length..];
        let further = after.bytes().position(is_delimiter).unwrap_or(after.len());
        self.take(length + further)
    }
}

fn is_delimiter(byte: u8) -> bool {
    matches!(byte, 0..=b' ' | b',' | b'"' | b';' | b'\\' | b'(' | b')' | b'[' | b']' | b'{' | b'}')
}
