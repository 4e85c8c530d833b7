//! One connection's work: ask for bids on time, and send the notices that are due.

use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Mutex, MutexGuard};
use std::thread;
use std::time::{Duration, Instant};

use serde_json::Value;

use super::accounts::Accounts;
use super::breakdown::{self, Facts};
use super::client::Client;
use super::offer::Offer;
use super::outbox::Outbox;
use super::plan::Plan;
use super::random::Random;
use super::settlement::{Counts, Settlement};
use super::tally::Tally;
use crate::app::Result;
use crate::text::time::now_ms;

/// How often a thread that waits looks up.
pub const GLANCE: Duration = Duration::from_millis(100);
/// How long a notice is sent again for, as an exchange would while the server restarts.
const RETRY_FOR: Duration = Duration::from_secs(30);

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
        let mut client = Client::new(self.plan.server.clone());
        let mut outbox = Outbox::default();
        let mut numbers = (first..self.plan.requests).step_by(self.plan.connections as usize).peekable();
        let mut elapsed = Duration::ZERO;
        while !self.stopped.load(Ordering::Relaxed) {
            let request_due = numbers.peek().map(|&n| self.start + Duration::from_secs_f64(n as f64 / self.plan.rate));
            let Some(due) = request_due.into_iter().chain(outbox.next_due()).min() else { break };
            let now = Instant::now();
            // Notices go first, so that a server that lags behind the rate still hears of its wins.
            if let Some(target) = outbox.take_due(now) {
                self.notify(&mut client, &target)?;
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
        let (plan, accounts) = (self.plan, self.accounts);
        let mut random = Random::new(plan.seed, number);
        let feedback = std::mem::take(&mut outbox.feedback);
        let body = plan.traffic.request(number, plan.dialect, feedback, &mut random);
        if plan.keeps_breakdown {
            breakdown::wait_out_the_turn();
        }
        let asked_ms = now_ms();
        let Some(answer) = self.ask_for_bids(client, &body)? else { return Ok(()) };

        let request = serde_json::from_slice(body.strip_prefix("\u{feff}".as_bytes()).unwrap_or(&body));
        let request: Value = request.unwrap_or_default();
        let response = serde_json::from_slice(&answer);
        let response: Value = response.map_err(|error| format!("the answer to /bid is not JSON: {error}"))?;
        let settlement = Settlement { plan, accounts, client, outbox, random: &mut random, counts: Counts::default() };
        let offers = Offer::all(&request, &response, answer.len());
        let counts = settlement.settle(&offers)?;

        let mut tally = self.tally();
        tally.bids += counts.bids;
        tally.wins += counts.wins;
        tally.notices_lost += counts.notices_lost;
        for (offer, figures) in offers.iter().zip(counts.figures) {
            tally.clicks += figures.clicks;
            tally.conversions += figures.conversions;
            if plan.keeps_breakdown && !offer.is_test() {
                tally.breakdown.add(Facts::of(offer, &plan.name, asked_ms), figures);
            }
        }
        for rule in counts.rejected {
            *tally.rejected.entry(rule).or_default() += 1;
        }
        Ok(())
    }

    /// The response, if there is a bid.
    fn ask_for_bids(&self, client: &mut Client, body: &[u8]) -> Result<Option<Vec<u8>>> {
        let sent = Instant::now();
        let reply =
            if self.plan.dialect.gzips { client.post_gzip("/bid", body) } else { client.send("POST", "/bid", body) };
        let latency_us = sent.elapsed().as_micros() as u32;
        let mut tally = self.tally();
        tally.requests += 1;
        tally.latencies_us.extend(reply.is_ok().then_some(latency_us));
        match reply {
            Ok(reply) if reply.status == 200 => return Ok(Some(reply.body)),
            Ok(reply) if reply.status == 204 => tally.no_bids += 1,
            Ok(reply) if matches!(reply.status, 401 | 403 | 404) => {
                return Err(client.endpoint.refusal("/bid", &reply).into());
            }
            _ => tally.errors += 1,
        }
        Ok(None)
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
