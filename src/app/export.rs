//! `bidloop export`.

use std::io::{self, BufWriter, Write};
use std::path::PathBuf;

use crate::bidder::money::ledger::{self, NOTICES, Selection};
use crate::bidder::{Days, Error};
use crate::store::Reader;

use super::options::flag;
use super::{Command, Options, Result, flags};

pub const COMMAND: Command = Command {
    name: "export",
    arguments: &[],
    summary: "Write the ledger as CSV",
    flags: &[
        flags::DATA,
        flag("database", "URL", "", "The `postgres://` URL that the ledger is in; without it, the data folder is read"),
        flag("from", "DATE", "", "The first day, such as 2027-01-31, on the campaign file's clock"),
        flag("to", "DATE", "", "The last day"),
        flag("exchange", "NAME", "", "Only the bids made with this `--bid-key` name"),
        flag("losses", "", "", "Also write loss notices"),
    ],
    run,
};

fn run(options: &Options) -> Result {
    let days = Days { from: options.optional("from")?, to: options.optional("to")?, campaign: None }.range()?;
    let selection = Selection { days, exchange: options.text("exchange"), losses: options.is_on("losses") };
    let reader = Reader::open(&options.get::<PathBuf>("data")?, options.text("database"), &[&NOTICES])?;
    let mut output = BufWriter::with_capacity(64 << 10, io::stdout().lock());
    let count = match ledger::export(&reader, &selection, &mut output) {
        Err(Error::Io(error)) => return Err(error.into()),
        outcome => outcome?,
    };
    output.flush()?;

    if !reader.has_database() {
        let cure = "if instances forward to PostgreSQL, give --database";
        eprintln!("bidloop: {count} notices, from this instance only; {cure}");
        return Ok(());
    }
    eprintln!("bidloop: {count} notices, from all instances");
    reader.journal("SELECT count(*) FROM notices", &[], |row| {
        if let Some(waiting @ 1..) = row[0].as_integer() {
            eprintln!("bidloop: up to {waiting} more are in this data folder, on their way to PostgreSQL");
        }
        Ok(())
    })
}
