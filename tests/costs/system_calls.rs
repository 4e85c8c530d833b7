//! System calls, as strace sees `bidloop serve` make them.

use std::net::SocketAddr;
use std::process::Command;

use tempfile::TempDir;

use crate::support::{Process, bidloop, free_port, http, wait_until};
use crate::{BID_REQUEST, CAMPAIGNS, ONE_AT_A_TIME, redis_with_a_runner, repeat};

const REQUESTS: usize = 300;

enum Port {
    Exchanges,
    Operators,
}

/// The calls that the server made while one connection brought a load.
struct Trace {
    lines: Vec<String>,
    /// That connection's descriptor.
    client: String,
}

impl Trace {
    fn of(port: Port, load: impl FnOnce(&mut http::Client)) -> Self {
        let _alone = ONE_AT_A_TIME.lock();
        let redis = redis_with_a_runner();
        let folder = TempDir::new().unwrap();
        std::fs::write(folder.path().join("campaigns.json"), CAMPAIGNS).unwrap();
        let [public, private] = [(); 2].map(|()| SocketAddr::from(([127, 0, 0, 1], free_port())));
        let mut traced = Command::new("strace");
        // With -D the server is the child, and takes the signal. With a `status`, no call is split over two lines.
        traced.current_dir(folder.path()).args(["-D", "-f", "--seccomp-bpf", "-s", "100000", "-o", "trace"]);
        traced.args(["-e", "trace=recvfrom,sendto,epoll_ctl,fsync", "-e", "status=successful,failed"]);
        traced.arg(bidloop(folder.path()).get_program()).args(["serve", "--rpc=127.0.0.1:0"]);
        traced.args([format!("--listen={public}"), format!("--private={private}"), format!("--redis={}", redis.url())]);
        let server = Process::start(traced);
        wait_until("it to serve", || server.log().contains("Try: curl") && http::get(public, "/readyz").status == 200);

        let address = match port {
            Port::Exchanges => public,
            Port::Operators => private,
        };
        let mut client = http::Client::connect(address).unwrap();
        client.get("/begin").unwrap();
        load(&mut client);
        client.get("/end").unwrap();
        let read_trace = || std::fs::read_to_string(folder.path().join("trace")).unwrap();
        wait_until("the trace", || read_trace().contains("GET /end"));
        Self::between_marks(&read_trace())
    }

    fn between_marks(trace: &str) -> Self {
        let mut lines = trace.lines().skip_while(|line| !line.contains("GET /begin"));
        let (_, arguments) = lines.next().unwrap().split_once('(').unwrap();
        let (client, _) = arguments.split_once(',').unwrap();
        let is_reply_to_mark = |line: &str| line.contains(&format!("sendto({client}, \"HTTP/1.1 404"));
        let load = lines.take_while(|line| !line.contains("GET /end")).filter(|line| !is_reply_to_mark(line));
        Self { lines: load.map(String::from).collect(), client: client.into() }
    }

    fn count(&self, text: &str) -> usize {
        self.lines.iter().filter(|line| line.contains(text)).count()
    }

    fn count_on_client(&self, call: &str) -> usize {
        self.count(&format!(" {call}({},", self.client))
    }
}

#[test]
fn a_bid_reads_and_writes_each_socket_once() {
    let trace = Trace::of(Port::Exchanges, |client| repeat(client, REQUESTS, "POST", "/bid", BID_REQUEST));
    // With one request at a time, nothing is shared.
    assert_eq!([trace.count_on_client("recvfrom"), trace.count_on_client("sendto")], [REQUESTS; 2]);
    assert_eq!([trace.count("bidloop:user:{user-1}"), trace.count("runners")], [REQUESTS; 2], "to and from Redis");
    assert_eq!(trace.count(" epoll_ctl("), 0);
}

#[test]
fn a_lone_row_is_synced_once() {
    let row = r#"[{"unit": "u", "field": "f", "value": 1}]"#;
    let trace = Trace::of(Port::Operators, |client| repeat(client, REQUESTS, "POST", "/log/write.json", row));
    let reply = format!(" sendto({},", trace.client);
    let requests = trace.lines.split_inclusive(|line| line.contains(&reply)).take(REQUESTS);
    let mut syncs = Vec::from_iter(requests.map(|calls| calls.iter().filter(|line| line.contains(" fsync(")).count()));
    syncs.sort_unstable();
    assert_eq!(syncs[0], 1, "every row is synced before its reply");
    assert_eq!(syncs[REQUESTS * 3 / 4], 1, "only a checkpoint or work in the background adds to that");
}

#[test]
fn pipelined_requests_share_writes() {
    let trace = Trace::of(Port::Exchanges, |client| {
        client.send("GET /healthz HTTP/1.1\r\nHost: a\r\n\r\n".repeat(REQUESTS)).unwrap();
        for _ in 0..REQUESTS {
            assert_eq!(client.read_reply().unwrap().status, 200);
        }
    });
    // A reply waits only so long, so the exact number depends on speed.
    let writes = trace.count_on_client("sendto");
    assert!((1..=REQUESTS * 3 / 4).contains(&writes), "{writes} writes");
}
