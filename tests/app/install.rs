//! `make install`, the crate's package and the systemd unit.

use std::fs;
use std::path::Path;
use std::process::Command;

use tempfile::TempDir;

use crate::{PROJECT, assert_says, output_of, run};

/// Installs the binary under test, in place of one built for release.
fn make_install(settings: &[String]) {
    let built = Path::new(env!("CARGO_BIN_EXE_bidloop")).parent().unwrap();
    let mut make = Command::new("make");
    make.current_dir(PROJECT).env_remove("MAKEFLAGS").env_remove("PREFIX").env_remove("DESTDIR");
    output_of(make.args(["--old-file=binary", "install", &format!("DIST={}", built.display())]).args(settings));
}

#[test]
fn make_install_honours_prefix_and_destdir() {
    let folder = TempDir::new().unwrap();
    let root = folder.path().join("with space").display().to_string();
    for (settings, place) in [
        (vec![format!("DESTDIR={root}")], "usr/local/bin"),
        (vec![format!("DESTDIR={root}"), "PREFIX=/opt/ads".into()], "opt/ads/bin"),
        (vec![format!("PREFIX={root}")], "bin"),
    ] {
        make_install(&settings);
        assert_says(&output_of(Command::new(format!("{root}/{place}/bidloop")).arg("--version")), &["bidloop "]);
    }
}

#[test]
fn the_package_has_every_file_that_the_binary_embeds() {
    let list = ["package", "--list", "--allow-dirty", "--offline"];
    let packaged = output_of(Command::new(env!("CARGO")).current_dir(PROJECT).args(list));
    // Whatever is embedded lies under src/.
    let sources = output_of(Command::new("find").current_dir(PROJECT).args(["src", "-type", "f"]));
    assert_says(&sources, &["src/app/status/page/index.html", "src/app/starter/campaigns.json"]);
    for source in sources.lines() {
        assert!(packaged.lines().any(|line| line == source), "{source} is not packaged");
    }
}

#[test]
fn the_systemd_unit_is_valid_and_confined() {
    let folder = TempDir::new().unwrap();
    let unit = fs::read_to_string(format!("{PROJECT}/docs/bidloop.service")).unwrap();
    // The check wants the program to exist.
    let copy = folder.path().join("bidloop.service");
    fs::write(&copy, unit.replace("/usr/local/bin/bidloop", env!("CARGO_BIN_EXE_bidloop"))).unwrap();
    let verdict = run(Command::new("systemd-analyze").args(["verify", "--recursive-errors=no"]).arg(&copy));
    assert!(verdict.status == Some(0) && !verdict.errors.contains("bidloop.service"), "{verdict:?}");
    // Exposure runs from 0 to 100, and a unit with no confinement has 96.
    output_of(Command::new("systemd-analyze").args(["security", "--offline=true", "--threshold=20"]).arg(&copy));
}
