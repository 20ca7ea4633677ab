//! What the thread pool takes from the system. `tests/model.rs` gives it loom's instead.

pub use std::sync::atomic::{AtomicBool, AtomicPtr, AtomicU64, AtomicUsize};
pub use std::sync::{Arc, Condvar, Mutex};
pub use std::thread;
use std::time::{Duration, Instant};

/// How far the allowed pieces may run ahead of the finished ones.
pub const WINDOW: usize = 1024;

/// How long an idle worker spins before it sleeps. Waking it takes longer than a small job.
const LINGER: Duration = Duration::from_micros(500);

/// Calls `work` until it has found nothing to do for a while.
pub fn linger(mut work: impl FnMut() -> bool) {
    let (mut last_busy, mut idle) = (Instant::now(), Idle::default());
    while last_busy.elapsed() < LINGER {
        if work() { last_busy = Instant::now() } else { idle.pause() }
    }
}

/// Spins, but now and then offers the core to the thread that is being waited for.
#[derive(Default)]
pub struct Idle(u32);

impl Idle {
    pub fn pause(&mut self) {
        self.0 = (self.0 + 1) % 128;
        if self.0 == 0 { thread::yield_now() } else { std::hint::spin_loop() }
    }
}
