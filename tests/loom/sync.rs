//! Loom's models of the primitives in `src/engine/runtime/sync.rs`.

use std::collections::VecDeque;
use std::sync::atomic::Ordering::{Acquire, Release};

pub use loom::sync::atomic::{AtomicBool, AtomicU8, AtomicUsize, fence};
pub use loom::sync::{Mutex, MutexGuard};

pub fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap()
}

/// Loom's macro does not take `const` blocks.
macro_rules! modelled_thread_local {
    ($($(#[$doc:meta])* static $name:ident: $kind:ty = const { $value:expr };)*) => {
        loom::thread_local! { $(static $name: $kind = $value;)* }
    };
}
pub(crate) use modelled_thread_local as thread_local;

/// Time does not pass in a model, so a sleep only lets the others run, and a timeout never rescues a sleeper.
pub mod thread {
    use std::sync::Arc;
    use std::time::Duration;

    use loom::sync::{Condvar, Mutex};

    /// Loom's own `park` shares its state with every other kind of blocking, and can lose a token.
    #[derive(Clone, Default)]
    pub struct Thread(Arc<Parker>);

    #[derive(Default)]
    struct Parker {
        has_token: Mutex<bool>,
        unparked: Condvar,
    }

    loom::thread_local!(static CURRENT: Thread = Thread::default());

    impl Thread {
        pub fn unpark(&self) {
            *super::lock(&self.0.has_token) = true;
            self.0.unparked.notify_one();
        }
    }

    pub fn current() -> Thread {
        CURRENT.with(Thread::clone)
    }

    pub fn park() {
        let Thread(parker) = current();
        let mut has_token = super::lock(&parker.has_token);
        while !*has_token {
            has_token = parker.unparked.wait(has_token).unwrap();
        }
        *has_token = false;
    }

    pub fn park_timeout(_: Duration) {
        park();
    }

    pub fn sleep(_: Duration) {
        loom::thread::yield_now();
    }
}

/// A flag stands for the pointer, and has its orderings. The box waits beside it, where loom does not look.
pub struct AtomicBox<T> {
    is_full: AtomicBool,
    value: std::sync::Mutex<Option<Box<T>>>,
}

impl<T> AtomicBox<T> {
    pub fn empty() -> Self {
        Self { is_full: AtomicBool::new(false), value: std::sync::Mutex::new(None) }
    }

    pub fn take(&self) -> Option<Box<T>> {
        self.is_full.swap(false, Acquire).then(|| self.value.lock().unwrap().take().unwrap())
    }

    pub fn put(&self, value: Box<T>) {
        assert!(self.value.lock().unwrap().replace(value).is_none());
        // A swap for the store, since loom cannot order a plain store after another thread's swap.
        self.is_full.swap(true, Release);
    }
}

/// As weak as a queue may be: looking at its length orders nothing that a missing fence could hide behind.
pub struct ArrayQueue<T> {
    items: Mutex<VecDeque<T>>,
    len: AtomicUsize,
    capacity: usize,
}

impl<T> ArrayQueue<T> {
    pub fn new(capacity: usize) -> Self {
        Self { items: Mutex::new(VecDeque::new()), len: AtomicUsize::new(0), capacity }
    }

    pub fn push(&self, item: T) -> Result<(), T> {
        let mut items = lock(&self.items);
        if items.len() == self.capacity {
            return Err(item);
        }
        items.push_back(item);
        self.len.store(items.len(), Release);
        Ok(())
    }

    pub fn pop(&self) -> Option<T> {
        if self.is_empty() {
            return None;
        }
        let mut items = lock(&self.items);
        let item = items.pop_front()?;
        self.len.store(items.len(), Release);
        Some(item)
    }

    pub fn len(&self) -> usize {
        self.len.load(Acquire)
    }

    pub fn is_empty(&self) -> bool {
        self.len() == 0
    }
}
