//! A campaign: its price, its budget, and when it may bid.

use super::calendar::{Schedule, Zone};
use super::creative::Creative;

/// One campaign. Its targeting lives in the book's index.
#[derive(Debug)]
pub struct Campaign {
    pub(super) index: u32,
    pub(super) id: Box<str>,
    pub(super) name: Option<Box<str>>,
    pub(super) advertiser: Option<Box<str>>,
    pub(super) note: Option<Box<str>>,
    pub(super) dsa: Option<Box<Dsa>>,
    pub(super) cpm_micros: i64,
    pub(super) budget: Budget,
    pub(super) start_ms: Option<i64>,
    pub(super) end_ms: Option<i64>,
    pub(super) zone: Zone,
    pub(super) schedule: Schedule,
    pub(super) cap: Option<Cap>,
    pub(crate) needs_user: bool,
    /// Whether it targets or excludes any segment.
    pub(crate) has_segments: bool,
    pub(super) creatives: Box<[Creative]>,
    pub(crate) adomain: Box<[Box<str>]>,
    /// In capitals.
    pub(crate) cat: Box<[Box<str>]>,
    pub(crate) cattax: u32,
    /// The account that Google bills.
    pub(crate) billing_id: Option<u64>,
    /// The page of the app that it advertises.
    pub(crate) store_url: Option<Box<str>>,
    /// Sorted.
    pub(crate) deals: Box<[Box<str>]>,
}

impl Campaign {
    /// The campaign's position in [`Book::campaigns`](super::Book::campaigns). It differs from one book to the next.
    pub fn index(&self) -> usize {
        self.index as usize
    }

    /// The id, unique in the book.
    pub fn id(&self) -> &str {
        &self.id
    }

    /// What people call it.
    pub fn name(&self) -> Option<&str> {
        self.name.as_deref()
    }

    /// The client that it runs for.
    pub fn advertiser(&self) -> Option<&str> {
        self.advertiser.as_deref()
    }

    /// The buyer's remark on it.
    pub fn note(&self) -> Option<&str> {
        self.note.as_deref()
    }

    /// Who is behind its ads.
    pub fn dsa(&self) -> Option<&Dsa> {
        self.dsa.as_deref()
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

    /// The clock of its days, hours and weekdays: its own, or else the book's.
    pub fn zone(&self) -> &Zone {
        &self.zone
    }

    /// How many milliseconds from `from_ms` up to `to_ms` are in its flight, its hours and its weekdays.
    pub fn biddable_ms(&self, from_ms: i64, to_ms: i64) -> i64 {
        let start = self.start_ms.map_or(from_ms, |start| start.max(from_ms));
        let end = self.end_ms.map_or(to_ms, |end| end.min(to_ms));
        self.schedule.open_ms(&self.zone, start..end)
    }

    /// How often one user may see it.
    pub fn cap(&self) -> Option<Cap> {
        self.cap
    }

    /// Its creatives. The first that fits an impression bids, or shares it by weight with the others that have one.
    pub fn creatives(&self) -> &[Creative] {
        &self.creatives
    }
}

/// What a campaign may spend. At least one of the two limits is set.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Budget {
    /// Over its whole life.
    pub total_micros: Option<i64>,
    /// In each day of the campaign's [zone](Campaign::zone).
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
    /// Whether the campaign also bids, uncapped, on requests that have no user id.
    pub without_id: bool,
}

/// Who is behind an ad, as the European Union's Digital Services Act has it shown to the user.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Dsa {
    /// On whose behalf the ad is shown, if that is not who paid.
    pub behalf: Option<Box<str>>,
    /// Who paid for it.
    pub paid: Box<str>,
    /// Whether the ad shows this itself, so that the publisher need not.
    pub adrender: bool,
}
