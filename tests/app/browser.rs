//! Headless Chromium, driven through chromedriver's WebDriver interface.

use std::net::{SocketAddr, TcpStream};
use std::os::unix::fs::MetadataExt;
use std::process::Command;
use std::sync::{Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant};

use serde_json::{Value, json};
use tempfile::TempDir;

use crate::support::http::Client;
use crate::support::{Process, TIMEOUT, free_port, wait_for, wait_until};

pub const ENTER: &str = "\u{e007}";
pub const ESCAPE: &str = "\u{e00c}";
const TAB: &str = "\u{e004}";

const FLAGS: &str = "--headless --disable-gpu --disable-quic --no-first-run --disable-background-networking \
    --disable-component-update --disable-sync --window-size=1280,1400";

pub struct Browser {
    port: u16,
    session: String,
    _driver: Process,
    profile: TempDir,
    _turn: MutexGuard<'static, ()>,
}

impl Browser {
    /// Opens the page at `/`.
    pub fn open(address: SocketAddr) -> Self {
        Self::open_view(address, "")
    }

    /// Opens a view of the page, such as `#server`.
    pub fn open_view(address: SocketAddr, view: &str) -> Self {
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
        let preferences = json!({"download.default_directory": profile.path()});
        let wishes = json!({"goog:chromeOptions": {"args": flags, "prefs": preferences}, "goog:loggingPrefs": {"browser": "SEVERE"}});
        let session = exchange(port, "POST", "/session", &json!({"capabilities": {"alwaysMatch": wishes}}));
        let session = format!("/session/{}", session["sessionId"].as_str().unwrap_or_else(|| panic!("{session}")));
        let browser = Self { port, session, _driver: driver, profile, _turn: turn };
        browser.command("url", json!({"url": format!("http://{address}/{view}")}));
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
        self.act_on(&self.find(selector), "click", json!({}));
    }

    #[track_caller]
    pub fn type_into(&self, selector: &str, text: &str) {
        self.act_on(&self.find(selector), "clear", json!({}));
        self.act_on(&self.find(selector), "value", json!({"text": text}));
    }

    /// Chooses an entry of a drop-down list, by its text.
    #[track_caller]
    pub fn choose(&self, selector: &str, entry: &str) {
        let script = "return [...arguments[0].options].find(option => option.text === arguments[1])";
        let option = self.command("execute/sync", json!({"script": script, "args": [self.find(selector), entry]}));
        self.act_on(&option, "click", json!({}));
    }

    /// Two clicks on one spot, with a hand's pause between them.
    #[track_caller]
    pub fn double_click(&self, selector: &str) {
        let press = json!({"type": "pointerDown", "button": 0});
        let release = json!({"type": "pointerUp", "button": 0});
        let aim = json!({"type": "pointerMove", "origin": self.find(selector), "x": 0, "y": 0});
        let steps = json!([aim, press, release, {"type": "pause", "duration": 150}, press, release]);
        self.command("actions", json!({"actions": [{"type": "pointer", "id": "mouse", "actions": steps}]}));
    }

    /// Presses keys wherever the focus is.
    pub fn press(&self, keys: &[&str]) {
        let strokes = keys.iter().flat_map(|key| ["keyDown", "keyUp"].map(|kind| json!({"type": kind, "value": key})));
        self.command(
            "actions",
            json!({"actions": [{"type": "key", "id": "keys", "actions": Value::from_iter(strokes)}]}),
        );
    }

    /// Presses Tab until the focus is on a match.
    #[track_caller]
    pub fn tab_to(&self, selector: &str) {
        for _ in 0..40 {
            if self.evaluate(&format!("document.activeElement.matches({})", json!(selector))) == true {
                return;
            }
            self.press(&[TAB]);
        }
        panic!("the keyboard does not reach {selector}");
    }

    pub fn become_a_phone(&self) {
        let phone = json!({"width": 360, "height": 800, "deviceScaleFactor": 1, "mobile": true});
        self.command("goog/cdp/execute", json!({"cmd": "Emulation.setDeviceMetricsOverride", "params": phone}));
    }

    /// The text of a file that the page has had saved.
    pub fn download(&self, name: &str) -> String {
        let read = || std::fs::read_to_string(self.profile.path().join(name)).ok().filter(|text| !text.is_empty());
        wait_for(name, read)
    }

    /// Waits until a match is in view and ready for use.
    #[track_caller]
    fn find(&self, selector: &str) -> Value {
        let all = format!("[...document.querySelectorAll({})]", json!(selector));
        let usable = format!("{all}.find(e => e.checkVisibility() && e.ariaDisabled !== 'true')");
        wait_for(selector, || Some(self.evaluate(&usable)).filter(Value::is_object))
    }

    #[track_caller]
    fn act_on(&self, element: &Value, action: &str, parameters: Value) {
        let id = element.as_object().unwrap().values().next().unwrap().as_str().unwrap();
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
