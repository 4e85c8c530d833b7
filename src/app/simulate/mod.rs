//! `bidloop simulate`.

use super::{Command, Options, Result};

pub const COMMAND: Command =
    Command { name: "simulate", arguments: &[], summary: "Play an exchange against a running server", flags: &[], run };

fn run(_: &Options) -> Result {
    Err("not built yet".into())
}
