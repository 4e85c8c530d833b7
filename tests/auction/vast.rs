//! What is read from a creative's own markup: VAST by ad and by file, frameworks, and what is loaded insecurely.

use serde_json::{Value, json};

use crate::minimal::{expect, outcome};

const MP4: &str = r#"type="video/mp4" delivery="progressive" bitrate="800" width="640" height="360""#;
const VPAID: &str = r#"type="application/javascript" apiFramework="VPAID""#;

/// An inline ad with a media file for each set of attributes.
fn ad(attributes: &str, duration: &str, files: &[&str]) -> String {
    let files: String = files.iter().map(|file| format!("<MediaFile {file}>https://a.example/f</MediaFile>")).collect();
    let linear = format!("<Linear><Duration>{duration}</Duration><MediaFiles>{files}</MediaFiles></Linear>");
    format!("<Ad {attributes}><InLine><Creatives><Creative>{linear}</Creative></Creatives></InLine></Ad>")
}

fn video(ads: &str) -> Value {
    json!({"video": {}, "adm": format!("<VAST version=\"4.3\">{ads}</VAST>")})
}

#[track_caller]
fn expect_video(creative: &Value, rows: Value) {
    expect(creative, "video", json!({"mimes": ["video/mp4"]}), rows);
}

#[test]
fn one_media_file_must_keep_all_of_a_players_limits() {
    let streamed = r#"type="video/mp4" delivery="streaming" width="640" height="480""#;
    let webm = r#"type="video/webm" delivery="progressive" width="640" height="360""#;
    let rows = json!([
        [{"delivery": [2]}, "playback"], [{"delivery": [1]}, "bid"], [{"delivery": [2], "mimes": "video/webm"}, "bid"],
        [{"boxingallowed": 0, "w": 16, "h": 9}, "playback"],
        [{"boxingallowed": 0, "w": 16, "h": 9, "mimes": "video/webm"}, "bid"],
    ]);
    expect_video(&video(&ad("", "00:00:15", &[streamed, webm])), rows);

    let hls = r#"type="application/x-mpegURL" delivery="streaming" minBitrate="400" maxBitrate="3000""#;
    let rows = json!([
        [{}, "bid"], [{"mimes": "application/vnd.apple.mpegurl"}, "bid"], [{"minbitrate": 2000, "maxbitrate": 2500}, "bid"],
        [{"maxbitrate": 399}, "bitrate"], [{"minbitrate": 3001}, "bitrate"],
    ]);
    let player = json!({"mimes": "application/x-mpegURL", "delivery": [1]});
    expect(&video(&ad("", "00:00:15", &[MP4, hls])), "video", player, rows);
}

#[test]
fn ads_in_a_sequence_add_up_and_each_must_be_playable() {
    let sequence = video(&(ad("sequence='1'", "00:00:15", &[MP4]) + &ad("sequence='2'", "00:00:15", &[MP4])));
    expect_video(&sequence, json!([[{"maxduration": 20}, "duration"], [{"minduration": 30}, "bid"]]));
    assert_eq!(outcome(&sequence, json!({"video": {"mimes": "video/mp4"}})).unwrap()["dur"], 30);

    let choice = video(&(ad("", "00:00:06", &[MP4]) + &ad("", "00:00:15", &[MP4])));
    let rows = json!([
        [{"maxduration": 15}, "bid"], [{"maxduration": 10}, "duration"], [{"minduration": 10}, "duration"],
        [{"rqddurs": [15]}, "duration"],
    ]);
    expect_video(&choice, rows);

    let mixed = video(&(ad("sequence='1'", "00:00:15", &[MP4]) + &ad("sequence='2'", "00:00:15", &["type='a/b'"])));
    expect_video(&mixed, json!([[{}, "mime"], [{"mimes": ["video/mp4", "a/b"]}, "bid"]]));
}

#[test]
fn markup_that_needs_a_framework_bids_only_where_it_is_offered_and_says_so() {
    let player = json!({"mimes": ["video/mp4", "application/javascript"], "api": [2]});
    let mut vpaid = video(&ad("", "00:00:15", &[VPAID]));
    let rows = json!([[{}, "bid"], [{"api": [7]}, "api"], [{"mimes": "video/mp4"}, "mime"]]);
    expect(&vpaid, "video", player.clone(), rows.clone());
    assert_eq!(outcome(&vpaid, json!({"video": player})).unwrap()["apis"], json!([2]));
    vpaid["video"]["mimes"] = json!(["video/mp4"]);
    expect(&vpaid, "video", player.clone(), rows);

    let with_fallback = video(&ad("", "00:00:15", &[VPAID, MP4]));
    let rows = json!([[{"api": [7]}, "bid"], [{"api": [7], "mimes": "application/javascript"}, "api"]]);
    expect(&with_fallback, "video", player, rows);

    let size = json!({"w": 320, "h": 50});
    let mraid = json!({"banner": size, "adm": "<script src=\"mraid.js?v=a/b\"></script>"});
    expect(&mraid, "banner", size, json!([[{}, "api"], [{"api": [3, 5]}, "bid"]]));
}

#[test]
fn facts_are_read_however_the_xml_spells_them_and_only_where_they_are_the_ads() {
    let retired = format!("<!-- {} -->", ad("", "00:01:00", &["type='video/ogg'"]));
    let extension = "<Extensions><Linear skipoffset='5%'><Duration>00:02:00</Duration></Linear></Extensions>";
    let live = ad("", "\n<![CDATA[ 00:00:15.000 ]]>", &["type='Video/MP4; codecs=\"avc1\"' bitrate=' 800 '"]);
    let mut creative = video(&(retired + &live.replace("<Creatives>", &format!("{extension}<Creatives>"))));
    creative["adm"] = format!("\u{feff}\n<?xml version='1.0'?>{}", creative["adm"].as_str().unwrap()).into();
    let rows = json!([
        [{"rqddurs": [15], "protocols": [15], "maxbitrate": 800, "skip": 0}, "bid"], [{"mimes": "video/ogg"}, "mime"],
    ]);
    expect_video(&creative, rows);
    let adm = &outcome(&creative, json!({"video": {"mimes": "video/mp4"}})).unwrap()["adm"];
    assert!(adm.as_str().unwrap().starts_with("<?xml"), "{adm}");

    let wrapper = json!({"video": {"mimes": "video/mp4"}, "adm": "<VAST version='4.3'><Ad><Wrapper/></Ad></VAST>"});
    expect_video(&wrapper, json!([[{"protocols": [16]}, "bid"], [{"protocols": [15]}, "protocol"]]));
    let overlay = "<NonLinear><StaticResource creativeType='image/png'>https://a.example/</StaticResource></NonLinear>";
    let overlay = video(&format!("<Ad><InLine>{overlay}</InLine></Ad>"));
    expect(&overlay, "video", json!({"mimes": "image/png"}), json!([[{}, "bid"], [{"linearity": 1}, "playback"]]));
}

#[test]
fn xml_nested_without_end_does_not_exhaust_the_stack() {
    let creative = json!({"video": {"mimes": "video/mp4"}, "adm": format!("<VAST>{}", "<a>".repeat(80_000))});
    expect_video(&creative, json!([[{"maxduration": 30}, "duration"]]));
}

#[test]
fn only_what_is_loaded_over_plain_http_keeps_a_creative_off_secure_pages() {
    let is_secure = |creative: Value, slot: &Value| {
        let outcome = outcome(&creative, slot.clone());
        assert!(outcome.is_ok() || outcome == Err("insecure"), "{creative}: {outcome:?}");
        outcome.is_ok()
    };
    let slot = json!({"secure": 1, "banner": {"w": 1, "h": 1}});
    for (html, expected) in [
        ("<a href='http://a.example/'><img src='https://a.example/a.png' alt='http://a.example'></a>", true),
        ("<A title='>' HREF=http://a.example/>See http://a.example</A><!-- <img src=http://a.example> -->", true),
        ("<img src='https://t.example/?to=http://a.example/&from=http://b.example'>", true),
        ("<script>var clickTag = 'http://a.example/'; window.open(\"http://a.example/\")</script>", true),
        ("<b onmousedown=\"location.href='http://a.example/'\">", true),
        ("<svg xmlns='http://www.w3.org/2000/svg'/>", true),
        ("<a href='https://a.example/'><img src='http://a.example/a.png'></a>", false),
        ("<link href='http://a.example/a.css'>", false),
        ("<a style='background:url(http://a.example/a.png)'>", false),
        ("<img srcset='https://a.example/1.png 1x, http://a.example/2.png 2x'>", false),
        ("<script>new Image().src = 'http:\\/\\/a.example/'</script>", false),
    ] {
        assert_eq!(is_secure(json!({"banner": {"w": 1, "h": 1}, "adm": html}), &slot), expected, "{html}");
    }

    let slot = json!({"secure": 1, "video": {"mimes": "video/mp4"}});
    for (name, expected) in [
        ("ClickThrough", true),
        ("AdTitle", true),
        ("Mezzanine", true),
        ("ClickTracking", false),
        ("Impression", false),
    ] {
        let element = format!("<{name}><![CDATA[ http://a.example/ ]]></{name}></InLine>");
        let creative = video(&ad("", "00:00:15", &[MP4]).replace("</InLine>", &element));
        assert_eq!(is_secure(creative, &slot), expected, "{name}");
    }

    let slot = json!({"secure": 1, "native": {"request": {"assets": [{"id": 1, "title": {}}]}}});
    for (key, expected) in [("privacy", true), ("trackers", false), ("clicktrackers", false), ("icon", false)] {
        let native = json!({"title": "T", "link": "http://a.example/", key: "http://a.example/"});
        assert_eq!(is_secure(json!({"native": native}), &slot), expected, "{key}");
    }
}

#[test]
fn a_native_reply_carries_click_trackers_and_the_privacy_link_where_that_can_be_shown() {
    let link =
        json!({"url": "shoes://open", "fallback": "https://a.example/", "clicktrackers": ["https://t.example/"]});
    let creative = json!({"native": {"title": "T", "link": link, "privacy": "https://a.example/privacy"}});
    for (supported, privacy) in [(1, json!("https://a.example/privacy")), (0, json!(null))] {
        let slot = json!({"native": {"request": {"privacy": supported, "assets": [{"id": 1, "title": {}}]}}});
        let reply: Value = serde_json::from_str(outcome(&creative, slot).unwrap()["adm"].as_str().unwrap()).unwrap();
        assert_eq!([&reply["link"], &reply["privacy"]], [&link, &privacy]);
    }
}

#[test]
fn videos_that_one_ad_plays_in_turn_add_up_and_a_sequence_takes_no_place_in_a_pod() {
    let one = ad("", "00:00:15", &[MP4]);
    let creative = &one[one.find("<Creative>").unwrap()..one.find("</Creatives>").unwrap()];
    let numbered = |number: u32| creative.replace("<Creative>", &format!("<Creative sequence='{number}'>"));
    let in_turn = video(&one.replace(creative, &(numbered(1) + &numbered(2))));
    let rows = json!([[{"maxduration": 20}, "duration"], [{"rqddurs": [30]}, "bid"], [{"poddur": 60}, "pod"]]);
    expect_video(&in_turn, rows);
    let alternatives = video(&one.replace(creative, &creative.repeat(2)));
    expect_video(&alternatives, json!([[{"rqddurs": [15], "poddur": 60}, "bid"]]));
}

#[test]
fn an_ad_that_requires_its_companion_bids_only_where_one_is_offered() {
    for (required, alone) in [("all", "playback"), ("any", "playback"), ("none", "bid")] {
        let companions = format!("<CompanionAds required='{required}'><Companion/></CompanionAds></Creatives>");
        let creative = video(&ad("", "00:00:15", &[MP4]).replace("</Creatives>", &companions));
        let rows = json!([[{}, alone], [{"companionad": []}, alone], [{"companionad": [{"w": 300, "h": 250}]}, "bid"]]);
        expect_video(&creative, rows);
    }
}

#[test]
fn what_encoders_really_write_costs_no_bid() {
    let mut creative = video(&ad("", "00:00:15", &["type='video/mp4' width='854' height='480'"]));
    creative["adm"] = format!("<!DOCTYPE VAST>{}", creative["adm"].as_str().unwrap()).into();
    let rows = json!([[{"linearity": 0}, "bid"], [{"boxingallowed": 0, "w": 1920, "h": 1080}, "bid"]]);
    expect_video(&creative, rows);
}
