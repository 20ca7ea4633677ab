//! Keeps a fork apart from walks of the loader's list. A child that is forked during one inherits the
//! loader's lock, and can load no library.
//!
//! Each side waits for the other only briefly, since either may have interrupted it on one thread.

use std::cell::Cell;
use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};
use std::time::{Duration, Instant};

const PATIENCE: Duration = Duration::from_millis(200);

static WALKS: AtomicUsize = AtomicUsize::new(0);
static FORKS: AtomicUsize = AtomicUsize::new(0);
// The agent's other handlers of a fork may walk, and end before it or begin after it.
thread_local!(static IS_FORKING: Cell<bool> = const { Cell::new(false) });

fn wait_until(mut is_ready: impl FnMut() -> bool) -> bool {
    let mut start = None;
    while !is_ready() {
        if start.get_or_insert_with(Instant::now).elapsed() > PATIENCE {
            return false;
        }
        std::thread::yield_now();
    }
    true
}

/// In a child, the count may have been cleared meanwhile.
fn end_walk() {
    let _ = WALKS.fetch_update(SeqCst, SeqCst, |count| count.checked_sub(1));
}

pub fn walking<R>(walk: impl FnOnce() -> R) -> R {
    let has_begun = wait_until(|| {
        WALKS.fetch_add(1, SeqCst);
        let is_clear = FORKS.load(SeqCst) == 0 || IS_FORKING.get();
        if !is_clear {
            end_walk();
        }
        is_clear
    });
    let result = walk();
    if has_begun {
        end_walk();
    }
    result
}

pub extern "C" fn before_fork() {
    IS_FORKING.set(true);
    FORKS.fetch_add(1, SeqCst);
    wait_until(|| WALKS.load(SeqCst) == 0);
}

pub extern "C" fn after_fork() {
    IS_FORKING.set(false);
    FORKS.fetch_sub(1, SeqCst);
}

pub extern "C" fn in_child() {
    IS_FORKING.set(false);
    FORKS.store(0, SeqCst);
    WALKS.store(0, SeqCst);
}

#[test]
fn each_waits_for_the_other_but_not_for_ever() {
    let start = Instant::now();
    walking(|| before_fork());
    assert!(start.elapsed() >= PATIENCE);
    std::thread::spawn(|| walking(|| ())).join().unwrap();
    after_fork();
    assert!(start.elapsed() >= 2 * PATIENCE && FORKS.load(SeqCst) == 0);
}
