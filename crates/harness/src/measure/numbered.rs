//! What a lesson's numbered lines call, in the copy of it that the build script writes.
//! A lesson has no parameter for a trace, so the one under way is kept here.

use super::trace::{Brackets, Made, Trace};
use crate::gpu::{Error, Gpu, Result, Stream};
use cudarc::driver::{CudaStream, PinnedHostSlice};
use inflight_report::recording::Timeline;
use std::sync::{Mutex, MutexGuard, PoisonError};
use std::time::Instant;

pub use inflight_report::recording::Role;

/// After a failure of the tracing itself, the error stands in for the trace.
fn active() -> MutexGuard<'static, Option<Result<Trace>>> {
    static ACTIVE: Mutex<Option<Result<Trace>>> = Mutex::new(None);
    ACTIVE.lock().unwrap_or_else(PoisonError::into_inner)
}

fn with_trace<T>(step: impl FnOnce(&mut Trace) -> Result<T>) -> Option<T> {
    let mut active = active();
    let outcome = step(active.as_mut()?.as_mut().ok()?);
    outcome.map_err(|error| *active = Some(Err(error))).ok()
}

impl Gpu {
    /// Runs a function of a `traced` lesson. Returns its timeline and its result.
    pub fn trace<T, E: Into<Error>>(
        &self,
        lanes: &[(&str, &Stream)],
        lesson: impl FnOnce() -> Result<T, E>,
    ) -> Result<(Timeline, T)> {
        *active() = Some(Ok(Trace::start(self, lanes)?));
        let result = lesson();
        let timeline =
            active().take().expect("traces do not nest").and_then(Trace::finish);
        let result = result.map_err(Into::into)?;
        Ok((timeline?, result))
    }
}

/// The host's end of a copy.
pub trait HostMemory {
    /// `None` if its type already says that it is pinned.
    fn address(&self) -> Option<usize>;
}

impl<T> HostMemory for [T] {
    fn address(&self) -> Option<usize> {
        Some(self.as_ptr() as usize)
    }
}

impl<T> HostMemory for PinnedHostSlice<T> {
    fn address(&self) -> Option<usize> {
        None
    }
}

/// One numbered line. It lasts from `begin` until it is dropped.
pub struct Call<'a> {
    number: u32,
    text: &'static str,
    role: Role,
    address: Option<usize>,
    stream: Option<&'a CudaStream>,
    work: Option<Brackets>,
    start: Option<Instant>,
}

impl<'a> Call<'a> {
    pub fn new(number: u32, text: &'static str, role: Role) -> Self {
        Self {
            number,
            text,
            role,
            address: None,
            stream: None,
            work: None,
            start: None,
        }
    }

    pub fn copying(mut self, address: Option<usize>) -> Self {
        self.address = address;
        self
    }

    /// The call queues work on `stream`, which the lesson calls `name`.
    pub fn on(mut self, name: &str, stream: &'a CudaStream) -> Self {
        self.work = with_trace(|trace| trace.before_work(name, stream)).flatten();
        self.stream = Some(stream);
        self
    }

    pub fn begin(mut self) -> Self {
        self.start = Some(Instant::now());
        self
    }
}

impl Drop for Call<'_> {
    fn drop(&mut self) {
        let end = Instant::now();
        let made = Made {
            number: Some(self.number),
            text: self.text.into(),
            role: self.role,
            address: self.address,
            during: [self.start.unwrap_or(end), end],
            work: self.work.take(),
        };
        with_trace(|trace| trace.add(made, self.stream));
    }
}
