//! The handle that callers hold.

use std::cell::RefCell;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::{Duration, Instant};

use super::argument::Argument;
use super::call::{Call, MAX_BYTES, MAX_CALLS, Outcome};
use super::command::Command;
use super::error::Error;
use super::io_thread::{Inbox, IoThread};
use super::reply::{FromReply, Reply};
use super::script::Script;
use super::settings::Settings;
use super::topology::{Health, Topology};
use super::trouble::{Status, Trouble};
use crate::engine::net::Poller;
use crate::engine::net::link::Connector;
use crate::engine::runtime::{PromisePool, Sender, channel, spawn_stage};
use crate::engine::{Promise, promise};

/// How long [`Client::connect`] waits for a verdict on the first attempt.
const FIRST_ATTEMPT: Duration = Duration::from_secs(10);

thread_local! {
    static PROMISES: RefCell<PromisePool<Reply, Error>> = const { RefCell::new(PromisePool::new()) };
}

/// A reply to come: `.await` it, `.wait()` for it or give it a callback. The command runs even if it is dropped.
pub type Pending<T> = Promise<T, Error, Reply>;

/// The results of a [`Client::pipeline`] to come, in the order of its commands.
pub type Pipelined<T> = Promise<Vec<Result<T, Error>>, Error, Vec<Result<Reply, Error>>>;

/// A handle to the Redis IO thread. Clones share it; after the last is dropped, the thread finishes what is
/// outstanding and ends. Nothing but connecting blocks.
#[derive(Clone)]
pub struct Client(Arc<Handle>);

/// Calls only read this, so all threads can keep it in their caches.
struct Handle {
    calls: Sender<Call>,
    is_closed: Arc<AtomicBool>,
    status: Arc<Status>,
}

impl Drop for Handle {
    fn drop(&mut self) {
        // Release pairs with the Acquire in `Inbox::has_ended`, so that the IO thread sees every call before it ends.
        self.is_closed.store(true, Ordering::Release);
        self.calls.notifier().notify();
    }
}

impl Client {
    /// Connects to a URL that [`Settings::parse`] accepts. See [`Client::connect_with`].
    pub fn connect(url: &str) -> Result<Self, Error> {
        Self::connect_with(Settings::parse(url)?)
    }

    /// Starts the IO thread, and waits for its first attempt to connect.
    ///
    /// It fails if Redis refuses the login or the database, or has a bad certificate. It succeeds if Redis is
    /// merely away: the thread keeps trying, and commands wait for it until their deadlines.
    pub fn connect_with(settings: Settings) -> Result<Self, Error> {
        settings.check()?;
        let tls = settings.tls_client()?;
        let cannot_start = |error| Error::NotRun(format!("cannot start the Redis IO thread: {error}"));
        let poller = Poller::new().map_err(cannot_start)?;
        let (sender, receiver) = channel(MAX_CALLS, poller.notifier().clone());
        let inbox = Inbox { calls: receiver, is_closed: Arc::default() };
        let client =
            Self(Arc::new(Handle { calls: sender, is_closed: inbox.is_closed.clone(), status: Arc::default() }));

        let (verdict, first_attempt) = promise();
        let health = Health::new(client.0.status.clone(), settings.contacts.clone(), verdict);
        let run = move || {
            let timeout = settings.timeout;
            let topology = Topology::new(settings, Connector::new(&poller, tls), health);
            IoThread::new(inbox, poller, topology, timeout).run();
        };
        spawn_stage("redis", run).map_err(cannot_start)?;
        first_attempt.wait_timeout(FIRST_ATTEMPT).transpose()?;
        Ok(client)
    }

    /// Sends any command or script call. Commands from one thread reach a node in the order of their calls.
    pub fn call<T: FromReply>(&self, command: Command) -> Pending<T> {
        if let Err(error) = command.check() {
            return Self::refuse(error);
        }
        // The pool is gone if the thread is ending.
        let (resolver, reply) = PROMISES.try_with(|pool| pool.borrow_mut().promise()).unwrap_or_else(|_| promise());
        self.send(Call::Single(command, resolver));
        reply.decoded(T::from_reply)
    }

    /// GET.
    pub fn get(&self, key: impl Argument) -> Pending<Option<Vec<u8>>> {
        self.call(Command::new("GET").arg(key))
    }

    /// SET.
    pub fn set(&self, key: impl Argument, value: impl Argument) -> Pending<()> {
        self.call(Command::new("SET").arg(key).arg(value))
    }

    /// Hands `commands` over together. Each succeeds or fails by itself, and in a cluster goes to its own
    /// node. The outer error means that none was sent.
    pub fn pipeline<T: FromReply>(&self, commands: impl IntoIterator<Item = Command>) -> Pipelined<T> {
        let commands = Vec::from_iter(commands);
        let (resolver, outcomes) = promise();
        if commands.is_empty() {
            resolver.resolve(Ok(Vec::new()));
        } else if let Err(error) = commands.iter().try_for_each(Command::check) {
            resolver.resolve(Err(error));
        } else {
            self.send(Call::Group(commands, resolver));
        }
        outcomes.decoded(|outcomes: Vec<Outcome>| Ok(outcomes.into_iter().map(|one| T::from_reply(one?)).collect()))
    }

    /// Runs `commands` between MULTI and EXEC. `T` is read from the array of their replies.
    ///
    /// If Redis refuses one of them, none runs, and its error comes as [`Error::NotRun`]. One that fails while
    /// running undoes nothing; ask for a `Vec<Result<_, Error>>` to see the others' replies. The block has the
    /// earliest of the commands' deadlines, and is idempotent if all of them are.
    pub fn transaction<T: FromReply>(&self, commands: impl IntoIterator<Item = Command>) -> Pending<T> {
        Command::transaction(commands).map_or_else(Self::refuse, |block| self.call(block))
    }

    /// Has Redis compile a script without running it. A fault in it comes as [`Error::Server`].
    pub fn load(&self, script: &Script) -> Pending<()> {
        self.call(script.load())
    }

    /// Whether a primary is taking commands: in a cluster, at least one. It costs one atomic load.
    pub fn is_connected(&self) -> bool {
        self.0.status.is_connected()
    }

    /// What is wrong with Redis, if anything: the latest fault of a connection that is not yet well again, or else
    /// a refusal in the last three seconds that was about the server or the ACL, and not about one command.
    ///
    /// It explains failures, and does not predict them: a Redis that is out of memory still serves reads.
    pub fn trouble(&self) -> Option<Trouble> {
        self.0.status.trouble(Instant::now())
    }

    /// The reply to a command that is not sent.
    pub(crate) fn refuse<T: FromReply>(error: Error) -> Pending<T> {
        Promise::ready(Err(error)).decoded(T::from_reply)
    }

    #[inline]
    fn send(&self, call: Call) {
        if call.bytes() > MAX_BYTES {
            call.refuse(Error::Invalid("a command or pipeline for Redis is over 256 MiB; send it in parts".into()));
        } else if let Err(call) = self.0.calls.send(call) {
            call.refuse(Error::Overloaded);
        }
    }
}
