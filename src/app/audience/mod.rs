//! `bidloop audience`: puts the users in a file into a segment, or takes them out, through a running server.

mod list;

use std::io::{self, IsTerminal, Write};
use std::path::Path;

use serde::Deserialize;

use super::options::flag;
use super::{Command, Options, Result, call, flags};
use crate::rpc::Client;

pub const COMMAND: Command = Command {
    name: "audience",
    arguments: &["add|remove", "SEGMENT", "FILE"],
    summary: "Add the user ids in a file's first column to a segment, or remove them from it",
    flags: &[flags::RPC, flag("days", "DAYS", "", "How long added users stay in the segment; without it, for good")],
    run,
};

const IDS_PER_CALL: usize = 5000;
const BAR_WIDTH: usize = 40;

/// What the functions answer, in numbers of users.
#[derive(Default, Deserialize)]
struct Changed {
    changed: usize,
    unchanged: usize,
    full: usize,
}

fn run(options: &Options) -> Result {
    let [action, segment, path] = &options.arguments[..] else { unreachable!("the command takes three arguments") };
    let days = options.optional_number("days", 0.00001..=3660.0)?;
    let seconds = days.map(|days: f64| (days * 86_400.0).ceil() as u32);
    let is_adding = match action.as_str() {
        "add" => true,
        "remove" if seconds.is_none() => false,
        "remove" => return Err("--days is only for `add`".into()),
        _ => return Err(format!("`{action}` is neither `add` nor `remove`; see `bidloop audience --help`").into()),
    };
    let ids = list::read(Path::new(path))?;
    let client = Client::connect(options.get::<String>("rpc")?).map_err(|error| format!("--rpc: {error}"))?;

    let mut total = Changed::default();
    let mut done = 0;
    for part in ids.chunks(IDS_PER_CALL) {
        draw_progress(done, ids.len());
        let answer = if is_adding {
            client.call::<Changed>("audience/add", (segment, part, seconds))
        } else {
            client.call("audience/remove", (segment, part))
        };
        let answer = answer.wait().inspect_err(|_| erase_progress());
        let answer = answer.map_err(|error| match done {
            0 => call::explain(&error),
            _ => format!("after {done} of {} ids: {}; it is safe to run this again", ids.len(), call::explain(&error)),
        })?;
        total.changed += answer.changed;
        total.unchanged += answer.unchanged;
        total.full += answer.full;
        done += part.len();
    }
    erase_progress();

    let Changed { changed, unchanged, full } = total;
    if is_adding {
        writeln!(io::stdout(), "{segment}: {changed} added, {unchanged} in it already")?;
    } else {
        writeln!(io::stdout(), "{segment}: {changed} removed, {unchanged} not in it")?;
    }
    if full > 0 {
        return Err(format!("{full} not added, because their segments would pass 64 KiB; remove some of those").into());
    }
    Ok(())
}

fn draw_progress(done: usize, all: usize) {
    if io::stderr().is_terminal() {
        let bar = "#".repeat(done * BAR_WIDTH / all);
        eprint!("\r[{bar:BAR_WIDTH$}] {done} of {all} ids");
    }
}

fn erase_progress() {
    if io::stderr().is_terminal() {
        eprint!("\r\x1b[K");
    }
}
