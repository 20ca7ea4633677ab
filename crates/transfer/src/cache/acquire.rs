//! Awaiting a pool's buffer. A thread serves those who wait, so that pinning blocks no executor.

use super::{BlockCache, PooledBlock, WhenFull};
use crate::Error;
use crate::capture::Relaxed;
use crate::context::bind;
use crate::watcher::post;
use cudarc::driver::{CudaContext, result, sys};
use std::collections::VecDeque;
use std::sync::mpsc::{Receiver, Sender};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError, Weak};
use std::task::{Poll, Waker};
use std::time::Duration;

/// Only polling shows that the GPU has finished with an idle block.
const BETWEEN_TRIES: Duration = Duration::from_micros(20);

struct Waiter {
    cache: Arc<BlockCache>,
    bytes: usize,
    answer: Mutex<(Option<Answer>, Option<Waker>)>,
}

type Answer = Result<PooledBlock, Error>;

/// A line for each pool that has anyone waiting, by its address. One who has given up stays until reached.
type Lines = Vec<(usize, VecDeque<Weak<Waiter>>)>;

static LINES: Mutex<Lines> = Mutex::new(Vec::new());

fn unpoisoned<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

/// First come, first served.
pub async fn when_free(
    cache: &Arc<BlockCache>,
    bytes: usize,
) -> Result<PooledBlock, Error> {
    static SERVER: Mutex<Option<Sender<()>>> = Mutex::new(None);
    let (pool, limit) = (Arc::as_ptr(cache).addr(), cache.limit);
    if bytes > limit {
        return Err(Error::PoolExhausted { requested: bytes, in_use: 0, limit });
    }
    let is_first = unpoisoned(&LINES).iter().all(|(other, _)| *other != pool);
    if let Some(block) = is_first.then(|| cache.lend_idle(bytes)).flatten() {
        return block;
    }
    let waiter =
        Arc::new(Waiter { cache: cache.clone(), bytes, answer: Mutex::default() });
    {
        let mut lines = unpoisoned(&LINES);
        match lines.iter_mut().find(|(other, _)| *other == pool) {
            Some((_, line)) => line.push_back(Arc::downgrade(&waiter)),
            None => lines.push((pool, [Arc::downgrade(&waiter)].into())),
        }
    }
    post(&SERVER, serve_lines, ()).map_err(|(error, ())| error)?;
    std::future::poll_fn(|context| {
        let (answer, waker) = &mut *unpoisoned(&waiter.answer);
        *waker = Some(context.waker().clone());
        answer.take().map_or(Poll::Pending, Poll::Ready)
    })
    .await
}

fn serve_lines(calls: Receiver<()>) {
    while calls.recv().is_ok() {
        loop {
            calls.try_iter().count();
            let firsts = Vec::from_iter(
                unpoisoned(&LINES).iter().map(|(pool, line)| (*pool, line[0].clone())),
            );
            if firsts.is_empty() {
                break;
            }
            let served = Vec::from_iter(firsts.into_iter().filter(|(_, first)| {
                first.upgrade().is_none_or(|first| first.is_answered())
            }));
            unpoisoned(&LINES).retain_mut(|(pool, line)| {
                line.pop_front_if(|_| served.iter().any(|(other, _)| other == pool));
                !line.is_empty()
            });
            if served.is_empty() {
                std::thread::sleep(BETWEEN_TRIES);
            }
        }
    }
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
    /// Tries once to get its block.
    fn is_answered(&self) -> bool {
        let lent = match self.cache.lend(self.bytes, WhenFull::Later) {
            Ok(block) => block.unless_oversized(self.bytes).map(Ok),
            // After a fault, buffers are leaked and fences never pass.
            Err(Error::PoolExhausted { .. }) => fault_of(&self.cache.context).map(Err),
            Err(error) => Some(Err(error)),
        };
        let Some(lent) = lent else { return false };
        let (_, waker) =
            std::mem::replace(&mut *unpoisoned(&self.answer), (Some(lent), None));
        // One executor's panic must not leave every other task waiting.
        let _ = std::panic::catch_unwind(std::panic::AssertUnwindSafe(|| {
            waker.map(Waker::wake)
        }));
        true
    }
}
