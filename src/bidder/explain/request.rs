//! `bidder/explain`: the verdict on each campaign for one request, with the values that clash.

use std::collections::HashMap;

use serde::Serialize;
use serde_json::value::{RawValue, to_raw_value};
use serde_json::{Value, json};

use super::has::Has;
use super::judge::{Judge, Ruling, closest};
use super::wants::wants;
use crate::bidder::auction::{Auction, Reason};
use crate::bidder::campaigns::{Book, Campaign};
use crate::bidder::openrtb::Request;
use crate::bidder::openrtb::gzip::MAX_INFLATED_BYTES;
use crate::bidder::{Bidder, Error, Page, exchanges};

/// Campaigns times markets.
const MAX_VERDICTS: usize = 100_000;
/// Each verdict repeats its impression's id, which the request chooses.
const MAX_REPEATED_ID_BYTES: usize = 8 << 20;

/// Each campaign is kept as its JSON, which takes a tenth of the memory of a tree.
#[derive(Serialize)]
struct Explanation {
    bids: Vec<Value>,
    campaigns: Vec<Box<RawValue>>,
    count: usize,
    currency: String,
    next: Option<usize>,
}

impl Bidder {
    /// Says which campaign would bid in each market of a request, and what stops each of a page of campaigns.
    /// It blocks.
    ///
    /// `exchange` names the bid key that the request is taken to come with. It may be left out if there is only one.
    pub fn explain(
        &self,
        request: &[u8],
        page: &Page,
        exchange: Option<&str>,
    ) -> Result<impl Serialize + use<>, Error> {
        if request.len() > MAX_INFLATED_BYTES {
            return Err(Error::Invalid(format!("a bid request may have {MAX_INFLATED_BYTES} bytes, here as at /bid")));
        }
        let request = Request::parse(request).map_err(|fault| Error::Invalid(fault.to_string()))?;
        let snapshot = self.0.ledger.current_snapshot(false);
        let book = &snapshot.book;
        let (campaigns, count, next) = page.of(book)?;
        let now_ms = self.0.ledger.now().unix.0;
        let exchange = self.bid_key_named(exchange)?;
        let mut auction = Auction::for_exchange(exchange, book, &request, &self.0.config.notice_base, now_ms);
        if campaigns.len() * auction.markets().count() > MAX_VERDICTS {
            return Err(Error::Invalid(format!("that is over {MAX_VERDICTS} verdicts; lower `limit`")));
        }
        let id_bytes: usize = auction.markets().map(|market| market.imp().id().len()).sum();
        if campaigns.len() * id_bytes > MAX_REPEATED_ID_BYTES {
            return Err(Error::Invalid("the impressions' ids are too long to repeat so often; lower `limit`".into()));
        }

        let mut judge = Judge::new(self, &snapshot, &campaigns);
        let known = judge.look_up_user(&mut auction);
        let trial = judge.search(&auction, &known);
        let texts: HashMap<_, _> = book.parts().campaigns.iter().map(|text| (&*text.id, &*text.json)).collect();
        let mut has = Has::new(&request, exchange, now_ms);
        let mut explained = Vec::new();
        for campaign in campaigns {
            let rulings = judge.rule(&trial, campaign);
            let described = describe(book, &request, campaign, texts[campaign.id()], &rulings, &mut has);
            explained.push(to_raw_value(&described)?);
        }
        let bids = trial.bids.iter().map(|bid| {
            json!({
                "imp": bid.imp().id(), "campaign": bid.campaign().id(), "creative": bid.creative().id(),
                "deal": bid.deal_id(), "cpm_micros": bid.price_micros(),
            })
        });
        Ok(Explanation {
            bids: bids.collect(),
            campaigns: explained,
            count,
            currency: book.currency().to_string(),
            next,
        })
    }

    /// Without a name, that of the only bid key; and among several none, which stands for the `default` profile.
    fn bid_key_named(&self, name: Option<&str>) -> Result<&str, Error> {
        let known = &self.0.config.exchanges;
        match (name, &known[..]) {
            (None, [only]) => Ok(only),
            (None | Some(exchanges::DEFAULT), _) => Ok(""),
            (Some(name), _) => match known.iter().find(|known| *known == name) {
                Some(known) => Ok(known),
                None => Err(Error::Invalid(format!("no --bid-key has that name; the names are {known:?}"))),
            },
        }
    }
}

/// A campaign's verdict in the market where it came closest, and in each market. `text` is its JSON.
fn describe(
    book: &Book,
    request: &Request,
    campaign: &Campaign,
    text: &str,
    rulings: &[Ruling],
    has: &mut Has,
) -> Value {
    let mut wanted = HashMap::new();
    let mut verdict = |ruling: &Ruling| {
        let reason = ruling.outcome.err();
        json!({
            "bids": ruling.outcome.is_ok(),
            "reason": reason.map(Reason::name),
            "meaning": reason.map(Reason::meaning),
            "wants": reason.and_then(|it| wanted.entry(it).or_insert_with(|| wants(book, campaign, text, it)).clone()),
            "has": reason.and_then(|reason| has.value(campaign, reason, ruling.imp, ruling.on_deals)),
            "rival": ruling.rival.map(|rival| book.campaigns()[rival].id()),
        })
    };
    let mut described = closest(rulings).map_or(json!({}), &mut verdict);
    described["id"] = campaign.id().into();
    described["markets"] = Value::from_iter(rulings.iter().map(|ruling| {
        let mut market = verdict(ruling);
        market["imp"] = request.imps[ruling.imp].id().into();
        market["market"] = if ruling.on_deals { "deals" } else { "open" }.into();
        market
    }));
    described
}
