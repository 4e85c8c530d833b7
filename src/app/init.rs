//! `bidloop init`: starter files that work as they are.

use super::{Command, Options, Result};

pub const COMMAND: Command =
    Command { name: "init", arguments: &["[DIR]"], summary: "Write starter files", flags: &[], run };

fn run(_: &Options) -> Result {
    Err("not built yet".into())
}
