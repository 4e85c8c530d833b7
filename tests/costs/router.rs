//! What the engine and HTTP allocate by themselves.

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use bidloop::engine::{Config, Server};
use bidloop::http::{BodyBuffer, Request, Response, Router};

use crate::support::http::Client;
use crate::{ONE_AT_A_TIME, allocator};

async fn echo(_: &Arc<()>, request: Request) -> Response {
    let mut body = BodyBuffer::new();
    body.as_vec().extend_from_slice(request.body());
    Response::from_buffer(200, "application/json", body).header("x-word", &request.param("word"))
}

#[test]
fn a_warm_route_that_renders_in_place_does_not_allocate() {
    let _alone = ONE_AT_A_TIME.lock();
    let mut server = Server::new(Config { workers: 1, threads: 1, ..Config::default() });
    let router = Router::new(Arc::new(())).route_borrowed("POST", "/echo/{word}", echo);
    let address = server.listen("127.0.0.1:0", router).unwrap();
    let running = server.start().unwrap();
    let mut client = Client::connect(address).unwrap();
    let body = "x".repeat(1000);
    let mut send_2000 = || {
        for _ in 0..2000 {
            assert_eq!(client.post("/echo/a?b=c", &body).unwrap().body.len(), body.len());
        }
    };

    send_2000();
    let before = allocator::TOTAL.load(Relaxed);
    let ((), clients_own) = allocator::measure(send_2000);
    let allocations = allocator::TOTAL.load(Relaxed) - before - clients_own.allocations;
    // The date is formatted once a second, and the test harness is not quite idle.
    assert!(allocations < 100, "{allocations} allocations for 2,000 requests");
    drop(client);
    running.shutdown();
}
