//! What the campaign file says about users: its keys `tcf` and `eids`.

use super::tcf::{Purposes, Vendor};
use crate::bidder::document::{Node, Object};

/// The bidder's standing under TCF, and the providers of ids that it trusts.
#[derive(Default)]
pub(crate) struct Policy {
    /// Without it, GDPR means that no id is used.
    pub(super) tcf: Option<Tcf>,
    /// The sources in `user.eids` to take an id from, the most preferred first, in lower case.
    pub(super) eid_sources: Vec<Box<str>>,
}

/// Who we are, and the purposes that each use of an id needs.
pub(super) struct Tcf {
    pub vendor: Vendor,
    pub to_sync: Purposes,
    pub to_cap: Purposes,
    pub to_segment: Purposes,
}

const STORE_AND_ACCESS: u32 = 1;
const BASIC_ADS: u32 = 2;
const PERSONALISED_ADS: u32 = 4;

impl Policy {
    /// Reads the keys at the top of the file.
    pub fn read(file: &Object) -> Self {
        let read_source = |node: Node| Some(node.name()?.to_ascii_lowercase().into());
        Self { tcf: file.get("tcf").and_then(read_tcf), eid_sources: file.list("eids", read_source) }
    }
}

fn read_tcf(node: Node) -> Option<Tcf> {
    let tcf = node.object(&["vendor", "legitimate_interest", "flexible", "purposes"])?;
    let read_declared = |key| {
        let purposes = tcf.get(key).map_or(Purposes::default(), |list| read_purposes(list.items()));
        if purposes.shared_with(Purposes::CONSENT_ONLY) != Purposes::default() {
            tcf.get(key)?.note("TCF allows purposes 1, 3, 4, 5 and 6 only by consent; remove them from this list");
        }
        Some(purposes)
    };
    let legitimate_interest = read_declared("legitimate_interest")?;
    let flexible = read_declared("flexible")?;

    let uses = tcf.get("purposes").and_then(|uses| uses.object(&["sync", "cap", "segment"]));
    let needed = |key, usual: &[u32]| match uses.as_ref().and_then(|uses| uses.get(key)) {
        Some(list) => read_purposes(list.some_items("list the purposes that this use needs, or remove the key")),
        None => Purposes::of(usual),
    };
    let id = tcf.require("vendor", "123")?.whole(1..=u16::MAX.into())? as u16;
    Some(Tcf {
        vendor: Vendor { id, legitimate_interest, flexible },
        to_sync: needed("sync", &[STORE_AND_ACCESS]),
        to_cap: needed("cap", &[STORE_AND_ACCESS, BASIC_ADS]),
        to_segment: needed("segment", &[STORE_AND_ACCESS, PERSONALISED_ADS]),
    })
}

fn read_purposes(items: Vec<Node>) -> Purposes {
    Purposes::of(&Vec::from_iter(items.into_iter().filter_map(|item| item.whole(1..=Purposes::COUNT))))
}
