//! The engine by itself: scaling over cores, overload, and the cost of doing nothing.

mod load;
#[path = "../support/mod.rs"]
mod support;

use std::hint::black_box;
use std::net::{SocketAddr, TcpStream};
use std::process::Command;
use std::time::Duration;

use bidloop::engine::{Priority, Server};
use bidloop::http::{Request, Router};
use support::{Bidloop, Process, http};

const ROUND: Duration = Duration::from_secs(3);
/// What a client of the overloaded server counts as in time.
const DEADLINE: Duration = Duration::from_millis(100);

fn main() {
    if let Ok(address) = std::env::var("SERVE_ON") {
        let router = Router::new(()).get("/patient", compute).get("/perishable", compute);
        return bidloop::serve(address, router.priority(Priority::Perishable(DEADLINE / 2))).unwrap();
    }
    // Starting a server lifts this process's limit on open files.
    drop(Server::default().start());
    scaling_and_overload();
    idleness();
}

/// About half a millisecond of arithmetic.
async fn compute((): (), _: Request) -> String {
    (0..300_000).fold(1_u64, |sum, step| black_box(sum.wrapping_mul(31) ^ step)).to_string()
}

fn start_on(cores: &str) -> (Process, SocketAddr) {
    let address = SocketAddr::from(([127, 0, 0, 1], support::free_port()));
    let mut command = Command::new("taskset");
    command.args(["-c", cores]).arg(std::env::current_exe().unwrap()).env("SERVE_ON", address.to_string());
    let process = Process::start(command);
    support::wait_until("the server", || TcpStream::connect(address).is_ok());
    (process, address)
}

fn offer(address: SocketAddr, path: &str, connections: usize, rate: f64) -> Vec<load::Outcome> {
    load::offer(address, &[format!("GET {path} HTTP/1.1\r\nHost: a\r\n\r\n").as_bytes()], connections, rate, ROUND)
}

fn scaling_and_overload() {
    let per_second = |count: usize| count as f64 / ROUND.as_secs_f64();
    let peak_on = |cores| {
        let (_process, address) = start_on(cores);
        per_second(offer(address, "/patient", 32, 50_000.0).len())
    };
    let (one, peak) = (peak_on("0"), peak_on("0,1"));
    println!("CPU-heavy handler: {one:.0} req/s on one core, {peak:.0} on two: {:.2}x", peak / one);

    let (_process, address) = start_on("0,1");
    let (mut served, mut shed): (Vec<_>, Vec<_>) =
        offer(address, "/perishable", 2000, 3.0 * peak).into_iter().partition(|(status, _)| *status == 200);
    let in_time = per_second(served.iter().filter(|(_, latency)| *latency <= DEADLINE).count());
    println!(
        "at three times that: {in_time:.0} req/s answered within {DEADLINE:?}, {:.0}% of peak; p99 {:.0} ms; median refusal {:.1} ms",
        100.0 * in_time / peak,
        load::percentile_ms(&mut served, 99),
        load::percentile_ms(&mut shed, 50),
    );
}

fn idleness() {
    let server = Bidloop::start(&[("campaigns.json", include_str!("../../src/app/starter/campaigns.json"))], &[]);
    server.wait_until_ready();
    let before = server.process.resident_kib();
    let connect = |_| {
        let mut client = http::Client::connect(server.public).unwrap();
        assert_eq!(client.get("/healthz").unwrap().status, 200);
        client
    };
    let crowd = Vec::from_iter((0..10_000).map(connect));
    let mib = |kib| kib as f64 / 1024.0;
    println!(
        "{} idle connections: {:.1} MiB in all, {:.1} without them",
        crowd.len(),
        mib(server.process.resident_kib()),
        mib(before)
    );

    let cpu_nanos = || -> u64 {
        let threads = std::fs::read_dir(format!("/proc/{}/task", server.process.id())).unwrap();
        let times = threads.filter_map(|thread| std::fs::read_to_string(thread.unwrap().path().join("schedstat")).ok());
        times.map(|line| line.split(' ').next().unwrap().parse::<u64>().unwrap()).sum()
    };
    let before = cpu_nanos();
    std::thread::sleep(ROUND);
    println!("idle: {:.2}% of a core", 100.0 * (cpu_nanos() - before) as f64 / ROUND.as_nanos() as f64);
}
