//! The Redis that the commands use: the one in `--redis`, or a private one that lives in the data folder.

mod erasure;
mod folder;
mod keeper;
mod process;
mod recovery;

use std::fs;
use std::path::{Path, PathBuf};

use crate::redis::{Client, Error, Script, Settings};
use folder::Folder;
use keeper::Keeper;

use super::{Options, Result};

/// Dropping it stops the private Redis, if there is one.
pub struct Connected {
    pub client: Client,
    _keeper: Option<Keeper>,
    _folder: Option<Folder>,
}

/// For `serve`: connects to `--redis`, or starts the private Redis.
pub fn connect(options: &Options, data: &Path) -> Result<Connected> {
    if let Some(url) = options.text("redis") {
        return connect_to(url, options);
    }
    if options.is_given("redis-password") {
        return Err("--redis-password is for the server in --redis; give that too, or neither".into());
    }
    fs::create_dir_all(data.join("redis"))?;
    let folder = Folder::open(data)?;
    let keeper = Keeper::start(Folder::open(data)?)?;
    Ok(Connected {
        client: connect_checked(Settings::parse(&folder.url())?)?,
        _keeper: Some(keeper),
        _folder: Some(folder),
    })
}

/// For commands with the flags `--redis`, `--redis-password`, `--tls-ca` and `--data`: finds a running server's
/// Redis, and starts none.
pub fn find(options: &Options) -> Result<Connected> {
    if let Some(url) = options.text("redis") {
        return connect_to(url, options);
    }
    let data: PathBuf = options.get("data")?;
    let folder = Folder::open(&data).ok().filter(Folder::is_served).ok_or_else(|| {
        format!(
            "no server is running on --data {}; start `bidloop serve`, or give its --data or --redis",
            data.display()
        )
    })?;
    Ok(Connected { client: Client::connect(&folder.url())?, _keeper: None, _folder: Some(folder) })
}

fn connect_to(url: &str, options: &Options) -> Result<Connected> {
    let mut settings = Settings::parse(url)?;
    if let Some(password) = options.text("redis-password") {
        settings = settings.password(password);
    }
    if let Some(file) = options.text("tls-ca") {
        settings = settings.tls_ca(file);
    }
    Ok(Connected { client: connect_checked(settings)?, _keeper: None, _folder: None })
}

/// Refuses a Redis that could never serve us. One that is merely away is waited for.
fn connect_checked(settings: Settings) -> Result<Client> {
    // Scripts that declare their flags came with Redis 7.0.
    let client = Client::connect_with(settings.min_version(7, 0))?;
    if client.is_connected() {
        check_scripts(&client)?;
    }
    Ok(client)
}

/// A script's first call is an EVAL and its second an EVALSHA, and an ACL may forbid either.
fn check_scripts(client: &Client) -> Result {
    let script = Script::new("return 1");
    for _ in 0..2 {
        if let Err(Error::Server(why)) = client.call::<()>(script.call(0)).wait()
            && (why.starts_with("NOPERM") || why.starts_with("ERR unknown command"))
        {
            return Err(format!("Redis does not run scripts for us ({why}); allow the user +@all -@dangerous").into());
        }
    }
    Ok(())
}
