//! Call stacks. One is taken at every launch, so each is hashed, and spelled out only once.
//! Taking one can wait for the dynamic loader, so it is never done under the agent's lock.

use super::{loader, os, python, walks};
use inflight_wire::Frame;
use std::collections::BTreeMap;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

const MOST_FRAMES: usize = 96;
/// Past this many, all are forgotten but those in use.
const MOST_STACKS: usize = 20_000;

#[derive(Clone)]
pub struct Stack {
    id: u64,
    frames: Arc<[Arc<Frame>]>,
    /// Whether its Python frames are those of the main thread's last call, for want of its own.
    pub is_other_thread: bool,
}

pub struct Known {
    stacks: BTreeMap<u64, Stack>,
    frames: BTreeMap<u64, Arc<Frame>>,
    last_on_main_thread: Option<Stack>,
}

/// Public only to be held across a fork.
pub fn known() -> MutexGuard<'static, Known> {
    static KNOWN: Mutex<Known> = Mutex::new(Known {
        stacks: BTreeMap::new(),
        frames: BTreeMap::new(),
        last_on_main_thread: None,
    });
    KNOWN.lock().unwrap_or_else(PoisonError::into_inner)
}

pub fn mix(hash: u64, word: usize) -> u64 {
    (hash.rotate_left(23) ^ word as u64).wrapping_mul(0x9E37_79B9_7F4A_7C15)
}

/// `None` if there are no places. Each has a hash, from `identify`.
fn intern<P>(
    places: impl Iterator<Item = P> + Clone,
    identify: impl Fn(&P) -> u64,
    spell: impl Fn(&P) -> Frame,
) -> Option<Stack> {
    let places = places.take(MOST_FRAMES);
    let id = places
        .clone()
        .map(|place| identify(&place))
        .reduce(|hash, place| mix(hash, place as usize))?;
    if let Some(stack) = known().stacks.get(&id) {
        return Some(stack.clone());
    }
    let frame = |place: P| {
        let old = known().frames.get(&identify(&place)).cloned();
        old.unwrap_or_else(|| {
            let frame = Arc::new(spell(&place));
            known().frames.insert(identify(&place), frame.clone());
            frame
        })
    };
    let stack =
        Stack { id, frames: places.map(frame).collect(), is_other_thread: false };
    let mut known = known();
    if known.stacks.len() > MOST_STACKS {
        known.stacks.clear();
        known.frames.clear();
    }
    known.stacks.insert(id, stack.clone());
    Some(stack)
}

fn of_python() -> Option<Stack> {
    let identify = |place: &python::Place| place.identity().into_iter().fold(1, mix);
    intern(python::places(), identify, |place| place.frame())
}

/// The address of each frame's instruction, innermost first.
fn unwind() -> Vec<usize> {
    #[allow(improper_ctypes, reason = "it only passes the pointer on")]
    unsafe extern "C" {
        fn _Unwind_Backtrace(
            visit: extern "C" fn(usize, &mut Vec<usize>) -> i32,
            all: &mut Vec<usize>,
        ) -> i32;
        fn _Unwind_GetIPInfo(context: usize, is_exact: &mut i32) -> usize;
    }
    extern "C" fn visit(context: usize, all: &mut Vec<usize>) -> i32 {
        let mut is_exact = 0;
        // SAFETY: the unwinder has just given this context.
        let address = unsafe { _Unwind_GetIPInfo(context, &mut is_exact) };
        // A return address is one past its call, and may be on the next line.
        all.extend(address.checked_sub(usize::from(is_exact == 0)));
        i32::from(all.len() >= MOST_FRAMES)
    }
    let mut all = Vec::new();
    // SAFETY: it passes `all` to `visit`, and keeps neither.
    walks::walking(|| unsafe { _Unwind_Backtrace(visit, &mut all) });
    all
}

fn of_native(addresses: &[usize]) -> Stack {
    let spell = |&&address: &&usize| {
        let (file, address) =
            loader::module_of(address).unwrap_or(("?".into(), address));
        Frame::Native { file, address: address as u64 }
    };
    intern(addresses.iter(), |&&address| mix(2, address), spell)
        .unwrap_or_else(Stack::unknown)
}

impl Stack {
    pub fn unknown() -> Self {
        Self { id: 0, frames: Arc::new([]), is_other_thread: false }
    }

    /// Autograd's threads have no Python frames, and are too busy to unwind. The main thread's last
    /// call was in the `backward()` that set them going.
    pub fn of_call() -> Self {
        thread_local!(static IS_MAIN: bool = os::is_main_thread());
        match of_python() {
            Some(stack) if IS_MAIN.with(|is_main| *is_main) => {
                known().last_on_main_thread.insert(stack).clone()
            }
            Some(stack) => stack,
            None => {
                let last = known().last_on_main_thread.clone();
                last.map_or_else(
                    || of_native(&unwind()),
                    |last| Self { is_other_thread: true, ..last },
                )
            }
        }
    }

    /// Of the CPU's own access, at this instruction if it was a fault. `None` if the driver made it.
    pub fn of_access(instruction: Option<usize>) -> Option<Self> {
        if let Some(stack) = of_python() {
            return Some(stack);
        }
        let all = unwind();
        let first =
            all.iter().position(|&address| Some(address) == instruction).unwrap_or(0);
        let own = of_native(&all[first..]);
        let is_in = |frame: &Frame, name| matches!(frame, Frame::Native { file, .. } if file.contains(name));
        if own
            .frames
            .iter()
            .find(|frame| !is_in(frame, "/libc.so"))
            .is_some_and(|frame| is_in(frame, "/libcuda.so"))
        {
            return None;
        }
        let Some(last) = known().last_on_main_thread.clone() else { return Some(own) };
        let frames = own.frames.iter().chain(&*last.frames).cloned().collect();
        Some(Self { id: mix(own.id, last.id as usize), frames, is_other_thread: true })
    }

    pub fn id(&self) -> u64 {
        self.id
    }

    /// Each is at one address for as long as it is known.
    pub fn shared_frames(&self) -> &[Arc<Frame>] {
        &self.frames
    }

    pub fn frames(&self) -> Vec<Frame> {
        self.frames.iter().map(|frame| Frame::clone(frame)).collect()
    }
}
