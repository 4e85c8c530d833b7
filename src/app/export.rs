//! `bidloop export`.

use std::io::{self, BufWriter, Write};

use super::options::flag;
use super::{Command, Options, Result, flags, ledger};
use crate::bidder::ledger::{Extract, Scope, export};
use crate::bidder::reports::{check_campaign, check_exchange};

pub const COMMAND: Command = Command {
    name: "export",
    arguments: &[],
    summary: "Write the ledger as CSV",
    flags: &[
        flags::DATA,
        ledger::DATABASE,
        flags::TLS_CA,
        ledger::FROM,
        ledger::TO,
        ledger::CAMPAIGN,
        flag("exchange", "NAME", "", "Only the bids made with this `--bid-key` name"),
        flag("losses", "", "", "Also write the loss notices that `serve --store-losses` has kept"),
    ],
    run,
};

fn run(options: &Options) -> Result {
    let selection = ledger::selection(options)?;
    let scope = Scope { days: selection.days()?, campaign: selection.campaign.as_deref() };
    let extract = Extract { scope, exchange: options.text("exchange"), losses: options.is_on("losses") };
    let mut output = BufWriter::with_capacity(64 << 10, io::stdout().lock());
    let count = ledger::read(options, |transaction, book| {
        if let Some(id) = extract.scope.campaign {
            check_campaign(transaction, book, id)?;
        }
        let count = export(transaction, &extract, &mut output)?;
        if let Some(name) = extract.exchange.filter(|_| count == 0) {
            check_exchange(transaction, name)?;
        }
        Ok(count)
    })?;
    output.flush()?;

    let covers = if options.text("database").is_some() { "all instances" } else { "this instance only" };
    eprintln!("bidloop: {count} notices, from {covers}");
    Ok(())
}
