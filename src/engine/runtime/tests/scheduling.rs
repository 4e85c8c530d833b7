use std::time::{Duration, Instant};

use crate::engine::runtime::scheduling::{EVENTS_PER_TURN, Pacer, Period, helpers_needed};

const GATHER: Duration = Duration::from_millis(1);

struct Traffic {
    pacer: Pacer,
    now: Instant,
    connections: Vec<Period>,
}

impl Traffic {
    fn new(gather: Duration, connections: usize) -> Self {
        let now = Instant::now();
        Self { pacer: Pacer::new(gather, now), now, connections: vec![Period::default(); connections] }
    }

    /// Sends requests for a tenth of a second from the first `clients` connections, and says whether they gather.
    fn gathers(&mut self, clients: usize, per_second: u32) -> bool {
        for request in 0..per_second as usize / 10 {
            self.now += Duration::from_secs(1) / per_second;
            self.pacer.note_poll(1, self.connections.len(), self.now);
            self.pacer.count(1, &mut self.connections[request % clients]);
        }
        self.pacer.gathers_until().is_some()
    }
}

#[test]
fn many_clients_at_a_moderate_load_are_gathered_but_only_if_it_was_asked_for() {
    let mut traffic = Traffic::new(GATHER, 256);
    assert!(traffic.gathers(256, 20_000));
    assert_eq!(traffic.pacer.gathers_until(), Some(traffic.now + GATHER));
    assert!(!Traffic::new(Duration::ZERO, 256).gathers(256, 20_000));
}

#[test]
fn gathering_steps_aside_for_clients_that_wait_on_each_reply_however_many_are_idle() {
    for clients in [1, 4, 16, 48] {
        let mut traffic = Traffic::new(GATHER, 1000);
        assert!(traffic.gathers(1000, 20_000));
        // Held back, each would send one request in each pause.
        assert!(!traffic.gathers(clients, clients as u32 * 1000), "{clients} clients");
    }
}

#[test]
fn nothing_is_gathered_when_there_is_too_little_to_share_or_a_turn_is_full_anyway() {
    assert!(!Traffic::new(GATHER, 4096).gathers(4096, 500));
    assert!(!Traffic::new(GATHER, 4096).gathers(4096, 100_000));
    for events in [0, EVENTS_PER_TURN] {
        let mut traffic = Traffic::new(GATHER, 256);
        assert!(traffic.gathers(256, 20_000));
        traffic.pacer.note_poll(events, 256, traffic.now);
        assert_eq!(traffic.pacer.gathers_until(), None, "after {events} events");
    }
}

#[test]
fn short_tasks_get_one_helper_and_stuck_ones_get_one_each() {
    assert_eq!([helpers_needed(0, 0), helpers_needed(64, 300), helpers_needed(31, 0)], [0, 1, 31]);
}
