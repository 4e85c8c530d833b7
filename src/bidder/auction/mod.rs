//! The auction: which campaigns may bid on a request, dearest first.
//!
//! An [`Auction`] belongs to the handler that made it. It does no IO, reads no clock and knows nothing of what has been
//! spent: its [`Search`] offers candidates, and the caller, who does know, takes or refuses each. Everything here is
//! `Send`, so the caller may await between any two steps.
//!
//! ```
//! use bidloop::bidder::auction::{Auction, BidResponse, NoticeBase, Reason, Step, Tokens};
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
//! let auction = Auction::new(&book, &request, &notices, now_ms);
//! let mut json = Vec::new();
//! let mut response = BidResponse::new(&auction, &mut json);
//! let mut search = auction.search();
//! loop {
//!     match search.step() {
//!         Step::NeedsUser => search.set_segments("runners,cyclists"), // As looked up under `auction.user_id()`.
//!         Step::Offer(candidate) if has_money_for(candidate.cost_nanos()) => {
//!             let tokens = Tokens { bid_id: b"bid-1", notice: b"signed", ..Tokens::default() };
//!             response.add(&candidate, &tokens, 300);
//!             search.accept(&candidate);
//!         }
//!         Step::Offer(_) => search.veto(Reason::BudgetSpent),
//!         Step::End => break,
//!     }
//! }
//! let answer: Result<Vec<u8>, Reason> = if response.finish() { Ok(json) } else { Err(search.reason()) };
//! # assert!(answer.is_ok());
//! # Ok(())
//! # }
//! ```

mod ad;
mod candidate;
mod demands;
mod explain;
mod filter;
mod fit;
mod links;
mod market;
mod native;
mod pod;
mod reason;
mod response;
mod rotation;
mod search;
mod steps;
mod terms;
mod viewer;

use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

pub use candidate::Candidate;
pub use explain::Verdict;
pub use links::{BadNoticeBase, NoticeBase, Tokens};
pub use market::{Market, Step};
pub use reason::Reason;
pub use response::BidResponse;
pub use search::Search;

pub(crate) use ad::vast;

use super::campaigns::{Book, Rate};
use super::exchanges::Exchange;
use super::openrtb::{Allowed, Currency, Request};
use filter::Filter;
use viewer::{Person, Viewer};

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
    person: Person<'a>,
    viewer: Viewer<'a>,
    is_looked_up: bool,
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
        let person = Person::new(book, request);
        Self {
            book,
            exchange,
            request,
            notices,
            now_ms,
            currency,
            filter,
            viewer: Viewer::without_record(&person),
            person,
            is_looked_up: false,
            effort: AtomicUsize::new(0),
        }
    }

    /// Takes the user's segments before any search, from a caller that looks every user up. They are separated by
    /// commas, and empty for a user who was not found.
    ///
    /// It does nothing a second time, or for a request without a user id.
    pub fn set_segments(&mut self, segments: impl AsRef<[u8]>) {
        self.set_segment_names(segments.as_ref().split(|&byte| byte == b','));
    }

    pub(crate) fn set_segment_names<'n>(&mut self, names: impl Iterator<Item = &'n [u8]>) {
        if !self.is_looked_up && self.user_id().is_some() {
            self.viewer = Viewer::with_record(&self.person, names);
            self.is_looked_up = true;
        }
    }

    /// The id to look the user up under. `None` if the request has none, or its privacy signals allow no use of it.
    pub fn user_id(&self) -> Option<&str> {
        self.person.id()
    }

    /// The id that caps count under. Without one, only the capped campaigns that have `without_id` are offered.
    pub fn user_id_for_caps(&self) -> Option<&str> {
        self.person.id_for_caps()
    }

    pub(crate) fn request(&self) -> &'a Request<'a> {
        self.request
    }

    /// Whether the user's segments may bear on a bid. A user can refuse that, and still allow a frequency cap.
    pub fn may_use_segments(&self) -> bool {
        self.person.identity().consent.may_segment
    }

    /// Everywhere that one bid may be placed: for each impression its deals, if it has any, and the open auction.
    pub fn markets(&self) -> impl Iterator<Item = Market<'_>> + Send {
        market::Markets::new(self)
    }

    fn restart_effort(&self) {
        self.effort.store(0, Relaxed);
    }

    /// Counts comparisons, and says whether they are still within the limit.
    #[inline]
    fn can_afford(&self, comparisons: usize) -> bool {
        let effort = self.effort.load(Relaxed) + comparisons;
        self.effort.store(effort, Relaxed);
        effort <= MAX_EFFORT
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
