//! `/click` and `/convert`. They run on a business thread.
//!
//! Whoever sees an ad can read its click token. So the token only names the creative, and the campaign says where that
//! leads. Its signature decides whether the click counts, and never whether the person gets there.

use std::time::{Duration, Instant};

use super::auction::Reason;
use super::budget::BidId;
use super::campaigns::Book;
use super::campaigns::markup::CLICK_ID;
use super::ledger::{self, Action, ActionId, Facts};
use super::meters::Outcome;
use super::openrtb::parse_micros;
use super::rejections::{Call, Rejection};
use super::token::{Claim, MAX_CLAIM_BYTES, Sealed};
use super::{Bidder, notices};
use crate::engine::{before, unblock};
use crate::http::{Request, Response};
use crate::text::url::{percent_encode, query_pairs};

/// A person is waiting. The click is stored all the same when its round ends later.
const CLICK_TIMEOUT: Duration = Duration::from_millis(250);
const CONVERSION_TIMEOUT: Duration = Duration::from_secs(5);
const MAX_EVENT_BYTES: usize = 256;
const MAX_VALUE: i64 = 1_000_000_000;

/// Why a conversion was not stored.
enum Refusal {
    /// Sending it again will not help.
    Malformed(String),
    UnknownClick,
    Unavailable,
}

impl Bidder {
    pub(super) async fn click(self, request: Request) -> Response {
        let token = request.query("t").unwrap_or_default();
        let mut buffer = [0; MAX_CLAIM_BYTES];
        let sealed = Sealed::decode(token.as_bytes(), &mut buffer);
        let Some((sealed, claim)) = sealed.and_then(|sealed| Some((sealed, sealed.unverified_click()?))) else {
            self.0.meters.click(Outcome::Forged);
            self.0.rejections.count(Call::Click, Rejection::Forged, None);
            return Response::text(404, "this link is incomplete or damaged");
        };
        let snapshot = self.0.ledger.cached_snapshot();
        // Link checkers ask with HEAD, and people do not.
        let outcome = if !self.is_ours(sealed) {
            self.0.rejections.count(Call::Click, Rejection::Forged, None);
            Outcome::Forged
        } else if claim.is_test || request.method() == "HEAD" {
            Outcome::Test
        } else {
            self.store_click(&claim, &snapshot.book).await
        };
        self.0.meters.click(outcome);
        let response = match landing(&snapshot.book, &claim, &token) {
            Some(url) => Response::empty(302).header("location", &url),
            None => Response::text(404, "this ad has been withdrawn"),
        };
        response.header("cache-control", "no-store")
    }

    fn is_ours(&self, sealed: Sealed) -> bool {
        self.0.ledger.verify(|key| key.has_signed(sealed).then_some(())).is_some()
    }

    async fn store_click(&self, claim: &Claim<'_>, book: &Book) -> Outcome {
        let ledger = &self.0.ledger;
        let action = Action { time: ledger.now().unix, value_micros: 0, facts: facts_of(claim, book) };
        let committed = ledger.record_action(ActionId { bid: claim.bid, event: None }, action);
        let now = Instant::now();
        let is_failing = ledger.may_draw(now) == Err(Reason::LedgerUnavailable);
        if !is_failing && before(now + CLICK_TIMEOUT, committed).await == Some(Ok(())) {
            Outcome::Recorded
        } else {
            Outcome::Failed
        }
    }

    pub(super) async fn convert(self, request: Request) -> Response {
        let meters = &self.0.meters;
        let reject = |rejection| self.0.rejections.count(Call::Conversion, rejection, None);
        let Some(admits) = &self.0.config.admits_conversion else {
            meters.conversion(Outcome::Forged);
            reject(Rejection::WrongKey);
            return Response::text(403, "this bidder takes no conversions; start it with --convert-key");
        };
        if !admits(&request) {
            meters.conversion(Outcome::Forged);
            reject(Rejection::WrongKey);
            let cure = "send the bidder's --convert-key, as key=KEY or as a bearer token";
            return Response::text(401, cure).header("www-authenticate", "Bearer");
        }
        let (outcome, response) = match self.store_conversion(&request).await {
            // Some attribution services send again until the status is exactly 200.
            Ok(outcome) => (outcome, Response::text(200, "ok")),
            Err(Refusal::Malformed(cause)) => {
                reject(Rejection::Malformed);
                (Outcome::Forged, Response::text(400, cause))
            }
            Err(Refusal::UnknownClick) => {
                reject(Rejection::Forged);
                (Outcome::Forged, Response::text(404, "this bidder knows no such click; send the id as it was given"))
            }
            Err(Refusal::Unavailable) => {
                reject(Rejection::NotStored);
                let response = Response::text(503, "the conversion could not be stored; send it again");
                (Outcome::Failed, response.header("retry-after", "1"))
            }
        };
        meters.conversion(outcome);
        response.header("cache-control", "no-store")
    }

    async fn store_conversion(&self, request: &Request) -> Result<Outcome, Refusal> {
        let ledger = &self.0.ledger;
        let token = parameter(request, "click")?;
        let mut buffer = [0; MAX_CLAIM_BYTES];
        let sealed = Sealed::decode(token.as_bytes(), &mut buffer);
        let Some((sealed, claim)) = sealed.and_then(|sealed| Some((sealed, sealed.unverified_click()?))) else {
            return Err(Refusal::Malformed(format!(
                "`click` must be the whole text that stood in place of {CLICK_ID}"
            )));
        };
        let event = read_event(request)?;
        let value_micros = read_value(request)?;
        if claim.is_test || request.method() == "HEAD" {
            return Ok(Outcome::Test);
        }
        let facts = if self.is_ours(sealed) {
            facts_of(&claim, &ledger.cached_snapshot().book)
        } else {
            self.stored_facts(claim.bid).await?
        };
        let action = Action { time: ledger.now().unix, value_micros, facts };
        let committed = ledger.record_action(ActionId { bid: claim.bid, event: Some(event) }, action);
        match before(Instant::now() + CONVERSION_TIMEOUT, committed).await {
            Some(Ok(())) => Ok(Outcome::Recorded),
            _ => Err(Refusal::Unavailable),
        }
    }

    /// A conversion may come weeks after the key that signed its click was replaced. The stored click then vouches for it.
    async fn stored_facts(&self, bid: BidId) -> Result<Facts<'static>, Refusal> {
        let ledger = self.0.ledger.clone();
        let read = move || ledger.read(Some(CONVERSION_TIMEOUT), |transaction| ledger::read_facts(transaction, bid));
        match unblock(read).await {
            Ok(Ok(Some(facts))) => Ok(facts),
            Ok(Ok(None)) if self.0.ledger.knows_all_keys() => Err(Refusal::UnknownClick),
            _ => Err(Refusal::Unavailable),
        }
    }
}

fn facts_of(claim: &Claim, book: &Book) -> Facts<'static> {
    Facts::new(claim.day, claim.campaign, claim.exchange, &notices::details_of(claim, book)).to_static()
}

/// The creative's landing page, in the ASCII that a header takes. A token that could be decoded is safe in any URL.
fn landing(book: &Book, claim: &Claim, token: &str) -> Option<String> {
    let creative =
        book.campaign(claim.campaign)?.creatives().iter().find(|creative| creative.id() == claim.creative)?;
    let mut url = Vec::new();
    for byte in creative.landing()?.replace(CLICK_ID, token).bytes() {
        if byte.is_ascii_graphic() {
            url.push(byte);
        } else {
            percent_encode(&[byte], &mut url);
        }
    }
    String::from_utf8(url).ok()
}

/// Empty if it is absent. One that cannot be decoded is refused, since it would otherwise pass for absent.
fn parameter(request: &Request, name: &str) -> Result<String, Refusal> {
    let is_given = query_pairs(request.query_string()).any(|(given, _)| given == name);
    match request.query(name) {
        None if is_given => Err(Refusal::Malformed(format!("`{name}` is not percent-encoded UTF-8"))),
        text => Ok(text.unwrap_or_default().trim().into()),
    }
}

fn read_event(request: &Request) -> Result<String, Refusal> {
    let event = parameter(request, "event")?;
    if event.len() > MAX_EVENT_BYTES || event.contains(char::is_control) {
        let cause = format!("`event` must be an id of at most {MAX_EVENT_BYTES} bytes, without control characters");
        return Err(Refusal::Malformed(cause));
    }
    Ok(event)
}

fn read_value(request: &Request) -> Result<i64, Refusal> {
    let text = parameter(request, "value")?;
    let micros = if text.is_empty() { Some(0) } else { parse_micros(&text) };
    micros.filter(|micros| *micros <= MAX_VALUE * 1_000_000).ok_or_else(|| {
        Refusal::Malformed(format!("`value` must be a plain number from 0 to {MAX_VALUE}, such as 19.99"))
    })
}
