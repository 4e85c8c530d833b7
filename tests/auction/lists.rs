//! Lists in files, as people and spreadsheets save them.

use std::fs;

use bidloop::bidder::campaigns::Book;
use serde_json::json;

use crate::allocator::measure;
use crate::fixtures::*;

/// The book of `campaigns` campaigns that target `key` by a list with these contents.
fn read(key: &str, contents: &[u8], campaigns: usize) -> Result<Book, String> {
    let folder = tempfile::tempdir().unwrap();
    fs::create_dir(folder.path().join("lists")).unwrap();
    fs::write(folder.path().join("lists/a.csv"), contents).unwrap();
    let campaigns = (0..campaigns).map(|id| campaign(json!({"id": id, "target": {key: {"file": "lists/a.csv"}}})));
    let path = folder.path().join("campaigns.json");
    fs::write(&path, file_of(campaigns).to_string()).unwrap();
    Book::read(&path).map_err(|error| error.to_string())
}

#[test]
fn a_list_reads_the_same_however_it_was_saved() {
    let clean = read("site", b"123456\na.example\nb.example\n", 1).unwrap();
    assert_eq!(Vec::from_iter(clean.parts().lists.values()), ["value\n123456\na.example\nb.example\n"]);
    for saved in [
        &b"\xef\xbb\xbfDomain\r\nb.example\r\n\r\nA.example \r\n123456\r\na.example"[..],
        b"a.example\rb.example\r123456\r",
        b"sep=;\nSite / App ID;Note\na.example;Z\xfcrich\n\"b.example\";\"two\nlines; \"\"quoted\"\"\"\n;;\n123456.0;\n",
        b"URL\tCPM\nhttps://a.example/\t1,50\n*.b.example\t2\n=\"123456\"\t3\n",
 b"Spring sites\nExported 2027-01-04\n\nPlacements,\nDomain,Spend\na.example,1\nb.example,2\n123456,3\nTotal,6\n",
        b"# Approved in May\n\xc2\xa0a.example,\nb.example\xe2\x80\x8b,\n123456,\n",
    ] {
        let book = read("site", saved, 1).unwrap();
        assert_eq!((book.parts(), book.warnings()), (clean.parts(), &[][..]), "{}", saved.escape_ascii());
    }
}

#[test]
fn a_list_that_could_be_misread_names_the_line_and_the_cure() {
    for (key, saved, told) in [
        (
            "site",
            &b"a.example\nb.example/sport\n"[..],
            "a.csv, line 2: found \"b.example/sport\"; write the domain alone",
        ),
        ("site", b"a.example\n1.23457E+11\n", "line 2: found \"1.23457E+11\"; write all of its digits"),
        ("site", b"a.example\n\"b.example\nc.example\n", "line 2: a quote is never closed"),
        ("site", b"\xff\xfea\0.\0", "save it as CSV UTF-8"),
        ("city", b"Z\xfcrich\nBern\n", "line 1: found \"Z\u{fffd}rich\"; write the file as CSV UTF-8"),
        ("site", b"cpm,site\n1.50,a.example\n", "write the sites in the first column"),
        ("site", b"Domain\n\n", "has no values"),
        ("country", b"US\nGermany\n", "line 2: found \"Germany\"; write one ISO 3166 code"),
    ] {
        let faults = read(key, saved, 3).unwrap_err();
        assert!(faults.contains(told) && faults.contains("has 1 fault"), "{told}: {faults}");
    }
    for (key, saved, told) in [
        ("site", "Sites for spring\na.example\n", "line 1: found \"Sites for spring\", and took it for a heading"),
        ("site", "a.example, b.example\n", "put one value on each line"),
        ("site", ",domain\n0,a.example\n1,b.example\n2,c.example\n", "seems to number its rows"),
        ("site", "name,site\nNews,a.example\n", "looks like a name"),
        ("zip", "zip\n2134\n73301\n", "write \"02134\""),
    ] {
        let warnings = format!("{}", read(key, saved.as_bytes(), 1).unwrap().warnings()[0]);
        assert!(warnings.contains(told), "{told}: {warnings}");
    }
}

#[test]
fn a_first_value_that_looks_like_a_heading_is_kept() {
    let book = read("country", b"ID\nUS\n", 1).unwrap();
    assert_eq!(Vec::from_iter(book.parts().lists.values()), ["value\nidn\nusa\n"]);

    // Sorting puts `app` first in the stored list.
    let parts = read("placement", b"top\napp\n", 1).unwrap().parts().clone();
    let stored = parts.lists.values().next().unwrap();
    assert_eq!(stored, "value\napp\ntop\n");
    assert_eq!(read("placement", stored.as_bytes(), 1).unwrap().parts(), &parts);
}

#[test]
fn a_shared_list_takes_its_memory_once() {
    let sites: String = (0..5_000).map(|number| format!("site{number}.example\n")).collect();
    let held_bytes = |campaigns| measure(|| read("site", sites.as_bytes(), campaigns).unwrap()).1.held_bytes;
    let each = (held_bytes(202) - held_bytes(2)) / 200;
    assert!(each < 2_000, "each further campaign takes {each} bytes");
}
