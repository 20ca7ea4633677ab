//! The thread pool's own source, on loom's atomics: every interleaving and every stale read that its
//! orderings allow, within a bound on preemptions.
#![allow(dead_code, reason = "the library uses the rest")]

#[path = "../src/staging/thread_pool.rs"]
mod thread_pool;

use inflight_transfer::Error;

mod sync {
    pub use loom::sync::atomic::{AtomicBool, AtomicPtr, AtomicU64, AtomicUsize};
    pub use loom::sync::{Arc, Condvar, Mutex};
    pub use loom::thread;

    /// So small that the entries are reused within a test.
    pub const WINDOW: usize = 2;

    pub fn linger(mut work: impl FnMut() -> bool) {
        while work() {}
    }

    #[derive(Default)]
    pub struct Idle(());

    impl Idle {
        pub fn pause(&mut self) {
            thread::yield_now();
        }
    }
}

use loom::cell::UnsafeCell;
use thread_pool::ThreadPool;

/// Memory with no ordering of its own, so that loom reports any race on it.
struct Pieces(Vec<UnsafeCell<u32>>);

// SAFETY: not by itself. Whether the thread pool makes it so is what loom checks.
unsafe impl Sync for Pieces {}

impl Pieces {
    fn new(count: usize) -> Self {
        Self((0..count).map(|_| UnsafeCell::new(0)).collect())
    }

    fn touch(&self, piece: usize) -> u32 {
        // SAFETY: loom panics if another thread's access is not ordered with this one.
        self.0[piece].with_mut(|count| unsafe { count.replace(*count + 1) })
    }
}

fn check(preemptions: usize, test: impl Fn() + Send + Sync + 'static) {
    let mut model = loom::model::Builder::new();
    model.preemption_bound = Some(preemptions);
    model.check(test);
}

fn run_all(pool: &mut ThreadPool, count: usize) {
    let pieces = Pieces::new(count);
    pool.run(&|piece| assert_eq!(pieces.touch(piece), 0), |scheduler| {
        let mut seen = 0;
        while seen < count {
            scheduler.allow(count.min(seen + sync::WINDOW));
            scheduler.help();
            let finished = scheduler.finished().unwrap();
            // As the ring sends a piece, while later ones are still being filled.
            (seen..finished).for_each(|piece| assert_eq!(pieces.touch(piece), 1));
            seen = finished;
        }
    });
}

#[test]
fn each_piece_is_done_once_and_is_visible_when_it_counts_as_finished() {
    check(3, || run_all(&mut ThreadPool::new(1).unwrap(), 3));
}

#[test]
fn two_workers_share_a_job() {
    check(1, || run_all(&mut ThreadPool::new(2).unwrap(), 2));
}

#[test]
fn a_job_that_ends_early_leaves_nobody_working_and_the_next_job_whole() {
    check(3, || {
        let (mut pool, pieces) = (ThreadPool::new(1).unwrap(), Pieces::new(2));
        pool.run(&|piece| assert_eq!(pieces.touch(piece), 0), |scheduler| {
            scheduler.allow(2)
        });
        assert!((0..2).all(|piece| pieces.touch(piece) <= 1));
        run_all(&mut pool, 2);
    });
}
