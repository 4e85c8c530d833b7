use std::collections::VecDeque;

use crate::engine::runtime::{Notifier, channel};
use crate::engine::server::arrival::Dealer;

#[test]
fn a_stuck_worker_is_passed_over_and_the_others_still_get_connections() {
    let (to_stuck, _stuck) = channel(1, Notifier::for_thread());
    let (to_sound, sound) = channel(1, Notifier::for_thread());
    let mut dealer = Dealer::new(vec![to_stuck, to_sound]);
    assert_eq!(dealer.deal(0), Ok(()));
    let mut received = VecDeque::new();
    for connection in 1..=4 {
        assert_eq!(dealer.deal(connection), Ok(()));
        sound.receive(&mut received);
    }
    assert_eq!(received, [1, 2, 3, 4]);
    assert_eq!(dealer.deal(5), Ok(()));
    assert_eq!(dealer.deal(6), Err(6), "both are full");
}
