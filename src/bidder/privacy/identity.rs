//! Who the user of a request is, as far as the user allows us to know.

use super::consent::Consent;
use super::policy::Policy;
use crate::bidder::openrtb::{MAX_USER_ID_BYTES, Request};

/// The user of one request. Ids and segments leave a request only through this, so none can be used unchecked.
pub(crate) struct Identity {
    pub consent: Consent,
    id: Option<Id>,
}

/// Which of the request's ids is used, in order of preference.
enum Id {
    BuyerUid,
    Ifa,
    /// As `SOURCE:ID`.
    Extended(String),
    Exchanges,
}

impl Identity {
    /// Reads the request's consent strings, so ask only once a campaign needs the user.
    pub fn of(policy: &Policy, request: &Request) -> Self {
        let consent = Consent::of(policy, &request.signals);
        let id = if consent.allows_bidding_by_user() { find_id(policy, request) } else { None };
        Self { consent, id }
    }

    /// The id that the user is stored under. `None` if the request has none, or allows no use of it.
    pub fn id<'a>(&'a self, request: &'a Request) -> Option<&'a str> {
        Some(match self.id.as_ref()? {
            Id::BuyerUid => &request.user.buyeruid.0,
            Id::Ifa => &request.device.ifa.0,
            Id::Extended(id) => id,
            Id::Exchanges => &request.user.id.0,
        })
    }

    /// Calls `visit` with the provider and id of each segment in the request's `user.data`, if segments may be used.
    pub fn for_each_segment(&self, request: &Request, visit: impl FnMut(&str, &str)) {
        if self.consent.may_segment {
            request.user.for_each_segment(visit);
        }
    }
}

fn find_id(policy: &Policy, request: &Request) -> Option<Id> {
    let is_usable = |id: &str| id.len() <= MAX_USER_ID_BYTES && names_somebody(id);
    if is_usable(&request.user.buyeruid.0) {
        Some(Id::BuyerUid)
    } else if is_usable(&request.device.ifa.0) {
        Some(Id::Ifa)
    } else if let Some(id) = extended_id(policy, request) {
        Some(Id::Extended(id))
    } else {
        is_usable(&request.user.id.0).then_some(Id::Exchanges)
    }
}

/// The first id from the source that the file lists first.
fn extended_id(policy: &Policy, request: &Request) -> Option<String> {
    let mut preferred = policy.eid_sources.as_slice();
    if preferred.is_empty() {
        return None;
    }
    let mut best = None;
    request.user.for_each_eid(|source, id| {
        if let Some(rank) = preferred.iter().position(|listed| listed.eq_ignore_ascii_case(source))
            && source.len() + 1 + id.len() <= MAX_USER_ID_BYTES
            && names_somebody(id)
        {
            best = Some([&preferred[rank], ":", id].concat());
            preferred = &preferred[..rank];
        }
    });
    best
}

/// All zeros stand for every user who has opted out.
fn names_somebody(id: &str) -> bool {
    id.bytes().any(|byte| !matches!(byte, b'0' | b'-' | b' '))
}
