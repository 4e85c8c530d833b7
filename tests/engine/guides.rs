//! The tour and the Rust guide, followed as a reader would follow them.

use std::fs;
use std::net::TcpStream;
use std::path::{Path, PathBuf};
use std::process::Command;

use tempfile::TempDir;

use crate::support::{Process, example, free_port, wait_until};

const PROJECT: &str = env!("CARGO_MANIFEST_DIR");
const TOUR: &str = include_str!("../../docs/tour.md");

/// A fenced block of a page.
struct Block<'a> {
    language: &'a str,
    text: &'a str,
    /// The target of the latest link to a Rust file before it.
    latest_source: &'a str,
}

fn blocks(page: &str) -> Vec<Block<'_>> {
    let mut blocks = Vec::new();
    let mut latest_source = "";
    let mut parts = page.split("```");
    while let (Some(prose), Some(fenced)) = (parts.next(), parts.next()) {
        let links = prose.split("](").skip(1).filter_map(|rest| rest.split(')').next());
        latest_source = links.filter(|link| link.ends_with(".rs")).last().unwrap_or(latest_source);
        let (language, text) = fenced.split_once('\n').unwrap();
        blocks.push(Block { language, text, latest_source });
    }
    blocks
}

/// Where a reader types. Free ports stand in for the pages' own.
struct Terminal {
    folder: PathBuf,
    redis_port: u16,
    http_port: u16,
    servers: Vec<Process>,
    printed: Vec<String>,
}

impl Terminal {
    fn new(folder: &Path) -> Self {
        let [redis_port, http_port] = [free_port(), free_port()];
        Self { folder: folder.into(), redis_port, http_port, servers: Vec::new(), printed: Vec::new() }
    }

    fn with_free_ports(&self, text: &str) -> String {
        // In two steps, since the first free port may contain the digits of the second.
        let pieces = text.split("6400").map(|piece| piece.replace("8080", &self.http_port.to_string()));
        Vec::from_iter(pieces).join(&self.redis_port.to_string())
    }

    fn run(&mut self, line: &str) {
        if let Some(folder) = line.strip_prefix("cd ") {
            return self.folder.push(folder);
        }
        let mut shell = Command::new("sh");
        shell.current_dir(&self.folder).arg("-c").arg(format!("exec {}", self.with_free_ports(line)));
        shell.env("CARGO_NET_OFFLINE", "true").env("CARGO_PROFILE_DEV_DEBUG", "false").env("CARGO_INCREMENTAL", "0");
        shell.env("CARGO_TARGET_DIR", Path::new(env!("CARGO_TARGET_TMPDIR")).join("guide"));
        if line.ends_with("# keeps running") {
            let port = if line.starts_with("redis-server") { self.redis_port } else { self.http_port };
            self.servers.push(Process::start(shell));
            return wait_until(line, || TcpStream::connect(("127.0.0.1", port)).is_ok());
        }
        let output = shell.output().unwrap();
        let printed = String::from_utf8(output.stdout).unwrap();
        let complaints = String::from_utf8(output.stderr).unwrap();
        assert!(output.status.success() && !complaints.contains("warning:"), "{line}\n{printed}{complaints}");
        self.printed.push(printed);
    }
}

#[test]
fn each_excerpt_of_the_tour_is_in_the_file_that_was_last_linked() {
    let trimmed_lines = |text: &str| Vec::from_iter(text.lines().map(|line| line.trim().to_owned()));
    let excerpts = Vec::from_iter(blocks(TOUR).into_iter().filter(|block| block.language == "rust"));
    assert!(!excerpts.is_empty());
    for Block { text, latest_source, .. } in excerpts {
        let source = fs::read_to_string(Path::new(PROJECT).join("docs").join(latest_source)).unwrap();
        let excerpt = trimmed_lines(text);
        let is_found = trimmed_lines(&source).windows(excerpt.len()).any(|lines| lines == excerpt);
        assert!(is_found, "docs/tour.md quotes lines that {latest_source} no longer has:\n{text}");
    }
}

#[test]
fn the_tours_commands_fetch_a_value() {
    let folder = TempDir::new().unwrap();
    let mut terminal = Terminal::new(folder.path());
    // The example is already built. It goes in by a link, so that no digits of its path are taken for a port.
    std::os::unix::fs::symlink(example("kv").get_program(), folder.path().join("kv")).unwrap();
    for line in blocks(TOUR).iter().filter(|block| block.language == "sh").flat_map(|block| block.text.lines()) {
        terminal.run(&line.replace("cargo run --example kv", "./kv"));
    }
    assert_eq!(terminal.printed, ["OK\n", "hello"]);
}

/// It compiles serde, so the quick tests of the engine leave it out.
#[cfg(feature = "rpc")]
#[test]
fn the_rust_guide_leads_to_a_service_that_passes_its_test_and_answers() {
    let folder = TempDir::new().unwrap();
    std::os::unix::fs::symlink(PROJECT, folder.path().join("bidloop")).unwrap();
    let mut terminal = Terminal::new(folder.path());
    let mut program = String::new();
    let mut shown = "";
    for Block { language, text, .. } in blocks(include_str!("../../docs/rust-guide.md")) {
        match language {
            "sh" => text.lines().for_each(|line| terminal.run(line)),
            "toml" => {
                let manifest = terminal.folder.join("Cargo.toml");
                fs::write(&manifest, fs::read_to_string(&manifest).unwrap() + text).unwrap();
                // These versions are the ones that can be had offline.
                fs::copy(Path::new(PROJECT).join("Cargo.lock"), terminal.folder.join("Cargo.lock")).unwrap();
            }
            "rust" => {
                program += &terminal.with_free_ports(text);
                fs::write(terminal.folder.join("src/main.rs"), &program).unwrap();
            }
            _ => shown = text.trim(),
        }
    }
    let [_, tested, added, read] = &terminal.printed[..] else { panic!("{:?}", terminal.printed) };
    assert!(tested.contains("1 passed"), "{tested}");
    assert_eq!([added, read], [shown; 2]);
}
