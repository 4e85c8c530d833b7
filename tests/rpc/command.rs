//! `bidloop call`, and the flags of `serve` that concern RPC.

use std::io::Write;
use std::path::Path;
use std::process::Stdio;

use bidloop::rpc::Client;

use crate::fixture::{Demo, Peer, call, success};
use crate::support::{Bidloop, bidloop, free_port, http, refusal_to_serve};

/// What it printed: on standard output if it succeeded, else on standard error.
pub fn run_call(folder: &Path, words: &[&str]) -> Result<String, String> {
    let output = bidloop(folder).arg("call").args(words).output().unwrap();
    let text = |bytes| String::from_utf8(bytes).unwrap();
    if output.status.success() { Ok(text(output.stdout)) } else { Err(text(output.stderr)) }
}

#[test]
fn call_prints_the_result_or_fails_with_the_cause() {
    let demo = Demo::start();
    let rpc = format!("--rpc={}", demo.parallel);
    let call = |words: &[&str]| run_call(Path::new("."), &[&[rpc.as_str()], words].concat());
    assert_eq!(call(&["demo/add", "[1, 2]"]).unwrap(), "3\n");
    assert_eq!(
        call(&["--edn", "system/echo", r#" [{"b": [1, null], "a": "é"}]"#]).unwrap(),
        "{\"b\":[1,null],\"a\":\"é\"}\n"
    );
    assert_eq!(call(&["demo/nothing"]).unwrap(), "null\n");
    assert!(call(&[]).unwrap().contains("system/echo [x]\n    Returns its argument.\n"));
    for (words, cause) in [
        (&["demo/boom"][..], "demo/boom: java.lang.RuntimeException: boom"),
        (&["demo/nope"], "demo/nope: the server has no such function"),
        (&["demo/add", "1"], "not an array"),
        (&["demo/add", "[1,"], "EOF"),
        (&["test/hold", "[1]", "--timeout=0.2"], "time"),
        (&["demo/add", &format!("--rpc=127.0.0.1:{}", free_port())], "start `bidloop serve`"),
    ] {
        assert!(call(words).unwrap_err().contains(cause), "{words:?}");
    }

    let mut piped = bidloop(Path::new("."));
    let mut child =
        piped.args(["call", &rpc, "demo/add", "-"]).stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().unwrap();
    child.stdin.take().unwrap().write_all(b"[3, 4]\n").unwrap();
    assert_eq!(child.wait_with_output().unwrap().stdout, b"7\n");
}

#[test]
fn serve_refuses_an_open_rpc_port_and_flags_that_make_no_sense() {
    for (flag, complaint) in [
        ("--rpc=0.0.0.0:0", "--rpc-allow"),
        ("--rpc-allow=10.0.0.0/40", "such as 10.1.2.3"),
        ("--rpc-order=sorted", "`parallel` or `serial`"),
        ("--rpc-advertise=0.0.0.0:2104", "cannot announce"),
    ] {
        assert!(refusal_to_serve(&[], &[flag]).contains(complaint), "{flag}");
    }
}

#[test]
fn serve_applies_the_order_the_allow_list_and_the_browser_guard() {
    let server = Bidloop::start(&[], &["--rpc-order=serial", "--rpc-allow=10.0.0.0/8,127.0.0.1", "--threads=1"]);
    let mut peer = Peer::connect(server.rpc);
    peer.send(&[call(1, "system/sleep", "[100]"), call(2, "system/echo", "[2]")]);
    assert_eq!([peer.receive(), peer.receive()], [Some(success(1, "100")), Some(success(2, "2"))]);
    let mut browser = http::Client::connect(server.private).unwrap();
    assert_eq!(
        browser.request("POST", "/system/echo.json", &[("origin", "http://a.example")], "[1]").unwrap().status,
        403
    );

    let server = Bidloop::start(&[], &["--rpc-allow=10.0.0.0/8"]);
    assert!(Client::connect(server.rpc).unwrap().call::<i64>("system/timestamp", ()).wait().is_err());
}
