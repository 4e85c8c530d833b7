//! What a campaign wants or shuns in a request, on its way from the file to the index.

use std::rc::Rc;

/// Something about a request that includes or rules out whole campaigns.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(crate) enum Trait {
    Exchange,
    Country,
    Region,
    City,
    Metro,
    Zip,
    Site,
    Domain,
    Bundle,
    Publisher,
    Placement,
    Category,
    DeviceType,
    Os,
    Language,
    Hour,
    Weekday,
    Segment,
    // By the rest a request bars campaigns, which is the same as each campaign excluding its own names.
    Advertiser,
    AdvertisedCategory,
    AdvertisedApp,
}

impl Trait {
    pub const COUNT: usize = Self::AdvertisedApp as usize + 1;

    /// Whether capitals and small letters differ in its values.
    pub fn matches_case(self) -> bool {
        self == Self::Segment
    }
}

/// Whether a campaign wants some values or shuns them.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(super) enum Side {
    Target,
    Exclude,
}

/// One key of a campaign's `target` or `exclude`.
pub(super) struct Rule {
    pub about: Trait,
    pub side: Side,
    /// Campaigns that name the same list file share these.
    pub values: Rc<[Box<str>]>,
}

/// A number as a value of a [`Trait`]. Those past 99 all read as `99`, which no campaign can name.
pub(crate) fn two_digits(number: u32) -> [u8; 2] {
    let number = number.min(99) as u8;
    [b'0' + number / 10, b'0' + number % 10]
}
