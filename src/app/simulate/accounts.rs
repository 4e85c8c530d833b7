//! What each campaign owes by the exchange's count, and what the server has booked for it meanwhile.

use std::collections::BTreeMap;
use std::sync::{Mutex, MutexGuard};

use crate::bidder::openrtb::Currency;
use serde::{Deserialize, Serialize};

use super::client::{Client, Endpoint};
use super::offer::Offer;
use crate::app::Result;

const SPEND: &str = "/campaigns/spend.json";

#[derive(Clone, Copy, Default, Deserialize, Serialize)]
pub struct Spend {
    pub wins: i64,
    /// The wins that were billed.
    pub impressions: i64,
    pub spent_micros: i64,
}

/// One campaign's account.
#[derive(Default, Serialize)]
pub struct Line {
    /// The wins that the server was told of.
    pub exchange: Spend,
    /// What the server's own figures have grown by.
    pub server: Spend,
    /// Wins whose billable notices were all lost. The exchange would invoice them, and the server cannot know.
    pub unnotified: i64,
    /// Wins in another currency. Without the rate we cannot add them up, so then only the counts are compared.
    pub foreign: i64,
    #[serde(skip)]
    owed_nanos: i64,
    #[serde(skip)]
    opening: Spend,
}

impl Line {
    pub fn agrees(&self) -> bool {
        // The server rounds its opening and closing figures to whole micros.
        let same_money = self.server.spent_micros.saturating_mul(1000).abs_diff(self.owed_nanos) < 1000;
        let same_counts =
            (self.server.wins, self.server.impressions) == (self.exchange.wins, self.exchange.impressions);
        same_counts && (same_money || self.foreign > 0)
    }
}

/// A bid that won. Its request and its bid are at hand, for keeping accounts by anything that they state.
pub struct Sale<'a> {
    pub offer: &'a Offer<'a>,
    /// What it costs if it is shown, in the response's currency.
    pub nanos: i64,
    pub is_shown: bool,
    /// Whether the win notice alone tells the bidder to pay.
    pub is_win_billable: bool,
    pub is_win_sent: bool,
    pub is_bill_sent: bool,
}

impl Sale<'_> {
    /// Whether the server has been told to pay.
    pub fn is_charged(&self) -> bool {
        self.is_bill_sent || self.is_win_sent && self.is_win_billable
    }
}

pub struct Accounts {
    currency: Currency,
    books: Mutex<Books>,
}

struct Books {
    server: Client,
    lines: BTreeMap<String, Line>,
}

impl Accounts {
    pub fn new(private: Endpoint, currency: Currency) -> Self {
        Self { currency, books: Mutex::new(Books { server: Client::new(private), lines: BTreeMap::new() }) }
    }

    fn books(&self) -> MutexGuard<'_, Books> {
        self.books.lock().expect("bookkeeping never panics")
    }

    /// Notes where the server's figures stood, the first time that a campaign bids. Call before sending any notice.
    pub fn open(&self, campaign: &str) -> Result {
        let mut books = self.books();
        if !books.lines.contains_key(campaign) {
            let opening = ask(&mut books.server, campaign)?;
            books.lines.insert(campaign.into(), Line { opening, ..Line::default() });
        }
        Ok(())
    }

    pub fn book(&self, sale: &Sale) {
        let mut books = self.books();
        let line = books.lines.get_mut(sale.offer.text("cid")).expect("the account was opened");
        line.exchange.wins += i64::from(sale.is_win_sent || sale.is_bill_sent);
        if !sale.is_charged() {
            line.unnotified += i64::from(sale.is_shown);
            return;
        }
        line.exchange.impressions += i64::from(sale.is_bill_sent);
        if sale.offer.response["cur"] == self.currency.as_str() {
            line.owed_nanos = line.owed_nanos.saturating_add(sale.nanos);
            line.exchange.spent_micros = line.owed_nanos / 1000;
        } else {
            line.foreign += 1;
        }
    }

    /// Reads the server's figures again, and says whether they all agree with ours.
    pub fn reconcile(&self) -> Result<bool> {
        let Books { server, lines } = &mut *self.books();
        for (campaign, line) in lines.iter_mut() {
            let now = ask(server, campaign)?;
            line.server.wins = now.wins - line.opening.wins;
            line.server.impressions = now.impressions - line.opening.impressions;
            line.server.spent_micros = now.spent_micros - line.opening.spent_micros;
        }
        Ok(lines.values().all(Line::agrees))
    }

    pub fn into_lines(self) -> BTreeMap<String, Line> {
        std::mem::take(&mut self.books().lines)
    }
}

fn ask(server: &mut Client, campaign: &str) -> Result<Spend> {
    let reply = server.send("POST", SPEND, &serde_json::to_vec(&[campaign])?);
    let reply = reply.map_err(|error| server.endpoint.unreachable(&error))?;
    let spend = serde_json::from_slice(&reply.body).ok().filter(|_| reply.status == 200);
    spend.ok_or_else(|| server.endpoint.refusal(SPEND, &reply).into())
}
