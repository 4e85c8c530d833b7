//! The auction allocates a handful of times, and a book's memory grows in step with it.

use bidloop::bidder::openrtb::Request;
use serde_json::json;

use crate::allocator::measure;
use crate::fixtures::*;

#[test]
fn an_ordinary_bid_allocates_once_for_each_list_in_the_request_and_twice_more() {
    let (book, notices) = (book(&serde_json::from_str(STARTER_FILE).unwrap()), notices());
    let (answer, usage) =
        measure(|| answer_bytes(&book, &Request::parse(STARTER_REQUEST.as_bytes()).unwrap(), &notices));
    assert!(answer.is_ok() && usage.allocations <= ["imp", "cur", "bcat", "badv"].len() + 2, "{usage:?}");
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
