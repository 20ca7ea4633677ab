//! Apart from the thread pool, whose file is also compiled against loom.

use super::sync::*;
use super::thread_pool::{Scheduler, ThreadPool};
use crate::Error;
use std::sync::atomic::Ordering::{Relaxed, SeqCst};
use std::time::Duration;

fn drive(scheduler: &mut Scheduler, count: usize, ahead: usize) -> Result<(), Error> {
    loop {
        match scheduler.finished()? {
            finished if finished == count => return Ok(()),
            finished => scheduler.allow(count.min(finished + ahead)),
        }
        scheduler.help();
    }
}

#[test]
fn every_piece_of_every_job_is_done_once() {
    let mut random = fastrand::Rng::with_seed(7);
    for workers in [0, 1, 5] {
        let mut pool = ThreadPool::new(workers).unwrap();
        for _ in 0..100 {
            let done: Vec<_> =
                (0..random.usize(..3000)).map(|_| AtomicUsize::new(0)).collect();
            let work = |piece: usize| assert_eq!(done[piece].fetch_add(1, Relaxed), 0);
            let ahead = random.usize(1..=WINDOW);
            pool.run(&work, |scheduler| drive(scheduler, done.len(), ahead)).unwrap();
            assert!(done.iter().all(|count| count.load(Relaxed) == 1));
        }
    }
}

#[test]
fn a_workers_panic_is_an_error_and_the_pool_carries_on() {
    let mut pool = ThreadPool::new(3).unwrap();
    let panic_on_a_worker = |_| panic!("on purpose");
    let outcome = pool.run(&panic_on_a_worker, |scheduler| -> Result<(), Error> {
        for count in 2.. {
            scheduler.allow(count.min(WINDOW));
            scheduler.finished()?;
            thread::sleep(Duration::from_millis(1));
        }
        Ok(())
    });
    assert_eq!(outcome, Err(Error::WorkerPanicked));
    assert_eq!(pool.run(&|_| {}, |scheduler| drive(scheduler, 50, 8)), Ok(()));
}

#[test]
fn nobody_is_still_working_after_an_early_return() {
    let mut pool = ThreadPool::new(3).unwrap();
    let (started, ended) = (AtomicUsize::new(0), AtomicUsize::new(0));
    let work = |_| {
        started.fetch_add(1, SeqCst);
        thread::sleep(Duration::from_millis(20));
        ended.fetch_add(1, SeqCst);
    };
    pool.run(&work, |scheduler| {
        for count in (500..).take_while(|_| started.load(SeqCst) == 0) {
            scheduler.allow(WINDOW.min(count));
            thread::sleep(Duration::from_millis(1));
        }
    });
    assert_eq!(started.load(SeqCst), ended.load(SeqCst));
    assert!(started.load(SeqCst) < 500);
}
