//! Money, and the three clocks: an instance's steady [`Instant`], the calendar's [`UnixMs`] and the [`LedgerTime`].

use std::iter::Sum;
use std::ops::{Add, AddAssign, Mul, Sub, SubAssign};
use std::time::{Duration, Instant};

use serde::{Deserialize, Serialize};

/// The most that one round advances the ledger's clock.
pub(super) const MAX_TICK: Duration = Duration::from_secs(1);

/// Billionths of the campaign file's currency. A CPM in micros is also one impression's cost in nanos.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Nanos(pub i128);

impl Nanos {
    pub const ZERO: Self = Self(0);

    pub fn from_micros(micros: i64) -> Self {
        Self(i128::from(micros) * 1000)
    }

    /// Rounded down.
    pub fn micros(self) -> i64 {
        (self.0 / 1000) as i64
    }

    /// For estimates, which need not be exact.
    pub fn as_f64(self) -> f64 {
        self.0 as f64
    }
}

impl From<i64> for Nanos {
    fn from(nanos: i64) -> Self {
        Self(nanos.into())
    }
}

impl Add for Nanos {
    type Output = Self;

    fn add(self, other: Self) -> Self {
        Self(self.0 + other.0)
    }
}

impl Sub for Nanos {
    type Output = Self;

    fn sub(self, other: Self) -> Self {
        Self(self.0 - other.0)
    }
}

impl Mul<i128> for Nanos {
    type Output = Self;

    fn mul(self, times: i128) -> Self {
        Self(self.0 * times)
    }
}

impl AddAssign for Nanos {
    fn add_assign(&mut self, other: Self) {
        self.0 += other.0;
    }
}

impl SubAssign for Nanos {
    fn sub_assign(&mut self, other: Self) {
        self.0 -= other.0;
    }
}

impl Sum for Nanos {
    fn sum<I: Iterator<Item = Self>>(amounts: I) -> Self {
        amounts.fold(Self::ZERO, Add::add)
    }
}

/// Unix milliseconds. This clock may jump, so it names days and times notices, and never frees money.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct UnixMs(pub i64);

impl Add<Duration> for UnixMs {
    type Output = Self;

    fn add(self, duration: Duration) -> Self {
        Self(self.0 + duration.as_millis() as i64)
    }
}

/// One moment, on an instance's two clocks.
#[derive(Clone, Copy, Debug)]
pub struct Moment {
    pub steady: Instant,
    pub unix: UnixMs,
}

/// The clock on which leases age, in microseconds. Only rounds advance it, so it stands still while the ledger is away.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct LedgerTime(pub i64);

impl LedgerTime {
    /// Zero if `earlier` is later.
    pub fn since(self, earlier: Self) -> Duration {
        Duration::from_micros((self.0 - earlier.0).max(0) as u64)
    }
}

impl Add<Duration> for LedgerTime {
    type Output = Self;

    fn add(self, duration: Duration) -> Self {
        Self(self.0 + duration.as_micros() as i64)
    }
}

/// The ledger's clock as an instance's last round left it, and when that round held the lock.
#[derive(Clone, Copy, Debug)]
pub struct Tick {
    pub ledger: LedgerTime,
    pub steady: Instant,
}

impl Tick {
    /// The time that the instance proposes for its next round, which holds the lock at `now`.
    ///
    /// Each instance counts from its own last round, on its own steady clock. So however many there are, the ledger's
    /// clock never gains more than [`MAX_TICK`] on real time between any two moments.
    pub fn next(self, now: Instant) -> LedgerTime {
        self.ledger + (now - self.steady).min(MAX_TICK)
    }

    /// Whether the ledger's clock has gained more than it can since `earlier`. Then this instance's steady clock has
    /// stood still, as on a machine that was suspended, and its leases are older than they seem.
    pub fn has_slept_since(self, earlier: Self) -> bool {
        let elapsed = self.steady - earlier.steady;
        self.ledger.since(earlier.ledger) > elapsed + elapsed / 1000 + MAX_TICK
    }
}
