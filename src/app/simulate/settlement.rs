//! What the exchange does with a response: it rejects, picks winners, sets prices and posts the notices.

use std::collections::HashSet;

use serde_json::{Value, json};

use super::accounts::{Accounts, Sale};
use super::breakdown::Figures;
use super::client::Client;
use super::dialect::{BillNotice, LossNotice, WinNotice};
use super::offer::{Offer, micros, text};
use super::outbox::Outbox;
use super::plan::Plan;
use super::random::Random;
use super::rules;
use super::viewer::Viewer;
use crate::app::Result;

/// OpenRTB's loss reasons.
const WON: &str = "0";
const INVALID: &str = "3";
const OUTBID: &str = "102";
/// Google's creative status codes.
const STATUS_WON: u32 = 1;
const STATUS_OUTBID: u32 = 79;
/// The share of ads that show, where a win does not promise that.
const RENDER_RATE: f64 = 0.8;
const MILLION: i64 = 1_000_000;

/// What came of one response.
#[derive(Default)]
pub struct Counts {
    pub bids: u64,
    pub wins: u64,
    pub notices_lost: u64,
    /// The rule that each rejected bid broke.
    pub rejected: Vec<&'static str>,
    /// For each bid.
    pub figures: Vec<Figures>,
}

pub struct Settlement<'a> {
    pub plan: &'a Plan,
    pub accounts: &'a Accounts,
    pub client: &'a mut Client,
    pub outbox: &'a mut Outbox,
    pub random: &'a mut Random,
    pub counts: Counts,
}

/// The values of a notice's macros.
#[derive(Default)]
struct Macros {
    price: String,
    multiplier: String,
    loss: &'static str,
}

impl Settlement<'_> {
    /// An impression is won by the first bid on it, or by somebody else. In a dynamic pod any bid may win.
    pub fn settle(mut self, offers: &[Offer]) -> Result<Counts> {
        let mut decided = HashSet::new();
        for offer in offers {
            self.counts.bids += 1;
            self.accounts.open(offer.text("cid"))?;
            let mut figures = Figures::default();
            if let Some(rule) = self.first_broken_rule(offer)? {
                self.counts.rejected.push(rule);
                self.lose(offer, INVALID)?;
            } else {
                let is_open = decided.insert(offer.text("impid")) || offer.is_in_dynamic_pod();
                if is_open && self.random.chance(self.plan.win_rate) {
                    figures = self.win(offer)?;
                } else {
                    self.lose(offer, OUTBID)?;
                }
            }
            self.counts.figures.push(Figures { bids: 1, ..figures });
        }
        Ok(self.counts)
    }

    fn first_broken_rule(&mut self, offer: &Offer) -> Result<Option<&'static str>> {
        let broken = rules::first_broken(offer, self.plan.dialect.rules);
        if broken.is_some() || !offer.is_stream() || !self.plan.dialect.fetches_vast {
            return Ok(broken);
        }
        let document = self.markup(offer)?;
        let is_vast = roxmltree::Document::parse(&document).is_ok_and(|xml| xml.root_element().has_tag_name("VAST"));
        Ok(if is_vast { None } else { Some("nurl serves VAST") })
    }

    /// The bid's `adm`, or what its `nurl` serves in place of that.
    fn markup(&mut self, offer: &Offer) -> Result<String> {
        if !offer.is_stream() || !self.plan.dialect.fetches_vast {
            return Ok(offer.text("adm").into());
        }
        let reply = self.client.send("GET", &self.target(offer.text("nurl"), &Macros::default())?, b"");
        let reply = reply.map_err(|error| self.client.endpoint.unreachable(&error))?;
        Ok(if reply.status == 200 { String::from_utf8_lossy(&reply.body).into_owned() } else { String::new() })
    }

    fn win(&mut self, offer: &Offer) -> Result<Figures> {
        let dialect = self.plan.dialect;
        let price_micros = self.clearing_price(offer);
        let audience = self.audience(offer);
        let macros = Macros { price: self.price_text(price_micros), multiplier: decimal(audience), loss: WON };
        let is_shown = dialect.win != Some(WinNotice::AtAuction) || self.random.chance(RENDER_RATE);

        let is_win_sent = dialect.win.is_some() && self.post(offer.text("nurl"), &macros)?;
        let is_bill_sent = match dialect.bill.filter(|_| is_shown) {
            Some(BillNotice::Burl) => self.post(offer.text("burl"), &macros)?,
            Some(BillNotice::Markup) => {
                let ours = offer.trackers().into_iter().find(|url| url.contains("/bill?"));
                self.post(&ours.ok_or("a bid's markup has no tracker that calls /bill")?, &macros)?
            }
            None => false,
        };
        self.give_feedback(offer, STATUS_WON);
        self.counts.wins += 1;
        if offer.is_test() {
            return Ok(Figures::default());
        }
        let nanos = (price_micros as u128 * audience as u128).div_ceil(MILLION as u128) as i64;
        let is_win_billable = dialect.win == Some(WinNotice::Billable);
        let sale = Sale { offer, nanos, is_shown, is_win_billable, is_win_sent, is_bill_sent };
        self.accounts.book(&sale);

        let markup = if is_shown { self.markup(offer)? } else { String::new() };
        let mut figures = Viewer { plan: self.plan, client: self.client, random: self.random }.see(&markup)?;
        figures.wins = (is_win_sent || is_bill_sent).into();
        figures.impressions = is_bill_sent.into();
        if sale.is_charged() {
            figures.spent_nanos = nanos;
        }
        Ok(figures)
    }

    fn lose(&mut self, offer: &Offer, loss: &'static str) -> Result {
        if self.plan.dialect.loss == Some(LossNotice::Lurl) && !offer.text("lurl").is_empty() {
            self.post(offer.text("lurl"), &Macros { loss, ..Macros::default() })?;
        }
        self.give_feedback(offer, STATUS_OUTBID);
        Ok(())
    }

    fn give_feedback(&mut self, offer: &Offer, status: u32) {
        if self.plan.dialect.loss == Some(LossNotice::Feedback) {
            self.outbox.feedback.push(json!({
                "request_id": text(&offer.request["id"]),
                "creative_status_code": status,
                "buyer_creative_id": offer.bid["crid"],
                "event_notification_token": offer.bid["ext"]["event_notification_token"],
            }));
        }
    }

    /// The second price is a rival's bid, in steps of one micro an impression. A deal is paid in full.
    fn clearing_price(&mut self, offer: &Offer) -> i64 {
        let offered = offer.price_micros();
        let rival = (self.random.within(offered / 2..=offered) / 1000 * 1000).max(1000).min(offered);
        let is_paid_in_full = self.plan.dialect.is_first_price || offer.bid["dealid"] != Value::Null;
        let price = if is_paid_in_full { offered } else { rival };
        if self.plan.dialect.encrypts { price / 1000 * 1000 } else { price }
    }

    /// The impressions that a play counts as, in millionths. Some of a crowd may have left by the time the ad plays.
    /// They leave whole, which keeps each cost to whole micros, as the server's figures are.
    fn audience(&mut self, offer: &Offer) -> i64 {
        let offered = micros(&offer.imp["qty"]["multiplier"]);
        let people = offered / MILLION;
        match offered {
            ..=0 => MILLION,
            _ if people == 0 => offered,
            _ => self.random.within((people + 1) / 2..=people) * MILLION,
        }
    }

    fn price_text(&mut self, cpm_micros: i64) -> String {
        let Some(cipher) = &self.plan.cipher else { return decimal(cpm_micros) };
        let vector = u128::from(self.random.next()) << 64 | u128::from(self.random.next());
        let micros = if self.plan.dialect.encrypts { cpm_micros / 1000 } else { cpm_micros };
        cipher.encrypt(micros, vector.to_be_bytes())
    }

    /// Says whether the notice will be sent.
    fn post(&mut self, url: &str, macros: &Macros) -> Result<bool> {
        let is_sent = self.outbox.post(self.target(url, macros)?, self.plan, self.random);
        self.counts.notices_lost += u64::from(!is_sent);
        Ok(is_sent)
    }

    /// The last part of a URL's path, and its query with the macros filled in. The rest is the server's public
    /// address, and is dropped: notices go only where the requests went.
    fn target(&self, url: &str, macros: &Macros) -> Result<String> {
        let start = url.split('?').next().and_then(|path| path.rfind('/'));
        let Some(start) = start.filter(|_| url.bytes().all(|byte| byte.is_ascii_graphic())) else {
            let name = self.plan.dialect.name;
            return Err(format!("a bid lacks a notice URL that {name} calls; is that the server's preset?").into());
        };
        let target = url[start..].replace(self.plan.dialect.price_macro, &macros.price);
        Ok(target.replace("${AUCTION_MULTIPLIER}", &macros.multiplier).replace("${AUCTION_LOSS}", macros.loss))
    }
}

fn decimal(millionths: i64) -> String {
    format!("{}.{:06}", millionths / MILLION, millionths % MILLION)
}
