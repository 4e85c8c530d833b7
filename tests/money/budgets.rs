//! Budgets on running servers.

use serde_json::json;

use crate::support::{Redis, wait_for, wait_until};
use crate::{Shared, Trading, budget_for, campaign, file_with, serve, serve_file};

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
fn a_final_loss_gives_its_money_back_once_and_a_low_win_keeps_the_rest_for_its_bill() {
    let server = serve_file(&file_with(json!({"losses": "final"}), &[budget_for(3)]), &[]);
    let bids = server.all_bids();
    assert_eq!((bids.len(), server.figure("c", "held_micros")), (3, 7500));
    assert_eq!(server.call("campaigns/spend", json!(["c"]))["state"], "held");
    (0..2).for_each(|_| assert_eq!(server.notify(&bids[0], "lurl", ""), 204));
    assert_eq!(server.figure("c", "held_micros"), 5000);
    assert_eq!(server.all_bids().len(), 1);
    for bid in &bids[1..] {
        assert_eq!(["nurl", "lurl"].map(|url| server.notify(bid, url, "1.25")), [204; 2]);
    }
    assert_eq!([server.figure("c", "spent_micros"), server.figure("c", "held_micros")], [2500, 5000]);
    assert_eq!(server.all_bids().len(), 0);
}

#[test]
fn money_that_no_notice_claims_comes_back_after_the_window() {
    let server = serve(&[budget_for(1)], &["--notice-window=1"]);
    let bid = wait_for("a bid", || server.bid(json!({"tmax": 500})));
    server.notify(&bid, "lurl", "");
    wait_until("the lease to run out", || server.figure("c", "held_micros") == 0);
    wait_for("another bid", || server.bid(json!({})));
}

#[test]
fn an_idle_instance_does_not_keep_a_small_budget_from_a_busy_one() {
    let shared = Shared::start();
    let [idle, busy] = [(); 2].map(|()| shared.serve(&[budget_for(50)], &[]));
    idle.bid(json!({})).unwrap();
    let mut bids = 1;
    wait_until("the whole budget to be bid", || {
        bids += busy.all_bids().len();
        bids >= 50
    });
    assert_eq!((bids, idle.figure("c", "held_micros")), (50, 125_000));
}

#[test]
fn bids_in_flight_still_count_after_kill_9_of_the_server_and_a_loss_of_its_redis() {
    let mut redis = Redis::start();
    let mut server = serve(&[budget_for(3)], &["--redis", &redis.url()]);
    let bids = server.all_bids();
    server.notify(&bids[0], "nurl", "2.5");
    server.process.kill();
    redis.restart();
    server.restart();
    assert_eq!([server.figure("c", "spent_micros"), server.figure("c", "held_micros")], [2500, 5000]);
    assert_eq!(server.all_bids().len(), 0);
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
fn a_lowered_budget_binds_every_instance_even_one_that_restarts_on_the_old_file() {
    let shared = Shared::start();
    let [reloaded, mut other] = [(); 2].map(|()| shared.serve(&[budget_for(1_000_000)], &[]));
    other.bid(json!({})).unwrap();
    reloaded.rewrite(&[budget_for(1)]);
    assert_eq!(reloaded.call("campaigns/reload", json!([])), json!({"campaigns": 1}));
    assert!(reloaded.bid(json!({})).is_none());
    assert_eq!(other.figure("c", "total_budget_micros"), 2500);
    assert!(other.bid(json!({})).is_none());

    other.restart();
    other.call("campaigns/reload", json!([]));
    let newcomer = shared.serve(&[budget_for(1_000_000)], &[]);
    wait_until("the newcomer to say so", || newcomer.process.log().contains("the ledger has newer campaigns"));
    for server in [&other, &newcomer] {
        assert_eq!((server.bid(json!({})), server.figure("c", "total_budget_micros")), (None, 2500));
    }
    reloaded.rewrite(&[budget_for(1_000_000)]);
    reloaded.process.signal("HUP");
    wait_for("a bid", || other.bid(json!({})));
}

#[test]
fn a_pause_binds_every_instance_and_outlives_restarts_and_a_loss_of_redis() {
    let shared = Shared::start();
    let [mut first, second] = [(); 2].map(|()| shared.serve(&[budget_for(1_000_000)], &[]));
    assert_eq!([first.winner(json!({})), second.winner(json!({}))], ["c"; 2]);
    first.call("campaigns/pause", json!(["c"]));
    second.figure("c", "held_micros");
    assert_eq!([first.winner(json!({})), second.winner(json!({})), second.winner(json!({"test": 1}))], [""; 3]);

    shared.redis.cli(&["FLUSHALL"]);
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
    let server = serve_file(&file_with(json!({"losses": "final"}), &[budget_for(20)]), &[]);
    for turn in 0..60 {
        let bid = server.bid(json!({})).unwrap_or_else(|| panic!("bid {turn} was refused"));
        assert_eq!(server.notify(&bid, if turn % 3 == 2 { "nurl" } else { "lurl" }, "2.5"), 204);
        assert_eq!(server.figure("c", "spent_micros"), (turn + 1) / 3 * 2500);
    }
    assert_eq!((server.bid(json!({})), server.figure("c", "held_micros")), (None, 0));
}

#[test]
fn one_instance_carries_on_when_the_other_is_killed_and_redis_restarts() {
    let mut shared = Shared::start();
    let [mut killed, survivor] = [(); 2].map(|()| shared.serve(&[budget_for(4)], &[]));
    let [won, in_flight] = [(); 2].map(|()| wait_for("a bid", || killed.bid(json!({}))));
    killed.notify(&won, "nurl", "2.5");
    killed.process.kill();
    shared.redis.restart();
    [&won, &in_flight].iter().for_each(|bid| assert_eq!(survivor.notify(bid, "burl", "2.5"), 204));
    assert_eq!(survivor.figure("c", "spent_micros"), 5000);
    // The other may have taken one bid's money with it, until its window ends.
    assert!((1..=2).contains(&survivor.all_bids().len()));
}
