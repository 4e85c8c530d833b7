//! The Redis that `serve` uses.

use std::path::Path;

use bidloop::redis::Client;

use super::{Options, Result};

/// Dropping it stops the private Redis, if there is one.
pub struct Connected {
    pub client: Client,
}

pub fn connect(_options: &Options, _data: &Path) -> Result<Connected> {
    Ok(Connected { client: Client })
}
