//! Cookie syncing, and the ids and segments that come with a request.

use serde_json::json;

use crate::support::http::{Client, Reply};
use crate::support::{Bidloop, wait_until};
use crate::{Trading, campaign, serve_file};

/// Vendor 10 has consent to store a cookie.
const CONSENT: &str = "CQlH_MAQlH_MAAKABBENCWFoAPIAAEJAAAYgF5wAoAFAAYAvMADAAoAA.IF5wAoAFAAaAvMAA";

fn serve() -> Bidloop {
    let file = json!({
        "tcf": {"vendor": 10},
        "eids": ["ids.example"],
        "exchanges": {
            "default": {"sync_url": "https://other.example/{{uid}}"},
            "adx": {"sync_url": "https://adx.example/match?id={{uid}}&gdpr={{gdpr}}&tcf={{gdpr_consent}}"},
        },
        "campaigns": [
            campaign("runners", 3.0, json!({"target": {"segment": ["run"]}})),
            campaign("drivers", 2.0, json!({"target": {"segment": ["data.example:cars"]}})),
        ],
    });
    serve_file(&file.to_string(), &[])
}

fn sync(server: &Bidloop, query: &str, header: &str) -> Reply {
    let mut client = Client::connect(server.public).unwrap();
    client.send(format!("GET /sync?{query} HTTP/1.1\r\nhost: bidder\r\n{header}\r\n")).unwrap();
    client.read_reply().unwrap()
}

fn new_id(reply: &Reply) -> &str {
    reply.header("set-cookie").unwrap().split(';').next().unwrap().strip_prefix("bidloop_id=").unwrap()
}

#[test]
fn a_browser_gets_one_id_which_goes_to_the_exchange_and_comes_back_in_requests() {
    let server = serve();
    let first = sync(&server, "exchange=adx", "");
    let id = new_id(&first);
    assert_eq!((first.status, first.header("cache-control")), (302, Some("no-store")));
    assert_eq!(first.header("location").unwrap(), format!("https://adx.example/match?id={id}&gdpr=&tcf="));
    assert!(first.header("set-cookie").unwrap().contains("SameSite=None; Secure; HttpOnly"));
    assert_ne!(new_id(&sync(&server, "exchange=adx", "")), id);

    let cookie = format!("Cookie: a=b; bidloop_id={id}\r\n");
    let again = sync(&server, &format!("exchange=adx&gdpr=1&gdpr_consent={CONSENT}"), &cookie);
    assert_eq!(again.header("location").unwrap(), format!("https://adx.example/match?id={id}&gdpr=1&tcf={CONSENT}"));
    assert_eq!(again.header("set-cookie"), None);
    assert_eq!(sync(&server, "", &cookie).header("location").unwrap(), format!("https://other.example/{id}"));

    server.call("audience/add", json!(["run", [id]]));
    assert_eq!(server.winner(json!({"user": {"id": "theirs", "buyeruid": id}})), "runners");
}

#[test]
fn without_consent_no_cookie_is_set_and_no_id_is_sent() {
    let server = serve();
    let cookie = format!("cookie: bidloop_id={}\r\n", "a".repeat(32));
    let signals = ["gdpr=1", "gdpr=${GDPR}", "gdpr=%FF", "us_privacy=1YYN", "gpp_sid=7", "coppa=1"];
    let refusals = signals.map(|signal| (signal, "")).into_iter().chain([("", "sec-gpc: 1\r\n"), ("", "dnt: 1\r\n")]);
    for (signal, header) in refusals {
        for cookie in ["", &cookie] {
            let reply = sync(&server, &format!("exchange=adx&{signal}"), &format!("{header}{cookie}"));
            let answer = (reply.status, reply.header("set-cookie"), reply.header("location"));
            assert_eq!(answer, (204, None, None), "{signal}{header}");
        }
    }
}

#[test]
fn nothing_in_a_call_changes_where_it_is_redirected() {
    let server = serve();
    let unknown = sync(&server, "exchange=https://elsewhere.example/", "");
    assert_eq!((unknown.status, unknown.header("set-cookie"), unknown.header("location")), (404, None, None));
    let query = "exchange=adx&redirect=https://elsewhere.example/&gdpr=0&gdpr_consent=a%26id%3Db%0D%0A";
    let reply = sync(&server, query, "cookie: bidloop_id=x&id=y\r\n");
    let expected = format!("https://adx.example/match?id={}&gdpr=0&tcf=a%26id%3Db%0D%0A", new_id(&reply));
    assert_eq!(reply.header("location").unwrap(), expected);
}

#[test]
fn extended_ids_and_segments_in_the_request_lead_to_bids_where_privacy_allows() {
    let server = serve();
    server.call("audience/add", json!(["run", ["ids.example:ann", "unlisted.example:bob"]]));
    let eids = |source, id| json!([{"source": source, "uids": [{"id": id}]}]);
    assert_eq!(server.winner(json!({"user": {"eids": eids("ids.example", "ann")}})), "runners");
    assert_eq!(server.winner(json!({"user": {"ext": {"eids": eids("ids.example", "ann")}}})), "runners");
    assert_eq!(server.winner(json!({"user": {"eids": eids("unlisted.example", "bob")}})), "");

    let data = json!([{"name": "data.example", "segment": [{"id": "cars"}]}]);
    assert_eq!(server.winner(json!({"user": {"data": data}})), "drivers");
    assert_eq!(server.winner(json!({"user": {"id": "cy", "data": data}})), "drivers");
    assert_eq!(server.winner(json!({"user": {"data": data, "eids": eids("ids.example", "ann")}})), "runners");
    assert_eq!(server.winner(json!({"user": {"data": data}, "regs": {"coppa": 1}})), "");
    wait_until("the reason to be counted", || server.no_bids("privacy") == 1.0);
}
