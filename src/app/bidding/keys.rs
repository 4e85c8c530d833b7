//! The secret that signs notice URLs, and the keys by which exchanges bid and hide prices. None reaches a message.

use std::fs::{self, File, OpenOptions};
use std::io::{self, ErrorKind, Write};
use std::net::SocketAddr;
use std::os::unix::fs::OpenOptionsExt;
use std::path::Path;

use crate::bidder::Config;
use crate::bidder::campaigns::Book;
use crate::bidder::exchanges::{self, PriceKey};
use crate::http::Request;
use crate::sys::random_bytes;
use crate::telemetry::log;
use crate::text::url::{Url, percent_decode, query_pairs};

use crate::app::access::{is_loopback, is_loopback_host, is_same_secret};
use crate::app::{Options, Result};

const SHORTEST_SOUND_SECRET: usize = 16;
const LONGEST_NAME: usize = 64;

/// `--secret`, or else the one in the data folder, which is made on first use.
pub fn secret(options: &Options, data: &Path) -> Result<String> {
    if let Some(secret) = options.text("secret").map(str::trim) {
        if secret.len() < SHORTEST_SOUND_SECRET {
            log::warn(
                "weak_secret",
                "a short --secret can be guessed from one bid; make one with `openssl rand -hex 16`",
            );
        }
        return Ok(secret.into());
    }
    let path = data.join("secret");
    let text = match fs::read_to_string(&path) {
        Err(error) if error.kind() == ErrorKind::NotFound => generate(data, &path),
        read => read,
    };
    match text.as_deref().map(str::trim) {
        Ok("") => Err(format!("{} is empty; restore it, or delete it to get a new secret", path.display()).into()),
        Ok(secret) => Ok(secret.into()),
        Err(error) => Err(format!("cannot use {}: {error}; mend that, or give --secret", path.display()).into()),
    }
}

/// The file appears whole or not at all, and is on disk before anything is signed with it.
fn generate(folder: &Path, path: &Path) -> io::Result<String> {
    let secret = format!("{:032x}\n", u128::from_ne_bytes(random_bytes()?));
    let draft = path.with_extension("new");
    let mut file = OpenOptions::new().write(true).create(true).truncate(true).mode(0o600).open(&draft)?;
    file.write_all(secret.as_bytes())?;
    file.sync_all()?;
    fs::rename(draft, path)?;
    File::open(folder)?.sync_all()?;
    Ok(secret)
}

/// Applies `--bid-key`, which only a server that nobody else can reach may do without.
pub fn admit_exchanges(config: Config, options: &Options, listen: SocketAddr, public_url: &str) -> Result<Config> {
    let (mut names, mut keys) = (Vec::new(), Vec::<String>::new());
    for pair in options.list("bid-key") {
        let is_name = |name: &str| (1..=LONGEST_NAME).contains(&name.len()) && !name.contains(char::is_control);
        let (name, key) = pair.split_once('=').filter(|(name, key)| is_name(name) && !key.is_empty()).ok_or(format!(
            "--bid-key takes NAME=KEY, with a name of up to {LONGEST_NAME} bytes and no commas, as in adx=9f2c61d0b7a4"
        ))?;
        if keys.iter().any(|earlier| earlier == key) {
            return Err(
                "two of --bid-key have the same key, so the ledger could not tell them apart; give each its own".into(),
            );
        }
        names.push(name.to_owned());
        keys.push(key.into());
    }
    if !keys.is_empty() {
        return Ok(config.exchanges(names, move |request| identify(request, &keys)));
    }
    if is_loopback(listen.ip()) && Url::parse(public_url).is_ok_and(|url| is_loopback_host(url.hosts)) {
        return Ok(config);
    }
    Err("--listen or --public-url lets other machines bid, and whoever can bid can spend your budgets; \
         give each exchange a key with --bid-key NAME=KEY"
        .into())
}

/// The names by which requests can come: those of `--bid-key`, or else `default`.
fn exchange_names(options: &Options) -> Vec<&str> {
    let names = Vec::from_iter(options.list("bid-key").into_iter().filter_map(|pair| Some(pair.split_once('=')?.0)));
    if names.is_empty() { vec![exchanges::DEFAULT] } else { names }
}

/// Applies `--price-key`.
pub fn add_price_keys(mut config: Config, options: &Options) -> Result<Config> {
    let mut keyless = exchange_names(options);
    if options.is_given("bid-key") {
        keyless.push(exchanges::DEFAULT);
    }
    let choices = keyless.join(", ");
    for pair in options.list("price-key") {
        // Without a name, what comes before the first `=` is a key, so the message must not quote it.
        let named = pair.split_once('=').filter(|(name, _)| keyless.contains(name));
        let (name, keys) = named.ok_or(format!(
            "--price-key takes NAME=ENCRYPTION:INTEGRITY, once for each exchange; the names here are: {choices}"
        ))?;
        config = config.price_key(name, PriceKey::parse(keys).map_err(|fault| format!("--price-key {name}: {fault}"))?);
        keyless.retain(|other| *other != name);
    }
    Ok(config)
}

/// Warns where the book's profiles and the flags do not meet.
pub fn check_profiles(book: &Book, config: &Config, options: &Options) {
    let names = exchange_names(options);
    let lacks_key =
        |name: &&str| book.exchange(name).encrypts_prices() && config.price_key_of(name, book.exchange(name)).is_none();
    let keyless = Vec::from_iter(names.iter().copied().filter(lacks_key));
    if !keyless.is_empty() {
        let names = keyless.join(", ");
        log::warn("no_price_key", format_args!("each win at {names} will be charged as its bid; give --price-key"));
    }
    let profiles = book.settings.exchanges.named.iter().map(|(name, _)| &**name);
    let unused = Vec::from_iter(profiles.filter(|name| !names.contains(name)));
    if !unused.is_empty() {
        let names = unused.join(", ");
        log::warn("unused_profile", format_args!("no --bid-key is called {names}, so no request gets that profile"));
    }
}

/// Applies `--convert-key`.
pub fn admit_conversions(config: Config, options: &Options) -> Config {
    let keys = Vec::from_iter(options.list("convert-key").into_iter().map(String::from));
    if keys.is_empty() { config } else { config.conversions(move |request| identify(request, &keys).is_some()) }
}

fn identify(request: &Request, keys: &[String]) -> Option<usize> {
    // A plus is left as it is, since keys are often Base64.
    let in_query =
        query_pairs(request.query_string()).find(|(name, _)| *name == "key").and_then(|(_, key)| percent_decode(key));
    let given = in_query.as_deref().map(str::as_bytes).or_else(|| request.bearer_token())?;
    keys.iter().position(|key| is_same_secret(given, key.as_bytes()))
}
