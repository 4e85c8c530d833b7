//! TLS for exchanges, by the binary itself and by the documented nginx, with curl and OpenSSL as clients.

use std::fs;
use std::io::{Read, Write};
use std::net::{Shutdown, TcpStream};
use std::path::Path;
use std::process::{Command, Stdio};

use serde_json::Value;
use tempfile::TempDir;

use crate::health::assert_reported;
use crate::support::tls::{Authority, Certificate};
use crate::support::{Bidloop, Process, free_port, refusal_to_serve, wait_for, wait_until};
use crate::{CAMPAIGNS, PROJECT, assert_says, output_of, patient_request, run, simulate};

fn flags_for(certificate: &Certificate) -> [String; 2] {
    [format!("--tls-cert={}", certificate.file.display()), format!("--tls-key={}", certificate.key.display())]
}

fn serve(certificate: &Certificate, more: &[&str]) -> Bidloop {
    let flags = flags_for(certificate);
    Bidloop::start(&[("campaigns.json", CAMPAIGNS)], &[&[flags[0].as_str(), &flags[1]], more].concat())
}

fn curl(authority: &Authority, url: &str) -> Command {
    let mut curl = Command::new("curl");
    curl.args(["--silent", "--show-error", "--fail", "--noproxy", "*", "--cacert"]).arg(&authority.file).arg(url);
    curl
}

/// Buys one impression at `base`, and insists that its win notice goes there too.
fn bid_and_win(authority: &Authority, base: &str) {
    let post = || output_of(curl(authority, &format!("{base}/bid?key=k")).args(["--data", &patient_request()]));
    let response: Value = wait_for("a bid", || serde_json::from_str(&post()).ok());
    let notice = response["seatbid"][0]["bid"][0]["nurl"].as_str().unwrap();
    assert!(notice.starts_with(&format!("{base}/win?")), "{notice}");
    let mut win = curl(authority, &notice.replace("${AUCTION_PRICE}", "1"));
    assert_eq!(output_of(win.args(["--globoff", "--write-out", "%{http_code}"])), "204");
}

#[test]
fn curl_bids_and_wins_over_tls_and_gets_nothing_in_the_clear() {
    let authority = Authority::create();
    let server = serve(&authority.good(), &[]);
    let base = format!("https://{}", server.public);
    assert_says(&server.process.log(), &[&format!("exchanges  {base}/bid")]);
    bid_and_win(&authority, &base);
    let in_the_clear = run(&mut curl(&authority, &format!("http://{}/healthz", server.public)));
    assert!(in_the_clear.status != Some(0) && in_the_clear.out.is_empty(), "{in_the_clear:?}");
}

#[test]
fn a_client_in_the_clear_is_logged_and_a_balancers_silent_check_is_not() {
    let server = serve(&Authority::create().good(), &[]);
    let peers = ["", "GET / HTTP/1.1\r\n\r\n"].map(|greeting| {
        let mut socket = TcpStream::connect(server.public).unwrap();
        let peer = socket.local_addr().unwrap();
        socket.write_all(greeting.as_bytes()).unwrap();
        socket.shutdown(Shutdown::Write).unwrap();
        // However the connection ends, the server is done with it by then.
        drop(socket.read_to_end(&mut Vec::new()));
        peer
    });
    wait_until("the line", || server.process.log().contains(&format!("tls_handshake_failed: {}: ", peers[1])));
    assert_eq!(server.process.log().matches("tls_handshake_failed").count(), 1, "{}", server.process.log());
}

#[test]
fn notice_urls_that_follow_the_host_are_https() {
    let (authority, port) = (Authority::create(), free_port());
    let _server = serve(&authority.good(), &[&format!("--listen=0.0.0.0:{port}"), "--bid-key=acme=k"]);
    bid_and_win(&authority, &format!("https://localhost:{port}"));
}

#[test]
fn sighup_loads_a_renewed_certificate_and_a_bad_one_changes_nothing() {
    let (old, new) = (Authority::create(), Authority::create());
    let (in_use, renewed) = (old.good(), new.good());
    let server = serve(&in_use, &[]);
    let url = format!("https://{}/readyz", server.public);

    // A renewal that is caught halfway has a key that does not fit.
    fs::copy(&renewed.file, &in_use.file).unwrap();
    server.process.signal("HUP");
    assert_reported(&server, "certificate_not_reloaded", false, "key");
    assert_eq!(output_of(&mut curl(&old, &url)), "ready\ncertificate_not_reloaded\n");

    fs::copy(&renewed.key, &in_use.key).unwrap();
    server.process.signal("HUP");
    wait_until("the new certificate", || run(&mut curl(&new, &url)).out == "ready\n");
    assert_ne!(run(&mut curl(&old, &url)).status, Some(0));
}

#[test]
fn a_certificate_that_has_expired_is_a_trouble_until_it_is_renewed() {
    let authority = Authority::create();
    let (in_use, renewed) = (authority.expired(), authority.good());
    let server = serve(&in_use, &[]);
    assert_reported(&server, "certificate_out_of_date", false, "expired at 2020-01-01");

    fs::copy(&renewed.file, &in_use.file).unwrap();
    fs::copy(&renewed.key, &in_use.key).unwrap();
    server.process.signal("HUP");
    let url = format!("https://{}/readyz", server.public);
    wait_until("the trouble to end", || run(&mut curl(&authority, &url)).out == "ready\n");
}

#[test]
fn a_session_is_resumed_even_after_a_reload() {
    let authority = Authority::create();
    let server = serve(&authority.good(), &[]);
    let [request, session] = ["request", "session"].map(|name| server.folder.path().join(name));
    fs::write(&request, "GET /healthz HTTP/1.1\r\nhost: a\r\nconnection: close\r\n\r\n").unwrap();
    for (reloads, version) in [(1, "-tls1_2"), (2, "-tls1_3")] {
        let connect = |session_flag: &str| {
            let mut openssl = Command::new("openssl");
            openssl.args(["s_client", "-ign_eof", version, "-connect", &server.public.to_string(), session_flag]);
            output_of(openssl.arg(&session).stdin(Stdio::from(fs::File::open(&request).unwrap())))
        };
        assert_says(&connect("-sess_out"), &["New, TLS", "200 OK"]);
        server.process.signal("HUP");
        wait_until("the reload", || server.process.log().matches("certificate_reloaded").count() == reloads);
        assert_says(&connect("-sess_in"), &["Reused, TLS", "200 OK"]);
    }
}

#[test]
fn a_certificate_that_cannot_be_used_stops_the_start_with_its_cause() {
    let authority = Authority::create();
    let ([certificate, key], [_, other_key]) = (flags_for(&authority.good()), flags_for(&authority.good()));
    assert_says(&refusal_to_serve(&[], &[&certificate]), &["go together"]);
    assert_says(&refusal_to_serve(&[], &[&key]), &["go together"]);
    assert_says(&refusal_to_serve(&[], &["--tls-cert=absent.pem", &key]), &["--tls-cert", "absent.pem"]);
    assert_says(&refusal_to_serve(&[], &[&certificate, &other_key]), &["--tls-key", ".key"]);
    let version_1 = include_str!("version_1.pem");
    assert_says(&refusal_to_serve(&[("old.pem", version_1)], &["--tls-cert=old.pem", &key]), &["subjectAltName"]);
}

#[test]
fn simulate_plays_over_tls_against_a_server_that_it_can_verify() {
    let authority = Authority::create();
    let certificate = authority.good();
    let server = serve(&certificate, &[]);
    let https = format!("--listen=https://{}", server.public);
    let trusting = format!("--tls-ca={}", authority.file.display());
    let mut played = simulate(&server, &["--requests=200", "--click-rate=1", &https, &trusting]);
    assert!(played.wait().success(), "{}", played.log());
    let spend = server.call("campaigns/spend", serde_json::json!(["shoes"]));
    assert!(spend["spent_micros"].as_i64().unwrap() > 0);

    for (flags, cause) in [(&[https.as_str()][..], "authority"), (&[], "https://")] {
        let mut refused = simulate(&server, flags);
        assert!(!refused.wait().success());
        assert_says(&refused.log(), &[cause]);
    }
}

/// The manual's block, with our ports and files, inside the least that nginx needs to run without privileges.
fn documented_nginx(folder: &Path, port: u16, server: &Bidloop, certificate: &Certificate) -> String {
    let manual = fs::read_to_string(format!("{PROJECT}/docs/reference/operations.md")).unwrap();
    let mut block = manual.split("```nginx\n").nth(1).unwrap().split("```").next().unwrap().to_owned();
    for (documented, ours) in [
        ("127.0.0.1:8080", server.public.to_string()),
        ("listen 443", format!("listen 127.0.0.1:{port}")),
        ("/etc/ssl/bid.example.com.pem", certificate.file.display().to_string()),
        ("/etc/ssl/bid.example.com.key", certificate.key.display().to_string()),
    ] {
        assert_says(&block, &[documented]);
        block = block.replace(documented, &ours);
    }
    let folder = folder.display();
    let kinds = ["client_body", "proxy", "fastcgi", "uwsgi", "scgi"];
    let paths = String::from_iter(kinds.map(|kind| format!("{kind}_temp_path {folder}/{kind};\n")));
    format!(
        "daemon off; master_process off; pid {folder}/pid;\nevents {{}}\nhttp {{ access_log off;\n{paths}{block} }}"
    )
}

#[test]
fn the_documented_nginx_carries_bids_and_notices_over_connections_that_it_keeps() {
    let (authority, port, folder) = (Authority::create(), free_port(), TempDir::new().unwrap());
    let base = format!("https://localhost:{port}");
    let server = Bidloop::start(&[("campaigns.json", CAMPAIGNS)], &["--public-url", &base, "--bid-key=acme=k"]);
    let file = folder.path().join("nginx.conf");
    fs::write(&file, documented_nginx(folder.path(), port, &server, &authority.good())).unwrap();
    let mut command = Command::new(if Path::new("/usr/sbin/nginx").exists() { "/usr/sbin/nginx" } else { "nginx" });
    command.args(["-e", "stderr", "-c"]).arg(&file);
    let mut nginx = Process::start(command);
    wait_until("nginx to listen", || {
        assert!(!nginx.has_exited());
        TcpStream::connect(("127.0.0.1", port)).is_ok()
    });

    let accepted = || -> u32 {
        let metrics = crate::support::http::get(server.private, "/metrics?campaigns=no").text();
        metrics.lines().find_map(|line| line.strip_prefix("bidloop_accepted_connections_total ")?.parse().ok()).unwrap()
    };
    let before = accepted();
    for _ in 0..3 {
        bid_and_win(&authority, &base);
    }
    assert_eq!(accepted() - before, 2, "one connection is nginx's, and the other is this scrape's");
}
