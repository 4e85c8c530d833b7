//! `bidloop report`.

use std::io::{self, BufWriter, Write};

use super::options::flag;
use super::{Command, Options, Result, flags, ledger};
use crate::bidder::Report;

#[rustfmt::skip]
pub const COMMAND: Command = Command {
    name: "report",
    arguments: &[],
    summary: "Show where the money went and what it earned, as a table or CSV",
    flags: &[
        flags::DATA,
        ledger::DATABASE,
        flags::TLS_CA,
        ledger::FROM,
        ledger::TO,
        ledger::CAMPAIGN,
        flag("by", "NAMES", "day,campaign", "Any of day, hour, campaign, advertiser, creative, exchange, deal, site, country and devicetype, with commas between"),
        flag("top", "COUNT", "", "Only this many rows, of the highest spend"),
        flag("csv", "", "", "Write CSV instead of a table"),
    ],
    run,
};

fn run(options: &Options) -> Result {
    let mut selection = ledger::selection(options)?;
    selection.top = options.optional("top")?;
    if options.is_given("by") {
        selection.by = Some(options.list("by").into_iter().map(String::from).collect());
    }
    let report = ledger::read(options, |transaction, book| Report::read(transaction, book, &selection))?;
    let mut output = BufWriter::new(io::stdout().lock());
    if options.is_on("csv") {
        output.write_all(report.to_csv().as_bytes())?;
    } else {
        write!(output, "{report}")?;
    }
    Ok(output.flush()?)
}
