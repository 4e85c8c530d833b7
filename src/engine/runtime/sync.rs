//! The primitives that the hand-overs are built from.
//!
//! They are named in one place so that `tests/loom` can compile the same files against loom's models of them.

pub(super) use std::sync::Mutex;
pub(super) use std::sync::atomic::{AtomicBool, AtomicU8, AtomicUsize, fence};
pub(super) use std::{thread, thread_local};

pub(super) use crossbeam_queue::ArrayQueue;

pub(super) use crate::sys::{AtomicBox, lock};
