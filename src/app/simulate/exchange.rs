//! The exchange's side of an auction: ask for bids, decide who won and at what price, and send the notices.

use std::cmp::Reverse;
use std::collections::{BinaryHeap, HashSet};
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Mutex, MutexGuard};
use std::thread;
use std::time::{Duration, Instant};

use crate::bidder::openrtb::{Currency, Request, parse_micros};
use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;

use super::accounts::{Accounts, Sent};
use super::client::Client;
use super::random::Random;
use super::{GLANCE, Plan};
use crate::app::Result;

/// The most notices that one connection holds back. Past that, the next one due goes early.
const MAX_WAITING: usize = 100_000;
/// How long a notice is sent again for, as an exchange would while the server restarts.
const RETRY_FOR: Duration = Duration::from_secs(30);
/// The loss reason for being outbid.
const OUTBID: &str = "102";

#[derive(Default, Serialize)]
pub struct Tally {
    pub requests: u64,
    pub no_bids: u64,
    /// Answered with a status other than 200 or 204, or not at all.
    pub errors: u64,
    pub bids: u64,
    pub wins: u64,
    pub notices_sent: u64,
    pub notices_lost: u64,
    #[serde(skip)]
    pub latencies_us: Vec<u32>,
}

impl Tally {
    pub fn progress(&self, planned: u64) -> String {
        let Self { requests, bids, wins, notices_sent, .. } = self;
        format!("{requests} of {planned} requests, {bids} bids, {wins} wins, {notices_sent} notices")
    }
}

#[derive(Deserialize)]
struct BidResponse {
    #[serde(default)]
    cur: String,
    seatbid: Vec<SeatBid>,
}

#[derive(Deserialize)]
struct SeatBid {
    bid: Vec<Bid>,
}

#[derive(Deserialize)]
struct Bid {
    impid: String,
    price: Box<RawValue>,
    cid: String,
    dealid: Option<String>,
    nurl: String,
    burl: String,
    lurl: String,
}

/// Paths to call, soonest first.
type Outbox = BinaryHeap<Reverse<(Instant, String)>>;

pub struct Exchange<'a> {
    plan: &'a Plan,
    accounts: &'a Accounts,
    start: Instant,
    tally: Mutex<Tally>,
    /// Set when one connection gives up, to end the others. It guards no data, so it is read and written `Relaxed`.
    stopped: AtomicBool,
}

impl<'a> Exchange<'a> {
    pub fn new(plan: &'a Plan, accounts: &'a Accounts) -> Self {
        Self { plan, accounts, start: Instant::now(), tally: Mutex::default(), stopped: AtomicBool::new(false) }
    }

    pub fn tally(&self) -> MutexGuard<'_, Tally> {
        self.tally.lock().expect("counting never panics")
    }

    /// Plays one connection's share, beginning with request `first`. Gives the time until its last auction was over.
    pub fn run(&self, first: u64) -> Result<Duration> {
        self.play(first).inspect_err(|_| self.stopped.store(true, Ordering::Relaxed))
    }

    fn play(&self, first: u64) -> Result<Duration> {
        let (mut client, mut outbox) = (Client::new(self.plan.server.clone()), Outbox::new());
        let mut numbers = (first..self.plan.requests).step_by(self.plan.connections as usize).peekable();
        let mut elapsed = Duration::ZERO;
        while !self.stopped.load(Ordering::Relaxed) {
            let request_due = numbers.peek().map(|&n| self.start + Duration::from_secs_f64(n as f64 / self.plan.rate));
            let notice_due = outbox.peek().map(|Reverse((due, _))| *due);
            let Some(due) = request_due.into_iter().chain(notice_due).min() else { break };
            let now = Instant::now();
            // Notices go first, so that a server that lags behind the rate still hears of its wins.
            if notice_due.is_some_and(|due| due <= now) || outbox.len() > MAX_WAITING {
                outbox.pop().map_or(Ok(()), |Reverse((_, target))| self.notify(&mut client, &target))?;
            } else if let Some(number) = numbers.next_if(|_| due <= now) {
                self.hold_auction(number, &mut client, &mut outbox)?;
                elapsed = self.start.elapsed();
            } else {
                thread::sleep(GLANCE.min(due - now));
            }
        }
        Ok(elapsed)
    }

    fn hold_auction(&self, number: u64, client: &mut Client, outbox: &mut Outbox) -> Result {
        let mut random = Random::new(self.plan.seed, number);
        let request = self.plan.traffic.request(number, &mut random);
        let sent = Instant::now();
        let reply = client.send("POST", "/bid", &request);
        let latency_us = sent.elapsed().as_micros() as u32;
        let mut tally = self.tally();
        tally.requests += 1;
        tally.latencies_us.extend(reply.is_ok().then_some(latency_us));
        match reply {
            Ok(reply) if reply.status == 200 => {
                drop(tally);
                let response = serde_json::from_slice(&reply.body);
                let response = response.map_err(|error| format!("the answer to /bid is not bidloop's: {error}"))?;
                let is_test = Request::parse(&request).is_ok_and(|request| request.is_test());
                self.settle(response, is_test, &mut random, outbox)?;
            }
            Ok(reply) if reply.status == 204 => tally.no_bids += 1,
            Ok(reply) if matches!(reply.status, 401 | 403 | 404) => {
                return Err(client.endpoint.refusal("/bid", &reply).into());
            }
            _ => tally.errors += 1,
        }
        Ok(())
    }

    /// Each impression is won by the first bid on it, or by somebody else.
    fn settle(&self, response: BidResponse, is_test: bool, random: &mut Random, outbox: &mut Outbox) -> Result {
        let currency = Currency::parse(&response.cur).unwrap_or_default();
        let mut decided = HashSet::new();
        for bid in response.seatbid.iter().flat_map(|seat| &seat.bid) {
            let offered = parse_micros(bid.price.get()).ok_or("a bid's price is not a number")?;
            let won = decided.insert(&bid.impid) && random.chance(self.plan.win_rate);
            // The second price: a rival's bid, in steps of one micro an impression. A deal is paid in full.
            let rival = (random.within(offered / 2..=offered) / 1000 * 1000).max(1000).min(offered);
            let price = if bid.dealid.is_some() { offered } else { rival };
            self.accounts.open(&bid.cid)?;
            let mut post = |url, price, loss| notice_target(url, price, loss).map(|it| self.post(it, random, outbox));
            if won {
                let text = format!("{}.{:06}", price / 1_000_000, price % 1_000_000);
                let sent = Sent { win: post(&bid.nurl, &text, "0")?, bill: post(&bid.burl, &text, "0")? };
                if !is_test {
                    self.accounts.charge(&bid.cid, currency, price, sent);
                }
            } else {
                post(&bid.lurl, "", OUTBID)?;
            }
            let mut tally = self.tally();
            (tally.bids, tally.wins) = (tally.bids + 1, tally.wins + u64::from(won));
        }
        Ok(())
    }

    /// Puts a notice into the outbox once, twice or not at all, and says whether it will be sent.
    fn post(&self, target: String, random: &mut Random, outbox: &mut Outbox) -> bool {
        if random.chance(self.plan.lose_rate) {
            self.tally().notices_lost += 1;
            return false;
        }
        for target in std::iter::repeat_n(target, 1 + usize::from(random.chance(self.plan.repeat_rate))) {
            outbox.push(Reverse((Instant::now() + self.plan.max_delay.mul_f64(random.share()), target)));
        }
        true
    }

    fn notify(&self, client: &mut Client, target: &str) -> Result {
        let deadline = Instant::now() + RETRY_FOR;
        loop {
            let may_retry = Instant::now() < deadline;
            match client.send("GET", target, b"") {
                Ok(reply) if matches!(reply.status, 200 | 204) => break,
                Ok(reply) if reply.status < 500 || !may_retry => {
                    return Err(client.endpoint.refusal("a notice", &reply).into());
                }
                Err(error) if !may_retry => return Err(client.endpoint.unreachable(&error).into()),
                _ => thread::sleep(GLANCE),
            }
        }
        self.tally().notices_sent += 1;
        Ok(())
    }
}

/// The last part of a notice URL's path, and its query with the macros filled in. The rest is the server's public
/// address, and is dropped: notices go only where the requests went.
fn notice_target(url: &str, price: &str, loss: &str) -> Result<String> {
    let start = url.split('?').next().and_then(|path| path.rfind('/'));
    let start = start.filter(|_| url.bytes().all(|byte| byte.is_ascii_graphic())).ok_or("a notice URL is malformed")?;
    Ok(url[start..].replace("${AUCTION_PRICE}", price).replace("${AUCTION_LOSS}", loss))
}
