//! Awaiting a pool's buffer. Whoever gives one back serves the next in line. A thread does the
//! rest, so that neither pinning nor waiting for the GPU blocks an executor.

use super::{BlockCache, POLLS, PooledBlock, WhenFull};
use crate::Error;
use crate::capture::Relaxed;
use crate::context::bind;
use crate::watcher::{lock, post};
use cudarc::driver::{CudaContext, result, sys};
use std::cell::Cell;
use std::collections::VecDeque;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::mpsc::{Receiver, Sender};
use std::sync::{Arc, Mutex, Weak};
use std::task::{Poll, Waker};
use std::time::{Duration, Instant};

/// Only polling shows that the GPU has finished with an idle block.
const BETWEEN_TRIES: Duration = Duration::from_micros(20);
/// Looking for a fault holds up every thread's driver calls.
const BETWEEN_PROBES: Duration = Duration::from_millis(10);

type Answer = Result<PooledBlock, Error>;

pub struct Waiter {
    bytes: usize,
    answer: Mutex<(Option<Answer>, Option<Waker>)>,
}

/// One who has given up stays until reached. No block is dropped under this lock.
pub type Line = Mutex<VecDeque<Weak<Waiter>>>;

/// First come, first served.
pub async fn when_free(cache: &Arc<BlockCache>, bytes: usize) -> Answer {
    let limit = cache.limit;
    if bytes > limit {
        return Err(Error::PoolExhausted { requested: bytes, in_use: 0, limit });
    }
    let is_first = lock(&cache.line).is_empty();
    if let Some(block) = is_first.then(|| cache.lend_idle(bytes, POLLS)).flatten() {
        return block;
    }
    let waiter = Arc::new(Waiter { bytes, answer: Mutex::default() });
    let is_first = {
        let mut line = lock(&cache.line);
        line.push_back(Arc::downgrade(&waiter));
        line.len() == 1
    };
    if is_first {
        // Whoever has lined up meanwhile counts on that thread too.
        call_server(cache).unwrap_or_else(|error| fail_all(cache, &error));
    }
    std::future::poll_fn(|context| {
        let (answer, waker) = &mut *lock(&waiter.answer);
        *waker = Some(context.waker().clone());
        answer.take().map_or(Poll::Pending, Poll::Ready)
    })
    .await
}

fn fail_all(cache: &BlockCache, error: &Error) {
    let line = std::mem::take(&mut *lock(&cache.line));
    line.iter().filter_map(Weak::upgrade).for_each(|one| one.give(Err(error.clone())));
}

/// Gives blocks that can be used at once to those who are first in line.
pub fn offer_idle(cache: &Arc<BlockCache>) {
    thread_local!(static IS_OFFERING: Cell<bool> = const { Cell::new(false) });
    // A task that ends as it is woken gives its block straight back. A long line of those would overflow the stack.
    if IS_OFFERING.replace(true) {
        let _ = call_server(cache);
    } else {
        hand_out(cache);
        IS_OFFERING.set(false);
    }
}

fn hand_out(cache: &Arc<BlockCache>) {
    while let Some(first) = first_in(cache) {
        let mut line = lock(&cache.line);
        if !is_first(&line, &first) {
            continue;
        }
        let Some(block) = cache.lend_idle(first.bytes, 1) else {
            drop(line);
            if cache.may_soon_lend(first.bytes) {
                let _ = call_server(cache);
            }
            return;
        };
        line.pop_front();
        drop(line);
        first.give(block);
    }
}

fn first_in(cache: &BlockCache) -> Option<Arc<Waiter>> {
    let mut line = lock(&cache.line);
    loop {
        match line.front()?.upgrade() {
            None => line.pop_front(),
            first => return first,
        };
    }
}

fn is_first(line: &VecDeque<Weak<Waiter>>, waiter: &Arc<Waiter>) -> bool {
    line.front().is_some_and(|first| first.as_ptr() == Arc::as_ptr(waiter))
}

/// It looks after that pool until its line is empty.
fn call_server(cache: &Arc<BlockCache>) -> Result<(), Error> {
    static SERVER: Mutex<Option<Sender<Weak<BlockCache>>>> = Mutex::new(None);
    post(&SERVER, serve_lines, Arc::downgrade(cache)).map_err(|(error, _)| error)
}

fn serve_lines(calls: Receiver<Weak<BlockCache>>) {
    let mut probed = Instant::now();
    while let Ok(first) = calls.recv() {
        let mut pools = vec![first];
        while !pools.is_empty() {
            pools.extend(calls.try_iter());
            pools.sort_unstable_by_key(Weak::as_ptr);
            pools.dedup_by(|a, b| a.ptr_eq(b));
            let probes = probed.elapsed() >= BETWEEN_PROBES;
            if probes {
                probed = Instant::now();
            }
            let mut pause = BETWEEN_PROBES;
            pools.retain(|pool| {
                let wanted = pool.upgrade().and_then(|pool| serve_first(&pool, probes));
                wanted.inspect(|wanted| pause = pause.min(*wanted)).is_some()
            });
            match pause {
                BETWEEN_PROBES => pools.extend(calls.recv_timeout(pause)),
                short => std::thread::sleep(short),
            }
        }
    }
}

/// Tries once. Returns how long to pause before the next try, unless the line is empty.
fn serve_first(cache: &Arc<BlockCache>, probes: bool) -> Option<Duration> {
    let first = first_in(cache)?;
    let lent = match cache.lend(first.bytes, WhenFull::Later) {
        Ok(block) => block.unless_oversized(first.bytes).map(Ok),
        // After a fault, buffers are leaked and fences never pass.
        Err(Error::PoolExhausted { .. }) => {
            if let Some(fault) = probes.then(|| fault_of(&cache.context)).flatten() {
                fail_all(cache, &fault);
                return Some(Duration::ZERO);
            }
            None
        }
        Err(error) => Some(Err(error)),
    };
    let Some(lent) = lent else {
        let is_soon = cache.may_soon_lend(first.bytes);
        return Some(if is_soon { BETWEEN_TRIES } else { BETWEEN_PROBES });
    };
    let mut line = lock(&cache.line);
    let is_unserved = is_first(&line, &first);
    line.pop_front_if(|_| is_unserved);
    drop(line);
    if is_unserved {
        first.give(lent);
    }
    Some(Duration::ZERO)
}

/// The error that a faulted context gives to every call. It takes none that cudarc is keeping for the user.
fn fault_of(context: &CudaContext) -> Option<Error> {
    let probe = || {
        let _relaxed = Relaxed::enter()?;
        bind(context)?;
        let event = result::event::create(sys::CUevent_flags::CU_EVENT_DISABLE_TIMING)?;
        // SAFETY: the event was just made, and is not used again.
        unsafe { result::event::destroy(event) }
    };
    probe().err().map(Error::from)
}

impl Waiter {
    fn give(&self, answer: Answer) {
        let (_, waker) =
            std::mem::replace(&mut *lock(&self.answer), (Some(answer), None));
        // One executor's panic must not leave every other task waiting.
        let _ = catch_unwind(AssertUnwindSafe(|| waker.map(Waker::wake)));
    }
}
