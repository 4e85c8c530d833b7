//! What a request says of its user: ids, segments, and the privacy signals that decide whether those may be used.
//!
//! This file only reads them. The `privacy` module decides.

use super::fields::{Codes, Deferred, Field, Flag, Id, Name, hint_in, read_text};
use super::json::Reader;

#[derive(Default)]
pub(crate) struct User<'a> {
    pub id: Id<'a>,
    pub buyeruid: Id<'a>,
    // These are often half of a request, and most campaign files have no use for them.
    eids: Deferred<'a>,
    ext_eids: Deferred<'a>,
    data: Deferred<'a>,
}

impl<'a> User<'a> {
    pub(super) fn read(&mut self, json: &mut Reader<'a>, signals: &mut Signals<'a>) -> bool {
        json.object(|json, key| match key {
            "id" => self.id.hint(json),
            "buyeruid" => self.buyeruid.hint(json),
            "eids" => self.eids.hint(json),
            "data" => self.data.hint(json),
            "consent" => signals.read_tcf(json),
            "ext" => json.object(|json, key| match key {
                "eids" => self.ext_eids.hint(json),
                "consent" => signals.read_tcf(json),
                _ => json.skip(),
            }),
            _ => json.skip(),
        });
        true
    }

    /// Calls `visit` with the source and the id of each extended id.
    pub fn for_each_eid(&self, mut visit: impl FnMut(&str, &str)) {
        for eids in [self.eids, self.ext_eids] {
            for_each_id(eids, "source", "uids", &mut visit);
        }
    }

    /// Calls `visit` with the provider and the id of each segment in `user.data`.
    pub fn for_each_segment(&self, mut visit: impl FnMut(&str, &str)) {
        for_each_id(self.data, "name", "segment", &mut visit);
    }
}

/// Walks a list of providers. Each has its name under `name_key`, or else an `id`, and lists ids under `list_key`.
fn for_each_id(providers: Deferred, name_key: &str, list_key: &str, visit: &mut impl FnMut(&str, &str)) {
    let Some(mut json) = providers.reader() else { return };
    json.list(|json| {
        let mut name = Name::default();
        let mut provider_id = Name::default();
        // The list may come before the name.
        let mut ids = Deferred::default();
        json.object(|json, key| match key {
            "id" => provider_id.hint(json),
            _ if key == name_key => name.hint(json),
            _ if key == list_key => ids.hint(json),
            _ => json.skip(),
        });
        let provider = if name.is_empty() { provider_id.trim() } else { name.trim() };
        let Some(mut json) = ids.reader() else { return true };
        json.list(|json| {
            let mut id = Id::default();
            hint_in(json, "id", &mut id);
            if !provider.is_empty() && !id.0.is_empty() {
                visit(provider, &id.0);
            }
            true
        })
    });
}

/// The privacy signals of a bid request, or of a call that syncs cookies. A request may give each in several places.
#[derive(Default)]
pub(crate) struct Signals<'a> {
    /// COPPA applies, the user has opted out, or a signal is illegible or differs from place to place.
    pub forbidden: Flag,
    /// Whether GDPR applies, if the request says.
    pub gdpr: Option<Flag>,
    /// The TCF string.
    pub consent: Name<'a>,
    pub gpp: Name<'a>,
    /// The sections of `gpp` that are in force. -1 is read as 0, and both mean none.
    pub gpp_sid: Codes,
}

impl<'a> Signals<'a> {
    /// Reads a member of `regs`, or of an `ext`, where the signals travelled before OpenRTB 2.6.
    pub(super) fn read_member(&mut self, json: &mut Reader<'a>, key: &str) -> bool {
        let legible = match key {
            "coppa" | "gpc" => self.forbidden.read(json),
            "gdpr" => self.gdpr.read(json),
            "us_privacy" => json.list(|json| read_text(json, |text| self.forbidden.0 |= !us_privacy_allows(&text))),
            "gpp" => read_once(json, &mut self.gpp),
            "gpp_sid" => self.gpp_sid.read(json),
            _ => json.skip(),
        };
        self.forbidden.0 |= !legible;
        true
    }

    fn read_tcf(&mut self, json: &mut Reader<'a>) -> bool {
        self.forbidden.0 |= !read_once(json, &mut self.consent);
        true
    }
}

/// Whether a US Privacy string, such as `1YNN`, is well formed and has no opt-out in its third place.
pub(crate) fn us_privacy_allows(text: &str) -> bool {
    let is_answer = |letter: u8| b"YyNn-".contains(&letter);
    matches!(*text.as_bytes(), [b'1', notice, b'N' | b'n' | b'-', signed] if is_answer(notice) && is_answer(signed))
}

/// Reads a string that may come twice. False if it is illegible, or not the same both times.
fn read_once<'a>(json: &mut Reader<'a>, kept: &mut Name<'a>) -> bool {
    if kept.is_empty() {
        return kept.read(json);
    }
    let mut again = Name::default();
    again.read(json) && (again.is_empty() || *again == **kept)
}
