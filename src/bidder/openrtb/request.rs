//! The top of a bid request: who is asking, about whom, and what is barred throughout.

use std::fmt;

use super::context::{Device, Venue};
use super::fields::{Checked, Field, Flag, Id};
use super::imp::MAX_IMPRESSIONS;
use super::json::Reader;
use super::lists::{List, Names};
use super::user::{Signals, User};
use super::{Allowed, BadRequest, Currency, Dsa, Feedback, Imp, names};

pub(crate) const MAX_USER_ID_BYTES: usize = 256;

/// A bid request, borrowing from the body it came in.
#[derive(Default)]
pub struct Request<'a> {
    body: &'a [u8],
    id: Id<'a>,
    pub(crate) imps: Checked<List<Checked<Imp<'a>>, 1>>,
    /// Whether a restriction on the whole request could not be read.
    pub(crate) illegible: bool,
    tmax: u32,
    test: f64,
    pub(crate) cur: List<Currency, 4>,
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
    pub(crate) dooh: Option<Box<Venue<'a>>>,
    pub(crate) device: Device<'a>,
    pub(crate) user: User<'a>,
    pub(crate) signals: Signals<'a>,
    dsa: Dsa,
    feedback: Vec<Feedback<'a>>,
    clktrkrq: Flag,
}

impl<'a> Field<'a> for Request<'a> {
    fn read(&mut self, json: &mut Reader<'a>) -> bool {
        json.object(|json, key| match key {
            "cur" => self.cur.read(json),
            "wseat" => self.wseat.read_seats(json),
            "bseat" => self.bseat.read(json),
            "bcat" => self.bcat.read(json),
            "acat" => self.acat.read_categories(json),
            "cattax" => self.cattax.read(json),
            "badv" => self.badv.read(json),
            "bapp" => self.bapp.read(json),
            "wlang" | "wlangb" => self.wlang.read_languages(json),
            "id" => self.id.hint(json),
            "imp" => self.imps.hint(json),
            "tmax" => self.tmax.hint(json),
            "test" => self.test.hint(json),
            "site" => self.site.hint(json),
            "app" => self.app.hint(json),
            "dooh" => self.dooh.hint(json),
            "device" => self.device.hint(json),
            "user" => self.user.read(json, &mut self.signals),
            "regs" => self.read_regs(json),
            "ext" => self.read_ext(json),
            _ => json.skip(),
        })
    }
}

impl<'a> Request<'a> {
    /// Reads a request. Pass the body through [`gzip::inflate`](super::gzip::inflate) first.
    #[inline]
    pub fn parse(body: &'a [u8]) -> Result<Self, BadRequest> {
        // Filled in place, since each move would copy the whole of it.
        let mut request = Request::default();
        request.read_body(body)?;
        Ok(request)
    }

    /// Like [`Request::parse`], into a default request that will stay where it is.
    pub(crate) fn read_body(&mut self, body: &'a [u8]) -> Result<(), BadRequest> {
        let mut json = Reader::new(body);
        self.body = body;
        self.illegible = !self.read(&mut json);
        self.signals.forbidden.0 |= self.device.no_tracking.0;
        json.finish()?;
        if self.id().is_empty() {
            Err(BadRequest::NoId)
        } else if self.imps.illegible && self.imps.len() == MAX_IMPRESSIONS {
            Err(BadRequest::TooManyImpressions)
        } else if self.imps.iter().all(|imp| imp.id().is_empty()) {
            Err(BadRequest::NoImpression)
        } else {
            Ok(())
        }
    }

    fn read_regs(&mut self, json: &mut Reader<'a>) -> bool {
        let legible = json.object(|json, key| match key {
            "ext" => json.object(|json, key| self.read_regulation(json, key)),
            _ => self.read_regulation(json, key),
        });
        self.signals.forbidden.0 |= !legible;
        true
    }

    fn read_regulation(&mut self, json: &mut Reader<'a>, key: &str) -> bool {
        if key == "dsa" { self.dsa.hint(json) } else { self.signals.read_member(json, key) }
    }

    #[inline(never)]
    fn read_ext(&mut self, json: &mut Reader<'a>) -> bool {
        json.object(|json, key| match key {
            "bid_feedback" => self.feedback.hint(json),
            "clktrkrq" => self.clktrkrq.hint(json),
            _ => self.read_regulation(json, key),
        });
        true
    }

    /// The exchange's id for this auction.
    pub fn id(&self) -> &str {
        &self.id.0
    }

    /// The request as it came, for reading what the auction has no use for. It is not cleared of identifiers, and
    /// the parts that the auction skipped have not been checked. Empty if those are not UTF-8.
    pub fn json(&self) -> &'a str {
        str::from_utf8(self.body).unwrap_or_default().trim_start_matches('\u{feff}')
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

    /// The host that the ad will show on.
    pub fn domain(&self) -> Option<&str> {
        self.domains().next()
    }

    /// Every host that the request names as the ad's place, the most telling first.
    pub(crate) fn domains(&self) -> impl Iterator<Item = &str> {
        let venues = [self.site.as_ref(), self.app.as_ref(), self.dooh.as_deref()].into_iter().flatten();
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
        self.site.as_ref().or(self.app.as_ref()).or(self.dooh.as_deref())
    }

    /// The exchange's id for the publisher.
    pub(crate) fn publisher_id(&self) -> Option<&str> {
        Some(self.venue()?.publisher_id.0.trim()).filter(|id| !id.is_empty())
    }

    /// The categories of the site or app, of its section and of the page.
    pub(crate) fn categories(&self) -> impl Iterator<Item = &str> {
        self.venue().into_iter().flat_map(Venue::categories).map(str::trim_ascii)
    }

    /// What the Digital Services Act asks of a bid.
    pub(crate) fn dsa(&self) -> Dsa {
        self.dsa
    }

    /// Google's word on earlier bids.
    pub(crate) fn feedback(&self) -> &[Feedback<'a>] {
        &self.feedback
    }

    /// Whether BidSwitch demands its click macro in banners.
    pub(crate) fn wants_click_macro(&self) -> bool {
        self.clktrkrq.0
    }
}

/// Leaves out everything that could identify the user, so that a request is safe to log.
impl fmt::Debug for Request<'_> {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.debug_struct("Request").field("id", &self.id()).field("imps", &self.imps.as_slice()).finish_non_exhaustive()
    }
}
