//! One exchange's profile.

use super::price::{self, Price, PriceKey, Unit};

/// Which notice makes a bid count as spent.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ChargeOn {
    /// The win or the bill, whichever comes first.
    Win,
    /// The bill alone.
    Bill,
}

/// How to bid at one exchange, and how to read its notices. The default is plain OpenRTB.
#[derive(Clone, Debug)]
pub struct Exchange {
    /// Whether this is the profile called `default`.
    pub(crate) is_default: bool,
    pub(crate) win_within: Option<u32>,
    pub(crate) losses_are_final: bool,
    pub(crate) charge_on: Option<ChargeOn>,
    pub(crate) sync_url: Option<Box<str>>,
    pub(crate) seat: Option<Box<str>>,
    pub(crate) notices: Notices,
    pub(crate) price: PriceFormat,
    /// Whether it always charges the bid itself, so that no notice's price is needed or believed.
    pub(crate) is_first_price: bool,
    pub(crate) click: ClickFormat,
    /// The members of the response's `ext`, as JSON without the braces.
    pub(crate) ext: Box<str>,
    /// The same for a bid's `ext`, by `mtype`, from 1.
    pub(crate) bid_ext: [Box<str>; 4],
    pub(crate) max_bytes: Option<usize>,
    pub(crate) max_bids: usize,
    /// Whether `nurl` serves the VAST, in place of `adm`.
    pub(crate) vast_by_url: bool,
    /// Whether a native reply goes inside `{"native": …}`, whatever the request did.
    pub(crate) native_wrapper: bool,
    pub(crate) requires: Requirements,
}

/// The ways in which the exchange tells what became of a bid.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Notices {
    pub nurl: bool,
    pub burl: bool,
    pub lurl: bool,
    /// A tracker in the ad itself calls the bill URL.
    pub markup: bool,
    /// Later requests carry `ext.bid_feedback`.
    pub feedback: bool,
}

#[derive(Clone, Debug)]
pub(crate) struct PriceFormat {
    /// What the exchange replaces with the price. It holds nothing that JSON, HTML or XML would escape.
    pub placeholder: Box<str>,
    pub unit: Unit,
    pub is_encrypted: bool,
    /// A bid is a multiple of this many micros.
    pub step_micros: i64,
    pub is_in_losses: bool,
}

impl PriceFormat {
    /// The lowest bid that the exchange can take, and that is at least `micros`.
    #[inline]
    pub fn round_up(&self, micros: i64) -> i64 {
        self.round_down(micros.saturating_add(self.step_micros - 1))
    }

    #[inline]
    pub fn round_down(&self, micros: i64) -> i64 {
        if self.step_micros == 1 { micros } else { micros - micros % self.step_micros }
    }
}

/// How the exchange counts a banner's clicks.
#[derive(Clone, Debug, Default)]
pub(crate) struct ClickFormat {
    /// Goes before the click URL. It may be empty.
    pub placeholder: Box<str>,
    /// Whether the click URL is percent-encoded after it.
    pub escapes_target: bool,
    /// A script that follows the banner where a request has `ext.clktrkrq`, escaped for the inside of a JSON string.
    pub script: Box<str>,
}

/// What the exchange demands of every bid.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Requirements {
    pub seat: bool,
    pub cat: bool,
    /// For banners.
    pub iurl: bool,
    pub one_adomain: bool,
    /// A `crid` that no other campaign uses, of at most 64 bytes.
    pub unique_crid: bool,
    /// One of the billing ids that the impression offers.
    pub billing_id: bool,
    /// Restricted categories are declared, and bid only where the impression allows them.
    pub restricted_category: bool,
    /// The page of an advertised app in its store.
    pub storeurl: bool,
    /// A banner's link leads through the click macro. The exchange judges that when it reviews the ad.
    pub click_macro: bool,
}

impl Default for Exchange {
    fn default() -> Self {
        Self {
            is_default: true,
            win_within: None,
            losses_are_final: false,
            charge_on: None,
            sync_url: None,
            seat: None,
            notices: Notices { nurl: true, burl: true, lurl: true, ..Notices::default() },
            price: PriceFormat {
                placeholder: "${AUCTION_PRICE}".into(),
                unit: Unit::Cpm,
                is_encrypted: false,
                step_micros: 1,
                is_in_losses: true,
            },
            is_first_price: false,
            click: ClickFormat::default(),
            ext: Box::default(),
            bid_ext: Default::default(),
            max_bytes: None,
            max_bids: usize::MAX,
            vast_by_url: false,
            native_wrapper: false,
            requires: Requirements::default(),
        }
    }
}

impl Exchange {
    /// The seconds within which it sends a win notice for every bid that wins, if it promises that.
    pub fn win_within(&self) -> Option<u32> {
        self.win_within
    }

    /// Whether it promises that no win follows a loss notice.
    pub fn losses_are_final(&self) -> bool {
        self.losses_are_final
    }

    /// Which of its notices is charged, or `None` to leave that to the bidder's own setting.
    pub fn charge_on(&self) -> Option<ChargeOn> {
        // Waiting for a bill that cannot come would make every impression look free.
        if self.notices.burl || self.notices.markup { self.charge_on } else { Some(ChargeOn::Win) }
    }

    /// Where `/sync` redirects. It holds `{{uid}}`.
    pub fn sync_url(&self) -> Option<&str> {
        self.sync_url.as_deref()
    }

    /// Whether its prices cannot be read without a [`PriceKey`].
    pub fn encrypts_prices(&self) -> bool {
        self.price.is_encrypted
    }

    /// Reads the price in a notice about a bid of `bid_micros`, a CPM in the bid's currency.
    ///
    /// With a `key`, only a price that was encrypted with it is believed.
    pub fn read_price(&self, text: &str, key: Option<&PriceKey>, bid_micros: i64) -> Price {
        price::read(text, self.price.unit, key, bid_micros)
    }
}
