//! How a bid is to be settled: by which route its notices come, and for how long its money waits for them.

use siphasher::sip::SipHasher24;

use super::auction::{Candidate, Reason};
use super::budget::{Route, Terms, UnixMs};
use super::exchanges::Exchange;

/// Ads that usually show within this many seconds get the configured window, however short that is.
const PROMPT_S: u32 = 300;
/// The window for the formats that usually take longer.
pub const SLOW_S: u32 = 3600;
/// A request that needs more than the configured window gets one of these, so that its bids can share leases.
const WINDOWS_S: [u32; 15] = [10, 30, 60, 120, 300, 420, 600, 900, 1800, 3600, 7200, 14_400, 28_800, 43_200, 86_400];

pub fn route(exchange: &str, public_url: &str) -> Route {
    Route(SipHasher24::new().hash(format!("{public_url} {exchange}").as_bytes()) as i64)
}

/// `usual_s` is the configured window.
pub fn of(
    candidate: &Candidate,
    exchange: &Exchange,
    route: Route,
    usual_s: u32,
    now: UnixMs,
) -> Result<Terms, Reason> {
    let imp = candidate.imp();
    let delay_s = candidate.delay_seconds();
    let is_slow_format = delay_s > imp.exp && delay_s > usual_s.max(PROMPT_S);
    let mut needed_s = usual_s.max(imp.exp).max(if is_slow_format { SLOW_S } else { 0 });
    if imp.dt > now.0 as f64 {
        // The ad is to show at a stated time, and the wait for its notices begins only then.
        needed_s = needed_s.saturating_add(((imp.dt - now.0 as f64) / 1000.0).ceil() as u32);
    }
    let window_s = if needed_s == usual_s {
        usual_s
    } else {
        WINDOWS_S.into_iter().find(|window_s| *window_s >= needed_s).ok_or(Reason::WindowTooLong)?
    };
    Ok(Terms { route, window_s, win_within_s: exchange.win_within().filter(|within_s| *within_s < window_s) })
}
