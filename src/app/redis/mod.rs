//! The Redis that the commands use: the one in `--redis`, or a private one that lives in the data folder.

mod private;

use std::fs;
use std::path::{Path, PathBuf};

use crate::redis::{Client, Settings};
use private::{Folder, Keeper};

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
    Ok(Connected { client: Client::connect(&folder.url())?, _keeper: Some(keeper), _folder: Some(folder) })
}

/// For commands with the flags `--redis`, `--redis-password` and `--data`: finds a running server's Redis,
/// and starts none.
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
    let settings = options.text("redis-password").into_iter().fold(Settings::parse(url)?, Settings::password);
    Ok(Connected { client: Client::connect_with(settings)?, _keeper: None, _folder: None })
}
