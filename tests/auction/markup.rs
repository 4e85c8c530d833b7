//! The response's text: notice URLs, placeholders and escaping.

use bidloop::bidder::auction::{NoticeBase, Reason};
use bidloop::bidder::openrtb::Request;
use serde_json::json;

use crate::fixtures::*;

const RAW: &str = "https://bidder.example/bill?t=SHOWN&price=${AUCTION_PRICE}";
const ESCAPED: &str = "https://bidder.example/bill?t=SHOWN&amp;price=${AUCTION_PRICE}";

#[test]
fn a_bid_carries_the_token_in_three_notice_urls() {
    let bid = bid(&file(json!({})), &request(json!({})));
    assert_eq!(bid["nurl"], "https://bidder.example/win?t=TOKEN&price=${AUCTION_PRICE}");
    assert_eq!(bid["burl"], "https://bidder.example/bill?t=TOKEN&price=${AUCTION_PRICE}");
    assert_eq!(bid["lurl"], "https://bidder.example/loss?t=TOKEN&price=${AUCTION_PRICE}&reason=${AUCTION_LOSS}");
    assert_eq!([&bid["id"], &bid["exp"], &bid["price"]], [&json!("b0"), &json!(300), &json!(2.5)]);
}

#[test]
fn placeholders_are_escaped_for_their_place_in_html() {
    let html = |outside: &str, inside: &str, id: &str| {
        format!(
            "<img src=\"{outside}\">\n<SCRIPT src='{outside}'>\
             f('{inside}',{{{id}}},'{{{{x}}}}')</script><a href={outside}>"
        )
    };
    let file = file(json!({"creatives.0.adm": html("{{bill_url}}", "{{bill_url}}", "{{bid_id}}")}));
    assert_eq!(bid(&file, &request(json!({})))["adm"], html(ESCAPED, RAW, "b0"));
}

#[test]
fn placeholders_are_escaped_for_their_place_in_vast() {
    let vast = |outside: &str, inside: &str| {
        format!("<VAST><A>{outside}</A><B><![CDATA[{inside}]]></B><C>{outside}</C></VAST>")
    };
    let audio = json!({"mimes": "audio/mpeg", "duration": 5, "protocol": 3, "bitrate": 64});
    let file = file(json!({"creatives.0": {"id": "a", "audio": audio, "adm": vast("{{bill_url}}", "{{bill_url}}")}}));
    assert_eq!(bid(&file, &request(json!({"imp.0.audio.mimes": "audio/mpeg"})))["adm"], vast(ESCAPED, RAW));
}

#[test]
fn markup_that_calls_a_plain_http_bill_url_stays_off_secure_pages() {
    let (plain, body) =
        (NoticeBase::new("http://127.0.0.1:8080").unwrap(), request(json!({"imp.0.secure": 1})).to_string());
    let request = Request::parse(body.as_bytes()).unwrap();
    let tracked = book(&file(json!({"creatives.0.adm": "<img src=\"{{bill_url}}\">"})));
    assert_eq!(answer_bytes(&tracked, &request, &plain), Err(Reason::Insecure));
    assert!(answer_bytes(&tracked, &request, &notices()).is_ok());
    assert!(answer_bytes(&book(&file(json!({}))), &request, &plain).is_ok());
}

#[test]
fn ids_stay_text_in_the_response() {
    let odd = "a\"b\\c/d:é}";
    let file =
        with(file(json!({"id": odd, "creatives.0.id": odd, "deals": [odd], "deals_only": true})), json!({"seat": odd}));
    let response = answer(&file, &request(json!({"id": "\n\u{0}", "imp.0.id": odd, "imp.0.pmp.deals": [{"id": odd}]})));
    let response = response.unwrap();
    assert_eq!(response["id"], "\n\u{0}");
    assert_eq!(["cid", "crid", "impid", "dealid"].map(|key| &bids(&response)[0][key]), [odd; 4]);
}

#[test]
fn a_public_url_that_would_need_escaping_is_refused() {
    for url in
        ["bidder.example", "https://", "https:///x", "https://a.example/?k=1", "https://a.example/\"", "https://a b"]
    {
        assert!(NoticeBase::new(url).is_err(), "{url}");
    }
    assert_eq!(NoticeBase::new("http://[::1]:80/rtb/").unwrap().as_str(), "http://[::1]:80/rtb");
}
