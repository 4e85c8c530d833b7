//! An impression: the formats it offers, its floor and its deals.

use super::extensions::{DealExt, ImpExt};
use super::fields::{Checked, Codes, Field, Flag, Id, Name};
use super::json::Reader;
use super::lists::List;
use super::native::Native;
use super::{Allowed, DurationFloors, Floor};

pub(super) const MAX_IMPRESSIONS: usize = 256;

/// One ad slot on offer.
#[derive(Debug, Default)]
pub struct Imp<'a> {
    id: Id<'a>,
    tagid: Name<'a>,
    pub(crate) banner: Option<Checked<Banner>>,
    pub(crate) video: Option<Box<Checked<Stream<'a>>>>,
    pub(crate) audio: Option<Box<Checked<Stream<'a>>>>,
    pub(crate) native: Option<Box<Checked<Native>>>,
    pub(crate) floor: Floor,
    pub(crate) pmp: Pmp<'a>,
    pub(crate) secure: Flag,
    pub(crate) instl: Flag,
    pub(crate) exp: u32,
    pub(crate) ssai: u32,
    pub(crate) qty: Quantity,
    /// When the ad is expected to show, in Unix milliseconds. Zero if unknown.
    pub(crate) dt: f64,
    pub(crate) ext: ImpExt<'a>,
}

impl<'a> Field<'a> for Imp<'a> {
    const MOST: usize = MAX_IMPRESSIONS;

    #[inline(never)]
    fn read(&mut self, json: &mut Reader<'a>) -> bool {
        json.object(|json, key| match key {
            "bidfloor" => self.floor.micros.read(json),
            "bidfloorcur" => self.floor.currency.read(json),
            "pmp" => self.pmp.read(json),
            "secure" => self.secure.read(json),
            "qty" => self.qty.read(json),
            "ext" => self.ext.read(json),
            "id" => self.id.hint(json),
            "tagid" => self.tagid.hint(json),
            "banner" => self.banner.hint(json),
            "video" => self.video.hint(json),
            "audio" => self.audio.hint(json),
            "native" => self.native.hint(json),
            "instl" => self.instl.hint(json),
            "exp" => self.exp.hint(json),
            "ssai" => self.ssai.hint(json),
            "dt" => self.dt.hint(json),
            _ => json.skip(),
        })
    }
}

impl Imp<'_> {
    /// The impression's id within its request.
    pub fn id(&self) -> &str {
        &self.id.0
    }

    /// How many sizes, deals, floors and other list entries a campaign may have to be compared with.
    pub(crate) fn list_entries(&self) -> usize {
        let sizes = self.banner.as_ref().map_or(0, |banner| banner.formats.len());
        let streams = [&self.video, &self.audio].into_iter().flatten();
        let durations: usize = streams.map(|slot| slot.rqddurs.len() + slot.duration_floors.ranges.len()).sum();
        let native = self.native.as_ref().map(|native| native.request());
        let native = native.map_or(0, |native| native.assets.len() + native.eventtrackers.len());
        let of_deal = |deal: &Checked<Deal>| 1 + deal.duration_floors.ranges.len() + deal.ext.billing_id.len();
        sizes + durations + native + self.pmp.deals.iter().map(of_deal).sum::<usize>() + self.ext.list_entries()
    }

    /// The publisher's name for the placement.
    pub fn tagid(&self) -> Option<&str> {
        Some(&*self.tagid).filter(|tagid| !tagid.is_empty())
    }
}

#[derive(Debug, Default)]
pub(crate) struct Quantity {
    pub multiplier: Option<f64>,
}

impl Field<'_> for Quantity {
    #[inline(never)]
    fn read(&mut self, json: &mut Reader) -> bool {
        json.object(|json, key| match key {
            "multiplier" => self.multiplier.read(json),
            _ => json.skip(),
        })
    }
}

#[derive(Debug, Default)]
pub(crate) struct Banner {
    pub size: Format,
    pub formats: List<Format, 5>,
    pub btype: Codes,
    pub battr: Codes,
    pub api: Codes,
    pub mimes: Allowed,
}

impl Field<'_> for Banner {
    #[inline(never)]
    fn read(&mut self, json: &mut Reader) -> bool {
        json.object(|json, key| match key {
            "w" => self.size.w.read(json),
            "h" => self.size.h.read(json),
            "format" => self.formats.read(json),
            "btype" => self.btype.read(json),
            "battr" => self.battr.read(json),
            "mimes" => self.mimes.read_mimes(json),
            "api" => self.api.hint(json),
            _ => json.skip(),
        })
    }
}

impl Banner {
    /// The sizes permitted: `format` if it lists any, else `w` and `h`.
    pub fn sizes(&self) -> &[Format] {
        if self.formats.is_empty() { std::slice::from_ref(&self.size) } else { &self.formats }
    }
}

/// An exact size, or a shape with a least width.
#[derive(Debug, Default)]
pub(crate) struct Format {
    pub w: u32,
    pub h: u32,
    pub wratio: u32,
    pub hratio: u32,
    pub wmin: u32,
}

impl Field<'_> for Format {
    fn read(&mut self, json: &mut Reader) -> bool {
        json.object(|json, key| match key {
            "w" => self.w.read(json),
            "h" => self.h.read(json),
            "wratio" => self.wratio.read(json),
            "hratio" => self.hratio.read(json),
            "wmin" => self.wmin.read(json),
            _ => json.skip(),
        })
    }
}

impl Format {
    pub fn is_exact(&self) -> bool {
        self.w > 0 && self.h > 0
    }

    pub fn is_flexible(&self) -> bool {
        self.wratio > 0 && self.hratio > 0
    }
}

/// A video or audio slot.
#[derive(Debug, Default)]
pub(crate) struct Stream<'a> {
    pub mimes: Allowed,
    pub minduration: u32,
    pub maxduration: u32,
    pub rqddurs: Vec<u32>,
    pub protocols: Codes,
    pub minbitrate: u32,
    pub maxbitrate: u32,
    pub linearity: Codes,
    pub delivery: Codes,
    pub battr: Codes,
    pub api: Codes,
    pub w: u32,
    pub h: u32,
    pub boxingallowed: Option<u32>,
    pub skip: Option<u32>,
    pub stitched: Flag,
    /// Whether it offers a banner beside the player.
    pub has_companion: bool,
    pub podid: Name<'a>,
    pub poddur: u32,
    pub maxseq: u32,
    pub sequence: u32,
    pub duration_floors: DurationFloors,
}

impl<'a> Field<'a> for Stream<'a> {
    fn read(&mut self, json: &mut Reader<'a>) -> bool {
        json.object(|json, key| match key {
            "mimes" => self.mimes.read_mimes(json),
            "minduration" => self.minduration.read(json),
            "maxduration" => self.maxduration.read(json),
            "rqddurs" => self.rqddurs.read(json),
            "protocols" | "protocol" => self.protocols.read(json),
            "minbitrate" => self.minbitrate.read(json),
            "maxbitrate" => self.maxbitrate.read(json),
            "linearity" => self.linearity.read(json),
            "delivery" => self.delivery.read(json),
            "battr" => self.battr.read(json),
            "boxingallowed" => self.boxingallowed.read(json),
            "podid" => self.podid.read(json),
            "poddur" => self.poddur.read(json),
            "maxseq" => self.maxseq.read(json),
            "mincpmpersec" => self.duration_floors.per_second.read(json),
            "durfloors" => self.duration_floors.ranges.read(json),
            "api" => self.api.hint(json),
            "w" => self.w.hint(json),
            "h" => self.h.hint(json),
            "skip" => self.skip.hint(json),
            "stitched" => self.stitched.hint(json),
            "companionad" => json.list(|json| {
                self.has_companion |= json.peek() == Some(b'{');
                json.skip()
            }),
            "sequence" => self.sequence.hint(json),
            _ => json.skip(),
        })
    }
}

#[derive(Debug, Default)]
pub(crate) struct Pmp<'a> {
    pub private_auction: Flag,
    pub deals: Vec<Checked<Deal<'a>>>,
}

impl<'a> Field<'a> for Pmp<'a> {
    #[inline(never)]
    fn read(&mut self, json: &mut Reader<'a>) -> bool {
        json.object(|json, key| match key {
            "private_auction" => self.private_auction.read(json),
            "deals" => self.deals.hint(json),
            _ => json.skip(),
        })
    }
}

#[derive(Debug, Default)]
pub(crate) struct Deal<'a> {
    pub id: Id<'a>,
    pub floor: Floor,
    at: u32,
    pub wseat: Allowed,
    pub wadomain: Allowed,
    pub ext: DealExt<'a>,
    pub duration_floors: DurationFloors,
}

impl<'a> Field<'a> for Deal<'a> {
    fn read(&mut self, json: &mut Reader<'a>) -> bool {
        json.object(|json, key| match key {
            "id" => self.id.read(json),
            "bidfloor" => self.floor.micros.read(json),
            "bidfloorcur" => self.floor.currency.read(json),
            "at" => self.at.read(json),
            "wseat" => self.wseat.read_seats(json),
            "wadomain" => self.wadomain.read_advertisers(json),
            "mincpmpersec" => self.duration_floors.per_second.read(json),
            "durfloors" => self.duration_floors.ranges.read(json),
            "ext" => self.ext.hint(json),
            _ => json.skip(),
        })
    }
}

impl Deal<'_> {
    /// Whether the floor is the agreed price.
    pub fn is_fixed_price(&self) -> bool {
        self.at == 3
    }
}
