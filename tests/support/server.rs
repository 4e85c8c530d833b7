//! The real binary, serving on free ports from a folder of its own.

use std::net::SocketAddr;
use std::path::Path;
use std::process::Command;

use serde_json::Value;
use tempfile::TempDir;

use super::{Process, free_port, http, wait_until};

/// The binary, to be run in `folder`.
pub fn bidloop(folder: &Path) -> Command {
    let mut command = Command::new(env!("CARGO_BIN_EXE_bidloop"));
    command.current_dir(folder);
    command
}

pub struct Bidloop {
    pub public: SocketAddr,
    pub private: SocketAddr,
    pub rpc: SocketAddr,
    pub process: Process,
    /// Its working folder, which holds `bidloop-data`.
    pub folder: TempDir,
    flags: Vec<String>,
}

impl Bidloop {
    /// Writes `files` (paths and contents) into a new folder, and serves there with these further flags.
    pub fn start(files: &[(&str, &str)], flags: &[&str]) -> Self {
        Self::start_program(Path::new(env!("CARGO_BIN_EXE_bidloop")), files, flags)
    }

    /// Like [`Self::start`], with another program that takes the same words. A restart runs our own binary.
    pub fn start_program(program: &Path, files: &[(&str, &str)], flags: &[&str]) -> Self {
        let folder = folder_with(files);
        let [public, private, rpc] = [(); 3].map(|()| SocketAddr::from(([127, 0, 0, 1], free_port())));
        let addresses = [format!("--listen={public}"), format!("--private={private}"), format!("--rpc={rpc}")];
        let flags = Vec::from_iter(addresses.into_iter().chain(flags.iter().map(|flag| flag.to_string())));
        Self { public, private, rpc, process: launch(Command::new(program), folder.path(), &flags), folder, flags }
    }

    /// Kills it if it is running, and starts it again on the same ports and folder.
    pub fn restart(&mut self) {
        self.process.kill();
        self.process = launch(bidloop(self.folder.path()), self.folder.path(), &self.flags);
    }

    /// [`Self::restart`] with further flags, which win over the earlier ones.
    pub fn restart_with(&mut self, flags: &[&str]) {
        self.flags.extend(flags.iter().map(|flag| flag.to_string()));
        self.restart();
    }

    /// Waits until it can bid, or could if it had a campaign.
    pub fn wait_until_ready(&self) {
        wait_until("/readyz to pass", || {
            let reply = http::get(self.public, "/readyz");
            // The causes that stop bids come first, and this is the last of them.
            reply.status == 200 || reply.text().starts_with("not ready\nno_campaigns")
        });
    }

    /// Calls a function over HTTP, and insists that it succeeds.
    #[track_caller]
    pub fn call(&self, function: &str, arguments: Value) -> Value {
        let reply = http::post(self.private, &format!("/{function}.json"), arguments.to_string());
        assert_eq!(reply.status, 200, "{function}: {}", reply.text());
        reply.json()
    }
}

/// The output of a `serve` that must not start.
pub fn refusal_to_serve(files: &[(&str, &str)], flags: &[&str]) -> String {
    let folder = folder_with(files);
    let mut command = bidloop(folder.path());
    command.args(["serve", "--listen=127.0.0.1:0", "--private=127.0.0.1:0", "--rpc=127.0.0.1:0"]).args(flags);
    let mut process = Process::start(command);
    assert!(!process.wait().success());
    process.log()
}

fn folder_with(files: &[(&str, &str)]) -> TempDir {
    let folder = TempDir::new().unwrap();
    for (path, contents) in files {
        let path = folder.path().join(path);
        std::fs::create_dir_all(path.parent().unwrap()).unwrap();
        std::fs::write(path, contents).unwrap();
    }
    folder
}

fn launch(mut command: Command, folder: &Path, flags: &[String]) -> Process {
    command.current_dir(folder).arg("serve").args(flags);
    let mut process = Process::start(command);
    wait_until("bidloop to serve", || {
        assert!(!process.has_exited(), "bidloop did not start");
        process.log().contains("Try: curl")
    });
    process
}
