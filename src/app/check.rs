//! `bidloop check`.

use std::io::{self, Write};

use crate::text::time;

use super::{Command, Options, Result, campaign_file};

pub const COMMAND: Command =
    Command { name: "check", arguments: &["FILE"], summary: "Validate a campaign file", flags: &[], run };

fn run(options: &Options) -> Result {
    let path = &options.arguments[0];
    let book = campaign_file::read(path.as_ref())?;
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
