//! Days of traffic against one instance, a round each second.

use std::mem::take;
use std::sync::Arc;
use std::time::{Duration, Instant};

use fastrand::Rng;
use serde_json::{Value, json};

use super::transact;
use crate::bidder::budget::*;
use crate::bidder::campaigns::Book;

const DAY_S: i64 = 86_400;
const MIDNIGHT_MS: i64 = 20_000 * DAY_S * 1000;
const PRICE: Nanos = Nanos(1_000_000);
/// The daily budget, in impressions.
const WINS: i64 = 1000;

struct Day {
    target: Value,
    first_second: i64,
    last_second: i64,
    requests_per_second: u32,
    win_rate: fn(i64) -> f64,
    win_within_s: Option<u32>,
    losses_are_final: bool,
}

impl Default for Day {
    fn default() -> Self {
        Self {
            target: json!({}),
            first_second: 0,
            last_second: DAY_S,
            requests_per_second: 10,
            win_rate: |_| 0.01,
            win_within_s: None,
            losses_are_final: false,
        }
    }
}

impl Day {
    /// The share of the budget that is spent after each second.
    fn run(&self) -> Vec<f64> {
        let creative = json!({"id": "a", "banner": {"w": 1, "h": 1}, "adm": "<b>Ad</b>"});
        let budget = json!({"daily": WINS as f64 / 1000.0, "pacing": "even"});
        let campaign = json!({
            "id": "c", "adomain": ["a.example"], "cpm": 1, "budget": budget, "target": self.target, "creatives": [creative],
        });
        let book = Book::parse(json!({"campaigns": [campaign]}).to_string().as_bytes()).unwrap();
        let campaign = &book.campaigns()[0];
        let terms = Terms { route: Route(1), window_s: 300, win_within_s: self.win_within_s };
        let allowance = Arc::new(Allowance::new("c"));
        let mut leaseholder = Leaseholder::new(LeaseId(0));
        let mut ledger = State::default();
        let mut random = Rng::with_seed(1);
        let mut wanted = Vec::new();
        let mut wins = 0;
        let mut spent = Vec::new();
        let start = Instant::now();

        for second in self.first_second..self.last_second {
            let elapsed = Duration::from_secs(second as u64);
            let now = Moment { steady: start + elapsed, unix: UnixMs(MIDNIGHT_MS) + elapsed };
            let just_before = now.steady - Duration::from_millis(500);
            let mut notices = Vec::new();
            let mut losses = Vec::new();
            let is_targeted = campaign.biddable_ms(now.unix.0, now.unix.0 + 1000) > 0;
            for _ in 0..if is_targeted { self.requests_per_second } else { 0 } {
                let (draw, urgency) = allowance.draw(terms, PRICE, just_before, now.steady);
                wanted.extend(urgency.map(|_| Wanted::new(&allowance, terms)));
                let Draw::Drawn(ticket) = draw else { break };
                if random.f64() < (self.win_rate)(second) {
                    notices.push(win(ticket));
                } else if self.losses_are_final {
                    losses.push(Loss {
                        bid: ticket.bid,
                        exchange: String::new(),
                        drawn: PRICE,
                        is_final: true,
                        is_by_url: true,
                    });
                }
            }
            wins += notices.len();
            spent.push(wins as f64 / WINS as f64);
            if wanted.is_empty() && notices.is_empty() && losses.is_empty() {
                continue;
            }
            let begun = leaseholder.begin(take(&mut wanted), |_| Some(Plan::of(campaign, now.unix)), now.steady);
            let round = Round { tick: Some(LedgerTime::default() + elapsed), notices, losses, ..begun };
            let outcome = transact(&mut ledger, &round);
            leaseholder.finish(&round, &outcome, now, now.steady);
        }
        spent
    }
}

fn win(ticket: Ticket) -> Notice {
    Notice {
        bid: ticket.bid,
        kind: Kind::Win,
        campaign: "c".into(),
        day: ticket.day,
        exchange: String::new(),
        drawn: PRICE,
        charge: Charge { cost: PRICE, is_charged: true, is_estimated: false, is_above_bid: false, is_late: false },
        delay_ms: 0,
        is_imported: false,
    }
}

#[track_caller]
fn assert_even(spent: &[f64], least: f64, furthest: f64) {
    let delivered = spent[spent.len() - 1];
    let line = |second: usize| second as f64 / spent.len() as f64;
    let off = spent.iter().enumerate().map(|(second, spent)| (spent - line(second)).abs()).fold(0.0, f64::max);
    println!("delivered {:.1}%, at most {:.1}% from the line", delivered * 100.0, off * 100.0);
    assert!((least..=1.0).contains(&delivered) && off <= furthest, "delivered {delivered}, {off} from the line");
}

#[test]
fn at_one_win_in_a_hundred_win_within_delivers_the_day() {
    assert_even(&Day { win_within_s: Some(10), ..Day::default() }.run(), 0.98, 0.04);
}

#[test]
fn at_one_win_in_a_hundred_final_losses_deliver_the_day() {
    assert_even(&Day { losses_are_final: true, ..Day::default() }.run(), 0.98, 0.04);
}

#[test]
fn with_no_promise_from_the_exchange_delivery_nears_the_ceiling() {
    let ceiling = 1.0 - 0.99f64.powf(DAY_S as f64 / 300.0);
    assert_even(&Day::default().run(), 0.9 * ceiling, 0.16);
}

#[test]
fn a_campaign_for_some_hours_spends_its_day_in_those_hours() {
    let day = Day { target: json!({"hour": [6, 7, 8]}), win_rate: |_| 0.8, last_second: 9 * 3600, ..Day::default() };
    assert_even(&day.run()[6 * 3600..], 0.99, 0.02);
}

#[test]
fn a_campaign_that_begins_in_the_evening_spreads_its_day_over_the_evening() {
    assert_even(&Day { first_second: 18 * 3600, win_rate: |_| 1.0, ..Day::default() }.run(), 0.99, 0.01);
}

#[test]
fn a_jump_in_the_win_rate_is_no_burst() {
    let win_rate = |second| if second < 7200 { 0.01 } else { 1.0 };
    let spent = Day { win_rate, last_second: 7500, ..Day::default() }.run();
    // Without the jump, these five minutes would spend a third of a percent.
    assert!(spent[7499] - spent[7199] < 0.03, "{} to {}", spent[7199], spent[7499]);
}
