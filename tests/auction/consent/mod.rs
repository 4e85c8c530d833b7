//! Consent strings, and the ids and segments that they let the auction use.

use std::collections::HashMap;

use bidloop::bidder::auction::{Auction, Reason};
use bidloop::bidder::campaigns::Book;
use bidloop::bidder::openrtb::Request;
use serde_json::{Value, json};

use crate::fixtures::*;
use crate::support::mutations;

/// What `node generate.mjs 1 450` prints.
const CASES: &str = include_str!("cases.jsonl");
/// Purposes 1, 2, 3, 4 and 7 and vendors 10 to 12 have consent. Purpose 2 and vendors 10 and 12 have legitimate interest.
const OPEN: &str = "CQlH_MAQlH_MAAKABBENCWFoAPIAAEJAAAYgF5wAoAFAAYAvMADAAoAA.IF5wAoAFAAaAvMAA";
/// The same, but the publisher bars purpose 4 to vendor 10, and demands consent for purpose 2 from 11 and 12.
const RESTRICTED: &str = "CQlH_MAQlH_MAAKABBENCWFoAPIAAEJAAAYgF5wAoAFAAYAvMADAAoAQgACAAoJABgAWABgA.IF5wAoAFAAaAvMAA";
const NO_OPT_OUT: &str = "DBABLA~CVQqAAAAAABA.QA";

fn outcome(book: &Book, changes: Value) -> &'static str {
    let body = request(changes).to_string();
    answer_bytes(book, &Request::parse(body.as_bytes()).unwrap(), &notices()).map_or_else(Reason::name, |_| "bid")
}

/// A book with a capped campaign, one that targets a segment, and one that excludes a segment.
struct Books([Book; 3]);

impl Books {
    fn new(tcf: &Value) -> Self {
        let uses = [
            json!({"cap": {"impressions": 1, "seconds": 1}}),
            json!({"target.segment": "runners"}),
            json!({"exclude.segment": "buyers"}),
        ];
        Self(uses.map(|changes| book(&with(file(changes), json!({"tcf": tcf})))))
    }

    /// Whether a request with these signals lets campaigns cap, and use segments.
    #[track_caller]
    fn allow(&self, signals: &Value) -> [bool; 2] {
        let changes = with(signals.clone(), json!({"device": {"ifa": "phone"}}));
        let [cap, target, exclude] = self.0.each_ref().map(|book| outcome(book, changes.clone()));
        assert!([cap, target].iter().all(|it| ["bid", "privacy"].contains(it)) && exclude == target, "{signals}");
        [cap == "bid", target == "bid"]
    }
}

fn user_id(file_changes: Value, body: &str) -> Option<String> {
    let book = book(&with(file(json!({})), file_changes));
    let request = Request::parse(body.as_bytes()).unwrap();
    Auction::new(&book, &request, &notices(), NOW_MS).user_id().map(String::from)
}

#[test]
fn strings_from_iabs_libraries_allow_what_those_libraries_read_in_them() {
    let fresh = std::env::var("BIDLOOP_CONSENT_CASES").map(|path| std::fs::read_to_string(path).unwrap());
    let mut books = HashMap::new();
    for line in fresh.as_deref().unwrap_or(CASES).lines() {
        let case: Value = serde_json::from_str(line).unwrap();
        let books = books.entry(case["tcf"].to_string()).or_insert_with(|| Books::new(&case["tcf"]));
        assert_eq!(json!(books.allow(&case["request"])), json!([case["cap"], case["segment"]]), "{line}");
    }
    assert!(books.len() > 1);
}

#[test]
fn each_use_of_an_id_needs_its_own_purposes_on_the_basis_that_holds() {
    // Our entry, and whether it may cap and use segments under each of the two strings.
    let rows = json!([
        [null, [false, false], [false, false]],
        [{"vendor": 10}, [true, true], [true, false]],
        [{"vendor": 13}, [false, false], [false, false]],
        [{"vendor": 12, "legitimate_interest": [2]}, [true, true], [false, true]],
        [{"vendor": 11, "legitimate_interest": [2], "flexible": [2]}, [false, true], [true, true]],
        [{"vendor": 10, "purposes": {"cap": [1, 8], "segment": [3]}}, [false, true], [false, true]],
    ]);
    for row in rows.as_array().unwrap() {
        let books = Books::new(&row[0]);
        for (text, expected) in [(OPEN, &row[1]), (RESTRICTED, &row[2])] {
            for signals in [
                json!({"regs": {"gdpr": 1}, "user": {"consent": text}}),
                json!({"regs": {"ext": {"gdpr": 1}}, "user": {"ext": {"consent": text}}}),
                json!({"user": {"consent": text}}),
                json!({"regs": {"gdpr": 1, "gpp": format!("DBABM~{text}"), "gpp_sid": [2]}}),
                json!({"regs": {"gdpr": 0, "ext": {"gpp": format!("DBABM~{text}")}}}),
            ] {
                assert_eq!(json!(books.allow(&signals)), *expected, "{row} {signals}");
            }
        }
    }
}

#[test]
fn a_consent_string_means_that_gdpr_applies_unless_the_request_says_otherwise() {
    let books = Books::new(&Value::Null);
    assert_eq!(books.allow(&json!({"user": {"consent": OPEN}})), [false; 2]);
    assert_eq!(books.allow(&json!({"user": {"consent": OPEN}, "regs": {"gdpr": 0}})), [true; 2]);
}

#[test]
fn whatever_is_unknown_missing_or_contradictory_means_no() {
    let books = Books::new(&json!({"vendor": 10}));
    assert_eq!(books.allow(&json!({"regs": {"gpp": NO_OPT_OUT, "gpp_sid": [7]}})), [true; 2]);
    for signals in [
        json!({"regs": {"gdpr": 1}}),
        json!({"user": {"consent": {"string": OPEN}}}),
        json!({"user": {"consent": OPEN, "ext": {"consent": RESTRICTED}}}),
        json!({"user": {"consent": OPEN.replacen('C', "B", 1)}}),
        json!({"user": {"consent": OPEN.replace("BBEN", "B!EN")}}),
        json!({"user": {"consent": OPEN}, "regs": {"coppa": 1}}),
        json!({"regs": {"gdpr": 1, "gpp": NO_OPT_OUT, "gpp_sid": [7]}}),
        json!({"regs": {"gpp": NO_OPT_OUT, "gpp_sid": [7, 8]}}),
        json!({"regs": {"gpp": NO_OPT_OUT, "gpp_sid": [700]}}),
        json!({"regs": {"gpp": NO_OPT_OUT, "gpp_sid": "seven"}}),
        json!({"regs": {"gpp": NO_OPT_OUT.replace("~C", "~D"), "gpp_sid": [7]}}),
        json!({"regs": {"gpp": format!("{NO_OPT_OUT}~1YNN")}}),
        json!({"regs": {"gpp": "DBABjw~BAAAAAAA~1YNN", "gpp_sid": [5]}}),
        json!({"regs": {"gpp": "not a string of GPP"}}),
        json!({"regs": {"gpp_sid": [7]}}),
        json!({"regs": {"us_privacy": "1YYN", "ext": {"us_privacy": "1---"}}}),
        json!({"regs": {"us_privacy": "1YNN", "ext": {"us_privacy": "1YYN"}}}),
        json!({"ext": {"us_privacy": ["1YYN"]}}),
    ] {
        assert_eq!(books.allow(&signals), [false; 2], "{signals}");
    }
}

#[test]
fn a_string_that_is_cut_short_allows_nothing() {
    let books = Books::new(&json!({"vendor": 10}));
    // The last two characters are padding.
    for length in 1..OPEN.len() - 2 {
        assert_eq!(books.allow(&json!({"user": {"consent": OPEN[..length]}})), [false; 2], "{length}");
    }
    let california = "DBABBg~BUoAAABA";
    for length in 1..=california.len() {
        let signals = json!({"regs": {"gpp": california[..length], "gpp_sid": [8]}});
        assert_eq!(books.allow(&signals), [length == california.len(); 2], "{length}");
    }
}

#[test]
fn hostile_consent_strings_are_allowed_or_refused() {
    let books = Books::new(&json!({"vendor": 10}));
    let seeds = [OPEN, RESTRICTED, NO_OPT_OUT, &format!("DBACNY~{RESTRICTED}~1YNN")];
    let mut allowed = 0;
    for text in mutations(&seeds).filter_map(|bytes| String::from_utf8(bytes).ok()).filter(|text| !text.is_empty()) {
        let signals = if text.starts_with('D') { json!({"regs.gpp": text}) } else { json!({"user.consent": text}) };
        allowed += usize::from(outcome(&books.0[0], signals) == "bid");
    }
    assert!(allowed > 0, "no mutation was read to its end");
}

#[test]
fn the_user_id_is_the_first_that_names_somebody() {
    let id = |changes| user_id(json!({}), &request(changes).to_string()).unwrap_or_default();
    let zeros = "00000000-0000-0000-0000-000000000000";
    assert_eq!(id(json!({"user.buyeruid": 42, "device.ifa": "ifa"})), "42");
    assert_eq!(id(json!({"user.buyeruid": "", "device.ifa": "ifa"})), "ifa");
    assert_eq!(id(json!({"user.buyeruid": "x".repeat(257), "device.ifa": zeros})), "u");
    assert_eq!(id(json!({"user.id": ""})), "");
    assert_eq!(id(json!({"device.lmt": 1})), "");
}

#[test]
fn an_extended_id_counts_only_from_a_listed_source_in_the_files_order_and_under_consent() {
    let eids = json!([
        {"source": "stranger.example", "uids": [{"id": "s"}]},
        {"uids": [{"id": "0"}, {"id": "b/1"}, {"id": "b2"}], "source": "B.example"},
        {"source": "a.example", "uids": [{"id": "a1"}]},
    ]);
    let id = |sources: Value, changes| user_id(json!({"eids": sources}), &request(changes).to_string());
    let both = || json!(["a.example", "b.example"]);
    assert_eq!(id(both(), json!({"user.eids": eids})).unwrap(), "a.example:a1");
    assert_eq!(id(json!(["b.example", "a.example"]), json!({"user.ext.eids": eids})).unwrap(), "b.example:b/1");
    assert_eq!(id(json!(["c.example"]), json!({"user.eids": eids})).unwrap(), "u");
    assert_eq!(id(both(), json!({"user.eids": eids, "user.buyeruid": "ours"})).unwrap(), "ours");
    assert_eq!(id(both(), json!({"user.eids": eids, "regs.gdpr": 1})), None);
}

#[test]
fn segments_in_the_request_count_under_their_providers_name_and_the_same_consent() {
    let data =
        json!([{"name": "cars.example", "segment": [{"id": "7"}, {"id": 8}]}, {"id": 6, "segment": {"id": "x"}}]);
    let cap = json!({"impressions": 1, "seconds": 1});
    expect_outcomes(
        &campaign(json!({})),
        &request(json!({"user.data": data})),
        json!([
            [{"target.segment": "cars.example:8"}, {}, "bid"],
            [{"target.segment": "6:x"}, {}, "bid"],
            [{"target.segment": "cars.example:8"}, {"user.id": ""}, "bid"],
            [{"target.segment": ["cars.example:9", "runners"]}, {}, "bid"],
            [{"target.segment": ["cars.example:9", "8"]}, {}, "segment"],
            [{"exclude.segment": "cars.example:7"}, {}, "segment"],
            [{"target.segment": "cars.example:8", "exclude.segment": "dads"}, {}, "segment"],
            [{"target.segment": "cars.example:8", "exclude.segment": "buyers"}, {"user.id": ""}, "no_user_id"],
            [{"target.segment": "cars.example:8", "cap": cap}, {"user.id": ""}, "no_user_id"],
            [{"target.segment": "cars.example:8"}, {"regs.gdpr": 1}, "privacy"],
            [{"target.segment": "cars.example:8"}, {"device.lmt": 1}, "privacy"],
        ]),
    );
}

#[test]
fn a_tcf_entry_that_cannot_be_right_is_a_fault() {
    for (tcf, cause) in [
        (json!({}), "vendor"),
        (json!({"vendor": 0}), "65535"),
        (json!({"vendor": 10, "legitimate_interest": [4]}), "only by consent"),
        (json!({"vendor": 10, "purposes": {"cap": []}}), "list the purposes"),
        (json!({"vendor": 10, "purposes": {"cap": [25]}}), "24"),
    ] {
        let faults = Book::parse(with(file(json!({})), json!({"tcf": tcf})).to_string().as_bytes()).unwrap_err();
        assert!(faults.to_string().contains(cause), "{faults}");
    }
}
