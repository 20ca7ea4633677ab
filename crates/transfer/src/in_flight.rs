//! Keeping buffers from everyone until the queued work that uses them has ended.

use super::capture::{Relaxed, is_captured};
use super::context::{settle, settle_unless_capturing};
use super::order::{has_fired, nap_until};
use super::watcher::{self, Cancelled, Watch};
use super::{Buffers, Error, Failure, PinnedBuffer};
use bytemuck::Pod;
use cudarc::driver::{CudaEvent, CudaStream};
use std::sync::Arc;
use std::task::{Poll, Waker};
use std::time::{Duration, Instant};

/// For so long a future yields to its executor and looks again. A small copy or kernel ends within
/// that, and the watcher would take as long to wake it.
const YIELDING: Duration = Duration::from_micros(100);

/// A pinned buffer, alone or with a device buffer.
pub trait Held {
    type Element;

    fn host(&self) -> &PinnedBuffer<Self::Element>;

    /// The stream on which a drop frees device memory.
    fn freed_on(&self) -> Option<&CudaStream>;
}

impl<T> Held for PinnedBuffer<T> {
    type Element = T;

    fn host(&self) -> &Self {
        self
    }

    fn freed_on(&self) -> Option<&CudaStream> {
        None
    }
}

impl<T> Held for Buffers<T> {
    type Element = T;

    fn host(&self) -> &PinnedBuffer<T> {
        &self.0
    }

    fn freed_on(&self) -> Option<&CudaStream> {
        Some(self.1.stream())
    }
}

pub struct InFlight<B: Held> {
    // ANCHOR: fields
    /// `None` only once they have been given back or leaked.
    buffers: Option<B>,
    /// Fires after the last queued work that uses the buffers, unless that is an error.
    done: Result<Arc<CudaEvent>, Error>,
    // ANCHOR_END: fields
    /// Whether async code has it, so that a drop must not wait.
    pub is_async: bool,
    /// Chosen where the element is known to be `Pod`, which `Drop` cannot ask for.
    drop_on_another_thread: fn(&mut Self),
    first_polled: Option<Instant>,
    watch: Option<Arc<Watch>>,
}

impl<B: Held<Element: Pod> + 'static> InFlight<B> {
    /// After a failure, some of the work may have been queued.
    pub fn new(
        buffers: B,
        done: Result<Arc<CudaEvent>, Error>,
    ) -> Result<Self, Failure<B>> {
        let mut in_flight = Self {
            is_async: buffers.host().is_async,
            buffers: Some(buffers),
            done,
            drop_on_another_thread: |this| {
                let (buffers, done) = (this.buffers.take(), this.done.clone());
                let rest = Self {
                    buffers,
                    done,
                    is_async: false,
                    first_polled: None,
                    watch: None,
                    ..*this
                };
                watcher::dispose(Unwanted(rest));
            },
            first_polled: None,
            watch: None,
        };
        match in_flight.done.as_ref().err().cloned() {
            None => Ok(in_flight),
            Some(error) if in_flight.is_async => Err(Failure::new(error, None)),
            Some(error) => Err(in_flight.abandon(error)),
        }
    }
}

impl<B: Held> InFlight<B> {
    pub fn buffers(&self) -> Option<&B> {
        self.buffers.as_ref()
    }

    pub fn event(&self) -> Result<&Arc<CudaEvent>, Error> {
        self.done.as_ref().map_err(Error::clone)
    }

    /// Keeps the buffers until the work that is now queued on `stream` has ended.
    pub fn extend_to(&mut self, stream: &CudaStream) {
        if let Some(buffers) = &self.buffers {
            self.done = buffers.host().mark(stream);
        }
    }

    pub fn is_done(&self) -> Result<bool, Error> {
        Ok(has_fired(self.event()?)?)
    }

    pub fn spin(&mut self) -> Result<B, Failure<B>> {
        self.finish(|event| {
            while !has_fired(event)? {
                std::hint::spin_loop();
            }
            Ok(())
        })
    }

    pub fn sleep(&mut self) -> Result<B, Failure<B>> {
        self.finish(nap_until)
    }

    pub fn poll(&mut self, waker: &Waker) -> Poll<Result<B, Failure<B>>> {
        self.is_async = true;
        match self.is_done_or_watched(waker) {
            Ok(true) => Poll::Ready(self.finish(|_| Ok(()))),
            Ok(false) => Poll::Pending,
            // Finding out whether the buffers are safe to give back would block.
            Err(error) => {
                (self.drop_on_another_thread)(self);
                Poll::Ready(Err(Failure::new(error, None)))
            }
        }
    }

    fn is_done_or_watched(&mut self, waker: &Waker) -> Result<bool, Error> {
        let is_done = self.watch.as_ref().is_some_and(|watch| watch.has_fired())
            || self.is_done()?;
        if is_done {
            return Ok(true);
        }
        if self.first_polled.get_or_insert_with(Instant::now).elapsed() < YIELDING {
            waker.wake_by_ref();
        } else if !self.watch.as_ref().is_some_and(|old| old.renew(waker)) {
            self.watch = Some(watcher::watch(self.event()?, waker)?);
        }
        Ok(false)
    }

    fn finish(
        &mut self,
        wait: fn(&CudaEvent) -> Result<(), Error>,
    ) -> Result<B, Failure<B>> {
        match self.event().and_then(|event| wait(event)) {
            Ok(()) => Ok(self.buffers.take().expect("a transfer finishes once")),
            Err(error) => Err(self.abandon(error)),
        }
    }

    /// Gives the buffers back if the GPU has provably stopped, and otherwise leaks them.
    fn abandon(&mut self, error: Error) -> Failure<B> {
        let mut buffers = self.buffers.take();
        std::mem::forget(buffers.take_if(|held| !settle(held.host().context())));
        Failure::new(error, buffers)
    }
}

// ANCHOR: drop
impl<B: Held> Drop for InFlight<B> {
    fn drop(&mut self) {
        match self.buffers {
            None => {}
            Some(_) if self.is_async => (self.drop_on_another_thread)(self),
            Some(_) => {
                let _relaxed = Relaxed::enter();
                let _ = self.sleep();
            }
        }
    }
}
// ANCHOR_END: drop

struct Unwanted<B: Held>(InFlight<B>);

// SAFETY: any thread may free either kind of buffer. Their elements are never read again, and
// have no destructors.
unsafe impl<B: Held<Element: Pod>> Send for Unwanted<B> {}

impl<B: Held<Element: Pod>> Cancelled for Unwanted<B> {
    /// A capture would record the freeing of a device buffer. With no event, it would also fail the
    /// wait for the context, and the pool would lose its buffer for good.
    fn is_ripe(&self) -> bool {
        let Self(in_flight) = self;
        let Some(buffers) = in_flight.buffers() else { return true };
        let is_done = |_| settle_unless_capturing(buffers.host().context());
        in_flight.is_done().unwrap_or_else(is_done)
            && !buffers.freed_on().is_some_and(is_captured)
    }
}
