//! `bidloop check`.

use std::fs::File;
use std::io::{self, Read, Write};

use bidloop::bidder::campaigns::{Book, MAX_FILE_BYTES};
use bidloop::engine::time;

use super::{Command, Options, Result};

pub const COMMAND: Command =
    Command { name: "check", arguments: &["FILE"], summary: "Validate a campaign file", flags: &[], run };

fn run(options: &Options) -> Result {
    let path = &options.arguments[0];
    let mut file = Vec::new();
    // One byte too many is enough for the file to be refused.
    let read = File::open(path).and_then(|opened| opened.take(MAX_FILE_BYTES as u64 + 1).read_to_end(&mut file));
    read.map_err(|error| format!("cannot read {path}: {error}; `bidloop init` writes a file to start from"))?;
    let book =
        Book::parse(&file).map_err(|faults| format!("{path} has {}:\n{faults}", count(faults.0.len(), "fault")))?;

    let (campaigns, now_ms) = (book.campaigns(), time::now_ms());
    let creatives = campaigns.iter().map(|campaign| campaign.creatives().len()).sum();
    let in_flight = campaigns.iter().filter(|campaign| campaign.is_in_flight(now_ms)).count();
    let (campaigns, creatives) = (count(campaigns.len(), "campaign"), count(creatives, "creative"));
    let currency = book.currency();
    Ok(writeln!(io::stdout(), "{path} is valid: {campaigns} ({in_flight} in flight now), {creatives}, in {currency}")?)
}

fn count(number: usize, noun: &str) -> String {
    format!("{number} {noun}{}", if number == 1 { "" } else { "s" })
}
