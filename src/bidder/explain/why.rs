//! `campaigns/why`: how one campaign, as it is now, fares on the sample of this instance's recent requests.

use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::time::{Duration, Instant};

use serde_json::{Map, Value, json};

use super::has::Has;
use super::judge::{Judge, closest};
use super::wants::wants;
use crate::bidder::auction::{Auction, Reason};
use crate::bidder::campaigns::Campaign;
use crate::bidder::openrtb::Request;
use crate::bidder::{Bidder, Error};
use crate::text::time::format_rfc3339;

/// The older requests are left out after this long.
const TIME_LIMIT: Duration = Duration::from_secs(5);
const MAX_VALUES: usize = 5;
const MAX_RIVALS: usize = 10;

/// How often each of some texts has come up.
type Counts = BTreeMap<String, usize>;

/// Each request counts once, for the market where the campaign came closest.
#[derive(Default)]
struct Tally {
    sampled: usize,
    oldest: Option<Instant>,
    would_bid: usize,
    reasons: BTreeMap<Reason, usize>,
    values: BTreeMap<Reason, Counts>,
    rivals: Counts,
}

impl Bidder {
    /// What keeps a campaign from bidding on recent requests, and whether it is on course for its budget. It blocks.
    pub fn why(&self, id: &str) -> Result<Value, Error> {
        let snapshot = self.0.ledger.current_snapshot(false);
        let book = &snapshot.book;
        let campaign = book.campaign(id);
        let campaign = campaign.ok_or_else(|| Error::no_campaign(id, book.campaigns().iter().map(Campaign::id)))?;
        let now = self.0.ledger.now();

        let mut judge = Judge::new(self, &snapshot, &[campaign]);
        let mut tally = Tally::default();
        for sampled in self.0.sample.read(now.steady) {
            if tally.sampled > 0 && now.steady.elapsed() > TIME_LIMIT {
                break;
            }
            let Ok(request) = Request::parse(&sampled.body) else { continue };
            let (exchange, _) = &self.0.routes[sampled.key];
            let mut auction = Auction::for_exchange(exchange, book, &request, &self.0.config.notice_base, now.unix.0);
            let rulings = judge.rule_on_one(&mut auction, campaign);
            let Some(ruling) = closest(&rulings) else { continue };
            tally.sampled += 1;
            tally.oldest = Some(sampled.received);
            let Err(reason) = ruling.outcome else {
                tally.would_bid += 1;
                continue;
            };
            *tally.reasons.entry(reason).or_default() += 1;
            let mut value =
                Has::new(&request, exchange, now.unix.0).value(campaign, reason, ruling.imp, ruling.on_deals);
            if let Some(rival) = ruling.rival {
                let rival = book.campaigns()[rival].id();
                *tally.rivals.entry(rival.into()).or_default() += 1;
                value = Some(rival.into());
            }
            if let Some(value) = value {
                *tally.values.entry(reason).or_default().entry(value).or_default() += 1;
            }
        }

        let text = book.parts().campaigns.iter().find(|text| text.id == id).map_or("{}", |text| &text.json);
        let mut reasons = Map::new();
        let mut details = Vec::new();
        for (&reason, count) in commonest(&tally.reasons) {
            reasons.insert(reason.name().into(), count.into());
            let values = tally.values.get(&reason).map(commonest).unwrap_or_default().into_iter().take(MAX_VALUES);
            details.push(json!({
                "reason": reason.name(), "count": count, "meaning": reason.meaning(),
                "wants": wants(book, campaign, text, reason),
                "has": Value::from_iter(values.map(|(value, count)| json!({"value": value, "count": count}))),
            }));
        }
        let rivals = commonest(&tally.rivals).into_iter().take(MAX_RIVALS);
        let since_ms = tally.oldest.map(|oldest| now.unix.0 - (now.steady - oldest).as_millis() as i64);
        Ok(json!({
            "id": id,
            "state": self.spend(id).map_or("unknown".into(), |mut spend| spend["state"].take()),
            "currency": book.currency().as_str(),
            "sampled": tally.sampled,
            "since": since_ms.map(format_rfc3339),
            "would_bid": tally.would_bid,
            "reasons": reasons,
            "details": details,
            "rivals": Value::from_iter(rivals.map(|(rival, count)| json!({"campaign": rival, "count": count}))),
            "delivery": self.delivery(campaign, snapshot.is_paused(campaign)),
        }))
    }
}

fn commonest<K>(counts: &BTreeMap<K, usize>) -> Vec<(&K, usize)> {
    let mut ranked = Vec::from_iter(counts.iter().map(|(key, count)| (key, *count)));
    ranked.sort_by_key(|(_, count)| Reverse(*count));
    ranked
}
