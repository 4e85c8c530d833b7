//! Lua functions: each `<namespace>/<function>.lua` of a folder, run inside Redis.
//!
//! Loading blocks the thread that asks for it. Calls run on the business threads, and wait for Redis
//! without holding them.

mod call;
mod source;

use std::fmt;
use std::path::Path;
use std::time::{Duration, Instant};

use self::source::Source;
use super::Functions;
use crate::redis;

/// How long a Redis that is not connected may delay loading.
const TIMEOUT_WHILE_AWAY: Duration = Duration::from_secs(1);

/// The Lua functions of a folder: read, but not yet in a registry.
pub struct Scripts(Vec<Source>);

/// Why Lua functions cannot be loaded.
#[derive(Debug)]
pub enum ScriptError {
    /// A file is at fault. The message names it, and the line if there is one.
    Faulty(String),
    /// Redis could not be asked, so the scripts may be sound.
    Unchecked(redis::Error),
}

impl Scripts {
    /// No functions.
    pub const NONE: Self = Self(Vec::new());

    /// Reads the folder. Hidden files, and those that do not end in `.lua`, are passed over.
    pub fn read(folder: &Path) -> Result<Self, ScriptError> {
        source::read_folder(folder).map(Self).map_err(ScriptError::Faulty)
    }

    /// Loads each script into Redis, which finds out whether it compiles. This blocks.
    pub fn compile(&self, redis: &redis::Client) -> Result<(), ScriptError> {
        let load = |source: &Source| {
            let load = source.script.load();
            let load = if redis.is_connected() { load } else { load.deadline(Instant::now() + TIMEOUT_WHILE_AWAY) };
            redis.call::<()>(load).wait().map_err(|error| match error {
                redis::Error::Server(message) => ScriptError::Faulty(source.explain(&message)),
                other => ScriptError::Unchecked(other),
            })
        };
        self.0.iter().try_for_each(load)
    }

    /// Replaces all the Lua functions of `functions` at once, or on failure none. Returns how many there are now.
    pub fn install(self, functions: &Functions, redis: &redis::Client) -> Result<usize, ScriptError> {
        let count = self.0.len();
        let loaded = self.0.into_iter().map(|source| call::function(source, redis.clone()));
        loaded
            .collect::<Result<_, _>>()
            .and_then(|loaded| functions.replace_lua(loaded))
            .map_err(ScriptError::Faulty)?;
        Ok(count)
    }
}

impl fmt::Display for ScriptError {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Self::Faulty(message) => f.write_str(message),
            Self::Unchecked(error) => write!(f, "cannot check the Lua functions: {error}"),
        }
    }
}

impl std::error::Error for ScriptError {}
