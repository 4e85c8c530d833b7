//! A small campaign and a request that it bids on, for tests to vary.

use bidloop::bidder::auction::{Auction, BidResponse, NoticeBase, Reason, Step, Tokens};
use bidloop::bidder::campaigns::Book;
use bidloop::bidder::openrtb::Request;
use serde_json::{Value, json};

use crate::validator;

pub const STARTER_FILE: &str = include_str!("../../src/app/starter/campaigns.json");
pub const STARTER_REQUEST: &str = include_str!("../../src/app/starter/request.json");
/// 2027-01-15T08:00:00Z.
pub const NOW_MS: i64 = 1_800_000_000_000;

/// `base` with the value at each path, such as `imp.0.banner.w`, replaced, added, or for `"REMOVE"` removed.
pub fn with(mut base: Value, changes: Value) -> Value {
    for (path, value) in changes.as_object().unwrap() {
        let (parents, last) = path.rsplit_once('.').unwrap_or(("", path));
        let parent = parents.split('.').filter(|key| !key.is_empty()).fold(&mut base, child);
        if value == "REMOVE" {
            parent.as_object_mut().unwrap().remove(last);
        } else {
            *child(parent, last) = value.clone();
        }
    }
    base
}

fn child<'a>(parent: &'a mut Value, key: &str) -> &'a mut Value {
    match (parent, key.parse::<usize>()) {
        (Value::Array(items), Ok(at)) => {
            items.resize(items.len().max(at + 1), Value::Null);
            &mut items[at]
        }
        (parent, _) => &mut parent[key],
    }
}

pub fn campaign(changes: Value) -> Value {
    let creative = json!({"id": "a", "banner": {"w": 300, "h": 250}, "adm": "<img src=\"https://cdn.example/a.png\">"});
    let base = json!({"id": "shoes", "adomain": ["shop.shoes.example"], "cpm": 2.5, "budget": {"total": 10}});
    with(with(base, json!({"creatives": [creative]})), changes)
}

pub fn file_of(campaigns: impl IntoIterator<Item = Value>) -> Value {
    json!({"seat": "acme", "rates": {"EUR": 1.08, "JPY": 0.0067}, "campaigns": Vec::from_iter(campaigns)})
}

/// A file with one campaign.
pub fn file(changes: Value) -> Value {
    file_of([campaign(changes)])
}

pub fn request(changes: Value) -> Value {
    let base = json!({
        "id": "r",
        "imp": [{"id": "1", "banner": {"w": 300, "h": 250}}],
        "site": {"domain": "sport.news.example"},
        "device": {"devicetype": 2, "os": "iOS", "language": "en", "geo": {"country": "USA"}},
        "user": {"id": "u"},
    });
    with(base, changes)
}

#[track_caller]
pub fn book(file: &Value) -> Book {
    Book::parse(file.to_string().as_bytes()).unwrap_or_else(|faults| panic!("{faults}"))
}

pub fn notices() -> NoticeBase {
    NoticeBase::new("https://bidder.example/").unwrap()
}

/// Runs the auction as a server would, for a user in the segments `runners` and `dads`.
pub fn answer_bytes(book: &Book, request: &Request, notices: &NoticeBase) -> Result<Vec<u8>, Reason> {
    let mut json = Vec::new();
    answer_into(&mut json, book, request, notices).map(|()| json)
}

pub fn answer_into(json: &mut Vec<u8>, book: &Book, request: &Request, notices: &NoticeBase) -> Result<(), Reason> {
    json.clear();
    let auction = Auction::new(book, request, notices, NOW_MS);
    let mut response = BidResponse::new(&auction, json);
    let mut search = auction.search();
    let mut number = 0;
    loop {
        match search.step() {
            Step::NeedsUser => search.set_segments("runners, dads"),
            Step::Offer(candidate) => match response.has_room(&candidate, |_| "TOKEN".len()) {
                Ok(()) => {
                    let bid_id = &[b'b', b'0' + number];
                    response.add(
                        &candidate,
                        &Tokens {
                            bid_id,
                            notice: b"TOKEN",
                            tracker: b"SHOWN",
                            click: b"CLICK",
                            vast: b"VAST",
                            feedback: b"BACK",
                        },
                        300,
                    );
                    search.accept(&candidate);
                    number = (number + 1) % 10;
                }
                Err(reason) => search.veto(reason),
            },
            Step::End => return if response.finish() { Ok(()) } else { Err(search.reason()) },
        }
    }
}

/// The response, which has passed the validator.
#[track_caller]
pub fn answer(file: &Value, request: &Value) -> Result<Value, Reason> {
    let body = request.to_string();
    let response = answer_bytes(&book(file), &Request::parse(body.as_bytes()).unwrap(), &notices())?;
    let response = serde_json::from_slice(&response).unwrap();
    validator::validate(file, request, &response).unwrap_or_else(|fault| panic!("{fault}\n{request}\n{response}"));
    Ok(response)
}

pub fn bids(response: &Value) -> &[Value] {
    response["seatbid"][0]["bid"].as_array().unwrap()
}

/// The first bid.
#[track_caller]
pub fn bid(file: &Value, request: &Value) -> Value {
    bids(&answer(file, request).unwrap_or_else(|reason| panic!("no bid on {request}: {reason}")))[0].clone()
}

/// Takes rows of `[changes to the campaign, changes to the request, "bid" or a reason]`, and holds both the auction
/// and its explanation to them.
#[track_caller]
pub fn expect_outcomes(campaign: &Value, request: &Value, rows: Value) {
    for row in rows.as_array().unwrap() {
        let (file, request) =
            (file_of([with(campaign.clone(), row[0].clone())]), with(request.clone(), row[1].clone()));
        assert_eq!(answer(&file, &request).map_or_else(Reason::name, |_| "bid"), row[2], "{row}");

        let (book, body, notices) = (book(&file), request.to_string(), notices());
        let request = Request::parse(body.as_bytes()).unwrap();
        let mut auction = Auction::new(&book, &request, &notices, NOW_MS);
        auction.set_segments("runners,dads");
        let reasons: Option<Vec<_>> = auction.explain(&book.campaigns()[0]).map(|it| it.outcome.err()).collect();
        assert_eq!(reasons.map_or("bid", |all| all.iter().max().unwrap().name()), row[2], "explaining {row}");
    }
}

/// What `work` allocates when it runs for the second time.
pub fn measure_when_warm<T>(mut work: impl FnMut() -> T) -> (T, crate::allocator::Usage) {
    work();
    crate::allocator::measure(work)
}
