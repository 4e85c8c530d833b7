//! Damaged input is refused or answered, never a panic, and takes no more memory than its size accounts for.

use bidloop::bidder::campaigns::Book;
use bidloop::bidder::openrtb::{Request, gzip, parse_micros};
use serde_json::{Value, json};

use crate::allocator::measure;
use crate::fixtures::*;
use crate::samples::samples;
use crate::support::mutations;

fn bounded<T>(input: &[u8], allowance: usize, work: impl FnOnce() -> T) -> T {
    let (result, usage) = measure(work);
    assert!(usage.peak_bytes as usize <= allowance + 256 * input.len(), "{usage:?} for {} bytes", input.len());
    result
}

fn answer_is_json_or_none(book: &Book, body: &[u8]) -> bool {
    let answer = Request::parse(body).ok().and_then(|request| answer_bytes(book, &request, &notices()).ok());
    answer.inspect(|answer| _ = serde_json::from_slice::<Value>(answer).unwrap()).is_some()
}

#[test]
fn hostile_requests_are_refused_or_get_well_formed_answers() {
    let book = Book::parse(STARTER_FILE.as_bytes()).unwrap();
    let every_format = request(json!({
        "imp.0.native.request": json!({"assets": [{"id": 1, "title": {"len": 25}}]}).to_string(),
        "imp.0.pmp.deals": [{"id": "deal-1", "at": 3, "bidfloor": 1, "bidfloorcur": "EUR"}], "cur": ["GBP"],
        "imp.1": {"id": 2, "video": {"mimes": ["video/mp4"], "maxduration": 30}},
    }));
    let ours = [STARTER_REQUEST.into(), every_format.to_string().into_bytes()].into_iter().cycle().take(30);
    let seeds = Vec::from_iter(samples().into_iter().map(|(_, body)| body).chain(ours));
    let answered = mutations(&seeds).filter(|body| bounded(body, 1 << 16, || answer_is_json_or_none(&book, body)));
    assert!(answered.count() > 0, "no mutation got as far as a bid");
}

#[test]
fn hostile_gzip_is_refused_within_the_limit() {
    let seeds =
        [STARTER_REQUEST.repeat(4).into(), vec![0; 2 * gzip::MAX_INFLATED_BYTES]].map(|plain| gzip::compress(&plain));
    for body in mutations(&[&seeds[0], &seeds[0], &seeds[0], &seeds[1]]) {
        let length =
            bounded(&body, 4 * gzip::MAX_INFLATED_BYTES, || gzip::inflate(&body).map_or(0, |plain| plain.len()));
        assert!(length <= gzip::MAX_INFLATED_BYTES.max(body.len()));
    }
}

#[test]
fn hostile_campaign_files_are_refused_with_a_place_or_bid_properly() {
    let dated =
        with(file(json!({"start": "2027-01-01", "end": "2027-02-01T00:00:00Z"})), json!({"utc_offset": "+01:00"}));
    let compact = serde_json::from_str::<Value>(STARTER_FILE).unwrap().to_string();
    for file in mutations(&[compact, dated.to_string()]) {
        match bounded(&file, 1 << 16, || Book::parse(&file)) {
            Ok(book) => _ = answer_is_json_or_none(&book, STARTER_REQUEST.as_bytes()),
            Err(faults) => assert!(faults.0.first().is_some_and(|fault| fault.line > 0), "{faults}"),
        }
    }
}

#[test]
fn a_mistake_repeated_without_end_is_reported_only_so_often() {
    let file = format!(r#"{{"campaigns": [{}{{}}]}}"#, "{},".repeat(20_000));
    let Err(faults) = bounded(file.as_bytes(), 0, || Book::parse(file.as_bytes())) else { panic!("it was accepted") };
    assert_eq!(faults.0.len(), 1001);
    assert!(faults.to_string().ends_with("mend these first"));
}

#[test]
fn hostile_prices_are_refused_or_read_as_floating_point_would() {
    for text in mutations(&["2.5", "1.25e-3", "1000000", "0.000001"]).filter_map(|bytes| String::from_utf8(bytes).ok())
    {
        if let Some(micros) = parse_micros(&text) {
            let expected = text.parse::<f64>().unwrap() * 1e6;
            assert!((micros as f64 - expected).abs() <= 0.5 + expected * 1e-12, "{text}");
        }
    }
}
