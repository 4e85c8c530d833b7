//! Budgets on running servers.

use serde_json::json;

use crate::exchange::notice_path;
use crate::support::{Redis, http, wait_for, wait_until};
use crate::{SECRET, Shared, Trading, budget_for, campaign, file_with, request, serve, serve_file};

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

#[test]
fn a_loss_frees_nothing_unless_it_is_declared_final_and_never_with_reason_0() {
    for (losses, reason) in [("advisory", "102"), ("advisory", "0"), ("final", "0")] {
        let server = serve_file(&file_with(json!({"losses": losses}), &[budget_for(3)]), &[]);
        let bids = server.all_bids();
        for bid in &bids {
            let path = notice_path(&bid["lurl"], "").replace("reason=102", &format!("reason={reason}"));
            assert_eq!(http::get(server.public, &path).status, 204);
        }
        assert_eq!((server.figure("c", "held_micros"), server.all_bids().len()), (7500, 0));
        assert_eq!(server.no_bids("held"), 2.0);
        bids.iter().for_each(|bid| assert_eq!(server.notify(bid, "burl", "2.5"), 204));
        assert_eq!(server.call("campaigns/spend", json!(["c"]))["state"], "spent");
        let wins_after_loss = &server.call("ledger/exchanges", json!([]))[""]["wins_after_loss"];
        assert_eq!(wins_after_loss, if reason == "0" { 0 } else { 3 });
    }
}

#[test]
fn with_win_within_the_silent_bids_come_back_early_and_a_win_waits_for_its_bill() {
    let profile = json!({"win_within": 1, "charge_on": "bill"});
    let server = serve_file(&file_with(profile, &[budget_for(3)]), &[]);
    let [.., won] = [(); 3].map(|()| wait_for("a bid", || server.bid(json!({"tmax": 1000}))));
    assert_eq!(server.notify(&won, "nurl", "2"), 204);
    wait_until("the silent bids to come back", || server.figure("c", "held_micros") == 2500);
    assert_eq!((server.figure("c", "spent_micros"), server.all_bids().len()), (0, 2));
    assert_eq!(server.notify(&won, "burl", "2.5"), 204);
    assert_eq!([server.figure("c", "spent_micros"), server.figure("c", "held_micros")], [2500, 5000]);
}

#[test]
fn while_no_notice_has_ever_come_money_stays_held_until_an_operator_releases_it() {
    let flags = ["--notice-window=1", "--public-url=http://127.0.0.1:1", "--bid-key=deaf=k1,heard=k2"];
    let campaigns = [budget_for(1), campaign("witness", 1.0, json!({"budget": {"total": 0.001}}))];
    let server = serve(&campaigns, &flags);
    let bid = |key: &str| {
        let reply = http::post(server.public, &format!("/bid?key={key}"), request(json!({"tmax": 1000})).to_string());
        (reply.status == 200).then(|| reply.json()["seatbid"][0]["bid"][0].clone())
    };
    assert_eq!(wait_for("a bid", || bid("k1"))["cid"], "c");
    // The witness bids later, on an exchange that is heard from. So when its money is back, the first bid's is overdue.
    server.notify(&wait_for("a bid", || bid("k2")), "lurl", "");
    wait_until("the witness's money", || server.figure("witness", "held_micros") == 0);
    let account = server.call("campaigns/spend", json!(["c"]));
    assert_eq!([&account["state"], &account["held_micros"]], [&json!("held"), &json!(2500)]);
    assert!(account["held"]["advice"][0].as_str().unwrap().contains("from `deaf` through http://127.0.0.1:1"));

    assert_eq!(server.call("ledger/release", json!([])), json!({"leases": 1}));
    wait_until("the money", || server.figure("c", "held_micros") == 0);
}

#[test]
fn a_held_campaign_gives_its_shortfall_and_the_lines_that_the_exchange_has_earned() {
    let end = "2999-01-01T00:00:00Z";
    let server = serve(&[campaign("c", 2.5, json!({"budget": {"total": 1, "pacing": "asap"}, "end": end}))], &[]);
    let mut number = 0;
    while let Some(bid) = server.bid(json!({})) {
        number += 1;
        server.notify(&bid, if number % 3 == 0 { "nurl" } else { "lurl" }, "2.5");
        // A round, so that every loss is watched.
        if number % 50 == 0 {
            server.figure("c", "held_micros");
        }
    }
    let held = &server.call("campaigns/spend", json!(["c"]))["held"];
    assert_eq!(held["shortfall_micros"], 0, "there is time enough: {held}");
    assert!(held["advice"][0].as_str().unwrap().contains(r#"{"default": {"win_within": "#), "{held}");
    assert!(held["advice"][1].as_str().unwrap().contains(r#"{"default": {"losses": "final"}}"#), "{held}");
}

#[test]
fn a_hundred_spent_campaigns_cost_a_request_one_round_and_only_the_winner_gets_a_lease() {
    let spent = |number| campaign(&format!("spent-{number}"), 5.0, json!({"budget": {"total": 0.001}}));
    let funded = [campaign("winner", 2.0, json!({})), campaign("last", 1.0, json!({}))];
    let server = serve(&Vec::from_iter((0..100).map(spent).chain(funded)), &[]);
    assert_eq!(server.winner(json!({})), "winner");
    // The end of a round that was already under way wakes the bid too.
    let waits = server.metric("bidloop_lease_waits_total");
    assert!(waits <= 2.0, "{waits} waits");
    assert_eq!(server.figure("last", "held_micros"), 0);
}

#[test]
fn a_notice_more_than_an_hour_after_its_window_is_refused() {
    // A bid of `c` in September 2020, signed with the tests' secret.
    let path = "/win?t=Al9eETcAAAAAAAAAAQAAVVNE2P0SrALWkAGgy5gBAAAAAAFhAWMBYQAA9JQh-INKlCGlGW_r&price=2";
    let server = serve(&[budget_for(1)], &[SECRET]);
    assert_eq!((http::get(server.public, path).status, server.figure("c", "spent_micros")), (410, 0));
}

#[test]
fn on_sigterm_bidding_stops_first_and_notices_are_still_taken() {
    let server = serve(&[budget_for(1000)], &["--drain-delay=3600"]);
    let bid = server.bid(json!({})).unwrap();
    server.process.signal("TERM");
    server.wait_until_unready("draining");
    assert_eq!((server.bid(json!({})), server.no_bids("draining")), (None, 1.0));
    assert_eq!((server.notify(&bid, "nurl", "2"), server.figure("c", "spent_micros")), (204, 2000));
}
