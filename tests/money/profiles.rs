//! Real exchanges' ways, from the bid to the ledger: presets, encrypted prices, feedback, pods and multipliers.

use std::process::Output;

use serde_json::{Value, json};

use crate::support::{Bidloop, bidloop, http, wait_for, wait_until};
use crate::{Trading, budget_for, campaign, file_with, request, serve, serve_file};

const STARTER_FILE: &str = include_str!("../../src/app/starter/campaigns.json");
const PRESETS: [&str; 9] = ["openrtb", "google", "openx", "index", "applovin", "unity", "bidswitch", "xandr", "prebid"];
/// Google's published examples: a pair of keys, and the price 1900.
const KEYS: &str = "skU7Ax_NL5pPAFyKdkfZjZz2-VhIN8bjj1rVFOaJ_5o=:arO23ykdNqUQ5LEoQ0FVmPkBd7xB5CO89PDZlSjpFxo=";
const ENCRYPTED: &str = "YWJjMTIzZGVmNDU2Z2hpN7fhCuPemCAWJRxOgA";

fn spot(id: &str, cpm: f64, changes: Value) -> Value {
    let adm =
        r#"<VAST version="3.0"><Ad><InLine><Impression>{{bill_url}}</Impression><Creatives/></InLine></Ad></VAST>"#;
    let creative = json!({"id": id, "video": {"mimes": ["video/mp4"], "duration": 15}, "adm": adm});
    let spot = json!({"adomain": [format!("{id}.example")], "cat": ["IAB1"], "creatives": [creative]});
    campaign(id, cpm, crate::merged(spot, changes))
}

fn break_of(seconds: u32) -> Value {
    request(json!({"imp": [{"id": "1", "video": {"mimes": ["video/mp4"], "poddur": seconds}}]}))
}

/// The flags that name an exchange, for `serve` and `simulate` alike.
fn flags_of(name: &str) -> Vec<String> {
    let mut flags = vec![format!("--bid-key={name}=key-of-{name}")];
    if ["google", "openx"].contains(&name) {
        flags.push(format!("--price-key={name}={KEYS}"));
    }
    flags
}

/// The starter's campaigns and one more advertiser for pods, with an exchange for each preset.
fn serve_every_preset() -> Bidloop {
    let mut file: Value = serde_json::from_str(STARTER_FILE).unwrap();
    file["exchanges"] = PRESETS.iter().map(|name| (*name, json!({"preset": name}))).collect();
    file["campaigns"].as_array_mut().unwrap().push(spot("tea", 7.654321, json!({})));
    let flags = PRESETS.map(flags_of).concat();
    serve_file(&file.to_string(), &Vec::from_iter(flags.iter().map(String::as_str)))
}

fn simulate(server: &Bidloop, exchange: &str, preset: &str) -> (Output, Value) {
    let mut command = bidloop(server.folder.path());
    command.arg("simulate").args([format!("--listen={}", server.public), format!("--private={}", server.private)]);
    command.args(flags_of(exchange)).args(["--preset", preset, "--json", "--requests=200", "--rate=5000"]);
    let output = command.args(["--win-rate=0.6", "--repeat-notices=0.2"]).output().unwrap();
    let report = serde_json::from_slice(&output.stdout).unwrap_or_else(|_| panic!("{preset}: {output:?}"));
    (output, report)
}

fn bill(server: &Bidloop, bid: &Value, fill: impl Fn(&str) -> String) {
    let url = bid["burl"].as_str().unwrap();
    assert_eq!(http::get(server.public, &fill(&url[url.find("/bill").unwrap()..])).status, 204);
}

fn export(server: &Bidloop) -> String {
    String::from_utf8(bidloop(server.folder.path()).arg("export").output().unwrap().stdout).unwrap()
}

#[test]
fn every_preset_keeps_its_exchanges_rules_and_the_ledger_equals_the_invoice() {
    let server = serve_every_preset();
    for preset in PRESETS {
        let (output, report) = simulate(&server, preset, preset);
        assert!(output.status.success(), "{preset}: {report:#}\n{}", String::from_utf8_lossy(&output.stderr));
        assert_eq!(report["rejected"], json!({}));
        let [invoice, ledger] = ["exchange", "server"].map(|side| report[side]["spent_micros"].as_i64().unwrap());
        assert!(invoice.abs_diff(ledger) <= 3, "each campaign's figure is rounded to a micro: {report:#}");
        for campaign in ["shoes", "coffee", "tea"] {
            assert!(report["campaigns"][campaign]["server"]["wins"].as_i64() > Some(0), "{preset}: {report:#}");
        }
    }
    assert!(server.metric(r#"bidloop_notices_total{kind="loss",outcome="forged"}"#) == 0.0);
}

#[test]
fn simulate_rejects_the_bids_of_a_profile_that_is_not_its_exchanges() {
    let server = serve_every_preset();
    for (exchange, preset, rule) in [
        ("openx", "google", "burl has %%WINNING_PRICE%%"),
        ("google", "openx", "a tracker in adm has ${AUCTION_PRICE:OXCRYPT}"),
        ("openrtb", "index", "native markup is inside a native wrapper"),
        ("openrtb", "unity", "a banner or a video has ext.crtype"),
        ("openrtb", "bidswitch", "the response has ext.protocol"),
        ("openrtb", "xandr", "lurl has no price macro"),
        ("openrtb", "prebid", "a tracker in adm has ${AUCTION_PRICE}, since no notice is sent"),
    ] {
        let (output, report) = simulate(&server, exchange, preset);
        assert!(!output.status.success() && report["rejected"][rule].as_u64() > Some(0), "{preset}: {report:#}");
    }
}

#[test]
fn a_request_is_explained_under_the_profile_of_the_exchange_that_is_named() {
    let file = json!({"exchanges": {"bsw": {"preset": "bidswitch"}}, "campaigns": [campaign("c", 2.5, json!({}))]});
    let server = serve_file(&file.to_string(), &["--bid-key=bsw=0123456789abcdef,other=fedcba9876543210"]);
    let reason =
        |name| server.call("bidder/explain", json!([request(json!({})), {}, name]))["campaigns"][0]["reason"].take();
    assert_eq!([reason("bsw"), reason("other")], [json!("exchange_rule"), Value::Null]);
    let mistyped =
        http::post(server.private, "/bidder/explain.json", json!([request(json!({})), {}, "bws"]).to_string());
    assert!(mistyped.status == 400 && mistyped.text().contains("bsw"), "{}", mistyped.text());
}

#[test]
fn an_encrypted_price_is_charged_and_a_forged_one_is_charged_as_the_bid_marked_and_counted() {
    let file = file_with(json!({"preset": "google"}), &[campaign("c", 2.5, json!({}))]);
    let server = serve_file(&file, &[&format!("--price-key=default={KEYS}")]);
    let pay = |price: &str| {
        bill(&server, &server.bid(json!({})).unwrap(), |url| url.replace("%%WINNING_PRICE%%", price));
        server.figure("c", "spent_micros")
    };
    assert_eq!(pay(ENCRYPTED), 1900);
    assert_eq!(pay(&ENCRYPTED.replace("CAW", "CAA")), 1900 + 2500);
    assert_eq!(pay("1"), 1900 + 2 * 2500);
    assert_eq!(pay("%%WINNING_PRICE%%"), 1900 + 3 * 2500);
    assert_eq!(server.metric(r#"bidloop_unreadable_prices_total{cause="bad_signature"}"#), 2.0);
    assert_eq!(export(&server).matches("bad_signature").count(), 2);
    wait_until("the log to name the cure", || server.process.log().contains("check the exchange's --price-key"));
    assert!(!server.process.log().contains(&KEYS[..20]));
}

#[test]
fn a_wrong_unit_shows_at_the_first_notice_and_never_undercharges() {
    let file = file_with(json!({"preset": "google", "price": {"unit": "cpm"}}), &[campaign("c", 2.5, json!({}))]);
    let server = serve_file(&file, &[&format!("--price-key=default={KEYS}")]);
    bill(&server, &server.bid(json!({})).unwrap(), |url| url.replace("%%WINNING_PRICE%%", ENCRYPTED));
    assert_eq!(server.figure("c", "spent_micros"), 2500);
    assert_eq!(server.metric(r#"bidloop_unreadable_prices_total{cause="wrong_unit"}"#), 1.0);
    wait_until("the log to name the unit", || server.process.log().contains("a thousand times off"));
}

#[test]
fn a_missing_price_key_or_an_unused_profile_is_named_at_start_and_a_malformed_key_is_never_quoted() {
    let file = json!({"exchanges": {"adx": {"preset": "google"}, "adz": {}}, "campaigns": []}).to_string();
    let server = Bidloop::start(&[("campaigns.json", &file)], &["--bid-key=adx=0123456789abcdef"]);
    let says = |phrase| server.process.log().contains(phrase);
    wait_until("both warnings", || says("each win at adx will be charged as its bid") && says("is called adz"));
    for flag in [format!("--price-key={KEYS}"), format!("--price-key=default={}", &KEYS[..60])] {
        let refusal = crate::support::refusal_to_serve(&[], &[&flag]);
        assert!(refusal.contains("ENCRYPTION:INTEGRITY") && !refusal.contains(&KEYS[..20]), "{refusal}");
    }
}

#[test]
fn feedback_of_a_loss_frees_its_bids_money_once_and_a_win_or_a_forgery_frees_none() {
    let server = serve_file(&file_with(json!({"preset": "google", "losses": "final"}), &[budget_for(3)]), &[]);
    let bids = server.all_bids();
    let tokens = Vec::from_iter(bids.iter().map(|bid| &bid["ext"]["event_notification_token"]));
    let forged = json!({"payload": bids[2]["id"]});
    let entry = |status: u32, token: &Value| json!({"creative_status_code": status, "event_notification_token": token});
    let feedback = [entry(1, tokens[0]), entry(79, tokens[1]), entry(79, tokens[1]), entry(79, &forged)];
    let unfit = json!([{"id": "1", "banner": {"w": 1, "h": 1}}]);
    assert_eq!(server.bid(json!({"imp": unfit, "ext": {"bid_feedback": feedback}})), None);

    wait_for("the lost bid's money", || server.bid(json!({})));
    assert_eq!((bids.len(), server.all_bids().len(), server.figure("c", "spent_micros")), (3, 0, 0));
    assert_eq!(server.metric(r#"bidloop_losses_total{reason="102"}"#), 2.0);
    assert_eq!(server.metric(r#"bidloop_notices_total{kind="loss",outcome="forged"}"#), 1.0);
}

#[test]
fn each_bid_in_a_pod_has_its_own_money_and_a_campaign_without_any_leaves_its_place_to_the_next() {
    let one_bid = json!({"budget": {"total": 0.009}});
    let server = serve(&[spot("a", 9.0, one_bid), spot("b", 8.0, json!({})), spot("c", 7.0, json!({}))], &[]);
    let campaigns = |bids: &[Value]| String::from_iter(bids.iter().map(|bid| bid["cid"].as_str().unwrap()));
    let explained = server.call("bidder/explain", json!([break_of(30)]));
    assert_eq!(Vec::from_iter(explained["bids"].as_array().unwrap().iter().map(|bid| &bid["campaign"])), ["a", "b"]);
    let first = server.bids(&break_of(30));
    assert_eq!([campaigns(&first), campaigns(&server.bids(&break_of(30)))], ["ab", "bc"]);
    for bid in &first {
        assert_eq!(server.notify(bid, "burl", "6"), 204);
    }
    assert_eq!(["a", "b", "c"].map(|id| server.figure(id, "spent_micros")), [6000, 6000, 0]);
}

#[test]
fn a_multiplied_impression_sets_its_whole_multiple_aside_and_is_charged_for_what_was_won() {
    let server = serve(&[budget_for(25)], &[]);
    let screen = json!({"imp": [{"id": "1", "banner": {"w": 300, "h": 250}, "qty": {"multiplier": 10}}]});
    let bids = Vec::from_iter(std::iter::from_fn(|| server.bid(screen.clone())));
    assert_eq!(bids.len(), 2);
    for (bid, won) in bids.iter().zip(["7.5", "99"]) {
        bill(&server, bid, |url| url.replace("${AUCTION_PRICE}", "2").replace("${AUCTION_MULTIPLIER}", won));
    }
    assert_eq!(server.figure("c", "spent_micros"), 15_000 + 20_000);
}

#[test]
fn vast_by_url_charges_nothing_and_its_token_cannot_report_a_bill() {
    let server = serve_file(&file_with(json!({"preset": "bidswitch"}), &[spot("a", 9.0, json!({}))]), &[]);
    let bid = &server.bids(&break_of(30))[0];
    let token = |url: &str| bid[url].as_str().unwrap().split(['=', '&']).nth(1).unwrap();
    let vast = http::get(server.public, &format!("/vast?t={}", token("nurl")));
    assert!(vast.status == 200 && vast.text().starts_with("<VAST version=\"3.0\">") && bid["adm"].is_null());
    assert!(vast.text().contains("/bill?t=") && !vast.text().contains(token("burl")), "{}", vast.text());
    assert_eq!(http::get(server.public, &format!("/bill?t={}&price=0", token("nurl"))).status, 403);
    assert_eq!(http::get(server.public, "/vast?t=AAAA").status, 403);
    assert_eq!(server.figure("a", "wins"), 0);
}

/// Calls `path` with the token that stands in the bid's ad, as anybody who sees the ad can.
fn call_from_ad(server: &Bidloop, bid: &Value, path: &str, query: &str) -> u16 {
    let (_, rest) = bid["adm"].as_str().unwrap().split_once("/bill?t=").unwrap();
    http::get(server.public, &format!("{path}?t={}&{query}", rest.split('&').next().unwrap())).status
}

#[test]
fn whoever_sees_an_ad_cannot_lower_what_the_exchange_says_that_it_cost() {
    let profile = json!({"notices": ["nurl", "burl", "lurl", "markup"], "losses": "final"});
    let server = serve_file(&file_with(profile, &[campaign("c", 2.5, json!({}))]), &[]);
    let cost_after = |calls: &[(&str, &str)]| {
        let (bid, before) = (server.bid(json!({})).unwrap(), server.figure("c", "spent_micros"));
        for &(url, price) in calls {
            let status = match url {
                "ad" => call_from_ad(&server, &bid, "/bill", &format!("price={price}")),
                _ => server.notify(&bid, url, price),
            };
            assert_eq!(status, 204);
        }
        assert_eq!(["/win", "/loss"].map(|path| call_from_ad(&server, &bid, path, "price=0&reason=102")), [403; 2]);
        server.figure("c", "spent_micros") - before
    };
    assert_eq!(cost_after(&[("ad", "1.5")]), 1500);
    for url in ["nurl", "burl", "ad"] {
        assert_eq!(cost_after(&[("ad", "0"), (url, "2")]), 2000, "{url}");
        assert_eq!(cost_after(&[(url, "2"), ("ad", "0")]), 2000, "{url}");
    }
    assert_eq!(cost_after(&[("nurl", ""), ("ad", "0")]), 2500);
    assert_eq!(cost_after(&[("ad", "2.4"), ("burl", "2")]), 2000);
}

#[test]
fn under_prebid_every_url_reaches_the_browser_so_the_bid_is_charged_whatever_they_say() {
    let server = serve_file(&file_with(json!({"preset": "prebid"}), &[campaign("c", 2.5, json!({}))]), &[]);
    let bids = [(); 3].map(|()| server.bid(json!({})).unwrap());
    assert_eq!(call_from_ad(&server, &bids[0], "/bill", "price=0.01"), 204);
    assert_eq!([server.notify(&bids[1], "nurl", "0.01"), server.notify(&bids[2], "burl", "0")], [204; 2]);
    assert_eq!(server.figure("c", "spent_micros"), 3 * 2500);
}
