//! Real clients take the bids: Prebid.js and a VAST client, in Chromium. `make players` fetches and bundles them.

use serde_json::{Value, json};

use crate::PROJECT;
use crate::browser::Browser;
use crate::support::{Bidloop, wait_until};

const VAST: &str = r#"<VAST version="3.0"><Ad id="a"><InLine><AdSystem>test</AdSystem><AdTitle>Tea</AdTitle>
<Impression><![CDATA[/healthz?bid={{bid_id}}]]></Impression><Creatives><Creative><Linear><Duration>00:00:15</Duration>
<MediaFiles><MediaFile delivery="progressive" type="video/mp4" width="640" height="480">/tea.mp4</MediaFile></MediaFiles>
</Linear></Creative></Creatives></InLine></Ad></VAST>"#;

fn campaign(id: &str, cpm: f64, mut creative: Value) -> Value {
    creative["id"] = id.into();
    json!({"id": id, "adomain": ["tea.example"], "cpm": cpm, "budget": {"total": 100}, "creatives": [creative]})
}

#[test]
#[ignore = "needs packages from npm; run `make players`"]
fn prebid_js_shows_a_banner_and_a_native_ad_a_vast_client_plays_the_video_and_each_is_billed() {
    let file = json!({
        "exchanges": {"default": {"preset": "prebid", "seat": "bidloop"}},
        "campaigns": [
            campaign("banner", 2.5, json!({"banner": {"w": 300, "h": 250}, "adm": "<b>Tea & \"cake\"</b>"})),
            campaign("native", 3.5, json!({"native": {"title": "Thé à la menthe", "link": "https://tea.example/"}})),
            campaign("video", 8.5, json!({"video": {}, "adm": VAST})),
        ],
    });
    let server = Bidloop::start(&[("campaigns.json", &file.to_string())], &[]);
    server.wait_until_ready();
    let bundle = std::fs::read_to_string(format!("{PROJECT}/target/players/page.js")).expect("run `make players`");

    // The page is the bidder's own 404, so that the browser lets it post to `/bid`.
    let browser = Browser::open(server.public);
    browser.command("execute/sync", json!({"script": bundle, "args": []}));
    let expected = json!({
        "cpm": {"banner": 2.5, "native": 3.5, "video": 8.5},
        "banner": "Tea & \"cake\"",
        "native": "Thé à la menthe",
        "video": {"seconds": 15, "file": "video/mp4", "impressions": 2},
    });
    assert_eq!(browser.evaluate("showAds()"), expected, "{:?}", browser.errors());
    for (campaign, micros) in [("banner", 2500), ("native", 3500), ("video", 8500)] {
        let spend = || server.call("campaigns/spend", json!([campaign]));
        wait_until(&format!("the {campaign}'s bill"), || spend()["impressions"] == 1);
        assert_eq!(spend()["spent_micros"], micros);
    }
}
