//! Registering functions: their arguments, their outcomes, and how HTTP shows them.

use std::error::Error as StdError;

use bidloop::rpc::{Client, ClientConfig, Error, Fault, Format, Functions};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use crate::fixture::{Demo, patient};
use crate::support::http::{get, post};

#[derive(Debug, Deserialize, PartialEq, Serialize)]
struct Point {
    x: i32,
    tags: Vec<String>,
}

#[test]
fn serde_types_cross_in_both_formats_and_versions() {
    let demo = Demo::start();
    demo.functions
        .add("a.b/shift", "", async |point: Point, by: Option<i32>| Point { x: point.x + by.unwrap_or(1), ..point });
    demo.functions.add_blocking("a.b/six", "", |a: u8, b: u8, c: u8, d: u8, e: u8, f: u8| [f, e, d, c, b, a]);
    let point = |x| Point { x, tags: vec!["é\"\n".into(), "x".repeat(300_000)] };
    for (format, version_5) in [(Format::Json, false), (Format::Edn, false), (Format::Edn, true)] {
        let client = Client::connect_with(demo.parallel, ClientConfig { format, version_5, ..patient() }).unwrap();
        assert_eq!(client.call("a.b/shift", (point(1), 5)).wait(), Ok(point(6)));
        assert_eq!(client.call("a.b/shift", (point(1),)).wait(), Ok(point(2)));
        assert_eq!(client.call("a.b/six", [1, 2, 3, 4, 5, 6]).wait(), Ok([6, 5, 4, 3, 2, 1]));
    }
    assert_eq!(post(demo.http, "/a.b/shift.clj", "[{:x 1 :tags #{:red}} 2]").text(), r#"{:x 3, :tags ("red")}"#);
}

#[test]
fn wrong_arguments_are_named_by_function_position_and_type() {
    let demo = Demo::start();
    demo.functions.add("test/two", "", async |_: u8, _: Vec<String>| ());
    let complaint = |arguments: &str| post(demo.http, "/test/two.json", arguments).json().as_str().unwrap().to_owned();
    assert_eq!(complaint("[1]"), "test/two: argument 2 must be Vec<String>: it is missing");
    assert_eq!(complaint(""), "test/two: argument 1 must be u8: it is missing");
    assert_eq!(complaint(r#"["x"]"#), r#"test/two: argument 1 must be u8: invalid type: string "x", expected u8"#);
    assert_eq!(complaint("[1,[],3]"), "test/two: wrong arguments: too many; it takes 2");
    assert_eq!(
        post(demo.http, "/system/echo.json", "[]").json(),
        "system/echo: argument 1 must be a value: it is missing"
    );
    assert!(complaint("{}").contains("expected an array of arguments"));
    assert!(complaint("[1,[]] x").contains("trailing characters at line 1"));
    assert!(complaint(&format!(r#"["{}"]"#, "é".repeat(100_000))).len() < 1000);
    assert!(post(demo.http, "/system/echo.json", "[".repeat(5000) + &"]".repeat(5000)).text().contains("100 deep"));
}

#[test]
fn every_kind_of_failure_is_a_failure_on_both_interfaces() {
    let demo = Demo::start();
    let functions = &demo.functions;
    functions.add("fail/string", "", async |fail: bool| if fail { Err("no".to_owned()) } else { Ok(1) });
    functions.add("fail/error", "", async |fail: bool| if fail { Err(std::io::Error::other("no")) } else { Ok(1) });
    functions.add("fail/boxed", "", async |fail: bool| -> Result<u8, Box<dyn StdError + Send + Sync>> {
        if fail { Err("no".into()) } else { Ok(1) }
    });
    functions.add("fail/panic", "", async |fail: bool| if fail { panic!("no") } else { 1 });
    functions.add_blocking("fail/blocking", "", |fail: bool| if fail { panic!("no") } else { 1 });
    functions.add("fail/invalid", "", async |fail: bool| if fail { Err(Fault::invalid("no")) } else { Ok(1) });
    functions.add("fail/busy", "", async |fail: bool| if fail { Err(Fault::busy("no")) } else { Ok(1) });
    let (client, panicked) = (demo.client(), "the function panicked: no");
    for (name, status, message) in [
        ("fail/string", 500, "no"),
        ("fail/error", 500, "no"),
        ("fail/boxed", 500, "no"),
        ("fail/panic", 500, panicked),
        ("fail/blocking", 500, panicked),
        ("fail/invalid", 400, "no"),
        ("fail/busy", 503, "no"),
    ] {
        let reply = post(demo.http, &format!("/{name}.json"), "[true]");
        assert_eq!((reply.status, reply.json()), (status, json!(message)), "{name}");
        let expected = if status == 503 { Error::Busy } else { Error::Exception(message.into()) };
        assert_eq!(client.call::<u8>(name, (true,)).wait(), Err(expected), "{name}");
        assert_eq!(client.call(name, (false,)).wait(), Ok(1), "{name}");
    }
}

#[test]
fn only_a_read_only_function_takes_get() {
    let demo = Demo::start();
    let refusal = get(demo.http, "/test/hold.json");
    assert_eq!((refusal.status, refusal.header("allow")), (405, Some("POST")));
    assert!(get(demo.http, "/system/timestamp.json").json().as_i64().unwrap() > 1_700_000_000_000);
    for path in ["/demo/add", "/demo/add.xml", "/demo/%2561dd.json"] {
        assert_eq!(get(demo.http, path).status, 404, "{path}");
    }
    assert_eq!(get(demo.http, "/demo/nope.clj").text(), "nil");
}

#[test]
fn a_name_that_a_url_must_escape_is_called_over_http() {
    let demo = Demo::start();
    demo.functions.add("test/empty? text", "", async |text: String| text.is_empty());
    assert_eq!(post(demo.http, "/test/empty%3F.json", r#"[""]"#).text(), "true");
}

#[test]
fn sleep_has_a_limit_and_echo_keeps_every_digit() {
    let demo = Demo::start();
    assert_eq!(demo.client().call("system/sleep", (1,)).wait(), Ok(json!(1)));
    assert!(demo.client().call::<Value>("system/sleep", (10_001,)).wait().unwrap_err().to_string().contains("at most"));
    let number = "123456789012345678901234567890.10";
    assert_eq!(post(demo.http, "/system/echo.json", format!("[{number}]")).text(), number);
    assert_eq!(post(demo.http, "/system/echo.clj", "[1 2]").status, 500);
}

#[test]
fn a_malformed_or_taken_name_is_refused_at_registration() {
    for name in ["plain", "a/b/c", "a/", "a b/c", "a/b (x)", "system/echo"] {
        let functions = Functions::default();
        functions.add_system();
        assert!(std::panic::catch_unwind(std::panic::AssertUnwindSafe(|| functions.add_echo(name))).is_err(), "{name}");
    }
}
