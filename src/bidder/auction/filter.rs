//! Targeting and block lists, as a short list of set operations.
//!
//! The request's values are looked up in the index once. The steps that result are then run on one block of campaigns
//! after another, for as long as the auction wants more candidates.

use super::Reason;
use crate::bidder::campaigns::Book;
use crate::bidder::campaigns::index::{Block, Facet, Set, Trait, two_digits};
use crate::bidder::openrtb::{Request, names};
use crate::text::time::DAY_MS;

enum Step<'a> {
    /// These campaigns want one of the request's values.
    Match(&'a Set),
    /// These campaigns drop out, unless they are in a `Match` since the last `Require`.
    Require(&'a Set, Reason),
    /// These campaigns drop out.
    Exclude(&'a Set, Reason),
}

#[derive(Default)]
pub(super) struct Filter<'a> {
    steps: Vec<Step<'a>>,
}

impl<'a> Filter<'a> {
    /// Everything but segments. A value is worked out only if some campaign cares about it.
    pub fn new(book: &'a Book, request: &Request, now_ms: i64) -> Self {
        let mut filter = Self::default();
        let facet = |about| book.index.facet(about);
        let device = &request.device;
        let hour = || two_digits(((now_ms + book.utc_offset_ms()).rem_euclid(DAY_MS) / 3_600_000) as u32);

        filter.filter(facet(Trait::Country), Reason::Country, || request.country());
        // A request that names several places is targeted as the first, and excluded as any of them.
        let domain = facet(Trait::Domain);
        filter.target(domain, Reason::Domain, || request.domain().into_iter().flat_map(names::host_and_parents));
        filter.exclude(domain, Reason::Domain, || request.domains().flat_map(names::host_and_parents));
        filter.target(facet(Trait::Bundle), Reason::Bundle, || request.bundle().filter(|_| request.site.is_none()));
        filter.exclude(facet(Trait::Bundle), Reason::Bundle, || request.bundle());
        filter.filter(facet(Trait::DeviceType), Reason::DeviceType, || [two_digits(device.devicetype)]);
        filter.filter(facet(Trait::Os), Reason::Os, || [names::os(&device.os)]);
        filter.filter(facet(Trait::Language), Reason::Language, || [names::language(&device.language)]);
        filter.filter(facet(Trait::Hour), Reason::Hour, || [hour()]);

        let advertisers = || request.badv.iter().filter_map(|domain| names::advertiser(domain));
        filter.exclude(facet(Trait::Advertiser), Reason::BlockedAdvertiser, advertisers);
        filter.exclude(facet(Trait::Category), Reason::BlockedCategory, || request.bcat.iter().map(|c| c.trim_ascii()));
        filter.exclude(facet(Trait::AdvertisedApp), Reason::BlockedApp, || request.bapp.iter().map(|a| a.trim_ascii()));
        filter
    }

    pub fn add_segments(&mut self, book: &'a Book, segments: &[u8]) {
        let segments = || segments.split(|&byte| byte == b',').map(<[u8]>::trim_ascii);
        self.filter(book.index.facet(Trait::Segment), Reason::Segment, segments);
    }

    #[inline]
    fn filter<V: IntoIterator<Item: AsRef<[u8]>>>(&mut self, facet: &'a Facet, reason: Reason, values: impl Fn() -> V) {
        self.target(facet, reason, &values);
        self.exclude(facet, reason, &values);
    }

    #[inline]
    fn target<V: IntoIterator<Item: AsRef<[u8]>>>(&mut self, facet: &'a Facet, reason: Reason, values: impl Fn() -> V) {
        if !facet.wanted.is_empty() {
            let sets = values().into_iter().filter_map(|value| facet.wanted.get(value.as_ref()));
            sets.for_each(|set| self.push(Step::Match(set)));
            self.push(Step::Require(&facet.constrained, reason));
        }
    }

    #[inline]
    fn exclude<V: IntoIterator<Item: AsRef<[u8]>>>(
        &mut self,
        facet: &'a Facet,
        reason: Reason,
        values: impl Fn() -> V,
    ) {
        if !facet.excluded.is_empty() {
            let sets = values().into_iter().filter_map(|value| facet.excluded.get(value.as_ref()));
            sets.for_each(|set| self.push(Step::Exclude(set, reason)));
        }
    }

    pub fn steps(&self) -> usize {
        self.steps.len()
    }

    fn push(&mut self, step: Step<'a>) {
        if self.steps.capacity() == 0 {
            self.steps = Vec::with_capacity(32);
        }
        self.steps.push(step);
    }

    /// Removes from `alive`, which is block `number`, the campaigns that fail. An error names what removed the last.
    pub fn sift(&self, alive: &mut Block, number: usize) -> Result<(), Reason> {
        let mut matched = Block::default();
        for step in &self.steps {
            match *step {
                Step::Match(set) => set.add_to(&mut matched, number),
                Step::Require(constrained, reason) => {
                    matched.merge(alive, |matched, alive| matched & alive);
                    constrained.remove_from(alive, number);
                    reason.unless(alive.merge(&std::mem::take(&mut matched), |alive, matched| alive | matched))?;
                }
                Step::Exclude(set, reason) => bar(alive, set, number, reason)?,
            }
        }
        Ok(())
    }
}

/// Narrows `alive` to `kept`, and fails for `reason` if nothing is left.
#[inline]
pub(super) fn keep(alive: &mut Block, kept: &Block, reason: Reason) -> Result<(), Reason> {
    reason.unless(alive.merge(kept, |alive, kept| alive & kept))
}

/// Takes `barred` out of `alive`, which is block `number`, and fails for `reason` if nothing is left.
#[inline]
pub(super) fn bar(alive: &mut Block, barred: &Set, number: usize, reason: Reason) -> Result<(), Reason> {
    reason.unless(barred.is_empty() || barred.remove_from(alive, number))
}
