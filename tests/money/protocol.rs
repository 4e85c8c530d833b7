//! Single rules of the protocol, each played out step by step.

use std::sync::atomic::Ordering::Relaxed;

use bidloop::bidder::campaigns::Book;
use bidloop::bidder::money::Kind;
use serde_json::json;

use crate::campaign;
use crate::support::postgres::Postgres;
use crate::world::{DAY_MS, Instance, Machine, NEW_YEAR_MS, World};

fn two_instances(campaigns: &[serde_json::Value], database: Option<String>) -> (World, [Machine; 2], [Instance; 2]) {
    let world = World::new(crate::file(campaigns), 20, NEW_YEAR_MS);
    let machines = [(); 2].map(|()| Machine::new(0, database.clone()));
    let mut instances = machines.each_ref().map(|machine| world.boot(machine));
    world.calm(&mut instances);
    (world, machines, instances)
}

#[test]
fn a_win_that_waits_in_one_journal_is_not_spent_again_by_another_instance() {
    let (world, _machines, [mut first, mut second]) =
        two_instances(&[campaign("one", 2.5, json!({"budget": {"total": 0.0025}}))], None);
    let bid = first.bid("one", 2_500_000).unwrap();
    world.pass(15_000);
    first.syncer.round();
    first.settle([(bid, Kind::Win, 2_500_000)]);
    for _ in 0..19 {
        world.pass(1000);
        second.work();
        assert!(second.bid("one", 2_500_000).is_none());
    }
}

#[test]
fn a_dropped_instance_stops_holding_money_and_its_forwarded_wins_are_found() {
    let postgres = Postgres::start();
    let (world, _machines, [mut first, second]) =
        two_instances(&[campaign("two", 2.5, json!({"budget": {"total": 0.005}}))], Some(postgres.url()));
    let (won, _lost) = (first.bid("two", 2_500_000).unwrap(), first.bid("two", 2_500_000).unwrap());
    first.settle([(won, Kind::Win, 2_500_000)]);
    crate::support::wait_until("the win to be forwarded", || postgres.sql("SELECT count(*) FROM notices") == "1");
    let mut survivors = [second];
    (0..60).for_each(|_| world.calm(&mut survivors));
    assert_eq!(survivors[0].account("two").spent_nanos(), 2_500_000);
    assert_eq!([(); 2].map(|()| survivors[0].bid("two", 2_500_000).is_some()), [true, false]);
}

#[test]
fn after_a_loss_of_redis_bidding_waits_for_an_instance_that_is_down() {
    let (world, machines, [mut first, mut second]) =
        two_instances(&[campaign("one", 2.5, json!({"budget": {"total": 0.0025}}))], None);
    first.bid("one", 2_500_000).unwrap();
    drop(first);
    world.flush();
    for _ in 0..10 {
        second.work();
        assert!(second.treasury.obstacle().is_some());
        world.pass(1000);
    }
    let mut instances = [world.boot(&machines[0]), second];
    world.calm(&mut instances);
    assert!(instances[1].bid("one", 2_500_000).is_none(), "the first bid may still be won");
}

#[test]
fn an_instance_that_left_in_good_order_is_not_waited_for() {
    let (world, _machines, [first, mut second]) = two_instances(&[campaign("c", 2.5, json!({}))], None);
    first.syncer.leave();
    second.bid("c", 2_500_000).unwrap();
    world.flush();
    let start_ms = world.now_ms();
    world.calm(&mut [second]);
    assert!(world.now_ms() - start_ms < 2000);
}

#[test]
fn a_copied_data_folder_is_noticed() {
    let (world, machines, [mut first, _second]) = two_instances(&[campaign("c", 2.5, json!({}))], None);
    world.boot(&machines[0]).work();
    first.work();
    assert!(first.treasury.obstacle().unwrap().text().contains("copy of this data folder"));
}

#[test]
fn a_large_budget_is_spent_to_the_nano() {
    let price = 9_999_999_999_999;
    let (world, _machines, mut instances) =
        two_instances(&[campaign("yen", 10_000_000.0, json!({"budget": {"total": 1_000_000_000}}))], None);
    let bids = Vec::from_iter(std::iter::from_fn(|| instances[0].bid("yen", price)));
    assert_eq!(bids.len(), 100_000);
    // Enough for the sum to be far past 2^53.
    instances[1].settle(bids[..3001].iter().map(|bid| (*bid, Kind::Bill, price)));
    for _ in 0..2 {
        (0..2).for_each(|_| world.calm(&mut instances));
        assert_eq!(instances[0].account("yen").spent_nanos(), 3001 * i128::from(price));
        assert!(instances[0].bid("yen", price).is_none());
        world.flush();
    }
}

#[test]
fn the_largest_budget_is_not_passed_by_a_micro() {
    let (world, _machines, mut instances) =
        two_instances(&[campaign("c", 2.5, json!({"budget": {"total": 1_000_000_000_000i64}}))], None);
    // No campaign may bid this much, but the ledger takes it: all of the budget but 5,000 micros.
    let mut bids = [(); 200].map(|()| instances[0].bid("c", 2_500_000).unwrap());
    instances[0].settle(bids.map(|bid| (bid, Kind::Loss, 0)));
    bids.iter_mut().for_each(|bid| bid.nanos = 5_000_000_000_000_000_000);
    world.pass(60_000);
    (0..2).for_each(|_| world.calm(&mut instances));
    instances[0].settle(bids.map(|bid| (bid, Kind::Bill, bid.nanos - 25_000)));
    world.pass(2 * DAY_MS);
    // Only once they are folded are they summed without Lua's doubles.
    for _ in 0..3 {
        world.pass(1_000_000);
        world.calm(&mut instances);
    }
    world.flush();
    world.calm(&mut instances);
    assert_eq!(instances[1].account("c").spent_nanos(), 10i128.pow(21) - 5_000_000);
    let mut bid = |nanos| instances[1].bid("c", nanos).is_some();
    assert_eq!([2_500_000, 2_501_000, 2_500_000, 1000].map(&mut bid), [true, false, true, false]);
}

#[test]
fn a_hold_lasts_for_many_seconds_while_the_budget_is_ample() {
    let world =
        World::new(crate::file(&[campaign("c", 2.5, json!({"budget": {"total": 1_000_000}}))]), 300, NEW_YEAR_MS);
    let machine = Machine::new(0, None);
    let mut instances = [world.boot(&machine)];
    world.calm(&mut instances);
    // A minute at 52 bids a second.
    for _ in 0..240 {
        instances[0].syncer.round();
        assert!((0..13).all(|_| instances[0].bid("c", 2_500_000).is_some()));
        world.pass(250);
    }
    assert!(world.size_of("holds") <= 7, "{} holds", world.size_of("holds"));
}

#[test]
fn notices_past_what_memory_keeps_for_redis_are_read_back_from_the_ledger() {
    let (world, _machines, mut instances) = two_instances(&[campaign("c", 2.5, json!({}))], None);
    let [first, last] = [(); 2].map(|()| instances[0].bid("c", 2_500_000).unwrap());
    instances[0].settle([(first, Kind::Win, 1_000_000)]);
    (0..100).for_each(|_| instances[0].settle([(last, Kind::Win, 2_000_000); 1001]));
    (0..2).for_each(|_| world.calm(&mut instances));
    assert_eq!(instances[1].account("c").spent_nanos(), 3_000_000);
}

#[test]
fn retention_deletes_old_notices_and_the_budget_still_knows_them() {
    // Retention goes by the real clock, so this is long ago.
    let world = World::new(crate::file(&[campaign("c", 2.5, json!({}))]), 20, 18_000 * DAY_MS);
    let mut machine = Machine::new(0, None);
    for pause_ms in [DAY_MS, 60_000] {
        let mut instances = [world.boot(&machine)];
        world.calm(&mut instances);
        let bid = instances[0].bid("c", 2_500_000).unwrap();
        instances[0].settle([(bid, Kind::Bill, 1_000_000)]);
        for _ in 0..3 {
            world.pass(pause_ms);
            world.calm(&mut instances);
        }
    }
    machine = machine.with_retention();
    let mut instances = [world.boot(&machine)];
    world.calm(&mut instances);
    crate::support::wait_until("the folded notice to be deleted", || machine.count("notices") == 1);
    world.flush();
    world.calm(&mut instances);
    assert_eq!(instances[0].account("c").spent_nanos(), 2_000_000);
}

#[test]
fn the_loss_of_any_one_key_is_noticed_and_mended() {
    let (world, _machines, mut instances) = two_instances(&[campaign("c", 2.5, json!({}))], None);
    let bid = instances[0].bid("c", 2_500_000).unwrap();
    instances[1].settle([(bid, Kind::Win, 1_000_000)]);
    instances[1].work();
    for key in world.redis.cli(&["KEYS", "*"]).lines() {
        world.redis.cli(&["DEL", key]);
        world.calm(&mut instances);
        assert_eq!(instances[0].account("c").spent_nanos(), 1_000_000, "{key}");
    }
}

#[test]
fn a_resume_in_one_ledger_undoes_a_pause_in_another_whichever_is_replayed_first() {
    let (world, _machines, mut instances) = two_instances(&[campaign("c", 2.5, json!({}))], None);
    for (index, paused) in [(0, true), (1, false)] {
        instances[index].treasury.pause("c", paused).wait().unwrap();
        world.calm(&mut instances);
    }
    for _ in 0..2 {
        world.flush();
        (0..2).for_each(|_| instances[0].work());
        world.calm(&mut instances);
        assert!(instances.iter_mut().all(|instance| instance.bid("c", 2_500_000).is_some()));
        instances.reverse();
    }
}

#[test]
fn a_lowered_budget_outlives_a_restart_of_its_instance_and_a_loss_of_redis() {
    let postgres = Postgres::start();
    for database in [None, Some(postgres.url())] {
        let (world, machines, [mut first, second]) = two_instances(&[campaign("c", 2.5, json!({}))], database);
        for total in [0.005, 0.0025] {
            let lowered = crate::file(&[campaign("c", 2.5, json!({"budget": {"total": total}}))]);
            first.treasury.replace_book(Book::parse(lowered.as_bytes()).unwrap()).unwrap();
            first.work();
            world.pass(1000);
        }
        let mut instances = [world.boot(&machines[0]), second];
        world.flush();
        world.calm(&mut instances);
        assert_eq!([(); 2].map(|()| instances[1].bid("c", 2_500_000).is_some()), [true, false]);
    }
}

#[test]
fn holds_last_their_window_and_then_lapse_after_the_clock_of_redis_is_set_back() {
    let (world, _machines, mut instances) =
        two_instances(&[campaign("one", 2.5, json!({"budget": {"total": 0.0025}}))], None);
    world.time.redis_skew_ms.store(-7_200_000, Relaxed);
    let bid = instances[0].bid("one", 2_500_000).unwrap();
    let mut bid_after_a_second = || {
        world.pass(1000);
        world.calm(&mut instances);
        instances[1].bid("one", 2_500_000)
    };
    assert!((0..13).all(|_| bid_after_a_second().is_none()));
    assert!((0..40).any(|_| bid_after_a_second().is_some()));
    instances[0].settle([(bid, Kind::Win, 1_000_000)]);
    world.calm(&mut instances);
    assert_eq!(instances[1].account("one").spent_nanos(), 1_000_000);
}

#[test]
fn a_flight_without_a_start_keeps_its_pace_through_a_loss_of_redis() {
    // Ten bids a minute.
    let end = bidloop::text::time::format_rfc3339(NEW_YEAR_MS + 6_000_000);
    let (world, _machines, mut instances) =
        two_instances(&[campaign("c", 2.5, json!({"budget": {"total": 2.5}, "end": end}))], None);
    let mut wins_in_two_minutes = || {
        let wins = (0..12).map(|_| {
            world.pass(10_000);
            world.calm(&mut instances);
            let bids = Vec::from_iter(std::iter::from_fn(|| instances[0].bid("c", 2_500_000)));
            instances[0].settle(bids.iter().map(|bid| (*bid, Kind::Win, 2_500_000)));
            bids.len()
        });
        wins.sum::<usize>()
    };
    let before = wins_in_two_minutes();
    world.flush();
    let after = wins_in_two_minutes();
    assert!([before, after].iter().all(|wins| (17..=24).contains(wins)), "{before}, then {after}");
}
