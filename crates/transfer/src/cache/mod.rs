//! A pool's blocks. Nothing that waits for the GPU, as freeing does, is called under the lock.

pub mod acquire;
mod fence;

use crate::Error;
use crate::block::Block;
use cudarc::driver::{CudaContext, DriverError, sys};
use fence::Fence;
use std::collections::VecDeque;
use std::sync::{Arc, Condvar, Mutex, MutexGuard, PoisonError};

/// On an idle GPU a fence passes within these, which cost far less than pinning a new block.
const POLLS: usize = 32;

pub struct BlockCache {
    pub context: Arc<CudaContext>,
    pub limit: usize,
    state: Mutex<State>,
    freed: Condvar,
    line: acquire::Line,
}

#[derive(Default)]
struct State {
    /// The one returned longest ago comes first.
    idle: VecDeque<Idle>,
    idle_bytes: usize,
    /// Including blocks that are still being allocated.
    lent_bytes: usize,
    freeing_bytes: usize,
}

struct Idle {
    block: Block,
    /// Until it has passed, a copy may still be using the block.
    fence: Option<Fence>,
}

impl Idle {
    /// Leaks the block unless the GPU is known to have finished with it.
    fn wait(self, context: &CudaContext) -> Result<Block, Error> {
        if self.fence.is_none_or(|fence| fence.wait(context)) {
            return Ok(self.block);
        }
        std::mem::forget(self.block);
        Err(DriverError(sys::CUresult::CUDA_ERROR_UNKNOWN).into())
    }
}

impl State {
    fn pinned_bytes(&self) -> usize {
        self.lent_bytes + self.freeing_bytes + self.idle_bytes
    }

    fn remove(&mut self, index: usize) -> Option<Idle> {
        self.idle.remove(index).inspect(|idle| self.idle_bytes -= idle.block.bytes)
    }

    /// The smallest idle block of a size that `fits`, of those that can be used at once.
    fn take_ready(
        &mut self,
        polls: usize,
        fits: impl Fn(usize) -> bool,
    ) -> Option<Block> {
        for _ in 0..polls {
            // Fences pass in the order in which they were made.
            for idle in self.idle.iter_mut().filter(|idle| idle.fence.is_some()) {
                if idle.fence.take_if(|fence| fence.has_passed()).is_none() {
                    break;
                }
            }
            // The latest is the likeliest to be in the CPU's caches.
            let fitting = self
                .idle
                .iter()
                .enumerate()
                .rev()
                .filter(|(_, idle)| fits(idle.block.bytes));
            let (index, best) = fitting
                .min_by_key(|(_, idle)| (idle.fence.is_some(), idle.block.bytes))?;
            if best.fence.is_none() {
                return self.remove(index).map(|idle| idle.block);
            }
        }
        None
    }

    /// Takes out the oldest idle blocks, until no more than `room` bytes are lent or idle.
    fn evict(&mut self, room: usize) -> (Vec<Idle>, usize) {
        let (before, mut evicted) = (self.idle_bytes, Vec::new());
        while self.lent_bytes + self.idle_bytes > room {
            evicted.extend(self.remove(0));
        }
        (evicted, before - self.idle_bytes)
    }
}

/// What to do when only waiting for the GPU would make room.
#[derive(Clone, Copy, PartialEq)]
pub enum WhenFull {
    Wait,
    Refuse,
    /// Refuse, to a caller that will soon ask again.
    Later,
}

impl BlockCache {
    pub fn new(context: &Arc<CudaContext>, limit: usize) -> Self {
        Self {
            context: context.clone(),
            limit,
            state: Mutex::default(),
            freed: Condvar::new(),
            line: Default::default(),
        }
    }

    fn lock(&self) -> MutexGuard<'_, State> {
        self.state.lock().unwrap_or_else(PoisonError::into_inner)
    }

    pub fn pinned_bytes(&self) -> usize {
        self.lock().pinned_bytes()
    }

    /// Whether it could lend so much with no more blocks coming back.
    fn may_soon_lend(&self, bytes: usize) -> bool {
        bytes <= self.limit - self.lock().lent_bytes
    }

    /// Keeps what is lent and what is idle, together, within the limit.
    pub fn lend(
        self: &Arc<Self>,
        bytes: usize,
        when_full: WhenFull,
    ) -> Result<PooledBlock, Error> {
        let (limit, mut state) = (self.limit, self.lock());
        let polls = if when_full == WhenFull::Later { 1 } else { POLLS };
        let exhausted =
            |in_use| Error::PoolExhausted { requested: bytes, in_use, limit };
        loop {
            let has_room = bytes <= limit - state.pinned_bytes();
            let larger_will_do = when_full != WhenFull::Wait && !has_room;
            let fits = |size| size == bytes || (larger_will_do && size > bytes);
            if let Some(block) = state.take_ready(polls, fits) {
                return self.check_out(state, block.bytes, false, || Ok(block));
            }
            if bytes > limit - state.lent_bytes {
                return Err(exhausted(state.lent_bytes));
            }
            if has_room {
                return self.check_out(state, bytes, true, || {
                    Block::zeroed(&self.context, bytes)
                });
            }
            let fenced = state.idle.iter().position(|idle| fits(idle.block.bytes));
            if when_full == WhenFull::Wait
                && let Some(idle) = fenced.and_then(|index| state.remove(index))
            {
                return self
                    .check_out(state, bytes, false, || idle.wait(&self.context));
            }

            let (evicted, freeing) = if fenced.is_none() {
                state.evict(limit - bytes)
            } else {
                (Vec::new(), 0)
            };
            state.freeing_bytes += freeing;
            let (in_use, eviction) = (
                state.pinned_bytes(),
                (freeing > 0).then(|| Eviction {
                    evicted,
                    bytes: freeing,
                    cache: self.clone(),
                }),
            );
            if when_full != WhenFull::Wait {
                drop(state);
                // With no thread to be had, the blocks are freed on this one.
                let builder = std::thread::Builder::new().name("inflight-free".into());
                drop(eviction.map(|eviction| builder.spawn(|| drop(eviction))));
                return Err(exhausted(in_use));
            }
            state = match eviction {
                Some(eviction) => {
                    drop(state);
                    drop(eviction);
                    self.lock()
                }
                // Another thread is freeing enough.
                None => self.freed.wait(state).unwrap_or_else(PoisonError::into_inner),
            };
        }
    }

    /// `None` unless a block of just that size can be used at once.
    fn lend_idle(
        self: &Arc<Self>,
        bytes: usize,
        polls: usize,
    ) -> Option<Result<PooledBlock, Error>> {
        let mut state = self.lock();
        let block = state.take_ready(polls, |size| size == bytes)?;
        Some(self.check_out(state, bytes, false, || Ok(block)))
    }

    /// Counts `bytes` as lent, and then gets their block outside the lock.
    fn check_out(
        self: &Arc<Self>,
        mut state: MutexGuard<State>,
        bytes: usize,
        is_new: bool,
        block: impl FnOnce() -> Result<Block, Error>,
    ) -> Result<PooledBlock, Error> {
        state.lent_bytes += bytes;
        drop(state);
        let mut pooled = PooledBlock {
            bytes,
            is_new,
            is_exposed: false,
            block: None,
            cache: self.clone(),
        };
        pooled.block = Some(block()?);
        Ok(pooled)
    }
}

/// Dropping it frees the blocks, which waits for the GPU.
struct Eviction {
    evicted: Vec<Idle>,
    bytes: usize,
    cache: Arc<BlockCache>,
}

impl Drop for Eviction {
    fn drop(&mut self) {
        self.evicted.drain(..).for_each(|idle| drop(idle.wait(&self.cache.context)));
        self.cache.lock().freeing_bytes -= self.bytes;
        self.cache.freed.notify_all();
    }
}

impl Drop for BlockCache {
    fn drop(&mut self) {
        let idle = std::mem::take(&mut self.lock().idle);
        idle.into_iter().for_each(|idle| drop(idle.wait(&self.context)));
    }
}

/// Goes back to its cache when it is dropped.
pub struct PooledBlock {
    bytes: usize,
    /// Whether it has never been lent before, and so holds zeros.
    pub is_new: bool,
    /// Whether the user has had its address, and so may have given it to a copy of cudarc's.
    pub is_exposed: bool,
    /// `None` only until it has been allocated.
    block: Option<Block>,
    cache: Arc<BlockCache>,
}

impl PooledBlock {
    pub fn block(&self) -> &Block {
        self.block.as_ref().expect("it is given out with its block")
    }

    pub fn block_mut(&mut self) -> &mut Block {
        self.block.as_mut().expect("it is given out with its block")
    }

    /// A block of over twice the size that was asked for would keep others waiting, so it is freed instead.
    pub fn unless_oversized(mut self, bytes: usize) -> Option<Self> {
        if self.bytes / 2 <= bytes {
            return Some(self);
        }
        let builder = std::thread::Builder::new().name("inflight-free".into());
        // It counts as lent until it has been freed.
        drop(builder.spawn(move || {
            drop(self.block.take());
            drop(self);
        }));
        None
    }
}

impl Drop for PooledBlock {
    fn drop(&mut self) {
        let context = &self.cache.context;
        let idle = self.block.take().map(|block| Idle {
            fence: (self.is_exposed && context.is_event_tracking())
                .then(|| Fence::new(context, &block)),
            block,
        });
        let mut state = self.cache.lock();
        state.lent_bytes -= self.bytes;
        state.idle_bytes += idle.as_ref().map_or(0, |idle| idle.block.bytes);
        state.idle.extend(idle);
        drop(state);
        self.cache.freed.notify_all();
        acquire::offer_idle(&self.cache);
    }
}
