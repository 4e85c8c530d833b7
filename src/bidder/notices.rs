//! `/win`, `/bill` and `/loss`. They run on a business thread.
//!
//! A win or a bill is answered 204 only once the ledger has committed it. A loss is counted, and waits for the
//! ledger only where losses are stored.
//!
//! Whoever sees an ad can call its tracker, so a tracker never lowers what the exchange itself has said: it can only
//! report a bill, and its price is an estimate unless the exchange has signed it.

use std::time::{Duration, Instant};

use super::budget::{Charge, Kind, LeaseId, Loss, Nanos, Notice, UnixMs};
use super::campaigns::Book;
use super::exchanges::{self, ChargeOn, Exchange, Multiplier, Price};
use super::ledger::{self, Details, LATEST_NOTICE, Record};
use super::meters::Outcome;
use super::rejections::{Call, Rejection};
use super::token::{Claim, MAX_CLAIM_BYTES, Purpose, Sealed};
use super::{Bidder, Config};
use crate::engine::{before, unblock};
use crate::http::{Request, Response};
use crate::telemetry::log;

/// How long an acknowledgement waits for the ledger, and for Redis to count the impression against a cap.
const LEDGER_TIMEOUT: Duration = Duration::from_secs(5);
const REDIS_TIMEOUT: Duration = Duration::from_millis(500);
/// What a client may fill a price or a reason with.
const MAX_RAW_CHARACTERS: usize = 128;

/// A notice whose token is ours.
struct Received<'a> {
    kind: Kind,
    claim: Claim<'a>,
    /// Whether it came by a tracker in the ad, and not by a URL that only the exchange was given.
    is_by_tracker: bool,
    book: &'a Book,
    profile: &'a Exchange,
    /// As the exchange wrote them.
    price: &'a str,
    quantity: &'a str,
    reason: &'a str,
    time: UnixMs,
}

impl Bidder {
    pub(super) async fn win(&self, request: Request) -> Response {
        self.notice(Kind::Win, &request).await
    }

    pub(super) async fn bill(&self, request: Request) -> Response {
        self.notice(Kind::Bill, &request).await
    }

    pub(super) async fn loss(&self, request: Request) -> Response {
        self.notice(Kind::Loss, &request).await
    }

    async fn notice(&self, kind: Kind, request: &Request) -> Response {
        let outcome = self.settle(kind, request).await;
        self.0.meters.notice(kind, outcome);
        match outcome {
            Outcome::Recorded | Outcome::Late | Outcome::Test => Response::empty(204),
            Outcome::Forged => {
                Response::text(403, "this bidder did not sign that token; call the URL as the bid gave it")
            }
            Outcome::TooOld => Response::text(410, "the notice comes more than an hour after its window"),
            Outcome::Failed => {
                Response::text(503, "the notice could not be stored; send it again").header("retry-after", "1")
            }
        }
    }

    async fn settle(&self, kind: Kind, request: &Request) -> Outcome {
        let ledger = &self.0.ledger;
        let [token, price, quantity, reason] = request.queries(["t", "price", "qty", "reason"]);
        // A future is moved about whole, so the boxes here and below keep a loss as cheap as it is common.
        let mut buffer = Box::new([0; MAX_CLAIM_BYTES]);
        let reject = |rejection, exchange| self.0.rejections.count(Call::Notice, rejection, exchange);
        let sealed = Sealed::decode(token.unwrap_or_default().as_bytes(), &mut buffer);
        let claim_for = |purpose| sealed.and_then(|sealed| ledger.verify(|key| key.verify(sealed, purpose)));
        let by_tracker = if kind == Kind::Bill { claim_for(Purpose::Tracker) } else { None };
        let Some(claim) = by_tracker.or_else(|| claim_for(Purpose::Notice)) else {
            if sealed.is_some() && !ledger.knows_all_keys() {
                reject(Rejection::NotStored, None);
                return Outcome::Failed;
            }
            reject(Rejection::Forged, None);
            return Outcome::Forged;
        };
        let snapshot = ledger.cached_snapshot();
        let notice = Received {
            kind,
            claim,
            is_by_tracker: by_tracker.is_some(),
            book: &snapshot.book,
            profile: snapshot.book.exchange(claim.exchange),
            price: price.as_deref().unwrap_or_default(),
            quantity: quantity.as_deref().unwrap_or_default(),
            reason: reason.as_deref().unwrap_or_default(),
            time: ledger.now().unix,
        };
        if claim.is_test || notice.price.trim().eq_ignore_ascii_case("audit") {
            return Outcome::Test;
        }
        if notice.time > notice.window_end() + LATEST_NOTICE {
            // The calendar may have jumped. While the ledger still holds the bid's money, it takes the charge.
            let is_awaited = if kind == Kind::Loss { Some(false) } else { self.is_lease_open(claim.bid.lease).await };
            let Some(is_awaited) = is_awaited else {
                reject(Rejection::NotStored, Some(claim.exchange));
                return Outcome::Failed;
            };
            if !is_awaited {
                notice.log_too_old();
                reject(Rejection::TooOld, Some(claim.exchange));
                return Outcome::TooOld;
            }
        }
        if kind == Kind::Loss {
            self.lose(&notice).await;
        }
        if (kind != Kind::Loss || self.0.config.stores_losses) && !Box::pin(self.commit(&notice)).await {
            reject(Rejection::NotStored, Some(claim.exchange));
            return Outcome::Failed;
        }
        if notice.time > notice.window_end() { Outcome::Late } else { Outcome::Recorded }
    }

    /// `None` if the ledger cannot say.
    async fn is_lease_open(&self, lease: LeaseId) -> Option<bool> {
        let ledger = self.0.ledger.clone();
        let read = move || ledger.read(Some(LEDGER_TIMEOUT), |transaction| ledger::is_lease_open(transaction, lease));
        unblock(read).await.ok()?.ok()
    }

    async fn lose(&self, notice: &Received<'_>) {
        let code = notice.reason.trim().parse().ok();
        self.0.meters.loss(code);
        // Reason 0 means that the bid won.
        if code != Some(0) {
            let Claim { bid, exchange, cost_nanos, .. } = notice.claim;
            let is_final = notice.profile.losses_are_final();
            self.0.ledger.lose(is_final, || Loss {
                bid,
                exchange: exchange.into(),
                drawn: cost_nanos.into(),
                is_final,
                is_by_url: true,
            });
            if is_final && !notice.claim.user.is_empty() {
                Box::pin(self.0.users.caps.release(&notice.claim, Instant::now() + REDIS_TIMEOUT)).await;
            }
        }
    }

    /// Reads the price by the exchange's profile, and makes one that cannot be believed visible at once.
    fn read_price(&self, notice: &Received) -> Price {
        if notice.kind == Kind::Loss {
            return Price::Stated(0);
        }
        let claim = &notice.claim;
        let cpm_micros = i128::from(claim.cost_nanos) * 1_000_000 / i128::from(claim.multiplier.millionths());
        let key = self.0.config.price_key_of(claim.exchange, notice.profile);
        let price = notice.profile.read_price(notice.price, key, claim.rate.from_book(cpm_micros as i64));
        let cause = match price {
            Price::Stated(_) | Price::Unstated => return price,
            Price::BadSignature if key.is_none() => "is encrypted; give the exchange's keys with --price-key",
            Price::BadSignature => "has a bad signature; check the exchange's --price-key",
            Price::WrongUnit => "is a thousand times off; check \"unit\" under \"price\" in the exchange's profile",
        };
        self.0.meters.unreadable_price(price);
        let exchange = if claim.exchange.is_empty() { exchanges::DEFAULT } else { claim.exchange };
        log::warn(
            "price_unreadable",
            format_args!("bids are charged in full, because a price from {exchange} {cause}"),
        );
        price
    }

    /// Says whether the ledger has it.
    async fn commit(&self, notice: &Received<'_>) -> bool {
        let ledger = &self.0.ledger;
        let record = notice.to_record(self.read_price(notice), &self.0.config);
        let counts_against_cap = record.notice.charge.is_charged && !notice.claim.user.is_empty();
        let committed = ledger.record(record);
        if counts_against_cap {
            self.0.users.caps.count(&notice.claim, notice.time, Instant::now() + REDIS_TIMEOUT).await;
        }
        before(Instant::now() + LEDGER_TIMEOUT, committed).await == Some(Ok(()))
    }
}

impl Received<'_> {
    fn window_end(&self) -> UnixMs {
        self.claim.time + Duration::from_secs(self.claim.window_s.into())
    }

    /// Whether only the exchange can have written what the notice costs. A signature covers the price, and not `qty`.
    fn is_exchanges_word(&self, config: &Config) -> bool {
        let is_signed = || config.price_key_of(self.claim.exchange, self.profile).is_some();
        !self.is_by_tracker || self.profile.is_first_price || self.claim.multiplier == Multiplier::ONE && is_signed()
    }

    fn log_too_old(&self) {
        if self.kind != Kind::Loss {
            let what = format_args!("the {} for bid {} of {}", self.kind.name(), self.claim.bid, self.claim.campaign);
            log::warn("notice_too_old", format_args!("{what} is not in the ledger"));
        }
    }

    fn to_record(&self, price: Price, config: &Config) -> Record {
        let Self { kind, claim, .. } = *self;
        let drawn = Nanos::from(claim.cost_nanos);
        let stated = match price {
            _ if self.profile.is_first_price && kind != Kind::Loss => Some(drawn),
            Price::Stated(micros) => {
                Some(claim.multiplier.stated(self.quantity).times(claim.rate.to_book(micros)).into())
            }
            _ => None,
        };
        let charge = Charge {
            cost: stated.unwrap_or(drawn).min(drawn),
            is_charged: match kind {
                Kind::Win => self.profile.charge_on().unwrap_or(config.charge_on) == ChargeOn::Win,
                Kind::Bill => true,
                Kind::Loss => false,
            },
            is_estimated: stated.is_none() || !self.is_exchanges_word(config),
            is_above_bid: stated > Some(drawn),
            is_late: self.time > self.window_end(),
        };
        let notice = Notice {
            bid: claim.bid,
            kind,
            campaign: claim.campaign.into(),
            day: claim.day,
            exchange: claim.exchange.into(),
            drawn,
            charge,
            delay_ms: self.time.0 - claim.time.0,
            is_imported: false,
        };
        let details = Details {
            time: self.time,
            auction: claim.auction.into(),
            currency: claim.currency.as_str().into(),
            raw_price: self.price.chars().take(MAX_RAW_CHARACTERS).collect(),
            loss_reason: self.reason.chars().take(MAX_RAW_CHARACTERS).collect(),
            price_fault: price.fault().unwrap_or_default().into(),
            ..details_of(&claim, self.book)
        };
        Record { notice, details }
    }
}

/// What reports tell this bid apart by.
pub(super) fn details_of(claim: &Claim, book: &Book) -> Details {
    let zone = book.campaign(claim.campaign).map_or(book.zone(), |campaign| campaign.zone());
    Details {
        hour: Some(zone.hour(claim.time.0).into()),
        creative: claim.creative.into(),
        deal: claim.deal.into(),
        site: claim.site.to_ascii_lowercase(),
        country: claim.country.into(),
        devicetype: claim.devicetype.into(),
        ..Details::default()
    }
}
