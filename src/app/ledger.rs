//! Reading the ledger without a server, for `report`, `export` and `save`.

use std::path::PathBuf;

use super::options::{Flag, flag};
use super::{Options, Result};
use crate::bidder::campaigns::Book;
use crate::bidder::{Error, Selection, ledger};
use crate::store::sql::Transaction;
use crate::store::{Config, Reader};

pub const DATABASE: Flag =
    flag("database", "URL", "", "The `postgres://` URL that the ledger is in; without it, the data folder is read");
pub const FROM: Flag = flag("from", "DATE", "", "The first day, such as 2027-01-31, on each campaign's clock");
pub const TO: Flag = flag("to", "DATE", "", "The last day");
pub const CAMPAIGN: Flag = flag("campaign", "ID", "", "Only this campaign");

pub fn selection(options: &Options) -> Result<Selection> {
    Ok(Selection {
        from: options.optional("from")?,
        to: options.optional("to")?,
        campaign: options.optional("campaign")?,
        ..Selection::default()
    })
}

/// Gives `work` one snapshot of the ledger, and the campaigns that are in it.
pub fn read<T>(options: &Options, work: impl FnOnce(&mut Transaction, &Book) -> Result<T, Error>) -> Result<T> {
    let database = options.text("database").map(str::to_owned);
    let config = Config { database, tls_ca: options.optional("tls-ca")?, ..Config::default() };
    let reader = Reader::open_with(&options.get::<PathBuf>("data")?, &config, &[])?;
    let mut connection = reader.source().connection();
    let mut transaction = connection.snapshot()?;
    ledger::check_present(&mut transaction)?;
    let book = Book::from_parts(ledger::campaigns::read(&mut transaction)?)
        .map_err(|faults| format!("the ledger's campaigns cannot be read:\n{faults}"))?;
    match work(&mut transaction, &book) {
        // As itself, so that a broken pipe is recognised.
        Err(Error::Io(error)) => Err(error.into()),
        outcome => Ok(outcome?),
    }
}
