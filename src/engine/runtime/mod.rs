//! What runs handlers and wakes threads: the executor, promises, timers and hand-overs. It knows no socket.

mod backoff;
mod balancer;
mod blocking;
mod business;
mod channel;
mod executor;
mod latch;
mod notifier;
pub(crate) mod panics;
mod promise;
mod refusal;
pub(crate) mod scheduling;
mod sync;
#[cfg(test)]
mod tests;
mod threads;
mod timer;

pub use business::{spawn, stopping, unblock};
pub use promise::{Abandoned, Promise, Resolver, block_on, promise};
pub use refusal::Refusal;
pub use timer::{Sleep, before, sleep, sleep_until};

pub(crate) use backoff::Backoff;
#[cfg(any(feature = "rpc", feature = "store"))]
pub(crate) use backoff::random;
#[cfg(feature = "bidder")]
pub(crate) use blocking::BlockingPool;
pub(crate) use business::{Background, Business};
pub(crate) use channel::{Receiver, Sender, channel};
pub(crate) use executor::{Executor, Spawner};
pub(crate) use notifier::{Notifier, end_turn};
pub(crate) use promise::PromisePool;
pub(crate) use threads::{spawn_core, spawn_stage, spawn_thread};
pub(crate) use timer::{earliest, from_now};
