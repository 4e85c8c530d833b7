//! Corrupted URLs and timestamps.

#[path = "../../tests/support/mutations.rs"]
mod mutations;

use self::mutations::mutations;
use super::{time, url};

#[test]
fn hostile_urls_are_refused_or_keep_their_host_and_port() {
    let mut accepted = 0;
    for bytes in mutations(&["redis://a:p%40ss@[::1]:6379/0?x=1", "redis://host.example:1"]) {
        let text = String::from_utf8_lossy(&bytes);
        let Ok(parsed) = url::Url::parse(&text) else { continue };
        let Some((host, Some(port))) = url::split_host_port(parsed.hosts) else { continue };
        let (written_host, written_port) = parsed.hosts.rsplit_once(':').unwrap();
        assert!(written_host == host || written_host == format!("[{host}]"), "{text:?}");
        assert_eq!(written_port.parse(), Ok(port), "{text:?}");
        accepted += 1;
    }
    assert!(accepted > 0);
}

#[test]
fn hostile_text_survives_percent_encoding() {
    for bytes in mutations(&["a%C3%A9%2f", "a b+c/d?e"]) {
        let text = String::from_utf8_lossy(&bytes);
        let mut encoded = Vec::new();
        url::percent_encode(text.as_bytes(), &mut encoded);
        assert_eq!(url::percent_decode(str::from_utf8(&encoded).unwrap()), Some(text.clone()));
        if let Some(decoded) = url::percent_decode(&text) {
            assert_eq!(decoded.len(), text.len() - 2 * text.matches('%').count(), "{text:?}");
        }
    }
}

#[test]
fn hostile_timestamps_are_refused_or_round_trip() {
    for bytes in mutations(&["2027-01-01T09:30:00.25+01:00", "2028-02-29"]) {
        let text = String::from_utf8_lossy(&bytes);
        let parsed = time::parse_rfc3339(&text).or(time::parse_date(&text));
        if let Some(ms) = parsed.filter(|ms| (0..1 << 47).contains(ms)) {
            assert_eq!(time::parse_rfc3339(&time::format_rfc3339(ms)), Some(ms));
        }
    }
}
