//! The URLs by which a bid calls home: its notices, its click and its VAST.

use std::cell::RefCell;
use std::fmt;
use std::sync::Arc;

use crate::bidder::campaigns::markup::Blank;
use crate::bidder::exchanges::Exchange;
use crate::text::url::{is_unreserved, percent_encode};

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
        let is_plain = rest.bytes().all(|byte| is_unreserved(byte) || b":/%[]".contains(&byte));
        if is_plain && !rest.starts_with('/') { Ok(Self(url.into())) } else { Err(BadNoticeBase) }
    }

    /// This URL's scheme at the `Host` of a request.
    pub(crate) fn at_host(&self, host: &[u8]) -> Option<Arc<Self>> {
        thread_local! {
            /// Requests nearly all name the same host.
            static LATEST: RefCell<Option<Arc<NoticeBase>>> = const { RefCell::new(None) };
        }
        let scheme = if self.is_https() { "https://" } else { "http://" };
        LATEST.with_borrow_mut(|latest| {
            let latest_host = latest.as_ref().and_then(|base| base.0.strip_prefix(scheme));
            if latest_host.map(str::as_bytes) != Some(host) {
                let url = [scheme, str::from_utf8(host).ok()?].concat();
                *latest = Some(Arc::new(Self::new(&url).ok()?));
            }
            latest.clone()
        })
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

/// What names one bid. Each is copied as it is, so it must consist of ASCII letters, digits and `-_.~`.
#[derive(Clone, Copy, Debug, Default)]
pub struct Tokens<'t> {
    /// The bid's `id`, and its markup's `{{bid_id}}`. At most 64 bytes.
    pub bid_id: &'t [u8],
    /// Goes into the notice URLs as `t`.
    pub notice: &'t [u8],
    /// Takes its place in a bill URL inside the ad, such as `{{bill_url}}`. Whoever sees the ad can read it.
    pub tracker: &'t [u8],
    /// Goes into `{{click_url}}` as `t`, and fills `{{click_id}}`. Whoever sees the ad can read it.
    pub click: &'t [u8],
    /// Goes into `/vast` as `t`, for an exchange that wants VAST by URL.
    pub vast: &'t [u8],
    /// Comes back in a later request, from an exchange that gives feedback. At most 64 bytes.
    pub feedback: &'t [u8],
}

impl Tokens<'_> {
    /// The most that `bid_id` and `feedback` may take.
    const SHORT_BYTES: usize = 64;

    /// Tokens at least as long as the real ones, of which the others take at most `bytes`.
    pub(super) fn placeholders(bytes: usize) -> Self {
        static FILLER: [u8; 4096] = [b'x'; _];
        let (short, long) = (&FILLER[..Self::SHORT_BYTES], &FILLER[..bytes.min(FILLER.len())]);
        Self { bid_id: short, notice: long, tracker: long, click: long, vast: long, feedback: short }
    }

    pub(super) fn are_url_safe(&self) -> bool {
        [self.bid_id, self.notice, self.tracker, self.click, self.vast, self.feedback]
            .into_iter()
            .flatten()
            .all(|&byte| is_unreserved(byte))
    }
}

/// Writes one bid's URLs, in one exchange's macros. Nothing in them needs escaping for JSON.
pub(super) struct Links<'a> {
    pub base: &'a NoticeBase,
    pub exchange: &'a Exchange,
    pub tokens: &'a Tokens<'a>,
    /// Whether the exchange will say how many impressions a play counted as.
    pub has_multiplier: bool,
}

impl Links<'_> {
    #[inline]
    pub fn put_win(&self, out: &mut Vec<u8>) {
        put(out, [self.base.0.as_bytes(), b"/win?t=", self.tokens.notice]);
        self.put_price(out, b"&");
    }

    #[inline]
    pub fn put_bill(&self, out: &mut Vec<u8>) {
        put(out, [self.base.0.as_bytes(), b"/bill?t=", self.tokens.notice]);
        self.put_price(out, b"&");
    }

    /// The bill URL for inside the ad. `ampersand` is how an `&` is spelt where the URL stands.
    pub fn put_tracker(&self, out: &mut Vec<u8>, ampersand: &[u8]) {
        put(out, [self.base.0.as_bytes(), b"/bill?t=", self.tokens.tracker]);
        self.put_price(out, ampersand);
    }

    #[inline]
    pub fn put_loss(&self, out: &mut Vec<u8>) {
        put(out, [self.base.0.as_bytes(), b"/loss?t=", self.tokens.notice]);
        if self.exchange.price.is_in_losses {
            put(out, [b"&price=", self.exchange.price.placeholder.as_bytes()]);
        }
        put(out, [b"&reason=${AUCTION_LOSS}"]);
    }

    pub fn put_vast(&self, out: &mut Vec<u8>) {
        put(out, [self.base.0.as_bytes(), b"/vast?t=", self.tokens.vast]);
    }

    #[inline(always)]
    fn put_price(&self, out: &mut Vec<u8>, ampersand: &[u8]) {
        put(out, [ampersand, b"price=", self.exchange.price.placeholder.as_bytes()]);
        if self.has_multiplier {
            put(out, [ampersand, b"qty=${AUCTION_MULTIPLIER}"]);
        }
    }

    /// Fills a blank in VAST or in a native reply, where exchanges count clicks by their own means.
    pub fn fill(&self, out: &mut Vec<u8>, blank: Blank) {
        match blank {
            Blank::BidId => put(out, [self.tokens.bid_id]),
            Blank::BillUrl { ampersand } => self.put_tracker(out, ampersand.as_bytes()),
            Blank::ClickId => put(out, [self.tokens.click]),
            Blank::ClickUrl => put(out, self.click_url()),
            Blank::Impression if self.exchange.notices.markup => {
                put(out, [b"<Impression><![CDATA["]);
                self.put_tracker(out, b"&");
                put(out, [b"]]></Impression>"]);
            }
            Blank::Impression => {}
        }
    }

    /// Fills a blank in a banner, whose link leads through the exchange's click macro.
    pub fn fill_in_banner(&self, out: &mut Vec<u8>, blank: Blank) {
        if !matches!(blank, Blank::ClickUrl) {
            return self.fill(out, blank);
        }
        let click = &self.exchange.click;
        put(out, [click.placeholder.as_bytes()]);
        for piece in self.click_url() {
            if click.escapes_target && !click.placeholder.is_empty() {
                percent_encode(piece, out);
            } else {
                put(out, [piece]);
            }
        }
    }

    fn click_url(&self) -> [&[u8]; 3] {
        [self.base.0.as_bytes(), b"/click?t=", self.tokens.click]
    }
}

#[inline(always)]
pub(super) fn put<const N: usize>(out: &mut Vec<u8>, pieces: [&[u8]; N]) {
    for piece in pieces {
        out.extend_from_slice(piece);
    }
}
