//! The examples that need only the engine.

use std::io::Read;
use std::net::{SocketAddr, TcpStream};
use std::process::Command;

use crate::support::http::{self, Client};
use crate::support::{Process, example, free_port, wait_until};

/// Gives the command a port as its last argument.
pub fn start_example(mut command: Command) -> (Process, SocketAddr) {
    let address = SocketAddr::from(([127, 0, 0, 1], free_port()));
    command.arg(address.port().to_string());
    let process = Process::start(command);
    wait_until("the example to listen", || TcpStream::connect(address).is_ok());
    (process, address)
}

#[test]
fn the_echo_example_echoes() {
    let (_process, address) = start_example(example("echo"));
    assert_eq!(http::post(address, "/echo/after/1", "hello").text(), "hello");
    assert_eq!(http::get(address, "/uptime").text().split(' ').count(), 2);
}

#[test]
fn a_protocol_of_the_users_own_runs_on_the_engine() {
    let (_process, address) = start_example(example("line_protocol"));
    let (mut client, mut replies) = (Client::connect(address).unwrap(), String::new());
    client.send(format!("one\ntwo\n{}", "x".repeat(5000))).unwrap();
    client.socket().read_to_string(&mut replies).unwrap();
    assert_eq!(replies, "ONE\nTWO\nerror: the line is too long\n");
}
