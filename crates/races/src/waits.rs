//! What if the host did not wait? A checker that is told of no wait finds each pair that only waits
//! order. Such a pair races once all the waits between its sides that cover its first side are gone.

use crate::clock::{Clock, Moment};

/// All that each of the program's waits, by the caller's number for it, has so far waited for.
#[derive(Default)]
pub struct Waits(Vec<Clock>);

impl Waits {
    pub fn add(&mut self, wait: usize, ended: &Clock) {
        self.0.resize(self.0.len().max(wait + 1), Clock::default());
        self.0[wait].join(ended);
    }

    /// Those that order this work before whatever the host does next.
    pub fn after(&self, work: Moment) -> Vec<usize> {
        (0..self.0.len()).filter(|&wait| self.0[wait].is_past(work)).collect()
    }
}
