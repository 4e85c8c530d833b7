//! Counts what the bidder turns away, by cause and exchange. Any thread counts.
//!
//! No label comes from a client: an exchange is one of the bid keys' names, or else unknown.

use std::sync::OnceLock;

use super::exchanges;
use super::openrtb::BadRequest;
use crate::telemetry::metrics::Counter;

/// The kind of call that was turned away.
#[derive(Clone, Copy)]
pub(super) enum Call {
    Request,
    Notice,
    Click,
    Conversion,
}

const CALLS: [&str; 4] = ["request", "notice", "click", "conversion"];

#[derive(Clone, Copy)]
pub(super) enum Rejection {
    WrongKey,
    BadHttp,
    TooLarge,
    BadGzip,
    NotJson,
    NotOpenRtb,
    Forged,
    TooOld,
    Malformed,
    NotStored,
}

/// The name and the meaning of each cause, in the order of `Rejection`.
pub(crate) const REJECTIONS: [(&str, &str); 10] = [
    ("wrong_key", "The key is missing, or is not one that this bidder was given."),
    ("bad_http", "The bytes are not HTTP/1, as when a client speaks TLS or HTTP/2 to a port that does not."),
    ("too_large", "The head, the body, or the lists in it are past a limit."),
    ("bad_gzip", "The compressed body is damaged or cut short."),
    ("not_json", "The body is not JSON in UTF-8."),
    ("not_openrtb", "The body is JSON, but lacks an id or an impression."),
    ("forged", "This bidder did not sign the token, or the URL was changed on its way."),
    ("too_old", "The notice came more than an hour after its window."),
    ("malformed", "A parameter is missing or cannot be read."),
    ("not_stored", "The ledger could not take it in time, so the sender was asked to send it again."),
];

/// A series appears with its first count, since most never have one.
type Counters = [[OnceLock<Counter>; REJECTIONS.len()]; CALLS.len()];

pub(super) struct Rejections {
    by_exchange: Vec<(String, Counters)>,
    of_strangers: Counters,
}

impl Rejections {
    pub(super) fn new(exchanges: &[String]) -> Self {
        let by_exchange = exchanges.iter().map(|name| (name.clone(), Counters::default())).collect();
        Self { by_exchange, of_strangers: Counters::default() }
    }

    /// `exchange` is the name of the bid key, where that is known.
    pub(super) fn count(&self, call: Call, rejection: Rejection, exchange: Option<&str>) {
        let (exchange, counters) = match self.by_exchange.iter().find(|(name, _)| Some(name.as_str()) == exchange) {
            Some((name, counters)) if name.is_empty() => (exchanges::DEFAULT, counters),
            Some((name, counters)) => (name.as_str(), counters),
            None => ("unknown", &self.of_strangers),
        };
        let counter = counters[call as usize][rejection as usize].get_or_init(|| {
            let (cause, _) = REJECTIONS[rejection as usize];
            let labels = [("what", CALLS[call as usize]), ("cause", cause), ("exchange", exchange)];
            Counter::new("bidloop_rejected_total", "Calls on the exchanges' port that were turned away.", &labels)
        });
        counter.add(1);
    }
}

impl Rejection {
    pub(super) fn of_body(fault: &BadRequest) -> Self {
        match fault {
            BadRequest::BadGzip => Self::BadGzip,
            BadRequest::TooLarge | BadRequest::TooManyImpressions | BadRequest::TooManyEntries => Self::TooLarge,
            BadRequest::NotUtf8 { .. } | BadRequest::NotJson { .. } => Self::NotJson,
            BadRequest::NoId | BadRequest::NoImpression => Self::NotOpenRtb,
        }
    }

    /// For a request that no handler saw, by the status that it got.
    pub(super) fn of_status(status: u16) -> Self {
        if matches!(status, 413 | 414 | 431) { Self::TooLarge } else { Self::BadHttp }
    }
}
