//! `bidloop export`.

use std::io::{self, BufWriter, Write};
use std::path::PathBuf;

use crate::bidder::ledger::{self, Selection};
use crate::bidder::{Days, Error};
use crate::store::{Config, Reader};

use super::options::flag;
use super::{Command, Options, Result, flags};

pub const COMMAND: Command = Command {
    name: "export",
    arguments: &[],
    summary: "Write the ledger as CSV",
    flags: &[
        flags::DATA,
        flag("database", "URL", "", "The `postgres://` URL that the ledger is in; without it, the data folder is read"),
        flags::TLS_CA,
        flag("from", "DATE", "", "The first day, such as 2027-01-31, on the campaign file's clock"),
        flag("to", "DATE", "", "The last day"),
        flag("exchange", "NAME", "", "Only the bids made with this `--bid-key` name"),
        flag("losses", "", "", "Also write the loss notices that `serve --store-losses` has kept"),
    ],
    run,
};

fn run(options: &Options) -> Result {
    let days = Days { from: options.optional("from")?, to: options.optional("to")?, campaign: None }.range()?;
    let selection = Selection { days, exchange: options.text("exchange"), losses: options.is_on("losses") };
    let database = options.text("database").map(str::to_owned);
    let config = Config { database, tls_ca: options.optional("tls-ca")?, ..Config::default() };
    let reader = Reader::open_with(&options.get::<PathBuf>("data")?, &config, &[])?;
    let mut output = BufWriter::with_capacity(64 << 10, io::stdout().lock());
    let count = match ledger::export(&reader.source(), &selection, &mut output) {
        Err(Error::Io(error)) => return Err(error.into()),
        outcome => outcome?,
    };
    output.flush()?;

    let covers = if reader.has_database() { "all instances" } else { "this instance only" };
    eprintln!("bidloop: {count} notices, from {covers}");
    Ok(())
}
