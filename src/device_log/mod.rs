//! The device log, an application of the store: readings of units' fields, written and read as JSON.

mod intake;
mod json;
mod page;
mod table;

use std::sync::Arc;

use intake::Ids;
pub use page::Page;
use table::DEVICE_LOG;

use crate::store::{Error, Reader, Store, Writer};
use crate::text::time;

/// Version 0.1.0 kept the index by unit in a database of its own. It holds nothing that the table lacks.
const OLD_INDEX_FILES: [&str; 3] = ["log-index.db-wal", "log-index.db-shm", "log-index.db"];

/// A cheap handle to the table `device_log`. Any thread may use it.
#[derive(Clone)]
pub struct DeviceLog {
    writer: Writer,
    reader: Reader,
    ids: Arc<Ids>,
}

impl DeviceLog {
    /// Attaches its table. It blocks: call it at start.
    pub fn attach(store: &Store) -> Result<Self, Error> {
        // First, because the table's own index needs the room.
        for name in OLD_INDEX_FILES {
            let _ = std::fs::remove_file(store.folder().join(name));
        }
        Ok(Self { writer: store.attach(&DEVICE_LOG)?, reader: store.reader().clone(), ids: Arc::new(Ids::new()) })
    }

    /// Stores one `{"unit", "field", "value", "time"?, "id"?}` or an array of them, all or none, and counts them
    /// once they are durable. They are queued before this returns, so the future may be dropped.
    pub fn write(&self, json: &str) -> impl Future<Output = Result<usize, Error>> + use<> {
        let queued = intake::parse(json, &self.ids, time::now_ms()).map(|rows| (rows.len(), self.writer.write(rows)));
        async {
            let (count, written) = queued?;
            written.await?;
            Ok(count)
        }
    }

    /// Answers `{"unit", "from"?, "to"?, "limit"?, "cursor"?}` from both databases, oldest first. It blocks.
    pub fn read(&self, json: &str) -> Result<Page, Error> {
        page::read(&self.reader, json)
    }
}
