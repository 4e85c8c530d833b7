//! The binary, as an operator meets it.

#[path = "../support/mod.rs"]
mod support;

mod access;
mod browser;
mod command_line;
mod guides;
mod health;
mod install;
mod isolation;
mod logs;
mod metrics;
mod players;
mod readme;
mod restarts;
mod start_up;
mod status_page;
mod tls;

use std::path::Path;
use std::process::Command;

const PROJECT: &str = env!("CARGO_MANIFEST_DIR");
const CAMPAIGNS: &str = include_str!("../../src/app/starter/campaigns.json");
const REQUEST: &str = include_str!("../../src/app/starter/request.json");

/// The starter's request, with time enough for any machine.
fn patient_request() -> String {
    let mut request: serde_json::Value = serde_json::from_str(REQUEST).unwrap();
    request["tmax"] = 2000.into();
    request.to_string()
}

/// What a program left behind.
#[derive(Debug)]
struct Ended {
    status: Option<i32>,
    out: String,
    errors: String,
}

#[track_caller]
fn run(command: &mut Command) -> Ended {
    let output = command.output().unwrap_or_else(|error| panic!("cannot run {command:?}: {error}"));
    let [out, errors] = [output.stdout, output.stderr].map(|bytes| String::from_utf8(bytes).unwrap());
    Ended { status: output.status.code(), out, errors }
}

/// Insists on success, and gives the standard output.
#[track_caller]
fn output_of(command: &mut Command) -> String {
    let ended = run(command);
    assert_eq!(ended.status, Some(0), "{command:?}: {}{}", ended.out, ended.errors);
    ended.out
}

/// `bidloop serve` on ports that the kernel picks, unless further flags say otherwise.
fn serve(folder: &Path) -> Command {
    let mut command = support::bidloop(folder);
    command.arg("serve").envs(["LISTEN", "PRIVATE", "RPC"].map(|flag| (format!("BIDLOOP_{flag}"), "127.0.0.1:0")));
    command
}

#[track_caller]
fn assert_says(text: &str, phrases: &[&str]) {
    for phrase in phrases {
        assert!(text.contains(phrase), "`{phrase}` is missing from:\n{text}");
    }
}

/// `bidloop simulate`, playing against `server`.
fn simulate(server: &support::Bidloop, flags: &[&str]) -> support::Process {
    let mut command = support::bidloop(server.folder.path());
    command.arg("simulate").args([format!("--listen={}", server.public), format!("--private={}", server.private)]);
    command.args(flags);
    support::Process::start(command)
}
