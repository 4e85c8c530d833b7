//! `bidloop call`.

use super::{Command, Options, Result};

pub const COMMAND: Command = Command {
    name: "call",
    arguments: &["[NS/FN]", "[JSON-ARGS]"],
    summary: "Call a function over RPC, or list them",
    flags: &[],
    run,
};

fn run(_: &Options) -> Result {
    Err("not built yet".into())
}
