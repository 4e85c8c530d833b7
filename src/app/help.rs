//! `--help` and the reference page, both written from the commands' tables.

use super::options::{Command, Flag};

const ENVIRONMENT: &str = "Each flag can also be set in the environment: `--private-token` is `BIDLOOP_PRIVATE_TOKEN`.";

pub fn overview(commands: &[&Command]) -> String {
    let rows = String::from_iter(commands.iter().map(|command| format!("  {:10}{}\n", command.name, command.summary)));
    format!(
        "An OpenRTB bidder, with functions over RPC and HTTP and write-behind into SQL.\n\n\
         Usage: bidloop COMMAND [FLAGS]\n\nCommands:\n{rows}\n\
         Flags:\n  -h, --help     Print help, also after a command\n  -V, --version  Print the version\n"
    )
}

pub fn of_command(command: &Command) -> String {
    let mut text = format!("{}\n\nUsage: {}\n", command.summary, usage(command));
    if !command.flags.is_empty() {
        text += "\nFlags:\n";
        for flag in command.flags {
            let default = if flag.default.is_empty() { String::new() } else { format!(" [default: {}]", flag.default) };
            text += &format!("  {}\n      {}{default}\n", spelling(flag), flag.help);
        }
        text += &format!("\n{ENVIRONMENT}\n");
    }
    text
}

pub fn reference_page(commands: &[&Command]) -> String {
    let mut text = format!(
        "# Commands and flags\n\n`bidloop help --markdown` writes this page. {ENVIRONMENT} The command line wins.\n\
         The exit status is 0 for success, 1 for a failure and 2 for a command line that makes no sense.\n"
    );
    for command in commands {
        text += &format!("\n## `{}`\n\n{}.\n", usage(command), command.summary);
        if !command.flags.is_empty() {
            text += "\n| Flag | Default | Meaning |\n|---|---|---|\n";
        }
        for flag in command.flags {
            let default = if flag.default.is_empty() { String::new() } else { format!("`{}`", flag.default) };
            text += &format!("| `{}` | {default} | {} |\n", spelling(flag).replace('|', "\\|"), flag.help);
        }
    }
    text
}

fn usage(command: &Command) -> String {
    let flags = (!command.flags.is_empty()).then_some(&"[FLAGS]");
    Vec::from_iter(["bidloop", command.name].iter().chain(flags).chain(command.arguments).copied()).join(" ")
}

fn spelling(flag: &Flag) -> String {
    format!("--{} {}", flag.name, flag.value).trim_end().to_owned()
}
