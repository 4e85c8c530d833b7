//! IAB Europe's Transparency and Consent Framework, versions 2.2 and 2.3: what a string allows one vendor to do.

use super::bits::Bits;

/// A set of TCF's 24 purposes, in the string's own order: purpose 1 is the highest bit.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub(super) struct Purposes(u64);

impl Purposes {
    pub const COUNT: u32 = 24;
    /// The purposes that legitimate interest can never justify.
    pub const CONSENT_ONLY: Self = Self::of(&[1, 3, 4, 5, 6]);

    /// Numbers that are no purpose are left out.
    pub const fn of(mut numbers: &[u32]) -> Self {
        let mut bits = 0;
        while let [number, rest @ ..] = numbers {
            if *number >= 1 && *number <= Self::COUNT {
                bits |= 1 << (Self::COUNT - *number);
            }
            numbers = rest;
        }
        Self(bits)
    }

    pub fn covers(self, other: Self) -> bool {
        other.0 & !self.0 == 0
    }

    pub fn shared_with(self, other: Self) -> Self {
        Self(self.0 & other.0)
    }
}

/// Our entry in the Global Vendor List.
#[derive(Clone, Copy, Debug)]
pub(super) struct Vendor {
    pub id: u16,
    /// The purposes that we declared under legitimate interest. All others are by consent.
    pub legitimate_interest: Purposes,
    /// The purposes for which a publisher may choose the other basis.
    pub flexible: Purposes,
}

// Where the core segment's fixed fields start.
const CREATED: usize = 6;
const POLICY_VERSION: usize = 132;
const IS_SERVICE_SPECIFIC: usize = 138;
const PURPOSES_CONSENT: usize = 152;
const PURPOSES_LEGITIMATE_INTEREST: usize = 176;
const VENDORS: usize = 213;

/// From 2023-10-01, in tenths of a second since 1970, new strings must follow the policies of 2.2.
const START_OF_2_2: u64 = 16_961_184_000;
const POLICY_OF_2_2: u64 = 4;
/// From 2026-03-01 they must list the vendors that the user was shown.
const START_OF_2_3: u64 = 17_723_232_000;
const DISCLOSED_VENDORS: u64 = 1;

/// The purposes for which `vendor` has a legal basis. `None` if the string is invalid or cut short.
pub(super) fn allowed_purposes(text: &str, vendor: &Vendor) -> Option<Purposes> {
    let id = u64::from(vendor.id);
    let mut segments = text.split('.');
    let mut core = Bits::new(segments.next()?)?;
    let mut discloses_vendors = false;
    for segment in segments {
        let mut segment = Bits::new(segment)?;
        if segment.take(3)? == DISCLOSED_VENDORS {
            set_contains(&mut segment, id)?;
            discloses_vendors = true;
        }
    }
    let created = core.at(CREATED, 36)?;
    let is_valid = core.at(0, 6)? == 2
        && core.at(IS_SERVICE_SPECIFIC, 1)? == 1
        && (created < START_OF_2_2 || core.at(POLICY_VERSION, 6)? >= POLICY_OF_2_2)
        && (created < START_OF_2_3 || discloses_vendors);
    if !is_valid {
        return None;
    }

    // A basis holds only if the user granted it both to the purpose and to the vendor.
    let mut by_consent = core.at(PURPOSES_CONSENT, 24)?;
    let mut by_interest = core.at(PURPOSES_LEGITIMATE_INTEREST, 24)? & !Purposes::CONSENT_ONLY.0;
    core.skip(VENDORS)?;
    if !set_contains(&mut core, id)? {
        by_consent = 0;
    }
    if !set_contains(&mut core, id)? {
        by_interest = 0;
    }

    // The publisher may switch the basis of a flexible purpose. Demanding the other basis of any other bars it.
    let restrictions = read_restrictions(&mut core, id)?;
    let declared = vendor.legitimate_interest.0;
    let switched = (declared & restrictions.need_consent) | (!declared & restrictions.need_interest);
    let on_interest = declared ^ switched;
    let contradictory = restrictions.need_consent & restrictions.need_interest;
    let barred = restrictions.barred | contradictory | (switched & !vendor.flexible.0);
    Some(Purposes(((by_consent & !on_interest) | (by_interest & on_interest)) & !barred))
}

/// The purposes on which the publisher restricts one vendor.
#[derive(Default)]
struct Restrictions {
    barred: u64,
    need_consent: u64,
    need_interest: u64,
}

fn read_restrictions(core: &mut Bits, vendor: u64) -> Option<Restrictions> {
    let mut restrictions = Restrictions::default();
    for _ in 0..core.take(12)? {
        let purpose = Purposes::of(&[core.take(6)? as u32]).0;
        let kind = core.take(2)?;
        if ranges_contain(core, vendor)? {
            match kind {
                1 => restrictions.need_consent |= purpose,
                2 => restrictions.need_interest |= purpose,
                _ => restrictions.barred |= purpose,
            }
        }
    }
    Some(restrictions)
}

/// Passes over a set of vendors, which is either a bit for each or a list of ranges.
fn set_contains(bits: &mut Bits, vendor: u64) -> Option<bool> {
    let highest = bits.take(16)?;
    let is_ranges = bits.take(1)? == 1;
    if is_ranges {
        return ranges_contain(bits, vendor);
    }
    let is_listed = vendor <= highest && bits.at(vendor as usize - 1, 1)? == 1;
    bits.skip(highest as usize)?;
    Some(is_listed)
}

fn ranges_contain(bits: &mut Bits, vendor: u64) -> Option<bool> {
    let mut is_listed = false;
    for _ in 0..bits.take(12)? {
        // A flag that says whether a last id follows, and the first id.
        let entry = bits.take(17)?;
        let first = entry & 0xffff;
        let last = if entry >> 16 == 1 { bits.take(16)? } else { first };
        is_listed |= (first..=last).contains(&vendor);
    }
    Some(is_listed)
}
