//! Commits a large batch in several transactions, so that the file's other writers get their turns between them.
//! The ledger is one of those, and bids stop if it has to wait for long.
//!
//! The batch is still stored whole or not at all. Until its last commit, the table `unfinished_batch` notes the
//! rowid after which its rows begin in each table. Those rows are not forwarded, and if the batch fails or the
//! process dies, they are deleted before the next batch.

use super::rows::Rows;
use super::sql::{Connection, Error, Transaction};
use super::table::Table;

/// The most rows that one transaction adds or deletes. It is more than an ordinary batch has.
pub(super) const MAX_ROWS: usize = 20_000;

/// It exists only while a batch is unfinished.
const NOTES: &str = "unfinished_batch";

/// Commits one table's share of a batch, and counts the new rows. [`finish`] or [`undo`] must follow.
pub(super) fn insert(connection: &mut Connection, rows: &Rows) -> Result<u64, Error> {
    let mut added = 0;
    for input in rows.input.chunks(MAX_ROWS) {
        let mut transaction = connection.batch()?;
        // Rowids start again when forwarding empties a table, so a note holds only once a row of ours follows it.
        if added == 0 {
            note_start(&mut transaction, rows.table)?;
        }
        added += rows.table.insert(&mut transaction, &input)?;
        transaction.commit()?;
    }
    Ok(added)
}

fn note_start(transaction: &mut Transaction, table: &Table) -> Result<(), Error> {
    let name = table.name;
    transaction.script(&format!(
        "CREATE TABLE IF NOT EXISTS {NOTES} (source TEXT PRIMARY KEY, after_rowid INTEGER NOT NULL);
         INSERT OR REPLACE INTO {NOTES} SELECT '{name}', coalesce(max(rowid), 0) FROM \"{name}\""
    ))
}

/// The batch is stored when this transaction commits.
pub(super) fn finish(transaction: &mut Transaction) -> Result<(), Error> {
    transaction.script(&format!("DROP TABLE {NOTES}"))
}

/// Deletes the rows of an unfinished batch, if there is one.
pub(super) fn undo(connection: &mut Connection) -> Result<(), Error> {
    let notes = read_notes(&mut connection.snapshot()?)?;
    if notes.is_empty() {
        return Ok(());
    }
    for (name, after_rowid) in notes {
        while delete_some(connection, &name, after_rowid)? > 0 {}
    }
    let mut transaction = connection.cleanup()?;
    finish(&mut transaction)?;
    transaction.commit()
}

fn delete_some(connection: &mut Connection, name: &str, after_rowid: i64) -> Result<u64, Error> {
    let some = format!("SELECT rowid FROM \"{name}\" WHERE rowid > $1 LIMIT {MAX_ROWS}");
    let mut transaction = connection.cleanup()?;
    let deleted =
        transaction.execute(&format!("DELETE FROM \"{name}\" WHERE rowid IN ({some})"), &[after_rowid.into()])?;
    transaction.commit()?;
    Ok(deleted)
}

/// No row of `table` up to this rowid belongs to an unfinished batch.
pub(super) fn last_finished_rowid(transaction: &mut Transaction, table: &Table) -> Result<i64, Error> {
    let note = read_notes(transaction)?.into_iter().find(|(name, _)| name == table.name);
    Ok(note.map_or(i64::MAX, |(_, after_rowid)| after_rowid))
}

fn read_notes(transaction: &mut Transaction) -> Result<Vec<(String, i64)>, Error> {
    if !transaction.has_table(NOTES)? {
        return Ok(Vec::new());
    }
    let sql = format!("SELECT source, after_rowid FROM {NOTES}");
    transaction.query(&sql, &[], |row| Ok((row.text(0)?.to_owned(), row.integer(1)?)))
}
