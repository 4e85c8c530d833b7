//! Times as the server writes them, worked out by other code than the server's.

use jiff::Timestamp;

pub const DAY_MS: i64 = 86_400_000;

pub fn now_ms() -> i64 {
    Timestamp::now().as_millisecond()
}

pub fn format_rfc3339(ms: i64) -> String {
    format!("{:.3}", Timestamp::from_millisecond(ms).unwrap())
}

pub fn parse_rfc3339(text: &str) -> Option<i64> {
    text.parse().ok().map(Timestamp::as_millisecond)
}
