//! The request reader: any spelling of a request means the same, and its time and memory are bounded.

use bidloop::bidder::campaigns::Book;
use bidloop::bidder::openrtb::{BadRequest, Request, gzip};
use fastrand::Rng;
use serde_json::{Value, json};

use crate::allocator::measure;
use crate::fixtures::*;
use crate::samples::samples;

/// Writes `value` with spaces, escapes and unknown members at random.
fn respell(value: &Value, out: &mut String, random: &mut Rng) {
    const UNKNOWN: [&str; 4] =
        [r#""x":{"id":["]}\\",{"a":"\"{["}]},"#, r#""é":"\\\"","#, r#""idd":-1.5e3,"#, r#""i":[[],{},null],"#];
    let space = |out: &mut String, random: &mut Rng| out.push_str(random.choice(["", "", " ", "\r\n\t     "]).unwrap());
    space(out, random);
    match value {
        Value::Object(members) => {
            out.push('{');
            for (number, (key, member)) in members.iter().enumerate() {
                out.push_str(if number > 0 { "," } else { "" });
                out.push_str(if random.u8(..5) == 0 { random.choice(UNKNOWN).unwrap() } else { "" });
                respell(&json!(key), out, random);
                out.push(':');
                respell(member, out, random);
            }
            out.push('}');
        }
        Value::Array(items) => {
            out.push('[');
            for (number, item) in items.iter().enumerate() {
                out.push_str(if number > 0 { "," } else { "" });
                respell(item, out, random);
            }
            space(out, random);
            out.push(']');
        }
        Value::String(text) if random.u8(..4) == 0 => {
            out.push('"');
            out.extend(text.encode_utf16().map(|unit| format!("\\u{unit:04x}")));
            out.push('"');
        }
        other => out.push_str(&other.to_string()),
    }
    space(out, random);
}

#[test]
fn hostile_spellings_of_a_request_get_the_same_answer_as_serde_jsons() {
    let setting = |name, default| std::env::var(name).map_or(default, |number| number.parse().unwrap());
    let mut random = Rng::with_seed(setting("BIDLOOP_FUZZ_SEED", 1));
    let book = Book::parse(STARTER_FILE.as_bytes()).unwrap();
    let answer = |body: &str| Request::parse(body.as_bytes()).ok().map(|it| answer_bytes(&book, &it, &notices()));
    let mut requests = Vec::from_iter(samples().iter().filter_map(|(_, body)| serde_json::from_slice(body).ok()));
    requests.extend([
        serde_json::from_str(STARTER_REQUEST).unwrap(),
        request(json!({"badv": ["a.example", "shoes.example"], "bcat": ["IAB1"], "cur": ["EUR", "USD"]})),
        request(json!({"imp.1": {"id": "é/2", "video": {"mimes": ["video/mp4"], "maxduration": 30}}})),
        request(json!({"imp.0.native.request": json!({"assets": [{"id": 1, "title": {"len": 25}}]}).to_string()})),
    ]);
    let mut bids = 0;
    for _ in 0..setting("BIDLOOP_FUZZ_ROUNDS", 1000) {
        let request: &Value = random.choice(&requests).unwrap();
        let mut body = String::new();
        respell(request, &mut body, &mut random);
        let outcome = answer(&body);
        assert_eq!(outcome, answer(&request.to_string()), "{body}");
        bids += usize::from(matches!(outcome, Some(Ok(_))));
    }
    assert!(bids > 0);
}

/// A reader that recursed would overflow its stack on these, and one that went back over its input would take hours.
#[test]
fn hostile_megabytes_of_one_pattern_are_read_to_the_end() {
    let patterns = [
        (r#""x":"#, "["),
        (r#""x":[""#, r"\\"),
        (r#""x":""#, "é"),
        (r#""regs":"#, r#"{"ext":"#),
        (r#""badv":"#, "["),
        (r#""imp":{"native":{"request":"#, r#"{"native":"#),
        ("", r#""badv":["a",1],"#),
        ("", r#""wseat":["a"],"#),
        ("", r#""x":{},"#),
        ("", r#""device":{"sua":{"platform":{}}},"#),
    ];
    for (start, pattern) in patterns {
        let body = format!(r#"{{"id":"r",{start}{}"#, pattern.repeat((1 << 20) / pattern.len()));
        assert!(matches!(Request::parse(body.as_bytes()), Err(BadRequest::NotJson { .. })), "{pattern}");
    }
}

#[test]
fn what_the_auction_skips_need_not_be_utf8_or_well_formed_inside() {
    let body = b"{\"id\":\"r\",\"device\":{\"ua\":\"caf\xe9\"},\"source\":{\"a\":[1,],},\"imp\":[{\"id\":\"1\"}]}";
    assert_eq!(Request::parse(body).unwrap().id(), "r");
}

#[test]
fn a_block_list_that_comes_twice_bars_the_names_of_both() {
    let book = book(&file(json!({})));
    for lists in [r#""badv":["shoes.example"],"badv":["x.example"]"#, r#""badv":["x.example"],"badv":"shoes.example""#]
    {
        let body = format!(r#"{{"id":"r","imp":[{{"id":"1","banner":{{"w":300,"h":250}}}}],{lists}}}"#);
        let outcome = answer_bytes(&book, &Request::parse(body.as_bytes()).unwrap(), &notices());
        assert_eq!(outcome.unwrap_err().name(), "blocked_advertiser");
    }
}

#[test]
fn a_plain_block_list_is_used_where_it_lies_however_it_is_spaced_and_wherever_it_ends() {
    let book = book(&file(json!({})));
    let lists = [r#"["],","shoes.example"]"#, "\t[ \"x\" ,\n   \"shoes.example\"\n]", r#"["shoes.example", "x"]"#];
    for list in lists {
        for padding in 0..40 {
            let imp = r#""imp":[{"id":"1","banner":{"w":300,"h":250}}]"#;
            let body = format!(r#"{{"id":"r",{imp},"badv":{list}}}{}"#, " ".repeat(padding));
            let (request, usage) = measure(|| Request::parse(body.as_bytes()).unwrap());
            assert_eq!(usage.allocations, 0, "{body}");
            assert_eq!(answer_bytes(&book, &request, &notices()).unwrap_err().name(), "blocked_advertiser");
        }
    }
}

#[test]
fn a_logged_request_shows_a_list_without_what_follows_it() {
    let body = br#"{"id":"r","imp":[{"id":"1","ext":{"billing_id":["7"]}}],"user":{"id":"secret"}}"#;
    let logged = format!("{:?}", Request::parse(body).unwrap());
    assert!(logged.contains(r#"billing_id: Plain(["7"])"#), "{logged}");
}

#[test]
fn reading_a_banner_request_allocates_nothing_even_if_it_is_compressed() {
    let names = Vec::from_iter((0..40).map(|number| format!("brand{number}.example")));
    let body = request(json!({
        "imp.0.banner": {"format": [{"w": 300, "h": 250}, {"w": 300, "h": 600}], "mimes": ["image/png", "text/html"]},
        "cur": ["USD", "EUR"], "wseat": ["acme"], "bcat": ["IAB25", "IAB26"], "badv": names, "site.cat": ["IAB1"],
        "user.eids": [{"source": "ids.example", "uids": [{"id": "1"}]}], "user.data": [{"segment": [{"id": "1"}]}],
        "device.geo.city": "Zürich",
    }));
    let compressed = gzip::compress(body.to_string().as_bytes());
    let read = || assert_eq!(Request::parse(&gzip::inflate(&compressed).unwrap()).unwrap().id(), "r");
    read();
    assert_eq!(measure(read).1.allocations, 0);
}

#[test]
fn a_small_compressed_request_cannot_ask_for_more_memory_than_the_stated_limits() {
    const LIMITS: isize = (1 + 4) << 20;
    let native = json!({"request": json!({"assets": vec![json!({}); 1000]}).to_string()});
    for (imp, count) in [
        (json!({"id": "1", "pmp": {"deals": vec![json!({}); 1000]}}), 256),
        (json!({"id": "1", "native": native}), 256),
        (json!({"id": "1", "ext": {"billing_id": vec!["\n"; 8193]}}), 15),
    ] {
        let compressed = gzip::compress(json!({"id": "r", "imp": vec![imp; count]}).to_string().as_bytes());
        let (message, usage) =
            measure(|| Request::parse(&gzip::inflate(&compressed).unwrap()).unwrap_err().to_string());
        assert!(message.contains("over 4 MiB"), "{message}");
        assert!(usage.peak_bytes <= LIMITS, "{usage:?}");
    }
    let imp = json!({"id": "1", "pmp": {"deals": vec![json!({"id": "d"}); 1000]}});
    assert!(Request::parse(json!({"id": "r", "imp": vec![imp; 8]}).to_string().as_bytes()).is_ok());
}
