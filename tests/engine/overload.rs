//! More work than there is room or time for.

use std::io::Write;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::time::{Duration, Instant};

use bidloop::engine::{Config, Promise, Rules, Server, unblock};
use bidloop::http::{Request, Router};

use crate::fixture::{Fixture, Gate, config, get, router};
use crate::support::{http, wait_for, wait_until};

#[test]
fn a_full_queue_refuses_at_once_and_keeps_room_for_what_is_urgent() {
    let server = Fixture::with(Config { queue: 4, ..config() }, Rules::default());
    let mut admitted = Vec::from_iter((0..4).map(|_| server.send(get("/wait"))));
    server.gate.wait_for_entries(4);
    let mut late = server.send(get("/count") + &get("/urgent") + &get("/count"));
    assert_eq!([(); 3].map(|()| late.read_reply().unwrap().status), [503, 200, 503]);
    server.gate.open();
    admitted.iter_mut().for_each(|client| assert_eq!(client.read_reply().unwrap().status, 200));
    assert_eq!(late.get("/count").unwrap().text(), "4", "the refused requests never ran");
}

#[test]
fn work_that_has_waited_too_long_is_dropped_unrun() {
    let server = Fixture::with(Config { threads: 1, queue: 2, ..config() }, Rules::default());
    let _hog = server.send(get("/hog"));
    server.gate.wait_for_entries(1);
    // One of the two takes the last place in the queue, as the other's refusal proves.
    let mut pair = [(); 2].map(|()| server.send(get("/perishable")));
    pair.iter().for_each(|client| client.socket().set_nonblocking(true).unwrap());
    let refused = wait_for("a refusal", || pair.iter().position(|client| client.socket().peek(&mut [0]).is_ok()));
    let queued_by = Instant::now();
    wait_until("its patience to run out", || queued_by.elapsed() > Duration::from_millis(20));
    server.gate.open();
    let queued = &mut pair[1 - refused];
    queued.socket().set_nonblocking(false).unwrap();
    assert_eq!(queued.read_reply().unwrap().status, 503);
    assert_eq!(server.gate.entered(), 1);
    wait_until("fresh work to run again", || queued.get("/perishable").unwrap().status == 200);
}

#[test]
fn half_sent_bodies_cannot_take_more_than_the_memory_allowed() {
    let server = Fixture::with(Config { buffer_bytes: 1 << 20, ..config() }, Rules::default());
    let most_of_a_request =
        format!("POST /echo HTTP/1.1\r\nHost: a\r\nContent-Length: 800001\r\n\r\n{}", "x".repeat(800_000));
    let mut pair = [(); 2].map(|()| server.send(&most_of_a_request));
    pair.iter().for_each(|client| client.socket().set_nonblocking(true).unwrap());
    let refused = wait_for("a refusal", || pair.iter().position(|client| client.socket().peek(&mut [0]).is_ok()));
    assert_eq!(pair[refused].read_reply().unwrap().status, 503);
    drop(pair);
    wait_until("the memory to come back", || server.connect().post("/echo", vec![0; 400_000]).unwrap().status == 200);
}

#[test]
fn a_greedy_connection_does_not_starve_the_rest() {
    let (server, done) = (Fixture::start(), AtomicBool::new(false));
    let greedy = server.connect();
    std::thread::scope(|scope| {
        scope.spawn(|| std::io::copy(&mut greedy.socket(), &mut std::io::sink()));
        scope.spawn(|| {
            let flood = get("/count").repeat(1000);
            (0..10_000)
                .take_while(|_| !done.load(Relaxed))
                .try_for_each(|_| greedy.socket().write_all(flood.as_bytes()))
        });
        server.gate.wait_for_entries(100);
        let mut modest = server.connect();
        let answered = (0..50).filter(|_| modest.get("/hello").is_ok_and(|reply| reply.status == 200)).count();
        let flood_served = server.gate.entered();
        done.store(true, Relaxed);
        greedy.socket().shutdown(std::net::Shutdown::Both).unwrap();
        assert_eq!(answered, 50);
        assert!(flood_served < 1_000_000, "the modest client was served while the flood went on");
    });
}

#[test]
fn a_request_that_runs_is_not_answered_with_a_refusal_of_the_bytes_behind_it() {
    let server = Fixture::with(Config { buffer_bytes: 1, ..config() }, Rules::default());
    // The worker has half a head, and then finds a full read's worth waiting when its turn comes.
    let mut client = server.send(get("/wait") + "GET /urgent HTTP/1.1\r\n");
    server.gate.wait_for_entries(1);
    client.send(format!("Host: a\r\n\r\n{}", get("/urgent").repeat(2000))).unwrap();
    server.gate.open();
    assert_eq!(client.read_reply().unwrap().text(), "waited");
    (0..2001).for_each(|_| assert_eq!(client.read_reply().unwrap().text(), "urgent"));
}

#[test]
fn many_modest_half_sent_bodies_cannot_pass_the_memory_allowed_either() {
    let server = Fixture::with(Config { buffer_bytes: 100_000, ..config() }, Rules::default());
    let half = format!("POST /echo HTTP/1.1\r\nHost: a\r\nContent-Length: 60000\r\n\r\n{}", "x".repeat(30_000));
    let mut crowd = [(); 10].map(|()| server.send(&half));
    crowd.iter().for_each(|client| client.socket().set_nonblocking(true).unwrap());
    let refused = wait_for("a refusal", || crowd.iter().position(|client| client.socket().peek(&mut [0]).is_ok()));
    assert_eq!(crowd[refused].read_reply().unwrap().status, 503);
    assert_eq!(server.connect().get("/urgent").unwrap().status, 200);
}

#[test]
fn urgent_requests_have_a_limit_too() {
    let server = Fixture::with(Config { queue: 1, ..config() }, Rules::default());
    let _admitted = Vec::from_iter((0..1025).map(|_| server.send(get("/wait-urgently"))));
    server.gate.wait_for_entries(1025);
    assert_eq!(server.connect().get("/urgent").unwrap().status, 503);
}

#[test]
fn a_full_blocking_pool_refuses_the_next_job() {
    async fn fill(gate: Arc<Gate>, _: Request) -> String {
        let holder = gate.clone();
        drop(unblock(move || holder.block()));
        gate.wait_for_entries(1);
        let (queued, refused) = (Vec::from_iter((0..4096).map(|_| unblock(|| ()))), unblock(|| ()));
        let refused = refused.await;
        gate.open();
        format!("{} {refused:?}", queued.into_iter().flat_map(Promise::wait).count())
    }
    let mut server = Server::new(Config { blocking_threads: 1, ..config() });
    let address = server.listen("127.0.0.1:0", Router::new(Arc::default()).get("/", fill)).unwrap();
    let _running = server.start().unwrap();
    assert_eq!(http::get(address, "/").text(), "4096 Err(Overloaded)");
}

#[test]
fn a_flood_on_one_port_leaves_another_its_queue_and_its_memory() {
    let gate = Arc::<Gate>::default();
    let mut server = Server::new(Config { queue: 2, buffer_bytes: 100_000, ..config() });
    let [flooded, other] = [(); 2].map(|()| server.listen("127.0.0.1:0", router(&gate)).unwrap());
    server.start().unwrap();
    let mut flood = [(); 2].map(|()| http::Client::connect(flooded).unwrap());
    for (count, client) in flood.iter_mut().enumerate() {
        client
            .send(format!("GET /wait HTTP/1.1\r\nHost: a\r\nContent-Length: 60000\r\n\r\n{}", "x".repeat(60_000)))
            .unwrap();
        gate.wait_for_entries(count + 1);
    }
    assert_eq!(http::get(flooded, "/hello").status, 503);
    assert_eq!(http::Client::connect(other).unwrap().post("/echo", vec![0; 90_000]).unwrap().status, 200);
    gate.open();
}

#[test]
fn requests_that_are_gathered_are_all_answered() {
    let server = Fixture::with(Config { gather: Duration::from_millis(5), ..config() }, Rules::default());
    let mut clients = Vec::from_iter((0..200).map(|_| server.connect()));
    for round in 0..10 {
        for client in &mut clients {
            client.send(get(&format!("/say/{round}"))).unwrap();
            std::thread::sleep(Duration::from_micros(200));
        }
        for client in &mut clients {
            assert_eq!(client.read_reply().unwrap().text(), round.to_string());
        }
    }
}

#[test]
fn large_replies_to_requests_that_were_already_running_cannot_pass_the_memory_allowed() {
    const REPLY_BYTES: usize = 32 << 20;
    async fn large(gate: Arc<Gate>, _: Request) -> Vec<u8> {
        gate.pass().await;
        vec![0; REPLY_BYTES]
    }
    let gate = Arc::<Gate>::default();
    let mut server = Server::new(Config { buffer_bytes: 1 << 20, ..config() });
    let address = server.listen("127.0.0.1:0", Router::new(gate.clone()).get("/", large)).unwrap();
    let _running = server.start().unwrap();
    let mut clients = [(); 4].map(|()| http::Client::connect(address).unwrap());
    for client in &mut clients {
        client.send(get("/")).unwrap();
    }
    gate.wait_for_entries(clients.len());
    gate.open();

    // Peeking waits for the first byte or the end, and leaves the replies unread.
    let mut answered = Vec::from_iter(clients.into_iter().filter(|client| client.socket().peek(&mut [0]).unwrap() > 0));
    assert_eq!(answered.len(), 1);
    assert_eq!(answered[0].read_reply().unwrap().body.len(), REPLY_BYTES);
    assert_eq!(answered[0].get("/").unwrap().body.len(), REPLY_BYTES, "the memory has come back");
}
