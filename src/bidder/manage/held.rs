//! Advice for a campaign whose money is all leased: what it stands to leave unspent, and what would free money sooner.

use serde_json::{Value, json};

use super::accounts::Standing;
use crate::bidder::Bidder;
use crate::bidder::budget::{Evidence, Nanos};
use crate::bidder::campaigns::{Book, Campaign};
use crate::bidder::ledger::Head;

/// Fewer notices than this say little about an exchange.
const ENOUGH_NOTICES: i64 = 100;

impl Bidder {
    pub(super) fn describe_held(&self, book: &Book, campaign: &Campaign, standing: &Standing, head: &Head) -> Value {
        let now_ms = self.0.ledger.now().unix.0;
        let window_s = self.0.config.window_s();
        let mut advice = Vec::new();
        for (name, route) in &self.0.routes {
            let key = if name.is_empty() { "default" } else { name };
            if !head.proven.contains(route) {
                advice.push(format!(
                    "No notice has come from `{key}` through {}, so the money of its bids stays held. Check --public-url, \
                     or if those bids did lose, call ledger/release.",
                    self.0.config.notice_base.as_str()
                ));
            } else if let Some(evidence) = head.evidence.get(name) {
                advice.extend(justified_lines(book, name, key, evidence, window_s));
            }
        }

        // Each time that the money comes back, the share of it that wins is spent.
        let silence_s = |(name, _): &(String, _)| book.exchange(name).win_within().unwrap_or(window_s).min(window_s);
        let turn_s = self.0.routes.iter().map(silence_s).max().unwrap_or(window_s);
        let midnight_ms = standing.plan.daily.budget.map(|_| campaign.zone().day_bounds(standing.plan.day).end);
        let turns =
            midnight_ms.or(campaign.end_ms()).map(|end| campaign.biddable_ms(now_ms, end) / 1000 / i64::from(turn_s));
        let kept = 1.0 - standing.total.pace.share(campaign.cpm_micros().into());
        let unspent = standing.plan.unspent(&standing.total, &standing.today);
        let shortfall = turns.map(|turns| Nanos((unspent.as_f64() * kept.powf(turns as f64)) as i128).micros());
        json!({"shortfall_micros": shortfall, "advice": advice})
    }
}

fn justified_lines(book: &Book, name: &str, key: &str, evidence: &Evidence, window_s: u32) -> Vec<String> {
    let Evidence { wins, slowest_first_notice_ms, losses, wins_after_loss } = *evidence;
    let profile = book.exchange(name);
    let mut lines = Vec::new();
    let within_s = (slowest_first_notice_ms * 2 / 1000 + 1).max(10);
    if wins >= ENOUGH_NOTICES && within_s < profile.win_within().unwrap_or(window_s).into() {
        lines.push(format!(
            "The slowest first notice of {wins} wins from `{key}` took {slowest_first_notice_ms} ms. If the exchange \
             promises a notice for every win, set \"exchanges\": {{\"{key}\": {{\"win_within\": {within_s}}}}}."
        ));
    }
    if losses >= ENOUGH_NOTICES && wins_after_loss == 0 && !profile.losses_are_final() {
        lines.push(format!(
            "No win followed any of {losses} losses from `{key}`. If the exchange promises that, set \"exchanges\": \
             {{\"{key}\": {{\"losses\": \"final\"}}}}."
        ));
    }
    lines
}
