//! Budgets on running servers.

use serde_json::{Value, json};

use crate::support::{Bidloop, Redis, wait_for, wait_until};
use crate::{SECRET, Trading, campaign, serve};

fn budget_for(bids: u32) -> Value {
    campaign("c", 2.5, json!({"budget": {"total": f64::from(bids) * 25.0 / 10_000.0}}))
}

fn all_bids(server: &Bidloop) -> Vec<Value> {
    std::iter::from_fn(|| server.bid(json!({}))).collect()
}

#[test]
fn a_small_budget_buys_exactly_its_bids_and_then_the_runner_up_bids() {
    let daily = campaign("c", 2.5, json!({"budget": {"total": 9, "daily": 0.25, "pacing": "asap"}}));
    for limited in [budget_for(100), daily] {
        let server = serve(&[limited, campaign("runner-up", 1.0, json!({}))], &[]);
        let day = || server.call("campaigns/spend", json!(["c"]))["day"].clone();
        let first_day = day();
        let bids: usize = std::thread::scope(|scope| {
            let count = || {
                (0..40)
                    .map(|_| server.winner(json!({})))
                    .inspect(|id| assert_ne!(id, ""))
                    .filter(|id| id == "c")
                    .count()
            };
            [(); 8].map(|()| scope.spawn(count)).map(|thread| thread.join().unwrap()).iter().sum()
        });
        assert!(bids == 100 || day() != first_day, "{bids} bids");
    }
}

#[test]
fn a_loss_and_a_low_clearing_price_give_money_back() {
    let server = serve(&[budget_for(3)], &[]);
    let bids = all_bids(&server);
    assert_eq!((bids.len(), server.figure("c", "held_micros")), (3, 7500));
    assert_eq!(server.call("campaigns/spend", json!(["c"]))["state"], "spent");
    (0..2).for_each(|_| assert_eq!(server.notify(&bids[0], "lurl", ""), 204));
    assert_eq!(server.figure("c", "held_micros"), 5000);
    assert_eq!(all_bids(&server).len(), 1);
    bids[1..].iter().for_each(|bid| assert_eq!(server.notify(bid, "nurl", "1.25"), 204));
    assert_eq!(server.figure("c", "held_micros"), 2500);
    assert_eq!(all_bids(&server).len(), 1);
}

#[test]
fn money_that_no_notice_claims_comes_back_after_the_window() {
    let server = serve(&[budget_for(1)], &["--notice-window=1"]);
    server.bid(json!({})).unwrap();
    wait_until("the hold to lapse", || server.figure("c", "held_micros") == 0);
    wait_for("another bid", || server.bid(json!({})));
}

#[test]
fn an_idle_instance_does_not_keep_a_small_budget_from_a_busy_one() {
    let redis = Redis::start();
    let [idle, busy] = [(); 2].map(|()| serve(&[budget_for(50)], &["--redis", &redis.url(), SECRET]));
    idle.bid(json!({})).unwrap();
    let mut bids = 1;
    wait_until("the whole budget to be bid", || {
        bids += all_bids(&busy).len();
        bids >= 50
    });
    assert_eq!((bids, idle.figure("c", "held_micros")), (50, 125_000));
}

#[test]
fn bids_in_flight_still_count_after_kill_9_of_the_server_and_a_loss_of_its_redis() {
    let mut redis = Redis::start();
    let mut server = serve(&[budget_for(3)], &["--redis", &redis.url()]);
    let bids = all_bids(&server);
    server.notify(&bids[0], "nurl", "2.5");
    server.process.kill();
    redis.restart();
    server.restart();
    assert_eq!([server.figure("c", "spent_micros"), server.figure("c", "held_micros")], [2500, 5000]);
    assert_eq!(all_bids(&server).len(), 0);
}

#[test]
fn a_stop_in_good_order_gives_back_what_was_not_bid() {
    let mut server = serve(&[budget_for(10_000)], &[]);
    server.bid(json!({})).unwrap();
    server.process.signal("TERM");
    assert!(server.process.wait().success());
    server.restart();
    assert_eq!(server.figure("c", "held_micros"), 2500);
    assert_eq!(server.call("campaigns/report", json!([]))["total"]["bids"], 1);
}

#[test]
fn a_budget_lowered_on_one_instance_binds_the_others_until_it_is_raised() {
    let redis = Redis::start();
    let [reloaded, other] = [(); 2].map(|()| serve(&[budget_for(1_000_000)], &["--redis", &redis.url(), SECRET]));
    other.bid(json!({})).unwrap();
    reloaded.rewrite(&[budget_for(1)]);
    assert_eq!(reloaded.call("campaigns/reload", json!([])), json!({"campaigns": 1}));
    assert!(reloaded.bid(json!({})).is_none());
    // Each figure takes a round, and the first brings the news.
    other.figure("c", "held_micros");
    assert!(other.bid(json!({})).is_none());

    redis.cli(&["FLUSHALL"]);
    assert_eq!([&reloaded, &other].map(|server| server.figure("c", "spent_micros")), [0, 0]);
    other.wait_until_ready();
    assert!(other.bid(json!({})).is_none());
    reloaded.rewrite(&[budget_for(1_000_000)]);
    reloaded.process.signal("HUP");
    wait_for("a bid", || other.bid(json!({})));
}

#[test]
fn a_pause_binds_every_instance_and_outlives_restarts_and_a_loss_of_redis() {
    let redis = Redis::start();
    let [mut first, second] = [(); 2].map(|()| serve(&[budget_for(1_000_000)], &["--redis", &redis.url(), SECRET]));
    assert_eq!([first.winner(json!({})), second.winner(json!({}))], ["c"; 2]);
    first.call("campaigns/pause", json!(["c"]));
    second.figure("c", "held_micros");
    assert_eq!([first.winner(json!({})), second.winner(json!({})), second.winner(json!({"test": 1}))], [""; 3]);

    redis.cli(&["FLUSHALL"]);
    first.restart();
    first.wait_until_ready();
    assert_eq!(first.winner(json!({})), "");
    assert_eq!(first.call("campaigns/spend", json!(["c"]))["state"], "paused");
    second.wait_until_ready();
    second.call("campaigns/resume", json!(["c"]));
    wait_for("a bid", || first.bid(json!({})));
}

#[test]
fn bid_by_bid_a_budget_buys_exactly_what_it_can_afford_however_many_are_lost() {
    let server = serve(&[budget_for(20)], &[]);
    for turn in 0..60 {
        let bid = server.bid(json!({})).unwrap_or_else(|| panic!("bid {turn} was refused"));
        assert_eq!(server.notify(&bid, if turn % 3 == 2 { "nurl" } else { "lurl" }, "2.5"), 204);
        assert_eq!(server.figure("c", "spent_micros"), (turn + 1) / 3 * 2500);
    }
    assert_eq!((server.bid(json!({})), server.figure("c", "held_micros")), (None, 0));
}

#[test]
fn without_postgresql_one_instance_carries_on_when_the_other_is_killed() {
    let redis = Redis::start();
    let [mut killed, survivor] = [(); 2].map(|()| serve(&[budget_for(4)], &["--redis", &redis.url(), SECRET]));
    let [won, in_flight] = [(); 2].map(|()| wait_for("a bid", || killed.bid(json!({}))));
    killed.notify(&won, "nurl", "2.5");
    killed.figure("c", "spent_micros");
    killed.process.kill();
    [&won, &in_flight].iter().for_each(|bid| assert_eq!(survivor.notify(bid, "burl", "2.5"), 204));
    assert_eq!(survivor.figure("c", "spent_micros"), 5000);
    // The other may have taken one bid's money with it, until its window ends.
    assert!((1..=2).contains(&all_bids(&survivor).len()));
}
