//! `bidloop init`: starter files that work as they are.

use std::fs::{self, File};
use std::io::{self, Write};
use std::path::Path;

use super::{Command, Options, Result};

pub const COMMAND: Command = Command {
    name: "init",
    arguments: &["[DIR]"],
    summary: "Write starter campaigns, functions and a request, overwriting nothing",
    flags: &[],
    run,
};

macro_rules! embed {
    ($($path:literal),*) => { [$(($path, include_str!(concat!("starter/", $path)))),*] };
}

const STARTER: &[(&str, &str)] =
    &embed!("campaigns.json", "request.json", "functions/counters/sum.lua", "functions/limit/take.lua");

fn run(options: &Options) -> Result {
    let folder = Path::new(options.arguments.first().map_or("", String::as_str));
    for (name, contents) in STARTER {
        let path = folder.join(name);
        let is_new =
            write_if_absent(&path, contents).map_err(|error| format!("cannot write {}: {error}", path.display()))?;
        writeln!(io::stdout(), "{} {}", if is_new { "wrote" } else { "kept " }, path.display())?;
    }
    Ok(())
}

fn write_if_absent(path: &Path, contents: &str) -> io::Result<bool> {
    path.parent().map_or(Ok(()), fs::create_dir_all)?;
    match File::create_new(path) {
        Err(error) if error.kind() == io::ErrorKind::AlreadyExists => Ok(false),
        file => file?.write_all(contents.as_bytes()).map(|()| true),
    }
}
