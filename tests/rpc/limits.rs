//! Limits on what a call becomes, beyond those on its bytes.

use std::sync::mpsc;

use bidloop::engine::{Refusal, promise};
use serde::de::IgnoredAny;
use serde::{Serialize, Serializer};
use serde_json::Value;

use crate::fixture::Demo;
use crate::support::TIMEOUT;
use crate::support::http::post;

/// One argument, of `count` tiny objects that would each take about 750 bytes in a tree.
fn tiny_objects(object: &str, count: usize) -> String {
    format!("[[{}]]", vec![object; count].join(","))
}

#[test]
fn arguments_that_would_become_too_large_are_refused_unparsed() {
    let demo = Demo::start();
    demo.functions.add("test/tree", "", async |tree: Vec<Value>| tree.len());
    for (path, object) in [("/test/tree.json", r#"{"":0}"#), ("/test/tree.clj", "{a 0}")] {
        assert_eq!(post(demo.http, path, tiny_objects(object, 1000)).text(), "1000");
        let refusal = post(demo.http, path, tiny_objects(object, 400_000));
        assert!(refusal.status == 400 && refusal.text().contains("send them in parts"), "{}", refusal.text());
    }
    let stays_text = post(demo.http, "/system/echo.json", tiny_objects(r#"{"":0}"#, 400_000));
    assert_eq!(stays_text.status, 200);
}

#[test]
fn large_calls_share_an_allowance_that_small_ones_do_not_need() {
    let demo = Demo::start();
    let (sender, started) = mpsc::channel();
    demo.functions.add("test/large", "", move |_: IgnoredAny| {
        let (release, released) = promise::<(), Refusal>();
        sender.send(release).unwrap();
        released
    });
    // About 180 MiB each, so two fit and three do not.
    let large = serde_json::value::RawValue::from_string(tiny_objects(r#"{"":0}"#, 250_000)).unwrap();
    let client = demo.client();
    let call = || client.call::<()>("test/large", &large);
    let running = [call(), call()];
    let releases = [(); 2].map(|()| started.recv_timeout(TIMEOUT).unwrap());

    assert_eq!(call().wait(), Err(bidloop::rpc::Error::Busy));
    assert_eq!(client.call("demo/add", (1, 2)).wait(), Ok(3));

    for release in releases {
        release.resolve(Ok(()));
    }
    assert_eq!(running.map(|call| call.wait()), [Ok(()), Ok(())]);
    let again = call();
    started.recv_timeout(TIMEOUT).unwrap().resolve(Ok(()));
    assert_eq!(again.wait(), Ok(()));
}

struct Endless;

impl Serialize for Endless {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let piece = serde_json::value::to_raw_value(&"x".repeat(100_000)).unwrap();
        serializer.collect_seq(std::iter::repeat(&piece))
    }
}

#[test]
fn a_result_stops_being_written_at_its_limit() {
    let demo = Demo::start();
    demo.functions.add("test/endless", "", async || Endless);
    for path in ["/test/endless.json", "/test/endless.clj"] {
        let reply = post(demo.http, path, "[]");
        assert!(reply.status == 500 && reply.text().contains("longer than 64 MiB"), "{}", reply.text());
    }
}

#[test]
fn a_failure_quotes_only_the_start_of_a_huge_argument() {
    let demo = Demo::start();
    demo.functions.add("test/quote", "", async |id: String| Err::<(), _>(format!("there is no {id:?}")));
    let reply = post(demo.http, "/test/quote.json", format!("[\"{}\"]", "x".repeat(1 << 20)));
    assert!(reply.text().starts_with("\"there is no") && reply.body.len() < 66 << 10);
}
