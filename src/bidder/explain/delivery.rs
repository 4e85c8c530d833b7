//! Whether a campaign is on course to spend its budget, if it goes on as it has lately.
//!
//! All times count only the hours in which the campaign may bid. A forecast is rough, so floating point will do.

use std::ops::Range;
use std::time::Duration;

use serde::Serialize;

use crate::bidder::budget::UnixMs;
use crate::bidder::campaigns::Campaign;
use crate::bidder::ledger::{self, history};
use crate::bidder::{Bidder, Error};
use crate::text::time::DAY_MS;

/// The rate of spending is taken over this long at most, and over this long at least.
const LATELY_MS: i64 = 15 * 60_000;
const LEAST_MS: i64 = 60_000;
/// Fewer recent wins than this give too rough a rate to overrule the average.
const ENOUGH_WINS: i64 = 100;
const ON_COURSE_SHARE: f64 = 0.9;
const TIMEOUT: Duration = Duration::from_secs(5);

#[derive(Default, Serialize)]
pub struct Delivery {
    /// `None` where that cannot be told.
    on_course: Option<bool>,
    summary: String,
    period: Option<&'static str>,
    budget_micros: Option<i64>,
    spent_micros: Option<i64>,
    /// By now, on a straight line through the period.
    expected_micros: Option<i64>,
    /// By the end of the period.
    projected_micros: Option<i64>,
}

/// What the ledger knows of a campaign's spending.
struct Spending {
    total_micros: i64,
    today_micros: i64,
    /// When the campaign was first added.
    added_ms: i64,
    recent_from_ms: i64,
    recent_micros: i64,
    recent_wins: i64,
}

/// The budget that binds, and the time that there is for it.
struct Goal {
    period: &'static str,
    span: Range<i64>,
    budget_micros: i64,
    spent_micros: i64,
}

impl Bidder {
    pub(super) fn delivery(&self, campaign: &Campaign, is_paused: bool) -> Delivery {
        let now_ms = self.0.ledger.now().unix.0;
        match self.read_spending(campaign, now_ms) {
            Ok(spending) => forecast(campaign, is_paused, &spending, now_ms),
            Err(error) => Delivery { summary: format!("Its spend is not known: {error}."), ..Delivery::default() },
        }
    }

    fn read_spending(&self, campaign: &Campaign, now_ms: i64) -> Result<Spending, Error> {
        let (standings, _) = self.standings(&[campaign])?;
        self.0.ledger.read(Some(TIMEOUT), |transaction| {
            let starts = history::read_starts(transaction, campaign.id())?;
            let recent_from_ms = starts.latest_ms.max(now_ms - LATELY_MS);
            let (recent, recent_wins) = ledger::read_spend_since(transaction, campaign.id(), UnixMs(recent_from_ms))?;
            Ok(Spending {
                total_micros: standings[0].total.spent().micros(),
                today_micros: standings[0].today.spent().micros(),
                added_ms: starts.first_ms,
                recent_from_ms,
                recent_micros: recent.micros(),
                recent_wins,
            })
        })
    }
}

/// The flight's budget if the days that are left can spend it, or else today's.
fn goal(campaign: &Campaign, spending: &Spending, now_ms: i64) -> Option<Goal> {
    let budget = campaign.budget();
    if let (Some(total), Some(end_ms)) = (budget.total_micros, campaign.end_ms()) {
        let days_left = (end_ms - now_ms).max(0) / DAY_MS + 1;
        let is_within_reach = |daily: i64| daily.saturating_mul(days_left) >= total - spending.total_micros;
        if end_ms <= now_ms || budget.daily_micros.is_none_or(is_within_reach) {
            let span = spending.added_ms..end_ms;
            return Some(Goal { period: "flight", span, budget_micros: total, spent_micros: spending.total_micros });
        }
    }
    let day = campaign.zone().day_bounds(campaign.zone().day_of(now_ms));
    let spent_before = spending.total_micros - spending.today_micros;
    let left_at_midnight = budget.total_micros.map_or(i64::MAX, |total| (total - spent_before).max(0));
    Some(Goal {
        period: "day",
        span: day.start.max(spending.added_ms)..day.end,
        budget_micros: budget.daily_micros?.min(left_at_midnight),
        spent_micros: spending.today_micros,
    })
}

fn forecast(campaign: &Campaign, is_paused: bool, spending: &Spending, now_ms: i64) -> Delivery {
    let Some(Goal { period, span, budget_micros, spent_micros }) = goal(campaign, spending, now_ms) else {
        return Delivery {
            summary: "It has neither a daily budget nor an end, so it has no course to keep.".into(),
            budget_micros: campaign.budget().total_micros,
            spent_micros: Some(spending.total_micros),
            ..Delivery::default()
        };
    };
    let past_ms = campaign.biddable_ms(span.start, now_ms);
    let left_ms = campaign.biddable_ms(now_ms, span.end);
    let rate =
        if is_paused || left_ms == 0 { Some(0.0) } else { rate(campaign, spending, spent_micros, past_ms, now_ms) };
    let room = (budget_micros - spent_micros).max(0);
    let projected_micros = rate.map(|rate| spent_micros + room.min((rate * left_ms as f64) as i64));

    let share = |micros: i64| if budget_micros == 0 { 1.0 } else { micros as f64 / budget_micros as f64 };
    let percent = |micros: i64| format!("{:.0}% of the {period}'s budget", (share(micros) * 100.0).floor());
    let has_not_begun = campaign.start_ms().is_some_and(|start_ms| now_ms < start_ms);
    let (on_course, summary) = match projected_micros {
        _ if share(spent_micros) >= ON_COURSE_SHARE => (Some(true), format!("It has spent {}.", percent(spent_micros))),
        _ if is_paused => (Some(false), format!("It is paused, and has spent {}.", percent(spent_micros))),
        _ if has_not_begun => (None, "Its flight has not begun.".into()),
        _ if past_ms == 0 && !campaign.is_in_flight(now_ms) => (None, "Its flight is over.".into()),
        _ if past_ms == 0 && left_ms == 0 => (None, format!("It has no hours to bid in during the {period}.")),
        _ if left_ms == 0 => (Some(false), format!("Its time is over, and it has spent {}.", percent(spent_micros))),
        None => (None, "It has had under a minute to bid in, so it is too early to tell.".into()),
        Some(projected) => (
            Some(share(projected) >= ON_COURSE_SHARE),
            format!("At its recent rate it will spend {}.", percent(projected)),
        ),
    };
    let expected = i128::from(budget_micros) * i128::from(past_ms) / i128::from((past_ms + left_ms).max(1));
    Delivery {
        on_course,
        summary,
        period: Some(period),
        budget_micros: Some(budget_micros),
        spent_micros: Some(spent_micros),
        expected_micros: Some(expected as i64),
        projected_micros,
    }
}

/// Micros a millisecond: the recent rate, or the period's average where the recent one says too little.
fn rate(campaign: &Campaign, spending: &Spending, spent_micros: i64, past_ms: i64, now_ms: i64) -> Option<f64> {
    let over = |micros: i64, ms: i64| (ms >= LEAST_MS).then(|| micros as f64 / ms as f64);
    let average = over(spent_micros, past_ms);
    match over(spending.recent_micros, campaign.biddable_ms(spending.recent_from_ms, now_ms)) {
        Some(recent) if (1..ENOUGH_WINS).contains(&spending.recent_wins) => Some(recent.max(average.unwrap_or(0.0))),
        recent => recent.or(average),
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::bidder::campaigns::Book;
    use crate::text::time::parse_rfc3339;

    /// At noon, for a campaign of long standing that has spent so much today and in the last quarter of an hour.
    fn at_noon(keys: &str, today: i64, recent: i64, recent_wins: i64) -> Delivery {
        let creative = r#"{"id": "a", "banner": {"w": 1, "h": 1}, "adm": "<b>A</b>"}"#;
        let campaign = format!(r#"{{"id": "c", "adomain": "a.example", "cpm": 1, "creatives": [{creative}], {keys}}}"#);
        let book = Book::parse(format!(r#"{{"campaigns": [{campaign}]}}"#).as_bytes()).unwrap();
        let now_ms = parse_rfc3339("2027-03-02T12:00:00Z").unwrap();
        let spending = Spending {
            total_micros: (1000 + today) * 1_000_000,
            today_micros: today * 1_000_000,
            added_ms: 0,
            recent_from_ms: now_ms - LATELY_MS,
            recent_micros: recent * 1_000_000,
            recent_wins,
        };
        forecast(&book.campaigns()[0], false, &spending, now_ms)
    }

    #[test]
    fn a_forecast_follows_the_recent_rate_through_the_hours_that_are_left() {
        let daily = r#""budget": {"daily": 960}"#;
        let afternoon = r#""budget": {"daily": 960}, "target": {"hour": [10, 11, 12, 13]}"#;
        let morning = r#""budget": {"daily": 960}, "target": {"hour": [6]}"#;
        let nearly_spent = r#""budget": {"daily": 960, "total": 1100}"#;
        let flight = r#""budget": {"total": 5000}, "start": "2027-03-01T12:00:00Z", "end": "2027-03-03T12:00:00Z""#;
        for (keys, today, recent, wins, expected, projected, on_course) in [
            (daily, 480, 10, 1000, 480, 960, true),
            (daily, 480, 0, 0, 480, 480, false),
            (daily, 480, 1, 1000, 480, 528, false),
            (daily, 480, 1, 3, 480, 960, true),
            (daily, 20, 20, 1000, 480, 960, true),
            (afternoon, 480, 10, 1000, 480, 560, false),
            (morning, 100, 0, 0, 960, 100, false),
            (nearly_spent, 50, 2, 1000, 50, 100, true),
            (flight, 500, 10, 1000, 2500, 2460, false),
        ] {
            let delivery = at_noon(keys, today, recent, wins);
            let units = |micros: Option<i64>| (micros.unwrap() + 500_000) / 1_000_000;
            let found = (units(delivery.expected_micros), units(delivery.projected_micros), delivery.on_course);
            assert_eq!(found, (expected, projected, Some(on_course)), "{keys}, {today}, {recent}");
        }
        assert_eq!(at_noon(r#""budget": {"total": 5000}"#, 1, 1, 1).on_course, None);
        for (keys, summary) in [
            (r#""budget": {"daily": 5}, "start": "2028-01-01""#, "Its flight has not begun."),
            (r#""budget": {"daily": 5}, "end": "2027-01-01T00:00:00Z""#, "Its flight is over."),
        ] {
            let delivery = at_noon(keys, 0, 0, 0);
            assert_eq!((delivery.on_course, delivery.summary.as_str()), (None, summary));
        }
    }
}
