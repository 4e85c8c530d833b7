//! The device log: readings of units' fields, written and read as JSON. Any thread may use it.

mod intake;
mod page;

use std::sync::Arc;

use intake::Ids;
pub use page::Page;
use serde_json::value::RawValue;

use super::{Column, Error, Reader, Store, Table, Writer};
use crate::engine::time;

/// `value` is plain text, for whoever queries it by hand, and `kind` says which JSON type it had.
static DEVICE_LOG: Table = Table::new(
    "device_log",
    1,
    &[
        Column::text("id"),
        Column::text("unit"),
        Column::text("field"),
        Column::text("value").nullable(),
        Column::text("kind"),
        Column::integer("time"),
    ],
)
.late_index(&["unit", "time", "id"])
.expires_by("time");

/// The years 0000 to 9999, which RFC 3339 can write.
const TIMES_MS: std::ops::Range<i64> = -62_167_219_200_000..253_402_300_800_000;

/// A cheap handle to the table `device_log`.
#[derive(Clone)]
pub struct DeviceLog {
    writer: Writer,
    reader: Reader,
    ids: Arc<Ids>,
}

impl DeviceLog {
    /// Attaches its table. It blocks: call it at start.
    pub fn attach(store: &Store) -> Result<Self, Error> {
        Ok(Self { writer: store.attach(&DEVICE_LOG)?, reader: store.reader().clone(), ids: Arc::new(Ids::new()) })
    }

    /// Stores one `{"unit", "field", "value", "time"?, "id"?}` or an array of them, all or none, and counts them
    /// once they are durable. They are queued before this returns, so the future may be dropped.
    pub fn write(&self, json: &str) -> impl Future<Output = Result<usize, Error>> + use<> {
        let queued = intake::parse(json, &self.ids, time::now_ms()).map(|rows| (rows.len(), self.writer.write(rows)));
        async {
            let (count, written) = queued?;
            written.await.map(|()| count)
        }
    }

    /// Answers `{"unit", "from"?, "to"?, "limit"?, "cursor"?}` from both databases, oldest first. It blocks.
    pub fn read(&self, json: &str) -> Result<Page, Error> {
        page::read(&self.reader, json)
    }
}

/// Reads Unix milliseconds or RFC 3339.
fn parse_time(name: &str, json: &RawValue) -> Result<i64, String> {
    let from_text = || time::parse_rfc3339(&serde_json::from_str::<String>(json.get()).ok()?);
    json.get().parse().ok().or_else(from_text).filter(|ms| TIMES_MS.contains(ms)).ok_or_else(|| {
        format!("`{name}` must be whole Unix milliseconds or like \"2027-01-01T09:30:00Z\", before the year 10000")
    })
}

/// serde's words without its place, which is within one argument and so would mislead. They may quote much input.
fn describe(error: &serde_json::Error) -> String {
    format!("{:.300}", crate::json::without_place(error))
}
