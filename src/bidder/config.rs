//! What a [`Bidder`](super::Bidder) is started with.

use std::future::Future;
use std::pin::Pin;
use std::sync::Arc;
use std::time::Duration;

use super::User;
use super::auction::{BadNoticeBase, Candidate, NoticeBase};
use super::exchanges::{self, ChargeOn, Exchange, PriceKey};
use super::token::Signer;
use crate::http::Request;

type Gate = Box<dyn Fn(&Request) -> Option<usize> + Send + Sync>;
type Check = Box<dyn Fn(&Request) -> bool + Send + Sync>;

/// Made by [`Config::new`], and then changed where the defaults do not suit.
pub struct Config {
    /// How long a bid's money waits for its notices, unless its ad takes longer to show.
    pub notice_window: Duration,
    /// Which notice is charged, for the exchanges whose profiles do not say.
    pub charge_on: ChargeOn,
    /// Whether each loss notice becomes a row of the ledger. Otherwise losses are only counted.
    pub stores_losses: bool,
    /// The part of a request's `tmax` that is left for the network, but never more than a third of it.
    pub tmax_margin: Duration,
    /// For a request that states none.
    pub default_tmax: Duration,
    /// Whether notice URLs name the host that each request came to, for a server that does not know its own address.
    pub notices_follow_host: bool,
    pub(super) notice_base: NoticeBase,
    pub(super) signer: Signer,
    /// The names of the bid keys. Without keys there is one, which is empty.
    pub(super) exchanges: Vec<String>,
    pub(super) identify: Option<Gate>,
    pub(super) admits_conversion: Option<Check>,
    price_keys: Vec<(String, PriceKey)>,
    pub(super) pricing: Option<Box<dyn BoxedPricing>>,
}

impl Config {
    /// Notice URLs start with `public_url`, and are signed with `secret`. Anyone may bid.
    pub fn new(public_url: &str, secret: &[u8]) -> Result<Self, BadNoticeBase> {
        Ok(Self {
            notice_window: Duration::from_secs(300),
            charge_on: ChargeOn::Win,
            stores_losses: false,
            tmax_margin: Duration::from_millis(20),
            default_tmax: Duration::from_millis(120),
            notices_follow_host: false,
            notice_base: NoticeBase::new(public_url)?,
            signer: Signer::new(secret),
            exchanges: vec![String::new()],
            identify: None,
            admits_conversion: None,
            price_keys: Vec::new(),
            pricing: None,
        })
    }

    /// Admits only the bid requests that `identify` finds to be from one of `names`, by its position. The name
    /// goes into the ledger. Whoever may bid gets signed URLs, and could spend a budget with them.
    #[must_use]
    pub fn exchanges(
        self,
        names: Vec<String>,
        identify: impl Fn(&Request) -> Option<usize> + Send + Sync + 'static,
    ) -> Self {
        Self { exchanges: names, identify: Some(Box::new(identify)), ..self }
    }

    /// Opens `/convert` to the requests that `admits` finds to be from an advertiser.
    #[must_use]
    pub fn conversions(self, admits: impl Fn(&Request) -> bool + Send + Sync + 'static) -> Self {
        Self { admits_conversion: Some(Box::new(admits)), ..self }
    }

    /// Reads the prices of the exchange called `name` with `key`. The name `default` stands for those that have
    /// neither a key nor a profile of their own.
    #[must_use]
    pub fn price_key(mut self, name: &str, key: PriceKey) -> Self {
        self.price_keys.push((name.into(), key));
        self
    }

    /// Has `pricing` set each bid's price.
    #[must_use]
    pub fn pricing(self, pricing: impl Pricing) -> Self {
        Self { pricing: Some(Box::new(pricing)), ..self }
    }

    pub(crate) fn price_key_of(&self, exchange: &str, profile: &Exchange) -> Option<&PriceKey> {
        let named = |wanted| self.price_keys.iter().find(|(name, _)| name == wanted).map(|(_, key)| key);
        named(exchange).or_else(|| named(exchanges::DEFAULT).filter(|_| profile.is_default))
    }

    /// Where the notices of a bid that answers `request` are to be sent, if not to `notice_base`.
    pub(super) fn notice_base_for(&self, request: &Request) -> Option<Arc<NoticeBase>> {
        if !self.notices_follow_host {
            return None;
        }
        self.notice_base.at_host(request.header("host")?)
    }

    pub(super) fn window_s(&self) -> u32 {
        self.notice_window.as_secs().clamp(1, 86_400) as u32
    }
}

/// Your own prices. Targeting, caps, budgets and notices stay the bidder's.
pub trait Pricing: Send + Sync + 'static {
    /// The CPM to bid, in micros of the campaign file's currency, or `None` to pass to the next candidate.
    ///
    /// The candidate leads to the request, the impression, the campaign and the floor. A price above the campaign's
    /// CPM is lowered to it, and one below the floor is a pass. The future is dropped at the request's deadline.
    fn price(&self, candidate: &Candidate<'_>, user: &User<'_>) -> impl Future<Output = Option<i64>> + Send;
}

type Pricer<'a> = Pin<Box<dyn Future<Output = Option<i64>> + Send + 'a>>;

/// [`Pricing`] with its future's type hidden.
pub(super) trait BoxedPricing: Send + Sync {
    fn boxed_price<'a>(&'a self, candidate: &'a Candidate<'a>, user: &'a User<'a>) -> Pricer<'a>;
}

impl<P: Pricing> BoxedPricing for P {
    fn boxed_price<'a>(&'a self, candidate: &'a Candidate<'a>, user: &'a User<'a>) -> Pricer<'a> {
        Box::pin(self.price(candidate, user))
    }
}
