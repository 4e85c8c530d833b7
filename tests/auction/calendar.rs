//! Days, hours and weekdays on a local clock.

use bidloop::bidder::campaigns::Zone;
use fastrand::Rng;
use serde_json::json;

use crate::fixtures::*;

const HOUR_MS: i64 = 3_600_000;

fn moment(text: &str) -> i64 {
    text.parse::<jiff::Timestamp>().unwrap().as_millisecond()
}

#[test]
fn a_day_runs_from_local_midnight_to_local_midnight_through_summer_time() {
    for (name, start, end) in [
        ("America/New_York", "2027-03-14T00:00:00-05:00", "2027-03-15T00:00:00-04:00"),
        ("America/New_York", "2027-11-07T00:00:00-04:00", "2027-11-08T00:00:00-05:00"),
        // Here the clock skips midnight itself.
        ("America/Santiago", "2024-09-08T01:00:00-03:00", "2024-09-09T00:00:00-03:00"),
        ("asia/kathmandu", "2027-01-01T00:00:00+05:45", "2027-01-02T00:00:00+05:45"),
    ] {
        let zone = Zone::named(name).unwrap();
        let day = moment(&format!("{}T00:00:00Z", &start[..10])) / (24 * HOUR_MS);
        let bounds = moment(start)..moment(end);
        assert_eq!(zone.day_bounds(day), bounds, "{name}");
        let edges = [bounds.start - 1, bounds.start, bounds.end - 1, bounds.end];
        assert_eq!(edges.map(|edge| zone.day_of(edge)), [day - 1, day, day, day + 1], "{name}");
    }
}

#[test]
fn a_campaign_keeps_its_own_zone_or_else_the_files() {
    let flight = |id, zone| campaign(json!({"id": id, "zone": zone, "start": "2027-01-10", "end": "2027-07-10 12:00"}));
    let file = file_of([flight("own", json!("Europe/Berlin")), flight("shared", json!(null))]);
    let book = book(&with(file, json!({"zone": "America/New_York"})));
    let flight = |id| book.campaign(id).map(|it| [it.start_ms().unwrap(), it.end_ms().unwrap()]).unwrap();
    assert_eq!(flight("own"), ["2027-01-10T00:00:00+01:00", "2027-07-10T12:00:00+02:00"].map(moment));
    assert_eq!(flight("shared"), ["2027-01-10T00:00:00-05:00", "2027-07-10T12:00:00-04:00"].map(moment));
    assert_eq!(book.campaign("shared").unwrap().zone(), book.zone());
    assert_ne!(book.campaign("own").unwrap().zone(), book.zone());
}

#[test]
fn the_time_in_which_a_campaign_may_bid_equals_a_count_of_its_quarter_hours() {
    const QUARTER_MS: i64 = HOUR_MS / 4;
    const WEEKDAYS: [&str; 7] = ["mon", "tue", "wed", "thu", "fri", "sat", "sun"];
    let mut random = Rng::with_seed(3);
    for name in ["UTC", "America/New_York", "Australia/Lord_Howe", "+05:45"].repeat(8) {
        let hours = random.choose_multiple(0..24, 9);
        let days_off = random.choose_multiple(0..7, 2);
        let book = book(&file(json!({
            "zone": name, "start": "2027-03-01", "end": "2027-11-20T00:00:00",
            "target.hour": hours, "exclude.weekday": Vec::from_iter(days_off.iter().map(|&day| WEEKDAYS[day as usize])),
        })));
        let campaign = &book.campaigns()[0];
        let from = NOW_MS + random.i64(0..9_000) * QUARTER_MS;
        let to = from + random.i64(0..25_000) * QUARTER_MS;
        let zone = campaign.zone();
        let is_open = |&at: &i64| {
            campaign.is_in_flight(at) && hours.contains(&zone.hour(at)) && !days_off.contains(&zone.weekday(at))
        };
        let quarters = (from..to).step_by(QUARTER_MS as usize).filter(is_open).count() as i64;
        assert_eq!(campaign.biddable_ms(from, to), quarters * QUARTER_MS, "{name} {from} {to}");
        assert_eq!(campaign.biddable_ms(to, from), 0);
    }
}
