//! The auction alone, from a request's bytes to the response's, as the book grows.
//!
//! `cargo bench --bench auction -- CAMPAIGNS ROUNDS SHAPE` runs only one of [`SHAPES`], from 0, for a profiler.

use std::hint::black_box;
use std::io::Read;
use std::time::{Duration, Instant};

use bidloop::bidder::auction::{Auction, BidResponse, NoticeBase, Step, Tokens};
use bidloop::bidder::campaigns::Book;
use bidloop::bidder::openrtb::{Request, gzip};
use fastrand::Rng;
use flate2::Compression;
use flate2::bufread::GzEncoder;

const SIZES: [(u32, u32); 5] = [(300, 250), (728, 90), (320, 50), (160, 600), (300, 600)];
const COUNTRIES: [&str; 10] = ["USA", "CAN", "GBR", "DEU", "FRA", "JPN", "BRA", "IND", "AUS", "MEX"];
const REQUESTS: usize = 500;
const SHAPES: [&str; 7] =
    ["ordinary", "gzip in", "gzip in and out", "100 KiB of unused fields", "5,000 blocked advertisers", "TCF", "GPP"];

/// A request's body, and its user's segments.
type Case = (Vec<u8>, String);

fn main() {
    let mut random = Rng::with_seed(1);
    let numbers = Vec::from_iter(std::env::args().filter_map(|word| word.parse().ok()));
    if let [campaigns, rounds, shape] = numbers[..] {
        let book = Book::parse(campaign_file(campaigns, &mut random).as_bytes()).unwrap();
        let (cases, gzip_out) = shaped(SHAPES[shape], campaigns, &mut random);
        let bids: usize = (0..rounds).map(|_| answer_all(&book, &cases, gzip_out)).sum();
        return println!("{bids} bids on {} requests", rounds * REQUESTS);
    }

    println!("campaigns  file MiB  load ms  memory MiB |  bids  µs a request  to the row above | no bid µs");
    // Kept, so that each book's memory is new to the process.
    let (mut books, mut previous) = (Vec::new(), None);
    for campaigns in [10, 1_000, 10_000, 100_000] {
        let file = campaign_file(campaigns, &mut random);
        let (resident, started) = (resident_mib(), Instant::now());
        let book = Book::parse(file.as_bytes()).unwrap();
        let (load_ms, memory) = (started.elapsed().as_secs_f64() * 1e3, resident_mib() - resident);
        let cases = requests(campaigns, 3, &mut random);
        let (bids, micros) = (answer_all(&book, &cases, false) * 100 / REQUESTS, time(&book, &cases, false));
        let strangers = Vec::from_iter(cases.into_iter().map(|(body, _)| (body, String::new())));
        let ratio = previous.replace(micros).map_or(String::new(), |previous| format!("{:.2}x", micros / previous));
        let (size, no_bid) = (file.len() as f64 / 1048576.0, time(&book, &strangers, false));
        println!(
            "{campaigns:9}{size:10.1}{load_ms:9.1}{memory:12.1} |{bids:5}%{micros:14.2}{ratio:>18} |{no_bid:10.2}"
        );
        books.push(book);
    }

    let started = Instant::now();
    black_box(Book::from_parts(books[2].parts().clone()).unwrap());
    println!("\n10,000 campaigns from their stored parts: {:.1} ms", started.elapsed().as_secs_f64() * 1e3);

    println!("\nrequest, at 10,000 campaigns      bytes   bids  µs a request  to the ordinary one");
    let mut baseline = None;
    for shape in SHAPES {
        // The same seed, so that the shape is all that differs.
        let (cases, gzip_out) = shaped(shape, 10_000, &mut Rng::with_seed(2));
        let micros = time(&books[2], &cases, gzip_out);
        let (bytes, bids) = (cases[0].0.len(), answer_all(&books[2], &cases, false) * 100 / REQUESTS);
        println!("{shape:30}{bytes:9}{bids:6}%{micros:14.2}{:20.1}x", micros / *baseline.get_or_insert(micros));
    }
}

/// Requests of one of [`SHAPES`], and whether their answers are to be compressed.
fn shaped(shape: &str, brands: usize, random: &mut Rng) -> (Vec<Case>, bool) {
    let is_blocking = shape.contains("blocked");
    let mut cases = if is_blocking { requests(10 * brands, 5_000, random) } else { requests(brands, 3, random) };
    let padding = [r#"{"source":"ids.example","uids":[{"id":"0123456789"}]}"#; 1900].join(",");
    for (body, _) in &mut cases {
        if shape.starts_with("gzip") {
            let mut zipped = Vec::new();
            GzEncoder::new(&body[..], Compression::default()).read_to_end(&mut zipped).unwrap();
            *body = zipped;
        } else if shape.contains("unused") {
            body.splice(1..1, format!(r#""ext":[{padding}],"#).into_bytes());
        } else if shape == "TCF" {
            set_regs(body, &format!(r#""gdpr":1}},"user":{{"consent":"{}""#, consent_string()));
        } else if shape == "GPP" {
            set_regs(body, r#""gpp":"DBABLA~CVQqAAAAAABA.QA","gpp_sid":[7]"#);
        }
    }
    (cases, shape.ends_with("out"))
}

fn set_regs(body: &mut Vec<u8>, members: &str) {
    *body = str::from_utf8(body).unwrap().replace(r#""gdpr":0"#, members).into_bytes();
}

/// TCF 2.3 as a large publisher writes it, in 750 characters. It has a bit for each of 1,400 vendors, and allows all.
fn consent_string() -> String {
    const DIGITS: &[u8] = b"ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789-_";
    /// The fixed fields, but for their last three bits.
    const HEAD: &str = "CQlH_MAQlH_MAAKABBENCWFoAPIAAEJAAAY";
    let encode = |bits: String| {
        let number = |six: &[u8]| six.iter().fold(0, |number, bit| number * 2 + usize::from(*bit == b'1'));
        String::from_iter((bits + "00000").as_bytes().chunks_exact(6).map(|six| char::from(DIGITS[number(six)])))
    };
    let vendors = format!("{:016b}0{}", 1400, "1".repeat(1400));
    format!("{HEAD}{}.{}", encode(format!("100{vendors}{vendors}{:012b}", 0)), encode(format!("001{vendors}")))
}

/// Microseconds a request, in the best of a second's rounds.
fn time(book: &Book, cases: &[Case], gzip_out: bool) -> f64 {
    let (started, mut best) = (Instant::now(), Duration::MAX);
    while started.elapsed() < Duration::from_secs(1) {
        let round = Instant::now();
        answer_all(book, cases, gzip_out);
        best = best.min(round.elapsed());
    }
    best.as_secs_f64() * 1e6 / cases.len() as f64
}

/// Counts the requests that got a bid.
#[inline(never)]
fn answer_all(book: &Book, cases: &[Case], gzip_out: bool) -> usize {
    let notices = NoticeBase::new("https://bidder.example").unwrap();
    let answers = cases.iter().filter_map(|(body, segments)| answer(book, &notices, body, segments));
    answers
        .map(|answer| black_box(if gzip_out { gzip::compress(&answer) } else { answer }))
        .fold(0, |count, _| count + 1)
}

fn answer(book: &Book, notices: &NoticeBase, body: &[u8], segments: &str) -> Option<Vec<u8>> {
    let body = gzip::inflate(body).unwrap();
    let request = Request::parse(&body).unwrap();
    let auction = Auction::new(book, &request, notices, 1_800_000_000_000);
    let mut json = Vec::with_capacity(2048);
    let mut response = BidResponse::new(&auction, &mut json);
    let mut search = auction.search();
    loop {
        match search.step() {
            Step::NeedsUser => search.set_segments(segments),
            Step::Offer(candidate) => {
                let short = &[b'b'; 16];
                response.add(&candidate, &Tokens { bid_id: short, notice: &[b't'; 160], ..Tokens::default() }, 300);
                search.accept(&candidate);
            }
            Step::End => break,
        }
    }
    response.finish().then_some(json)
}

fn campaign_file(count: usize, random: &mut Rng) -> String {
    let campaigns = Vec::from_iter((0..count).map(|n| {
        let (w, h) = random.choice(SIZES).unwrap();
        let (cpm, segment) = (random.usize(500..500 + 10 * count) as f64 / 1000.0, random.u32(..100));
        let countries = random.choose_multiple(COUNTRIES, 2);
        format!(
            r#"{{"id": "c{n}", "adomain": ["brand{n}.example"], "cpm": {cpm}, "budget": {{"total": 1000000}},
"target": {{"country": {countries:?}, "segment": ["s{segment}"]}},
"creatives": [{{"id": "c{n}-banner", "banner": {{"w": {w}, "h": {h}}},
"adm": "<a href=\"https://brand{n}.example/\"><img src=\"//cdn.example/{n}.png\" width={w} height={h}></a>"}}]}}"#
        )
    }));
    format!(r#"{{"tcf": {{"vendor": 755}}, "campaigns": [{}]}}"#, campaigns.join(","))
}

fn requests(brands: usize, blocked: usize, random: &mut Rng) -> Vec<Case> {
    Vec::from_iter((0..REQUESTS).map(|_| {
        let ((w, h), country) = (random.choice(SIZES).unwrap(), random.choice(COUNTRIES).unwrap());
        let (id, user, site) = (random.u128(..), random.u128(..) >> 32, random.u32(..500));
        let floor = f64::from(random.u32(..300)) / 100.0;
        let badv = Vec::from_iter((0..blocked).map(|_| format!("\"brand{}.example\"", random.usize(..brands))));
        let badv = badv.join(",");
        let body = format!(
            r#"{{"id":"{id:032x}","at":1,"tmax":1000,"cur":["USD"],"imp":[{{"id":"1","tagid":"slot-{site}","secure":1,
"bidfloor":{floor},"bidfloorcur":"USD","banner":{{"w":{w},"h":{h},"pos":1,"battr":[1,3,8,9],"api":[3,5]}},
"ext":{{"gpid":"/1234/news{site}.example/top","viewability":70}}}}],
"site":{{"id":"123456","domain":"news{site}.example",
"cat":["IAB12","IAB12-2"],"page":"https://news{site}.example/world/0123456789abcdef/a-headline-of-ordinary-length.html",
"publisher":{{"id":"1234","name":"Example Media","domain":"media.example"}}}},"device":{{
"ua":"Mozilla/5.0 (Linux; Android 14; Pixel 8) AppleWebKit/537.36 Chrome/126.0.0.0 Mobile Safari/537.36",
"ip":"192.0.2.100","devicetype":4,"os":"Android","osv":"14","language":"en","js":1,
"geo":{{"country":"{country}","region":"CA","city":"Springfield","type":2}}}},"user":{{"id":"{user:024x}"}},
"bcat":["IAB25","IAB26","IAB7-39","IAB8-18"],"badv":[{badv}],"source":{{"tid":"{id:032x}",
"schain":{{"ver":"1.0","complete":1,"nodes":[{{"asi":"exchange.example","sid":"1234","hp":1}}]}}}},
"regs":{{"coppa":0,"gdpr":0}}}}"#
        );
        let segments = [(); 3].map(|()| format!("s{}", random.u32(..100))).join(",");
        (body.replace('\n', "").into_bytes(), segments)
    }))
}

fn resident_mib() -> f64 {
    let status = std::fs::read_to_string("/proc/self/status").unwrap();
    let kib =
        status.lines().find_map(|line| line.strip_prefix("VmRSS:")?.trim().strip_suffix(" kB")?.parse::<f64>().ok());
    kib.unwrap() / 1024.0
}
