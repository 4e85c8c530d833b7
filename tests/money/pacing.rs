//! Whole days of even pacing, a few minutes at a step. With `--nocapture` they print what was delivered.

use bidloop::bidder::money::Kind;
use bidloop::text::time::format_rfc3339;
use fastrand::Rng;
use serde_json::{Value, json};

use crate::world::{DAY_MS, Machine, NEW_YEAR_MS, World};
use crate::{campaign, file};

const STEP_MS: i64 = 160_000;
const PRICE: i64 = 2_000_000;
const BUDGET: i64 = 600_000_000;

struct Delivery {
    /// As shares of the budget.
    spent: f64,
    furthest_from_line: f64,
}

/// Traffic swells and ebbs, and could spend the budget two to six times over.
fn deliver(terms: Value, span_ms: i64, win_rate: f64, has_loss_notices: bool) -> Delivery {
    let world = World::new(file(&[campaign("even", 2.0, terms)]), 300, NEW_YEAR_MS - 2000);
    let (machine, mut random) = (Machine::new(0, None), Rng::with_seed(7));
    let mut instances = [world.boot(&machine)];
    world.calm(&mut instances);
    world.pass(NEW_YEAR_MS - world.now_ms() + STEP_MS / 2);
    let ([instance], steps) = (&mut instances, span_ms / STEP_MS);
    let bids_needed = BUDGET as f64 / (0.75 * PRICE as f64) / win_rate / steps as f64;
    let (mut spent, mut furthest_from_line) = (0, 0.0f64);
    for step in 0..steps {
        let share_of_time = (step as f64 + 0.5) / steps as f64;
        let requests = bids_needed * (4.0 + 2.0 * (share_of_time * std::f64::consts::TAU).sin());
        let mut requests = requests.ceil() as usize;
        while requests > 0 {
            instance.syncer.round();
            let bids = Vec::from_iter((0..requests).map_while(|_| instance.bid("even", PRICE)));
            // Notices are prompt, so what they give back can be bid again within the step.
            requests = if bids.is_empty() { 0 } else { requests - bids.len() };
            instance.settle(bids.into_iter().filter_map(|bid| {
                let (is_won, price) = (random.f64() < win_rate, random.i64(PRICE / 2..=PRICE));
                spent += if is_won { price } else { 0 };
                (is_won || has_loss_notices).then_some((bid, if is_won { Kind::Win } else { Kind::Loss }, price))
            }));
        }
        furthest_from_line = furthest_from_line.max((spent as f64 / BUDGET as f64 - share_of_time).abs());
        world.pass(STEP_MS);
    }
    let spent = spent as f64 / BUDGET as f64;
    println!(
        "win rate {win_rate}, loss notices {has_loss_notices}: {spent:.3} spent, {furthest_from_line:.3} off the line"
    );
    assert!(spent <= 1.0);
    Delivery { spent, furthest_from_line }
}

fn a_day(win_rate: f64, has_loss_notices: bool) -> Delivery {
    deliver(json!({"budget": {"daily": BUDGET as f64 / 1e9}}), DAY_MS, win_rate, has_loss_notices)
}

#[track_caller]
fn assert_even(delivery: Delivery) {
    assert!(delivery.furthest_from_line <= 0.05 && delivery.spent >= 0.99);
}

#[test]
fn a_day_at_two_percent_wins_stays_within_five_percent_of_the_line() {
    assert_even(a_day(0.02, true));
}

#[test]
fn a_day_at_fifty_percent_wins_stays_within_five_percent_of_the_line() {
    assert_even(a_day(0.5, true));
}

#[test]
fn without_loss_notices_most_of_a_day_is_still_delivered() {
    assert!(a_day(0.02, false).spent >= 0.85);
    assert_even(a_day(0.5, false));
}

#[test]
fn a_flight_is_spread_until_its_end_across_midnight_and_without_a_start() {
    let flight =
        |span_ms| json!({"budget": {"total": BUDGET as f64 / 1e9}, "end": format_rfc3339(NEW_YEAR_MS + span_ms)});
    for span_ms in [DAY_MS / 3, DAY_MS * 7 / 6] {
        assert_even(deliver(flight(span_ms), span_ms, 0.5, true));
    }
}
