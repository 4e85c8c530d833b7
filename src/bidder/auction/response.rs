//! Writes the bid response, mostly by copying bytes that were prepared when the book was loaded.

use serde::Serialize;

use super::links::{Links, Tokens, put};
use super::{Auction, Candidate, Reason, ad, demands};
use crate::bidder::campaigns::{Campaign, Dsa, MediaType};
use crate::bidder::exchanges::Multiplier;
use crate::bidder::openrtb::{names, write_micros};
use crate::sys::scan::split_plain;
use crate::text::digits;

/// A response of this size takes no further bid, whatever the exchange would accept.
const FULL_BYTES: usize = 1 << 20;
/// Writing this much takes about as long as comparing a creative with an impression.
const BYTES_PER_COMPARISON: usize = 16;
const LONGEST_EXP_SECONDS: u32 = 999_999;

/// A bid response under construction, at the end of the caller's buffer.
pub struct BidResponse<'a> {
    auction: &'a Auction<'a>,
    out: &'a mut Vec<u8>,
    /// Where in `out` the response begins.
    start: usize,
}

impl<'a> BidResponse<'a> {
    /// Starts a response after whatever `out` holds. Nothing is written before the first bid.
    pub fn new(auction: &'a Auction<'a>, out: &'a mut Vec<u8>) -> Self {
        Self { auction, start: out.len(), out }
    }

    /// Whether the candidate's bid would fit. Ask before money is set aside for it.
    ///
    /// `token_bytes` gives the most that its notice token could take, and is called only where the exchange has a limit.
    #[inline]
    pub fn has_room(
        &mut self,
        candidate: &Candidate,
        token_bytes: impl FnOnce(&Candidate) -> usize,
    ) -> Result<(), Reason> {
        let has_room = match self.auction.exchange.max_bytes {
            Some(max_bytes) => self.bytes_with(candidate, token_bytes(candidate)) <= max_bytes,
            None => self.out.len() - self.start < FULL_BYTES,
        };
        Reason::ResponseFull.unless(has_room)
    }

    /// The size of the finished response with this bid, found by writing it and taking it back.
    fn bytes_with(&mut self, candidate: &Candidate, token_bytes: usize) -> usize {
        let length = self.out.len();
        self.add(candidate, &Tokens::placeholders(token_bytes), LONGEST_EXP_SECONDS);
        self.put_end();
        let bytes = self.out.len() - self.start;
        // The market stops at its next step if this has used up the search's effort.
        self.auction.can_afford((self.out.len() - length) / BYTES_PER_COMPARISON);
        self.out.truncate(length);
        bytes
    }

    /// Adds a bid that will wait `exp_seconds` for its notices.
    pub fn add(&mut self, candidate: &Candidate, tokens: &Tokens, exp_seconds: u32) {
        debug_assert!(tokens.are_url_safe(), "ids and tokens must be URL-safe");
        if self.out.len() == self.start {
            self.put_start(candidate);
        } else {
            self.out.push(b',');
        }
        put(self.out, [b"{\"id\":\"", tokens.bid_id, b"\",\"impid\":"]);
        put_id(self.out, candidate.imp().id());
        put(self.out, [b",\"price\":"]);
        write_micros(self.out, candidate.bid_micros());
        put(self.out, [b",\"exp\":"]);
        digits::put(self.out, exp_seconds.into());
        if let Some(deal_id) = candidate.deal_id() {
            put(self.out, [b",\"dealid\":"]);
            put_id(self.out, deal_id);
        }
        self.put_creative(candidate);
        self.put_notices_and_markup(candidate, tokens);
        self.put_bid_ext(candidate, tokens);
        self.out.push(b'}');
    }

    /// Closes the JSON, and says whether there is any: without a bid, the buffer is as it was.
    #[must_use]
    pub fn finish(mut self) -> bool {
        let has_bids = self.out.len() > self.start;
        if has_bids {
            self.put_end();
        }
        has_bids
    }

    fn put_start(&mut self, candidate: &Candidate) {
        put(self.out, [b"{\"id\":"]);
        put_id(self.out, self.auction.request.id());
        put(self.out, [b",\"cur\":\"", candidate.currency().as_bytes(), b"\",\"seatbid\":[{"]);
        if let Some(seat) = &self.auction.exchange.seat {
            put(self.out, [b"\"seat\":"]);
            put_json(self.out, seat);
            self.out.push(b',');
        }
        put(self.out, [b"\"bid\":["]);
    }

    fn put_end(&mut self) {
        put(self.out, [b"]}]"]);
        let ext = &self.auction.exchange.ext;
        if !ext.is_empty() {
            put(self.out, [b",\"ext\":{", ext.as_bytes(), b"}"]);
        }
        self.out.push(b'}');
    }

    /// What the bid says of its campaign and its creative.
    fn put_creative(&mut self, candidate: &Candidate) {
        let (creative, requires) = (candidate.creative(), self.auction.exchange.requires);
        if requires.one_adomain {
            put(self.out, [b",\"adomain\":"]);
            put_json(self.out, &[names::without_www(&candidate.campaign().adomain[0])]);
        } else {
            put(self.out, [&creative.adomain_member]);
        }
        if requires.unique_crid {
            put(self.out, [b",\"crid\":"]);
            put_json(self.out, demands::crid(self.auction, candidate.campaign(), creative));
        } else {
            put(self.out, [&creative.crid_member]);
        }
        put(self.out, [&creative.bid_members]);
    }

    fn put_notices_and_markup(&mut self, candidate: &Candidate, tokens: &Tokens) {
        let (out, exchange) = (&mut *self.out, self.auction.exchange);
        let has_multiplier = candidate.multiplier() != Multiplier::ONE;
        let links = Links { base: self.auction.notices, exchange, tokens, has_multiplier };
        let is_vast = matches!(candidate.creative().media_type(), MediaType::Video | MediaType::Audio);
        let is_served_by_url = is_vast && exchange.vast_by_url;
        if is_served_by_url {
            put_url(out, b",\"nurl\":\"", |out| links.put_vast(out));
        } else if exchange.notices.nurl {
            put_url(out, b",\"nurl\":\"", |out| links.put_win(out));
        }
        if exchange.notices.burl {
            put_url(out, b",\"burl\":\"", |out| links.put_bill(out));
        }
        if exchange.notices.lurl {
            put_url(out, b",\"lurl\":\"", |out| links.put_loss(out));
        }
        if !is_served_by_url {
            ad::put_markup(out, self.auction, candidate, &links);
        }
    }

    fn put_bid_ext(&mut self, candidate: &Candidate, tokens: &Tokens) {
        let (exchange, creative) = (self.auction.exchange, candidate.creative());
        let mut ext = Ext { out: self.out, is_open: false };
        let fixed = &exchange.bid_ext[creative.media_type() as usize - 1];
        if !fixed.is_empty() {
            put(ext.member(), [fixed.as_bytes()]);
        }
        if let Some(dsa) = demands::dsa(self.auction, candidate.campaign()) {
            put_dsa(ext.member(), self.auction, candidate.campaign(), dsa);
        }
        if exchange.requires.storeurl
            && let Some(url) = &candidate.campaign().store_url
        {
            put(ext.member(), [b"\"storeurl\":"]);
            put_json(ext.out, url);
        }
        if let Ok(Some(id)) = demands::billing_id(exchange, candidate.imp(), candidate.deal, candidate.campaign()) {
            put(ext.member(), [b"\"billing_id\":"]);
            put_json(ext.out, id);
        }
        if exchange.requires.restricted_category && !creative.restricted_category.is_empty() {
            put(ext.member(), [b"\"restricted_category\":"]);
            put_json(ext.out, &creative.restricted_category);
        }
        if exchange.notices.feedback {
            put(ext.member(), [b"\"event_notification_token\":{\"payload\":\"", tokens.feedback, b"\"}"]);
        }
        if ext.is_open {
            self.out.push(b'}');
        }
    }
}

fn put_dsa(out: &mut Vec<u8>, auction: &Auction, campaign: &Campaign, dsa: &Dsa) {
    put(out, [b"\"dsa\":{\"behalf\":"]);
    put_json(out, dsa.behalf.as_ref().unwrap_or(&dsa.paid));
    put(out, [b",\"paid\":"]);
    put_json(out, &dsa.paid);
    put(out, [b",\"adrender\":", &[b'0' + u8::from(dsa.adrender)]]);
    if auction.request.dsa().datatopub > 0 {
        // How the ad was chosen: 1 is by a profile of the user, and 2 by context, rough place or a cap.
        let parameters: &[u8] = if campaign.has_segments { b"1,2" } else { b"2" };
        put(out, [b",\"transparency\":[{\"domain\":"]);
        put_json(out, names::host(auction.notices.as_str()).unwrap_or_default());
        put(out, [b",\"dsaparams\":[", parameters, b"]}]"]);
    }
    out.push(b'}');
}

/// A bid's `ext`, which is opened by its first member.
struct Ext<'o> {
    out: &'o mut Vec<u8>,
    is_open: bool,
}

impl Ext<'_> {
    /// Writes what must come before a member, and gives the place for it.
    fn member(&mut self) -> &mut Vec<u8> {
        let before = if self.is_open { "," } else { ",\"ext\":{" };
        put(self.out, [before.as_bytes()]);
        self.is_open = true;
        self.out
    }
}

#[inline(always)]
fn put_url(out: &mut Vec<u8>, opening: &[u8], url: impl FnOnce(&mut Vec<u8>)) {
    put(out, [opening]);
    url(out);
    out.push(b'"');
}

/// Like [`put_json`], and quicker for the usual id, in which nothing needs an escape.
fn put_id(out: &mut Vec<u8>, id: &str) {
    match split_plain(id.as_bytes()) {
        (_, []) => put(out, [b"\"", id.as_bytes(), b"\""]),
        _ => put_json(out, id),
    }
}

fn put_json(out: &mut Vec<u8>, value: &(impl Serialize + ?Sized)) {
    serde_json::to_writer(out, value).expect("text and numbers are always JSON");
}
