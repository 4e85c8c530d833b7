//! The requests that the exchange sends.

use std::borrow::Cow;
use std::path::{Path, PathBuf};
use std::{fs, io};

use crate::bidder::openrtb::Currency;
use serde_json::{Value, json};

use super::random::Random;
use crate::app::Result;

const MAX_FOLDER_BYTES: u64 = 1 << 30;

pub enum Traffic {
    /// A mix of all four media types, on sites and in apps, from the users `user-0` to `user-999`.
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

    pub fn request(&self, number: u64, random: &mut Random) -> Cow<'_, [u8]> {
        match self {
            Self::BuiltIn(currency) => invent(*currency, random).to_string().into_bytes().into(),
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
    let (format, slot) = invent_slot(random);
    let (devicetype, os) = random.pick(&[(2, "Windows"), (2, "macOS"), (4, "Android"), (4, "iOS"), (5, "iOS")]);
    let (country, language) = random.pick(&[("USA", "en"), ("USA", "en"), ("CAN", "fr"), ("GBR", "en"), ("DEU", "de")]);
    let (publisher, floor) = (random.within(1..=50), random.within(0..=150) as f64 / 100.0);
    let (venue, place) = match devicetype != 2 && random.chance(0.5) {
        true => ("app", json!({"bundle": format!("example.app{publisher}")})),
        false => ("site", json!({"domain": format!("site{publisher}.example")})),
    };
    json!({
        "id": format!("{:016x}", random.next()),
        "at": 2,
        "tmax": 500,
        "cur": [currency.as_str()],
        "imp": [{"id": "1", format: slot, "bidfloor": floor, "bidfloorcur": currency.as_str()}],
        venue: place,
        "device": {"devicetype": devicetype, "os": os, "language": language, "geo": {"country": country}},
        "user": {"id": format!("user-{}", random.within(0..=999))},
    })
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
