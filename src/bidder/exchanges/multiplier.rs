//! `imp.qty.multiplier`: one play of an ad that counts as several impressions, or as part of one.

use crate::bidder::openrtb::parse_micros;

/// How many impressions one play is billed as.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Multiplier(i64);

impl Multiplier {
    /// An ordinary impression.
    pub const ONE: Self = Self(1_000_000);
    /// Above the crowd at any screen, and low enough that the highest CPM times it fits in 64 bits.
    const MOST: Self = Self(100_000 * Self::ONE.0);

    /// The multiplier whose [`millionths`](Self::millionths) are given, if they are above zero and within the limit.
    pub fn from_millionths(millionths: i64) -> Option<Self> {
        (1..=Self::MOST.0).contains(&millionths).then_some(Self(millionths))
    }

    /// The multiplier times a million, for storing it exactly.
    pub fn millionths(self) -> i64 {
        self.0
    }

    /// What a notice's `qty` says was won of this offer: never more, and all of it if the text is not a number.
    #[must_use]
    pub fn stated(self, text: &str) -> Self {
        parse_micros(text.trim()).map_or(self, |millionths| self.min(Self(millionths)))
    }

    /// What a play costs in nanos at this CPM, rounded up.
    #[inline]
    pub fn times(self, cpm_micros: i64) -> i64 {
        if self == Self::ONE {
            return cpm_micros;
        }
        let one = i128::from(Self::ONE.0);
        let nanos = (i128::from(cpm_micros) * i128::from(self.0) + one - 1) / one;
        i64::try_from(nanos).unwrap_or(i64::MAX)
    }
}
