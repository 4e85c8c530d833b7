//! Local time: the days of daily budgets, and the hours in which a campaign may bid.

use std::fmt;
use std::ops::Range;

use jiff::Timestamp;
use jiff::tz::{Offset, TimeZone};

use crate::text::time::DAY_MS;

const HOUR_MS: i64 = 3_600_000;
const WEEK_MS: i64 = 7 * DAY_MS;
/// 1970-01-01 was a Thursday.
const WEEKDAY_OF_DAY_ZERO: i64 = 3;

/// A time zone with its summer time, or a fixed offset. Moments are Unix milliseconds. The default is UTC.
#[derive(Clone)]
pub struct Zone(TimeZone);

impl Zone {
    /// The zone with this IANA name, such as `Europe/Berlin`, in any case.
    pub fn named(name: &str) -> Option<Self> {
        TimeZone::get(name).ok().filter(|zone| !zone.is_unknown()).map(Self)
    }

    /// The zone that is always `offset_ms` ahead of UTC.
    pub fn fixed(offset_ms: i64) -> Option<Self> {
        let offset = Offset::from_seconds(i32::try_from(offset_ms / 1000).ok()?).ok()?;
        Some(Self(TimeZone::fixed(offset)))
    }

    /// How far its clock is ahead of UTC at this moment.
    pub fn offset_ms(&self, at_ms: i64) -> i64 {
        i64::from(self.0.to_offset(timestamp(at_ms)).seconds()) * 1000
    }

    /// The local date at this moment, in days since 1970-01-01.
    pub fn day_of(&self, at_ms: i64) -> i64 {
        self.local_ms(at_ms).div_euclid(DAY_MS)
    }

    /// The moments of a [day](Self::day_of). Summer time makes it 23 or 25 hours long twice a year.
    pub fn day_bounds(&self, day: i64) -> Range<i64> {
        self.moment_of(day * DAY_MS)..self.moment_of((day + 1) * DAY_MS)
    }

    /// The local hour at this moment, from 0 to 23.
    pub fn hour(&self, at_ms: i64) -> u32 {
        (self.local_ms(at_ms).rem_euclid(DAY_MS) / HOUR_MS) as u32
    }

    /// The local weekday at this moment, from 0 for Monday to 6 for Sunday.
    pub fn weekday(&self, at_ms: i64) -> u32 {
        (self.day_of(at_ms) + WEEKDAY_OF_DAY_ZERO).rem_euclid(7) as u32
    }

    /// When the local clock shows `local_ms`: the first time if it does so twice, and after the gap if it never does.
    pub(super) fn moment_of(&self, local_ms: i64) -> i64 {
        let clock = Offset::UTC.to_datetime(timestamp(local_ms));
        self.0.to_timestamp(clock).map_or(local_ms, Timestamp::as_millisecond)
    }

    fn local_ms(&self, at_ms: i64) -> i64 {
        at_ms.saturating_add(self.offset_ms(at_ms))
    }

    /// The next moment at which the clock is put forward or back.
    fn next_change(&self, after_ms: i64) -> Option<i64> {
        self.0.following(timestamp(after_ms)).next().map(|change| change.timestamp().as_millisecond())
    }
}

fn timestamp(ms: i64) -> Timestamp {
    Timestamp::from_millisecond(ms).unwrap_or(if ms < 0 { Timestamp::MIN } else { Timestamp::MAX })
}

impl Default for Zone {
    fn default() -> Self {
        Self(TimeZone::UTC)
    }
}

impl PartialEq for Zone {
    fn eq(&self, other: &Self) -> bool {
        self.0.iana_name() == other.0.iana_name() && self.0.to_fixed_offset().ok() == other.0.to_fixed_offset().ok()
    }
}

impl Eq for Zone {}

/// The IANA name, or an offset such as `+05:30`.
impl fmt::Display for Zone {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        if let Some(name) = self.0.iana_name() {
            return f.write_str(name);
        }
        let minutes = self.offset_ms(0) / 60_000;
        let sign = if minutes < 0 { '-' } else { '+' };
        write!(f, "{sign}{:02}:{:02}", minutes.abs() / 60, minutes.abs() % 60)
    }
}

impl fmt::Debug for Zone {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}

/// The local hours and weekdays in which a campaign may bid, one bit for each.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Schedule {
    pub hours: u32,
    pub weekdays: u32,
}

impl Schedule {
    pub const ALWAYS: Self = Self { hours: (1 << 24) - 1, weekdays: (1 << 7) - 1 };

    pub fn has_hour(self, hour: u32) -> bool {
        self.hours >> hour & 1 == 1
    }

    pub fn has_weekday(self, weekday: u32) -> bool {
        self.weekdays >> weekday & 1 == 1
    }

    /// How many milliseconds of `span` are on the schedule.
    pub fn open_ms(self, zone: &Zone, span: Range<i64>) -> i64 {
        if self == Self::ALWAYS {
            return span.end.saturating_sub(span.start).max(0);
        }
        let last = span.end.min(Timestamp::MAX.as_millisecond());
        let mut start = span.start.max(Timestamp::MIN.as_millisecond());
        let mut open_ms = 0;
        // Between two changes of the clock, local time runs evenly.
        while start < last {
            let end = zone.next_change(start).map_or(last, |change| change.min(last));
            let offset_ms = zone.offset_ms(start);
            open_ms += self.open_ms_until(end + offset_ms) - self.open_ms_until(start + offset_ms);
            start = end;
        }
        open_ms
    }

    /// The time on the schedule from the Monday before 1970 until the local clock shows `local_ms`.
    fn open_ms_until(self, local_ms: i64) -> i64 {
        let count_before = |bits: u32, position: u32| i64::from((bits & ((1 << position) - 1)).count_ones());
        let since_monday = local_ms + WEEKDAY_OF_DAY_ZERO * DAY_MS;
        let weeks = since_monday.div_euclid(WEEK_MS);
        let weekday = (since_monday.rem_euclid(WEEK_MS) / DAY_MS) as u32;
        let hour = (local_ms.rem_euclid(DAY_MS) / HOUR_MS) as u32;

        let whole_days = weeks * count_before(self.weekdays, 7) + count_before(self.weekdays, weekday);
        let mut open_ms = whole_days * count_before(self.hours, 24) * HOUR_MS;
        if self.has_weekday(weekday) {
            open_ms += count_before(self.hours, hour) * HOUR_MS;
            if self.has_hour(hour) {
                open_ms += local_ms.rem_euclid(HOUR_MS);
            }
        }
        open_ms
    }
}
