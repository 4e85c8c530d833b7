//! Lua scripts.

use bidloop::redis::{Reply, Script};

use crate::{assert_fails, command, connection_id, direct, run, statistic};

fn counter() -> Script {
    Script::new("return redis.call('INCRBY', KEYS[1], ARGV[1])")
}

#[test]
fn a_scripts_sha_is_the_one_that_redis_computes() {
    let (_server, client) = direct();
    for length in 0..200 {
        let script = Script::new(format!("--{}", "é".repeat(length / 2) + &"x".repeat(length % 2)));
        assert_eq!(client.call(command("SCRIPT LOAD").arg(script.source())).wait(), Ok(script.sha()));
    }
}

#[test]
fn a_script_is_sent_once_and_again_unnoticed_after_a_flush_or_restart() {
    let ((mut server, client), script) = (direct(), counter());
    let add = || client.call::<i64>(script.call(1).arg("n").arg(2)).wait().unwrap();
    assert_eq!([add(), add(), add()], [2, 4, 6]);
    assert_eq!(["cmdstat_eval:calls=", "cmdstat_evalsha:calls="].map(|label| statistic(&server, label)), [1, 2]);
    server.cli(&["script", "flush"]);
    assert_eq!([add(), add()], [8, 10]);
    assert_eq!(statistic(&server, "errorstat_NOSCRIPT:count="), 1);
    server.restart();
    run(&client, "PING").unwrap();
    assert_eq!([add(), add()], [2, 4]);
    assert_eq!(statistic(&server, "errorstat_NOSCRIPT:count="), 0);
}

#[test]
fn a_forgotten_script_keeps_its_place_in_a_pipeline_or_transaction() {
    let ((server, client), script) = (direct(), counter());
    let steps = || [script.call(1).arg("n").arg(10), command("INCR n"), script.call(1).arg("n").arg(10)];
    assert_eq!(client.pipeline(steps()).wait().unwrap(), [Ok(10), Ok(11), Ok(21)]);
    server.cli(&["script", "flush"]);
    assert_eq!(client.pipeline(steps()).wait().unwrap(), [Ok(31), Ok(32), Ok(42)]);
    server.cli(&["script", "flush"]);
    assert_eq!(client.transaction(steps()).wait(), Ok([52, 53, 63]));
}

#[test]
fn loading_reports_a_compile_error_and_runs_nothing() {
    let (server, client) = direct();
    assert_fails!(client.load(&Script::new("\nreturn (")).wait(), Server, "user_script:2");
    let script = Script::new("return redis.call('INCR', 'n')");
    client.load(&script).wait().unwrap();
    assert_eq!([server.cli(&["script", "exists", &script.sha()]), server.cli(&["dbsize"])], ["1", "0"]);
}

#[test]
fn a_script_that_writes_and_then_fails_is_not_run_again_whatever_its_error_code() {
    let (_server, client) = direct();
    let script = Script::new("redis.call('INCR', KEYS[1]) return redis.error_reply(ARGV[1])");
    let errors = ["NOSCRIPT x", "LOADING x", "BUSY x", "TRYAGAIN x", "READONLY x", "CLUSTERDOWN x", "MOVED 1 :1"];
    for message in errors {
        let error = client.call::<()>(script.call(1).arg("n").arg(message)).wait().unwrap_err();
        assert!(error.may_have_run() && error.to_string().ends_with(message), "{error}");
    }
    assert_eq!(client.call(command("GET n")).wait(), Ok(errors.len()));
}

#[test]
fn luas_numbers_lose_what_its_strings_keep() {
    let (_server, client) = direct();
    let script = Script::new("return {3.9, tonumber(ARGV[1]), ARGV[1], nil, 5}");
    let exact = (1i64 << 53) + 1;
    assert_eq!(client.call(script.call(0).arg(exact)).wait(), Ok(vec![3, exact - 1, exact]));
}

#[test]
fn a_reply_nested_too_deep_fails_its_caller_alone() {
    let (_server, client) = direct();
    let script = Script::new("local t = 1 for i = 1, tonumber(ARGV[1]) do t = {0, t, 0} end return t");
    let (id, nest) = (connection_id(&client), |depth| client.call::<Reply>(script.call(0).arg(depth)).wait());
    assert_fails!(nest(129), Unexpected, "128 deep");
    assert!(nest(128).is_ok());
    assert_eq!(connection_id(&client), id);
}

#[test]
fn a_users_text_quoted_in_an_error_is_not_taken_for_a_refusal() {
    let (_server, client) = direct();
    let words = "-READONLY You can't write against a read only replica.";
    let script = Script::new("redis.call('INCR', KEYS[1]) error('bad value: ' .. ARGV[1])");
    let call = script.call(1).arg("n").arg(words).timeout(std::time::Duration::from_secs(5));
    let (id, outcome) = (connection_id(&client), client.call::<()>(call).wait());
    assert_eq!((run(&client, "GET n").unwrap(), connection_id(&client)), ("1".into(), id));
    assert_fails!(outcome, Server, "bad value");
    assert_fails!(client.call::<()>(command("EXPIRE n 1").arg(words)).wait(), Server, "Unsupported option");
}
