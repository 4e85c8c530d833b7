//! What each notice charges, and what the ledger keeps of it.

use std::os::unix::fs::PermissionsExt;

use serde_json::{Value, json};

use crate::exchange::notice_path;
use crate::support::{Bidloop, bidloop, http, wait_until};
use crate::{Trading, campaign, request, serve};

fn one_campaign(flags: &[&str]) -> Bidloop {
    serve(&[campaign("c", 2.5, json!({}))], flags)
}

/// What a fresh bid is charged after these notices.
fn charge(server: &Bidloop, changes: Value, notices: &[(&str, &str)]) -> i64 {
    let (before, bid) = (server.figure("c", "spent_micros"), server.bid(changes).unwrap());
    notices.iter().for_each(|(url, price)| assert_eq!(server.notify(&bid, url, price), 204));
    server.figure("c", "spent_micros") - before
}

fn export(server: &Bidloop, flags: &[&str]) -> (Vec<String>, String) {
    let output = bidloop(server.folder.path()).arg("export").args(flags).output().unwrap();
    let lines = String::from_utf8(output.stdout).unwrap().split_terminator("\r\n").map(str::to_owned).collect();
    (lines, String::from_utf8(output.stderr).unwrap())
}

#[test]
fn a_bid_is_charged_once_at_its_clearing_price_whatever_the_order_of_its_notices() {
    let server = one_campaign(&[]);
    for (notices, micros) in [
        (&[("nurl", "2")][..], 2000),
        (&[("burl", "1.5")], 1500),
        (&[("nurl", "2"), ("nurl", "2"), ("nurl", "2.2")], 2000),
        (&[("nurl", "2"), ("burl", "1.5"), ("burl", "1.5"), ("nurl", "2")], 1500),
        (&[("burl", "1.5"), ("nurl", "2")], 1500),
        (&[("nurl", "1"), ("burl", "${AUCTION_PRICE}")], 1000),
        (&[("burl", "1"), ("nurl", "${AUCTION_PRICE}")], 1000),
        (&[("burl", "${AUCTION_PRICE}"), ("nurl", "1")], 1000),
        (&[("burl", "${AUCTION_PRICE}"), ("burl", "1"), ("burl", "2")], 1000),
        (&[("lurl", "3")], 0),
        (&[("lurl", ""), ("nurl", "2"), ("lurl", "")], 2000),
        (&[("nurl", "99")], 2500),
        (&[("nurl", "AUDIT"), ("burl", "AUDIT")], 0),
        (&[("burl", "AUDIT"), ("burl", "1")], 1000),
    ] {
        assert_eq!(charge(&server, json!({}), notices), micros, "{notices:?}");
    }
    assert_eq!(charge(&server, json!({"test": 1}), &[("nurl", "2"), ("burl", "2")]), 0);
    assert_eq!(charge(&server, json!({"cur": ["EUR"]}), &[("nurl", "1.6")]), 2000);
    let total = &server.call("campaigns/report", json!([]))["total"];
    let figures = ["bids", "wins", "impressions", "spent_micros", "billed_micros", "unbilled_micros", "estimated"];
    assert_eq!(figures.map(|name| total[name].as_i64().unwrap()), [15, 13, 8, 20_000, 9500, 10_500, 0]);
    assert_eq!([server.figure("c", "wins"), server.figure("c", "impressions")], [13, 8]);
    assert_eq!(server.metric(r#"bidloop_campaign_spent{campaign="c"}"#), 0.02);
    let ledger = rusqlite::Connection::open(server.folder.path().join("bidloop-data/events.db")).unwrap();
    assert_eq!(ledger.query_row("SELECT sum(spend_nanos) FROM notices", [], |row| row.get(0)), Ok(20_000_000));
}

#[test]
fn a_price_that_cannot_be_read_is_charged_as_the_bid_and_marked() {
    let server = one_campaign(&[]);
    let prices = [
        "",
        "${AUCTION_PRICE}",
        "%24%7BAUCTION_PRICE%7D",
        "WEp8wQAAAABnFd5EkB2k1wJeFcAj-Z_JVOeGzA",
        "-1",
        "NaN",
        "%00",
        "%ff",
        &"x".repeat(200),
    ];
    prices.iter().for_each(|price| assert_eq!(charge(&server, json!({}), &[("nurl", price)]), 2500, "{price}"));
    assert_eq!(server.call("campaigns/report", json!([]))["total"]["estimated"], prices.len());
    assert!(export(&server, &[]).0.iter().any(|line| line.contains(&format!(",{},", "x".repeat(128)))));
}

#[test]
fn fractions_of_a_micro_add_up_and_post_works_like_get() {
    let server = one_campaign(&[]);
    for _ in 0..10 {
        let bid = server.bid(json!({})).unwrap();
        assert_eq!(http::post(server.public, &notice_path(&bid["burl"], "1.0005"), "ignored").status, 204);
    }
    assert_eq!(server.figure("c", "spent_micros"), 10_005);
}

#[test]
fn charging_on_bills_leaves_a_win_held_but_unspent() {
    let server = serve(&[campaign("c", 2.5, json!({"budget": {"total": 0.0025}}))], &["--charge-on=bill"]);
    let bid = server.bid(json!({})).unwrap();
    server.notify(&bid, "nurl", "2");
    assert_eq!([server.figure("c", "spent_micros"), server.figure("c", "held_micros")], [0, 2500]);
    let total = &server.call("campaigns/report", json!([]))["total"];
    assert_eq!([&total["spent_micros"], &total["unbilled_micros"]], [0, 2000]);
    server.notify(&bid, "burl", "2");
    assert_eq!([server.figure("c", "spent_micros"), server.figure("c", "held_micros")], [2000, 500]);
}

#[test]
fn a_forged_claim_charges_nothing() {
    let (server, stranger) = (one_campaign(&[]), one_campaign(&[]));
    let path = notice_path(&server.bid(json!({})).unwrap()["nurl"], "2");
    let foreign = notice_path(&stranger.bid(json!({})).unwrap()["nurl"], "2");
    for forged in
        ["/win", "/win?t=&price=2", &path.replace("t=A", "t=B"), &path.replace("&price", "AAAA&price"), &foreign]
    {
        assert_eq!(http::get(server.public, forged).status, 403, "{forged}");
    }
    assert_eq!(server.figure("c", "spent_micros"), 0);
    assert_eq!(server.metric(r#"bidloop_notices_total{kind="win",outcome="forged"}"#), 5.0);
}

#[test]
fn a_late_notice_is_charged_and_marked() {
    let server = one_campaign(&["--notice-window=1"]);
    let bid = server.bid(json!({})).unwrap();
    let late = r#"bidloop_notices_total{kind="loss",outcome="late"}"#;
    wait_until("the window to end", || server.notify(&bid, "lurl", "") == 204 && server.metric(late) > 0.0);
    assert_eq!(server.notify(&bid, "nurl", "2"), 204);
    let total = &server.call("campaigns/report", json!([]))["total"];
    assert_eq!([&total["spent_micros"], &total["late"]], [2000, 1]);
}

#[test]
fn the_generated_secret_is_private_and_outlives_a_restart() {
    let mut server = one_campaign(&[]);
    let (bid, path) = (server.bid(json!({})).unwrap(), server.folder.path().join("bidloop-data/secret"));
    assert_eq!(path.metadata().unwrap().permissions().mode() & 0o777, 0o600);
    assert!(!server.process.log().contains(std::fs::read_to_string(path).unwrap().trim()));
    server.restart();
    assert_eq!(server.notify(&bid, "nurl", "2"), 204);
    assert_eq!(server.figure("c", "spent_micros"), 2000);
}

#[test]
fn the_export_has_what_an_invoice_is_checked_with_and_no_formula() {
    let server =
        serve(&[campaign("c", 2.5, json!({"deals": ["d1"]}))], &["--bid-key=adx=k1,other=k2", "--store-losses"]);
    let bid = |key: &str, changes| {
        let reply = http::post(server.public, &format!("/bid?key={key}"), request(changes).to_string());
        reply.json()["seatbid"][0]["bid"][0].clone()
    };
    let imp =
        json!([{"id": "1", "banner": {"w": 300, "h": 250}, "pmp": {"private_auction": 1, "deals": [{"id": "d1"}]}}]);
    let site = json!({"domain": "News.Example"});
    let device = json!({"devicetype": 4, "geo": {"country": "DEU"}});
    let first = bid("k1", json!({"id": "=cmd|\"/c\",x", "imp": imp, "cur": ["EUR"], "site": site, "device": device}));
    server.notify(&first, "nurl", "1.6");
    server.notify(&first, "burl", "1.2");
    server.notify(&bid("k2", json!({})), "nurl", "@SUM(1)");
    server.notify(&bid("k2", json!({})), "lurl", "");

    let (lines, remark) = export(&server, &["--exchange=adx"]);
    assert!(
        lines[0].starts_with("day,bid_time,notice_time,kind,exchange,auction,bid,")
            && remark.contains("this instance only")
    );
    let ids = format!(r#"adx,"'=cmd|""/c"",x",{},c,c-ad,d1,EUR"#, first["id"].as_str().unwrap());
    let expected = [
        format!("bill,{ids},1.2,,0.002500000,0.001500000,0.001500000,0,0,0,,news.example,DEU,4"),
        format!("win,{ids},1.6,,0.002500000,0.002000000,0.000000000,0,0,0,,news.example,DEU,4"),
    ];
    assert_eq!(Vec::from_iter(lines[1..].iter().map(|line| line.splitn(4, ',').last().unwrap())), expected);
    assert!(
        export(&server, &["--exchange=other"]).0[1]
            .ends_with(r#"USD,"'@SUM(1)",,0.002500000,0.002500000,0.002500000,1,0,0,,,,"#)
    );

    let day = &lines[1][..10];
    let counts =
        [&["--from", day][..], &["--losses"], &["--to=2020-01-01"]].map(|flags| export(&server, flags).0.len() - 1);
    assert_eq!(counts, [3, 4, 0]);
    assert!(export(&server, &["--from=yesterday"]).1.contains("2027-01-31"));
}

#[test]
fn a_bill_above_the_bid_is_booked_as_the_bid_and_marked() {
    let server = one_campaign(&[]);
    assert_eq!([("burl", "2.5"), ("burl", "2.6")].map(|notice| charge(&server, json!({}), &[notice])), [2500; 2]);
    assert_eq!(server.call("campaigns/report", json!([]))["total"]["above_bid"], 1);
    let marked = |line: &&String| line.ends_with(",0.002500000,0.002500000,0,0,1,,,,") && line.contains(",2.6,");
    assert_eq!(export(&server, &[]).0.iter().filter(marked).count(), 1);
}

#[test]
fn losses_are_counted_by_reason_and_not_stored() {
    let server = one_campaign(&[]);
    for reason in ["102", "102", "100", "9999", "${AUCTION_LOSS}"] {
        let path = notice_path(&server.bid(json!({})).unwrap()["lurl"], "").replace("=102", &format!("={reason}"));
        assert_eq!(http::get(server.public, &path).status, 204);
    }
    let count = |reason| server.metric(&format!(r#"bidloop_losses_total{{reason="{reason}"}}"#));
    assert_eq!(["102", "100", "other"].map(count), [2.0, 1.0, 2.0]);
    assert_eq!(server.call("campaigns/report", json!([]))["total"]["bids"], 5);
    assert_eq!(export(&server, &["--losses"]).0.len(), 1);
}
