//! The runtime's parts, each by itself. `tests/loom` checks them against every order of their threads.

mod channel;
mod executor;
mod scheduling;
mod threads;
