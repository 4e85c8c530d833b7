//! The campaign file: what it may look like, and how its faults are told.

use bidloop::bidder::campaigns::{Book, Budget, Cap, MAX_FILE_BYTES, Pacing};
use serde_json::{Value, json};

use crate::fixtures::*;

fn faults(file: impl AsRef<[u8]>) -> String {
    Book::parse(file.as_ref()).unwrap_err().to_string()
}

#[test]
fn amounts_are_exact_and_campaigns_stand_in_order_of_price() {
    let dear = json!({
        "id": "dear", "cpm": "9.000001", "budget": {"total": "999999999999.000001", "daily": 0.1},
        "cap": {"impressions": 3, "seconds": 60},
    });
    let book = book(&file_of([json!({"id": "z"}), dear, json!({"id": "a", "end": "2030-01-01 00:00"})].map(campaign)));
    let order = book.campaigns().iter().map(|it| (it.index(), it.id(), it.budget().pacing));
    assert_eq!(Vec::from_iter(order), [(0, "dear", Pacing::Even), (1, "z", Pacing::Asap), (2, "a", Pacing::Even)]);
    let dear = book.campaign("dear").unwrap();
    let budget =
        Budget { total_micros: Some(999_999_999_999_000_001), daily_micros: Some(100_000), pacing: Pacing::Even };
    assert_eq!(
        (dear.cpm_micros(), dear.budget(), dear.cap()),
        (9_000_001, budget, Some(Cap { impressions: 3, seconds: 60, without_id: false }))
    );
    assert!(book.campaign("absent").is_none());
}

#[test]
fn a_file_saved_on_windows_reads_the_same() {
    let saved = format!("\u{feff}{}", STARTER_FILE.replace('\n', "\r\n").replace("  ", "\t"));
    let read = |text: &str| format!("{:?}", Book::parse(text.as_bytes()).unwrap().campaigns());
    assert_eq!(read(&saved), read(STARTER_FILE));
}

#[test]
fn all_faults_are_told_at_once_with_line_campaign_and_key() {
    let file = r#"{"curency": "EUR", "campaigns": [
  {"id": "é", "adomain": "a.example", "cpm": 1, "cpm": 2, "budget": {"total": 1}, "caps": {},
   "creatives": [{"id": "a", "banner": {"w": 0, "h": 1}, "adm": "x"}]},
  {"adomain": "a.example", "cpm": 1, "budget": {"dialy": 1}, "creatives": []}]}"#;
    let told = r#"line 1, column 2, curency: unknown key; did you mean "currency"?
line 2, column 49, campaign "é", cpm: this key is given twice; keep one
line 2, column 83, campaign "é", caps: unknown key; did you mean "cap"?
line 3, column 46, campaign "é", creatives[0].banner.w: found 0; write a whole number from 1 to 20000
line 4, column 3, campaigns[1]: "id" is missing; add it, as in "id": "shoes"
line 4, column 49, campaigns[1].budget.dialy: unknown key; did you mean "daily"?
line 4, column 75, campaigns[1].creatives: the list is empty; add a creative"#;
    assert_eq!(faults(file), told);
}

#[track_caller]
fn expect_faults(make_file: impl Fn(Value) -> Value, rows: Value) {
    for row in rows.as_array().unwrap() {
        let told = faults(make_file(row[0].clone()).to_string());
        assert!(told.contains(row[1].as_str().unwrap()) && told.lines().count() == 1, "{}: {told}", row[1]);
    }
}

#[test]
fn a_value_that_could_be_misread_is_a_fault_that_names_its_cure() {
    let money = json!([
        [{"cpm": "2,5"}, "cpm: found \"2,5\"; write a plain number"], [{"cpm": 0}, "above 0"], [{"cpm": -1}, "above 0"],
        [{"cpm": 10_000_001}, "to 10000000"], [{"budget.total": 1_000_000_000_001i64}, "to 1000000000000"],
        [{"budget": {}}, "add \"total\", \"daily\" or both"], [{"budget": 100}, "write an object with \"total\""],
        [{"budget.pacing": "even"}, "no span to spread"], [{"budget.pacing": "fast"}, "\"even\" or \"asap\""],
        [{"cap.impressions": 3}, "\"seconds\" is missing"], [{"cap": {"impressions": 1001, "seconds": 1}}, "1 to 1000"],
        [{"cap": {"impressions": 1, "seconds": 367 * 86_400}}, "1 to 31622400"],
        [{"end": "2027-02-01"}, "either end of the day"], [{"start": "01/02/2027"}, "year first"],
        [{"start": "2027-02-01", "end": "2027-01-01T00:00:00Z"}, "ends before it starts"],
    ]);
    expect_faults(file, money);
    let targeting = json!([
        [{"target.country": ["US", "Germany"]}, "target.country[1]: found \"Germany\""],
        [{"exclude.country": "GER"}, "ISO 3166"],
        [{"target.country": []}, "remove the key to allow any"],
        [{"target.countries": "US"}, "did you mean \"country\""],
        [{"exclude.segment": "a,b"}, "quotes of its own"], [{"exclude.domain": "a.example, b.example"}, "one domain"],
        [{"target.hour": 24}, "0 to 23"], [{"target.language": "en-US"}, "without a region"],
        [{"cat": "Sports"}, "IAB18-5"],
        [{"cat": "IAB 7"}, "IAB18-5"], [{"deals_only": true}, "could never bid"],
        [{"country": "US"}, "move it to the campaign's \"target\""],
        [{"budget.cap": 3}, "move it to the campaign itself"],
        [{"target.domain": "site7.example/sport"}, "a path cannot be targeted"], [{"target.weekday": 1}, "\"mon\""],
        [{"target.devicetype": "watch"}, "\"phone\""], [{"zone": "New York"}, "IANA name"],
        [{"id": "x".repeat(256)}, "at most 255 bytes"],
    ]);
    expect_faults(file, targeting);
    let audio = json!({"mimes": "audio/mpeg", "duration": 5, "protocol": 3, "bitrate": 64});
    let creatives = json!([
        [{"creatives.0.banner": "REMOVE"}, "has no format"], [{"creatives.0.audio": audio}, "already a banner"],
        [{"creatives.0.banner": "REMOVE", "creatives.0.audio": audio}, "not VAST"],
        [{"creatives.0.banner.adm": "<b>"}, "keep one \"adm\""],
        [{"creatives.0.adm": "<img src={{ bill-url }}>"}, "write {{bill_url}}"],
        [{"creatives.0.adm": "x".repeat((256 << 10) + 1)}, "at most 256 KiB"],
        [{"creatives.1": campaign(json!({}))["creatives"][0]}, "creatives[1].id: this id is used earlier"],
    ]);
    expect_faults(file, creatives);
    let top = json!([
        [{"version": 2}, "the only version"], [{"currency": "$"}, "three-letter"],
        [{"utc_offset": "CET"}, "fixed offset"], [{"utc_offset": "Z", "zone": "UTC"}, "remove \"utc_offset\""],
        [{"rates.EUR": 0}, "worth in USD"], [{"rates.eur": 2}, "given twice"], [{"rates.USD": 2}, "own currency"],
        [{"campaigns.1": campaign(json!({}))}, "campaign \"shoes\", id: this id is used earlier"],
    ]);
    expect_faults(|changes| with(file(json!({})), changes), top);
}

#[test]
fn a_file_that_is_not_json_says_where_and_what_to_do() {
    for (file, told) in [
        (&b""[..], "the file is empty"),
        (b"{\"campaigns\": [", "ends early"),
        (b"{\n  // none yet\n}", "line 2, column 3: not JSON (key must be a string): JSON has no comments"),
        (b"{\"campaigns\": [],\n}", "remove the comma"),
        ("{“campaigns”: []}".as_bytes(), "straight double quotes"),
        (b"\xff\xfe{\0}\0", "save it as UTF-8"),
        (&vec![0; MAX_FILE_BYTES + 1], "over 512 MiB"),
    ] {
        assert!(faults(file).contains(told), "{told}: {}", faults(file));
    }
}
