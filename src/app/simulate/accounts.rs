//! What each campaign owes by the exchange's count, and what the server has booked for it meanwhile.

use std::collections::BTreeMap;
use std::sync::{Mutex, MutexGuard};

use crate::bidder::openrtb::Currency;
use serde::{Deserialize, Serialize};

use super::client::{Client, Endpoint};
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
    /// Wins whose notices were all lost. The exchange would invoice them, and the server cannot know.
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

/// Which of a win's notices were not lost.
pub struct Sent {
    pub win: bool,
    pub bill: bool,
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

    /// Books a win at a CPM in micros, which is its cost in nanos.
    pub fn charge(&self, campaign: &str, currency: Currency, nanos: i64, sent: Sent) {
        let mut books = self.books();
        let line = books.lines.get_mut(campaign).expect("the account was opened");
        if !sent.win && !sent.bill {
            line.unnotified += 1;
            return;
        }
        line.exchange.wins += 1;
        line.exchange.impressions += i64::from(sent.bill);
        if currency == self.currency {
            line.owed_nanos = line.owed_nanos.saturating_add(nanos);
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
