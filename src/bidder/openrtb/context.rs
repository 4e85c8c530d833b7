//! Where an ad would show: the site or app, and the device.

use super::fields::{Deferred, Field, Flag, Id, Name, hint_in};
use super::json::Reader;
use super::lists::Names;

/// A site, an app or an outdoor screen.
#[derive(Default)]
pub(crate) struct Venue<'a> {
    pub(super) domain: Name<'a>,
    pub(super) page: Name<'a>,
    pub(super) bundle: Name<'a>,
    pub(super) publisher_id: Id<'a>,
    cat: Names<'a>,
    sectioncat: Names<'a>,
    pagecat: Names<'a>,
}

impl<'a> Field<'a> for Venue<'a> {
    #[inline(never)]
    fn read(&mut self, json: &mut Reader<'a>) -> bool {
        json.object(|json, key| match key {
            "domain" => self.domain.hint(json),
            "page" => self.page.hint(json),
            "bundle" => self.bundle.hint(json),
            "publisher" => hint_in(json, "id", &mut self.publisher_id),
            "cat" => self.cat.hint(json),
            "sectioncat" => self.sectioncat.hint(json),
            "pagecat" => self.pagecat.hint(json),
            _ => json.skip(),
        })
    }
}

impl Venue<'_> {
    pub(super) fn categories(&self) -> impl Iterator<Item = &str> {
        self.cat.iter().chain(self.sectioncat.iter()).chain(self.pagecat.iter())
    }
}

#[derive(Default)]
pub(crate) struct Device<'a> {
    pub devicetype: u32,
    /// `os`, else the platform in the browser's client hints.
    pub os: Name<'a>,
    pub language: Name<'a>,
    pub geo: Geo<'a>,
    w: u32,
    h: u32,
    pxratio: f64,
    pub ifa: Id<'a>,
    pub(super) no_tracking: Flag,
}

impl<'a> Field<'a> for Device<'a> {
    #[inline(never)]
    fn read(&mut self, json: &mut Reader<'a>) -> bool {
        let mut client_hints = Deferred::default();
        let legible = json.object(|json, key| match key {
            "devicetype" => self.devicetype.hint(json),
            "os" => self.os.hint(json),
            "sua" => client_hints.hint(json),
            "language" | "langb" => self.language.hint(json),
            "geo" => self.geo.hint(json),
            "w" => self.w.hint(json),
            "h" => self.h.hint(json),
            "pxratio" => self.pxratio.hint(json),
            "ifa" => self.ifa.hint(json),
            "lmt" | "dnt" => self.no_tracking.hint(json),
            _ => json.skip(),
        });
        if self.os.is_empty()
            && let Some(mut json) = client_hints.reader()
        {
            json.object(|json, key| if key == "platform" { hint_in(json, "brand", &mut self.os) } else { json.skip() });
        }
        legible
    }
}

impl Device<'_> {
    /// The screen in device-independent pixels, as creatives are measured. Zero if unknown.
    pub fn screen(&self) -> (u32, u32) {
        let scale = |physical| (f64::from(physical) / self.pxratio.max(1.0)).round() as u32;
        (scale(self.w), scale(self.h))
    }
}

#[derive(Default)]
pub(crate) struct Geo<'a> {
    pub(super) country: Name<'a>,
    pub region: Name<'a>,
    pub city: Name<'a>,
    pub metro: Name<'a>,
    pub zip: Name<'a>,
}

impl<'a> Field<'a> for Geo<'a> {
    fn read(&mut self, json: &mut Reader<'a>) -> bool {
        json.object(|json, key| match key {
            "country" => self.country.hint(json),
            "region" => self.region.hint(json),
            "city" => self.city.hint(json),
            "metro" => self.metro.hint(json),
            "zip" => self.zip.hint(json),
            _ => json.skip(),
        })
    }
}
