//! The auction: which campaigns may bid on a request, dearest first.
//!
//! An [`Auction`] belongs to the handler that made it. It does no IO, reads no clock and knows nothing of what has been
//! spent: it offers candidates, and the caller, who does know, takes one or asks for the next. Everything here is
//! `Send`, so the caller may await between any two steps.
//!
//! ```
//! use bidloop::bidder::auction::{Auction, NoticeBase, Reason, Response};
//! use bidloop::bidder::campaigns::Book;
//! use bidloop::bidder::openrtb::{Request, gzip};
//!
//! # fn main() -> Result<(), Box<dyn std::error::Error>> {
//! # let file = br#"{"campaigns": [{"id": "shoes", "adomain": ["shoes.example"], "cpm": 2.5, "budget": {"total": 9},
//! #     "creatives": [{"id": "a", "banner": {"w": 300, "h": 250}, "adm": "<b>Shoes</b>"}]}]}"#;
//! # let (body, now_ms) = (br#"{"id": "r", "imp": [{"id": "1", "banner": {"w": 300, "h": 250}}]}"#, 0);
//! # let has_money_for = |_| true;
//! let (book, notices) = (Book::parse(file)?, NoticeBase::new("https://bidder.example")?);
//!
//! let body = gzip::inflate(body)?;
//! let request = Request::parse(&body)?;
//! let mut auction = Auction::new(&book, &request, &notices, now_ms);
//! if auction.needs_user() {
//!     auction.set_segments("runners,cyclists"); // As looked up under `request.user_id()`.
//! }
//! let mut response = Response::new(&auction);
//! let mut why_not = Reason::NoCampaigns;
//! for mut market in auction.markets() {
//!     while let Some(candidate) = market.next() {
//!         if has_money_for(candidate.price_micros()) {
//!             response.add(&candidate, b"bid-1", b"signed-token", 300);
//!             break;
//!         }
//!         market.veto(Reason::BudgetSpent);
//!     }
//!     why_not = why_not.max(market.reason());
//! }
//! let answer: Result<Vec<u8>, Reason> = response.finish().ok_or(why_not);
//! # assert!(answer.is_ok());
//! # Ok(())
//! # }
//! ```

mod candidate;
mod explain;
mod filter;
mod fit;
mod market;
mod native;
mod reason;
mod response;
mod rotation;

use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

pub use candidate::Candidate;
pub use explain::Verdict;
pub use market::Market;
pub use reason::Reason;
pub use response::{BadNoticeBase, NoticeBase, Response};

use super::campaigns::{Book, Rate};
use super::exchanges::Exchange;
use super::openrtb::{Allowed, Currency, Request};
use filter::Filter;

/// How many comparisons of a campaign with an impression one search of the markets may make.
const MAX_EFFORT: usize = 2_000_000;

/// One request, set against one book at one moment.
pub struct Auction<'a> {
    book: &'a Book,
    exchange: &'a Exchange,
    request: &'a Request<'a>,
    notices: &'a NoticeBase,
    now_ms: i64,
    /// The currency to answer in, or why there can be no answer at all.
    currency: Result<(Currency, Rate), Reason>,
    filter: Filter<'a>,
    /// Whether the user has been looked up.
    knows_user: bool,
    /// Comparisons made so far. Atomic only so that a borrowed auction is `Send`: one handler does all the counting.
    effort: AtomicUsize,
}

impl<'a> Auction<'a> {
    /// Prepares the auction. `now_ms` is Unix time, for flights and `hour` targeting.
    pub fn new(book: &'a Book, request: &'a Request<'a>, notices: &'a NoticeBase, now_ms: i64) -> Self {
        Self::for_exchange("", book, request, notices, now_ms)
    }

    /// Like [`Self::new`], for a request that came with the bid key called `name`.
    pub fn for_exchange(
        name: &str,
        book: &'a Book,
        request: &'a Request<'a>,
        notices: &'a NoticeBase,
        now_ms: i64,
    ) -> Self {
        let exchange = book.exchange(name);
        let currency = admit(book, exchange, request);
        let filter = if currency.is_ok() { Filter::new(book, request, name, now_ms) } else { Filter::default() };
        Self {
            book,
            exchange,
            request,
            notices,
            now_ms,
            currency,
            filter,
            knows_user: false,
            effort: AtomicUsize::new(0),
        }
    }

    /// Whether looking the user up could change the outcome: there is a [user id](Request::user_id), and a campaign
    /// with segments or a cap has passed every other rule.
    pub fn needs_user(&self) -> bool {
        !self.book.index.needs_user.is_empty()
            && self.request.user_id().is_some()
            && self.markets().any(|mut market| market.has_candidate_needing_user())
    }

    /// Takes the user's segments, separated by commas: empty for a user who was looked up and not found.
    ///
    /// Until this is called, campaigns with segments or a cap do not bid. It does nothing a second time, or for a
    /// request without a user id.
    pub fn set_segments(&mut self, segments: impl AsRef<[u8]>) {
        if !self.knows_user && self.request.user_id().is_some() {
            self.filter.add_segments(self.book, segments.as_ref());
            self.knows_user = true;
        }
    }

    /// Everywhere that one bid may be placed: for each impression its deals, if it has any, and the open auction.
    pub fn markets(&self) -> impl Iterator<Item = Market<'_>> + Send {
        self.effort.store(0, Relaxed);
        market::Markets::new(self)
    }

    /// Counts comparisons, and says whether they are still within the limit.
    #[inline]
    fn can_afford(&self, comparisons: usize) -> bool {
        let effort = self.effort.load(Relaxed) + comparisons;
        self.effort.store(effort, Relaxed);
        effort <= MAX_EFFORT
    }

    /// Why campaigns that need the user cannot bid, if they cannot.
    fn user_missing(&self) -> Option<Reason> {
        match self.knows_user {
            true => None,
            false if self.request.is_private() => Some(Reason::Privacy),
            false if self.request.user_id().is_none() => Some(Reason::NoUserId),
            false => Some(Reason::UserUnavailable),
        }
    }
}

/// Applies the rules that cover the whole request, and picks the currency: the book's own if that is allowed.
fn admit(book: &Book, exchange: &Exchange, request: &Request) -> Result<(Currency, Rate), Reason> {
    Reason::NoCampaigns.unless(!book.campaigns().is_empty())?;
    Reason::Unreadable.unless(!request.illegible)?;
    let is_barred = request.bseat.iter().any(|seat| Some(seat.trim()) == exchange.seat.as_deref());
    Reason::Seat.unless(admits_seat(exchange, &request.wseat) && !is_barred)?;
    let allowed = if request.cur.is_empty() { &[Currency::USD] } else { request.cur.as_slice() };
    if allowed.contains(&book.currency()) {
        return Ok((book.currency(), Rate::PAR));
    }
    allowed.iter().find_map(|&currency| Some((currency, book.rate(currency)?))).ok_or(Reason::Currency)
}

fn admits_seat(exchange: &Exchange, seats: &Allowed) -> bool {
    seats.is_absent() || exchange.seat.as_deref().is_some_and(|ours| seats.contains(ours))
}
