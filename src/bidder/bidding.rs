//! `POST /bid`, from the request's bytes to the response's. It runs on a business thread.
//!
//! It waits for at most three things, each only until the deadline: the user, a price, and a hold.

use std::cell::RefCell;
use std::time::{Duration, Instant};

use super::auction::{self, Auction, Candidate, NoticeBase, Reason};
use super::money::{BidId, Claim, Draw, Edition, Moment, Ticket, Window};
use super::openrtb::{self, Imp, gzip};
use super::users::Record;
use super::{Bidder, User};
use crate::engine::before;
use crate::http::{Request, Response};

const LONGEST_TMAX: Duration = Duration::from_secs(10);
/// Ads that usually show within this many seconds get the configured window, however short that is.
const PROMPT_SECONDS: u32 = 300;

thread_local! {
    static TOKEN: RefCell<Vec<u8>> = const { RefCell::new(Vec::new()) };
}

/// One request on its way through the markets.
struct Bidding<'a> {
    bidder: &'a Bidder,
    edition: &'a Edition,
    exchange: &'a str,
    user: User<'a>,
    deadline: Instant,
    now: Moment,
    /// The capped campaigns that have bid, and where.
    capped: Vec<(usize, &'a Imp<'a>)>,
}

impl Bidder {
    pub(super) async fn bid(self, http: Request) -> Response {
        let exchange = match &self.0.config.exchanges {
            None => "",
            Some((names, identify)) => match identify(&http).and_then(|position| names.get(position)) {
                Some(name) => name,
                None => {
                    let cure = "send your bid key, as /bid?key=KEY or as a bearer token";
                    return Response::text(401, cure).header("www-authenticate", "Bearer");
                }
            },
        };
        let body = match gzip::inflate(http.body()) {
            Ok(body) => body,
            Err(fault) => return bad_request(&fault),
        };
        let request = match openrtb::Request::parse(&body) {
            Ok(request) => request,
            Err(fault) => return bad_request(&fault),
        };
        match self.run_auction(&request, exchange, &http).await {
            Ok(json) if accepts_gzip(&http) => {
                Response::new(200, "application/json", gzip::compress(&json)).header("content-encoding", "gzip")
            }
            Ok(json) => Response::new(200, "application/json", json),
            Err(reason) => {
                self.0.meters.no_bid(reason);
                Response::empty(204)
            }
        }
    }

    async fn run_auction(
        &self,
        request: &openrtb::Request<'_>,
        exchange: &str,
        http: &Request,
    ) -> Result<Vec<u8>, Reason> {
        let (config, treasury) = (&self.0.config, &self.0.treasury);
        let tmax = request.tmax().map_or(config.default_tmax, |ms| Duration::from_millis(ms.into())).min(LONGEST_TMAX);
        let (deadline, started) = (http.received() + tmax - config.tmax_margin.min(tmax / 3), Instant::now());
        if started >= deadline {
            return Err(Reason::Late);
        }
        let (edition, mut now) = (treasury.edition(), treasury.now());
        if !treasury.may_draw(now) {
            return Err(Reason::RedisUnavailable);
        }
        let own_base = config.notices_follow_host.then(|| base_at_host(http)).flatten();
        let notice_base = own_base.as_ref().unwrap_or(&config.notice_base);
        let mut auction = Auction::new(&edition.book, request, notice_base, now.unix_ms);
        let mut record = None;
        if let Some(id) = request.user_id().filter(|_| config.pricing.is_some() || auction.needs_user()) {
            // Some time is kept for the campaigns that can bid without the user.
            record = self.0.users.look_up(id, deadline - (deadline - started) / 4).await.ok();
            now = treasury.now();
        }
        let user = User::new(request.user_id(), record.as_ref().map(Record::fields));
        if record.is_some() {
            auction.set_segments(user.segment_list());
        }

        let mut bidding =
            Bidding { bidder: self, edition: &edition, exchange, user, deadline, now, capped: Vec::new() };
        let (mut response, mut why_not) = (auction::Response::new(&auction), Reason::NoCampaigns);
        for mut market in auction.markets() {
            while let Some(candidate) = market.next() {
                match bidding.fund(candidate).await {
                    Ok((candidate, ticket)) => {
                        bidding.place(&candidate, ticket, &mut response);
                        break;
                    }
                    Err(Reason::Late) => return response.finish().ok_or(Reason::Late),
                    Err(reason) => market.veto(reason),
                }
            }
            why_not = why_not.max(market.reason());
        }
        response.finish().ok_or(why_not)
    }

    pub(super) fn window_for(&self, candidate: &Candidate) -> Window {
        let usual_s = self.0.treasury.window_s(Window::Usual);
        let is_slow = candidate.delay_seconds() > usual_s.max(PROMPT_SECONDS) || candidate.imp().exp > usual_s;
        if is_slow { Window::Long } else { Window::Usual }
    }
}

impl<'a> Bidding<'a> {
    /// Prices the candidate, and sets its money aside.
    async fn fund(&mut self, mut candidate: Candidate<'a>) -> Result<(Candidate<'a>, Ticket), Reason> {
        let (parts, campaign, window) = (&self.bidder.0, candidate.campaign(), self.bidder.window_for(&candidate));
        let treasury = &parts.treasury;
        if campaign.cap().is_some() {
            // A deal and the open auction for one impression cannot both be won.
            let is_rival =
                |(index, imp): &&(usize, &Imp)| *index == campaign.index() && !std::ptr::eq(*imp, candidate.imp());
            if !self.user.has_room(campaign, self.capped.iter().filter(is_rival).count(), self.now.unix_ms) {
                return Err(Reason::CapReached);
            }
        }
        if let Some(pricing) = &parts.config.pricing {
            if treasury.refusal(self.edition, campaign, window, self.now) == Some(Reason::Paused) {
                return Err(Reason::Paused);
            }
            let price = before(self.deadline, pricing.boxed_price(&candidate, &self.user)).await.ok_or(Reason::Late)?;
            candidate = price.and_then(|micros| candidate.at_price(micros)).ok_or(Reason::PricedOut)?;
            self.now = treasury.now();
        }
        if candidate.request().is_test() {
            let bid =
                BidId { due_s: (self.now.unix_ms / 1000 + 1) as u32, hold: crate::engine::runtime::random(), index: 0 };
            let refusal = treasury.refusal(self.edition, campaign, window, self.now);
            return refusal.map_or(Ok((candidate, Ticket { bid, day: 0 })), Err);
        }
        loop {
            match treasury.draw(self.edition, campaign, window, candidate.price_micros(), self.now) {
                Draw::Drawn(ticket) => return Ok((candidate, ticket)),
                Draw::Refused(reason) => return Err(reason),
                Draw::Wait(answer) => {
                    before(self.deadline, answer)
                        .await
                        .filter(|_| Instant::now() < self.deadline)
                        .ok_or(Reason::Late)?
                        .ok();
                    self.now = treasury.now();
                }
            }
        }
    }

    fn place(&mut self, candidate: &Candidate<'a>, ticket: Ticket, response: &mut auction::Response) {
        let (parts, campaign, request) = (&self.bidder.0, candidate.campaign(), candidate.request());
        let claim = Claim {
            bid: ticket.bid,
            time_ms: self.now.unix_ms,
            window_s: parts.treasury.window_s(self.bidder.window_for(candidate)),
            day: ticket.day,
            cost_nanos: candidate.price_micros(),
            currency: candidate.currency(),
            rate: candidate.rate(),
            is_test: request.is_test(),
            exchange: self.exchange,
            auction: request.id(),
            campaign: campaign.id(),
            creative: candidate.creative().id(),
            deal: candidate.deal_id().unwrap_or_default(),
            user: campaign.cap().and(self.user.id()).unwrap_or_default(),
            cap_s: campaign.cap().map_or(0, |cap| cap.seconds),
        };
        TOKEN.with_borrow_mut(|scratch| {
            let token = parts.config.money.signer.sign(&claim, scratch);
            response.add(candidate, &claim.bid.to_hex(), token, claim.window_s);
        });
        self.capped.extend(campaign.cap().map(|_| (campaign.index(), candidate.imp())));
        parts.meters.bids.add(1);
    }
}

fn base_at_host(http: &Request) -> Option<NoticeBase> {
    NoticeBase::new(&format!("http://{}", str::from_utf8(http.header("host")?).ok()?)).ok()
}

fn accepts_gzip(http: &Request) -> bool {
    http.header("accept-encoding").and_then(|codings| str::from_utf8(codings).ok()).is_some_and(gzip::is_accepted)
}

/// OpenRTB wants the body empty, so the cause goes into a header.
fn bad_request(fault: &openrtb::BadRequest) -> Response {
    Response::empty(400).header("x-bidloop-error", &fault.to_string())
}
