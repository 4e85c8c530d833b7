//! Banners, video, audio and native ads.

use bidloop::bidder::auction::Auction;
use bidloop::bidder::openrtb::Request;
use serde_json::{Value, json};

use crate::fixtures::*;

#[test]
fn a_banner_bids_only_where_its_size_type_and_markup_are_permitted() {
    let (campaign, request) = (campaign(json!({})), request(json!({})));
    let sizes = json!([
        [{}, {"imp.0.banner.w": 320}, "size"],
        [{}, {"imp.0.banner.format": [{"w": 728, "h": 90}]}, "size"],
        [{}, {"imp.0.banner": {"format": [{"w": 728, "h": 90}, {"w": 300, "h": 250}]}}, "bid"],
        [{}, {"imp.0.banner.format": [{"wratio": 6, "hratio": 5, "wmin": 301}]}, "size"],
        [{}, {"imp.0.banner": {}}, "invalid_format"],
        [{}, {"imp.0.banner": {"w": 0, "h": 0}, "imp.0.instl": 1}, "size"],
        [{}, {"imp.0.banner": {}, "imp.0.instl": 1, "device.w": 320, "device.h": 480}, "bid"],
        [{}, {"imp.0.banner": {}, "imp.0.instl": 1, "device.w": 320, "device.h": 480, "device.pxratio": 2}, "size"],
        [{}, {"imp.0.banner": null, "imp.0.video.mimes": ["video/mp4"]}, "format"],
    ]);
    expect_outcomes(&campaign, &request, sizes);
    let contents = json!([
        [{}, {"imp.0.banner.mimes": ["image/gif"]}, "mime"],
        [{"creatives.0.banner.mimes": "image/jpeg"}, {"imp.0.banner.mimes": ["image/JPG"]}, "bid"],
        [{"creatives.0.adm": "<SCRIPT src=//a.example/></SCRIPT>"}, {"imp.0.banner.btype": [3]}, "banner_type"],
        [{}, {"imp.0.banner.btype": [1, 3, 4]}, "bid"],
        [{"creatives.0.attr": [2, 9]}, {"imp.0.banner.battr": [9]}, "blocked_attribute"],
        [{"creatives.0.attr": [14002]}, {"imp.0.banner.battr": [14002]}, "blocked_attribute"],
        [{"creatives.0.api": [5]}, {}, "api"],
        [{"creatives.0.api": [5]}, {"imp.0.banner.api": [3, 5]}, "bid"],
        [{"creatives.0.adm": "<img src=HTTP://a.example/>"}, {"imp.0.secure": 1}, "insecure"],
        [{"creatives.0.adm": "<img src=http://a.example/>"}, {}, "bid"],
    ]);
    expect_outcomes(&campaign, &request, contents);
}

#[test]
fn a_banner_that_fits_by_its_shape_states_the_ratio() {
    let bid =
        bid(&file(json!({})), &request(json!({"imp.0.banner.format": [{"wratio": 6, "hratio": 5, "wmin": 300}]})));
    assert_eq!([&bid["wratio"], &bid["hratio"]], [6, 5]);
}

fn stream(kind: &str) -> (Value, Value) {
    let ad = json!({"mimes": ["video/webm", "video/mp4"], "duration": 15, "protocol": 3, "bitrate": 800});
    let ad = if kind == "video" { with(ad, json!({"w": 640, "h": 360})) } else { ad };
    let creative = json!({"id": "v", kind: ad, "adm": "<VAST xmlns=\"http://www.iab.com/VAST\"/>"});
    let imp = json!({"id": "1", "secure": 1, kind: {"mimes": ["video/mp4"]}});
    (campaign(json!({"creatives.0": creative})), request(json!({"imp.0": imp})))
}

#[test]
fn video_and_audio_keep_the_players_limits() {
    let limits = json!([
        [{"minduration": 15, "maxduration": 15, "protocols": [3], "minbitrate": 800, "maxbitrate": 800}, "bid"],
        [{"mimes": ["video/x-flv"]}, "mime"], [{"mimes": []}, "invalid_format"],
        [{"minduration": 16}, "duration"], [{"maxduration": 14}, "duration"],
        [{"rqddurs": [10, 20]}, "duration"], [{"rqddurs": [15], "maxduration": 5}, "bid"],
        [{"protocols": [2, 6]}, "protocol"], [{"protocols": [2], "protocol": 3}, "bid"],
        [{"minbitrate": 801}, "bitrate"], [{"maxbitrate": 799}, "bitrate"], [{"delivery": [1]}, "playback"],
        [{"podid": "break-1"}, "bid"], [{"mincpmpersec": 0.01}, "bid"],
        [{"durfloors": [{"mindur": 1, "bidfloor": 5}]}, "floor"],
    ]);
    for (kind, row) in limits.as_array().unwrap().iter().flat_map(|row| [("video", row), ("audio", row)]) {
        let ((campaign, request), slot) = (stream(kind), with(json!({"mimes": ["video/mp4"]}), row[0].clone()));
        expect_outcomes(&campaign, &request, json!([[{}, {format!("imp.0.{kind}"): slot}, row[1]]]));
    }
    let ((campaign, request), skippable) =
        (stream("video"), json!({"creatives.0.adm": "<VAST><Linear skipoffset=\"5%\"/>"}));
    let rows = json!([
        [{}, {"imp.0.video.linearity": 2}, "playback"],
        [{}, {"imp.0.video.boxingallowed": 0, "imp.0.video.w": 640, "imp.0.video.h": 480}, "playback"],
        [{}, {"imp.0.video.boxingallowed": 0, "imp.0.video.w": 1280, "imp.0.video.h": 720}, "bid"],
        [skippable, {"imp.0.video.skip": true}, "bid"],
        [skippable, {"imp.0.video.skip": 0}, "playback"],
        [skippable, {"imp.0.video.battr": [16]}, "blocked_attribute"],
        [{"deals": "d", "deals_only": true}, {"imp.0.pmp.deals": [{"id": "d"}]}, "bid"],
    ]);
    expect_outcomes(&campaign, &request, rows);
}

pub fn native_campaign() -> Value {
    let native = json!({
        "title": ["A \"long\" title", "Käse"], "link": "https://a.example/?b={{bid_id}}", "data": {"rating": 4.5},
        "images": [{"type": "main", "url": "https://a.example/1.png", "w": 600, "h": 300, "mime": "image/png"}],
        "trackers": ["{{bill_url}}"],
    });
    campaign(json!({"creatives.0": {"id": "n", "native": native}}))
}

fn native_request(inner: &Value) -> Value {
    request(json!({"imp.0": {"id": "1", "native": {"request": inner.to_string()}}}))
}

#[test]
fn a_native_ad_bids_only_if_it_fills_every_required_asset() {
    let assets = json!([
        [{"title": {"len": 4}}, "bid"], [{"title": {"len": 3}}, "native_assets"],
        [{"data": {"type": 3}}, "bid"], [{"data": {"type": 2}}, "native_assets"],
        [{"img": {"type": 3, "w": 600, "h": 300}}, "bid"], [{"img": {"w": 300, "h": 150}}, "native_assets"],
        [{"img": {"w": 300, "wmin": 300, "hmin": 300}}, "bid"], [{"img": {"wmin": 601}}, "native_assets"],
        [{"img": {"type": 1}}, "native_assets"], [{"img": {"mimes": ["image/gif"]}}, "native_assets"],
        [{"video": {"mimes": ["video/mp4"]}}, "native_assets"], [{"title": {"len": "short"}}, "native_assets"],
    ]);
    for row in assets.as_array().unwrap() {
        let assets = [json!({"id": 1, "title": {}}), with(row[0].clone(), json!({"id": 2, "required": 1}))];
        expect_outcomes(&native_campaign(), &native_request(&json!({"assets": assets})), json!([[{}, {}, row[1]]]));
    }
    let scripts_only = json!({"assets": [{"id": 1, "title": {}}], "eventtrackers": [{"event": 1, "methods": [2]}]});
    let rows = json!([[{}, {}, "native_assets"], [{}, {"imp.0.native.request": "not JSON"}, "invalid_format"]]);
    expect_outcomes(&native_campaign(), &native_request(&scripts_only), rows);
}

#[test]
fn a_native_reply_reuses_the_assets_ids_in_the_form_of_the_requests_version() {
    let reply = |request: Value| -> Value {
        serde_json::from_str(bid(&file_of([native_campaign()]), &request)["adm"].as_str().unwrap()).unwrap()
    };
    let asked =
        json!({"assets": [{"id": 7, "title": {"len": 90}}, {"id": 8, "data": {"type": 2}}, {"id": 0, "img": {}}]});
    let bill_url = "https://bidder.example/bill?t=SHOWN&price=${AUCTION_PRICE}";
    let filled = json!({
        "assets": [
            {"id": 7, "title": {"text": "A \"long\" title"}},
            {"id": 0, "img": {"url": "https://a.example/1.png", "w": 600, "h": 300}},
        ],
        "link": {"url": "https://a.example/?b=b0"},
        "imptrackers": [bill_url],
    });
    assert_eq!(reply(native_request(&asked)), filled);
    assert_eq!(reply(native_request(&json!({"native": asked}))), json!({"native": filled}));
    for slot in [json!({"request": asked}), json!({"request_native": asked}), asked.clone()] {
        assert_eq!(reply(request(json!({"imp.0": {"id": "1", "native": slot}}))), filled);
    }
    let events = reply(native_request(&with(asked, json!({"eventtrackers": [{"event": 1, "methods": [1, 2]}]}))));
    let tracker = json!({"event": 1, "method": 1, "url": bill_url});
    assert_eq!(events, with(filled, json!({"imptrackers": "REMOVE", "eventtrackers": [tracker]})));
}

#[test]
fn notices_are_expected_for_as_long_as_the_format_usually_takes_or_the_impression_says() {
    let delay = |campaign, request: Value| {
        let (book, body, notices) = (book(&file_of([campaign])), request.to_string(), notices());
        let request = Request::parse(body.as_bytes()).unwrap();
        Auction::new(&book, &request, &notices, NOW_MS).markets().flatten().next().unwrap().delay_seconds()
    };
    let banners = [json!({}), json!({"imp.0.exp": 90}), json!({"app": {}}), json!({"imp.0.instl": 1})];
    assert_eq!(banners.map(|changes| delay(campaign(json!({})), request(changes))), [60, 90, 300, 1800]);
    let in_app = with(native_request(&json!({"assets": [{"id": 1, "title": {}}]})), json!({"app": {}}));
    assert_eq!(delay(native_campaign(), in_app), 600);
    assert_eq!(delay(stream("video").0, with(stream("video").1, json!({"imp.0.ssai": 3}))), 3600);
}
