//! What single exchanges and laws add to a request, under `ext`.

use super::fields::{Field, Id, Name, hint_in};
use super::json::Reader;
use super::lists::Names;

/// `imp.ext`, as Google fills it.
#[derive(Debug, Default)]
pub(crate) struct ImpExt<'a> {
    /// The accounts that a bid may be billed to.
    pub billing_id: Names<'a>,
    pub allowed_restricted_category: Vec<u32>,
    excluded_creatives: Vec<ExcludedCreative<'a>>,
}

impl ImpExt<'_> {
    pub(super) fn list_entries(&self) -> usize {
        self.billing_id.len() + self.allowed_restricted_category.len() + self.excluded_creatives.len()
    }

    /// Whether the exchange would drop a bid with this `crid`.
    pub fn excludes_creative(&self, crid: &str) -> bool {
        self.excluded_creatives.iter().any(|creative| &*creative.id.0 == crid)
    }
}

impl<'a> Field<'a> for ImpExt<'a> {
    fn read(&mut self, json: &mut Reader<'a>) -> bool {
        // An `ext` is the exchange's to shape, so one that is not an object restricts nothing.
        if json.peek() != Some(b'{') {
            return json.skip();
        }
        json.object(|json, key| match key {
            "excluded_creatives" => self.excluded_creatives.read(json),
            "billing_id" => self.billing_id.hint(json),
            "allowed_restricted_category" => self.allowed_restricted_category.hint(json),
            _ => json.skip(),
        })
    }
}

#[derive(Debug, Default)]
struct ExcludedCreative<'a> {
    id: Id<'a>,
}

impl<'a> Field<'a> for ExcludedCreative<'a> {
    fn read(&mut self, json: &mut Reader<'a>) -> bool {
        json.object(|json, key| match key {
            "buyer_creative_id" => self.id.read(json),
            _ => json.skip(),
        })
    }
}

/// `deal.ext`, as Google fills it.
#[derive(Debug, Default)]
pub(crate) struct DealExt<'a> {
    /// The accounts that a bid on the deal may be billed to.
    pub billing_id: Names<'a>,
}

impl<'a> Field<'a> for DealExt<'a> {
    fn read(&mut self, json: &mut Reader<'a>) -> bool {
        json.object(|json, key| match key {
            "billing_id" => self.billing_id.hint(json),
            _ => json.skip(),
        })
    }
}

/// `regs.ext.dsa`: what the EU's Digital Services Act asks of a bid.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Dsa {
    /// 0 not wanted, 1 optional, 2 and 3 required.
    pub dsarequired: u32,
    /// The publisher 0 cannot show the notice, 1 can, 2 will.
    pub pubrender: Option<u32>,
    /// Word of how the ad was chosen is 0 not wanted, 1 optional, 2 wanted.
    pub datatopub: u32,
}

impl Field<'_> for Dsa {
    #[inline(never)]
    fn read(&mut self, json: &mut Reader) -> bool {
        json.object(|json, key| match key {
            "dsarequired" | "required" => self.dsarequired.hint(json),
            "pubrender" => self.pubrender.hint(json),
            "datatopub" => self.datatopub.hint(json),
            _ => json.skip(),
        })
    }
}

/// An entry of Google's `ext.bid_feedback`: what became of an earlier bid.
#[derive(Debug, Default)]
pub(crate) struct Feedback<'a> {
    /// 1 means that it won. Zero if unstated.
    pub creative_status_code: u32,
    token: Name<'a>,
}

impl Feedback<'_> {
    /// The payload of the bid's `event_notification_token`. Empty if there was none.
    pub fn token(&self) -> &str {
        &self.token
    }
}

impl<'a> Field<'a> for Feedback<'a> {
    fn read(&mut self, json: &mut Reader<'a>) -> bool {
        json.object(|json, key| match key {
            "creative_status_code" => self.creative_status_code.hint(json),
            "event_notification_token" => hint_in(json, "payload", &mut self.token),
            _ => json.skip(),
        })
    }
}
