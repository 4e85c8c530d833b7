//! Creatives as people type them: what is left out is read from the markup, or rules out only those who ask for it.

use bidloop::bidder::campaigns::Book;
use bidloop::bidder::openrtb::Request;
use serde_json::{Value, json};

use crate::fixtures::*;

/// The bid of a campaign with only `creative` on an impression with only `slot`, or the reason for none.
#[track_caller]
pub fn outcome(creative: &Value, slot: Value) -> Result<Value, &'static str> {
    let book = book(&file(json!({"creatives.0": with(creative.clone(), json!({"id": "a"}))})));
    let body = request(json!({"imp.0": with(slot, json!({"id": "1"}))})).to_string();
    let answer = answer_bytes(&book, &Request::parse(body.as_bytes()).unwrap(), &notices()).map_err(|it| it.name())?;
    Ok(bids(&serde_json::from_slice(&answer).unwrap())[0].clone())
}

/// Takes rows of `[changes to the slot, "bid" or a reason]`.
#[track_caller]
pub fn expect(creative: &Value, kind: &str, slot: Value, rows: Value) {
    for row in rows.as_array().unwrap() {
        let outcome = outcome(creative, json!({kind: with(slot.clone(), row[0].clone())}));
        assert_eq!(outcome.err().unwrap_or("bid"), row[1], "{row}");
    }
}

const VAST: &str = r#"<?xml version="1.0"?><VAST version='4.1'><Ad><InLine><Linear><Duration> 00:01:05 </Duration>
<MediaFiles><MediaFile type="video/webm" bitrate="300" width="640" height="360">https://a.example/a</MediaFile>
<MediaFile maxBitrate="5" bitrate="900" type="video/mp4" width="1280" height="720">https://a.example/b</MediaFile>
</MediaFiles></Linear></InLine></Ad></VAST>"#;

#[test]
fn a_video_is_described_by_its_own_vast() {
    let (video, slot) = (json!({"video": {}, "adm": VAST}), json!({"mimes": ["video/mp4"]}));
    let bid = outcome(&video, json!({"video": slot})).unwrap();
    assert_eq!(["dur", "protocol", "w", "h"].map(|key| &bid[key]), [65, 11, 640, 360]);
    let rows = json!([
        [{"minduration": 65, "maxduration": 65, "protocols": [11], "minbitrate": 900}, "bid"],
        [{"maxduration": 64}, "duration"], [{"protocols": [1, 12]}, "protocol"], [{"mimes": ["video/ogg"]}, "mime"],
        [{"maxbitrate": 500}, "bitrate"], [{"maxbitrate": 500, "mimes": ["video/webm"]}, "bid"],
    ]);
    expect(&video, "video", slot.clone(), rows);
    let wrapper = json!({"video": {"mime": "video/mp4"}, "adm": "<VAST version=\"3.0\"><Ad><Wrapper/></Ad></VAST>"});
    expect(&wrapper, "video", slot, json!([[{"protocols": [6]}, "bid"], [{"protocols": [3]}, "protocol"]]));
}

#[test]
fn what_nobody_states_rules_a_stream_out_only_where_it_is_restricted() {
    for kind in ["video", "audio"] {
        let (creative, slot) = (json!({kind: {"mimes": ["a/b"]}, "adm": "<VAST/>"}), json!({"mimes": ["a/b"]}));
        let bid = outcome(&creative, json!({kind: slot})).unwrap();
        assert!(["dur", "protocol", "w", "h"].iter().all(|key| bid.get(key).is_none()), "{bid}");
        let rows = json!([
            [{"maxduration": 30}, "duration"], [{"minduration": 5}, "duration"], [{"rqddurs": [0]}, "duration"],
            [{"maxbitrate": 900}, "bitrate"], [{"protocols": [0, 3]}, "protocol"],
            [{"boxingallowed": 0, "w": 4, "h": 3}, "playback"],
        ]);
        expect(&creative, kind, slot, rows);
    }
    let unknown_type = file(json!({"creatives.0": {"id": "a", "video": {}, "adm": "<VAST/>"}})).to_string();
    assert!(Book::parse(unknown_type.as_bytes()).unwrap_err().to_string().contains("\"mimes\" is missing"));
}

#[test]
fn a_creatives_keys_may_be_spelt_as_openrtb_and_vast_spell_them() {
    let video = json!({"mime": "video/mp4", "dur": 15, "protocols": [2, 3], "width": 4, "height": 3});
    let creative = json!({"video": video, "vast": "<VAST version=\"3.0\"/>"});
    let bid = outcome(&creative, json!({"video": {"mimes": "video/mp4"}})).unwrap();
    assert_eq!(["dur", "protocol", "w", "h"].map(|key| &bid[key]), [15, 3, 4, 3]);
}

#[test]
fn markup_frameworks_and_skipping_may_be_stated_inside_the_format() {
    let video = json!({"video": {"mimes": "a/b", "vast": "<VAST/>", "api": [2], "skip": 1}});
    let rows = json!([[{}, "bid"], [{"api": [1]}, "api"], [{"skip": 0}, "playback"]]);
    expect(&video, "video", json!({"mimes": "a/b", "api": [2]}), rows);
}

#[test]
fn a_native_creative_may_be_flat_or_laid_out_like_a_reply() {
    let (link, picture) = ("https://a.example/", "https://a.example/1.PNG?v=2");
    let flat = json!({"title": "T", "url": link, "image": picture, "icon": picture, "description": "D"});
    let like_a_reply = json!({
        "title": {"text": "T"}, "link": {"url": link}, "data": [{"type": 2, "value": "D"}],
        "img": [{"url": picture}, {"type": 1, "url": picture}],
    });
    let assets = json!([
        {"id": 1, "title": {}}, {"id": 2, "data": {"type": 2}}, {"id": 3, "img": {"type": 3, "mimes": ["image/png"]}},
        {"id": 4, "img": {"type": 1}}, {"id": 5, "img": {"wmin": 1}}, {"id": 6, "img": {"w": 9, "h": 9}},
    ]);
    let filled = json!([
        {"id": 1, "title": {"text": "T"}}, {"id": 2, "data": {"value": "D"}},
        {"id": 3, "img": {"url": picture}}, {"id": 4, "img": {"url": picture}},
    ]);
    for native in [flat, like_a_reply] {
        let bid = outcome(&json!({"native": native}), json!({"native": {"request": {"assets": assets}}})).unwrap();
        let reply: Value = serde_json::from_str(bid["adm"].as_str().unwrap()).unwrap();
        assert_eq!(reply, json!({"assets": filled, "link": {"url": link}}));
    }
}

#[test]
fn a_banner_of_plain_pictures_bids_where_their_types_are_listed() {
    let size = json!({"w": 300, "h": 250});
    let pictures = "<a href=x><IMG SRC=\"//a.example/a.jpg\"><img src=//a.example/b.gif></a>";
    let rows = json!([
        [{"mimes": ["image/jpeg", "image/gif"]}, "bid"], [{"mimes": ["text/html"]}, "bid"],
        [{"mimes": ["image/jpeg"]}, "mime"],
    ]);
    expect(&json!({"banner": size, "adm": pictures}), "banner", size.clone(), rows);
    for more in ["<script></script>", "<img src=//a.example/>", "<video src=a.mp4>"] {
        let rows = json!([[{"mimes": ["image/jpeg", "image/gif"]}, "mime"]]);
        expect(&json!({"banner": size, "adm": format!("{pictures}{more}")}), "banner", size.clone(), rows);
    }
}

#[test]
fn a_plain_http_address_is_found_right_after_a_namespace() {
    let vast = "<VAST xsi:noNamespaceSchemaLocation=\"vast.xsd\"><Ad><Impression>http://a.example/</Impression>";
    let video = json!({"mimes": "a/b", "duration": 5, "protocol": 3, "bitrate": 9, "w": 4, "h": 3});
    let slot = json!({"secure": 1, "video": {"mimes": "a/b"}});
    assert_eq!(outcome(&json!({"video": video, "adm": vast}), slot), Err("insecure"));
}
