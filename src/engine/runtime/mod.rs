//! What runs handlers and wakes threads: the executor, promises, timers and hand-overs. It knows no socket.

mod backoff;
mod blocking;
mod channel;
pub(crate) mod executor;
mod mailbox;
mod notifier;
pub(crate) mod panics;
mod promise;
pub(crate) mod spin_wait;
mod sync;
mod threads;
mod timer;

pub use backoff::{Backoff, random};
pub use blocking::unblock;
pub use channel::{Receiver, Sender, channel};
pub use mailbox::Mailbox;
pub use notifier::{Notifier, end_turn, outside_turn};
pub use promise::{Abandoned, Promise, Resolver, block_on, promise};
pub use threads::{spawn_core, spawn_stage, spawn_thread};
pub use timer::{Sleep, before, earliest, sleep, sleep_until};
