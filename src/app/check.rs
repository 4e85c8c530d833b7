//! `bidloop check`.

use std::io::{self, Write};

use crate::bidder::campaigns::Book;
use crate::text::time;

use super::{Command, Options, Result};

pub const COMMAND: Command =
    Command { name: "check", arguments: &["FILE"], summary: "Validate a campaign file", flags: &[], run };

fn run(options: &Options) -> Result {
    let path = &options.arguments[0];
    let book = Book::read(path.as_ref()).map_err(|error| error.to_string())?;
    let mut out = io::stdout().lock();
    for warning in book.warnings() {
        writeln!(out, "warning: {warning}")?;
    }

    let now_ms = time::now_ms();
    let in_flight = book.campaigns().iter().filter(|campaign| campaign.is_in_flight(now_ms)).count();
    let campaigns = count(book.campaigns().len(), "campaign");
    let creatives = count(book.campaigns().iter().map(|campaign| campaign.creatives().len()).sum(), "creative");
    write!(out, "{path} is valid: {campaigns} ({in_flight} in flight now), {creatives}, in {}", book.currency())?;
    if !book.warnings().is_empty() {
        write!(out, ", with {}", count(book.warnings().len(), "warning"))?;
    }
    Ok(writeln!(out)?)
}

fn count(number: usize, noun: &str) -> String {
    format!("{number} {noun}{}", if number == 1 { "" } else { "s" })
}
