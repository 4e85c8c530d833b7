//! The device log: readings of units' fields, written and read as JSON. Any thread may use it.

mod index;
mod intake;
mod page;

use std::sync::Arc;

pub(super) use index::Indexer;
use intake::Ids;
pub use page::Page;
use serde_json::value::RawValue;

use super::{Column, Error, Reader, Store, Table, Writer};
use crate::sys::lock;
use crate::telemetry::log;
use crate::text::time;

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
.remote_index(&["unit", "time", "id"])
.expires_by("time");

/// The years 0000 to 9999, which RFC 3339 can write.
const TIMES_MS: std::ops::Range<i64> = -62_167_219_200_000..253_402_300_800_000;

/// A cheap handle to the table `device_log`.
#[derive(Clone)]
pub struct DeviceLog {
    writer: Writer,
    reader: Reader,
    /// Whether the reader sees the index.
    is_indexed: bool,
    ids: Arc<Ids>,
}

impl DeviceLog {
    /// Attaches its table. It blocks: call it at start.
    pub fn attach(store: &Store) -> Result<Self, Error> {
        let (writer, parts) = (store.attach(&DEVICE_LOG)?, &store.0);
        let mut indexer = lock(&parts.indexer);
        if parts.reader.has_database() {
            // Rows leave the journal before an index would pay.
            index::remove(&parts.folder);
        } else if indexer.is_none() {
            // A server must start on a full disk, so that retention can make room.
            let warn =
                |error: &Error| log::warn("rows_not_indexed", format_args!("log/read scans until a restart: {error}"));
            *indexer = Indexer::start(&parts.folder, parts.retention.clone()).inspect_err(warn).ok();
        }
        let is_indexed = indexer.is_some();
        let reader =
            if is_indexed { parts.reader.attaching(parts.folder.join(index::FILE)) } else { parts.reader.clone() };
        Ok(Self { writer, reader, is_indexed, ids: Arc::new(Ids::new()) })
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
        page::read(&self.reader, self.is_indexed, json)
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
    format!("{:.300}", crate::text::json::without_place(error))
}
