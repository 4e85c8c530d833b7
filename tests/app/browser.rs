//! Headless Chromium, driven through chromedriver's WebDriver interface.

use std::net::{SocketAddr, TcpStream};
use std::os::unix::fs::MetadataExt;
use std::process::Command;
use std::sync::{Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant};

use serde_json::{Value, json};
use tempfile::TempDir;

use crate::support::http::Client;
use crate::support::{Process, TIMEOUT, free_port, wait_until};

const FLAGS: &str = "--headless --disable-gpu --disable-quic --no-first-run --disable-background-networking \
    --disable-component-update --disable-sync --window-size=1280,1400";

pub struct Browser {
    port: u16,
    session: String,
    _driver: Process,
    _profile: TempDir,
    _turn: MutexGuard<'static, ()>,
}

impl Browser {
    /// Opens the page at `/`.
    pub fn open(address: SocketAddr) -> Self {
        // A browser is heavy, so they take turns.
        static TURN: Mutex<()> = Mutex::new(());
        let turn = TURN.lock().unwrap_or_else(PoisonError::into_inner);
        let (port, profile) = (free_port(), TempDir::new().unwrap());
        let mut command = Command::new("chromedriver");
        command.arg(format!("--port={port}")).env("TMPDIR", profile.path());
        let driver = Process::start(command);
        wait_until("chromedriver to listen", || TcpStream::connect(("127.0.0.1", port)).is_ok());

        let mut flags = Vec::from_iter(FLAGS.split(' ').map(str::to_owned));
        flags.push(format!("--user-data-dir={}", profile.path().join("profile").display()));
        flags.extend((profile.path().metadata().unwrap().uid() == 0).then(|| "--no-sandbox".into()));
        let wishes = json!({"goog:chromeOptions": {"args": flags}, "goog:loggingPrefs": {"browser": "SEVERE"}});
        let session = exchange(port, "POST", "/session", &json!({"capabilities": {"alwaysMatch": wishes}}));
        let session = format!("/session/{}", session["sessionId"].as_str().unwrap_or_else(|| panic!("{session}")));
        let browser = Self { port, session, _driver: driver, _profile: profile, _turn: turn };
        browser.command("url", json!({"url": format!("http://{address}/")}));
        browser
    }

    #[track_caller]
    pub fn command(&self, name: &str, parameters: Value) -> Value {
        let value = exchange(self.port, "POST", &format!("{}/{name}", self.session), &parameters);
        assert!(value.get("error").is_none(), "{name} {parameters}: {}", value["message"]);
        value
    }

    #[track_caller]
    pub fn evaluate(&self, expression: &str) -> Value {
        self.command("execute/sync", json!({"script": format!("return {expression}"), "args": []}))
    }

    /// The text that a person sees in the elements that match.
    pub fn text(&self, selector: &str) -> String {
        let visible = format!("[...document.querySelectorAll({})].filter(e => e.checkVisibility())", json!(selector));
        self.evaluate(&format!("{visible}.map(e => e.innerText).join('\\n')")).as_str().unwrap().to_owned()
    }

    #[track_caller]
    pub fn wait_for(&self, selector: &str, is_right: impl Fn(&str) -> bool) {
        let deadline = Instant::now() + TIMEOUT;
        while !is_right(&self.text(selector)) {
            assert!(Instant::now() < deadline, "{selector} still says {:?}; {:?}", self.text(selector), self.errors());
            std::thread::sleep(Duration::from_millis(50));
        }
    }

    #[track_caller]
    pub fn wait_for_text(&self, selector: &str, phrase: &str) {
        self.wait_for(selector, |text| text.contains(phrase));
    }

    #[track_caller]
    pub fn click(&self, selector: &str) {
        self.act_on(selector, "click", json!({}));
    }

    #[track_caller]
    pub fn type_into(&self, selector: &str, text: &str) {
        self.act_on(selector, "clear", json!({}));
        self.act_on(selector, "value", json!({"text": text}));
    }

    #[track_caller]
    fn act_on(&self, selector: &str, action: &str, parameters: Value) {
        let found = self.command("element", json!({"using": "css selector", "value": selector}));
        let id = found.as_object().unwrap().values().next().unwrap().as_str().unwrap();
        self.command(&format!("element/{id}/{action}"), parameters);
    }

    /// Exceptions, failed requests and breaches of the security policy, since this was last asked.
    pub fn errors(&self) -> Vec<Value> {
        serde_json::from_value(self.command("se/log", json!({"type": "browser"}))).unwrap()
    }
}

impl Drop for Browser {
    fn drop(&mut self) {
        exchange(self.port, "DELETE", &self.session, &json!({}));
    }
}

fn exchange(port: u16, method: &str, path: &str, body: &Value) -> Value {
    let mut driver = Client::connect(([127, 0, 0, 1], port).into()).unwrap();
    driver.request(method, path, &[], body.to_string()).unwrap().json()["value"].take()
}
