//! What writes and reads share in reading their JSON.

use serde_json::value::RawValue;

use crate::text::time;

/// The years 0000 to 9999, which RFC 3339 can write.
const TIMES_MS: std::ops::Range<i64> = -62_167_219_200_000..253_402_300_800_000;

/// Reads Unix milliseconds or RFC 3339.
pub(super) fn parse_time(name: &str, json: &RawValue) -> Result<i64, String> {
    let from_text = || time::parse_rfc3339(&serde_json::from_str::<String>(json.get()).ok()?);
    json.get().parse().ok().or_else(from_text).filter(|ms| TIMES_MS.contains(ms)).ok_or_else(|| {
        format!("`{name}` must be whole Unix milliseconds or like \"2027-01-01T09:30:00Z\", before the year 10000")
    })
}

/// serde's words without its place, which is within one argument and so would mislead. They may quote much input.
pub(super) fn describe(error: &serde_json::Error) -> String {
    format!("{:.300}", crate::text::json::without_place(error))
}
