//! The README's commands, run as it gives them, and the links of every page.

use std::fs;
use std::os::unix::fs::symlink;
use std::path::Path;
use std::process::Command;

use tempfile::TempDir;

use crate::support::{Process, free_port, http, wait_until};
use crate::{PROJECT, assert_says, output_of};

const README: &str = include_str!("../../README.md");

fn blocks(language: &str) -> impl Iterator<Item = &'static str> {
    README.split("```").filter_map(move |block| block.strip_prefix(language)?.strip_prefix('\n'))
}

#[test]
fn the_commands_work_and_the_bid_is_as_shown() {
    // A checkout in which the binary under test stands for the one that `make` builds.
    let checkout = TempDir::new().unwrap();
    fs::create_dir_all(checkout.path().join("target/dist")).unwrap();
    symlink(env!("CARGO_BIN_EXE_bidloop"), checkout.path().join("target/dist/bidloop")).unwrap();
    for name in ["Makefile", ".ci"] {
        symlink(Path::new(PROJECT).join(name), checkout.path().join(name)).unwrap();
    }
    let [listen, private, rpc] = [(); 3].map(|()| format!("127.0.0.1:{}", free_port()));
    let shell = |line: &str| {
        let mut shell = Command::new("sh");
        let line = line.replace("127.0.0.1:8080", &listen).replace("127.0.0.1:8081", &private);
        shell.current_dir(checkout.path()).arg("-c").arg(line).env_remove("MAKEFLAGS");
        shell.envs([("BIDLOOP_LISTEN", &listen), ("BIDLOOP_PRIVATE", &private), ("BIDLOOP_RPC", &rpc)]);
        shell
    };

    let (mut server, mut printed) = (None, String::new());
    for line in blocks("sh").flat_map(str::lines) {
        match line.strip_prefix("make ") {
            Some(target) if target.starts_with("run") => {
                let process = server.insert(Process::start(shell(&format!("exec make --old-file=binary {target}"))));
                let is_ready = || http::get(listen.parse().unwrap(), "/readyz").status == 200;
                wait_until("`make run` to serve", || process.log().contains("Try: curl") && is_ready());
            }
            Some(target) => drop(output_of(&mut shell(&format!("make --dry-run {target}")))),
            None => printed += &output_of(&mut shell(line)),
        }
    }
    // make passes the signal on, and waits for the server.
    server.as_ref().unwrap().signal("TERM");
    server.unwrap().wait();

    let shown = blocks("json").next().unwrap().replace("\n ", "");
    assert_says(&printed, &Vec::from_iter(shown.trim().split('…')));
}

#[test]
fn the_library_example_is_the_one_that_is_compiled() {
    assert_says(include_str!("../../docs/examples/kv.rs"), &Vec::from_iter(blocks("rust").next().unwrap().lines()));
}

#[test]
fn every_link_leads_to_a_file() {
    let folders = ["", "docs", "docs/reference"].map(|folder| fs::read_dir(Path::new(PROJECT).join(folder)).unwrap());
    let files = folders.into_iter().flatten().map(|entry| entry.unwrap().path());
    for page in files.filter(|path| path.extension().is_some_and(|end| end == "md")) {
        for link in fs::read_to_string(&page).unwrap().split("](").skip(1) {
            let target = link.split([')', '#']).next().unwrap();
            assert!(
                target.contains("://") || page.with_file_name(target).exists(),
                "{} links to {target}",
                page.display()
            );
        }
    }
}
