//! What sets one exchange apart from another: its notices, its macros, its limits and what it demands of a bid.
//!
//! An [`Exchange`] is plain data from the campaign file, laid over one of the presets in `presets/`. No code anywhere
//! asks which exchange it is talking to, so a new one needs a profile and nothing else.

mod multiplier;
mod price;
mod profile;

pub use multiplier::Multiplier;
pub use price::{BadPriceKey, Price, PriceKey};
pub use profile::{ChargeOn, Exchange};

pub(crate) use price::Unit;
pub(crate) use profile::{Notices, Requirements};

/// The name of the profile that serves every exchange without one of its own.
pub(crate) const DEFAULT: &str = "default";

/// What `/sync` fills in a `sync_url`: the user's id, and then the privacy signals that it passes on.
pub(crate) const SYNC_PLACEHOLDERS: [&str; 6] =
    ["{{uid}}", "{{gdpr}}", "{{gdpr_consent}}", "{{gpp}}", "{{gpp_sid}}", "{{us_privacy}}"];

/// Each preset's name, and its text: a profile as the campaign file would state it.
pub(crate) const PRESETS: [(&str, &str); 9] = [
    ("openrtb", include_str!("presets/openrtb.json")),
    ("google", include_str!("presets/google.json")),
    ("openx", include_str!("presets/openx.json")),
    ("index", include_str!("presets/index.json")),
    ("applovin", include_str!("presets/applovin.json")),
    ("unity", include_str!("presets/unity.json")),
    ("bidswitch", include_str!("presets/bidswitch.json")),
    ("xandr", include_str!("presets/xandr.json")),
    ("prebid", include_str!("presets/prebid.json")),
];

/// The profiles of one campaign file.
#[derive(Debug, Default)]
pub(crate) struct Exchanges {
    pub named: Vec<(Box<str>, Exchange)>,
    pub default: Exchange,
}

impl Exchanges {
    /// The profile for the bid key called `name`.
    pub fn get(&self, name: &str) -> &Exchange {
        let own = self.named.iter().find(|(known, _)| **known == *name);
        own.map_or(&self.default, |(_, exchange)| exchange)
    }

    /// Each profile, with its name.
    pub fn iter(&self) -> impl Iterator<Item = (&str, &Exchange)> {
        self.named.iter().map(|(name, exchange)| (&**name, exchange)).chain([(DEFAULT, &self.default)])
    }
}
