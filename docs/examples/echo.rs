//! An HTTP echo server: `echo PORT`, then `curl -d hello 127.0.0.1:PORT/echo`.

use std::time::Duration;

use bidloop::engine::sleep;
use bidloop::http::{Request, Router, blocking};

async fn echo((): (), request: Request) -> Vec<u8> {
    request.body().to_vec()
}

/// While it waits, its thread answers other requests.
async fn echo_later((): (), request: Request) -> Option<Vec<u8>> {
    let millis: u16 = request.param("millis").parse().ok()?;
    sleep(Duration::from_millis(millis.into())).await;
    Some(request.body().to_vec())
}

/// Reading a file blocks, so this handler is declared so and runs on the blocking pool.
fn uptime((): (), _: Request) -> std::io::Result<String> {
    std::fs::read_to_string("/proc/uptime")
}

fn main() -> Result<(), Box<dyn std::error::Error>> {
    let port: u16 = std::env::args().nth(1).ok_or("usage: echo PORT")?.parse()?;
    let router =
        Router::new(()).post("/echo", echo).post("/echo/after/{millis}", echo_later).get("/uptime", blocking(uptime));
    Ok(bidloop::serve(("127.0.0.1", port), router)?)
}
