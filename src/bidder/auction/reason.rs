//! Why there was no bid.

use std::fmt;

macro_rules! reasons {
    ($($variant:ident $name:literal $meaning:literal,)*) => {
        /// The rule that stopped a campaign, or all of them.
        ///
        /// Reasons are ordered as the rules are applied, so the greatest of several names the rule that stopped the
        /// campaign that came closest to bidding. `reason as usize` is its position in [`Reason::ALL`].
        #[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
        pub enum Reason {
            $(#[doc = $meaning] $variant,)*
        }

        impl Reason {
            /// Every reason, in order.
            pub const ALL: &[Self] = &[$(Self::$variant),*];

            /// The stable name, for metrics and explanations.
            pub const fn name(self) -> &'static str {
                match self {
                    $(Self::$variant => $name,)*
                }
            }

            /// What it means, in a sentence.
            pub const fn meaning(self) -> &'static str {
                match self {
                    $(Self::$variant => $meaning,)*
                }
            }
        }
    };
}

reasons! {
    NoCampaigns "no_campaigns" "No campaigns are loaded.",
    Unreadable "unreadable" "A floor, a block list or another restriction in the request could not be read.",
    Seat "seat" "The request does not admit our seat.",
    Currency "currency" "The campaign file has no rate for the currency of the bid or of the floor.",
    ImpressionId "impression_id" "The impression has no id, or that of an earlier one.",
    Multiplier "multiplier" "The impression's `qty.multiplier` is not above 0 and at most 100,000.",
    PrivateAuction "private_auction" "The impression is sold through deals only.",
    Format "format" "No creative is of a media type on offer.",
    Size "size" "No creative has a size on offer.",
    InvalidFormat "invalid_format" "The banner, video, audio or native object is unreadable or incomplete.",
    NoDeal "no_deal" "The campaign has none of the impression's deals.",
    DealsOnly "deals_only" "The campaign bids on deals only.",
    Placement "placement" "The placement is not targeted, or is excluded.",
    Exchange "exchange" "The exchange is not targeted, or is excluded.",
    Country "country" "The country is not targeted, or is excluded.",
    Region "region" "The region is not targeted, or is excluded.",
    City "city" "The city is not targeted, or is excluded.",
    Metro "metro" "The metro area is not targeted, or is excluded.",
    Zip "zip" "The postal code is not targeted, or is excluded.",
    Site "site" "The site or app is not targeted, or is excluded.",
    Domain "domain" "The domain is not targeted, or is excluded.",
    Bundle "bundle" "The app is not targeted, or is excluded.",
    Publisher "publisher" "The publisher is not targeted, or is excluded.",
    Category "category" "The site's or app's category is not targeted, or is excluded.",
    DeviceType "devicetype" "The device type is not targeted, or is excluded.",
    Os "os" "The operating system is not targeted, or is excluded.",
    Language "language" "The device's language is not targeted, or is excluded.",
    Weekday "weekday" "The day of the week is not targeted, or is excluded.",
    Hour "hour" "The hour is not targeted, or is excluded.",
    BlockedAdvertiser "blocked_advertiser" "The request bars the advertiser's domain.",
    BlockedCategory "blocked_category" "The request bars the campaign's category, or uses another taxonomy.",
    BlockedApp "blocked_app" "The request bars the advertised app.",
    Privacy "privacy" "The campaign has segments or a cap, and the request forbids using a user id.",
    NoUserId "no_user_id" "The campaign has segments or a cap, and the request has no user id.",
    Segment "segment" "The user is in no targeted segment, or in an excluded one.",
    Flight "flight" "The campaign has not started, or has ended.",
    Dsa "dsa" "The request requires DSA transparency, and the campaign has no `dsa`, or nobody would show it.",
    BillingId "billing_id" "The impression does not offer the campaign's billing id.",
    DealTerms "deal_terms" "The deal does not admit our seat or the advertiser, or its terms could not be read.",
    Floor "floor" "The campaign's CPM is below the floor.",
    Mime "mime" "The creative's MIME type is not accepted.",
    BannerType "banner_type" "The request bars this kind of banner markup.",
    Duration "duration" "The creative is too long or too short.",
    Protocol "protocol" "The creative's VAST version is not accepted.",
    Bitrate "bitrate" "The creative's bit rate is out of range.",
    Playback "playback" "The player does not take the creative's linearity, delivery, shape, skip button or companion banner.",
    NativeAssets "native_assets" "The creative cannot fill a required native asset, or its trackers are not accepted.",
    BlockedAttribute "blocked_attribute" "The request bars one of the creative's attributes.",
    Api "api" "The creative needs a framework that is not offered.",
    CreativeLanguage "creative_language" "The creative's language is not among those allowed.",
    Insecure "insecure" "The impression requires HTTPS, and the creative or its bill URL uses HTTP.",
    DurationFloor "duration_floor" "The floor depends on the ad's length, and the creative's is not known.",
    ExchangeRule "exchange_rule" "The exchange's profile requires something that the campaign or the creative lacks.",
    ExcludedCreative "excluded_creative" "The impression excludes the creative, or its restricted category.",
    Pod "pod" "The ad pod has a bid for this advertiser already, or no room for the creative.",
    ResponseFull "response_full" "The bid would take the response past the exchange's `max_bytes`.",
    Outbid "outbid" "Another of our campaigns comes first.",
    WindowTooLong "window_too_long" "The ad may show later than money can be held for its notices.",
    Paused "paused" "The campaign is paused.",
    CapReached "cap_reached" "The user has seen the campaign as often as its cap allows.",
    PricedOut "priced_out" "The pricing function passed, or named a price below the floor.",
    Pacing "pacing" "The campaign is ahead of its even pace.",
    BudgetSpent "budget_spent" "The campaign's budget is spent.",
    Held "held" "What is left of the campaign's budget is held for bids whose notices may still come.",
    UserUnavailable "user_unavailable" "The campaign has segments or a cap, and the user was not looked up in time.",
    LedgerUnavailable "ledger_unavailable" "No money can be set aside, because the ledger is away or full.",
    Draining "draining" "The instance is shutting down.",
    TooMuchWork "too_much_work" "The request's impressions and lists, times the campaigns that nearly fit, are too many.",
    Late "late" "The answer would have come after the exchange's deadline.",
}

impl Reason {
    /// States a rule: this is the reason, unless the rule is `kept`.
    #[inline]
    pub(crate) fn unless(self, kept: bool) -> Result<(), Self> {
        if kept { Ok(()) } else { Err(self) }
    }
}

impl fmt::Display for Reason {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str(self.name())
    }
}

/// The first of `attempts` to succeed, or else the reason of the one that came closest.
#[inline]
pub(super) fn first_success<T>(attempts: impl Iterator<Item = Result<T, Reason>>) -> Result<T, Reason> {
    let mut closest = Reason::NoCampaigns;
    for attempt in attempts {
        match attempt {
            Ok(success) => return Ok(success),
            Err(reason) => closest = closest.max(reason),
        }
    }
    Err(closest)
}
