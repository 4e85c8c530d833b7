//! Targeting and block lists, as a short list of set operations.
//!
//! The request's values are looked up in the index once. The steps that result are then run on one block of campaigns
//! after another, for as long as the auction wants more candidates.

use super::Reason;
use super::steps::{Step, Steps};
use crate::bidder::campaigns::Book;
use crate::bidder::campaigns::index::{Block, Facet, Index, Set, Values};
use crate::bidder::campaigns::rule::{Trait, two_digits};
use crate::bidder::document::MAX_NAME_BYTES;
use crate::bidder::exchanges;
use crate::bidder::openrtb::{Imp, Request, names};

#[derive(Clone, Default)]
pub(super) struct Filter<'a> {
    steps: Steps<'a>,
}

impl<'a> Filter<'a> {
    /// Everything but segments and placements. A value is worked out only if some campaign cares about it.
    pub fn new(book: &'a Book, request: &Request, exchange: &str, now_ms: i64) -> Self {
        let mut filter = Self::default();
        let device = &request.device;
        let exchange = if exchange.is_empty() { exchanges::DEFAULT } else { exchange };
        for &about in &book.index.traits_in_use {
            let facet = book.index.facet(about);
            match about {
                Trait::Exchange => filter.add(facet, Reason::Exchange, || [exchange]),
                Trait::Country => filter.add(facet, Reason::Country, || country_in_small_letters(request)),
                Trait::Region => filter.add_region(facet, request),
                Trait::City => filter.add(facet, Reason::City, || request.city()),
                Trait::Metro => filter.add(facet, Reason::Metro, || request.metro()),
                Trait::Zip => filter.add(facet, Reason::Zip, || request.zip().into_iter().flat_map(zip_and_district)),
                Trait::Site => filter.add_places(facet, Reason::Site, request, request.bundle()),
                Trait::Domain => filter.add_places(facet, Reason::Domain, request, None),
                Trait::Bundle => {
                    filter.target(facet, Reason::Bundle, request.bundle().filter(|_| request.site.is_none()));
                    filter.exclude(facet, Reason::Bundle, request.bundle());
                }
                Trait::Publisher => filter.add(facet, Reason::Publisher, || request.publisher_id()),
                Trait::Category => {
                    filter.add(facet, Reason::Category, || request.categories().flat_map(names::category_and_parents));
                }
                Trait::DeviceType => filter.add(facet, Reason::DeviceType, || [two_digits(device.devicetype)]),
                Trait::Os => filter.add(facet, Reason::Os, || request.os().map(names::os)),
                Trait::Language => filter.add(facet, Reason::Language, || [names::language(&device.language)]),
                Trait::Hour => filter.add_timetables(&book.index, now_ms),
                Trait::Advertiser => {
                    let advertisers = request.badv.iter().filter_map(|domain| names::advertiser(domain));
                    filter.exclude(facet, Reason::BlockedAdvertiser, advertisers);
                }
                Trait::AdvertisedCategory => {
                    filter.exclude(facet, Reason::BlockedCategory, request.bcat.iter().map(|name| name.trim_ascii()));
                }
                Trait::AdvertisedApp => {
                    filter.exclude(facet, Reason::BlockedApp, request.bapp.iter().map(|name| name.trim_ascii()));
                }
                // Weekdays are in the timetables, a placement is an impression's, and segments come with the user.
                Trait::Weekday | Trait::Placement | Trait::Segment => {}
            }
        }
        filter
    }

    /// Adds one of the user's segments. [`Self::end_segments`] must follow the last.
    #[inline(always)]
    pub fn add_segment(&mut self, facet: &'a Facet, segment: &[u8]) {
        if !facet.wanted.is_empty() {
            facet.wanted.for_each_set(segment, |set| self.steps.push(Step::Match(set)));
        }
        if !facet.excluded.is_empty() {
            facet.excluded.for_each_set(segment, |set| self.steps.push(Step::Exclude(set, Reason::Segment)));
        }
    }

    /// The campaigns that target segments, but none of those added, drop out for `reason`.
    pub fn end_segments(&mut self, facet: &'a Facet, reason: Reason) {
        if !facet.wanted.is_empty() {
            self.steps.push(Step::Require(&facet.constrained, reason));
        }
    }

    /// Takes these campaigns out.
    pub fn add_bar(&mut self, campaigns: &'a Set, reason: Reason) {
        if !campaigns.is_empty() {
            self.steps.push(Step::Exclude(campaigns, reason));
        }
    }

    /// A region matches by its code alone, and by its country and code.
    fn add_region(&mut self, facet: &'a Facet, request: &Request) {
        let region = request.region().unwrap_or_default();
        let (country, code) = match region.split_once('-') {
            Some((prefix, code)) if names::country(prefix).is_some() => (names::country(prefix), code),
            _ => (request.country(), region),
        };
        let mut buffer = [0; MAX_NAME_BYTES];
        let in_full = join(&mut buffer, &[country.unwrap_or_default(), "-", code]);
        self.add(facet, Reason::Region, || [code.as_bytes(), in_full]);
    }

    /// A request that names several places is targeted as the first, and excluded as any of them.
    fn add_places(&mut self, facet: &'a Facet, reason: Reason, request: &Request, app: Option<&str>) {
        // A top-level domain is left out, since a store id may be spelt like one.
        let covering = |host| names::host_and_parents(host).filter(|domain| domain.contains('.'));
        if !facet.wanted.is_empty() {
            let host = request.domain().unwrap_or_default();
            if facet.wanted.has_www {
                let mut buffer = [0; MAX_NAME_BYTES];
                self.look_up(&facet.wanted, [join(&mut buffer, &["www.", host])], Step::Match);
            }
            self.target(facet, reason, covering(host).chain(app.filter(|_| request.site.is_none())));
        }
        self.exclude(facet, reason, request.domains().flat_map(covering).chain(app));
    }

    fn add_timetables(&mut self, index: &'a Index, now_ms: i64) {
        for timetable in &index.timetables {
            self.add_bar(&timetable.off_by_weekday[timetable.zone.weekday(now_ms) as usize], Reason::Weekday);
        }
        for timetable in &index.timetables {
            self.add_bar(&timetable.off_by_hour[timetable.zone.hour(now_ms) as usize], Reason::Hour);
        }
    }

    /// Applies both `target` and `exclude` to the request's `values`.
    #[inline]
    fn add<V: IntoIterator<Item: AsRef<[u8]>>>(&mut self, facet: &'a Facet, reason: Reason, values: impl Fn() -> V) {
        if !facet.wanted.is_empty() {
            self.target(facet, reason, values());
        }
        if !facet.excluded.is_empty() {
            self.exclude(facet, reason, values());
        }
    }

    #[inline]
    fn target(&mut self, facet: &'a Facet, reason: Reason, values: impl IntoIterator<Item: AsRef<[u8]>>) {
        if !facet.wanted.is_empty() {
            self.look_up(&facet.wanted, values, Step::Match);
            self.steps.push(Step::Require(&facet.constrained, reason));
        }
    }

    #[inline]
    fn exclude(&mut self, facet: &'a Facet, reason: Reason, values: impl IntoIterator<Item: AsRef<[u8]>>) {
        if !facet.excluded.is_empty() {
            self.look_up(&facet.excluded, values, |set| Step::Exclude(set, reason));
        }
    }

    /// Adds a step for each set of campaigns that names one of `values`.
    #[inline]
    fn look_up(
        &mut self,
        named: &'a Values,
        values: impl IntoIterator<Item: AsRef<[u8]>>,
        step: impl Fn(&'a Set) -> Step<'a>,
    ) {
        for value in values {
            named.for_each_set(value.as_ref(), |set| self.steps.push(step(set)));
        }
    }

    pub fn steps(&self) -> usize {
        self.steps.len()
    }

    /// Removes from `alive`, which is block `number`, the campaigns that fail. An error names what removed the last.
    pub fn sift(&self, alive: &mut Block, number: usize) -> Result<(), Reason> {
        let mut matched = Block::default();
        for step in self.steps.iter() {
            match *step {
                Step::Match(set) => set.add_to(&mut matched, number),
                Step::Require(constrained, reason) => {
                    reason.unless(constrained.remove_unless(&matched, alive, number))?;
                    matched = Block::default();
                }
                Step::Exclude(set, reason) => bar(alive, set, number, reason)?,
            }
        }
        Ok(())
    }
}

/// Like [`Filter::sift`], for the one kind of targeting that differs between the impressions of a request.
#[inline]
pub(super) fn sift_by_placement(index: &Index, imp: &Imp, alive: &mut Block, number: usize) -> Result<(), Reason> {
    let facet = index.facet(Trait::Placement);
    if facet.wanted.is_empty() && facet.excluded.is_empty() {
        return Ok(());
    }
    let mut filter = Filter::default();
    filter.add(facet, Reason::Placement, || imp.tagid().map(str::trim));
    filter.sift(alive, number)
}

/// Spelt as the index has it, which spares that its slower way with capitals.
fn country_in_small_letters(request: &Request) -> Option<[u8; 3]> {
    let capitals: [u8; 3] = request.country()?.as_bytes().try_into().ok()?;
    Some(capitals.map(|letter| letter.to_ascii_lowercase()))
}

/// A postal code, and its first part if it has two: `02134-1234` and `02134`, or `SW1A 1AA` and `SW1A`.
fn zip_and_district(zip: &str) -> impl Iterator<Item = &str> {
    std::iter::once(zip).chain(zip.split_once(['-', ' ']).map(|(district, _)| district))
}

/// The pieces end to end; or nothing, if that is longer than any value that a campaign can name.
pub(super) fn join<'b>(buffer: &'b mut [u8; MAX_NAME_BYTES], pieces: &[&str]) -> &'b [u8] {
    let mut length = 0;
    for piece in pieces {
        let Some(room) = buffer.get_mut(length..length + piece.len()) else { return &[] };
        room.copy_from_slice(piece.as_bytes());
        length += piece.len();
    }
    &buffer[..length]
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
