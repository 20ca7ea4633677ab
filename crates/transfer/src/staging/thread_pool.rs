//! Threads that work through numbered pieces, in order, as the caller allows them.
//!
//! Pieces are numbered on from one job to the next. A worker looks at the job only after
//! it has claimed a piece, and a job does not end until every claimed piece has. So a
//! worker that wakes late finds nothing to claim, and nobody ever waits for a sleeper.

use super::sync::*;
use crate::Error;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::PoisonError;
use std::sync::atomic::Ordering::{AcqRel, Acquire, Relaxed, Release, SeqCst};

/// On a cache line of its own, so that writing one does not disturb readers of another.
#[derive(Default)]
#[repr(align(128))]
struct Counter(AtomicU64);

struct Job<'a> {
    first: u64,
    work: &'a (dyn Fn(usize) + Sync),
}

#[derive(Default)]
struct Shared {
    claimed: Counter,
    allowed: Counter,
    /// Piece `n` has finished when entry `n % WINDOW` is `n + 1`.
    finished: Vec<AtomicU64>,
    job: AtomicPtr<Job<'static>>,
    panicked: AtomicBool,
    sleepers: AtomicUsize,
    stopping: Mutex<bool>,
    wake: Condvar,
}

impl Shared {
    fn has_work(&self) -> bool {
        self.claimed.0.load(SeqCst) < self.allowed.0.load(SeqCst)
    }

    fn claim(&self) -> Option<u64> {
        let next = |piece| (piece < self.allowed.0.load(Acquire)).then_some(piece + 1);
        self.claimed.0.fetch_update(AcqRel, Acquire, next).ok()
    }

    fn mark_finished(&self, piece: u64) {
        self.finished[piece as usize % WINDOW].store(piece + 1, Release);
    }

    fn work_on_one(&self) -> bool {
        let Some(piece) = self.claim() else { return false };
        // SAFETY: the job was stored before this piece was allowed, and `Scheduler::drop`
        // keeps it alive until the piece is marked as finished.
        let job = unsafe { &*self.job.load(Acquire) };
        if catch_unwind(AssertUnwindSafe(|| (job.work)((piece - job.first) as usize)))
            .is_err()
        {
            self.panicked.store(true, Relaxed);
        }
        self.mark_finished(piece);
        true
    }

    fn serve(&self) {
        loop {
            linger(|| self.work_on_one());
            let mut stopping =
                self.stopping.lock().unwrap_or_else(PoisonError::into_inner);
            self.sleepers.fetch_add(1, SeqCst);
            while !*stopping && !self.has_work() {
                stopping =
                    self.wake.wait(stopping).unwrap_or_else(PoisonError::into_inner);
            }
            if *stopping {
                return;
            }
            self.sleepers.fetch_sub(1, SeqCst);
        }
    }
}

pub struct ThreadPool {
    shared: Arc<Shared>,
    workers: Vec<thread::JoinHandle<()>>,
}

impl ThreadPool {
    pub fn new(workers: usize) -> Result<Self, Error> {
        let finished = (0..WINDOW).map(|_| AtomicU64::new(0)).collect();
        let mut pool = Self {
            shared: Arc::new(Shared { finished, ..Shared::default() }),
            workers: Vec::new(),
        };
        for _ in 0..workers {
            let shared = pool.shared.clone();
            let worker = thread::Builder::new()
                .name("inflight-stage".into())
                .spawn(move || shared.serve());
            pool.workers.push(worker.map_err(|error| Error::NoThread(error.kind()))?);
        }
        Ok(pool)
    }

    /// Runs `lead`, which decides when each piece of `work` may be done. However `lead`
    /// ends, no thread is still in `work` when this returns.
    pub fn run<R>(
        &mut self,
        work: &(dyn Fn(usize) + Sync),
        lead: impl FnOnce(&mut Scheduler) -> R,
    ) -> R {
        let shared = &*self.shared;
        let job = Job { first: shared.allowed.0.load(Relaxed), work };
        shared.panicked.store(false, Relaxed);
        shared.job.store((&raw const job).cast_mut().cast(), Release);
        let mut scheduler = Scheduler {
            shared,
            first: job.first,
            allowed: 0,
            finished: 0,
            idle: Idle::default(),
        };
        lead(&mut scheduler)
    }
}

impl Drop for ThreadPool {
    fn drop(&mut self) {
        *self.shared.stopping.lock().unwrap_or_else(PoisonError::into_inner) = true;
        self.shared.wake.notify_all();
        for worker in self.workers.drain(..) {
            // Panics in jobs are caught, so there is nothing to learn from this.
            let _ = worker.join();
        }
    }
}

/// The caller's side of one job. Its pieces count from 0.
pub struct Scheduler<'a> {
    shared: &'a Shared,
    first: u64,
    allowed: usize,
    finished: usize,
    idle: Idle,
}

impl Scheduler<'_> {
    /// Lets the pieces before `count` be worked on.
    pub fn allow(&mut self, count: usize) {
        assert!(count <= self.finished + WINDOW);
        if count <= self.allowed {
            return;
        }
        self.allowed = count;
        self.shared.allowed.0.store(self.first + count as u64, SeqCst);
        // A missed wake-up costs only speed, because the caller works too.
        if count > self.finished + 1 && self.shared.sleepers.load(SeqCst) > 0 {
            self.shared.wake.notify_all();
        }
    }

    /// How many pieces have finished, with no gap among them.
    pub fn finished(&mut self) -> Result<usize, Error> {
        self.catch_up();
        if self.shared.panicked.load(Relaxed) {
            Err(Error::WorkerPanicked)
        } else {
            Ok(self.finished)
        }
    }

    /// Does one piece on this thread, or pauses if none is free.
    pub fn help(&mut self) {
        if !self.shared.work_on_one() {
            self.idle.pause();
        }
    }

    fn catch_up(&mut self) {
        while self.finished < self.allowed {
            let piece = self.first + self.finished as u64;
            if self.shared.finished[piece as usize % WINDOW].load(Acquire) != piece + 1
            {
                break;
            }
            self.finished += 1;
        }
    }
}

impl Drop for Scheduler<'_> {
    /// Cancels the pieces that nobody has started, and waits for the rest.
    fn drop(&mut self) {
        while self.finished < self.allowed {
            match self.shared.claim() {
                Some(piece) => self.shared.mark_finished(piece),
                None => self.idle.pause(),
            }
            self.catch_up();
        }
    }
}
