//! A server that cannot start says why, and what to do.

use std::fs::{self, Permissions};
use std::net::TcpListener;
use std::os::unix::fs::{MetadataExt, PermissionsExt};
use std::os::unix::process::CommandExt;
use std::process::Command;

use tempfile::TempDir;

use crate::support::{Bidloop, Process, http};
use crate::{assert_says, output_of, serve};

#[track_caller]
fn refusal(command: Command) -> String {
    let mut process = Process::start(command);
    assert_eq!(process.wait().code(), Some(1));
    process.log()
}

/// What `serve` says in an empty folder, as it refuses these flags.
#[track_caller]
pub fn refusal_of(flags: &[&str]) -> String {
    let folder = TempDir::new().unwrap();
    let mut command = serve(folder.path());
    command.args(flags);
    refusal(command)
}

#[test]
fn a_port_in_use_is_named_with_its_flag() {
    let taken = TcpListener::bind("127.0.0.1:0").unwrap();
    let address = taken.local_addr().unwrap().to_string();
    for flag in ["--listen", "--private", "--rpc"] {
        assert_says(&refusal_of(&[flag, &address]), &[&format!("{flag} {address}"), "in use", "choose another"]);
    }
}

#[test]
fn a_bad_value_is_named_with_what_would_do() {
    assert_says(&refusal_of(&["--listen", "8080"]), &["--listen 8080", "such as 127.0.0.1:8080"]);
    assert_says(&refusal_of(&["--workers", "0"]), &["--workers 0", "from 1 to 1024"]);
    assert_says(&refusal_of(&["--drain-delay", "NaN"]), &["--drain-delay NaN", "from 0 to 3600"]);
    assert_says(&refusal_of(&["--log-format", "xml"]), &["--log-format", "`text` or `json`"]);
}

#[test]
fn a_data_folder_that_cannot_be_made_is_named() {
    assert_says(&refusal_of(&["--data", "/dev/null/data"]), &["--data /dev/null/data", "that you may write to"]);
}

#[test]
fn a_data_folder_that_cannot_be_written_is_named() {
    const NOBODY: u32 = 65534;
    let folder = TempDir::new().unwrap();
    let mut command = serve(folder.path());
    // Root may write anywhere. Another user needs a copy of the binary within reach.
    if folder.path().metadata().unwrap().uid() == 0 {
        output_of(Command::new("install").arg(command.get_program()).arg(folder.path()));
        let mut copy = Command::new(folder.path().join("bidloop"));
        copy.args(command.get_args()).envs(command.get_envs().map(|(name, value)| (name, value.unwrap())));
        copy.current_dir(folder.path()).uid(NOBODY);
        command = copy;
    }
    fs::create_dir(folder.path().join("sealed")).unwrap();
    fs::set_permissions(folder.path(), Permissions::from_mode(0o755)).unwrap();
    fs::set_permissions(folder.path().join("sealed"), Permissions::from_mode(0o555)).unwrap();
    command.args(["--data", "sealed"]);
    assert_says(&refusal(command), &["sealed", "Permission denied", "write"]);
}

#[test]
fn a_second_server_on_one_data_folder_is_refused_and_the_first_goes_on() {
    let first = Bidloop::start(&[], &[]);
    assert_says(&refusal(serve(first.folder.path())), &["bidloop-data", "another", "stop"]);
    first.wait_until_ready();
    assert_eq!(http::get(first.public, "/healthz").text(), "ok\n");
}

#[test]
fn the_data_folder_is_its_owners_alone() {
    let server = Bidloop::start(&[], &[]);
    assert_eq!(server.folder.path().join("bidloop-data").metadata().unwrap().mode() & 0o777, 0o700);
}
