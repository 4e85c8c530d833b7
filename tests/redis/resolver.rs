//! Host names in a static program, whatever the host's nsswitch.conf says.

use std::fs;
use std::io::Write;
use std::path::Path;
use std::process::Command;

use tempfile::TempDir;

const LOOK_UP: &str = r#"fn main() {
    let found = std::net::ToSocketAddrs::to_socket_addrs("redis.internal:6379");
    print!("{:?}", found.ok().map(Vec::from_iter));
}"#;

/// Builds a static program from `source`, and runs it with `root` as its whole file system.
fn run_static(source: &str, root: &Path) -> String {
    fs::write(root.join("main.rs"), source).unwrap();
    let mut rustc = Command::new("rustc");
    rustc
        .args(["--edition=2024", "-Ctarget-feature=+crt-static", "-o"])
        .arg(root.join("main"))
        .arg(root.join("main.rs"));
    assert!(rustc.status().unwrap().success());
    let output = Command::new("unshare").args(["--map-root-user", "--root"]).arg(root).arg("/main").output().unwrap();
    String::from_utf8(output.stdout).unwrap()
}

#[test]
fn a_static_program_resolves_names_in_a_bare_root_without_the_hosts_plug_ins() {
    if !Command::new("unshare").args(["--map-root-user", "true"]).output().is_ok_and(|output| output.status.success()) {
        // Written directly, because the harness hides what a passing test prints.
        std::io::stderr().write_all(b"skipped: this machine allows no user namespace\n").unwrap();
        return;
    }
    let root = TempDir::new().unwrap();
    fs::create_dir(root.path().join("etc")).unwrap();
    fs::write(root.path().join("etc/hosts"), "127.0.0.7 redis.internal\n").unwrap();
    fs::write(root.path().join("etc/nsswitch.conf"), "hosts: mdns4_minimal resolve myhostname\n").unwrap();
    assert_eq!(run_static(LOOK_UP, root.path()), "None", "glibc must obey the file for this to prove anything");
    let ours = concat!(env!("CARGO_MANIFEST_DIR"), "/src/sys/resolver.rs");
    let source = format!("#[path = {ours:?}] mod resolver;\n{LOOK_UP}");
    assert_eq!(run_static(&source, root.path()), "Some([127.0.0.7:6379])");
}
