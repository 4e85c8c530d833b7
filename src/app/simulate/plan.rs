//! What to play, and against whom.

use std::time::Duration;

use super::cipher::Cipher;
use super::client::Endpoint;
use super::dialect::{self, Dialect};
use super::traffic::Traffic;
use crate::app::{Options, Result};
use crate::bidder::openrtb::Currency;
use crate::text::url::percent_encode;

pub struct Plan {
    pub server: Endpoint,
    /// The name of its bid key.
    pub name: String,
    pub dialect: &'static Dialect,
    pub cipher: Option<Cipher>,
    pub traffic: Traffic,
    pub requests: u64,
    pub rate: f64,
    pub connections: u64,
    pub win_rate: f64,
    pub click_rate: f64,
    pub convert_rate: f64,
    /// Escaped for a URL.
    pub convert_key: Option<String>,
    pub keeps_breakdown: bool,
    pub max_delay: Duration,
    pub repeat_rate: f64,
    pub lose_rate: f64,
    pub seed: u64,
}

impl Plan {
    pub fn new(options: &Options, currency: Currency) -> Result<Self> {
        let share = |name| options.number(name, 0.0..=1.0);
        let count = |name, range| options.number::<u64>(name, range);
        let bid_key = options.list("bid-key").first().map(|entry| entry.split_once('=').unwrap_or(("", entry)));
        let name = bid_key.map_or("", |(name, _)| name);
        let dialect = read_dialect(options)?;
        Ok(Self {
            server: Endpoint::new(options, "listen", bid_key.map(|(_, key)| key))?,
            name: name.into(),
            dialect,
            cipher: read_cipher(options, name, dialect)?,
            traffic: options.text("from").map_or(Ok(Traffic::BuiltIn(currency)), Traffic::from_folder)?,
            requests: count("requests", 1..=100_000_000)?,
            rate: count("rate", 1..=10_000_000)? as f64,
            connections: count("connections", 1..=1_000)?,
            win_rate: share("win-rate")?,
            click_rate: share("click-rate")?,
            convert_rate: share("convert-rate")?,
            convert_key: options.list("convert-key").first().map(|key| escaped(key)),
            keeps_breakdown: options.is_on("breakdown"),
            max_delay: Duration::from_millis(count("delay-notices", 0..=3_600_000)?),
            repeat_rate: share("repeat-notices")?,
            lose_rate: share("lose-notices")?,
            seed: options.get("seed")?,
        })
    }
}

fn escaped(text: &str) -> String {
    let mut bytes = Vec::new();
    percent_encode(text.as_bytes(), &mut bytes);
    String::from_utf8_lossy(&bytes).into_owned()
}

fn read_dialect(options: &Options) -> Result<&'static Dialect> {
    let name = options.text("preset").unwrap_or_default();
    let dialect = dialect::ALL.iter().find(|dialect| dialect.name.eq_ignore_ascii_case(name));
    let names = Vec::from_iter(dialect::ALL.iter().map(|dialect| dialect.name)).join(", ");
    Ok(dialect.ok_or(format!("--preset {name}: choose one of {names}"))?)
}

/// The `--price-key` of the exchange called `name`, or the first if the exchange has no name.
fn read_cipher(options: &Options, name: &str, dialect: &Dialect) -> Result<Option<Cipher>> {
    let entries = options.list("price-key");
    let mut pairs = entries.iter().map(|entry| entry.split_once('=').unwrap_or((name, "")));
    match pairs.find(|(owner, _)| name.is_empty() || *owner == name || *owner == "default") {
        Some((_, keys)) => Ok(Some(Cipher::new(keys).ok_or("--price-key takes NAME=ENCRYPTION:INTEGRITY, in Base64")?)),
        None if dialect.encrypts => {
            Err(format!("{} encrypts prices; pass the server's --price-key", dialect.name).into())
        }
        None => Ok(None),
    }
}
