//! What the auction knows of the user.

use std::sync::OnceLock;

use super::Reason;
use super::filter::{Filter, join};
use crate::bidder::campaigns::Book;
use crate::bidder::campaigns::index::Block;
use crate::bidder::campaigns::rule::Trait;
use crate::bidder::document::MAX_NAME_BYTES;
use crate::bidder::openrtb::Request;
use crate::bidder::privacy::Identity;

/// The user of one request. Consent strings are read once, and only if the answer matters.
pub(super) struct Person<'a> {
    book: &'a Book,
    request: &'a Request<'a>,
    identity: OnceLock<Identity>,
}

impl<'a> Person<'a> {
    pub fn new(book: &'a Book, request: &'a Request<'a>) -> Self {
        Self { book, request, identity: OnceLock::new() }
    }

    pub fn identity(&self) -> &Identity {
        self.identity.get_or_init(|| Identity::of(&self.book.settings.privacy, self.request))
    }

    pub fn id(&self) -> Option<&str> {
        self.identity().id(self.request)
    }

    pub fn id_for_caps(&self) -> Option<&str> {
        self.id().filter(|_| self.identity().consent.may_cap)
    }

    /// Why a use of the user's record is not possible while there is none at hand.
    fn why_unknown(&self, is_allowed: bool) -> Reason {
        if !is_allowed {
            Reason::Privacy
        } else if self.id().is_none() {
            Reason::NoUserId
        } else {
            Reason::UserUnavailable
        }
    }

    /// Adds the segments that came with the request, if a campaign could want them and the user allows it.
    fn add_segments_of_request(&self, filter: &mut Filter<'a>) {
        if self.book.index.has_provider_segments {
            let mut buffer = [0; MAX_NAME_BYTES];
            self.identity().for_each_segment(self.request, |provider, id| {
                filter.add_segment(self.book.index.facet(Trait::Segment), join(&mut buffer, &[provider, ":", id]));
            });
        }
    }
}

#[derive(Clone)]
pub(super) enum Viewer<'a> {
    /// Looking the user up is put off until a campaign that needs it is next in line.
    Pending,
    /// Nothing is known, so campaigns with segments or a cap cannot bid.
    Unknown,
    /// The filter holds the rules on segments, and bars the campaigns that need more than is known or allowed.
    Known(Filter<'a>),
}

impl<'a> Viewer<'a> {
    /// A user who has been looked up, and is in the `stored` segments.
    pub fn with_record<'n>(person: &Person<'a>, stored: impl Iterator<Item = &'n [u8]>) -> Self {
        let index = &person.book.index;
        let segments = index.facet(Trait::Segment);
        let consent = person.identity().consent;
        let mut filter = Filter::default();
        if !consent.may_cap {
            filter.add_bar(&index.always_capped, Reason::Privacy);
        }
        if consent.may_segment {
            if !segments.wanted.is_empty() || !segments.excluded.is_empty() {
                for segment in stored {
                    filter.add_segment(segments, segment.trim_ascii());
                }
            }
            person.add_segments_of_request(&mut filter);
            filter.end_segments(segments, Reason::Segment);
        } else {
            filter.add_bar(&segments.constrained, Reason::Privacy);
            filter.add_bar(&index.excludes_segments, Reason::Privacy);
        }
        Self::Known(filter)
    }

    /// A user who has not been looked up. The request's own segments can show that the user is in a segment, but not
    /// that the user is outside one.
    pub fn without_record(person: &Person<'a>) -> Self {
        let index = &person.book.index;
        if !index.has_provider_segments {
            return Self::Unknown;
        }
        let consent = person.identity().consent;
        let mut filter = Filter::default();
        let capped = if person.id_for_caps().is_some() { &index.capped } else { &index.always_capped };
        filter.add_bar(capped, person.why_unknown(consent.may_cap));
        filter.add_bar(&index.excludes_segments, person.why_unknown(consent.may_segment));
        person.add_segments_of_request(&mut filter);
        filter.end_segments(index.facet(Trait::Segment), person.why_unknown(consent.may_segment));
        Self::Known(filter)
    }

    /// Removes from `alive`, which is block `number`, the campaigns that this user rules out.
    #[inline]
    pub fn sift(&self, person: &Person, alive: &mut Block, number: usize) -> Result<(), Reason> {
        let index = &person.book.index;
        match self {
            Self::Pending => Ok(()),
            Self::Unknown if index.needs_user.is_empty() => Ok(()),
            Self::Unknown => {
                let barred = if person.id_for_caps().is_some() { &index.needs_user } else { &index.needs_id };
                if barred.remove_from(alive, number) {
                    return Ok(());
                }
                Err(person.why_unknown(person.identity().consent.allows_bidding_by_user()))
            }
            Self::Known(filter) => filter.sift(alive, number),
        }
    }

    /// How many set operations [`Self::sift`] makes.
    pub fn steps(&self) -> usize {
        match self {
            Self::Known(filter) => filter.steps(),
            Self::Pending | Self::Unknown => 1,
        }
    }
}
