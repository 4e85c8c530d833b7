//! What a person does with an ad, and what the advertiser then tells the bidder.

use std::time::{Duration, Instant};

use super::breakdown::Figures;
use super::client::{Client, Reply};
use super::plan::Plan;
use super::random::Random;
use crate::app::Result;

/// How a click's URL ends before its token: as it is, and escaped behind an exchange's own click macro.
const CLICK_PATHS: [&str; 2] = ["/click?t=", "%2Fclick%3Ft%3D"];
const RETRY_FOR: Duration = Duration::from_secs(30);
const RETRY_AFTER: Duration = Duration::from_millis(100);

pub struct Viewer<'a> {
    pub plan: &'a Plan,
    pub client: &'a mut Client,
    pub random: &'a mut Random,
}

impl Viewer<'_> {
    /// Perhaps clicks, and perhaps buys once or twice. Each call is repeated as often as notices are.
    pub fn see(&mut self, markup: &str) -> Result<Figures> {
        let mut figures = Figures::default();
        let Some(token) = click_token(markup) else { return Ok(figures) };
        if !self.random.chance(self.plan.click_rate) {
            return Ok(figures);
        }
        let landing = self.call(&format!("/click?t={token}"), 302)?.location;
        figures.clicks = 1;

        // The advertiser learns of the click only if the landing page's address names it.
        let Some(key) = self.plan.convert_key.as_ref().filter(|_| landing.contains(token)) else { return Ok(figures) };
        while figures.conversions < 2 && self.random.chance(self.plan.convert_rate) {
            figures.conversions += 1;
            let cents = self.random.within(100..=20_000);
            figures.conversion_value_micros += cents * 10_000;
            let event = format!("event=order-{}&value={}.{:02}", figures.conversions, cents / 100, cents % 100);
            self.call(&format!("/convert?click={token}&key={key}&{event}"), 200)?;
        }
        Ok(figures)
    }

    fn call(&mut self, target: &str, expected: u16) -> Result<Reply> {
        if self.random.chance(self.plan.repeat_rate) {
            self.call_once(target, expected)?;
        }
        self.call_once(target, expected)
    }

    fn call_once(&mut self, target: &str, expected: u16) -> Result<Reply> {
        let deadline = Instant::now() + RETRY_FOR;
        loop {
            let may_retry = Instant::now() < deadline;
            match self.client.send("GET", target, b"") {
                Ok(reply) if reply.status == expected => return Ok(reply),
                Ok(reply) if matches!(reply.status, 401 | 403) => {
                    return Err("the server refuses conversions; give it and `simulate` the same --convert-key".into());
                }
                Ok(reply) if reply.status < 500 || !may_retry => {
                    return Err(self.client.endpoint.refusal("a click or a conversion", &reply).into());
                }
                Err(error) if !may_retry => return Err(self.client.endpoint.unreachable(&error).into()),
                _ => std::thread::sleep(RETRY_AFTER),
            }
        }
    }
}

fn click_token(markup: &str) -> Option<&str> {
    let (_, rest) = CLICK_PATHS.into_iter().find_map(|path| markup.split_once(path))?;
    rest.split(|c: char| !c.is_ascii_alphanumeric() && c != '-' && c != '_').next()
}
