//! How often each kind of event may be logged. No lock is taken, because workers ask just when they are overloaded.

use std::sync::OnceLock;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::time::Duration;

const WINDOW_SECONDS: u32 = 10;
const LINES_PER_WINDOW: u32 = 5;
/// Any further kinds share the last one's limit.
const MAX_EVENTS: usize = 256;

pub(super) struct RateLimit {
    /// Filled from the front, as events first happen.
    events: [OnceLock<&'static str>; MAX_EVENTS],
    /// Each event's [`Window`], packed so that its two halves change together.
    windows: [AtomicU64; MAX_EVENTS],
}

#[derive(Clone, Copy)]
struct Window {
    start_second: u32,
    count: u32,
}

impl RateLimit {
    pub(super) const fn new() -> Self {
        Self { events: [const { OnceLock::new() }; MAX_EVENTS], windows: [const { AtomicU64::new(0) }; MAX_EVENTS] }
    }

    /// `None` to stay quiet; otherwise how many events were skipped before this one.
    pub(super) fn admit(&self, event: &'static str, uptime: Duration) -> Option<u64> {
        let second = uptime.as_secs() as u32;
        let index = self.events.iter().position(|slot| *slot.get_or_init(|| event) == event);
        let packed = &self.windows[index.unwrap_or(MAX_EVENTS - 1)];

        let count_one = |old| Some(Window::unpack(old).counting_one_at(second).pack());
        let before = Window::unpack(packed.fetch_update(Relaxed, Relaxed, count_one).ok()?);
        if before.is_over_at(second) {
            Some(before.count.saturating_sub(LINES_PER_WINDOW).into())
        } else if before.count < LINES_PER_WINDOW {
            Some(0)
        } else {
            None
        }
    }
}

impl Window {
    fn is_over_at(self, second: u32) -> bool {
        self.count == 0 || second >= self.start_second + WINDOW_SECONDS
    }

    fn counting_one_at(self, second: u32) -> Self {
        if self.is_over_at(second) {
            Self { start_second: second, count: 1 }
        } else {
            Self { count: self.count.saturating_add(1), ..self }
        }
    }

    fn pack(self) -> u64 {
        (u64::from(self.start_second) << 32) | u64::from(self.count)
    }

    fn unpack(packed: u64) -> Self {
        Self { start_second: (packed >> 32) as u32, count: packed as u32 }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_flood_is_cut_short_and_counted() {
        let limit = RateLimit::new();
        let start = Duration::from_secs(7);
        assert_eq!((0..20).filter_map(|_| limit.admit("flood", start)).count(), 5);
        assert_eq!(limit.admit("another", start), Some(0));
        assert_eq!(limit.admit("flood", start + Duration::from_secs(9)), None);
        assert_eq!(limit.admit("flood", start + Duration::from_secs(10)), Some(16));
    }
}
