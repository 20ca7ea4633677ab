//! Spinning before a sleep, for as long as waits turn out to be short.
//!
//! Waking a thread, or sleeping on an event, can take longer than the whole step of a small batch.

use crate::watcher::lock;
use std::sync::Mutex;
use std::time::{Duration, Instant};

/// A wait that is longer could have been slept through at little cost, so its spin counts as waste.
const SHORT: Duration = Duration::from_micros(50);
/// It must outlast a slow wake-up. Otherwise two threads that have once slept would each give up
/// just before the other answers, for ever.
const LONGEST: Duration = Duration::from_micros(250);
/// After so much waste nobody spins, until it is one part in `SHARE` of the time that has passed.
const MOST_WASTE: Duration = Duration::from_millis(1);
const SHARE: u32 = 16;

/// An epoch's threads share one, so that they all try spinning again at the same time.
#[derive(Default)]
pub struct Spinner(Mutex<Option<Waste>>);

struct Waste {
    since: Instant,
    total: Duration,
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
        self.count(start, start.elapsed());
        ready
    }

    fn is_allowed(&self, now: Instant) -> bool {
        let mut waste = lock(&self.0);
        waste.take_if(|waste| waste.since + waste.total * SHARE <= now);
        waste.as_ref().is_none_or(|waste| waste.total < MOST_WASTE)
    }

    fn count(&self, since: Instant, spun: Duration) {
        if spun > SHORT {
            let none = Waste { since, total: Duration::ZERO };
            lock(&self.0).get_or_insert(none).total += spun;
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Whether each of a second's waits spins, if that would take `spun`.
    fn spins(period: Duration, spun: Duration) -> Vec<bool> {
        let (spinner, start) = (Spinner::default(), Instant::now());
        let waits = (0..).map(|index| period * index).take_while(|at| at.as_secs() < 1);
        Vec::from_iter(waits.map(|at| {
            spinner
                .is_allowed(start + at)
                .then(|| spinner.count(start + at, spun))
                .is_some()
        }))
    }

    #[test]
    fn long_waits_get_a_small_share_of_the_time_in_runs_of_several() {
        let mut random = fastrand::Rng::with_seed(1);
        for _ in 0..50 {
            let spun = Duration::from_micros(random.u64(51..=250));
            let period = spun + Duration::from_micros(random.u64(..500));
            let spins = spins(period, spun);
            let runs = Vec::from_iter(
                spins.split(|spins| !spins).map(<[_]>::len).filter(|&len| len > 0),
            );
            let share =
                (spun * runs.iter().sum::<usize>() as u32 * SHARE).as_secs_f64();
            assert!((0.95..1.05).contains(&share), "{spun:?} in {period:?}: {share}");
            assert!(runs[..runs.len() - 1].iter().all(|&len| len >= 4), "{runs:?}");
        }
    }

    #[test]
    fn short_waits_always_spin() {
        assert!(!spins(SHORT, SHORT).contains(&false));
    }
}
