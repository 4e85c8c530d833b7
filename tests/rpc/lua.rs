//! Lua functions, in the real binary with a real Redis.

use std::fs;

use bidloop::rpc::{Client, Error, Functions, Scripts};
use serde_json::{Value, json};
use tempfile::TempDir;

use crate::support::http::{get, post};
use crate::support::refusal_to_serve;
use crate::support::{Bidloop, Redis, mutations, wait_until};

const SUM: (&str, &str) =
    ("functions/counters/sum.lua", include_str!("../../src/app/starter/functions/counters/sum.lua"));
const TAKE: (&str, &str) = ("functions/limit/take.lua", include_str!("../../src/app/starter/functions/limit/take.lua"));

#[test]
fn the_starter_functions_work_and_are_called_by_sha() {
    let redis = Redis::start();
    let server = Bidloop::start(&[SUM, TAKE], &["--redis", &redis.url()]);
    assert_eq!([(); 3].map(|()| server.call("limit/take", json!(["ann", 2, 600]))), [1, 1, 0]);
    assert!((1..=600).contains(&redis.cli(&["TTL", "ann"]).parse().unwrap()));
    assert!(post(server.private, "/limit/take.json", r#"["ann"]"#).text().contains("give a key, a limit"));
    redis.cli(&["SET", "bob", "39"]);
    let client = Client::connect(server.rpc).unwrap();
    assert_eq!(client.call("counters/sum", ["ann", "bob", "nobody"]).wait(), Ok(42));
    redis.cli(&["SET", "huge", "9007199254740993"]);
    assert!(client.call::<i64>("counters/sum", ["huge"]).wait().unwrap_err().to_string().contains("too large"));
    assert!(redis.cli(&["INFO", "commandstats"]).contains("cmdstat_evalsha:"));
    redis.cli(&["SCRIPT", "FLUSH"]);
    assert_eq!(post(server.private, "/counters/sum.clj", "[:ann :bob]").text(), "42");
    assert_eq!(
        [get(server.private, "/counters/sum.json").status, get(server.private, "/limit/take.json").status],
        [200, 405]
    );
    let described = &client.list("limit/").unwrap()["limit/take"];
    assert!(described.doc.as_ref().unwrap().starts_with("A rate limiter"));
    assert_eq!(json!(described.arglists), json!([["key", "limit", "seconds"]]));
}

#[test]
fn arguments_stay_text_and_replies_keep_their_shape() {
    let files = [
        ("functions/my.app/show.lua", "-- keys: 1\nreturn {KEYS, ARGV, 7, false, {ok = 'fine'}, {err = 'ERR odd'}}"),
        ("functions/my.app/bytes.lua", "return '\\255'"),
        ("functions/my.app/crash.lua", "\nreturn nope.field"),
    ];
    let server = Bidloop::start(&files, &[]);
    let shown = server.call("my.app/show", json!(["k\r\n\"é", "", 1.5, true, null, {"a": [1]}]));
    let texts = json!(["", "1.5", "true", "null", r#"{"a":[1]}"#]);
    assert_eq!(shown, json!([["k\r\n\"é"], texts, 7, null, "fine", {"error": "ERR odd"}]));
    let failure = |name, arguments| {
        let reply = post(server.private, &format!("/my.app/{name}.json"), arguments);
        assert_eq!(reply.status, 500);
        reply.text()
    };
    assert!(failure("show", "[]").contains("argument 1 must be a key"));
    assert!(failure("show", "[null]").contains("argument 1 must be a key"));
    let too_many = post(server.private, "/my.app/show.json", json!(vec![0; 100_001]).to_string());
    assert!(too_many.status == 400 && too_many.text().contains("100000 arguments at most"));
    assert!(failure("bytes", "").contains("not UTF-8"));
    assert!(failure("crash", "").contains("user_script:2"));
}

#[test]
fn files_work_as_editors_save_them() {
    let files = [
        ("functions/a/before.lua", "\u{feff}#!lua flags=allow-stale,no-writes\r\n-- keys: 1\r\nreturn KEYS[1]\r\n"),
        ("functions/a/after.lua", "\n--keys:1 (the name)\r\n#!lua flags=no-writes \r\nreturn KEYS[1]"),
        ("functions/a/liar.lua", "-- not no-writes\nreturn 1"),
        ("functions/a/before.lua~", "("),
        ("functions/a/.#before.lua", "("),
        ("functions/a/#before.lua#", "("),
        ("functions/.git/x.lua", "("),
        ("functions/README.md", "("),
    ];
    let server = Bidloop::start(&files, &[]);
    for name in ["a/before", "a/after"] {
        assert_eq!(server.call(name, json!(["k"])), "k");
        assert_ne!(get(server.private, &format!("/{name}.json")).status, 405);
    }
    assert_eq!(get(server.private, "/a/liar.json").status, 405);
    assert_eq!(Client::connect(server.rpc).unwrap().list("a/").unwrap().len(), 3);
}

#[test]
fn a_faulty_script_stops_the_start_with_its_file_and_line() {
    let (redis, long) = (Redis::start(), "-".repeat((1 << 20) + 1));
    for (path, text, complaint) in [
        ("a/b.lua", "-- keys: 0\n#!lua flags=no-writes\nlocal x = 1\nreturn x +* 2", "functions/a/b.lua:4: "),
        ("a/b.lua", "#!lua flags=nonsense\nreturn 1", "functions/a/b.lua: "),
        ("a/b.lua", "\n-- keys: two\nreturn 1", "functions/a/b.lua:2: `-- keys:` takes a number"),
        ("a/b.lua", "\n\nreturn KEYS[1]", "functions/a/b.lua:3: KEYS would be empty"),
        ("a/b.lua", &long, "longer than 1 MiB"),
        ("a/b copy.lua", "return 1", "cannot be a name"),
        ("b.lua", "return 1", "has no namespace"),
        ("system/echo.lua", "return 1", "system/echo.lua has the name of a built-in function"),
    ] {
        let said = refusal_to_serve(&[(&format!("functions/{path}"), text)], &["--redis", &redis.url()]);
        assert!(said.contains(complaint), "{said}");
        // Each start has a ledger of its own, and Redis remembers whose it is.
        redis.cli(&["FLUSHALL"]);
    }
    assert!(
        refusal_to_serve(&[], &["--redis", &redis.url(), "--functions", "absent"]).contains("absent: No such file")
    );
}

#[test]
fn sighup_swaps_the_whole_set_and_a_bad_reload_keeps_the_old_one() {
    let server = Bidloop::start(&[("functions/a/kept.lua", "return 1"), ("functions/a/gone.lua", "return 0")], &[]);
    let file = |name| server.folder.path().join("functions/a").join(name);
    let reload = |event| {
        server.process.signal("HUP");
        wait_until(event, || server.process.log().contains(event));
    };
    fs::write(file("kept.lua"), "return 2").unwrap();
    fs::write(file("new.lua"), "return (").unwrap();
    fs::remove_file(file("gone.lua")).unwrap();
    reload("a/new.lua:1:");
    assert_eq!(["a/kept", "a/gone"].map(|name| server.call(name, json!([]))), [1, 0]);
    fs::write(file("new.lua"), "return 3").unwrap();
    reload("functions_reloaded");
    assert_eq!(["a/kept", "a/new"].map(|name| server.call(name, json!([]))), [2, 3]);
    assert_eq!(Client::connect(server.rpc).unwrap().call::<Value>("a/gone", ()).wait(), Err(Error::NoSuchFunction));
}

#[test]
fn a_server_starts_while_redis_is_away_and_its_scripts_work_when_it_is_back() {
    let mut redis = Redis::start();
    redis.process.kill();
    let server = Bidloop::start(&[SUM], &["--redis", &redis.url()]);
    assert!(server.process.log().contains("functions_unchecked"));
    assert_eq!(post(server.private, "/counters/sum.json", "").status, 503);
    redis.restart();
    wait_until("the script to work", || post(server.private, "/counters/sum.json", "").text() == "0");
}

#[test]
fn hostile_script_files_are_loaded_or_refused_by_name() {
    let (folder, redis) = (TempDir::new().unwrap(), Redis::start());
    let (redis, functions) = (bidloop::redis::Client::connect(&redis.url()).unwrap(), Functions::default());
    fs::create_dir(folder.path().join("a")).unwrap();
    for bytes in mutations(&[SUM.1, TAKE.1]) {
        fs::write(folder.path().join("a/b.lua"), bytes).unwrap();
        match Scripts::read(folder.path()).and_then(|scripts| scripts.install(&functions, &redis)) {
            Ok(_) => assert_eq!(functions.names(), ["a/b"]),
            Err(error) => assert!(error.to_string().contains("a/b.lua"), "{error}"),
        }
    }
}
