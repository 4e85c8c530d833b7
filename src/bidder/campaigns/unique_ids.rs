//! Names for creatives at an exchange that knows an ad by its `crid` alone, where ours are unique only in a campaign.

use std::collections::HashMap;

use siphasher::sip::SipHasher24;

use super::{Campaign, Creative};

const MAX_BYTES: usize = 64;

/// For each campaign's index, the creatives that cannot go by their own id, and the names that they get.
#[derive(Default)]
pub(crate) struct UniqueIds(HashMap<usize, HashMap<Box<str>, Box<str>>>);

impl UniqueIds {
    pub(super) fn new(campaigns: &[Campaign]) -> Self {
        let mut uses: HashMap<&str, usize> = HashMap::new();
        for creative in campaigns.iter().flat_map(Campaign::creatives) {
            *uses.entry(creative.id()).or_default() += 1;
        }
        let mut renamed = Self::default();
        for campaign in campaigns {
            for id in campaign.creatives().iter().map(Creative::id) {
                if uses[id] > 1 || id.len() > MAX_BYTES {
                    renamed.0.entry(campaign.index()).or_default().insert(id.into(), qualify(campaign.id(), id));
                }
            }
        }
        renamed
    }

    pub fn get<'c>(&'c self, campaign: &Campaign, creative: &'c Creative) -> &'c str {
        let renamed = self.0.get(&campaign.index()).and_then(|names| names.get(creative.id()));
        renamed.map_or(creative.id(), |name| name)
    }
}

/// `campaign/creative`, or a digest of both where that would be too long or ambiguous.
fn qualify(campaign: &str, creative: &str) -> Box<str> {
    let name = format!("{campaign}/{creative}");
    if name.len() <= MAX_BYTES && !campaign.contains('/') {
        return name.into();
    }
    format!("{:016x}", SipHasher24::new().hash(format!("{campaign}\n{creative}").as_bytes())).into()
}
