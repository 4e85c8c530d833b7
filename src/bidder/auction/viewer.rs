//! What the auction knows of the user.

use super::Reason;
use super::filter::{Filter, bar};
use crate::bidder::campaigns::Book;
use crate::bidder::campaigns::index::Block;

#[expect(clippy::large_enum_variant, reason = "a box would cost each bid an allocation")]
pub(super) enum Viewer<'a> {
    /// The user can be looked up, but that is put off until a campaign that needs it is next in line.
    Pending,
    /// Campaigns with segments or a cap cannot bid, for this reason.
    Unknown(Reason),
    /// The user has been looked up. The filter holds the rules on segments.
    Known(Filter<'a>),
}

impl<'a> Viewer<'a> {
    /// A user in these segments, which are separated by commas.
    pub fn in_segments(book: &'a Book, segments: &[u8]) -> Self {
        let mut filter = Filter::default();
        filter.add_segments(book, segments);
        Self::Known(filter)
    }

    /// Removes from `alive`, which is block `number`, the campaigns that this user rules out.
    #[inline]
    pub fn sift(&self, book: &Book, alive: &mut Block, number: usize) -> Result<(), Reason> {
        match self {
            Self::Pending => Ok(()),
            Self::Unknown(reason) => bar(alive, &book.index.needs_user, number, *reason),
            Self::Known(segments) => segments.sift(alive, number),
        }
    }

    /// How many set operations [`Self::sift`] makes.
    pub fn steps(&self) -> usize {
        match self {
            Self::Known(segments) => segments.steps(),
            Self::Pending | Self::Unknown(_) => 1,
        }
    }
}
