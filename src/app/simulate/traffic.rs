//! The requests that the exchange sends.

use std::borrow::Cow;
use std::path::{Path, PathBuf};
use std::{fs, io};

use crate::bidder::openrtb::Currency;
use serde_json::{Value, json};

use super::dialect::Dialect;
use super::random::Random;
use crate::app::Result;

const MAX_FOLDER_BYTES: u64 = 1 << 30;

pub enum Traffic {
    /// A mix of all four media types and of ad pods, on sites and in apps, from the users `user-0` to `user-999`.
    BuiltIn(Currency),
    Recorded(Vec<Vec<u8>>),
}

impl Traffic {
    pub fn from_folder(folder: &str) -> Result<Self> {
        let unreadable = |error: io::Error| format!("--from {folder}: {error}; name a folder of .json bid requests");
        let mut files = Vec::new();
        find_requests(folder.as_ref(), &mut files).map_err(unreadable)?;
        if files.is_empty() {
            return Err(unreadable(io::Error::other("it holds no .json file")).into());
        }
        if files.iter().map(|(_, bytes)| bytes).sum::<u64>() > MAX_FOLDER_BYTES {
            return Err(format!("--from {folder}: the requests come to more than 1 GiB; use fewer").into());
        }
        files.sort();
        Ok(Self::Recorded(files.iter().map(|(path, _)| fs::read(path)).collect::<io::Result<_>>().map_err(unreadable)?))
    }

    /// A recorded request is sent as it is. An invented one is in the `dialect`, and carries the `feedback`.
    pub fn request(&self, number: u64, dialect: &Dialect, feedback: Vec<Value>, random: &mut Random) -> Cow<'_, [u8]> {
        match self {
            Self::BuiltIn(currency) => {
                let mut request = invent(*currency, random);
                request["at"] = json!(if dialect.is_first_price { 1 } else { 2 });
                (dialect.add_fields)(&mut request, random);
                if !feedback.is_empty() {
                    request["ext"]["bid_feedback"] = feedback.into();
                }
                request.to_string().into_bytes().into()
            }
            Self::Recorded(requests) => requests[number as usize % requests.len()].as_slice().into(),
        }
    }
}

/// Collects each request's path and size.
fn find_requests(folder: &Path, files: &mut Vec<(PathBuf, u64)>) -> io::Result<()> {
    for entry in fs::read_dir(folder)? {
        let entry = entry?;
        let path = entry.path();
        if entry.file_type()?.is_dir() {
            find_requests(&path, files)?;
        } else if path.extension().is_some_and(|extension| extension == "json") && path.is_file() {
            files.push((entry.path(), path.metadata()?.len()));
        }
    }
    Ok(())
}

fn invent(currency: Currency, random: &mut Random) -> Value {
    let (devicetype, os) = random.pick(&[(2, "Windows"), (2, "macOS"), (4, "Android"), (4, "iOS"), (5, "iOS")]);
    let (country, language) = random.pick(&[("USA", "en"), ("USA", "en"), ("CAN", "fr"), ("GBR", "en"), ("DEU", "de")]);
    let mut request = json!({
        "id": format!("{:016x}", random.next()),
        "tmax": 500,
        "cur": [currency.as_str()],
        "imp": invent_imps(currency, random),
        "device": {"devicetype": devicetype, "os": os, "language": language, "geo": {"country": country}},
        "user": {"id": format!("user-{}", random.within(0..=999))},
    });
    let publisher = random.within(1..=50);
    if devicetype != 2 && random.chance(0.5) {
        request["app"] = json!({"bundle": format!("example.app{publisher}")});
    } else {
        request["site"] = json!({"domain": format!("site{publisher}.example")});
    }
    if country == "DEU" && random.chance(0.25) {
        let dsa = json!({"dsarequired": random.within(1..=3), "pubrender": random.within(0..=2), "datatopub": 2});
        request["regs"] = json!({"ext": {"dsa": dsa}});
    }
    request
}

fn invent_imps(currency: Currency, random: &mut Random) -> Vec<Value> {
    let slots = if random.chance(0.04) { invent_pod(random) } else { vec![invent_slot(random)] };
    let mut imps = Vec::new();
    for (id, (format, slot)) in (1..).zip(slots) {
        let floor = random.within(0..=150) as f64 / 100.0;
        imps.push(json!({"id": id.to_string(), format: slot, "bidfloor": floor, "bidfloorcur": currency.as_str()}));
    }
    imps
}

/// A break in a television programme: a minute to fill, or three slots.
fn invent_pod(random: &mut Random) -> Vec<(&'static str, Value)> {
    let mut video = json!({"w": 640, "h": 480, "mimes": ["video/mp4"], "maxduration": 30, "podid": "break-1"});
    if random.chance(0.5) {
        video["durfloors"] = json!([{"maxdur": 15, "bidfloor": 3}, {"mindur": 16, "bidfloor": 6}]);
        return vec![("video", video); 3];
    }
    video["poddur"] = json!(60);
    video["maxseq"] = json!(3);
    video["mincpmpersec"] = json!(random.within(5..=60) as f64 / 100.0);
    vec![("video", video)]
}

fn invent_slot(random: &mut Random) -> (&'static str, Value) {
    match random.within(1..=20) {
        1 | 2 => ("video", json!({"w": 640, "h": 480, "mimes": ["video/mp4"], "maxduration": 30})),
        3 => ("audio", json!({"mimes": ["audio/mpeg", "audio/mp4"], "maxduration": 30})),
        4 | 5 => {
            let title = json!({"id": 1, "required": 1, "title": {"len": 90}});
            let image = json!({"id": 2, "img": {"type": 3, "wmin": 300, "hmin": 150}});
            ("native", json!({"ver": "1.2", "request": json!({"ver": "1.2", "assets": [title, image]}).to_string()}))
        }
        _ => {
            let (w, h) = random.pick(&[(300, 250), (300, 250), (728, 90), (320, 50), (160, 600), (300, 600)]);
            ("banner", json!({"w": w, "h": h}))
        }
    }
}
