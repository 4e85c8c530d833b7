//! The Gregorian calendar, in UTC.

/// A moment as a calendar and a clock show it in UTC.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Civil {
    /// Year, month (from 1) and day (from 1).
    pub date: [i32; 3],
    /// Hour, minute and second.
    pub clock: [i32; 3],
}

fn blank() -> libc::tm {
    // SAFETY: `tm` holds integers and one pointer that may be null, so all zeroes is a valid value.
    unsafe { std::mem::zeroed() }
}

/// Breaks Unix seconds down.
pub fn to_civil(seconds: i64) -> Civil {
    let mut parts = blank();
    // SAFETY: both pointers are to live locals, and the call keeps neither.
    unsafe { libc::gmtime_r(&seconds, &mut parts) };
    Civil {
        date: [parts.tm_year.saturating_add(1900), parts.tm_mon + 1, parts.tm_mday],
        clock: [parts.tm_hour, parts.tm_min, parts.tm_sec],
    }
}

/// Unix seconds, or `None` for a moment that does not exist, such as 30 February.
#[cfg(feature = "store")]
pub fn from_civil(civil: Civil) -> Option<i64> {
    let Civil { date: [year, month, tm_mday], clock: [tm_hour, tm_min, tm_sec] } = civil;
    let mut parts = libc::tm { tm_year: year - 1900, tm_mon: month - 1, tm_mday, tm_hour, tm_min, tm_sec, ..blank() };
    // SAFETY: the pointer is to a live local, and the call does not keep it.
    let seconds = unsafe { libc::timegm(&mut parts) };
    // `timegm` carries surplus days into the next month, which shows as a change here.
    let kept = [parts.tm_mon + 1, parts.tm_mday, parts.tm_hour, parts.tm_min, parts.tm_sec];
    (kept == [month, tm_mday, tm_hour, tm_min, tm_sec]).then_some(seconds)
}
