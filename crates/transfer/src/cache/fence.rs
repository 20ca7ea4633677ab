//! Knowing when the work that was queued in a context, up to some moment, has ended.

use crate::block::Block;
use crate::context::settle;
use crate::order::{has_fired, mark_context, nap_until};
use crate::watcher::post;
use cudarc::driver::{CudaContext, CudaEvent};
use std::sync::mpsc::{Receiver, Sender};
use std::sync::{Arc, Mutex, Weak};
use std::time::Duration;

pub enum Fence {
    Event(Arc<CudaEvent>),
    /// Where the driver gives no such event, a thread waits for the context and then drops the
    /// value that this points to.
    Thread(Weak<Arc<CudaContext>>),
}

type Request = Arc<Arc<CudaContext>>;

impl Fence {
    /// It does not wait.
    pub fn new(context: &Arc<CudaContext>, block: &Block) -> Self {
        static WAITER: Mutex<Option<Sender<Request>>> = Mutex::new(None);
        // cudarc would hand us an error that it is keeping for the user's next call.
        let kept = context.check_err();
        let marked = block.event().ok().filter(|event| mark_context(event) == Ok(true));
        context.record_err(kept);
        if let Some(event) = marked {
            return Self::Event(event);
        }
        let request = Arc::new(context.clone());
        let fence = Self::Thread(Arc::downgrade(&request));
        // With no thread to be had, only `wait` gets past this fence.
        std::mem::forget(post(&WAITER, wait_for_contexts, request));
        fence
    }

    pub fn has_passed(&self) -> bool {
        match self {
            Self::Event(event) => has_fired(event) == Ok(true),
            Self::Thread(request) => request.strong_count() == 0,
        }
    }

    /// False if the driver would not say that the work has ended.
    #[must_use]
    pub fn wait(&self, context: &CudaContext) -> bool {
        matches!(self, Self::Event(event) if nap_until(event).is_ok())
            || self.has_passed()
            || settle(context)
    }
}

fn wait_for_contexts(new: Receiver<Request>) {
    while let Ok(first) = new.recv() {
        let mut pending = vec![first];
        loop {
            pending.extend(new.try_iter());
            // A wait that no fence needs any more could spoil a capture that has begun since.
            pending.retain(|request| Arc::weak_count(request) > 0);
            let Some(context) = pending.first().map(|request| Arc::clone(&**request))
            else {
                break;
            };
            if settle(&context) {
                pending.retain(|request| **request != context);
            } else {
                pending.reverse();
                std::thread::sleep(Duration::from_millis(10));
            }
        }
    }
}
