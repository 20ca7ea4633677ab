//! A loader's slots, and the one lock that an epoch's threads share.

use super::slot::Slot;
use super::spinner::Spinner;
use std::collections::VecDeque;
use std::mem;
use std::sync::{Arc, Condvar, Mutex, MutexGuard, PoisonError};
use std::time::Duration;

/// A pool grows past its depth up to both of these.
pub const MAX_HELD_BATCHES: usize = 16_384;
pub const MAX_HELD_BYTES: u64 = 4 << 30;

/// A consumer on another thread has this long to drop a batch before the pool grows.
const BEFORE_GROWING: Duration = Duration::from_millis(50);
pub const BEFORE_REFUSING: Duration = Duration::from_secs(1);

pub struct SlotPool {
    pub depth: usize,
    /// Asking the system takes too long to do in each epoch.
    pub cores: usize,
    state: Mutex<State>,
    changed: Condvar,
    /// Workers wait for this alone, so that a slot which comes back wakes only one.
    has_room: Condvar,
}

#[derive(Default)]
pub struct State {
    /// The one returned longest ago, whose kernels end soonest, comes first.
    free: VecDeque<Slot>,
    made: usize,
    /// How many may be made: the depth, until the user holds them all.
    capacity: usize,
    /// Batches that the user has been given and has not dropped, and the most bytes that one has had.
    held: usize,
    largest: usize,
    /// Whether a worker is spinning for a slot. It will take one without being woken.
    is_watched: bool,
    /// From the start of an epoch until its workers have ended.
    pub in_use: bool,
    /// Whether no more batches will be begun, and whether none is wanted at all.
    pub stopped: bool,
    pub dropped: bool,
    /// Workers that have not ended, and those of them that are in the user's source.
    pub workers: usize,
    pub in_source: usize,
}

impl SlotPool {
    pub fn new(depth: usize) -> Arc<Self> {
        Arc::new(Self {
            depth,
            cores: crate::cores(),
            state: Mutex::default(),
            changed: Condvar::new(),
            has_room: Condvar::new(),
        })
    }

    pub fn lock(&self) -> MutexGuard<'_, State> {
        self.state.lock().unwrap_or_else(PoisonError::into_inner)
    }

    pub fn change<R>(&self, change: impl FnOnce(&mut State) -> R) -> R {
        let result = change(&mut self.lock());
        self.changed.notify_all();
        result
    }

    pub fn wait_while(
        &self,
        condition: impl FnMut(&mut State) -> bool,
    ) -> MutexGuard<'_, State> {
        self.changed
            .wait_while(self.lock(), condition)
            .unwrap_or_else(PoisonError::into_inner)
    }

    pub fn stop(&self, also: impl FnOnce(&mut State)) {
        self.change(|state| {
            state.stopped = true;
            also(state);
        });
        self.has_room.notify_all();
    }

    /// Frees what an earlier epoch added to the depth.
    pub fn begin_epoch(&self) {
        let mut state = self.lock();
        let count = state.made.saturating_sub(self.depth).min(state.free.len());
        let surplus = Vec::from_iter(state.free.drain(..count));
        state.made -= count;
        state.capacity = state.made.max(self.depth);
        (state.in_use, state.stopped, state.dropped) = (true, false, false);
        // Freeing waits for the GPU.
        drop(state);
        drop(surplus);
    }

    /// Waits for a slot. `None` once the epoch has stopped.
    pub fn take(self: &Arc<Self>, spinner: &Spinner) -> Option<PooledSlot> {
        let is_full = |state: &mut State| {
            !state.stopped && state.made == state.capacity && state.free.is_empty()
        };
        let mut state = self.lock();
        if is_full(&mut state) && !mem::replace(&mut state.is_watched, true) {
            drop(state);
            let with_room = || {
                let mut state = self.state.try_lock().ok()?;
                (!is_full(&mut state)).then_some(state)
            };
            state = spinner.spin(with_room).unwrap_or_else(|| self.lock());
            state.is_watched = false;
        }
        let mut state = self
            .has_room
            .wait_while(state, is_full)
            .unwrap_or_else(PoisonError::into_inner);
        if state.stopped {
            return None;
        }
        let is_new = state.made < state.capacity
            && (state.made < self.depth || state.free.is_empty());
        state.made += usize::from(is_new);
        let slot = if is_new { Slot::default() } else { state.free.pop_front()? };
        Some(PooledSlot { slot, pool: self.clone(), is_held: false })
    }

    /// Makes sure that the user does not hold every slot. False if that would pass a limit.
    pub fn make_room(&self) -> bool {
        let is_stuck =
            |state: &mut State| state.held == state.capacity && !state.stopped;
        let state = self.lock();
        let most = MAX_HELD_BATCHES
            .min((MAX_HELD_BYTES / state.largest.max(1) as u64) as usize);
        let patience =
            if state.capacity < most { BEFORE_GROWING } else { BEFORE_REFUSING };
        let waited = self.changed.wait_timeout_while(state, patience, is_stuck);
        let (mut state, _) = waited.unwrap_or_else(PoisonError::into_inner);
        if is_stuck(&mut state) && state.capacity < most {
            state.capacity = most.min(2 * state.capacity);
            self.has_room.notify_all();
        }
        !is_stuck(&mut state)
    }
}

/// Goes back to its pool when it is dropped.
pub struct PooledSlot {
    pub slot: Slot,
    pool: Arc<SlotPool>,
    is_held: bool,
}

impl PooledSlot {
    pub fn give_to_user(&mut self) {
        let mut state = self.pool.lock();
        state.held += 1;
        state.largest = state.largest.max(self.slot.pinned_bytes());
        self.is_held = true;
    }
}

impl Drop for PooledSlot {
    fn drop(&mut self) {
        let is_claimed = self.pool.change(|state| {
            state.free.push_back(mem::take(&mut self.slot));
            state.held -= usize::from(self.is_held);
            state.is_watched && state.free.len() == 1
        });
        if !is_claimed {
            self.pool.has_room.notify_one();
        }
    }
}
