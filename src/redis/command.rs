//! A command, encoded into one buffer on the caller's thread.

use std::sync::Arc;
use std::time::{Duration, Instant};

use super::argument::Argument;
use super::catalog::{self, Effect};
use super::error::Error;
use super::resp::{self, Items};
use super::script::Script;
use super::slot::slot_of;
use crate::engine::net::buffer_pool;
use crate::engine::runtime::earliest;

/// Room for a usual command. The same buffer carries a small reply back.
pub(super) const USUAL_BYTES: usize = 256;
pub(super) const MAX_TIMEOUT: Duration = Duration::from_secs(365 * 86_400);

/// A command with its arguments. Each argument is sent as one string, whatever bytes it holds.
#[derive(Clone)]
#[must_use = "a command does nothing until it is given to a client"]
pub struct Command {
    pub(super) bytes: Vec<u8>,
    pub(super) form: Form,
    /// How many strings `bytes` holds; for a transaction, how many commands.
    count: u32,
    effect: Effect,
    pub(super) slot: Option<u16>,
    pub(super) idempotent: bool,
    pub(super) deadline: Option<Instant>,
}

#[derive(Clone)]
pub(super) enum Form {
    /// The bytes lack only the array's header.
    Plain,
    /// The bytes start at the count of keys. The IO thread chooses between EVAL and EVALSHA.
    Script(Arc<Script>),
    /// The bytes are complete, from MULTI to EXEC.
    Transaction,
}

impl Command {
    /// Starts a command. A subcommand, as in `CONFIG GET`, is its first argument.
    #[inline(always)]
    pub fn new(name: &str) -> Self {
        Self::empty(Form::Plain, catalog::effect(name.as_bytes())).arg(name)
    }

    #[inline(always)]
    fn empty(form: Form, effect: Effect) -> Self {
        let bytes = buffer_pool::take(USUAL_BYTES);
        Self { bytes, form, count: 0, effect, slot: None, idempotent: effect == Effect::Reads, deadline: None }
    }

    /// Appends a key or another argument.
    #[inline(always)]
    pub fn arg(mut self, argument: impl Argument) -> Self {
        self.push(argument);
        self
    }

    /// Appends each of `arguments`.
    pub fn args(mut self, arguments: impl IntoIterator<Item: Argument>) -> Self {
        for argument in arguments {
            self.push(argument);
        }
        self
    }

    /// Like [`Command::arg`], for loops.
    #[inline(always)]
    pub fn push(&mut self, argument: impl Argument) {
        resp::put_string(&mut self.bytes, argument);
        self.count += 1;
    }

    /// Fails the command at this time, instead of after the client's timeout. If it is still
    /// queued then, it is never sent.
    #[inline]
    pub fn deadline(mut self, deadline: Instant) -> Self {
        self.deadline = Some(deadline);
        self
    }

    /// Sets the deadline this far from now.
    pub fn timeout(self, timeout: Duration) -> Self {
        self.deadline(Instant::now() + timeout.min(MAX_TIMEOUT))
    }

    /// Declares that running it twice is harmless, so that it is sent again when a connection dies under it.
    /// The common reads, such as GET and HMGET, are so already.
    pub fn idempotent(mut self) -> Self {
        self.idempotent = true;
        self
    }

    /// In a cluster, sends it to the node that owns `key`. For commands without a key, such as INFO.
    pub fn on_node_of(mut self, key: impl AsRef<[u8]>) -> Self {
        self.slot = Some(slot_of(key.as_ref()));
        self
    }

    /// Wraps `commands` in MULTI and EXEC, as one item that nothing can come between.
    pub(super) fn transaction(commands: impl IntoIterator<Item = Self>) -> Result<Self, Error> {
        let mut block = Self::empty(Form::Transaction, Effect::Reads);
        block.bytes.extend_from_slice(b"*1\r\n$5\r\nMULTI\r\n");
        for command in commands {
            command.check()?;
            // NOSCRIPT could not be mended here: the rest of the block would have committed.
            command.encode(&mut block.bytes, |_| true);
            block.count += 1;
            block.idempotent &= command.idempotent;
            block.slot = block.slot.or_else(|| command.slot());
            block.deadline = earliest(block.deadline, command.deadline);
            buffer_pool::put(command.bytes);
        }
        block.bytes.extend_from_slice(b"*1\r\n$4\r\nEXEC\r\n");
        Ok(block)
    }

    /// Refuses a command that cannot share a pipeline.
    #[inline]
    pub(super) fn check(&self) -> Result<(), Error> {
        if self.effect == Effect::Suspect
            && let Some(why) = catalog::objection(self.words())
        {
            return Err(Error::Invalid(why));
        }
        Ok(())
    }

    fn words(&self) -> Items<'_> {
        Items::new(self.count as usize, &self.bytes)
    }

    /// The hash slot, unless it has no key.
    pub(super) fn slot(&self) -> Option<u16> {
        if self.slot.is_some() {
            return self.slot;
        }
        let key = match self.form {
            Form::Plain => catalog::first_key(self.words()),
            Form::Script(_) => catalog::script_key(self.words().filter_map(|word| word.as_bytes())),
            Form::Transaction => None,
        };
        key.map(slot_of)
    }

    /// How many replies Redis gives to it.
    pub(super) fn replies(&self) -> u32 {
        match self.form {
            Form::Plain | Form::Script(_) => 1,
            Form::Transaction => self.count + 2,
        }
    }

    pub(super) fn encode(&self, output: &mut Vec<u8>, needs_source: impl FnOnce(&Script) -> bool) {
        match &self.form {
            Form::Plain => resp::put_number(output, b'*', self.count.into()),
            Form::Script(script) => {
                resp::put_number(output, b'*', i64::from(self.count) + 2);
                output.extend_from_slice(script.opening(needs_source(script)));
            }
            Form::Transaction => {}
        }
        output.extend_from_slice(&self.bytes);
    }
}

impl Script {
    /// Starts a call. Its first `keys` arguments are KEYS, and the rest ARGV.
    pub fn call(&self, keys: usize) -> Command {
        Command::empty(Form::Script(self.local_handle()), Effect::Writes).arg(keys)
    }

    /// The command that compiles it without running it.
    pub(crate) fn load(&self) -> Command {
        Command::new("SCRIPT").arg("LOAD").arg(self.source()).idempotent()
    }
}
