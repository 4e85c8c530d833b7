//! One line on standard error for each event that an operator would act on.
//!
//! Each kind of event is rate-limited by itself, so a flood of one hides no other.

use std::collections::BTreeMap;
use std::fmt::{Display, Write as _};
use std::io::Write as _;
use std::sync::Mutex;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::{Duration, Instant};

use crate::sys::lock;
use crate::text::time;

const WINDOW: Duration = Duration::from_secs(10);
const LINES_PER_WINDOW: u64 = 5;
const LONGEST_MESSAGE: usize = 2000;

static JSON: AtomicBool = AtomicBool::new(false);
/// For each event: when its window began, and how often it has happened since.
static WINDOWS: Mutex<BTreeMap<&'static str, (Instant, u64)>> = Mutex::new(BTreeMap::new());

/// Writes JSON objects from now on, instead of text.
pub fn use_json() {
    JSON.store(true, Ordering::Relaxed);
}

/// Something is as it should be again. `event` is a stable name, such as `redis_connected`.
pub fn info(event: &'static str, message: impl Display) {
    emit("info", event, &message);
}

/// Something is wrong, and the server is coping.
pub fn warn(event: &'static str, message: impl Display) {
    emit("warn", event, &message);
}

/// Something is wrong that needs a person.
pub fn error(event: &'static str, message: impl Display) {
    emit("error", event, &message);
}

fn emit(level: &str, event: &'static str, message: &dyn Display) {
    let Some(skipped) = admit(event, Instant::now()) else { return };
    let line = line(JSON.load(Ordering::Relaxed), time::now_ms(), level, event, &message.to_string(), skipped);
    drop(std::io::stderr().write_all(line.as_bytes()));
}

/// `None` to stay quiet; otherwise how many lines were skipped before this one.
fn admit(event: &'static str, now: Instant) -> Option<u64> {
    let mut windows = lock(&WINDOWS);
    let (start, count) = windows.entry(event).or_insert((now, 0));
    let mut skipped = 0;
    if now - *start >= WINDOW {
        (skipped, *start, *count) = (count.saturating_sub(LINES_PER_WINDOW), now, 0);
    }
    *count += 1;
    (*count <= LINES_PER_WINDOW).then_some(skipped)
}

fn line(json: bool, now_ms: i64, level: &str, event: &str, message: &str, skipped: u64) -> String {
    // Escaped, so that a client's text can neither start a line nor steer a terminal.
    let mut text = String::new();
    for character in message.chars().take(LONGEST_MESSAGE) {
        match character {
            '"' | '\\' if json => text.extend(['\\', character]),
            '\n' => text.push_str("\\n"),
            control if control.is_control() => drop(write!(text, "\\u{:04x}", u32::from(control))),
            plain => text.push(plain),
        }
    }
    let time = time::format_rfc3339(now_ms);
    match (json, skipped) {
        (true, _) => {
            format!(r#"{{"time":"{time}","level":"{level}","event":"{event}","message":"{text}","skipped":{skipped}}}"#)
                + "\n"
        }
        (false, 0) => format!("{time} {level} {event}: {text}\n"),
        (false, _) => format!("{time} {level} {event}: {text} (and {skipped} like it)\n"),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_flood_is_cut_short_and_counted() {
        let start = Instant::now();
        assert_eq!((0..20).filter_map(|_| admit("flood", start)).count(), 5);
        assert_eq!(admit("another", start), Some(0));
        assert_eq!(admit("flood", start + WINDOW), Some(15));
    }

    #[test]
    fn a_message_stays_text_on_one_line() {
        let message = "a\n\"b\"\x1b";
        assert_eq!(line(false, 0, "warn", "e", message, 0), "1970-01-01T00:00:00.000Z warn e: a\\n\"b\"\\u001b\n");
        assert_eq!(line(false, 0, "warn", "e", &"é".repeat(3000), 0).matches('é').count(), 2000);
        assert!(line(true, 0, "warn", "e", message, 2).ends_with("\"a\\n\\\"b\\\"\\u001b\",\"skipped\":2}\n"));
    }
}
