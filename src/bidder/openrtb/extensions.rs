//! What single exchanges and laws add to a request, under `ext`.

use super::lenient::{Id, Micros, Name, Names, object};

/// `imp.ext`, as Google fills it.
#[derive(Debug, Default)]
pub(crate) struct ImpExt<'a> {
    /// The accounts that a bid may be billed to.
    pub billing_id: Names<'a>,
    pub allowed_restricted_category: Vec<u32>,
    excluded_creatives: Vec<ExcludedCreative<'a>>,
}

impl ImpExt<'_> {
    /// Whether the exchange would drop a bid with this `crid`.
    pub fn excludes_creative(&self, crid: &str) -> bool {
        self.excluded_creatives.iter().any(|creative| creative.id.0 == crid)
    }
}

impl<'a> super::lenient::Field<'a> for ImpExt<'a> {
    fn scalar(&mut self, _: super::lenient::Scalar<'a>) -> bool {
        true
    }

    fn object<A: serde::de::MapAccess<'a>>(&mut self, members: A) -> Result<bool, A::Error> {
        Members(self).object(members)
    }
}

struct Members<'m, 'a>(&'m mut ImpExt<'a>);

object!(Members<'_, 'a> as ext;
    rules { "excluded_creatives" => ext.0.excluded_creatives, }
    hints { "billing_id" => ext.0.billing_id, "allowed_restricted_category" => ext.0.allowed_restricted_category, }
);

#[derive(Debug, Default)]
struct ExcludedCreative<'a> {
    id: Id<'a>,
}

object!(ExcludedCreative<'a> as creative; rules { "buyer_creative_id" => creative.id, } hints {});

/// `deal.ext`, as Google fills it.
#[derive(Debug, Default)]
pub(crate) struct DealExt<'a> {
    /// The accounts that a bid on the deal may be billed to.
    pub billing_id: Names<'a>,
}

object!(DealExt<'a> as ext; rules {} hints { "billing_id" => ext.billing_id, });

/// `regs.ext.dsa`: what the EU's Digital Services Act asks of a bid.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Dsa {
    /// 0 not wanted, 1 optional, 2 and 3 required.
    pub dsarequired: u32,
    /// The publisher 0 cannot show the notice, 1 can, 2 will.
    pub pubrender: Option<u32>,
    /// Transparency data is 0 unwanted, 1 optional, 2 wanted.
    pub datatopub: u32,
}

object!(Dsa as dsa;
    rules {}
    hints { "dsarequired" | "required" => dsa.dsarequired, "pubrender" => dsa.pubrender, "datatopub" => dsa.datatopub, }
);

/// An entry of Google's `ext.bid_feedback`: what became of an earlier bid.
#[derive(Debug, Default)]
pub(crate) struct Feedback<'a> {
    /// 1 means that it won. Zero if unstated.
    pub creative_status_code: u32,
    pub price: Option<Micros>,
    pub minimum_bid_to_win: Option<Micros>,
    token: Token<'a>,
}

impl Feedback<'_> {
    /// The payload of the bid's `event_notification_token`. Empty if there was none.
    pub fn token(&self) -> &str {
        &self.token.payload
    }
}

object!(Feedback<'a> as feedback;
    rules {}
    hints {
        "creative_status_code" => feedback.creative_status_code,
        "price" => feedback.price,
        "minimum_bid_to_win" => feedback.minimum_bid_to_win,
        "event_notification_token" => feedback.token,
    }
);

#[derive(Debug, Default)]
struct Token<'a> {
    payload: Name<'a>,
}

object!(Token<'a> as token; rules {} hints { "payload" => token.payload, });
