//! Whether the program has lately used more than one stream. If not, the operators' callbacks are
//! turned off. They cost more than all the rest of the check, and only races between streams need
//! them. Kernels are still bounded by their arguments meanwhile.

use std::sync::atomic::{AtomicU32, AtomicUsize, Ordering::Relaxed};
use std::sync::{Mutex, OnceLock, PoisonError};

const LAUNCHES_ON_ONE_STREAM: u32 = 4096;

pub type Setter = extern "C" fn(u64);

/// The callbacks' handle, and PyTorch's functions to turn them off and on.
static SWITCH: OnceLock<(u64, [Setter; 2])> = OnceLock::new();
static LAST_STREAM: AtomicUsize = AtomicUsize::new(0);
static LAUNCHES: AtomicU32 = AtomicU32::new(0);

pub(super) fn install(handle: u64, setters: [Setter; 2]) {
    SWITCH.get_or_init(|| (handle, setters));
    update();
}

pub fn is_on() -> bool {
    LAUNCHES.load(Relaxed) < LAUNCHES_ON_ONE_STREAM
}

fn update() {
    static TURN: Mutex<()> = Mutex::new(());
    let _turn = TURN.lock().unwrap_or_else(PoisonError::into_inner);
    SWITCH.get().inspect(|(handle, setters)| setters[usize::from(is_on())](*handle));
}

pub fn turn_on() {
    if LAUNCHES.swap(0, Relaxed) >= LAUNCHES_ON_ONE_STREAM {
        update();
    }
}

/// For any call that gives a stream work.
pub fn note_stream(handle: usize, context: usize) {
    let stream = handle.max(1).wrapping_add(context);
    if LAST_STREAM.swap(stream, Relaxed) != stream {
        turn_on();
    }
}

/// Not for a launch into a graph, whose tensors are needed at every replay.
pub fn count_launch() {
    if is_on()
        && !crate::check::waits::is_on()
        && LAUNCHES.fetch_add(1, Relaxed) + 1 == LAUNCHES_ON_ONE_STREAM
    {
        update();
    }
}
