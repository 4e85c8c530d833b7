//! A small JSON service: `service REDIS_PORT HTTP_PORT` keeps numbered notes for each user in Redis, until Ctrl-D.
//!
//! `redis-cli SET token:sesame ann`, then
//! `curl --oauth2-bearer sesame -d '{"text": "milk"}' 127.0.0.1:HTTP_PORT/notes/1`.

use std::time::{Duration, Instant};

use bidloop::engine::{Server, before, log, run, spawn, stopping};
use bidloop::http::{Error, Next, Request, Response, Router};
use bidloop::redis::{Client, Command};
use serde::{Deserialize, Serialize};

/// What the middleware passes to the handlers.
struct User(String);

#[derive(Deserialize, Serialize)]
struct Note {
    text: String,
}

/// Middleware. It awaits Redis before the handler, and adds a header after it.
async fn authenticate(redis: Client, mut request: Request, next: Next) -> Result<Response, Error> {
    let token = request.bearer_token().ok_or_else(|| Error::new(401, "send a bearer token"))?;
    let Some(name) = redis.get(("token:", token)).await? else {
        log::warn("unknown_token", request.peer().ip());
        return Err(Error::new(403, "that token is not known"));
    };
    request.set_extension(User(String::from_utf8(name).map_err(Error::internal)?));
    Ok(next.run(request).await.header("cache-control", "private"))
}

fn key_of_note(request: &Request) -> Result<String, Error> {
    let User(name) = request.extension().expect("`authenticate` has run");
    let number: u32 = request.param("number").parse().map_err(Error::bad_request)?;
    Ok(format!("note:{name}:{number}"))
}

/// Each `?` answers with its error's own status: 400 for wrong JSON, and 503 while Redis is away.
async fn write_note(redis: Client, request: Request) -> Result<Response, Error> {
    let note: Note = request.json()?;
    redis.set(key_of_note(&request)?, &note.text).await?;
    // The client need not wait for this.
    spawn(async move { redis.call::<u64>(Command::new("INCR").arg("notes-written")).await });
    Ok(Response::json(201, &note))
}

async fn read_note(redis: Client, request: Request) -> Result<Response, Error> {
    let text = redis.get(key_of_note(&request)?).await?.ok_or_else(|| Error::new(404, "no such note"))?;
    Ok(Response::json(200, &Note { text: String::from_utf8(text).map_err(Error::internal)? }))
}

/// A task that lives as long as the server.
async fn watch_redis(redis: Client) {
    while before(Instant::now() + Duration::from_secs(10), stopping()).await.is_none() {
        if !redis.is_connected() {
            log::warn("notes_unavailable", "Redis is away");
        }
    }
    log::info("watch_ended", "the server is stopping");
}

fn main() -> Result<(), Box<dyn std::error::Error>> {
    let arguments = Vec::from_iter(std::env::args().skip(1));
    let [redis_port, http_port] = &arguments[..] else {
        return Err("usage: service REDIS_PORT HTTP_PORT".into());
    };
    log::set_sink(|record| println!("[{}] {}", record.event, record.message));

    let redis = Client::connect(&format!("redis://127.0.0.1:{redis_port}"))?;
    let routes = Router::new(redis.clone()).get("/notes/{number}", read_note).post("/notes/{number}", write_note);
    let routes = routes.wrap(authenticate);

    // A router answers with no socket too, which is how to test one.
    let response = run(routes.call(Request::new("GET", "/notes/1")));
    assert_eq!(response.status(), 401);

    let mut server = Server::default();
    server.listen(format!("127.0.0.1:{http_port}"), routes)?;
    server.spawn(watch_redis(redis));
    // `server.run()` would serve until SIGTERM. This program serves until its standard input ends.
    let running = server.start()?;
    std::io::copy(&mut std::io::stdin(), &mut std::io::sink())?;
    running.shutdown();
    Ok(())
}
