//! What a data folder keeps for itself in `events.db`: which ledger it belongs to, and the journal of notices that
//! could not be committed. The journal is a courtesy: those notices were answered 503, so the promise does not need it.

use serde::{Deserialize, Serialize};

use super::notices::Record;
use super::schema::{from_json, to_json};
use crate::bidder::Error;
use crate::engine::runtime::random;
use crate::store::sql::{Column, Connection, Database, Input};

/// The most notices that one round takes from the journal.
pub const JOURNAL_PAGE: usize = 4096;

const LOCK: &str = "bidloop folder";
const TABLES: &[&str] = &["
    CREATE TABLE folder (id {integer} PRIMARY KEY, state {text} NOT NULL) {strict};
    CREATE TABLE journal (id {text} PRIMARY KEY, record {text} NOT NULL) {strict}"];
const ENTRY: &[Column] = &[Column::text("id"), Column::text("record")];

#[derive(Clone, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Memory {
    /// Names the folder in the ledger.
    pub instance: String,
    pub ledger: Option<String>,
    /// A round of this folder's that the ledger has committed.
    pub round: i64,
}

pub struct Folder {
    connection: Connection,
    pub memory: Memory,
    /// False once the journal is known to be empty.
    has_journal: bool,
}

impl Folder {
    pub fn open(local: &Database) -> Result<Self, Error> {
        let mut connection = local.connection();
        // Only a new folder is written to, so that a server can start on a full disk.
        if connection.snapshot()?.version("folder")? != Some(TABLES.len() as i64) {
            let mut transaction = connection.write(LOCK)?;
            transaction.migrate("folder", TABLES)?;
            transaction.commit()?;
        }
        let memory =
            connection.snapshot()?.query_one("SELECT state FROM folder", &[], |row| from_json(row.text(0)?))?;
        let memory = memory.unwrap_or_else(|| Memory { instance: format!("{:016x}", random()), ..Memory::default() });
        Ok(Self { connection, memory, has_journal: true })
    }

    pub fn save_memory(&mut self) -> Result<(), Error> {
        let mut transaction = self.connection.write(LOCK)?;
        let sql = "INSERT INTO folder VALUES (1, $1) ON CONFLICT (id) DO UPDATE SET state = excluded.state";
        transaction.execute(sql, &[to_json(&self.memory).into()])?;
        Ok(transaction.commit()?)
    }

    /// Repeats take no room, so the journal is bounded by the bids that were made before the ledger went away.
    pub fn write_journal(&mut self, records: &[Record]) -> Result<(), Error> {
        let mut transaction = self.connection.write(LOCK)?;
        let sql = "INSERT INTO journal SELECT * FROM input WHERE true ON CONFLICT (id) DO NOTHING";
        let mut input = Input::new(ENTRY);
        for record in records {
            input.push(&[journal_id(record).into(), to_json(record).into()])?;
        }
        transaction.execute_with(&input, sql, &[])?;
        self.has_journal = true;
        Ok(transaction.commit()?)
    }

    /// The journal's first page.
    pub fn read_journal(&mut self) -> Result<Vec<Record>, Error> {
        if !self.has_journal {
            return Ok(Vec::new());
        }
        let sql = format!("SELECT record FROM journal ORDER BY id LIMIT {JOURNAL_PAGE}");
        let page = self.connection.snapshot()?.query(&sql, &[], |row| from_json(row.text(0)?))?;
        self.has_journal = !page.is_empty();
        Ok(page)
    }

    /// Deletes the page that ends with `last`.
    pub fn forget_journal(&mut self, last: &Record) -> Result<(), Error> {
        let mut transaction = self.connection.cleanup()?;
        transaction.execute("DELETE FROM journal WHERE id <= $1", &[journal_id(last).into()])?;
        Ok(transaction.commit()?)
    }
}

/// An estimate and a stated price are both kept.
fn journal_id(record: &Record) -> String {
    format!("{}-{}", record.id(), u8::from(record.notice.charge.is_estimated))
}
