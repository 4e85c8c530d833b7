//! `bidloop export`.

use super::{Command, Options, Result};

pub const COMMAND: Command =
    Command { name: "export", arguments: &[], summary: "Write the ledger as CSV", flags: &[], run };

fn run(_: &Options) -> Result {
    Err("not built yet".into())
}
