//! Lua functions: each `<namespace>/<function>.lua` of a folder, run inside Redis.
//!
//! Loading blocks the thread that asks for it. Calls run on the business threads, and wait for Redis
//! without holding them.

mod call;
mod header;
mod source;

use std::fmt;
use std::path::Path;
use std::time::{Duration, Instant};

use self::source::Source;
use super::functions::Functions;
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
        let sources = source::read_folder(folder).map_err(ScriptError::Faulty)?;
        Ok(Self(sources))
    }

    /// Loads each script into Redis, which finds out whether it compiles. This blocks.
    pub fn compile(&self, redis: &redis::Client) -> Result<(), ScriptError> {
        for source in &self.0 {
            let mut load = source.script.load();
            if !redis.is_connected() {
                load = load.deadline(Instant::now() + TIMEOUT_WHILE_AWAY);
            }
            match redis.call::<()>(load).wait() {
                Ok(()) => {}
                Err(redis::Error::Server(message)) => return Err(ScriptError::Faulty(source.explain(&message))),
                Err(other) => return Err(ScriptError::Unchecked(other)),
            }
        }
        Ok(())
    }

    /// Replaces all the Lua functions of `functions` at once, or on failure none. Returns how many there are now.
    pub fn install(self, functions: &Functions, redis: &redis::Client) -> Result<usize, ScriptError> {
        let count = self.0.len();
        let mut loaded = Vec::new();
        for source in self.0 {
            let function = call::function(source, redis.clone()).map_err(ScriptError::Faulty)?;
            loaded.push(function);
        }
        functions.replace_lua(loaded).map_err(ScriptError::Faulty)?;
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
