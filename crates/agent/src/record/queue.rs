//! The events that have not been written out yet.

use crate::shared::inside::{self, Inside};
use crate::shared::stack::Stack;
use inflight_wire::events::{BETWEEN_LINES, Event, Host, HostKind, MOST_EVENTS};
use std::cell::Cell;
use std::collections::{BTreeMap, BTreeSet};
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::{Mutex, MutexGuard, OnceLock, PoisonError};

/// In nanoseconds. A call that lasts so long, or ends so long a pause, always gets a stack. So does a wait.
pub const LONG: u64 = 500_000;
/// A stack that costs more, as native ones do, is otherwise taken for a fiftieth of the time.
const CHEAP_STACK: u64 = 5000;
const BETWEEN_STACKS: u64 = 50;

#[derive(Default)]
pub struct Queue {
    pub events: Vec<Event>,
    count: u64,
    names: BTreeMap<Box<[u8]>, u32>,
    stacks: BTreeSet<u64>,
}

/// From the start of CUDA until the last event, in this process and not its forks.
pub static IS_ACTIVE: AtomicBool = AtomicBool::new(false);
pub static IS_RECORDING: AtomicBool = AtomicBool::new(false);
static QUEUE: OnceLock<Mutex<Queue>> = OnceLock::new();
/// `cuptiGetTimestamp`.
pub static CLOCK: OnceLock<extern "C" fn(&mut u64) -> u32> = OnceLock::new();

pub fn queue() -> MutexGuard<'static, Queue> {
    QUEUE.get_or_init(Mutex::default).lock().unwrap_or_else(PoisonError::into_inner)
}

/// `None` unless it is recording.
pub fn now() -> Option<u64> {
    let mut time = 0;
    CLOCK.get().filter(|_| IS_RECORDING.load(Relaxed))?(&mut time);
    Some(time)
}

impl Queue {
    pub fn name(&mut self, name: &[u8]) -> u32 {
        if let Some(&number) = self.names.get(name) {
            return number;
        }
        let number = self.names.len() as u32;
        self.names.insert(name.into(), number);
        self.events.push(Event::Name(String::from_utf8_lossy(name).into()));
        number
    }

    pub fn stack(&mut self, stack: &Stack) -> u64 {
        if self.stacks.insert(stack.id()) {
            self.push(Event::Stack(stack.id(), stack.frames()));
        }
        stack.id()
    }

    pub fn push(&mut self, event: Event) {
        self.events.push(event);
        self.count += 1;
        if self.count >= MOST_EVENTS && IS_RECORDING.swap(false, Relaxed) {
            self.events.push(Event::Full);
        }
    }
}

/// Records what this thread has done from that event's start until now.
pub fn record(name: &[u8], event: Host) {
    thread_local! {
        static LAST_END: Cell<u64> = const { Cell::new(0) };
        /// For any call, and for a launch in a module.
        static NEXT_STACK: Cell<[u64; 2]> = const { Cell::new([0; 2]) };
    }
    let Some(end) = now() else { return };
    let _inside = Inside::enter();
    let is_due = name.ends_with(b"Synchronize")
        || end.saturating_sub(LAST_END.get()) >= LONG
        || end >= NEXT_STACK.get()[usize::from(event.module != 0)];
    let stack = (is_due && event.kind != HostKind::Nvtx).then(|| {
        let (stack, cost) =
            (Stack::of_call(), now().unwrap_or(end).saturating_sub(end));
        let next = if cost > CHEAP_STACK { end + BETWEEN_STACKS * cost } else { 0 };
        NEXT_STACK.set([next, next.max(end + BETWEEN_LINES)]);
        stack
    });
    if event.kind == HostKind::Call {
        LAST_END.set(end);
    }
    let (thread, mut queue) = (inside::thread() as u32, queue());
    let (name, stack) =
        (queue.name(name), stack.map_or(0, |stack| queue.stack(&stack)));
    queue.push(Event::Host(Host { name, end, thread, stack, ..event }));
}
