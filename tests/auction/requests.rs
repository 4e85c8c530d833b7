//! Reading requests: quirks, breakage and gzip.

use bidloop::bidder::openrtb::{BadRequest, Request, gzip};
use serde_json::{Value, json};

use crate::fixtures::*;

fn parsed<T>(changes: Value, read: impl Fn(&Request) -> T) -> T {
    read(&Request::parse(request(changes).to_string().as_bytes()).unwrap())
}

#[test]
fn every_quirk_is_answered_like_its_clean_form() {
    let target = json!({"country": "USA", "domain": "news.example", "os": "iOS", "language": "en", "devicetype": 2});
    let book =
        book(&file(json!({"target": target, "cat": "IAB1", "creatives.0.attr": 9, "creatives.0.adm": "http://"})));
    let outcome = |changes: &Value| parsed(changes.clone(), |request| answer_bytes(&book, request, &notices()));
    // The path, a quirk, its clean form, and whether that gets a bid.
    let quirks = json!([
        ["imp.0.banner.w", "300", 300, true], ["imp.0.banner.h", 250.0, 250, true],
        ["imp.0.bidfloor", "2.6", 2.6, false], ["imp.0.bidfloor", "", "REMOVE", true],
        ["imp.0.banner", null, "REMOVE", false], ["imp.0.pmp", [], "REMOVE", true],
        ["imp.0.bidfloorcur", "", "REMOVE", true], ["imp.0.banner.format", [], "REMOVE", true],
        ["wseat", [], "REMOVE", true], ["wseat", ["", null], "REMOVE", true],
        ["imp.0.secure", true, 1, false], ["imp.0.secure", false, 0, true], ["imp.0.secure", 2, 1, false],
        ["id", 123, "123", true], ["imp.0.id", 1, "1", true],
        ["imp", {"id": "1", "banner": {"w": 300, "h": 250}}, null, true],
        ["cur", "eur", ["EUR"], true], ["bcat", "IAB1", ["IAB1"], false], ["imp.0.banner.battr", "9.0", [9], false],
        ["source", "a log's path", "REMOVE", true], ["user", 7, "REMOVE", true], ["at", 500, 1, true],
        ["device.geo.country", "us", "USA", true], ["device.geo.country", "United States", "REMOVE", false],
        ["site.domain", "http://NEWS.example:80/a?b", "news.example", true], ["imp.0.banner.wmax", 9, "REMOVE", true],
        ["device.os", "iPhone OS 6", "iOS", true], ["device.language", "EN-us", "en", true],
        ["device.devicetype", "2", 2, true], ["wseats", ["other"], "REMOVE", true],
    ]);
    for row in quirks.as_array().unwrap() {
        let path = row[0].as_str().unwrap();
        let clean = outcome(&if row[2].is_null() { json!({}) } else { json!({path: row[2]}) });
        assert_eq!((outcome(&json!({path: row[1]})), json!(clean.is_ok())), (clean, row[3].clone()), "{row}");
    }
}

#[test]
fn a_numeric_id_keeps_every_digit_and_escapes_and_a_byte_order_mark_are_understood() {
    let request =
        Request::parse("\u{feff}{\"\\u0069d\": 123456789012345678901234567890, \"imp\": [{\"id\": 1}]}".as_bytes());
    assert_eq!(request.unwrap().id(), "123456789012345678901234567890");
}

#[test]
fn tmax_is_rounded_down_and_only_a_clear_one_marks_a_test() {
    let tmax = [json!(86.9), json!("120"), json!(""), json!(0), json!(-5)];
    assert_eq!(tmax.map(|tmax| parsed(json!({"tmax": tmax}), |it| it.tmax())), [Some(86), Some(120), None, None, None]);
    let test = [json!(1), json!(true), json!(0), json!(2), json!("yes")];
    assert_eq!(test.map(|test| parsed(json!({"test": test}), |it| it.is_test())), [true, true, false, false, false]);
}

#[test]
fn a_broken_request_is_refused_with_its_cause() {
    let with_imps = |count| request(json!({"imp": vec![json!({"id": "1"}); count]})).to_string().into_bytes();
    assert!(Request::parse(&with_imps(256)).is_ok());
    for (body, cause) in [
        (&b""[..], "not JSON"),
        (br#"{"id": "r", "imp": [{"id": "1"}],}"#, "not JSON"),
        (br#"{"id": "r", "imp": [{"id": "1"}]} {}"#, "not JSON"),
        (b"{\"id\": \"\xff\"}", "byte 8 of the request is not UTF-8"),
        (b"[]", "no \"id\""),
        (br#"{"imp": [{"id": "1"}]}"#, "no \"id\""),
        (br#"{"id": "r", "imp": []}"#, "no impression"),
        (br#"{"id": "r", "imp": [{"impid": "1"}]}"#, "no impression"),
        (&with_imps(257), "over 256 impressions"),
        (r#"{"ext":"#.repeat(100_000).as_bytes(), "not JSON"),
    ] {
        let message = Request::parse(body).unwrap_err().to_string();
        assert!(message.contains(cause), "{message}");
    }
}

#[test]
fn gzip_is_recognised_by_its_first_bytes_and_inflates_only_up_to_the_limit() {
    for length in [0, 1, 1000, gzip::MAX_INFLATED_BYTES] {
        let plain = Vec::from_iter(STARTER_REQUEST.bytes().cycle().take(length));
        assert!(*gzip::inflate(&gzip::compress(&plain)).unwrap() == plain && *gzip::inflate(&plain).unwrap() == plain);
    }
    // These bytes are the ones that take nine bits.
    let mut random = fastrand::Rng::with_seed(3);
    let noise = Vec::from_iter(std::iter::repeat_with(|| random.u8(144..)).take(100_000));
    assert!(*gzip::inflate(&gzip::compress(&noise)).unwrap() == noise);
    let bomb = gzip::compress(&vec![b' '; gzip::MAX_INFLATED_BYTES + 1]);
    assert!(matches!(gzip::inflate(&bomb), Err(BadRequest::TooLarge)));
    let whole = gzip::compress(STARTER_REQUEST.as_bytes());
    assert!(matches!(gzip::inflate(&whole[..whole.len() - 1]), Err(BadRequest::BadGzip)));
}

#[test]
fn a_response_may_be_gzip_only_where_that_is_accepted() {
    let headers = ["gzip", "br, GZIP;q=0.5", "gzip;q=0", "gzip; q=0.000, br", "deflate", ""];
    assert_eq!(headers.map(gzip::is_accepted), [true, true, false, false, false, false]);
}

#[test]
fn gzip_members_are_joined_and_a_damaged_body_does_not_spoil_the_next() {
    let (short, long) = (gzip::compress(b"ab"), gzip::compress(&[b'c'; 5000]));
    assert!(long.len() < 500);
    assert!(gzip::inflate(&long[..20]).is_err() && gzip::inflate(&[&short[..], b"x"].concat()).is_err());
    assert_eq!(*gzip::inflate(&[short, long].concat()).unwrap(), [&b"ab"[..], &[b'c'; 5000]].concat());
}
