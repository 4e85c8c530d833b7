//! Tells callers and the log how the connections are doing, and gives `connect` its verdict.

use std::sync::Arc;
use std::time::Instant;

use super::fault::Fault;
use super::nodes::Availability;
use crate::engine::Resolver;
use crate::engine::net::link::Address;
use crate::redis::error::Error;
use crate::redis::trouble::{Cause, Status, Trouble};
use crate::telemetry::log;

pub(in crate::redis) struct Health {
    status: Arc<Status>,
    first_attempt: Option<FirstAttempt>,
}

/// [`Client::connect`](crate::redis::Client::connect) is waiting to hear whether its settings can work.
struct FirstAttempt {
    verdict: Resolver<(), Error>,
    /// The URL's addresses.
    contacts: Vec<Address>,
    /// Those that have not failed yet.
    untried: Vec<Address>,
    permanent_fault: Option<String>,
}

impl Health {
    pub fn new(status: Arc<Status>, contacts: Vec<Address>, verdict: Resolver<(), Error>) -> Self {
        let first_attempt = FirstAttempt { verdict, untried: contacts.clone(), contacts, permanent_fault: None };
        Self { status, first_attempt: Some(first_attempt) }
    }

    /// Why jobs are not being sent.
    pub(super) fn obstacle(&self) -> String {
        match self.status.fault() {
            Some(trouble) => trouble.message,
            None => "no connection was ready before the deadline".to_owned(),
        }
    }

    pub(super) fn set_availability(&mut self, availability: Availability) {
        if availability == Availability::Full && self.status.fault().is_some() {
            self.status.set_fault(None);
            if self.first_attempt.is_none() {
                log::info("redis_connected", "Redis is taking commands");
            }
        }
        self.status.set_connected(availability != Availability::None);
        if availability != Availability::None
            && let Some(attempt) = self.first_attempt.take()
        {
            attempt.verdict.resolve(Ok(()));
        }
    }

    /// Takes in that a connection has failed.
    pub(super) fn report_fault(&mut self, address: &Address, fault: Fault) {
        let trouble = Trouble { cause: fault.cause, message: format!("Redis at {address}: {}", fault.why) };
        let mut is_news = self.status.fault().as_ref() != Some(&trouble);
        self.status.set_fault(Some(trouble.clone()));
        if let Some(mut attempt) = self.first_attempt.take() {
            attempt.note_failure(address, fault.is_permanent.then(|| trouble.message.clone()));
            if !attempt.untried.is_empty() {
                self.first_attempt = Some(attempt);
                return;
            }
            if let Some(why) = attempt.permanent_fault {
                // The caller reports it, and drops the client.
                attempt.verdict.resolve(Err(Error::Invalid(why)));
                return;
            }
            attempt.verdict.resolve(Ok(()));
            is_news = true;
        }
        if is_news && fault.is_permanent {
            log::error("redis_unavailable", format!("{trouble}; trying again"));
        } else if is_news {
            log::warn("redis_unavailable", format!("{trouble}; trying again"));
        }
    }

    /// Takes in that a server is refusing commands on a connection that works.
    pub(super) fn report_refusal(&self, address: &Address, cause: Cause, error: &str, now: Instant) {
        let trouble = Trouble { cause, message: format!("Redis at {address}: {error}") };
        if self.status.recent_refusal(now).is_none() {
            log::warn("redis_refusing", &trouble);
        }
        self.status.set_refusal(trouble, now);
    }
}

impl FirstAttempt {
    fn note_failure(&mut self, address: &Address, permanent_fault: Option<String>) {
        if self.contacts.contains(address) {
            self.untried.retain(|untried| untried != address);
            self.permanent_fault = permanent_fault.or(self.permanent_fault.take());
        } else {
            // An address that the URL does not name was learned from one that works, so it has the last word.
            self.untried.clear();
            self.permanent_fault = permanent_fault;
        }
    }
}
