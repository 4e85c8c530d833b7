//! Wall-clock timestamps: Unix milliseconds inside, RFC 3339 and HTTP dates outside.

use std::time::{SystemTime, UNIX_EPOCH};

use crate::sys::{self, Civil};

/// Milliseconds in a day.
pub const DAY_MS: i64 = 86_400_000;

/// The time now, in Unix milliseconds.
pub fn now_ms() -> i64 {
    SystemTime::now().duration_since(UNIX_EPOCH).map_or(0, |since| since.as_millis() as i64)
}

/// Reads a timestamp such as `2027-01-01T09:30:00.25+01:00` as Unix milliseconds.
#[cfg(feature = "store")]
pub fn parse_rfc3339(text: &str) -> Option<i64> {
    let (date, rest) = text.split_once(['T', 't', ' '])?;
    let (clock, offset) = rest.split_at(rest.find(['Z', 'z', '+', '-'])?);
    let (clock, fraction) = clock.split_once('.').unwrap_or((clock, "0"));
    let [hour, minute, second] = fields(clock, ':', [2, 2, 2])?;
    if fraction.is_empty() || !fraction.bytes().all(|byte| byte.is_ascii_digit()) {
        return None;
    }
    let millis = fraction.bytes().chain([b'0'; 2]).take(3).fold(0, |sum, digit| sum * 10 + i64::from(digit - b'0'));
    // Unix time has no leap seconds.
    let second = if second == 60 { 59 } else { second };
    let seconds = sys::from_civil(Civil { date: fields(date, '-', [4, 2, 2])?, clock: [hour, minute, second] })?;
    Some(seconds * 1000 + millis - parse_offset(offset)?)
}

/// Reads a date such as `2027-01-01` as its first Unix millisecond in UTC.
#[cfg(feature = "bidder")]
pub fn parse_date(text: &str) -> Option<i64> {
    Some(sys::from_civil(Civil { date: fields(text, '-', [4, 2, 2])?, clock: [0; 3] })? * 1000)
}

/// Reads `Z` or an offset such as `+05:30` as milliseconds east of UTC.
#[cfg(feature = "store")]
pub fn parse_offset(text: &str) -> Option<i64> {
    let (sign, rest) = match text.split_at_checked(1)? {
        ("Z" | "z", "") => return Some(0),
        ("+", rest) => (1, rest),
        ("-", rest) => (-1, rest),
        _ => return None,
    };
    let [hours, minutes] = fields(rest, ':', [2, 2])?;
    (hours < 24 && minutes < 60).then(|| sign * i64::from(hours * 60 + minutes) * 60_000)
}

#[cfg(feature = "store")]
fn fields<const N: usize>(text: &str, separator: char, widths: [usize; N]) -> Option<[i32; N]> {
    let mut parts = text.split(separator);
    let mut values = [0; N];
    for (value, width) in values.iter_mut().zip(widths) {
        let digits = parts.next().filter(|part| part.len() == width && part.bytes().all(|b| b.is_ascii_digit()))?;
        *value = digits.parse().ok()?;
    }
    parts.next().is_none().then_some(values)
}

/// Writes Unix milliseconds as `2027-01-01T08:30:00.250Z`.
pub fn format_rfc3339(ms: i64) -> String {
    let Civil { date: [year, month, day], clock: [hour, minute, second] } = sys::to_civil(ms.div_euclid(1000));
    format!("{year:04}-{month:02}-{day:02}T{hour:02}:{minute:02}:{second:02}.{:03}Z", ms.rem_euclid(1000))
}

/// Writes the UTC date of Unix milliseconds as `2027-01-01`.
#[cfg(feature = "bidder")]
pub fn format_date(ms: i64) -> String {
    let [year, month, day] = sys::to_civil(ms.div_euclid(1000)).date;
    format!("{year:04}-{month:02}-{day:02}")
}

/// Writes Unix milliseconds as `Fri, 01 Jan 2027 08:30:00 GMT`.
pub fn format_http_date(ms: i64) -> String {
    const DAYS_FROM_EPOCH: [&str; 7] = ["Thu", "Fri", "Sat", "Sun", "Mon", "Tue", "Wed"];
    const MONTHS: [&str; 12] = ["Jan", "Feb", "Mar", "Apr", "May", "Jun", "Jul", "Aug", "Sep", "Oct", "Nov", "Dec"];
    let Civil { date: [year, month, day], clock: [hour, minute, second] } = sys::to_civil(ms.div_euclid(1000));
    let (weekday, month) = (DAYS_FROM_EPOCH[ms.div_euclid(DAY_MS).rem_euclid(7) as usize], MONTHS[month as usize - 1]);
    format!("{weekday}, {day:02} {month} {year:04} {hour:02}:{minute:02}:{second:02} GMT")
}

#[cfg(all(test, feature = "bidder"))]
mod tests {
    use super::*;

    #[test]
    fn timestamps_read_and_write_as_the_rfcs_show_them() {
        assert_eq!(parse_rfc3339("1985-04-12T23:20:50.52Z"), Some(482_196_050_520));
        assert_eq!(parse_rfc3339("1996-12-19T16:39:57-08:00"), parse_rfc3339("1996-12-20 00:39:57z"));
        assert_eq!(format_rfc3339(-1), "1969-12-31T23:59:59.999Z");
        assert_eq!(format_date(parse_date("2028-02-29").unwrap()), "2028-02-29");
        assert_eq!(format_http_date(784_111_777_000), "Sun, 06 Nov 1994 08:49:37 GMT");
    }

    #[test]
    fn moments_that_do_not_exist_or_lack_a_zone_are_refused() {
        for text in ["2027-02-30T00:00:00Z", "2027-01-01T24:00:00Z", "2027-01-01T00:00:00", "2027-1-1T00:00:00Z", ""] {
            assert_eq!(parse_rfc3339(text), None, "{text}");
        }
    }
}
