//! Turns the operators' callbacks off while the program keeps to one stream. They cost more than all
//! the rest of the check, and only races between streams need them. Kernels are still read from their
//! arguments meanwhile, so the first work on a second stream is checked against those.

use crate::check::state;
use inflight_wire::log::Tally;
use std::sync::atomic::{AtomicU32, AtomicUsize, Ordering::Relaxed};
use std::sync::{Mutex, PoisonError};

const LAUNCHES_ON_ONE_STREAM: u32 = 4096;

pub type Setter = extern "C" fn(u64);

/// The callbacks' handle, and PyTorch's functions to turn them off and on.
static SWITCH: Mutex<Option<(u64, [Setter; 2])>> = Mutex::new(None);
static LAST_STREAM: AtomicUsize = AtomicUsize::new(0);
static LAUNCHES: AtomicU32 = AtomicU32::new(0);

pub(super) fn install(handle: u64, setters: [Setter; 2]) {
    *SWITCH.lock().unwrap_or_else(PoisonError::into_inner) = Some((handle, setters));
}

/// Returns whether there are any callbacks.
fn update() -> bool {
    let switch = SWITCH.lock().unwrap_or_else(PoisonError::into_inner);
    let is_on = LAUNCHES.load(Relaxed) < LAUNCHES_ON_ONE_STREAM;
    switch.inspect(|(handle, setters)| setters[usize::from(is_on)](*handle)).is_some()
}

/// Returns whether they were off.
pub fn turn_on() -> bool {
    LAUNCHES.swap(0, Relaxed) >= LAUNCHES_ON_ONE_STREAM && update()
}

/// For any call that names a stream.
pub fn note_stream(handle: usize, context: usize) {
    let stream = handle.wrapping_add(context);
    if LAST_STREAM.swap(stream, Relaxed) != stream && turn_on() {
        state::with(|agent| agent.tally(Tally::LateOperators));
    }
}

/// Not for a launch into a graph, which cannot be sampled.
pub fn count_launch() {
    if LAUNCHES.load(Relaxed) < LAUNCHES_ON_ONE_STREAM
        && LAUNCHES.fetch_add(1, Relaxed) + 1 == LAUNCHES_ON_ONE_STREAM
    {
        update();
    }
}
