//! The business threads, and the small executor that they share.
//!
//! All threads take from the same two queues, so no task is tied to a thread that is busy. But
//! spreading a batch of short tasks costs more in wake-ups and cache misses than it gains. So the
//! threads are ranked: the first takes everything, and the next is called only when all before it are
//! busy and work is waiting. It then gives them a head start, unless tasks have been slow lately.

use std::future::Future;
use std::io;
use std::pin::Pin;
use std::sync::atomic::{AtomicBool, AtomicU8, Ordering, fence};
use std::sync::{Arc, Mutex};
use std::task::{Context, Wake, Waker};
use std::thread;
use std::time::{Duration, Instant};

use crossbeam_queue::ArrayQueue;

use super::Notifier;
use super::blocking::BlockingPool;
use super::spin_wait::SpinWait;
use crate::sys;
use crate::sys::lock;
use crate::telemetry::metrics;

/// The longest that work waits for a busy thread while another is idle.
const HEAD_START: Duration = Duration::from_millis(1);
/// Tasks that take this long on average are worth a wake-up each.
const SLOW_TASK: Duration = Duration::from_micros(100);

pub(crate) struct Executor {
    /// Urgent requests, and tasks that were woken: finishing comes before starting.
    first: ArrayQueue<Arc<Task>>,
    fresh: ArrayQueue<Arc<Task>>,
    ranks: Vec<Rank>,
    stopped: AtomicBool,
}

struct Rank {
    busy: AtomicBool,
    notifier: Arc<Notifier>,
}

struct Task {
    state: AtomicU8,
    /// Only the thread that took the task from a queue locks this.
    future: Mutex<Option<Pin<Box<dyn Future<Output = ()> + Send>>>>,
    executor: Arc<Executor>,
}

/// The task is in a queue, or will be put there by the thread that is polling it.
const WOKEN: u8 = 1;
/// The task is being polled, or has finished. A wake must not queue it.
const RUNNING: u8 = 2;

impl Executor {
    /// Callers keep at most `max_tasks` alive. A task is queued once at most, so the queues never overflow.
    pub(crate) fn start(threads: usize, blocking_threads: usize, max_tasks: usize) -> io::Result<Arc<Self>> {
        let executor = Arc::new(Self {
            first: ArrayQueue::new(max_tasks),
            fresh: ArrayQueue::new(max_tasks),
            ranks: (0..threads)
                .map(|_| Rank { busy: AtomicBool::new(false), notifier: Notifier::for_thread() })
                .collect(),
            stopped: AtomicBool::new(false),
        });
        let depth = |executor: &Self| (executor.first.len() + executor.fresh.len()) as f64;
        metrics::gauge(
            "bidloop_queue_depth",
            crate::telemetry::QUEUE_DEPTH_HELP,
            &[("queue", "business")],
            &executor,
            depth,
        );
        let blocking = BlockingPool::new(blocking_threads);
        for rank in 0..threads {
            let (executor, blocking) = (executor.clone(), blocking.clone());
            // These threads do not work in turns: a ring held back would wait for the next handler, however slow.
            crate::engine::runtime::spawn_thread(&format!("business-{rank}"), move || {
                sys::run_in_batches();
                blocking.adopt();
                executor.run(rank);
            })?;
        }
        Ok(executor)
    }

    /// The future must not panic.
    pub(crate) fn spawn(self: &Arc<Self>, urgent: bool, future: impl Future<Output = ()> + Send + 'static) {
        let future = Mutex::new(Some(Box::pin(future) as _));
        let task = Arc::new(Task { state: AtomicU8::new(WOKEN), future, executor: self.clone() });
        self.enqueue(if urgent { &self.first } else { &self.fresh }, task);
    }

    /// How many new requests are waiting for a thread.
    pub(crate) fn backlog(&self) -> usize {
        self.fresh.len()
    }

    /// Each thread ends when it next runs out of work.
    pub(crate) fn stop(&self) {
        self.stopped.store(true, Ordering::Relaxed);
        self.ranks.iter().for_each(|rank| rank.notifier.notify_now());
    }

    fn enqueue(&self, queue: &ArrayQueue<Arc<Task>>, task: Arc<Task>) {
        assert!(queue.push(task).is_ok(), "more tasks were admitted than the queues hold");
        // Pairs with the fence in `run`: either we see that a thread is busy and call the next, or that
        // thread sees our task before it starts on another.
        fence(Ordering::SeqCst);
        if let Some(idle) = self.first_idle() {
            idle.notifier.notify();
        }
    }

    fn first_idle(&self) -> Option<&Rank> {
        self.ranks.iter().find(|rank| !rank.busy.load(Ordering::Relaxed))
    }

    fn has_work(&self) -> bool {
        !self.first.is_empty() || !self.fresh.is_empty()
    }

    fn run(&self, rank: usize) {
        let Rank { busy, notifier } = &self.ranks[rank];
        let called = || self.has_work() || self.stopped.load(Ordering::Relaxed);
        let mut spin_wait = SpinWait::default();
        while !self.stopped.load(Ordering::Relaxed) {
            busy.store(true, Ordering::Relaxed);
            fence(Ordering::SeqCst);
            let tasks_are_slow = self.run_until_idle();
            busy.store(false, Ordering::Relaxed);
            if rank == 0 {
                spin_wait.wait(&mut (), |()| called(), |()| notifier.park(None, called));
            } else {
                notifier.park(None, called);
                if !tasks_are_slow {
                    thread::sleep(HEAD_START);
                }
            }
        }
    }

    /// Says whether the tasks were slow.
    fn run_until_idle(&self) -> bool {
        let (start, mut tasks) = (Instant::now(), 0);
        while let Some(task) = self.first.pop().or_else(|| self.fresh.pop()) {
            // This task may take long, so what is behind it needs someone else on call.
            if let Some(idle) = self.first_idle().filter(|_| self.has_work()) {
                idle.notifier.notify_now();
            }
            task.poll();
            tasks = u32::saturating_add(tasks, 1);
        }
        tasks > 0 && start.elapsed() > SLOW_TASK * tasks
    }
}

impl Task {
    fn poll(self: Arc<Self>) {
        // A swap, to acquire what a second waker wrote while the task was already queued.
        self.state.swap(RUNNING, Ordering::AcqRel);
        let waker = Waker::from(self.clone());
        let mut future = lock(&self.future);
        if future.as_mut().is_none_or(|future| future.as_mut().poll(&mut Context::from_waker(&waker)).is_ready()) {
            *future = None;
            return;
        }
        drop(future);
        // A wake that landed during the poll left the queueing to us.
        if self.state.fetch_and(!RUNNING, Ordering::AcqRel) & WOKEN != 0 {
            self.executor.enqueue(&self.executor.fresh, self.clone());
        }
    }
}

impl Wake for Task {
    fn wake(self: Arc<Self>) {
        if self.state.fetch_or(WOKEN, Ordering::AcqRel) == 0 {
            self.executor.enqueue(&self.executor.first, self.clone());
        }
    }
}
