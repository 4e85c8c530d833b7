//! The commands, and the wiring that turns the library's parts into one server.

mod access;
mod audience;
mod bidding;
mod call;
mod campaign_file;
mod check;
mod discovery;
mod export;
mod flags;
mod functions;
mod health;
mod help;
mod init;
mod ledger;
mod options;
mod redis;
mod report;
mod save;
mod serve;
mod servers;
mod signals;
mod simulate;
mod status;
mod storage;
mod tls;

use std::io::{self, ErrorKind, Write};
use std::process::ExitCode;

use options::{Command, Options, Result};

const COMMANDS: [&Command; 9] = [
    &init::COMMAND,
    &check::COMMAND,
    &serve::COMMAND,
    &call::COMMAND,
    &audience::COMMAND,
    &simulate::COMMAND,
    &report::COMMAND,
    &export::COMMAND,
    &save::COMMAND,
];

/// The exit status for a command line that makes no sense.
const USAGE: u8 = 2;

/// Runs the command that the process was started with.
pub fn run() -> ExitCode {
    let outcome = match read_words().and_then(|words| understand(&words)) {
        Ok(Wish::Print(text)) => io::stdout().write_all(text.as_bytes()).map_err(Into::into),
        Ok(Wish::Run(options)) => (options.command.run)(&options),
        Err(message) => {
            eprintln!("bidloop: {message}");
            return ExitCode::from(USAGE);
        }
    };
    // A failure's message is the last line.
    crate::telemetry::log::flush();
    let Err(error) = outcome else { return ExitCode::SUCCESS };
    // A broken pipe means that whoever was reading, such as `head`, has seen enough.
    let is_broken_pipe = error.downcast_ref().is_some_and(|error: &io::Error| error.kind() == ErrorKind::BrokenPipe);
    if !is_broken_pipe {
        eprintln!("bidloop: {error}");
    }
    ExitCode::FAILURE
}

/// The command line, without the program's name.
fn read_words() -> Result<Vec<String>, String> {
    let words = std::env::args_os().skip(1);
    words.map(|word| word.into_string().map_err(|word| format!("{word:?} is not UTF-8"))).collect()
}

enum Wish {
    Print(String),
    Run(Options),
}

fn understand(words: &[String]) -> Result<Wish, String> {
    let find = |name: &str| {
        let command = COMMANDS.into_iter().find(|command| command.name == name);
        command.ok_or_else(|| format!("there is no command `{name}`; `bidloop --help` lists them"))
    };
    Ok(match &Vec::from_iter(words.iter().map(String::as_str))[..] {
        [] => return Err(format!("a command is needed\n\n{}", help::overview(&COMMANDS))),
        ["--help" | "-h" | "help"] => Wish::Print(help::overview(&COMMANDS)),
        ["--version" | "-V"] => Wish::Print(format!("bidloop {}\n", env!("CARGO_PKG_VERSION"))),
        ["help", "--markdown"] => Wish::Print(help::reference_page(&COMMANDS)),
        ["help", name] => Wish::Print(help::of_command(find(name)?)),
        [name, rest @ ..] if rest.contains(&"--help") || rest.contains(&"-h") => {
            Wish::Print(help::of_command(find(name)?))
        }
        [name, rest @ ..] => Wish::Run(Options::parse(find(name)?, rest, |name| std::env::var(name).ok())?),
    })
}
