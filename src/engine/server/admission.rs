//! Admission: where overload is refused.
//!
//! Each worker keeps an account for each port, so a flood on one port leaves the others their room. A request is
//! refused, unrun, in one of three places:
//!
//! 1. While it arrives, if it is large and the port [is out of memory](Admission::is_out_of_memory).
//! 2. When it is whole, by [`Admission::admit`]: there is no room, or it would wait too long.
//! 3. When a business thread reaches it, by [`check_wait`]: it has waited too long after all.
//!
//! Room is claimed only here. No queue further on can be full, so an admitted request always gets its answer.

use std::cell::Cell;
use std::sync::LazyLock;
use std::time::Duration;

use super::protocol::Priority;
use crate::engine::runtime::Refusal;
use crate::telemetry::log;
use crate::telemetry::metrics::Counter;

/// Requests that are still admitted when the queue is full, if they are urgent.
pub(super) const URGENT_ROOM: usize = 1024;

struct Shed {
    for_room: Counter,
    for_time: Counter,
}

static SHED: LazyLock<Shed> = LazyLock::new(|| {
    let counter = |why| Counter::new("bidloop_shed_total", "Requests refused unrun under overload.", &[("why", why)]);
    Shed { for_room: counter("full"), for_time: counter("late") }
});

/// What one worker has taken on for one port. Only that worker touches it.
pub(super) struct Admission {
    in_flight: Cell<usize>,
    max_in_flight: usize,
    /// Of requests that are arriving or running, and of replies that are unsent.
    bytes: Cell<usize>,
    max_bytes: usize,
    /// How long the latest ordinary request waited for a thread, and its place in the queue when it came.
    latest_wait: Cell<Duration>,
    latest_place: Cell<usize>,
}

/// The room that one request has claimed. It travels with the request, and comes back with the reply.
#[derive(Clone, Copy)]
pub(super) struct Room {
    bytes: usize,
    place: usize,
}

impl Admission {
    pub(super) fn new(max_in_flight: usize, max_bytes: usize) -> Self {
        LazyLock::force(&SHED);
        Self {
            in_flight: Cell::new(0),
            max_in_flight,
            bytes: Cell::new(0),
            max_bytes,
            latest_wait: Cell::new(Duration::ZERO),
            latest_place: Cell::new(1),
        }
    }

    /// `has_backlog` says whether requests are waiting for a thread now. It is asked only under overload.
    pub(super) fn admit(
        &self,
        priority: Priority,
        bytes: usize,
        has_backlog: impl FnOnce() -> bool,
    ) -> Result<Room, Refusal> {
        let in_flight = self.in_flight.get();
        let is_full = match priority {
            Priority::Urgent => in_flight >= self.max_in_flight.saturating_add(URGENT_ROOM),
            Priority::Normal | Priority::Perishable(_) => in_flight >= self.max_in_flight || self.is_out_of_memory(),
        };
        if is_full {
            return Err(shed(SHED.for_room));
        }
        if let Priority::Perishable(timeout) = priority
            && self.would_wait_most_of(timeout)
            && has_backlog()
        {
            return Err(shed(SHED.for_time));
        }
        self.in_flight.set(in_flight + 1);
        self.recount(0, bytes);
        Ok(Room { bytes, place: in_flight + 1 })
    }

    /// Scales the latest wait by how the queue has changed since, so that shedding keeps it short but never empty.
    fn would_wait_most_of(&self, timeout: Duration) -> bool {
        let wait = self.latest_wait.get();
        // A short wait says too little to be scaled up.
        if wait <= timeout / 2 {
            return false;
        }
        let growth = self.in_flight.get() as f64 / self.latest_place.get() as f64;
        wait.as_secs_f64() * growth > timeout.as_secs_f64() * 0.75
    }

    /// Takes back the room of a request that has been answered. `waited` is `None` if it jumped the queue.
    pub(super) fn release(&self, room: Room, waited: Option<Duration>) {
        self.in_flight.set(self.in_flight.get().checked_sub(1).expect("a request is released once"));
        self.recount(room.bytes, 0);
        if let Some(wait) = waited {
            self.latest_wait.set(wait);
            self.latest_place.set(room.place);
        }
    }

    /// Notes that something which held `before` bytes now holds `after`.
    pub(super) fn recount(&self, before: usize, after: usize) {
        let others = self.bytes.get().checked_sub(before).expect("only bytes that were counted are given back");
        self.bytes.set(others + after);
    }

    pub(super) fn is_out_of_memory(&self) -> bool {
        self.bytes.get() > self.max_bytes
    }

    pub(super) fn is_idle(&self) -> bool {
        self.in_flight.get() == 0
    }
}

/// Decides, on a business thread, whether a request that has `waited` is still worth running.
pub(super) fn check_wait(priority: Priority, waited: Duration) -> Result<(), Refusal> {
    match priority {
        Priority::Perishable(timeout) if waited > timeout => Err(shed(SHED.for_time)),
        _ => Ok(()),
    }
}

fn shed(counter: Counter) -> Refusal {
    counter.add(1);
    log::warn("overloaded", "requests are being refused; add threads or instances");
    Refusal::Overloaded
}
