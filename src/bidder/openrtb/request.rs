//! The top of a bid request: who is asking, about whom, and what is barred throughout.

use std::fmt;

use serde::de::SeqAccess;

use super::lenient::{Checked, Codes, Field, Flag, Id, Name, Names, Scalar, object, read_document, read_items};
use super::{Allowed, Currency, Dsa, Feedback, Imp, gzip, names};

pub(super) const MAX_IMPRESSIONS: usize = 256;
pub(crate) const MAX_USER_ID_BYTES: usize = 256;

/// A bid request, borrowing from the body it came in.
#[derive(Default)]
pub struct Request<'a> {
    json: &'a str,
    id: Id<'a>,
    pub(crate) imps: Checked<Vec<Checked<Imp<'a>>>>,
    /// Whether a restriction on the whole request could not be read.
    pub(crate) illegible: bool,
    tmax: u32,
    test: f64,
    /// The auction's type: 1 for first price, 2 for second. Zero if unstated.
    pub(crate) at: u32,
    pub(crate) cur: Vec<Currency>,
    pub(crate) wseat: Allowed,
    pub(crate) bseat: Names<'a>,
    pub(crate) bcat: Names<'a>,
    pub(crate) acat: Allowed,
    pub(crate) cattax: u32,
    pub(crate) badv: Names<'a>,
    pub(crate) bapp: Names<'a>,
    pub(crate) wlang: Allowed,
    pub(crate) site: Option<Venue<'a>>,
    pub(crate) app: Option<Venue<'a>>,
    pub(crate) dooh: Option<Venue<'a>>,
    pub(crate) device: Device<'a>,
    user: User<'a>,
    regs: Checked<Regs<'a>>,
    ext: Regs<'a>,
}

object!(Request<'a> as request;
    rules {
        "cur" => request.cur,
        "wseat" => request.wseat.of_seats(),
        "bseat" => request.bseat,
        "bcat" => request.bcat,
        "acat" => request.acat.of_categories(),
        "cattax" => request.cattax,
        "badv" => request.badv,
        "bapp" => request.bapp,
        "wlang" | "wlangb" => request.wlang.of_languages(),
    }
    hints {
        "id" => request.id,
        "imp" => request.imps,
        "tmax" => request.tmax,
        "test" => request.test,
        "at" => request.at,
        "site" => request.site,
        "app" => request.app,
        "dooh" => request.dooh,
        "device" => request.device,
        "user" => request.user,
        "regs" => request.regs,
        "ext" => request.ext,
    }
);

impl<'a> Request<'a> {
    /// Reads a request. Pass the body through [`gzip::inflate`] first.
    pub fn parse(body: &'a [u8]) -> Result<Self, BadRequest> {
        let text = str::from_utf8(body).map_err(|error| BadRequest::NotUtf8 { offset: error.valid_up_to() })?;
        let mut request = Request::default();
        request.json = text.trim_start_matches('\u{feff}');
        request.illegible = !read_document(request.json, &mut request).map_err(BadRequest::NotJson)?;
        if request.device.os.is_empty() {
            request.device.os = std::mem::take(&mut request.device.sua.platform.brand);
        }
        if request.id().is_empty() {
            Err(BadRequest::NoId)
        } else if request.imps.illegible && request.imps.len() == MAX_IMPRESSIONS {
            Err(BadRequest::TooManyImpressions)
        } else if request.imps.iter().all(|imp| imp.id().is_empty()) {
            Err(BadRequest::NoImpression)
        } else {
            Ok(request)
        }
    }

    /// The exchange's id for this auction.
    pub fn id(&self) -> &str {
        &self.id.0
    }

    /// The request as it came, for reading what the auction has no use for. It is not cleared of identifiers.
    pub fn json(&self) -> &'a str {
        self.json
    }

    /// The milliseconds that the exchange will wait, network time included.
    pub fn tmax(&self) -> Option<u32> {
        (self.tmax > 0).then_some(self.tmax)
    }

    /// Whether nothing will be billed.
    pub fn is_test(&self) -> bool {
        // Only a clear 1 will do: a real auction mistaken for a test would go unaccounted for.
        self.test == 1.0
    }

    /// Whether COPPA, GDPR, a US opt-out or the device's own settings forbid using identifiers.
    pub fn is_private(&self) -> bool {
        self.device.no_tracking.0 || self.regs.illegible || self.regs.forbid_ids() || self.ext.forbid_ids()
    }

    /// `user.buyeruid`, else `device.ifa`, else `user.id`; and none if the request [is private](Self::is_private).
    pub fn user_id(&self) -> Option<&str> {
        if self.is_private() {
            return None;
        }
        // All zeros stand for every user who has opted out.
        let names_somebody =
            |id: &&str| id.len() <= MAX_USER_ID_BYTES && id.bytes().any(|b| !matches!(b, b'0' | b'-' | b' '));
        [&self.user.buyeruid, &self.device.ifa, &self.user.id].into_iter().map(|id| &*id.0).find(names_somebody)
    }

    /// The host that the ad will show on.
    pub fn domain(&self) -> Option<&str> {
        self.domains().next()
    }

    /// Every host that the request names as the ad's place, the most telling first.
    pub(crate) fn domains(&self) -> impl Iterator<Item = &str> {
        let venues = [&self.site, &self.app, &self.dooh].into_iter().flatten();
        venues.flat_map(|venue| [&venue.domain, &venue.page]).filter_map(|text| names::host(text))
    }

    /// The store id of the app that the ad will show in.
    pub fn bundle(&self) -> Option<&str> {
        self.app.as_ref().map(|app| app.bundle.trim()).filter(|bundle| !bundle.is_empty())
    }

    /// The device's country, as three capitals.
    pub fn country(&self) -> Option<&'static str> {
        names::country(&self.device.geo.country)
    }

    pub(crate) fn region(&self) -> Option<&str> {
        Some(self.device.geo.region.trim_ascii()).filter(|name| !name.is_empty())
    }

    pub(crate) fn city(&self) -> Option<&str> {
        Some(self.device.geo.city.trim_ascii()).filter(|name| !name.is_empty())
    }

    pub(crate) fn metro(&self) -> Option<&str> {
        Some(self.device.geo.metro.trim_ascii()).filter(|name| !name.is_empty())
    }

    pub(crate) fn zip(&self) -> Option<&str> {
        Some(self.device.geo.zip.trim_ascii()).filter(|name| !name.is_empty())
    }

    pub(crate) fn os(&self) -> Option<&str> {
        Some(self.device.os.trim_ascii()).filter(|name| !name.is_empty())
    }

    /// The site, else the app, else the outdoor screen.
    fn venue(&self) -> Option<&Venue<'a>> {
        self.site.as_ref().or(self.app.as_ref()).or(self.dooh.as_ref())
    }

    /// The exchange's id for the publisher.
    pub(crate) fn publisher_id(&self) -> Option<&str> {
        Some(self.venue()?.publisher.id.0.trim()).filter(|id| !id.is_empty())
    }

    /// The categories of the site or app, of its section and of the page.
    pub(crate) fn categories(&self) -> impl Iterator<Item = &str> {
        self.venue().into_iter().flat_map(|venue| venue.cat.iter()).map(str::trim_ascii)
    }

    /// What the Digital Services Act asks of a bid.
    pub(crate) fn dsa(&self) -> Dsa {
        self.regs.dsa
    }

    /// Google's word on earlier bids.
    pub(crate) fn feedback(&self) -> &[Feedback<'a>] {
        &self.ext.feedback
    }

    /// Whether BidSwitch demands its click macro in banners.
    pub(crate) fn wants_click_macro(&self) -> bool {
        self.ext.clktrkrq.0
    }
}

/// Leaves out everything that could identify the user, so that a request is safe to log.
impl fmt::Debug for Request<'_> {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.debug_struct("Request").field("id", &self.id()).field("imps", &*self.imps).finish_non_exhaustive()
    }
}

/// A site, an app or an outdoor screen.
#[derive(Default)]
pub(crate) struct Venue<'a> {
    domain: Name<'a>,
    page: Name<'a>,
    bundle: Name<'a>,
    cat: Names<'a>,
    publisher: Publisher<'a>,
}

#[derive(Default)]
struct Publisher<'a> {
    id: Id<'a>,
}

object!(Publisher<'a> as publisher; rules {} hints { "id" => publisher.id, });

object!(Venue<'a> as venue;
    rules {}
    hints {
        "domain" => venue.domain,
        "page" => venue.page,
        "bundle" => venue.bundle,
        "cat" | "sectioncat" | "pagecat" => venue.cat,
        "publisher" => venue.publisher,
    }
);

#[derive(Default)]
pub(crate) struct Device<'a> {
    pub devicetype: u32,
    pub os: Name<'a>,
    pub language: Name<'a>,
    pub geo: Geo<'a>,
    sua: UserAgent<'a>,
    w: u32,
    h: u32,
    pxratio: f64,
    ifa: Id<'a>,
    no_tracking: Flag,
}

object!(Device<'a> as device;
    rules {}
    hints {
        "devicetype" => device.devicetype,
        "os" => device.os,
        "language" | "langb" => device.language,
        "geo" => device.geo,
        "sua" => device.sua,
        "w" => device.w,
        "h" => device.h,
        "pxratio" => device.pxratio,
        "ifa" => device.ifa,
        "lmt" | "dnt" => device.no_tracking,
    }
);

impl Device<'_> {
    /// The screen in device-independent pixels, as creatives are measured. Zero if unknown.
    pub fn screen(&self) -> (u32, u32) {
        let scale = |physical| (f64::from(physical) / self.pxratio.max(1.0)).round() as u32;
        (scale(self.w), scale(self.h))
    }
}

#[derive(Default)]
struct UserAgent<'a> {
    platform: Platform<'a>,
}

object!(UserAgent<'a> as sua; rules {} hints { "platform" => sua.platform, });

#[derive(Default)]
struct Platform<'a> {
    brand: Name<'a>,
}

object!(Platform<'a> as platform; rules {} hints { "brand" => platform.brand, });

#[derive(Default)]
pub(crate) struct Geo<'a> {
    country: Name<'a>,
    pub region: Name<'a>,
    pub city: Name<'a>,
    pub metro: Name<'a>,
    pub zip: Name<'a>,
}

object!(Geo<'a> as geo; rules {} hints {
    "country" => geo.country, "region" => geo.region, "city" => geo.city, "metro" => geo.metro, "zip" => geo.zip,
});

#[derive(Default)]
struct User<'a> {
    id: Id<'a>,
    buyeruid: Id<'a>,
}

object!(User<'a> as user; rules {} hints { "id" => user.id, "buyeruid" => user.buyeruid, });

/// Privacy signals. Before 2.6 most of them travelled in an `ext`.
#[derive(Default)]
struct Regs<'a> {
    restricted: Flag,
    us_privacy: OptOut,
    gpp: Name<'a>,
    gpp_sid: Codes,
    dsa: Dsa,
    feedback: Vec<Feedback<'a>>,
    clktrkrq: Flag,
}

object!(Regs<'a> as regs;
    rules {
        "coppa" | "gdpr" | "gpc" => regs.restricted,
        "us_privacy" => regs.us_privacy,
        "gpp" => regs.gpp,
        "gpp_sid" => regs.gpp_sid,
        "ext" => *regs,
    }
    hints { "dsa" => regs.dsa, "bid_feedback" => regs.feedback, "clktrkrq" => regs.clktrkrq, }
);

impl Regs<'_> {
    fn forbid_ids(&self) -> bool {
        // We cannot read a GPP string, so any section in force may hold an opt-out. Sections -1 and 0 mean none.
        let no_section = Codes::default().with(0);
        let gpp_applies = if self.gpp_sid.is_empty() { !self.gpp.is_empty() } else { !no_section.covers(self.gpp_sid) };
        self.restricted.0 || self.us_privacy.0 || gpp_applies
    }
}

/// Whether any of a request's US privacy strings states an opt-out, or is malformed.
#[derive(Default)]
struct OptOut(bool);

impl<'a> Field<'a> for OptOut {
    fn scalar(&mut self, value: Scalar<'a>) -> bool {
        self.0 |= !matches!(value.into_text().as_bytes(), [_, _, b'N' | b'n' | b'-', _]);
        true
    }

    fn list<A: SeqAccess<'a>>(&mut self, items: A) -> Result<bool, A::Error> {
        read_items(self, items)
    }
}

/// Why a body is not a bid request. The answer is a 400. The message never quotes the body.
#[derive(Debug)]
#[non_exhaustive]
pub enum BadRequest {
    /// It starts like gzip, but is damaged.
    BadGzip,
    /// It inflates to more than [`gzip::MAX_INFLATED_BYTES`].
    TooLarge,
    /// It is not UTF-8.
    NotUtf8 {
        /// Where the first stray byte is.
        offset: usize,
    },
    /// It is not JSON.
    NotJson(serde_json::Error),
    /// It is not an object with an `id`.
    NoId,
    /// It has no impression with an `id`.
    NoImpression,
    /// It has more than 256 impressions.
    TooManyImpressions,
}

impl fmt::Display for BadRequest {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Self::BadGzip => write!(f, "the gzip data is damaged or cut short; send it whole, or uncompressed"),
            Self::TooLarge => write!(f, "the request inflates past {} bytes; send less", gzip::MAX_INFLATED_BYTES),
            Self::NotUtf8 { offset } => write!(f, "byte {offset} of the request is not UTF-8; encode it as UTF-8"),
            Self::NotJson(error) => write!(f, "the request is not JSON: {error}"),
            Self::NoId => write!(f, "the request has no \"id\"; send one OpenRTB 2.x object with \"id\" and \"imp\""),
            Self::NoImpression => write!(f, "the request has no impression; \"imp\" must list objects with an \"id\""),
            Self::TooManyImpressions => write!(f, "the request has over {MAX_IMPRESSIONS} impressions; split it"),
        }
    }
}

impl std::error::Error for BadRequest {}
