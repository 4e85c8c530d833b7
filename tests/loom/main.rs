//! The engine's hand-overs under loom, which runs each test in every order of its threads and with every value
//! that the memory model lets a load see. A lost wake-up shows as a deadlock.
//!
//! The files under test are the real ones. Only `sync` and `scheduling`, which they import, are replaced.

#![allow(dead_code, reason = "the models use a part of each file")]

#[path = "../../src/engine/runtime/balancer.rs"]
mod balancer;
#[path = "../../src/engine/runtime/channel.rs"]
mod channel;
#[path = "../../src/engine/runtime/executor.rs"]
mod executor;
#[path = "../../src/engine/runtime/notifier.rs"]
mod notifier;
#[path = "../../src/engine/runtime/panics.rs"]
mod panics;
#[path = "../../src/engine/runtime/promise.rs"]
mod promise;
#[path = "../../src/sys/mutex.rs"]
mod sys;

mod models;
mod scheduling;
mod sync;
