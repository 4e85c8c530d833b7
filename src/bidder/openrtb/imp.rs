//! An impression: the formats it offers, its floor and its deals.

use super::extensions::{DealExt, ImpExt};
use super::lenient::{Checked, Codes, Flag, Id, Name, object};
use super::native::Native;
use super::request::MAX_IMPRESSIONS;
use super::{Allowed, DurationFloors, Floor};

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

object!(Imp<'a> as imp, at most MAX_IMPRESSIONS;
    rules {
        "bidfloor" => imp.floor.micros,
        "bidfloorcur" => imp.floor.currency,
        "pmp" => imp.pmp,
        "secure" => imp.secure,
        "qty" => imp.qty,
        "ext" => imp.ext,
    }
    hints {
        "id" => imp.id,
        "tagid" => imp.tagid,
        "banner" => imp.banner,
        "video" => imp.video,
        "audio" => imp.audio,
        "native" => imp.native,
        "instl" => imp.instl,
        "exp" => imp.exp,
        "ssai" => imp.ssai,
        "dt" => imp.dt,
    }
);

impl Imp<'_> {
    /// The impression's id within its request.
    pub fn id(&self) -> &str {
        &self.id.0
    }

    /// How many sizes, deals, durations, assets and trackers a campaign may have to be compared with.
    pub(crate) fn list_entries(&self) -> usize {
        let sizes = self.banner.as_ref().map_or(0, |banner| banner.formats.len());
        let durations = |slot: &Option<Box<Checked<Stream>>>| slot.as_ref().map_or(0, |slot| slot.rqddurs.len());
        let native = self.native.as_ref().map(|native| native.request());
        let native = native.map_or(0, |native| native.assets.len() + native.eventtrackers.len());
        sizes + durations(&self.video) + durations(&self.audio) + native + self.pmp.deals.len()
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

object!(Quantity as qty; rules { "multiplier" => qty.multiplier, } hints {});

#[derive(Debug, Default)]
pub(crate) struct Banner {
    pub size: Format,
    pub formats: Vec<Format>,
    pub btype: Codes,
    pub battr: Codes,
    pub api: Codes,
    pub mimes: Allowed,
}

object!(Banner as banner;
    rules {
        "w" => banner.size.w,
        "h" => banner.size.h,
        "format" => banner.formats,
        "btype" => banner.btype,
        "battr" => banner.battr,
        "mimes" => banner.mimes.of_mimes(),
    }
    hints { "api" => banner.api, }
);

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

object!(Format as format;
    rules {
        "w" => format.w,
        "h" => format.h,
        "wratio" => format.wratio,
        "hratio" => format.hratio,
        "wmin" => format.wmin,
    }
    hints {}
);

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
    pub podid: Name<'a>,
    pub poddur: u32,
    pub maxseq: u32,
    pub podseq: i32,
    pub slotinpod: i32,
    pub sequence: u32,
    pub poddedupe: Codes,
    pub duration_floors: DurationFloors,
}

object!(Stream<'a> as stream;
    rules {
        "mimes" => stream.mimes.of_mimes(),
        "minduration" => stream.minduration,
        "maxduration" => stream.maxduration,
        "rqddurs" => stream.rqddurs,
        "protocols" | "protocol" => stream.protocols,
        "minbitrate" => stream.minbitrate,
        "maxbitrate" => stream.maxbitrate,
        "linearity" => stream.linearity,
        "delivery" => stream.delivery,
        "battr" => stream.battr,
        "boxingallowed" => stream.boxingallowed,
        "podid" => stream.podid,
        "poddur" => stream.poddur,
        "maxseq" => stream.maxseq,
        "mincpmpersec" => stream.duration_floors.per_second,
        "durfloors" => stream.duration_floors.ranges,
    }
    hints {
        "api" => stream.api,
        "w" => stream.w,
        "h" => stream.h,
        "skip" => stream.skip,
        "stitched" => stream.stitched,
        "podseq" => stream.podseq,
        "slotinpod" => stream.slotinpod,
        "sequence" => stream.sequence,
        "poddedupe" => stream.poddedupe,
    }
);

#[derive(Debug, Default)]
pub(crate) struct Pmp<'a> {
    pub private_auction: Flag,
    pub deals: Vec<Checked<Deal<'a>>>,
}

object!(Pmp<'a> as pmp;
    rules { "private_auction" => pmp.private_auction, }
    hints { "deals" => pmp.deals, }
);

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

object!(Deal<'a> as deal;
    rules {
        "id" => deal.id,
        "bidfloor" => deal.floor.micros,
        "bidfloorcur" => deal.floor.currency,
        "at" => deal.at,
        "wseat" => deal.wseat.of_seats(),
        "wadomain" => deal.wadomain.of_advertisers(),
        "mincpmpersec" => deal.duration_floors.per_second,
        "durfloors" => deal.duration_floors.ranges,
    }
    hints { "ext" => deal.ext, }
);

impl Deal<'_> {
    /// Whether the floor is the agreed price.
    pub fn is_fixed_price(&self) -> bool {
        self.at == 3
    }
}
