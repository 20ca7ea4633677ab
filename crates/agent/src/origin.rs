//! Where an access comes from.

use crate::stack::Stack;
use inflight_races::log::Action;
use std::cell::Cell;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

/// One call of the program's.
#[derive(Clone)]
pub struct Origin {
    pub action: Action,
    /// The kernel's, or the call's.
    pub name: Arc<str>,
    pub stack: Stack,
    pub operator: Option<Operator>,
}

/// One call of a PyTorch operator.
#[derive(Clone)]
pub struct Operator {
    pub name: Arc<str>,
    pub call: u64,
}

/// A call's part in one access.
#[derive(Clone)]
pub struct Source {
    pub origin: Arc<Origin>,
    /// Where its graph was launched, if it is in one.
    pub replay: Option<Stack>,
    /// Whether it touches only some unknown part of its buffer, as a gather does.
    pub is_partial: bool,
    pub is_new_tensor: bool,
}

impl Origin {
    pub fn new(action: Action, name: &str, stack: Stack) -> Self {
        Self { action, name: name.into(), stack, operator: None }
    }
}

impl From<Origin> for Source {
    fn from(origin: Origin) -> Self {
        Self {
            origin: origin.into(),
            replay: None,
            is_partial: false,
            is_new_tensor: false,
        }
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

/// Kernels and operators with these in their names reach their first argument through indices.
pub fn is_indexed(name: &str) -> bool {
    ["index", "gather", "scatter", "embedding", "take", "put_", "masked_fill"]
        .iter()
        .any(|word| {
            name.match_indices(word).any(|(at, _)| name[..at].ends_with([':', '_']))
        })
}
