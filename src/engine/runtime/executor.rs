//! The executor: what the business threads run.
//!
//! Each business thread has a run queue, which two channels feed. A task has a *home* thread: a worker starts all
//! its tasks on one, and a woken task goes back there. So a batch stays on one core, and threads share nothing.
//! When a thread falls behind, the balancer calls idle ones to take tasks from its queue.
//!
//! A finished task returns to its [`Spawner`] and carries the next job, so a warm spawner does not allocate.

use std::collections::VecDeque;
use std::future::Future;
use std::pin::Pin;
use std::sync::Arc;
use std::sync::atomic::Ordering::{AcqRel, Relaxed};
use std::task::{Context, Poll, Wake, Waker};

use super::channel::{Receiver, Sender, channel};
use super::notifier::Notifier;
use super::panics;
use super::scheduling::{Idle, SpinWait};
use super::sync::{AtomicBool, AtomicU8, AtomicUsize, Mutex, lock};

/// A task is queued once at most, so whoever limits the tasks has bounded the queues too.
const ALL_TASKS: usize = usize::MAX;
const MAX_SPARE_TASKS: usize = 1024;
const NOBODY: usize = usize::MAX;

pub(crate) struct Executor {
    pub(super) threads: Box<[BusinessThread]>,
    pub(super) balancer: Arc<Notifier>,
    is_stopped: AtomicBool,
}

/// Aligned, so that no two threads' state shares a cache line.
#[repr(align(128))]
pub(super) struct BusinessThread {
    /// Only this thread takes the lock, unless it is being looked at or helped.
    queue: Mutex<RunQueue>,
    inbox: Inbox,
    notifier: Arc<Notifier>,
    pub(super) is_busy: AtomicBool,
    /// The thread that the balancer has asked this one to help.
    called_to: AtomicUsize,
}

/// The ways into a run queue.
#[derive(Clone)]
struct Inbox {
    first: Sender<Arc<dyn Runnable>>,
    fresh: Sender<Arc<dyn Runnable>>,
}

pub(super) struct RunQueue {
    /// Urgent tasks, and those that were woken: finishing comes before starting.
    first: Line,
    fresh: Line,
    /// For the balancer, which resets both.
    pub(super) started: usize,
    pub(super) ran_empty: bool,
}

/// The tasks of one priority: those that have been received, and behind them those still in the channel.
struct Line {
    tasks: VecDeque<Arc<dyn Runnable>>,
    receiver: Receiver<Arc<dyn Runnable>>,
}

impl Executor {
    pub(crate) fn new(threads: usize) -> Self {
        Self {
            threads: (0..threads).map(|_| BusinessThread::new()).collect(),
            balancer: Notifier::for_thread(),
            is_stopped: AtomicBool::new(false),
        }
    }

    /// The loop of the business thread with this index.
    pub(super) fn run(&self, index: usize) {
        let thread = &self.threads[index];
        let mut spin_wait = SpinWait::default();
        while !self.is_stopped() {
            thread.is_busy.store(true, Relaxed);
            // A handler may now keep this thread for any length of time, so the balancer must be watching.
            self.balancer.notify();
            self.run_until_idle(thread);
            thread.is_busy.store(false, Relaxed);
            spin_wait.wait(&mut IdleThread { executor: self, thread });
        }
    }

    fn run_until_idle(&self, thread: &BusinessThread) {
        // `NOBODY` is no thread's index.
        let helped = self.threads.get(thread.called_to.swap(NOBODY, Relaxed));
        while !self.is_stopped() {
            let Some(task) = thread.take_task().or_else(|| helped?.take_task()) else { return };
            task.run();
        }
    }

    /// Makes tasks whose home is thread `home`, modulo the number of threads.
    ///
    /// `start` turns a job into its future.
    pub(crate) fn spawner<J, F>(&self, home: usize, start: impl Fn(J) -> F + Send + Sync + 'static) -> Spawner<J, F> {
        let inbox = self.threads[home % self.threads.len()].inbox.clone();
        // Nobody sleeps on this notifier: a spawner looks for finished tasks when it needs one.
        let (finished, returned) = channel(MAX_SPARE_TASKS, Notifier::for_thread());
        let start = Box::new(move |work: &mut Work<J, F>| work.start(&start));
        Spawner { home: Arc::new(Home { inbox, finished, start }), returned, spare: VecDeque::new() }
    }

    /// Whether ordinary tasks with this home are waiting to start.
    pub(crate) fn has_backlog(&self, home: usize) -> bool {
        !self.threads[home % self.threads.len()].queue().fresh.is_empty()
    }

    /// Each thread ends after the task that it is running.
    pub(crate) fn stop(&self) {
        self.is_stopped.store(true, Relaxed);
        self.balancer.notify_now();
        for thread in &self.threads {
            thread.notifier.notify_now();
        }
    }

    pub(super) fn is_stopped(&self) -> bool {
        self.is_stopped.load(Relaxed)
    }
}

impl BusinessThread {
    fn new() -> Self {
        let notifier = Notifier::for_thread();
        let (first, first_receiver) = channel(ALL_TASKS, notifier.clone());
        let (fresh, fresh_receiver) = channel(ALL_TASKS, notifier.clone());
        let queue = RunQueue {
            first: Line { tasks: VecDeque::new(), receiver: first_receiver },
            fresh: Line { tasks: VecDeque::new(), receiver: fresh_receiver },
            started: 0,
            ran_empty: true,
        };
        Self {
            queue: Mutex::new(queue),
            inbox: Inbox { first, fresh },
            notifier,
            is_busy: AtomicBool::new(false),
            called_to: AtomicUsize::new(NOBODY),
        }
    }

    pub(super) fn queue(&self) -> impl std::ops::DerefMut<Target = RunQueue> {
        lock(&self.queue)
    }

    fn take_task(&self) -> Option<Arc<dyn Runnable>> {
        let mut queue = self.queue();
        let task = queue.first.pop().or_else(|| queue.fresh.pop());
        match task {
            Some(_) => queue.started += 1,
            None => queue.ran_empty = true,
        }
        task
    }

    /// Asks this thread to take tasks from another's queue until that is empty.
    pub(super) fn call_to(&self, other: usize) {
        self.called_to.swap(other, Relaxed);
        self.notifier.notify_now();
    }
}

impl RunQueue {
    /// How many tasks are waiting.
    pub(super) fn count(&mut self) -> usize {
        self.first.count() + self.fresh.count()
    }
}

impl Line {
    fn pop(&mut self) -> Option<Arc<dyn Runnable>> {
        if self.tasks.is_empty() {
            self.receiver.receive(&mut self.tasks);
        }
        self.tasks.pop_front()
    }

    fn count(&mut self) -> usize {
        self.receiver.receive(&mut self.tasks);
        self.tasks.len()
    }

    fn is_empty(&self) -> bool {
        self.tasks.is_empty() && self.receiver.is_empty()
    }
}

struct IdleThread<'a> {
    executor: &'a Executor,
    thread: &'a BusinessThread,
}

impl Idle for IdleThread<'_> {
    fn finds_work(&mut self) -> bool {
        let queue = self.thread.queue();
        let has_tasks = !queue.first.is_empty() || !queue.fresh.is_empty();
        has_tasks || self.thread.called_to.load(Relaxed) != NOBODY || self.executor.is_stopped()
    }

    fn sleep(&mut self) {
        let notifier = &self.thread.notifier;
        notifier.park(None, || self.finds_work());
    }
}

/// Starts jobs of one type, `J`, as tasks whose futures are of type `F`. One thread owns it.
pub(crate) struct Spawner<J, F> {
    home: Arc<Home<J, F>>,
    returned: Receiver<Arc<Task<J, F>>>,
    spare: VecDeque<Arc<Task<J, F>>>,
}

struct Home<J, F> {
    inbox: Inbox,
    finished: Sender<Arc<Task<J, F>>>,
    start: Starter<J, F>,
}

/// Makes a future where it will stay. A function that returned it would have all its room copied, used or not.
type Starter<J, F> = Box<dyn Fn(&mut Work<J, F>) + Send + Sync>;

/// Only its wakers and a queue keep a task alive. So a future that nothing can wake is dropped.
struct Task<J, F> {
    state: AtomicU8,
    is_urgent: AtomicBool,
    /// `state` lets only one thread at a time come for this lock.
    work: Mutex<Work<J, F>>,
    home: Arc<Home<J, F>>,
}

/// The job becomes a future at the first poll. A future is much the larger, and so never leaves its core's cache.
struct Work<J, F> {
    job: Option<J>,
    future: Pin<Box<Option<F>>>,
}

impl<J, F> Work<J, F> {
    fn start(&mut self, start: impl Fn(J) -> F) {
        if let Some(job) = self.job.take() {
            self.future.set(Some(start(job)));
        }
    }
}

/// The task waits for a wake, and is in no queue.
const WAITING: u8 = 0;
/// The task is in a queue; or, together with `RUNNING`, the thread that polls it will put it in one.
const WOKEN: u8 = 1;
/// The task is being polled, or has finished. A wake must not queue it.
const RUNNING: u8 = 2;

impl<J: Send + 'static, F: Future<Output = ()> + Send + 'static> Spawner<J, F> {
    /// An urgent task runs before the others.
    pub(crate) fn spawn(&mut self, is_urgent: bool, job: J) {
        if self.spare.is_empty() {
            self.returned.receive(&mut self.spare);
        }
        let task = self.spare.pop_back().unwrap_or_else(|| self.new_task());
        lock(&task.work).job = Some(job);
        task.is_urgent.store(is_urgent, Relaxed);
        // A waker that an earlier future left behind can cause a needless poll, which every future must allow.
        task.state.swap(WOKEN, AcqRel);
        self.home.inbox.push(is_urgent, task);
    }

    fn new_task(&self) -> Arc<Task<J, F>> {
        Arc::new(Task {
            state: AtomicU8::new(RUNNING),
            is_urgent: AtomicBool::new(false),
            work: Mutex::new(Work { job: None, future: Box::pin(None) }),
            home: self.home.clone(),
        })
    }
}

impl Inbox {
    fn push(&self, goes_first: bool, task: Arc<dyn Runnable>) {
        let sender = if goes_first { &self.first } else { &self.fresh };
        // This fails only when the executor has gone, and then the task goes too.
        drop(sender.send(task));
    }
}

/// A [`Task`] with its future's type hidden.
trait Runnable: Send + Sync {
    fn run(self: Arc<Self>);
}

impl<J: Send + 'static, F: Future<Output = ()> + Send + 'static> Runnable for Task<J, F> {
    fn run(self: Arc<Self>) {
        // A swap, to acquire what a second waker wrote while the task was already queued.
        self.state.swap(RUNNING, AcqRel);
        if self.poll().is_ready() {
            drop(self.home.finished.send(self.clone()));
            return;
        }
        // A wake that came during the poll has left the queueing to us. A task that only yields goes to the back
        // of its line, or it would keep new requests from ever starting.
        let state = self.state.fetch_and(!RUNNING, AcqRel);
        if state & WOKEN != 0 {
            self.home.inbox.push(self.is_urgent.load(Relaxed), self.clone());
        }
    }
}

impl<J: Send + 'static, F: Future<Output = ()> + Send + 'static> Task<J, F> {
    /// A future that panics counts as finished.
    fn poll(self: &Arc<Self>) -> Poll<()> {
        let waker = Waker::from(self.clone());
        let mut work = lock(&self.work);
        if work.job.is_some() {
            (self.home.start)(&mut work);
        }
        let future = work.future.as_mut().as_pin_mut().expect("a queued task has a future");
        let outcome = panics::catch(|| future.poll(&mut Context::from_waker(&waker)));
        if outcome == Some(Poll::Pending) {
            return Poll::Pending;
        }
        panics::catch(|| work.future.set(None));
        Poll::Ready(())
    }
}

impl<J: Send + 'static, F: Future<Output = ()> + Send + 'static> Wake for Task<J, F> {
    fn wake(self: Arc<Self>) {
        self.wake_by_ref();
    }

    fn wake_by_ref(self: &Arc<Self>) {
        let state = self.state.fetch_or(WOKEN, AcqRel);
        if state == WAITING {
            self.home.inbox.push(true, self.clone());
        }
    }
}

impl<J, F> Drop for Task<J, F> {
    /// Any thread may drop the last waker, and must outlive a panic in the future's own drop.
    fn drop(&mut self) {
        let mut work = lock(&self.work);
        panics::catch(|| work.job = None);
        panics::catch(|| work.future.set(None));
    }
}
