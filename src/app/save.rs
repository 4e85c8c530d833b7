//! `bidloop save`.

use std::io::{self, Write};
use std::path::Path;

use super::{Command, Options, Result, flags, ledger};

pub const COMMAND: Command = Command {
    name: "save",
    arguments: &["FILE"],
    summary: "Write the campaigns in force as a new campaign file, with its lists beside it",
    flags: &[flags::DATA, ledger::DATABASE, flags::TLS_CA],
    run,
};

fn run(options: &Options) -> Result {
    let path = &options.arguments[0];
    if Path::new(path).exists() {
        return Err(format!("{path} exists already; give another name, or move it away").into());
    }
    let parts = ledger::read(options, |_, book| Ok(book.parts().clone()))?;
    parts.write(path.as_ref()).map_err(|error| format!("cannot write {path}: {error}"))?;
    Ok(writeln!(io::stdout(), "wrote {path}; campaigns: {}, lists: {}", parts.campaigns.len(), parts.lists.len())?)
}
