//! All the campaigns in force.

use std::cmp::Reverse;

use super::file::settings::Settings;
use super::index::{Entry, Index};
use super::unique_ids::UniqueIds;
use super::{Campaign, Fault, Parts, Rate, Zone};
use crate::bidder::exchanges::Exchange;
use crate::bidder::openrtb::Currency;

/// Every campaign of one file, indexed for the auction. The default is a book without campaigns.
#[derive(Default)]
pub struct Book {
    pub(crate) settings: Settings,
    campaigns: Vec<Campaign>,
    /// Indexes into `campaigns`, in order of id.
    by_id: Vec<u32>,
    pub(crate) index: Index,
    /// Empty unless some exchange requires `unique_crid`.
    pub(crate) unique_ids: UniqueIds,
    pub(super) parts: Parts,
    pub(super) warnings: Vec<Fault>,
}

impl Book {
    /// Puts the campaigns in order of price, and indexes them.
    pub(super) fn new(settings: Settings, mut entries: Vec<Entry>) -> Self {
        entries.sort_by_cached_key(|entry| Reverse(entry.campaign.cpm_micros()));
        for (position, entry) in (0..).zip(&mut entries) {
            entry.campaign.index = position;
        }
        let index = Index::new(&entries);
        let mut campaigns: Vec<Campaign> = entries.into_iter().map(|entry| entry.campaign).collect();
        campaigns.shrink_to_fit();
        let mut by_id: Vec<u32> = (0..campaigns.len() as u32).collect();
        by_id.sort_unstable_by_key(|&position| campaigns[position as usize].id());
        let wants_unique_ids = settings.exchanges.iter().any(|(_, exchange)| exchange.requires.unique_crid);
        let unique_ids = if wants_unique_ids { UniqueIds::new(&campaigns) } else { UniqueIds::default() };
        Self { settings, campaigns, by_id, index, unique_ids, parts: Parts::default(), warnings: Vec::new() }
    }

    /// The texts that the book can be built from again.
    pub fn parts(&self) -> &Parts {
        &self.parts
    }

    /// What in the file loads, but cannot work as it seems to be meant. There are at most 1,001.
    pub fn warnings(&self) -> &[Fault] {
        &self.warnings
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
        self.settings.currency
    }

    /// The rate between `currency` and the book's own, for which it is [`Rate::PAR`].
    pub fn rate(&self, currency: Currency) -> Option<Rate> {
        if currency == self.settings.currency {
            return Some(Rate::PAR);
        }
        self.settings.rates.iter().find(|(other, _)| *other == currency).map(|(_, rate)| *rate)
    }

    /// The profile of the exchange whose bid key has this name: its own, or else the one called `default`.
    pub fn exchange(&self, name: &str) -> &Exchange {
        self.settings.exchanges.get(name)
    }

    /// The buyer's seat at the exchanges whose profiles name none.
    pub fn seat(&self) -> Option<&str> {
        self.settings.seat.as_deref()
    }

    /// The clock of the campaigns that have none of their own.
    pub fn zone(&self) -> &Zone {
        &self.settings.zone
    }
}

impl std::fmt::Debug for Book {
    fn fmt(&self, f: &mut std::fmt::Formatter) -> std::fmt::Result {
        write!(f, "Book of {} campaigns in {}", self.campaigns.len(), self.settings.currency)
    }
}
