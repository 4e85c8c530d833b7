//! Follows a page of the manual as its reader would, in a checkout of its own.

use std::fs;
use std::os::unix::fs::symlink;
use std::path::Path;
use std::process::Command;

use tempfile::TempDir;

use crate::support::{Process, free_port, http, wait_until};
use crate::{PROJECT, assert_says, output_of};

/// The ports that the pages name, and the variables that move them.
const ADDRESSES: [(&str, &str); 3] =
    [("127.0.0.1:8080", "BIDLOOP_LISTEN"), ("127.0.0.1:8081", "BIDLOOP_PRIVATE"), ("127.0.0.1:2104", "BIDLOOP_RPC")];

/// The texts of a page's code blocks in one language.
pub fn blocks<'p>(page: &'p str, language: &'p str) -> impl Iterator<Item = &'p str> {
    page.split("```").filter_map(move |block| block.strip_prefix(language)?.strip_prefix('\n'))
}

/// Runs the page's `sh` blocks, and gives what they print. `make run` has a terminal of its own, where it replaces the
/// server before it. Any other use of `make` is only rehearsed.
pub fn follow(page: &str) -> String {
    let mut checkout = Checkout::new();
    let mut script = String::new();
    let mut printed = String::new();
    for line in blocks(page, "sh").flat_map(str::lines) {
        match line.trim_start().strip_prefix("make ") {
            Some(target) if target.starts_with("run") => {
                printed += &checkout.run(&std::mem::take(&mut script));
                checkout.serve(target);
            }
            Some(target) => script += &format!("make --dry-run >/dev/null {target}\n"),
            None => script += &format!("{line}\n"),
        }
    }
    printed += &checkout.run(&script);
    checkout.stop();
    printed
}

/// A checkout in which the binary under test stands for the one that `make` builds.
struct Checkout {
    folder: TempDir,
    /// In the order of [`ADDRESSES`].
    addresses: [String; 3],
    server: Option<Process>,
}

impl Checkout {
    fn new() -> Self {
        let folder = TempDir::new().unwrap();
        fs::create_dir_all(folder.path().join("target/dist")).unwrap();
        symlink(env!("CARGO_BIN_EXE_bidloop"), folder.path().join("target/dist/bidloop")).unwrap();
        for name in ["Makefile", ".ci"] {
            symlink(Path::new(PROJECT).join(name), folder.path().join(name)).unwrap();
        }
        Self { folder, addresses: ADDRESSES.map(|_| format!("127.0.0.1:{}", free_port())), server: None }
    }

    fn shell(&self, script: &str) -> Command {
        let mut shell = Command::new("sh");
        let mut script = script.to_owned();
        for ((usual, variable), ours) in ADDRESSES.iter().zip(&self.addresses) {
            script = script.replace(usual, ours);
            shell.env(variable, ours);
        }
        shell.current_dir(self.folder.path()).arg("-ec").arg(script).env_remove("MAKEFLAGS");
        shell
    }

    /// What the script prints, with the addresses that the page names.
    fn run(&self, script: &str) -> String {
        let mut printed = output_of(&mut self.shell(script));
        for ((usual, _), ours) in ADDRESSES.iter().zip(&self.addresses) {
            printed = printed.replace(ours, usual);
        }
        printed
    }

    fn serve(&mut self, target: &str) {
        self.stop();
        let process = Process::start(self.shell(&format!("exec make --old-file=binary {target}")));
        let is_ready = || http::get(self.addresses[0].parse().unwrap(), "/readyz").status == 200;
        wait_until("`make run` to serve", || process.log().contains("is serving") && is_ready());
        self.server = Some(process);
    }

    /// make passes the signal on, and waits for the server.
    fn stop(&mut self) {
        if let Some(mut server) = self.server.take() {
            server.signal("TERM");
            server.wait();
        }
    }
}

#[test]
fn the_buyers_guide_leads_from_a_file_to_a_report_and_prints_what_it_shows() {
    let guide = include_str!("../../docs/buyer-guide.md");
    let printed = follow(guide);
    let shown = blocks(guide, "text").flat_map(|block| block.split(['…', '\n']));
    assert_says(&printed, &Vec::from_iter(shown));
    assert_eq!(printed.matches("204 No Content").count(), 2, "{printed}");
    assert_eq!(printed.matches("The accounts agree.").count(), 2, "{printed}");
}
