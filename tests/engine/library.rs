//! The router as a library user meets it: errors, middleware, and tests that need no socket.

use std::fmt;
use std::io;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};

use bidloop::engine::{self, Protocol, Refusal, block_on};
use bidloop::http::{BodyBuffer, Error, IntoResponse, Next, Request, Response, Router};
use bidloop::redis;

fn get<State: Clone + Send + Sync + 'static>(router: &Router<State>, target: &str) -> Response {
    block_on(router.call(Request::new("GET", target)))
}

#[derive(Debug)]
struct Teapot;

impl fmt::Display for Teapot {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str("short and stout")
    }
}

impl std::error::Error for Teapot {}

impl IntoResponse for Teapot {
    fn into_response(self) -> Response {
        Response::text(418, self)
    }
}

#[test]
fn an_error_answers_with_its_own_status() {
    async fn fail((): (), request: Request) -> Result<String, Error> {
        match &*request.param("how") {
            "teapot" => Err(Teapot)?,
            "refusal" => Err(Refusal::Overloaded)?,
            "redis" => Err(redis::Error::Overloaded)?,
            "response" => Err(Response::empty(409))?,
            number => Ok(number.parse::<u8>().map_err(Error::bad_request)?.to_string()),
        }
    }
    let router = Router::new(()).get("/{how}", fail).get("/direct", async |(), _| Err::<String, _>(Teapot));
    let targets = ["/teapot", "/direct", "/refusal", "/redis", "/response", "/256", "/255"];
    assert_eq!(targets.map(|target| get(&router, target).status()), [418, 418, 503, 503, 409, 400, 200]);
    assert_eq!(get(&router, "/256").body(), b"number too large to fit in target type\n");
}

#[cfg(feature = "bidder")]
#[test]
fn the_librarys_own_errors_tell_a_wrong_request_from_one_to_repeat() {
    use bidloop::rpc::Fault;
    use bidloop::{batch, bidder, rpc};

    let status = |error: Error| error.into_response().status();
    assert_eq!(status(batch::Error::Full.into()), 503);
    assert_eq!(status(batch::Error::Rejected("a bad row".into()).into()), 500);
    assert_eq!(status(rpc::Error::Busy.into()), 503);
    assert_eq!(status(rpc::Error::TimedOut.into()), 500);
    assert_eq!(status(Fault::invalid("b must not be 0").into()), 400);
    assert_eq!(status(Fault::busy("later").into()), 503);
    assert_eq!(status(bidder::Error::Invalid("no such campaign".into()).into()), 400);
    assert_eq!(status(bidder::Error::Unavailable("later".into()).into()), 503);
}

#[test]
fn a_handler_with_a_task_or_a_blocking_step_can_be_tested_with_no_socket() {
    async fn note(done: Arc<AtomicBool>, _: Request) -> Result<String, Refusal> {
        engine::spawn(async move {
            engine::stopping().await;
            done.store(true, SeqCst);
        });
        engine::unblock(|| "written".to_owned()).await
    }
    let done = Arc::new(AtomicBool::new(false));
    let router = Router::new(done.clone()).get("/", note);
    assert_eq!(engine::run(router.call(Request::new("GET", "/"))).body(), b"written");
    assert!(done.load(SeqCst), "`run` waits for the task");
}

#[test]
#[should_panic(expected = "the test's own failure")]
fn a_failure_inside_run_fails_the_test() {
    engine::run(async { panic!("the test's own failure") })
}

#[test]
fn an_error_with_no_status_is_a_500_that_hides_its_text() {
    let router = Router::new(())
        .get("/str", async |(), _| Err::<String, _>("secret"))
        .get("/string", async |(), _| Err::<String, _>("secret".to_owned()))
        .get("/io", async |(), _| Err::<String, _>(io::Error::other("secret")))
        .get("/boxed", async |(), _| Err::<String, Box<dyn std::error::Error>>("secret".into()))
        .get("/converted", async |(), _| Err::<String, _>(Error::from("secret")))
        .get("/internal", async |(), _| Err::<String, _>(Error::internal("secret")));
    for target in ["/str", "/string", "/io", "/boxed", "/converted", "/internal"] {
        let response = get(&router, target);
        assert_eq!(response.status(), 500, "{target}");
        assert!(!String::from_utf8_lossy(response.body()).contains("secret"), "{target}");
    }
}

#[test]
fn a_handler_that_returns_nothing_answers_204_unless_that_is_its_error() {
    let router =
        Router::new(()).get("/ok", async |(), _| Ok::<_, Error>(())).get("/err", async |(), _| Err::<(), _>(()));
    assert_eq!(["/ok", "/err"].map(|target| get(&router, target).status()), [204, 500]);
}

/// Adds its name to the trail on the way in, and as a header on the way out.
async fn sign(name: &'static str, mut request: Request, next: Next) -> Response {
    let trail = request.extension::<String>().cloned().unwrap_or_default();
    request.set_extension(trail + name);
    next.run(request).await.header(name, "seen")
}

#[test]
fn middleware_wraps_its_routers_routes_whenever_they_were_added() {
    let trail = async |_, request: Request| request.extension::<String>().cloned();
    let inner = Router::new("c").get("/merged", trail).wrap(sign);
    let router = Router::new("a")
        .get("/before", trail)
        .wrap(sign)
        .wrap(|_, request, next| sign("b", request, next))
        .get("/after", trail)
        .merge(inner);
    for (target, expected) in [("/before", "ba"), ("/after", "ba"), ("/merged", "bac")] {
        assert_eq!(get(&router, target).body(), expected.as_bytes(), "{target}");
    }
    let missing = get(&router, "/missing");
    assert_eq!((missing.status(), missing.header_value("A"), missing.header_value("c")), (404, Some("seen"), None));
    let wrong_method = block_on(router.call(Request::new("PUT", "/after")));
    assert_eq!((wrong_method.status(), wrong_method.header_value("allow")), (405, Some("GET, HEAD")));
}

#[test]
fn a_built_request_reads_like_one_from_a_socket() {
    let peer = "192.0.2.1:5".parse().unwrap();
    let request = Request::new("POST", "/a%20b?q=1+2").with_body("body").with_header("X-One", "1").with_peer(peer);
    assert_eq!((request.method(), request.path(), request.peer()), ("POST", "/a%20b", peer));
    assert_eq!(request.query("q").as_deref(), Some("1 2"));
    assert_eq!(request.header("x-one"), Some(&b"1"[..]));
    assert_eq!(request.body(), b"body");
}

#[test]
fn a_borrowing_handler_leaves_the_states_count_alone_and_the_router_frees_it() {
    async fn count(state: &Arc<()>, _: Request) -> String {
        Arc::strong_count(state).to_string()
    }
    let state = Arc::new(());
    let router = Router::new(state.clone()).route_borrowed("GET", "/", count);
    let during = get(&router, "/");
    assert_eq!(during.body(), Arc::strong_count(&state).to_string().as_bytes());
    drop(router);
    assert_eq!(Arc::strong_count(&state), 1);
}

#[test]
fn a_body_rendered_in_place_gets_a_true_head_of_any_length() {
    async fn render((): (), request: Request) -> Response {
        let mut body = BodyBuffer::new();
        body.as_vec().extend_from_slice(request.body());
        let response = Response::from_buffer(200, "text/plain", body);
        request.query("pad").into_iter().fold(response, |response, pad| response.header("pad", &pad))
    }
    let router = Router::new(()).route("PUT", "/", render).route("HEAD", "/", render);
    let mut session = router.open(([127, 0, 0, 1], 1).into()).unwrap();
    for (method, target, length) in
        [("PUT", "/", 5), ("PUT", "/", 5), ("PUT", "/?pad=long", 5000), ("PUT", "/", 0), ("HEAD", "/", 10)]
    {
        let body = "x".repeat(length);
        let bytes = format!("{method} {target} HTTP/1.1\r\nHost: a\r\nContent-Length: {length}\r\n\r\n{body}");
        let mut wire = bidloop::engine::Wire {
            input: bytes.as_bytes(),
            output: &mut Vec::new(),
            now: std::time::Instant::now(),
            draining: false,
            stopping: false,
        };
        let bidloop::engine::Step::Request(frame) = router.decode(&mut session, &mut wire) else { panic!("{bytes}") };
        let reply = String::from_utf8(block_on(router.respond(frame.request))).unwrap();
        let (head, sent) = reply.split_once("\r\n\r\n").unwrap();
        assert!(head.starts_with("HTTP/1.1 200 OK\r\n") && head.contains(&format!("content-length: {length}\r\n")));
        assert_eq!(sent, if method == "HEAD" { "" } else { &body });
    }
}

#[cfg(feature = "rpc")]
#[test]
fn the_service_example_keeps_each_users_notes() {
    use std::io::Read;
    use std::net::SocketAddr;
    use std::process::Stdio;

    use crate::support::http::Client;
    use crate::support::{Redis, example, free_port, wait_for};

    let redis = Redis::start();
    redis.cli(&["MSET", "token:one", "ann", "token:two", "bob"]);
    let address = SocketAddr::from(([127, 0, 0, 1], free_port()));
    let mut command = example("service");
    command.args([redis.port, address.port()].map(|port| port.to_string()));
    // It ends when its input does, so it cannot outlive this test.
    let mut process = command.stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().unwrap();
    let mut client = wait_for("the example to listen", || Client::connect(address).ok());
    let mut ask = |method, target, token: &str, body| {
        client.request(method, target, &[("authorization", &format!("Bearer {token}"))], body).unwrap()
    };

    assert_eq!(ask("POST", "/notes/1", "one", r#"{"text": "milk"}"#).status, 201);
    let note = ask("GET", "/notes/1", "one", "");
    assert_eq!(note.text(), r#"{"text":"milk"}"#);
    assert_eq!(
        (note.header("content-type"), note.header("cache-control")),
        (Some("application/json"), Some("private"))
    );
    assert_eq!(ask("GET", "/notes/1", "two", "").status, 404);
    assert_eq!(ask("GET", "/notes/first", "one", "").status, 400);
    let wrong = ask("POST", "/notes/1", "one", "{}");
    assert!(wrong.status == 400 && wrong.text().contains("missing field `text`"), "{}", wrong.text());
    assert_eq!(ask("GET", "/notes/1", "three", "").status, 403);

    drop(client);
    drop(process.stdin.take());
    assert!(wait_for("the example to end", || process.try_wait().unwrap()).success());
    let mut log = String::new();
    process.stdout.take().unwrap().read_to_string(&mut log).unwrap();
    assert!(log.contains("[unknown_token] 127.0.0.1\n") && log.contains("[watch_ended]"), "{log}");
    assert_eq!(redis.cli(&["GET", "notes-written"]).trim(), "1");
}
