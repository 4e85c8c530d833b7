//! The campaigns as one instance bids on them. A snapshot never changes, so every thread reads it without a lock.

use std::collections::HashSet;
use std::sync::Arc;

use super::head::Revisions;
use crate::bidder::budget::{Allowance, Plan, UnixMs};
use crate::bidder::campaigns::{Book, Campaign};

pub struct Snapshot {
    pub book: Arc<Book>,
    /// Until the ledger has been read these are zero, and the book is only this instance's file.
    pub(super) revisions: Revisions,
    /// Both in the book's order.
    paused: Box<[bool]>,
    allowances: Box<[Arc<Allowance>]>,
}

impl Snapshot {
    /// Campaigns keep the allowances that they have in `previous`.
    pub(super) fn new(
        book: Arc<Book>,
        paused: &HashSet<String>,
        revisions: Revisions,
        previous: Option<&Self>,
    ) -> Self {
        let allowance = |campaign: &Campaign| {
            let kept = previous.and_then(|old| Some(old.allowance(old.book.campaign(campaign.id())?).clone()));
            kept.unwrap_or_else(|| Arc::new(Allowance::new(campaign.id())))
        };
        Self {
            paused: book.campaigns().iter().map(|campaign| paused.contains(campaign.id())).collect(),
            allowances: book.campaigns().iter().map(allowance).collect(),
            revisions,
            book,
        }
    }

    pub fn is_paused(&self, campaign: &Campaign) -> bool {
        self.paused[campaign.index()]
    }

    pub fn allowance(&self, campaign: &Campaign) -> &Arc<Allowance> {
        &self.allowances[campaign.index()]
    }

    /// `None` for a campaign that is paused or gone.
    pub(super) fn plan(&self, id: &str, now: UnixMs) -> Option<Plan> {
        self.running(id).map(|campaign| Plan::of(campaign, now))
    }

    /// Whether leases and refusals that a campaign got under `old` still suit it.
    pub(super) fn has_same_limits(&self, old: &Self, id: &str) -> bool {
        let limits = |it: &Campaign| (it.budget(), it.start_ms(), it.end_ms(), it.zone().clone());
        self.running(id).map(limits) == old.running(id).map(limits)
    }

    fn running(&self, id: &str) -> Option<&Campaign> {
        self.book.campaign(id).filter(|campaign| !self.is_paused(campaign))
    }
}
