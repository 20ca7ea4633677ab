//! The two threads behind every future: one wakes them, and one drops what they give up.
//!
//! The driver's own callbacks will not do. On the transfer's stream one holds up later work,
//! and streams of our own would share the GPU's few queues with the user's.

use super::Error;
use super::order::has_fired;
use cudarc::driver::CudaEvent;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::atomic::{
    AtomicBool,
    Ordering::{Acquire, Release},
};
use std::sync::mpsc::{Receiver, Sender, channel};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError, Weak};
use std::task::Waker;
use std::thread;
use std::time::{Duration, Instant};

/// The system rounds this up, on Linux to about 60 µs.
const NAP: Duration = Duration::from_micros(5);
/// With many futures, a nap is so many times as long as the look before it.
const NAP_PER_LOOK: u32 = 9;
const DISPOSERS_NAP: Duration = Duration::from_micros(200);

pub struct Watch {
    event: Arc<CudaEvent>,
    /// `None` once it has been woken.
    waker: Mutex<Option<Waker>>,
    has_fired: AtomicBool,
}

impl Watch {
    pub fn has_fired(&self) -> bool {
        self.has_fired.load(Acquire)
    }

    /// False if the watch is over.
    pub fn renew(&self, waker: &Waker) -> bool {
        lock(&self.waker).as_mut().map(|old| old.clone_from(waker)).is_some()
    }
}

pub fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

/// Sends to a thread, which starts at the first message and lasts as long as the process.
pub fn post<T: Send + 'static>(
    to: &Mutex<Option<Sender<T>>>,
    serve: fn(Receiver<T>),
    message: T,
) -> Result<(), (Error, T)> {
    let mut to = lock(to);
    let sender = match &mut *to {
        Some(sender) => sender,
        none => {
            let (sender, receiver) = channel();
            match thread::Builder::new()
                .name("inflight-await".into())
                .spawn(move || serve(receiver))
            {
                Ok(_) => none.insert(sender),
                Err(error) => return Err((Error::NoThread(error.kind()), message)),
            }
        }
    };
    sender.send(message).map_err(|unsent| (Error::WorkerPanicked, unsent.0))
}

/// Wakes `waker` when `event` has fired or failed, unless the watch has been dropped.
pub fn watch(event: &Arc<CudaEvent>, waker: &Waker) -> Result<Arc<Watch>, Error> {
    static WATCHER: Mutex<Option<Sender<Weak<Watch>>>> = Mutex::new(None);
    let watch = Arc::new(Watch {
        event: event.clone(),
        waker: Mutex::new(Some(waker.clone())),
        has_fired: AtomicBool::new(false),
    });
    post(&WATCHER, keep_watch, Arc::downgrade(&watch)).map_err(|(error, _)| error)?;
    Ok(watch)
}

fn keep_watch(new: Receiver<Weak<Watch>>) {
    let is_pending = |watch: &Weak<Watch>| {
        let Some(watch) = watch.upgrade() else { return false };
        match has_fired(&watch.event) {
            Ok(false) => return true,
            outcome => watch.has_fired.store(outcome.is_ok(), Release),
        }
        let waker = lock(&watch.waker).take();
        // One executor's panic must not leave every other future asleep.
        let _ = catch_unwind(AssertUnwindSafe(|| waker.map(Waker::wake)));
        false
    };
    while let Ok(first) = new.recv() {
        let mut pending = vec![first];
        while !pending.is_empty() {
            pending.extend(new.try_iter());
            let (start, before) = (Instant::now(), pending.len());
            pending.retain(is_pending);
            // A look that woke somebody took longer for that, and is no guide.
            let look =
                if pending.len() == before { start.elapsed() } else { Duration::ZERO };
            thread::sleep(NAP.max(look * NAP_PER_LOOK).min(NAP * 2 * before as u32));
        }
    }
}

/// Something whose drop may wait for the GPU.
pub trait Cancelled: Send {
    /// Whether the time has come to drop it.
    fn is_ripe(&self) -> bool;
}

/// Drops `value` on another thread. With no thread to be had it is leaked, which is safe and
/// does not block.
pub fn dispose(value: impl Cancelled + 'static) {
    static DISPOSER: Mutex<Option<Sender<Box<dyn Cancelled>>>> = Mutex::new(None);
    if let Err((_, value)) = post(&DISPOSER, drop_when_ripe, Box::new(value)) {
        std::mem::forget(value);
    }
}

/// It waits for none of them, or one long kernel would keep every other buffer from its pool.
fn drop_when_ripe(new: Receiver<Box<dyn Cancelled>>) {
    while let Ok(first) = new.recv() {
        let mut kept = vec![first];
        while !kept.is_empty() {
            kept.extend(new.try_iter());
            kept.retain(|value| !value.is_ripe());
            thread::sleep(DISPOSERS_NAP.max(NAP * 2 * kept.len() as u32));
        }
    }
}
