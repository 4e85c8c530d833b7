//! Weighs all the privacy signals of one request together.

use std::borrow::Cow;

use super::policy::Policy;
use super::{gpp, tcf, us};
use crate::bidder::openrtb::{Codes, Flag, Signals, us_privacy_allows};

/// What may be done with a user's id and segments.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) struct Consent {
    /// Set and read our cookie, and tell its id to an exchange.
    pub may_sync: bool,
    /// Count the user's impressions.
    pub may_cap: bool,
    /// Choose ads by the user's segments.
    pub may_segment: bool,
}

// GPP's sections, apart from those of the US.
const NO_SECTION: u32 = 0;
const TCF_EUROPE: u32 = 2;
const HEADER: u32 = 3;
const SIGNAL_INTEGRITY: u32 = 4;
const US_PRIVACY: u32 = 6;

impl Consent {
    const ALL: Self = Self { may_sync: true, may_cap: true, may_segment: true };
    const NONE: Self = Self { may_sync: false, may_cap: false, may_segment: false };

    /// What every one of the signals allows.
    pub fn of(policy: &Policy, signals: &Signals) -> Self {
        if signals.forbidden.0 {
            return Self::NONE;
        }
        let mut consent = Self::ALL;
        let mut has_tcf = false;
        if !signals.gpp.is_empty() || !signals.gpp_sid.is_empty() {
            let mut found = Codes::from_iter([NO_SECTION, HEADER, SIGNAL_INTEGRITY]);
            let needs_a_section = signals.gpp_sid.is_empty() || !found.covers(signals.gpp_sid);
            // Without a list of the sections in force, any of them may be.
            let is_readable = gpp::for_each_section(&signals.gpp, |id, section| {
                if signals.gpp_sid.allows(id) {
                    found = found.with(id);
                    consent = consent.and(Self::of_section(policy, id, section));
                }
            });
            if needs_a_section && is_readable.is_none() || !found.covers(signals.gpp_sid) {
                return Self::NONE;
            }
            has_tcf = found.contains(TCF_EUROPE);
        }
        // A consent string is sent only where GDPR applies, so it speaks for a request that does not say.
        let gdpr_applies = signals.gdpr.map_or(!signals.consent.is_empty(), |gdpr| gdpr.0);
        if gdpr_applies && !(has_tcf && signals.consent.is_empty()) {
            consent = consent.and(Self::of_tcf(policy, &signals.consent));
        }
        consent
    }

    /// The same for a call from a browser, whose query has the signals. `parameter` gives the value for a name.
    ///
    /// A macro that the exchange left unfilled is illegible, and so allows nothing.
    pub fn of_query<'q>(policy: &Policy, parameter: impl Fn(&str) -> Option<Cow<'q, str>>) -> Self {
        let given = |name| parameter(name).filter(|value| !value.is_empty());
        let flag = |name| given(name).map(|value| Flag(value != "0"));
        let is_set = |name| flag(name).is_some_and(|flag| flag.0);
        let has_opted_out = given("us_privacy").is_some_and(|text| !us_privacy_allows(&text));
        let section = |id: &str| if id == "-1" { NO_SECTION } else { id.parse().unwrap_or(u32::MAX) };
        let signals = Signals {
            forbidden: Flag(is_set("coppa") || is_set("gpc") || has_opted_out),
            gdpr: flag("gdpr"),
            consent: given("gdpr_consent").unwrap_or_default().into(),
            gpp: given("gpp").unwrap_or_default().into(),
            gpp_sid: given("gpp_sid").iter().flat_map(|ids| ids.split(',')).map(str::trim).map(section).collect(),
        };
        Self::of(policy, &signals)
    }

    /// Whether a bid may depend on the user in any way.
    pub fn allows_bidding_by_user(self) -> bool {
        self.may_cap || self.may_segment
    }

    fn of_section(policy: &Policy, id: u32, section: &str) -> Self {
        match id {
            TCF_EUROPE => Self::of_tcf(policy, section),
            HEADER | SIGNAL_INTEGRITY => Self::ALL,
            US_PRIVACY if us_privacy_allows(section) => Self::ALL,
            _ if us::allows(id, section) => Self::ALL,
            _ => Self::NONE,
        }
    }

    fn of_tcf(policy: &Policy, text: &str) -> Self {
        let Some(tcf) = &policy.tcf else { return Self::NONE };
        let Some(allowed) = tcf::allowed_purposes(text, &tcf.vendor) else { return Self::NONE };
        Self {
            may_sync: allowed.covers(tcf.to_sync),
            may_cap: allowed.covers(tcf.to_cap),
            may_segment: allowed.covers(tcf.to_segment),
        }
    }

    fn and(self, other: Self) -> Self {
        Self {
            may_sync: self.may_sync && other.may_sync,
            may_cap: self.may_cap && other.may_cap,
            may_segment: self.may_segment && other.may_segment,
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::bidder::document;
    use crate::text::url::query_pairs;

    #[test]
    fn a_query_allows_syncing_only_where_each_of_its_signals_does() {
        const TCF: &str = "CQlH_MAQlH_MAAKABBENCWFoAPIAAEJAAAYgF5wAoAFAAYAvMADAAoAA.IF5wAoAFAAaAvMAA";
        let read = |file: document::Node| Some(Policy::read(&file.object(&["tcf", "eids"])?));
        let Ok((policy, _)) = document::read(br#"{"tcf": {"vendor": 10}}"#, read) else { panic!("a bad file") };
        let may_sync = |query: &str| {
            let parameter =
                |wanted: &str| query_pairs(query).find(|(name, _)| *name == wanted).map(|pair| pair.1.into());
            Consent::of_query(&policy, parameter).may_sync
        };
        for query in [
            "",
            "gdpr=0&gdpr_consent=&gpp=&gpp_sid=-1&us_privacy=1YNN",
            &format!("gdpr=1&gdpr_consent={TCF}"),
            &format!("gpp=DBACNY~{TCF}~1YNN&gpp_sid=2,6"),
            "gpp=DBABLA~CVQqAAAAAABA.QA&gpp_sid=7",
        ] {
            assert!(may_sync(query), "{query}");
        }
        for query in [
            "gdpr=1",
            "gdpr=${GDPR}",
            "gdpr_consent=${GDPR_CONSENT_10}",
            "gpp_sid=${GPP_SID}",
            "us_privacy=1YYN",
            "us_privacy=none",
            "coppa=1",
            &format!("gpp=DBACNY~{TCF}~1YYN&gpp_sid=2,6"),
            "gpp=DBABLA~CVQpAAAAAABA.QA&gpp_sid=7",
        ] {
            assert!(!may_sync(query), "{query}");
        }
    }
}
