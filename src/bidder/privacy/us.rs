//! GPP's sections for the United States: one for the nation, and one for each state that has a privacy law.
//!
//! The specification says what the fields mean, but not what to do about them. The rule here follows Prebid's.

use super::bits::Bits;

// Every field has two bits. 3 means nothing, and so is refused.
const NOT_APPLICABLE: u64 = 0;
const NOTICE_GIVEN: u64 = 1;
const DID_NOT_OPT_OUT: u64 = 2;
const CONSENTED: u64 = 2;
const NOT_A_SERVICE_PROVIDER: u64 = 2;

/// The bits at which a section has the fields that matter to a bidder.
struct Layout {
    /// The notice that data is processed or shared at all.
    general_notice: usize,
    /// For each of sale, sharing and targeted ads: a notice of the right to opt out, and the user's choice.
    opt_outs: &'static [(usize, usize)],
    /// The consents of a known child who may be under 13, and so cannot give one.
    children: &'static [usize],
    teenagers: &'static [usize],
    service_provider: usize,
}

const NATIONAL: u32 = 7;
const NATIONAL_2: Layout = Layout {
    general_notice: 6,
    opt_outs: &[(8, 18), (6, 20), (10, 20), (12, 22)],
    children: &[58],
    teenagers: &[56, 60],
    service_provider: 68,
};
const NATIONAL_1: Layout = Layout { children: &[50], teenagers: &[48], service_provider: 58, ..NATIONAL_2 };

/// `None` for any other section. That includes 24 to 27, whose layout differs between the text and IAB's own library.
fn state_layout(section: u32) -> Option<Layout> {
    const USUAL: &[(usize, usize)] = &[(8, 12), (10, 14)];
    const AFTER_FOUR_NOTICES: &[(usize, usize)] = &[(8, 14), (10, 16)];
    let state = |opt_outs, children, service_provider| {
        Some(Layout { general_notice: 6, opt_outs, children, teenagers: &[], service_provider })
    };
    match section {
        // California
        8 => state(&[(6, 12), (8, 14)], &[34, 36], 44),
        // Virginia
        9 => state(USUAL, &[32], 38),
        // Colorado
        10 => state(USUAL, &[30], 36),
        // Utah
        11 => state(AFTER_FOUR_NOTICES, &[34], 40),
        // Connecticut
        12 => state(USUAL, &[32, 34, 36], 42),
        // Florida, Montana and New Hampshire
        13 | 14 | 20 => state(USUAL, &[32, 34, 36], 44),
        // Oregon
        15 => state(USUAL, &[38, 40, 42], 50),
        // Texas, Nebraska, Tennessee and Minnesota
        16 | 19 | 22 | 23 => state(USUAL, &[32], 40),
        // Delaware
        17 => state(USUAL, &[34, 36, 38, 40, 42], 50),
        // Iowa
        18 => state(AFTER_FOUR_NOTICES, &[34], 40),
        // New Jersey
        21 => state(USUAL, &[36, 38, 40, 42, 44], 52),
        _ => None,
    }
}

/// Whether a section lets ids be used. One that is unknown or cut short does not.
pub(super) fn allows(section: u32, text: &str) -> bool {
    check(section, text).is_some()
}

fn check(section: u32, text: &str) -> Option<()> {
    let mut parts = text.split('.');
    let core = Bits::new(parts.next()?)?;
    let layout = match (section, core.at(0, 6)?) {
        (NATIONAL, 1) => NATIONAL_1,
        // Some say 2 but have the fields of version 1, and IAB's library tells them by their length.
        (NATIONAL, 2) if core.length() <= 66 => NATIONAL_1,
        (NATIONAL, 2) => NATIONAL_2,
        (_, 1) => state_layout(section)?,
        _ => return None,
    };
    let require = |position, allowed: &[u64]| allowed.contains(&core.at(position, 2)?).then_some(());

    require(layout.general_notice, &[NOT_APPLICABLE, NOTICE_GIVEN])?;
    require(layout.service_provider, &[NOT_APPLICABLE, NOT_A_SERVICE_PROVIDER])?;
    for &(notice, choice) in layout.opt_outs {
        // Nobody has declined to opt out who was not told that they could.
        match core.at(notice, 2)? {
            NOTICE_GIVEN => require(choice, &[NOT_APPLICABLE, DID_NOT_OPT_OUT])?,
            NOT_APPLICABLE => require(choice, &[NOT_APPLICABLE])?,
            _ => return None,
        }
    }
    for &child in layout.children {
        require(child, &[NOT_APPLICABLE])?;
    }
    for &teenager in layout.teenagers {
        require(teenager, &[NOT_APPLICABLE, CONSENTED])?;
    }
    // The only other part is the browser's Global Privacy Control: type 1 in two bits, and then the signal.
    const GPC_OFF: u64 = 0b010;
    for part in parts {
        if Bits::new(part)?.at(0, 3)? != GPC_OFF {
            return None;
        }
    }
    Some(())
}
