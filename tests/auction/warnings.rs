//! What loads but cannot work is told, with its place.

use serde_json::{Value, json};

use crate::fixtures::*;

fn warnings(file: &Value) -> Vec<String> {
    book(file).warnings().iter().map(ToString::to_string).collect()
}

#[test]
fn the_starter_file_has_no_warnings() {
    assert_eq!(warnings(&serde_json::from_str(STARTER_FILE).unwrap()), [""; 0]);
}

#[test]
fn each_doubtful_value_gets_one_warning_that_names_its_key() {
    let twin = with(campaign(json!({}))["creatives"][0].clone(), json!({"id": "b"}));
    let video = |stated: Value, adm: &str| json!({"creatives.0": {"id": "a", "video": stated, "adm": adm}});
    let whole = "<VAST version='3.0'><Ad><InLine><Linear><Duration>00:00:30</Duration>\
                 <MediaFile type='video/mp4' bitrate='9'/></Linear></InLine></Ad></VAST>";
    let stated = json!({"mimes": "video/mp4", "duration": 30, "protocol": 3, "bitrate": 9});
    let rows = json!([
        [{"creatives.0.adm": "<img src='//a.example/?{{cachebuster}}'>"}, "creatives[0].adm: {{cachebuster}} is sent as"],
        [{"creatives.0.adm": "<a href='{{click_url}}'>"}, "add a \"landing\""],
        [{"creatives.0.adm": "<a href='{{clickurl}}'>"}, "did you mean {{click_url}}?"],
        [{"creatives.0.landing": "https://a.example/"}, "landing: nothing leads here"],
        [{"creatives.1": twin}, "creatives[1]: \"a\" comes first"],
        [{"target": {"domain": "a.example", "bundle": "com.a"}}, "target.bundle: a request would have to match"],
        [{"target.domain": "allow.csv"}, "target.domain: this is read as one value"],
        [{"exclude.domain": "a.example/sport"}, "the whole domain is excluded"],
        [{"target.os": ["ios", "andriod"]}, "target.os[1]: few requests will name this system; did you mean \"android\""],
        [{"target.region": "Texas"}, "ISO 3166-2"],
        [{"target.country": ["US", "CA"], "exclude.country": "USA"}, "exclude.country: this value is in \"target\" too"],
        [{"budget.daily": 11}, "budget.daily: this is above \"total\""],
        [{"start": "2027-01-04", "end": "2027-01-06T00:00:00", "target.weekday": "sun"}, "never bids"],
        [video(stated, &whole[..100]), "adm: the VAST cannot be read as XML"],
        [video(json!({}), &whole.replace("00:00:30", "half a minute")), "video: the VAST gives no duration"],
        [video(json!({}), &whole.replace("00:00:30", "00:00:30.03")), "add \"duration\": 30"],
        [video(json!({}), &whole.replace("3.0", "9")), "gives no protocol"],
        [video(json!({}), &whole.replace("bitrate='9'", "")), "gives no bitrate"],
        [video(json!({"duration": 15}), whole), "video.duration: the VAST plays for 30 seconds"],
        [video(json!({"mimes": "video/webm"}), whole), "no file of type video/webm"],
    ]);
    for row in rows.as_array().unwrap() {
        let told = warnings(&file(row[0].clone()));
        let expected = row[1].as_str().unwrap();
        assert!(
            matches!(&told[..], [one] if one.contains(expected) && one.contains("\"shoes\"")),
            "{expected}: {told:?}"
        );
    }
    let told = warnings(&with(file(json!({})), json!({"currency": "UDS"})));
    assert!(told[0].contains("currency: UDS is not an ISO 4217 currency"), "{told:?}");
    let profile = json!({"exchanges.x.sync_url": "https://x.example/?u={{uid}}&c={{gdpr_consnt}}"});
    assert!(warnings(&with(file(json!({})), profile))[0].contains("did you mean {{gdpr_consent}}?"));
    assert!(!warnings(&file(video(json!({}), &whole[..120]))).is_empty());
}

#[test]
fn ordinary_campaigns_get_no_warning() {
    let twin = |changes| with(with(campaign(json!({}))["creatives"][0].clone(), json!({"id": "b"})), changes);
    for changes in [
        json!({"creatives.0.weight": 1, "creatives.1": twin(json!({"weight": 2}))}),
        json!({"creatives.0.attr": [9], "creatives.1": twin(json!({}))}),
        json!({"creatives.0.adm": "<a href='{{click_url}}'>", "creatives.0.landing": "https://a.example/{{click_id}}"}),
        json!({"creatives.0.adm": "<script>if (a) {{ b(); }}</script>"}),
        json!({"target": {"domain": "a.example", "hour": "9-17", "os": "tvos"}, "exclude": {"domain": "m.a.example", "hour": 12}}),
        json!({"name": "Été", "advertiser": "Acme", "note": "Until\nthe sale", "dsa": {"behalf": "Acme", "paid": "Acme"}}),
    ] {
        assert_eq!(warnings(&file(changes)), [""; 0]);
    }
}
