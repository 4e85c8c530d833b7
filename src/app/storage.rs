//! The database that `serve` uses, and the `log/` functions.

use std::path::Path;
use std::time::Duration;

use crate::batch;
use crate::device_log::DeviceLog;
use crate::rpc::{Fault, Functions};
use crate::store::{Config, Error, Store};
use serde_json::value::RawValue;

use super::{Options, Result};

/// Dropping it drains every queue.
pub struct Storage {
    pub store: Store,
    log: DeviceLog,
}

impl Storage {
    /// Also locks the data folder against a second process.
    pub fn open(options: &Options, data: &Path) -> Result<Self> {
        let store = Store::open(data, config(options)?)?;
        Ok(Self { log: DeviceLog::attach(&store)?, store })
    }

    pub fn register(&self, functions: &Functions) {
        let log = self.log.clone();
        let doc = "Stores {unit, field, value, time?, id?} or an array of them, and counts them once they are durable.";
        functions.add("log/write rows", doc, move |rows: Box<RawValue>| {
            let written = log.write(rows.get());
            async { written.await.map_err(fault) }
        });
        let log = self.log.clone();
        let doc = "Returns a page of rows for {unit, from?, to?, limit?, cursor?}, oldest first.";
        let read = move |query: Box<RawValue>| log.read(query.get()).map_err(fault);
        functions.add_blocking("log/read query", doc, read).read_only();
    }
}

fn fault(error: Error) -> Fault {
    if error.is_retryable() { Fault::busy(error) } else { Fault::invalid(error) }
}

impl Drop for Storage {
    fn drop(&mut self) {
        self.store.close();
    }
}

fn config(options: &Options) -> Result<Config> {
    Ok(Config {
        database: options.text("database").map(str::to_owned),
        tls_ca: options.optional("tls-ca")?,
        journal_bytes: options.number::<u64>("journal-limit", 1..=1 << 30)? << 20,
        retention: options
            .optional_number("retention", 1..=36_500)?
            .map(|days: u64| Duration::from_secs(days * 86_400)),
        batch: batch::Config {
            batch_rows: options.number("batch-rows", 1..=1_000_000)?,
            delay: Duration::from_secs_f64(options.number("batch-delay", 0.0..=10_000.0)? / 1000.0),
            ..Default::default()
        },
    })
}
