//! The handle that callers hold, and the little that it shares with the IO thread.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use crossbeam_queue::SegQueue;

use super::driver::Driver;
use super::job::{Load, Outcome, Submission};
use super::{Argument, Command, Error, FromReply, Reply, Script, Settings};
use crate::engine::net::Poller;
use crate::engine::runtime::{Notifier, spawn_stage};
use crate::engine::{Promise, promise};
use crate::telemetry::{QUEUE_DEPTH_HELP, metrics};

/// How long [`Client::connect`] waits for a verdict on the first attempt.
const FIRST_ATTEMPT: Duration = Duration::from_secs(10);

/// A reply to come: `.await` it, `.wait()` for it or give it a callback. The command runs even if it is dropped.
pub type Pending<T> = Promise<T, Error, Reply>;

/// The results of a [`Client::pipeline`] to come, in the order of its commands.
pub type Pipelined<T> = Promise<Vec<Result<T, Error>>, Error, Vec<Result<Reply, Error>>>;

/// A handle to the Redis IO thread. Clones share it; after the last is dropped, the thread finishes what is
/// outstanding and ends. Nothing but connecting blocks.
#[derive(Clone)]
pub struct Client(Arc<Handle>);

struct Handle(Arc<Shared>);

pub(super) struct Shared {
    /// The load bounds it. Unlike a mailbox, it takes memory only for what is waiting.
    pub orders: SegQueue<Submission>,
    pub notifier: Arc<Notifier>,
    pub load: Load,
    pub connected: AtomicBool,
    pub closing: AtomicBool,
}

impl Drop for Handle {
    fn drop(&mut self) {
        // Release pairs with the driver's Acquire, so that it sees every order's load before it decides to end.
        self.0.closing.store(true, Ordering::Release);
        self.0.notifier.notify();
    }
}

impl Client {
    /// Connects to a URL that [`Settings::parse`] accepts. See [`Client::connect_with`].
    pub fn connect(url: &str) -> Result<Self, Error> {
        Self::connect_with(Settings::parse(url)?)
    }

    /// Starts the IO thread, and waits for its first attempt to connect.
    ///
    /// It fails if Redis refuses the login or the database. It succeeds if Redis is merely away: the thread
    /// keeps trying, and commands wait for it until their deadlines.
    pub fn connect_with(settings: Settings) -> Result<Self, Error> {
        settings.check()?;
        let cannot_start = |error| Error::NotRun(format!("cannot start the Redis IO thread: {error}"));
        let poller = Poller::new().map_err(cannot_start)?;
        let shared = Arc::new(Shared {
            orders: SegQueue::new(),
            notifier: poller.notifier().clone(),
            load: Load::default(),
            connected: AtomicBool::new(false),
            closing: AtomicBool::new(false),
        });
        let depth = |shared: &Shared| shared.load.orders() as f64;
        metrics::gauge("bidloop_queue_depth", QUEUE_DEPTH_HELP, &[("queue", "redis")], &shared, depth);
        let (client, (verdict, first_attempt)) = (Self(Arc::new(Handle(shared.clone()))), promise());
        spawn_stage("redis", move || Driver::new(settings, poller, shared, verdict).run()).map_err(cannot_start)?;
        first_attempt.wait_timeout(FIRST_ATTEMPT).transpose()?;
        Ok(client)
    }

    /// Sends any command or script call. Commands from one thread reach a node in the order of their calls.
    pub fn call<T: FromReply>(&self, command: Command) -> Pending<T> {
        self.submit(command.check().map(|()| command))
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
        let (commands, (resolver, outcomes)) = (Vec::from_iter(commands), promise());
        if commands.is_empty() {
            resolver.resolve(Ok(Vec::new()));
        } else if let Err(error) = commands.iter().try_for_each(Command::check).and_then(|()| self.admit(&commands)) {
            resolver.resolve(Err(error));
        } else {
            self.post(Submission::Pipeline(commands, resolver));
        }
        outcomes.decoded(|outcomes: Vec<Outcome>| Ok(outcomes.into_iter().map(|one| T::from_reply(one?)).collect()))
    }

    /// Runs `commands` between MULTI and EXEC. `T` is read from the array of their replies.
    ///
    /// If Redis refuses one of them, none runs, and its error comes as [`Error::NotRun`]. One that fails while
    /// running undoes nothing; ask for a `Vec<Result<_, Error>>` to see the others' replies. The block has the
    /// earliest of the commands' deadlines, and is idempotent if all of them are.
    pub fn transaction<T: FromReply>(&self, commands: impl IntoIterator<Item = Command>) -> Pending<T> {
        self.submit(Command::transaction(commands))
    }

    /// Has Redis compile a script without running it. A fault in it comes as [`Error::Server`].
    pub fn load(&self, script: &Script) -> Pending<()> {
        self.call(script.load())
    }

    /// Whether a primary is taking commands: in a cluster, at least one. It costs one atomic load.
    pub fn is_connected(&self) -> bool {
        self.shared().connected.load(Ordering::Relaxed)
    }

    fn shared(&self) -> &Shared {
        &self.0.0
    }

    fn submit<T: FromReply>(&self, command: Result<Command, Error>) -> Pending<T> {
        let (resolver, reply) = promise();
        match command.and_then(|command| self.admit(std::slice::from_ref(&command)).map(|()| command)) {
            Ok(command) => self.post(Submission::One(command, resolver)),
            Err(error) => resolver.resolve(Err(error)),
        }
        reply.decoded(T::from_reply)
    }

    fn admit(&self, commands: &[Command]) -> Result<(), Error> {
        self.shared().load.admit(commands)
    }

    fn post(&self, order: Submission) {
        self.shared().orders.push(order);
        self.shared().notifier.notify();
    }
}
