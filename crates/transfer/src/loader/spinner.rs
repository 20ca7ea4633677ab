//! Spinning before a sleep, for as long as waits turn out to be short.
//!
//! Waking a thread, or sleeping on an event, can take longer than the whole step of a small batch.

use crate::watcher::lock;
use std::sync::Mutex;
use std::time::{Duration, Instant};

const LONGEST: Duration = Duration::from_micros(50);
/// Spins that outlast that get at most one part in so many of the time, once their credit is spent.
const SHARE: u32 = 32;
/// Enough for the few long waits with which an epoch starts.
const CREDIT: Duration = Duration::from_millis(8);

/// For one kind of wait. Threads that share it share its limit.
pub struct Spinner {
    /// When the time that it has wasted will have been made up for.
    repaid: Mutex<Instant>,
}

impl Default for Spinner {
    fn default() -> Self {
        Self { repaid: Mutex::new(Instant::now()) }
    }
}

impl Spinner {
    /// Returns what `poll` gives, or `None` when it is time to sleep.
    pub fn spin<R>(&self, mut poll: impl FnMut() -> Option<R>) -> Option<R> {
        let mut ready = poll();
        if ready.is_some() {
            return ready;
        }
        let start = Instant::now();
        if !self.is_allowed(start) {
            return None;
        }
        while ready.is_none() && start.elapsed() < LONGEST {
            // With too few cores, the thread that we wait for may need this one.
            std::thread::yield_now();
            ready = poll();
        }
        self.charge(start, start.elapsed());
        ready
    }

    fn is_allowed(&self, now: Instant) -> bool {
        *lock(&self.repaid) < now + CREDIT
    }

    fn charge(&self, start: Instant, spun: Duration) {
        if spun >= LONGEST {
            let mut repaid = lock(&self.repaid);
            *repaid = start.max(*repaid) + spun * SHARE;
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The time spun in a second of waits, each of which would spin for `spun`.
    fn spun_in_a_second(period: Duration, spun: Duration) -> Duration {
        let (spinner, start) = (Spinner::default(), Instant::now());
        let waits = (0..).map(|index| period * index).take_while(|at| at.as_secs() < 1);
        let allowed = waits
            .filter(|&at| spinner.is_allowed(start + at))
            .inspect(|&at| spinner.charge(start + at, spun));
        spun * allowed.count() as u32
    }

    #[test]
    fn long_waits_get_a_small_share_of_the_time_and_are_tried_again() {
        let mut random = fastrand::Rng::with_seed(1);
        for _ in 0..50 {
            let spun = LONGEST + Duration::from_micros(random.u64(..300));
            let period = spun + Duration::from_micros(random.u64(..1000));
            let share = spun_in_a_second(period, spun).as_secs_f64() * f64::from(SHARE);
            assert!((0.98..1.02).contains(&share), "{spun:?} in {period:?}: {share}");
        }
    }

    #[test]
    fn short_waits_always_spin() {
        let all = spun_in_a_second(LONGEST, LONGEST / 2);
        assert_eq!(all, Duration::from_millis(500));
    }
}
