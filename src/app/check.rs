//! `bidloop check`.

use super::{Command, Options, Result};

pub const COMMAND: Command =
    Command { name: "check", arguments: &["FILE"], summary: "Validate a campaign file", flags: &[], run };

fn run(_: &Options) -> Result {
    Err("not built yet".into())
}
