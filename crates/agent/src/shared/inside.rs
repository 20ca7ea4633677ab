//! Tells the agent's own calls from the program's, and one thread from another.

use std::cell::Cell;
use std::hash::{DefaultHasher, Hash, Hasher};
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

thread_local!(static IS_INSIDE: Cell<bool> = const { Cell::new(false) });

/// While it lasts, this thread's CUDA calls and system calls are the agent's own, or those of a
/// signal handler that interrupted it. They pass through unseen.
pub struct Inside {
    pub was_inside: bool,
}

impl Inside {
    pub fn enter() -> Self {
        Self { was_inside: IS_INSIDE.replace(true) }
    }
}

impl Drop for Inside {
    fn drop(&mut self) {
        IS_INSIDE.set(self.was_inside);
    }
}

pub fn new_number() -> u64 {
    static LAST: AtomicU64 = AtomicU64::new(0);
    LAST.fetch_add(1, Relaxed) + 1
}

/// A number that no other thread has had.
pub fn thread() -> u64 {
    thread_local!(static NUMBER: Cell<u64> = const { Cell::new(0) });
    if NUMBER.get() == 0 {
        NUMBER.set(new_number());
    }
    NUMBER.get()
}

/// The same in every process and run.
pub fn hash(value: impl Hash) -> u64 {
    let mut hasher = DefaultHasher::new();
    value.hash(&mut hasher);
    hasher.finish()
}
