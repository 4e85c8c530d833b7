//! A real redis-server on a free port, with a folder of its own.

use std::net::TcpStream;
use std::process::Command;

use tempfile::TempDir;

use super::{Process, free_port, wait_until};

pub struct Redis {
    pub port: u16,
    pub process: Process,
    pub folder: TempDir,
    settings: Vec<String>,
}

impl Redis {
    /// It saves nothing to disk.
    pub fn start() -> Self {
        Self::start_with(&[])
    }

    /// With more settings, such as `["--appendonly", "yes"]`.
    pub fn start_with(settings: &[&str]) -> Self {
        let (port, folder) = (free_port(), TempDir::new().unwrap());
        let settings = Vec::from_iter(settings.iter().map(|word| word.to_string()));
        Self { port, process: launch(port, &folder, &settings), folder, settings }
    }

    /// Kills it if it is running, and starts it again on the same port and folder.
    pub fn restart(&mut self) {
        self.process.kill();
        self.process = launch(self.port, &self.folder, &self.settings);
    }

    pub fn url(&self) -> String {
        format!("redis://127.0.0.1:{}", self.port)
    }

    /// Runs a command through redis-cli, which shares no code with our client.
    pub fn cli(&self, words: &[&str]) -> String {
        let output = Command::new("redis-cli").args(["-p", &self.port.to_string()]).args(words).output().unwrap();
        String::from_utf8_lossy(&output.stdout).trim().to_owned()
    }
}

fn launch(port: u16, folder: &TempDir, settings: &[String]) -> Process {
    let mut command = Command::new("redis-server");
    command
        .args(["--bind", "127.0.0.1", "--port", &port.to_string(), "--save", "", "--dir"])
        .arg(folder.path())
        .args(settings);
    let mut process = Process::start(command);
    wait_until("Redis to listen", || {
        assert!(!process.has_exited(), "Redis did not start");
        TcpStream::connect(("127.0.0.1", port)).is_ok()
    });
    process
}
