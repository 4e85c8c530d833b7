//! A campaign file taken apart for the ledger, and put together again.

use std::fs;

use bidloop::bidder::campaigns::{Book, Parts};
use serde_json::{Value, json};

use crate::fixtures::*;

/// The parts of a file in which `a` and `b` share a list, under two names, and `c` has none.
fn parts_with(sites: &str) -> Parts {
    let folder = tempfile::tempdir().unwrap();
    let listing = |id: &str| {
        fs::write(folder.path().join(id), sites).unwrap();
        campaign(json!({"id": id, "target.site": {"file": id}}))
    };
    let file = file_of([listing("b"), listing("a"), campaign(json!({"id": "c"}))]);
    let path = folder.path().join("campaigns.json");
    fs::write(&path, with(file, json!({"zone": "Europe/Berlin"})).to_string()).unwrap();
    Book::read(&path).unwrap().parts().clone()
}

#[test]
fn layout_escapes_and_the_order_of_keys_do_not_show_in_the_texts() {
    let sorted = serde_json::from_str::<Value>(STARTER_FILE).unwrap().to_string().replace('/', "\\/");
    let parts = |text: &str| Book::parse(text.as_bytes()).unwrap().parts().clone();
    assert_eq!(parts(&sorted), parts(STARTER_FILE));
}

#[test]
fn an_amount_keeps_every_digit() {
    let file = file(json!({"budget.total": 7})).to_string().replace(":7}", ":999999999999.000001}");
    let book = Book::from_parts(Book::parse(file.as_bytes()).unwrap().parts().clone()).unwrap();
    assert_eq!(book.campaigns()[0].budget().total_micros, Some(999_999_999_999_000_001));
}

#[test]
fn a_list_is_stored_once_and_its_change_shows_in_the_campaigns_that_name_it() {
    let before = parts_with("a.example\nb.example");
    let mut after = parts_with("a.example");
    assert_eq!(before.lists.len(), 1);
    let is_changed = before.campaigns.iter().zip(&after.campaigns).map(|(before, after)| before != after);
    assert_eq!(Vec::from_iter(is_changed), [true, true, false]);

    let in_use = after.lists.clone();
    after.lists.extend(before.lists);
    after.drop_unused_lists();
    assert_eq!(after.lists, in_use);
}

#[test]
fn parts_written_out_load_as_the_same_parts() {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("out.json");
    let parts = parts_with("news.example");
    parts.write(&path).unwrap();
    assert_eq!(Book::read(&path).unwrap().parts(), &parts);
    let book = Book::from_parts(parts).unwrap();
    assert_eq!(Vec::from_iter(book.campaigns().iter().map(|it| it.id())), ["b", "a", "c"]);
    assert!(Book::from_parts(Parts::default()).unwrap().campaigns().is_empty());
}

#[test]
fn one_campaign_is_checked_as_in_a_file_and_can_name_no_file_on_disk() {
    let parts = parts_with("news.example");
    assert_eq!(parts.check_campaign(&parts.campaigns[0].json).unwrap().0, parts.campaigns[0]);
    let check = |changes| parts.check_campaign(&campaign(changes).to_string());
    assert!(check(json!({"capp": 1})).unwrap_err().to_string().ends_with("capp: unknown key; did you mean \"cap\"?"));
    assert_eq!(check(json!({"target.os": "andriod"})).unwrap().1[0].key, "target.os");

    let on_disk = tempfile::NamedTempFile::new().unwrap();
    fs::write(&on_disk, "news.example").unwrap();
    let faults = check(json!({"target.site": {"file": on_disk.path()}})).unwrap_err();
    assert!(faults.to_string().contains("write the values here"), "{faults}");
}
