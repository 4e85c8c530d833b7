//! Bad `--database` URLs, and a peer on loopback that does not behave as PostgreSQL does.

use std::io::{Read, Write};
use std::net::{Shutdown, TcpListener};
use std::path::Path;

use bidloop::store::{Error, Reader};

use crate::fixture::assert_refused;
use crate::support::mutations;

/// With no tables to check, this only reads the URL and connects to nothing.
fn open(url: &str) -> Result<Reader, Error> {
    Reader::open(Path::new("absent"), Some(url), &[])
}

fn message(tag: u8, body: &[u8]) -> Vec<u8> {
    [&[tag][..], &(body.len() as u32 + 4).to_be_bytes(), body].concat()
}

/// Runs a query against a peer that sends `script`, whatever it is told. Also returns what the peer was sent.
fn query(listener: &TcpListener, script: &[u8]) -> (Result<Vec<Option<i64>>, Error>, Vec<u8>) {
    std::thread::scope(|scope| {
        let peer = scope.spawn(|| {
            let (mut socket, mut heard) = (listener.accept().unwrap().0, Vec::new());
            drop(socket.write_all(script).and_then(|()| socket.shutdown(Shutdown::Write)));
            drop(socket.read_to_end(&mut heard));
            heard
        });
        let (url, mut found) =
            (format!("postgres://u:hunter2@{}?sslmode=disable", listener.local_addr().unwrap()), Vec::new());
        let outcome = open(&url).unwrap().database("SELECT 1", &[], |row| {
            found.extend(row.iter().map(|value| value.as_integer()));
            Ok(())
        });
        (outcome.map(|()| found), peer.join().unwrap())
    })
}

#[test]
fn a_url_that_is_unclear_is_refused_so_that_no_demand_for_tls_is_missed() {
    assert_refused(open("postgres://u@127.0.0.1/d?sslmode=requre"), "`sslmode` must be");
    assert_refused(open("postgres://u:p@127.0.0.1/d?sslmode=require&application_name=a@b"), "write %40");
    assert_refused(open("postgres://u@127.0.0.1/d?SSLMODE=require"), "not one of libpq's");
    assert_refused(open("mysql://u@127.0.0.1/d"), "postgres://");
    assert!(open("postgresql://u:p?a@[::1]:5433/d?sslmode=disable").is_ok());
}

#[test]
fn hostile_urls_never_show_the_password() {
    for url in mutations(&["postgres://u:hunter2@localhost:5432/d?sslmode=prefer&options=-c%20a%3Db&port=1"]) {
        assert!(open(&String::from_utf8_lossy(&url)).err().is_none_or(|error| !error.to_string().contains("hunter2")));
    }
}

#[test]
fn a_server_gets_no_plain_password_and_cannot_skip_its_half_of_scram() {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let skipping =
        [message(b'R', b"\0\0\0\x0aSCRAM-SHA-256\0\0"), message(b'R', &[0; 4]), message(b'Z', b"I")].concat();
    for script in [message(b'R', &[0, 0, 0, 3]), skipping] {
        let (outcome, heard) = query(&listener, &script);
        assert_refused(outcome, "scram-sha-256");
        assert!(!String::from_utf8_lossy(&heard).contains("hunter2"));
    }
    assert_refused(query(&listener, b"HTTP/1.1 400 Bad Request\r\n").0, "not PostgreSQL's");
}

#[test]
fn a_server_that_is_too_old_is_refused_by_name() {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let script = [message(b'R', &[0; 4]), message(b'S', b"server_version\x0011.22 (Debian)\0"), message(b'Z', b"I")];
    assert_refused(query(&listener, &script.concat()).0, "version 11.22 (Debian), and bidloop needs PostgreSQL 12");
}

#[test]
fn hostile_answers_end_in_rows_or_an_error() {
    let (listener, ready) = (TcpListener::bind("127.0.0.1:0").unwrap(), message(b'Z', b"I"));
    let login = [message(b'R', b"\0\0\0\x05salt"), message(b'R', &[0; 4]), ready.clone(), ready.clone()].concat();
    let one_bigint = message(b'T', b"\0\x01n\0\0\0\0\0\0\0\0\0\0\x14\0\x08\xff\xff\xff\xff\0\0");
    let answer = [&login[..], &one_bigint, &message(b'D', b"\0\x01\0\0\0\x0242"), &ready].concat();
    let refusal = [&login[..], &message(b'E', b"C22012\0Mdivision by zero\0\0"), &ready].concat();
    assert_eq!(query(&listener, &answer).0, Ok(vec![Some(42)]));
    assert_refused(query(&listener, &refusal).0, "division by zero (22012)");
    let refused = mutations(&[answer, refusal]).filter(|script| query(&listener, script).0.is_err()).count();
    assert!(refused > 0);
}
