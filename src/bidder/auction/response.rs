//! Writes the bid response, mostly by copying bytes that were prepared when the book was loaded.

use std::fmt;

use super::{Auction, Candidate, fit, native};
use crate::bidder::campaigns::creative::Media;
use crate::bidder::campaigns::markup::Blank;
use crate::bidder::openrtb::write_micros;
use crate::engine::net::buffer_pool;
use crate::text::digits;

/// Room for a bid's keys, ids, numbers and macros, and for the response around it.
const PUNCTUATION_BYTES: usize = 448;

/// Where notices are sent: the start of every `nurl`, `burl` and `lurl`.
#[derive(Clone, Debug)]
pub struct NoticeBase(String);

impl NoticeBase {
    /// Takes a URL such as `https://bidder.example` or `https://example.com/rtb/`.
    ///
    /// It may hold only characters that mean the same in JSON, HTML, XML and scripts, since it is copied into all four.
    pub fn new(url: &str) -> Result<Self, BadNoticeBase> {
        let url = url.trim_end_matches('/');
        let rest = url.strip_prefix("https://").or_else(|| url.strip_prefix("http://")).ok_or(BadNoticeBase)?;
        let is_plain = rest.bytes().all(|byte| is_url_safe(byte) || b":/%[]".contains(&byte));
        if is_plain && !rest.starts_with('/') { Ok(Self(url.into())) } else { Err(BadNoticeBase) }
    }

    /// The URL, without a slash at its end.
    pub fn as_str(&self) -> &str {
        &self.0
    }

    pub(super) fn is_https(&self) -> bool {
        self.0.starts_with("https")
    }
}

/// A URL that cannot be the start of a notice URL.
#[derive(Debug)]
pub struct BadNoticeBase;

impl fmt::Display for BadNoticeBase {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str(
            "the public URL must be http:// or https://, a host and at most a plain path, as in https://bidder.example",
        )
    }
}

impl std::error::Error for BadNoticeBase {}

fn is_url_safe(byte: u8) -> bool {
    byte.is_ascii_alphanumeric() || matches!(byte, b'-' | b'_' | b'.' | b'~')
}

/// A bid response under construction.
pub struct Response<'a> {
    auction: &'a Auction<'a>,
    out: Vec<u8>,
}

impl<'a> Response<'a> {
    /// Starts a response. Nothing is written or allocated before the first bid.
    pub fn new(auction: &'a Auction<'a>) -> Self {
        Self { auction, out: Vec::new() }
    }

    /// Adds a bid that will wait `exp_seconds` for its notices.
    ///
    /// `token` goes into the three notice URLs as `t`. It and `bid_id` are copied as they are, so they must consist of
    /// ASCII letters, digits and `-_.~`.
    pub fn add(&mut self, candidate: &Candidate, bid_id: &[u8], token: &[u8], exp_seconds: u32) {
        debug_assert!(bid_id.iter().chain(token).all(|&byte| is_url_safe(byte)), "ids and tokens must be URL-safe");
        let (out, creative, imp) = (&mut self.out, candidate.creative(), candidate.imp());
        let base = self.auction.notices.0.as_bytes();
        let markup_bytes = match &creative.media {
            Media::Banner(ad) => ad.adm.fixed_len(),
            Media::Video(ad) | Media::Audio(ad) => ad.adm.fixed_len(),
            Media::Native(_) => 1024,
        };
        let bytes = PUNCTUATION_BYTES + 3 * (base.len() + token.len()) + creative.bid_members.len() + markup_bytes;

        if !out.is_empty() {
            out.reserve(bytes);
            out.push(b',');
        } else {
            *out = buffer_pool::take(bytes);
            put(out, [b"{\"id\":"]);
            put_string(out, self.auction.request.id());
            put(out, [b",\"cur\":\"", candidate.currency().as_bytes(), b"\",\"seatbid\":[{"]);
            if let Some(seat) = &self.auction.exchange.seat {
                put(out, [b"\"seat\":"]);
                put_string(out, seat);
                out.push(b',');
            }
            put(out, [b"\"bid\":["]);
        }
        put(out, [b"{\"id\":\"", bid_id, b"\",\"impid\":"]);
        put_string(out, imp.id());
        put(out, [b",\"price\":"]);
        write_micros(out, candidate.bid_micros());
        put(out, [b",\"exp\":"]);
        digits::put(out, exp_seconds.into());
        if let Some(deal_id) = candidate.deal_id() {
            put(out, [b",\"dealid\":"]);
            put_string(out, deal_id);
        }
        put(
            out,
            [
                &creative.adomain_member,
                &creative.crid_member,
                &creative.bid_members,
                b",\"nurl\":\"",
                base,
                b"/win?t=",
                token,
            ],
        );
        put(out, [b"&price=${AUCTION_PRICE}\",\"burl\":\"", base, b"/bill?t=", token]);
        put(out, [b"&price=${AUCTION_PRICE}\",\"lurl\":\"", base, b"/loss?t=", token]);
        put(out, [b"&price=${AUCTION_PRICE}&reason=${AUCTION_LOSS}\",\"adm\":\""]);
        let fill_blank = |out: &mut Vec<u8>, blank| match blank {
            Blank::BidId | Blank::ClickId => put(out, [bid_id]),
            Blank::ClickUrl => put(out, [base, b"/click?id=", bid_id]),
            Blank::Impression => {}
            Blank::BillUrl { ampersand } => {
                put(out, [base, b"/bill?t=", token, ampersand.as_bytes(), b"price=${AUCTION_PRICE}"]);
            }
        };
        put_markup(out, candidate, &fill_blank);
        out.push(b'}');
    }

    /// The finished JSON, or `None` if no bid was added.
    pub fn finish(mut self) -> Option<Vec<u8>> {
        (!self.out.is_empty()).then(|| {
            put(&mut self.out, [b"]}]}"]);
            self.out
        })
    }
}

/// Appends the inside of `adm` and its closing quote, and the ratio of a banner that fits by its shape.
fn put_markup(out: &mut Vec<u8>, candidate: &Candidate, fill_blank: &impl Fn(&mut Vec<u8>, Blank)) {
    let (imp, media) = (candidate.imp(), &candidate.creative().media);
    match media {
        Media::Banner(ad) => ad.adm.write(out, fill_blank),
        Media::Video(ad) | Media::Audio(ad) => ad.adm.write(out, fill_blank),
        Media::Native(ad) => native::write(out, imp.native.as_ref().expect("the creative fits"), ad, fill_blank),
    }
    out.push(b'"');
    if let (Media::Banner(ad), Some(slot)) = (media, &imp.banner)
        && let Some(size) = fit::flexible_size(slot, ad)
    {
        put(out, [b",\"wratio\":"]);
        digits::put(out, size.wratio.into());
        put(out, [b",\"hratio\":"]);
        digits::put(out, size.hratio.into());
    }
}

#[inline(always)]
fn put<const N: usize>(out: &mut Vec<u8>, pieces: [&[u8]; N]) {
    for piece in pieces {
        out.extend_from_slice(piece);
    }
}

fn put_string(out: &mut Vec<u8>, text: &str) {
    serde_json::to_writer(out, text).expect("writing to memory cannot fail");
}
