//! A creative: what a request's restrictions are checked against, and its share of a bid as ready-made bytes.

use super::markup::Markup;
use crate::bidder::openrtb::Codes;

/// The attribute by which a video says that it can be skipped.
pub(crate) const SKIPPABLE: u32 = 16;

// OpenRTB's numbers for `linearity`, `delivery` and `api`.
pub(super) const LINEAR: u32 = 1;
pub(super) const OVERLAY: u32 = 2;
pub(super) const STREAMING: u32 = 1;
pub(super) const PROGRESSIVE: u32 = 2;
pub(super) const VPAID_1: u32 = 1;
pub(super) const VPAID_2: u32 = 2;
pub(super) const MRAID_1: u32 = 3;

/// The four kinds of ad, numbered as in a bid's `mtype`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum MediaType {
    /// HTML of a fixed size.
    Banner = 1,
    /// VAST, with pictures.
    Video = 2,
    /// VAST, without.
    Audio = 3,
    /// Texts and images that the publisher lays out.
    Native = 4,
}

/// One ad of a campaign.
#[derive(Debug)]
pub struct Creative {
    pub(super) id: Box<str>,
    pub(crate) media: Media,
    pub(crate) attr: Codes,
    pub(crate) api: Codes,
    pub(crate) language: Option<Box<str>>,
    /// Its share of the impressions that it fits, against the campaign's other creatives that have one.
    pub(crate) weight: Option<u32>,
    pub(super) landing: Option<Box<str>>,
    /// Whether it loads anything over plain HTTP.
    pub(crate) insecure: bool,
    /// Whether it holds `{{bill_url}}`, and so is only as secure as the notice URLs are.
    pub(crate) calls_bill_url: bool,
    /// Whether it holds `{{click_url}}` or `{{click_id}}`, and so needs a click token.
    pub(crate) names_click: bool,
    /// Google's restricted categories that the ad falls in.
    pub(crate) restricted_category: Box<[u32]>,
    pub(crate) has_iurl: bool,
    /// A bid's `adomain` and `crid`, each with a comma before it. Some exchanges want them in another form.
    pub(crate) adomain_member: Box<[u8]>,
    pub(crate) crid_member: Box<[u8]>,
    /// The other members of a bid that never change, each with a comma before it.
    pub(crate) bid_members: Box<[u8]>,
}

impl Creative {
    /// The id, unique in its campaign.
    pub fn id(&self) -> &str {
        &self.id
    }

    /// Where `{{click_url}}` leads. It may hold `{{click_id}}`.
    pub fn landing(&self) -> Option<&str> {
        self.landing.as_deref()
    }

    /// How many seconds a video or an audio ad plays for. Zero if that is not known, and for other kinds.
    pub fn duration(&self) -> u32 {
        match &self.media {
            Media::Video(ad) | Media::Audio(ad) => ad.duration,
            Media::Banner(_) | Media::Native(_) => 0,
        }
    }

    pub(crate) fn is_sequence(&self) -> bool {
        matches!(&self.media, Media::Video(ad) | Media::Audio(ad) if ad.is_sequence)
    }

    /// What kind of ad it is.
    pub fn media_type(&self) -> MediaType {
        self.media.media_type()
    }
}

#[derive(Debug)]
pub(crate) enum Media {
    Banner(BannerAd),
    Video(Box<StreamAd>),
    Audio(Box<StreamAd>),
    Native(Box<NativeAd>),
}

impl Media {
    pub fn media_type(&self) -> MediaType {
        match self {
            Self::Banner(_) => MediaType::Banner,
            Self::Video(_) => MediaType::Video,
            Self::Audio(_) => MediaType::Audio,
            Self::Native(_) => MediaType::Native,
        }
    }
}

#[derive(Debug)]
pub(crate) struct BannerAd {
    pub w: u32,
    pub h: u32,
    /// Which of the kinds in a request's `btype` the markup is.
    pub kinds: Codes,
    /// Everything it loads, if that is known.
    pub mimes: Box<[Box<str>]>,
    /// Whether the file names no types, so that it also passes as plain HTML.
    pub is_html: bool,
    pub adm: Markup,
}

/// A video or an audio ad. A number that nobody has stated is zero.
#[derive(Debug)]
pub(crate) struct StreamAd {
    pub w: u32,
    pub h: u32,
    /// The ads in its VAST, of which there is at least one. A player must be able to play each.
    pub parts: Box<[StreamPart]>,
    /// The most seconds that it plays for.
    pub duration: u32,
    /// Less than `duration` if the player chooses between ads of different lengths.
    pub least_duration: u32,
    /// Whether it is several ads that play one after another.
    pub is_sequence: bool,
    /// Whether it plays only where there is room for a banner beside the player.
    pub needs_companion: bool,
    pub protocol: u32,
    pub adm: Markup,
}

/// One `<Ad>` of a VAST document.
#[derive(Debug, PartialEq)]
pub(crate) struct StreamPart {
    pub linearity: u32,
    /// The alternatives it comes in.
    pub files: Box<[MediaFile]>,
}

#[derive(Clone, Debug, PartialEq)]
pub(crate) struct MediaFile {
    pub mime: Box<str>,
    /// In Kbps. The two differ for an adaptive stream.
    pub min_bitrate: u32,
    pub max_bitrate: u32,
    pub delivery: u32,
    pub w: u32,
    pub h: u32,
    /// The framework without which it cannot play.
    pub api: u32,
}

impl Default for MediaFile {
    fn default() -> Self {
        Self { mime: "".into(), min_bitrate: 0, max_bitrate: 0, delivery: PROGRESSIVE, w: 0, h: 0, api: 0 }
    }
}

/// The parts of a native reply. Each [`Markup`] is JSON text, to go inside the bid's `adm` string.
#[derive(Debug)]
pub(crate) struct NativeAd {
    pub link: Markup,
    /// Where the buyer's privacy notice is.
    pub privacy: Option<Markup>,
    pub titles: Vec<NativeText>,
    pub data: Vec<NativeText>,
    pub images: Vec<NativeImage>,
    /// The URLs of its impression pixels, without quotes.
    pub pixels: Vec<Markup>,
}

#[derive(Debug)]
pub(crate) struct NativeText {
    pub kind: u32,
    pub characters: u32,
    pub member: Markup,
}

#[derive(Debug)]
pub(crate) struct NativeImage {
    pub kind: u32,
    pub w: u32,
    pub h: u32,
    pub mime: Option<Box<str>>,
    pub member: Markup,
}
