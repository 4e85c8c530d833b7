//! Once a thread is warm the auction allocates nothing, and a book's memory grows in step with it.

use bidloop::bidder::openrtb::Request;
use serde_json::json;

use crate::allocator::measure;
use crate::fixtures::*;

#[test]
fn an_ordinary_bid_allocates_nothing_from_the_requests_bytes_to_the_responses() {
    let (book, notices) = (book(&serde_json::from_str(STARTER_FILE).unwrap()), notices());
    let mut json = Vec::with_capacity(4096);
    let (answer, usage) = measure_when_warm(|| {
        answer_into(&mut json, &book, &Request::parse(STARTER_REQUEST.as_bytes()).unwrap(), &notices)
    });
    assert!(answer.is_ok() && usage.allocations == 0, "{usage:?}");
}

#[test]
fn matching_a_request_and_writing_its_bid_allocate_nothing_under_any_preset() {
    let campaign = json!({"cat": "IAB1", "creatives.0.iurl": "https://i", "target.segment": "dads", "dsa.paid": "A"});
    let body = request(json!({"regs.ext.dsa.dsarequired": 2, "imp.0.ext.billing_id": ["1"]})).to_string();
    let (request, notices) = (Request::parse(body.as_bytes()).unwrap(), notices());
    for preset in ["openrtb", "google", "openx", "index", "applovin", "unity", "bidswitch", "xandr", "prebid"] {
        let book = book(&with(file(campaign.clone()), json!({"exchanges.default.preset": preset})));
        let mut json = Vec::with_capacity(4096);
        let (answer, usage) = measure_when_warm(|| answer_into(&mut json, &book, &request, &notices));
        assert!(answer.is_ok() && usage.allocations == 0, "{preset}: {answer:?}, {usage:?}");
    }
}

#[test]
fn a_campaigns_memory_does_not_grow_with_the_book_however_many_values_are_distinct() {
    let bytes_each = |count: isize| {
        let distinct = |n| {
            let domain = format!("d{n}.example");
            json!({"id": n, "adomain": domain, "target": {"domain": domain, "segment": n}})
        };
        let file = file_of((0..count).map(distinct).map(campaign));
        measure(|| book(&file)).1.held_bytes / count
    };
    let (small, large) = (bytes_each(500), bytes_each(8_000));
    assert!(large < 1500 && large <= small * 11 / 10, "{small} bytes each in a small book, {large} in a large one");
}
