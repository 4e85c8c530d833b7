//! One event in the log, and its two forms: a line of text and a JSON object.

use std::fmt::{self, Display, Write};

use crate::text::{time, truncated};

const MAX_MESSAGE_BYTES: usize = 4000;

/// How much an event matters.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Level {
    /// Something is as it should be again.
    Info,
    /// Something is wrong, and the server is coping.
    Warn,
    /// Something is wrong that needs a person.
    Error,
}

/// One event. It displays as a line of the text log, without the line's end.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Record {
    /// When it happened, in Unix milliseconds.
    pub time_ms: i64,
    /// How much it matters.
    pub level: Level,
    /// A stable name, such as `redis_connected`.
    pub event: &'static str,
    /// Cut short after 4,000 bytes. It may quote a client, and is not escaped.
    pub message: String,
    /// How many events of this name the rate limit left out before this one.
    pub skipped: u64,
}

impl Record {
    pub(super) fn new(level: Level, event: &'static str, message: &dyn Display, skipped: u64) -> Self {
        let message = truncated(message, MAX_MESSAGE_BYTES);
        Self { time_ms: time::now_ms(), level, event, message, skipped }
    }

    /// The record as one JSON object on one line.
    pub fn to_json(&self) -> String {
        let Self { level, skipped, .. } = self;
        let time = time::format_rfc3339(self.time_ms);
        let event = escape(self.event, &['"', '\\']);
        let message = escape(&self.message, &['"', '\\']);
        format!(r#"{{"time":"{time}","level":"{level}","event":"{event}","message":"{message}","skipped":{skipped}}}"#)
    }
}

impl Display for Record {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let time = time::format_rfc3339(self.time_ms);
        write!(f, "{time} {} {}: {}", self.level, self.event, escape(&self.message, &[]))?;
        if self.skipped > 0 {
            write!(f, " (and {} like it)", self.skipped)?;
        }
        Ok(())
    }
}

impl Display for Level {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str(match self {
            Self::Info => "info",
            Self::Warn => "warn",
            Self::Error => "error",
        })
    }
}

/// Escapes `special` and the control characters, so that a client's text can neither start a line nor steer a
/// terminal.
fn escape(text: &str, special: &[char]) -> String {
    let mut escaped = String::new();
    for character in text.chars() {
        if special.contains(&character) {
            escaped.push('\\');
            escaped.push(character);
        } else if character == '\n' {
            escaped.push_str("\\n");
        } else if character.is_control() {
            let _ = write!(escaped, "\\u{:04x}", u32::from(character));
        } else {
            escaped.push(character);
        }
    }
    escaped
}

#[cfg(test)]
mod tests {
    use super::*;

    fn warning(message: &str, skipped: u64) -> Record {
        Record { time_ms: 0, ..Record::new(Level::Warn, "e", &message, skipped) }
    }

    #[test]
    fn a_message_stays_text_on_one_line() {
        let message = "a\n\"b\"\x1b";
        assert_eq!(warning(message, 0).to_string(), "1970-01-01T00:00:00.000Z warn e: a\\n\"b\"\\u001b");
        assert_eq!(warning(&"é".repeat(3000), 0).to_string().matches('é').count(), 2000);
        assert!(warning(message, 2).to_json().ends_with("\"a\\n\\\"b\\\"\\u001b\",\"skipped\":2}"));
    }
}
