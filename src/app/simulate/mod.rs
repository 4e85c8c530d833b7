//! `bidloop simulate`: plays an exchange against a running server, then sets its own account beside the server's.
//!
//! Each connection has a thread, which runs its share of the auctions and sends their notices. The threads share only
//! the books. Every choice about request `n` comes from the seed and `n`, so it does not depend on their timing.

mod accounts;
mod breakdown;
mod cipher;
mod client;
mod dialect;
mod exchange;
mod offer;
mod outbox;
mod plan;
mod random;
mod report;
mod rules;
mod settlement;
mod tally;
mod traffic;
mod viewer;

use std::io::{self, IsTerminal, Write};
use std::thread;
use std::time::{Duration, Instant};

use crate::bidder::openrtb::Currency;

use super::options::flag;
use super::{Command, Options, Result, flags};
use accounts::Accounts;
use client::{Client, Endpoint};
use exchange::{Exchange, GLANCE};
use plan::Plan;
use report::Report;
use tally::Tally;

#[rustfmt::skip]
pub const COMMAND: Command = Command {
    name: "simulate",
    arguments: &[],
    summary: "Play an exchange against a running server, spending its campaigns' budgets",
    flags: &[
        flag("listen", "ADDR", flags::LISTEN.default, "The server's port for exchanges; begin it with `https://` if that speaks TLS"),
        flag("tls-ca", "FILE", "", "Authorities in PEM to trust beside the system's, for an `https://` address"),
        flags::PRIVATE,
        flag("bid-key", "NAME=KEY", "", "The exchange to play, as given to `serve`"),
        flag("preset", "NAME", "openrtb", "Whose requests, notices and rules to play: a preset of the campaign file"),
        flag("price-key", "NAME=ENCRYPTION:INTEGRITY", "", "The keys to encrypt prices with, as given to `serve`"),
        flags::PRIVATE_TOKEN,
        flag("requests", "COUNT", "5000", "How many bid requests to send"),
        flag("rate", "COUNT", "1000", "Requests a second, if the server keeps up"),
        flag("connections", "COUNT", "8", "Connections, each with one request at a time"),
        flag("from", "DIR", "", "A folder of `.json` requests to send in turn, in place of the built-in traffic"),
        flag("currency", "CODE", "USD", "The campaign file's currency"),
        flag("win-rate", "SHARE", "0.3", "The share of impressions bid on that are won"),
        flag("click-rate", "SHARE", "0.05", "The share of shown ads that are clicked, of those with `{{click_url}}`"),
        flag("convert-key", "KEY", "", "As given to `serve`; with it, clicks lead to conversions"),
        flag("convert-rate", "SHARE", "0.2", "The share of clicks that convert, of those whose `landing` has `{{click_id}}`"),
        flag("delay-notices", "MS", "0", "Each notice is held back for a random time up to this"),
        flag("repeat-notices", "SHARE", "0", "The share of notices that are sent twice"),
        flag("lose-notices", "SHARE", "0", "The share of notices that are never sent"),
        flag("seed", "NUMBER", "1", "Decides the traffic, the wins and the prices"),
        flag("json", "", "", "Print the result as JSON"),
        flag("breakdown", "", "", "Print it as JSON, with a count by every dimension of a report"),
    ],
    run,
};

/// How long the server is given to become ready, and at the end to apply the last notices.
const TIMEOUT: Duration = Duration::from_secs(10);

fn run(options: &Options) -> Result {
    let currency = options.text("currency").and_then(Currency::parse).ok_or("--currency takes a code such as USD")?;
    let plan = Plan::new(options, currency)?;
    let accounts = Accounts::new(Endpoint::new(options, "private", options.text("private-token"))?, currency);
    wait_until_ready(&plan.server, if plan.dialect.asks_ready { "/ready" } else { "/readyz" })?;

    let (tally, elapsed) = play(&plan, &accounts)?;
    let deadline = Instant::now() + TIMEOUT;
    while !accounts.reconcile()? && Instant::now() < deadline {
        thread::sleep(GLANCE);
    }
    let report = Report::new(tally, elapsed, accounts.into_lines(), currency);
    let text = if options.is_on("json") || plan.keeps_breakdown {
        serde_json::to_string_pretty(&report)?
    } else {
        report.to_string()
    };
    writeln!(io::stdout(), "{text}")?;
    if report.has_rejections() {
        let name = plan.dialect.name;
        return Err(format!("{name} would reject bids; does the server's profile have \"preset\": \"{name}\"?").into());
    }
    if report.accounts_agree {
        return Ok(());
    }
    Err("the accounts differ; look for other traffic, a --currency that is not the campaign file's, \
         a --price-key or a price unit that is not the server's, or bills lost on their way to a server with --charge-on bill"
        .into())
}

fn wait_until_ready(server: &Endpoint, path: &str) -> Result {
    let (mut client, deadline) = (Client::new(server.clone()), Instant::now() + TIMEOUT);
    loop {
        let reply = client.send("GET", path, b"").map_err(|error| server.unreachable(&error))?;
        match reply.status {
            200 if path != "/ready" || reply.body.trim_ascii() == b"1" => return Ok(()),
            503 if Instant::now() < deadline => thread::sleep(GLANCE),
            _ => return Err(server.refusal(path, &reply).into()),
        }
    }
}

/// Runs every auction and sends every notice, showing progress meanwhile.
fn play(plan: &Plan, accounts: &Accounts) -> Result<(Tally, Duration)> {
    let exchange = Exchange::new(plan, accounts);
    let outcomes = thread::scope(|scope| {
        let exchange = &exchange;
        let threads = Vec::from_iter((0..plan.connections).map(|first| scope.spawn(move || exchange.run(first))));
        // A terminal has one line redrawn. A log gets a new one now and then.
        let (glances, start, end) = if io::stderr().is_terminal() { (1, "\r", "") } else { (20, "", "\n") };
        for glance in (1..).take_while(|_| !threads.iter().all(|thread| thread.is_finished())) {
            thread::sleep(GLANCE);
            if glance % glances == 0 {
                eprint!("{start}{}{end}", exchange.tally().progress(plan.requests));
            }
        }
        eprint!("{}", if end.is_empty() { "\r\x1b[K" } else { "" });
        Vec::from_iter(threads.into_iter().map(|thread| thread.join().expect("a connection's thread panicked")))
    });
    let elapsed = outcomes.into_iter().collect::<Result<Vec<_>>>()?.into_iter().max().unwrap_or_default();
    Ok((std::mem::take(&mut exchange.tally()), elapsed))
}
