//! Starting the business threads, and what a task may ask of the server that it runs in.

use std::cell::RefCell;
use std::convert::identity;
use std::future::Future;
use std::io;
use std::pin::{Pin, pin};
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};

use super::blocking::BlockingPool;
use super::executor::{Executor, Spawner};
use super::latch::Latch;
use super::promise::{Promise, promise};
use super::refusal::Refusal;
use super::threads::spawn_core;
use super::{balancer, panics};
use crate::telemetry::{QUEUE_DEPTH_HELP, metrics};

/// A task that belongs to no request.
pub(crate) type Background = Pin<Box<dyn Future<Output = ()> + Send>>;

/// One server's business threads, and all that runs on them.
pub(crate) struct Business {
    pub(crate) executor: Arc<Executor>,
    blocking: BlockingPool,
    /// Opened when the server begins to stop.
    pub(crate) stopping: Arc<Latch>,
    pub(crate) background: Arc<BackgroundCount>,
}

/// Counts the background tasks, to limit them and to wait for them.
pub(crate) struct BackgroundCount {
    /// The tasks, and one for the server until it has finished its requests.
    alive: AtomicUsize,
    max_tasks: usize,
    all_ended: Arc<Latch>,
}

/// One of those who are counted.
struct Counted(Arc<BackgroundCount>);

/// What a business thread knows.
struct ThreadContext {
    business: Arc<Business>,
    spawner: Spawner<Background, Background>,
}

thread_local! {
    static CONTEXT: RefCell<Option<ThreadContext>> = const { RefCell::new(None) };
}

impl Business {
    pub(crate) fn new(
        threads: usize,
        blocking_threads: usize,
        blocking_niceness: u8,
        max_background_tasks: usize,
    ) -> Arc<Self> {
        let executor = Arc::new(Executor::new(threads));
        metrics::gauge("bidloop_queue_depth", QUEUE_DEPTH_HELP, &[("queue", "business")], &executor, |executor| {
            executor.threads.iter().map(|thread| thread.queue().count() as f64).sum()
        });
        let background =
            BackgroundCount { alive: AtomicUsize::new(1), max_tasks: max_background_tasks, all_ended: Arc::default() };
        Arc::new(Self {
            executor,
            blocking: BlockingPool::new(blocking_threads, blocking_niceness),
            stopping: Arc::default(),
            background: Arc::new(background),
        })
    }

    /// The threads run until [`Executor::stop`].
    pub(crate) fn start_threads(self: &Arc<Self>) -> io::Result<()> {
        for index in 0..self.executor.threads.len() {
            let business = self.clone();
            // These threads do not work in turns: a deferred notification would wait for the next handler.
            spawn_core(&format!("business-{index}"), move || business.enter(index, || business.executor.run(index)))?;
        }
        if self.executor.threads.len() > 1 {
            let executor = self.executor.clone();
            spawn_core("balancer", move || balancer::run(&executor))?;
        }
        Ok(())
    }

    /// Lets `work`, which must not panic, call [`spawn`], [`unblock`] and [`stopping`]. Its tasks start on `home`.
    pub(crate) fn enter<T>(self: &Arc<Self>, home: usize, work: impl FnOnce() -> T) -> T {
        let spawner = self.executor.spawner(home, identity);
        let outer = CONTEXT.replace(Some(ThreadContext { business: self.clone(), spawner }));
        let output = work();
        drop(CONTEXT.replace(outer));
        output
    }

    /// Starts a background task from a thread that is not a business thread.
    pub(crate) fn spawn(&self, home: usize, task: Background) {
        let counted = self.background.add();
        self.executor.spawner(home, identity).spawn(false, async move {
            task.await;
            drop(counted);
        });
    }
}

impl BackgroundCount {
    fn add(self: &Arc<Self>) -> Counted {
        self.alive.fetch_add(1, SeqCst);
        Counted(self.clone())
    }

    fn is_full(&self) -> bool {
        self.alive.load(SeqCst) > self.max_tasks
    }

    fn remove(&self) {
        if self.alive.fetch_sub(1, SeqCst) == 1 {
            self.all_ended.open();
        }
    }

    /// Call once, when no request is left that could start a task. The future is ready when no task is left.
    pub(crate) fn finish(&self) -> impl Future<Output = ()> + use<> {
        self.remove();
        self.all_ended.opened()
    }
}

impl Drop for Counted {
    fn drop(&mut self) {
        self.0.remove();
    }
}

fn current(function: &str) -> Arc<Business> {
    let business = CONTEXT.with_borrow(|context| Some(context.as_ref()?.business.clone()));
    business.unwrap_or_else(|| {
        panic!("`{function}` is for async handlers and tasks; in a test, call it inside `engine::run`")
    })
}

/// Runs `work` on the blocking pool. It fails if the pool's queue is full, or if `work` panics.
///
/// # Panics
/// When called from anywhere but an async handler or a task.
pub fn unblock<T: Send + 'static>(work: impl FnOnce() -> T + Send + 'static) -> Promise<T, Refusal> {
    current("unblock").blocking.submit(work)
}

/// Runs `future` as a task of its own, which goes on if the promise is dropped or the request is answered.
///
/// It fails, unrun, if [`Config::queue`](crate::engine::Config::queue) such tasks are already running. A server
/// that is stopping waits for its tasks, so one that would run for long should watch [`stopping`].
///
/// # Panics
/// When called from anywhere but an async handler or a task. [`Server::spawn`](crate::engine::Server::spawn)
/// starts a task from outside.
pub fn spawn<T: Send + 'static>(future: impl Future<Output = T> + Send + 'static) -> Promise<T, Refusal> {
    let business = current("spawn");
    if business.background.is_full() {
        return Promise::ready(Err(Refusal::Overloaded));
    }
    let counted = business.background.add();
    let (resolver, result) = promise();
    let task = Box::pin(async move {
        let output = panics::catch_async(pin!(future)).await;
        resolver.resolve(output.ok_or(Refusal::Panicked));
        drop(counted);
    });
    CONTEXT.with_borrow_mut(|context| context.as_mut().expect("`current` found it").spawner.spawn(false, task));
    result
}

/// Waits until the server begins to stop. With [`before`](crate::engine::before), it paces a loop that ends then.
///
/// # Panics
/// When awaited anywhere but in an async handler or a task.
pub async fn stopping() {
    let opened = current("stopping").stopping.opened();
    opened.await;
}
