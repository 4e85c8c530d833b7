use std::time::Duration;

use crate::engine::Priority;
use crate::engine::server::admission::Admission;

const PERISHABLE: Priority = Priority::Perishable(Duration::from_millis(100));

#[test]
fn a_perishable_request_is_refused_at_once_only_while_a_long_queue_lasts() {
    let admission = Admission::new(100, 1000);
    let mut rooms = Vec::from_iter((0..10).map(|_| admission.admit(PERISHABLE, 1, || true).unwrap()));
    admission.release(rooms.pop().unwrap(), Some(Duration::from_millis(90)));
    assert!(admission.admit(PERISHABLE, 1, || true).is_err(), "it would wait 81 ms");
    rooms.push(admission.admit(PERISHABLE, 1, || false).expect("the others are running, not waiting"));
    rooms.push(admission.admit(Priority::Normal, 1, || true).expect("it may wait"));
    for room in rooms.drain(5..) {
        admission.release(room, None);
    }
    assert!(admission.admit(PERISHABLE, 1, || true).is_ok(), "it would wait 45 ms");
}
