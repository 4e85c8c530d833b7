//! Long lists against a large book: the work adds up instead of multiplying, or else is cut short.

use bidloop::bidder::campaigns::Book;
use bidloop::bidder::openrtb::Request;
use serde_json::{Value, json};

use crate::fixtures::*;

fn outcome(book: &Book, changes: Value) -> &'static str {
    let body = request(changes).to_string();
    answer_bytes(book, &Request::parse(body.as_bytes()).unwrap(), &notices()).map_or_else(|it| it.name(), |_| "bid")
}

/// 3,000 campaigns that the requests below pass over, and a cheap one that they take.
fn large_book() -> Book {
    let common = json!({"deals": "d", "exclude.domain": "spam.example"});
    let dear = (0..3_000).map(|n| json!({"id": n, "cat": "IAB1", "creatives.0.language": "en"}));
    let cheap = json!({
        "cpm": 1, "cat": "IAB2", "adomain": "cheap.example", "creatives.0.language": "de",
        "creatives.0.banner.mimes": "image/gif",
    });
    book(&file_of(dear.chain([cheap]).map(|changes| with(campaign(changes), common.clone()))))
}

#[test]
fn the_longest_allow_lists_and_hosts_still_find_the_last_campaign() {
    let (book, ending_in) =
        (large_book(), |last: &str| -> Value { (1..10_000).map(|n| format!("z{n}")).chain([last.into()]).collect() });
    let deal = json!({"id": "d", "wseat": ending_in("acme"), "wadomain": ending_in("www.Cheap.example")});
    for changes in [
        json!({"acat": ending_in("iab2")}),
        json!({"wlang": ending_in("DE-at")}),
        json!({"imp.0.banner.mimes": ending_in("image/GIF")}),
        json!({"imp.0.pmp": {"private_auction": 1, "deals": [deal]}}),
        json!({"site.domain": "a.".repeat(400_000) + "example"}),
    ] {
        assert_eq!(outcome(&book, changes), "bid");
    }
    assert_eq!(outcome(&book, json!({"site.domain": "a.".repeat(400_000) + "spam.example"})), "domain");
}

#[test]
fn a_search_that_would_multiply_long_lists_by_the_book_is_given_up() {
    let book = large_book();
    let imps = |count: usize, sizes: usize| -> Value {
        let banner = json!({"format": vec![json!({"w": 300, "h": 250}); sizes], "btype": [2]});
        (0..count).map(|n| json!({"id": n, "banner": banner})).collect()
    };
    assert_eq!(outcome(&book, json!({"imp": imps(1, 1_000)})), "banner_type");
    assert_eq!(outcome(&book, json!({"imp": imps(256, 1)})), "banner_type");
    assert_eq!(outcome(&book, json!({"imp": imps(50, 1_000)})), "too_much_work");
}
