//! Messages that may quote input of any length.

use std::fmt::{self, Display, Write};

/// The first `max_bytes` of `message`, and an ellipsis if there is more. The rest is never formatted.
pub(crate) fn truncated(message: impl Display, max_bytes: usize) -> String {
    let mut start = Start { text: String::new(), max_bytes };
    if write!(start, "{message}").is_err() {
        start.text.push('…');
    }
    start.text
}

struct Start {
    text: String,
    max_bytes: usize,
}

impl Write for Start {
    fn write_str(&mut self, piece: &str) -> fmt::Result {
        let mut end = piece.len().min(self.max_bytes - self.text.len());
        while !piece.is_char_boundary(end) {
            end -= 1;
        }
        self.text.push_str(&piece[..end]);
        if end == piece.len() { Ok(()) } else { Err(fmt::Error) }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_long_message_is_cut_between_characters() {
        assert_eq!(truncated("éé", 4), "éé");
        assert_eq!(truncated("éé", 3), "é…");
    }
}
