//! A policy with no clock and no spinning: an idle thread goes straight to sleep.

use std::time::Duration;

pub const BALANCE_INTERVAL: Duration = Duration::ZERO;

pub fn helpers_needed(waiting: usize, _started_in_interval: usize) -> usize {
    waiting
}

pub trait Idle {
    fn finds_work(&mut self) -> bool;
    fn sleep(&mut self);
}

#[derive(Default)]
pub struct SpinWait(());

impl SpinWait {
    pub fn wait(&mut self, idle: &mut impl Idle) {
        idle.sleep();
    }
}
