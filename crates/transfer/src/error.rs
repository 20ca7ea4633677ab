use cudarc::driver::DriverError;
use std::fmt;
use std::ops::Range;

/// Why an allocation or a copy failed.
#[derive(Clone, Debug, PartialEq, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// The two sides of a copy differ in length.
    #[error("the host side has {host} elements and the device side has {device}")]
    LengthMismatch {
        /// Elements on the host.
        host: usize,
        /// Elements on the device.
        device: usize,
    },
    /// There are not as many device buffers as host buffers.
    #[error("there are {host} host buffers and {device} device buffers")]
    CountMismatch {
        /// Buffers on the host.
        host: usize,
        /// Buffers on the device.
        device: usize,
    },
    /// A range is reversed, or ends outside its buffer.
    #[error("the range {range:?} is not within a buffer of {len} elements")]
    OutOfRange {
        /// The range that was asked for.
        range: Range<usize>,
        /// The buffer's length.
        len: usize,
    },
    /// The buffers and the stream do not all belong to one context.
    #[error("the buffers and the stream belong to different CUDA contexts")]
    ForeignContext,
    /// The stream is being captured into a graph, which could be launched after the
    /// buffers had gone. Or another stream is, and cudarc's event tracking is on.
    #[error(
        "a transfer cannot be captured into a CUDA graph, nor run beside a capture while event tracking is on"
    )]
    Capturing,
    /// The buffer would take a pool past its limit.
    #[error(
        "the pool cannot lend {requested} bytes: {in_use} of its {limit} are in use"
    )]
    PoolExhausted {
        /// Bytes, after rounding.
        requested: usize,
        /// Bytes that the pool has lent out, or cannot reuse without waiting.
        in_use: usize,
        /// The pool's limit in bytes.
        limit: usize,
    },
    /// You hold as many batches as a [`Loader`](super::Loader) or a
    /// [`Prefetcher`](super::Prefetcher) may have. No batch is lost: drop one, and ask again.
    #[error(
        "every batch that a loader may have is still held: drop one, and ask again"
    )]
    AllBatchesHeld,
    /// The size in bytes is more than any allocation can have, or an element is larger than a
    /// piece of [`Stager::upload_with`](super::Stager::upload_with).
    #[error("a buffer of that length cannot exist")]
    TooLarge,
    /// The system would not start a thread.
    #[error("cannot start a worker thread: {0}")]
    NoThread(std::io::ErrorKind),
    /// Code on a worker thread panicked.
    #[error("a worker thread panicked")]
    WorkerPanicked,
    /// Your code panicked while it made a batch or a piece, with this message.
    #[error("making the data panicked: {0}")]
    Panicked(String),
    /// A [`Tensor`](super::Tensor) was used with another batch than its own.
    #[error("the tensor belongs to another batch")]
    ForeignTensor,
    /// An earlier use of the batch failed, and its work may still be running.
    #[error("the batch's earlier work can be neither followed nor waited for")]
    Unordered,
    /// The driver refused a call.
    #[error("the CUDA driver reported {:?}", .0.0)]
    Driver(#[from] DriverError),
}

impl Error {
    pub(super) fn panicked(panic: &(dyn std::any::Any + Send)) -> Self {
        let text = panic.downcast_ref::<String>().map(String::as_str);
        let text = text.or(panic.downcast_ref::<&str>().copied());
        Self::Panicked(text.unwrap_or("its message is not text").into())
    }
}

impl From<Error> for std::io::Error {
    fn from(error: Error) -> Self {
        Self::other(error)
    }
}

/// An [`Error`] from a call that had taken your buffers.
///
/// `?` turns it into the `Error` alone, and drops them.
///
/// ```no_run
/// # use inflight_transfer::*;
/// # let stream = cudarc::driver::CudaContext::new(0)?.default_stream();
/// let host = PinnedBuffer::<u8>::zeroed(stream.context(), 10)?;
/// let failure = upload(&stream, host, stream.alloc_zeros(11)?).unwrap_err();
/// assert_eq!(failure.error(), &Error::LengthMismatch { host: 10, device: 11 });
/// let (host, device) = failure.into_buffers().expect("nothing was queued");
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
pub struct Failure<B> {
    error: Error,
    buffers: Option<Box<B>>,
}

impl<B> Failure<B> {
    pub(super) fn new(error: impl Into<Error>, buffers: Option<B>) -> Self {
        Self { error: error.into(), buffers: buffers.map(Box::new) }
    }

    /// What went wrong.
    pub fn error(&self) -> &Error {
        &self.error
    }

    /// Your buffers, with whatever part of the copy happened.
    ///
    /// `None` if the driver could not even confirm that the GPU has stopped using them.
    /// They have then been leaked. Async code gets `None` after any driver error, since finding out would block.
    pub fn into_buffers(self) -> Option<B> {
        self.buffers.map(|buffers| *buffers)
    }
}

impl<B> From<Failure<B>> for Error {
    fn from(failure: Failure<B>) -> Self {
        failure.error
    }
}

impl<B> fmt::Debug for Failure<B> {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.debug_struct("Failure").field("error", &self.error).finish_non_exhaustive()
    }
}

impl<B> fmt::Display for Failure<B> {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        self.error.fmt(f)
    }
}

impl<B> std::error::Error for Failure<B> {}
