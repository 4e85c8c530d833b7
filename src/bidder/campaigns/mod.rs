//! The campaign file, read into a [`Book`].
//!
//! A book never changes once it is built, so every thread may read it without a lock; a reload builds another. What a
//! campaign has spent, and whether it is paused, are not kept here.
//!
//! Money is counted in nanos, billionths of the currency unit, and CPMs in micros. So the number that states a CPM also
//! states what one impression costs: CPM 2.5 is 2,500,000 micros, and its impression costs 2,500,000 nanos.

pub(crate) mod creative;
mod fault;
mod file;
pub(crate) mod index;
pub(crate) mod markup;
mod rate;

pub use creative::{Creative, MediaType};
pub use fault::{Fault, Faults};
pub use file::MAX_FILE_BYTES;
pub use rate::Rate;

use super::exchanges::{Exchange, Exchanges};
use super::openrtb::Currency;
use index::Index;

/// Every campaign of one file, indexed for the auction. The default is a book without campaigns.
#[derive(Default)]
pub struct Book {
    currency: Currency,
    rates: Vec<(Currency, Rate)>,
    seat: Option<Box<str>>,
    utc_offset_ms: i64,
    pub(crate) exchanges: Exchanges,
    campaigns: Vec<Campaign>,
    /// Indexes into `campaigns`, in order of id.
    by_id: Vec<u32>,
    pub(crate) index: Index,
}

impl Book {
    /// Reads the contents of a campaign file, or lists everything that is wrong with it.
    pub fn parse(file: &[u8]) -> Result<Self, Faults> {
        file::read(file)
    }

    /// The campaigns, highest CPM first, and in the file's order where that is equal.
    pub fn campaigns(&self) -> &[Campaign] {
        &self.campaigns
    }

    /// The campaign with this id.
    pub fn campaign(&self, id: &str) -> Option<&Campaign> {
        let at = self.by_id.binary_search_by_key(&id, |&index| self.campaigns[index as usize].id()).ok()?;
        Some(&self.campaigns[self.by_id[at] as usize])
    }

    /// The currency of every CPM and budget.
    pub fn currency(&self) -> Currency {
        self.currency
    }

    /// The rate between `currency` and the book's own, for which it is [`Rate::PAR`].
    pub fn rate(&self, currency: Currency) -> Option<Rate> {
        if currency == self.currency {
            return Some(Rate::PAR);
        }
        self.rates.iter().find(|(other, _)| *other == currency).map(|(_, rate)| *rate)
    }

    /// The profile of the exchange whose bid key has this name: its own, or else the one called `default`.
    pub fn exchange(&self, name: &str) -> &Exchange {
        self.exchanges.get(name)
    }

    /// The buyer's seat at the exchanges whose profiles name none.
    pub fn seat(&self) -> Option<&str> {
        self.seat.as_deref()
    }

    /// How far the clock of daily budgets and `hour` targeting is ahead of UTC.
    pub fn utc_offset_ms(&self) -> i64 {
        self.utc_offset_ms
    }
}

impl std::fmt::Debug for Book {
    fn fmt(&self, f: &mut std::fmt::Formatter) -> std::fmt::Result {
        write!(f, "Book of {} campaigns in {}", self.campaigns.len(), self.currency)
    }
}

/// One campaign. Its targeting lives in the book's index.
#[derive(Debug)]
pub struct Campaign {
    index: u32,
    id: Box<str>,
    cpm_micros: i64,
    budget: Budget,
    start_ms: Option<i64>,
    end_ms: Option<i64>,
    cap: Option<Cap>,
    needs_user: bool,
    creatives: Box<[Creative]>,
    pub(crate) adomain: Box<[Box<str>]>,
    /// In capitals.
    pub(crate) cat: Box<[Box<str>]>,
    pub(crate) cattax: u32,
    /// Sorted.
    pub(crate) deals: Box<[Box<str>]>,
}

impl Campaign {
    /// The campaign's position in [`Book::campaigns`]. It differs from one book to the next.
    pub fn index(&self) -> usize {
        self.index as usize
    }

    /// The id, unique in the book.
    pub fn id(&self) -> &str {
        &self.id
    }

    /// The most it pays: a CPM in micros, which is also one impression's cost in nanos.
    pub fn cpm_micros(&self) -> i64 {
        self.cpm_micros
    }

    /// What it may spend.
    pub fn budget(&self) -> Budget {
        self.budget
    }

    /// The first Unix millisecond of its flight.
    pub fn start_ms(&self) -> Option<i64> {
        self.start_ms
    }

    /// The first Unix millisecond after its flight.
    pub fn end_ms(&self) -> Option<i64> {
        self.end_ms
    }

    /// Whether `now_ms` is within its flight.
    pub fn is_in_flight(&self, now_ms: i64) -> bool {
        self.start_ms.is_none_or(|start| start <= now_ms) && self.end_ms.is_none_or(|end| now_ms < end)
    }

    /// How often one user may see it.
    pub fn cap(&self) -> Option<Cap> {
        self.cap
    }

    /// Its creatives. The first that fits an impression is the one that bids.
    pub fn creatives(&self) -> &[Creative] {
        &self.creatives
    }
}

/// What a campaign may spend. At least one of the two limits is set.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Budget {
    /// Over its whole life.
    pub total_micros: Option<i64>,
    /// In each day of the book's clock.
    pub daily_micros: Option<i64>,
    /// How fast.
    pub pacing: Pacing,
}

/// How fast a budget is spent.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Pacing {
    /// Spread over the day or the flight. The campaign then has a daily budget, an end, or both.
    Even,
    /// As fast as traffic allows.
    #[default]
    Asap,
}

/// A frequency cap: at most so many impressions for one user in so many seconds.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Cap {
    /// At least 1.
    pub impressions: u32,
    /// At least 1.
    pub seconds: u32,
}
