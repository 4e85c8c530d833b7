//! `POST /bid`, from the request's bytes to the response's. It runs on a business thread.
//!
//! It waits for at most four things, each only until the deadline: the user, a price, a reservation under the user's
//! cap, and a lease.

use std::cell::RefCell;
use std::time::{Duration, Instant};

use super::auction::{Auction, BidResponse, Candidate, Reason, Search, Step, Tokens};
use super::budget::{BidId, Draw, LeaseId, MAX_TMAX, Moment, Nanos, Route, Terms, Ticket, Wanted};
use super::exchanges::Exchange;
use super::ledger::Snapshot;
use super::openrtb::{self, gzip};
use super::rejections::{Call, Rejection};
use super::service::Parts;
use super::token::{Claim, Purpose, Stake};
use super::users::{Record, ReservationId, Reservations};
use super::{Bidder, User, terms};
use crate::engine::before;
use crate::engine::runtime::random;
use crate::http::{BodyBuffer, Request, Response};

/// How many runners-up a bid names when it has to wait for a lease.
const LOOK_AHEAD: usize = 128;

thread_local! {
    /// Working space, and a bid's five tokens.
    static SIGNING: RefCell<[Vec<u8>; 6]> = const { RefCell::new([const { Vec::new() }; 6]) };
}

/// One request on its way through the markets.
struct Bidding<'a> {
    parts: &'a Parts,
    snapshot: &'a Snapshot,
    auction: &'a Auction<'a>,
    /// The name of the bid key, its profile, and the way that its notices come.
    exchange: &'a str,
    profile: &'a Exchange,
    route: Route,
    /// What Redis has of the user, once that has been looked up.
    record: Option<Record>,
    deadline: Instant,
    now: Moment,
}

/// A candidate whose money is set aside.
struct Funded<'a> {
    candidate: Candidate<'a>,
    ticket: Ticket,
    window_s: u32,
    /// `None` if no cap applies.
    reservation: Option<ReservationId>,
}

impl Bidder {
    pub(super) async fn bid(&self, http: Request) -> Response {
        let position = self.0.config.identify.as_ref().map_or(Some(0), |identify| identify(&http));
        let Some(position) = position.filter(|position| *position < self.0.routes.len()) else {
            self.0.rejections.count(Call::Request, Rejection::WrongKey, None);
            let cure = "send your bid key, as /bid?key=KEY or as a bearer token";
            return Response::text(401, cure).header("www-authenticate", "Bearer");
        };
        let (exchange, route) = &self.0.routes[position];
        let body = match gzip::inflate(http.body()) {
            Ok(body) => body,
            Err(fault) => return self.reject(&http, &fault, exchange),
        };
        // Read in place, since it is large.
        let request = &mut openrtb::Request::default();
        if let Err(fault) = request.read_body(&body) {
            return self.reject(&http, &fault, exchange);
        }
        self.0.sample.offer(http.received(), position, &body);
        if !request.feedback().is_empty() {
            self.take_feedback(request.feedback(), exchange, self.0.ledger.cached_snapshot().book.exchange(exchange));
        }
        match self.run_auction(request, exchange, *route, &http).await {
            Ok(json) if accepts_gzip(&http) => {
                Response::new(200, "application/json", gzip::compress(&json)).header("content-encoding", "gzip")
            }
            Ok(json) => Response::from_buffer(200, "application/json", json),
            Err(reason) => {
                self.0.meters.no_bid(reason);
                Response::empty(204)
            }
        }
    }

    fn reject(&self, http: &Request, fault: &openrtb::BadRequest, exchange: &str) -> Response {
        self.0.rejections.count(Call::Request, Rejection::of_body(fault), Some(exchange));
        bad_request(http, fault)
    }

    async fn run_auction(
        &self,
        request: &openrtb::Request<'_>,
        exchange: &str,
        route: Route,
        http: &Request,
    ) -> Result<BodyBuffer, Reason> {
        let parts = &*self.0;
        let Parts { config, ledger, .. } = parts;
        let tmax = request.tmax().map_or(config.default_tmax, |ms| Duration::from_millis(ms.into())).min(MAX_TMAX);
        let deadline = http.received() + tmax - config.tmax_margin.min(tmax / 3);
        let now = ledger.now();
        if now.steady >= deadline {
            return Err(Reason::Late);
        }
        ledger.may_draw(now.steady)?;
        let snapshot = ledger.cached_snapshot();
        let at_host = config.notice_base_for(http);
        let notice_base = at_host.as_deref().unwrap_or(&config.notice_base);
        let auction = Auction::for_exchange(exchange, &snapshot.book, request, notice_base, now.unix.0);
        let mut bidding = Bidding {
            parts,
            snapshot: &snapshot,
            auction: &auction,
            exchange,
            profile: snapshot.book.exchange(exchange),
            route,
            record: None,
            deadline,
            now,
        };
        bidding.search().await
    }
}

impl<'a> Bidding<'a> {
    async fn search(&mut self) -> Result<BodyBuffer, Reason> {
        let mut reservations = Reservations::new(&self.parts.users.caps, self.auction);
        if self.shows_every_user() {
            self.look_up_user(&mut reservations).await;
        }
        let mut search = self.auction.search();
        let mut offer = self.next_offer(&mut search, &mut reservations).await;
        if offer.is_none() {
            return Err(search.reason());
        }

        // Only now, so that no request holds a second buffer while it waits for its user.
        let mut json = BodyBuffer::new();
        let mut response = BidResponse::new(self.auction, json.as_vec());
        while let Some(candidate) = offer {
            let funded = match response.has_room(&candidate, |candidate| self.max_token_bytes(candidate)) {
                Ok(()) => self.fund(candidate, &search, &mut reservations).await,
                Err(reason) => Err(reason),
            };
            match funded {
                Ok(funded) => {
                    self.place(&funded, &mut response);
                    search.accept(&funded.candidate);
                }
                Err(reason) => {
                    search.veto(reason);
                    if reason == Reason::Late {
                        break;
                    }
                    if matches!(reason, Reason::CapReached | Reason::UserUnavailable) {
                        search.rule_out(candidate.campaign());
                    }
                }
            }
            offer = self.next_offer(&mut search, &mut reservations).await;
        }
        if response.finish() { Ok(json) } else { Err(search.reason()) }
    }

    /// The best bid that is left. The user is looked up when that depends on who it is.
    async fn next_offer(
        &mut self,
        search: &mut Search<'a>,
        reservations: &mut Reservations<'a>,
    ) -> Option<Candidate<'a>> {
        loop {
            match search.step() {
                Step::Offer(candidate) => return Some(candidate),
                Step::End => return None,
                Step::NeedsUser => {}
            }
            if !self.shows_every_user() {
                self.look_up_user(reservations).await;
            }
            if self.record.is_some() {
                search.set_segment_names(self.user().segment_names());
            }
        }
    }

    /// A pricing function is shown every user.
    fn shows_every_user(&self) -> bool {
        self.parts.config.pricing.is_some()
    }

    async fn look_up_user(&mut self, reservations: &mut Reservations<'a>) {
        let Some(id) = self.auction.user_id() else { return };
        let outcome = self.parts.users.look_up(id, self.deadline_for_redis()).await;
        self.now = self.parts.ledger.now();
        if let Ok(record) = outcome {
            reservations.note_record(&record, self.now.unix);
            self.record = Some(record);
        }
    }

    /// Some time is kept for the campaigns that can bid without the user.
    fn deadline_for_redis(&self) -> Instant {
        self.deadline - (self.deadline - self.now.steady) / 4
    }

    fn user(&self) -> User<'_> {
        User::in_auction(self.auction, self.record.as_ref(), self.now.unix)
    }

    /// The next candidates of which only the ledger knows whether they have money, up to the first that has some.
    fn runners_up(&self, search: &Search<'a>, reservations: &Reservations<'a>) -> Vec<(Wanted, Nanos)> {
        let mut search = search.clone();
        let mut runners_up = Vec::new();
        while runners_up.len() < LOOK_AHEAD {
            match search.step() {
                Step::Offer(candidate) if reservations.is_capped_out(candidate.campaign()) => {}
                Step::Offer(candidate) => {
                    let Ok(terms) = self.terms(&candidate) else { continue };
                    let allowance = self.snapshot.allowance(candidate.campaign());
                    let price = candidate.cost_nanos().into();
                    match allowance.outlook(terms, price, self.now.steady) {
                        Some(Ok(())) => break,
                        Some(Err(_)) => {}
                        None => runners_up.push((Wanted::new(allowance, terms), price)),
                    }
                }
                Step::NeedsUser if self.record.is_some() => search.set_segment_names(self.user().segment_names()),
                Step::NeedsUser => {}
                Step::End => break,
            }
        }
        runners_up
    }

    fn terms(&self, candidate: &Candidate) -> Result<Terms, Reason> {
        Reason::Paused.unless(!self.snapshot.is_paused(candidate.campaign()))?;
        terms::of(candidate, self.profile, self.route, self.parts.config.window_s(), self.now.unix)
    }

    /// Fails if the ledger's refusal of the candidate still stands. When that is due, the ledger is asked again.
    fn check_refusal(&self, candidate: &Candidate, terms: Terms) -> Result<(), Reason> {
        let allowance = self.snapshot.allowance(candidate.campaign());
        let price = candidate.cost_nanos().into();
        let Some(Err(reason)) = allowance.outlook(terms, price, self.now.steady) else { return Ok(()) };
        if !candidate.request().is_test()
            && let Some(urgency) = allowance.prepare(terms, price, self.now.steady)
        {
            self.parts.ledger.ask(Wanted::new(allowance, terms), urgency);
        }
        Err(reason)
    }

    /// Prices the candidate, reserves under its cap, and sets its money aside.
    async fn fund(
        &mut self,
        mut candidate: Candidate<'a>,
        search: &Search<'a>,
        reservations: &mut Reservations<'a>,
    ) -> Result<Funded<'a>, Reason> {
        let campaign = candidate.campaign();
        let terms = self.terms(&candidate)?;
        reservations.check(campaign, terms.window_s)?;
        if let Some(pricing) = &self.parts.config.pricing {
            let user = self.user();
            let price = before(self.deadline, pricing.boxed_price(&candidate, &user)).await.ok_or(Reason::Late)?;
            candidate = price.and_then(|micros| candidate.at_price(micros)).ok_or(Reason::PricedOut)?;
            self.now = self.parts.ledger.now();
        }
        let mut reservation = None;
        if reservations.are_needed_by(campaign) {
            reservation = Some(self.reserve(&candidate, terms, search, reservations).await?);
        }
        let ticket = if candidate.request().is_test() {
            self.test_ticket(&candidate, terms)?
        } else {
            self.draw(&candidate, terms, search, reservations).await?
        };
        if let Some(id) = reservation {
            reservations.mark_used(id);
        }
        Ok(Funded { candidate, ticket, window_s: terms.window_s, reservation })
    }

    async fn reserve(
        &mut self,
        candidate: &Candidate<'a>,
        terms: Terms,
        search: &Search<'a>,
        reservations: &mut Reservations<'a>,
    ) -> Result<ReservationId, Reason> {
        let campaign = candidate.campaign();
        if let Some(id) = reservations.spare(campaign, terms.window_s) {
            return Ok(id);
        }
        // Redis is not asked about a campaign that is known to have no money.
        self.check_refusal(candidate, terms)?;
        let window_of = |next: &Candidate| {
            let terms = self.terms(next).ok()?;
            self.check_refusal(next, terms).ok().map(|()| terms.window_s)
        };
        reservations.reserve(search, candidate, window_of, self.now.unix, self.deadline_for_redis()).await;
        self.now = self.parts.ledger.now();
        Reason::Late.unless(self.now.steady < self.deadline)?;
        reservations.check(campaign, terms.window_s)?;
        reservations.spare(campaign, terms.window_s).ok_or(Reason::CapReached)
    }

    async fn draw(
        &mut self,
        candidate: &Candidate<'a>,
        terms: Terms,
        search: &Search<'a>,
        reservations: &Reservations<'a>,
    ) -> Result<Ticket, Reason> {
        let ledger = &self.parts.ledger;
        let allowance = self.snapshot.allowance(candidate.campaign());
        loop {
            if ledger.may_draw(self.now.steady)? {
                let (draw, urgency) =
                    allowance.draw(terms, candidate.cost_nanos().into(), self.now.steady, self.deadline);
                if let Some(urgency) = urgency {
                    let mut wanted = Wanted::new(allowance, terms);
                    if matches!(draw, Draw::Wait) {
                        wanted.runners_up = self.runners_up(search, reservations);
                    }
                    ledger.ask(wanted, urgency);
                }
                match draw {
                    Draw::Drawn(ticket) => return Ok(ticket),
                    Draw::Refused(reason) => return Err(reason),
                    Draw::Wait => {}
                }
            }
            self.parts.meters.lease_waits.add(1);
            before(self.deadline, ledger.round_end()).await;
            self.now = ledger.now();
            Reason::Late.unless(self.now.steady < self.deadline)?;
        }
    }

    /// A test request draws nothing, but is refused for what is known to stop real ones.
    fn test_ticket(&self, candidate: &Candidate, terms: Terms) -> Result<Ticket, Reason> {
        self.check_refusal(candidate, terms)?;
        let bid = BidId { due_s: (self.now.unix.0 / 1000 + 1) as u32, lease: LeaseId(random()), index: 0 };
        Ok(Ticket { bid, day: 0 })
    }

    fn place(&self, funded: &Funded<'a>, response: &mut BidResponse) {
        let Funded { candidate, ticket, window_s, .. } = funded;
        let bid_id = &ticket.bid.to_hex();
        let signer = &self.parts.ledger.signer;
        let claim = self.claim(funded);
        SIGNING.with_borrow_mut(|[bytes, notice, tracker, click, vast, feedback]| {
            signer.sign(&claim, Purpose::Notice, bytes, notice);
            // The others are read only where the creative or the profile has them, so elsewhere they are not signed.
            if candidate.creative().calls_bill_url || self.profile.notices.markup {
                signer.sign(&claim, Purpose::Tracker, bytes, tracker);
            }
            if candidate.creative().names_click {
                signer.sign_click(&claim, bytes, click);
            }
            if self.profile.vast_by_url {
                signer.sign(&claim, Purpose::Markup, bytes, vast);
            }
            if self.profile.notices.feedback {
                signer.sign_stake(Stake { bid: claim.bid, cost_nanos: claim.cost_nanos }, bytes, feedback);
            }
            response.add(candidate, &Tokens { bid_id, notice, tracker, click, vast, feedback }, *window_s);
        });
        self.parts.meters.bids.add(1);
    }

    /// The length of the token with the longest numbers.
    fn max_token_bytes(&self, candidate: &Candidate<'a>) -> usize {
        let ticket = Ticket { bid: BidId { due_s: 0, lease: LeaseId(0), index: 0 }, day: i32::MAX.into() };
        let reservation = candidate.campaign().cap().map(|_| ReservationId::MAX);
        let longest = Funded { candidate: *candidate, ticket, window_s: u32::MAX, reservation };
        SIGNING.with_borrow_mut(|[bytes, token, ..]| {
            self.parts.ledger.signer.sign(&self.claim(&longest), Purpose::Notice, bytes, token);
            token.len()
        })
    }

    fn claim(&self, funded: &Funded<'a>) -> Claim<'a> {
        let Funded { candidate, ticket, window_s, reservation } = *funded;
        let campaign = candidate.campaign();
        let request = candidate.request();
        Claim {
            bid: ticket.bid,
            time: self.now.unix,
            window_s,
            day: ticket.day,
            cost_nanos: candidate.cost_nanos(),
            currency: candidate.currency(),
            rate: candidate.rate(),
            is_test: request.is_test(),
            exchange: self.exchange,
            auction: request.id(),
            campaign: campaign.id(),
            creative: candidate.creative().id(),
            deal: candidate.deal_id().unwrap_or_default(),
            user: reservation.and_then(|_| self.auction.user_id_for_caps()).unwrap_or_default(),
            cap_s: campaign.cap().map_or(0, |cap| cap.seconds),
            site: request.bundle().or_else(|| request.domain()).unwrap_or_default(),
            country: request.country().unwrap_or_default(),
            devicetype: request.device.devicetype,
            multiplier: candidate.multiplier(),
            reservation: reservation.unwrap_or_default(),
        }
    }
}

fn accepts_gzip(http: &Request) -> bool {
    http.header("accept-encoding").and_then(|codings| str::from_utf8(codings).ok()).is_some_and(gzip::is_accepted)
}

/// OpenRTB wants the body empty, so the cause goes into a header. A person's tool shows only the body.
fn bad_request(http: &Request, fault: &openrtb::BadRequest) -> Response {
    const TOOLS: [&[u8]; 4] = [b"curl/", b"Wget/", b"HTTPie/", b"PostmanRuntime/"];
    let agent = http.header("user-agent").unwrap_or_default();
    let is_person = TOOLS.iter().any(|tool| agent.starts_with(tool));
    let response = if is_person { Response::text(400, fault) } else { Response::empty(400) };
    response.header("x-bidloop-error", &fault.to_string())
}
