//! Fast copies between host and GPU. Each owns or borrows its buffers until it has ended, so code
//! that reads, changes or frees them sooner does not compile.
//!
//! Everything works on your own cudarc context, streams and `CudaSlice`s, for any
//! element type that is [`bytemuck::Pod`].
//!
//! | You have | Use |
//! |---|---|
//! | a loop over batches | [`Loader::for_each_batch`] |
//! | data that you can produce in pinned memory | [`PinnedBuffer`] or [`PinnedPool`], with [`upload`] and [`download`] |
//! | ordinary slices, one or many | [`Stager`] |
//! | data to convert, gather or read on the way | [`Stager::upload_with`] |
//! | an iterator of plain slices | [`Prefetcher`] |
//! | an async server | [`PinnedPool::round_trip`], or `.await` on a [`Transfer`] with [`PinnedPool::acquire`] |
//! | a framework that owns its buffers, such as candle | [`Views::take_slice`] and [`download_from`] |
//!
//! ```no_run
//! use cudarc::driver::CudaContext;
//! use inflight_transfer::{PinnedBuffer, upload};
//!
//! let context = CudaContext::new(0)?;
//! let stream = context.new_stream()?;
//! let host = PinnedBuffer::from_slice(&context, &[1.0f32; 1024])?;
//! let transfer = upload(&stream, host, stream.alloc_zeros(1024)?)?;
//! // Neither buffer can be reached here.
//! let (host, device) = transfer.wait()?;
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```
//!
//! # What a copy waits for
//!
//! Every copy starts after the work already queued on its own stream. What else it waits for
//! depends on how much is known about its device buffer.
//!
//! | Copy | With cudarc's event tracking on, as it is by default, it also waits for |
//! |---|---|
//! | [`Loader`], [`Prefetcher`] | The uses of that buffer, on every stream |
//! | [`upload_to_new`], [`PinnedPool::round_trip`] | Nothing, since no other work has the buffer |
//! | Any other upload | All the work queued in the context, since any of it may read the buffer |
//! | A download | The buffer's last writer, and the stream that allocated it |
//!
//! Before CUDA 12.5 a stream cannot wait for a whole context, so the calling thread does.
//!
//! Turning tracking off is `unsafe`, because you promise to order your streams yourself. A copy
//! then waits only for the stream that allocated its buffer, and never for the whole context. If
//! that is the per-thread stream, which may be any thread's, it waits for the legacy stream.
//!
//! # Beside a graph capture
//!
//! A call that would use a captured stream, or a buffer that one allocated, fails with
//! [`Error::Capturing`] and queues nothing.
//!
//! Turn tracking off before you capture, as cudarc's own calls need. Everything here then works
//! while another stream is being captured, by any thread and in any mode, and leaves that capture
//! valid. With tracking on, waiting for the whole context ends the capture with an error. So does
//! dropping a pool's buffer, or one made from a `Vec`.
//!
//! Do not begin a capture on a stream while another thread is passing it to this module, or just
//! as another thread is to free a buffer of its. That happens after you drop an [`Arrival`], or a
//! transfer of a buffer from [`PinnedPool::acquire`]. So await those before you capture.
//!
//! # Plain slices of pinned memory
//!
//! cudarc's copies do not wait when they are given a plain slice, even one that points into
//! pinned memory. So `stream.memcpy_dtoh(&device, &mut buffer[..])` returns before the bytes are
//! there, and no type of ours can prevent that. Pass `&mut buffer`, which waits. The same goes for
//! the slices that a [`Blank`] and [`Stager::upload_with`] give you to fill: if you copy into one
//! with cudarc, wait for the stream before your closure returns.
//!
//! # What cudarc does not track
//!
//! cudarc keeps no record of these uses of a device buffer, so a download or a [`Loader`] cannot
//! wait for them. Order them yourself, as you must with cudarc alone.
//!
//! - A copy to another GPU.
//! - Work queued through a second `CudaContext` for the same GPU. Make one, and share its `Arc`.
//! - One of two reads that two threads queue at the same moment, on different streams.

#![warn(missing_docs)]

mod arrival;
mod block;
mod borrowed;
mod cache;
mod capture;
mod context;
mod device_memory;
mod error;
mod in_flight;
mod lent;
mod loader;
mod order;
mod pinned;
mod pool;
mod prefetch;
mod round_trip;
mod scratch;
mod staging;
mod stores;
mod transfer;
mod watcher;

pub use arrival::Arrival;
pub use borrowed::{BorrowedDownload, download_from};
pub use error::{Error, Failure};
pub use lent::Lent;
pub use loader::{
    AnyError, BatchError, Batches, Blank, Epoch, Loaded, Loader, Tensor, Views,
};
pub use pinned::PinnedBuffer;
pub use pool::PinnedPool;
pub use prefetch::{Batch, Prefetcher};
pub use staging::Stager;
pub use transfer::{
    Buffers, Transfer, download, download_range, upload, upload_range, upload_to_new,
};

fn cores() -> usize {
    std::thread::available_parallelism().map_or(1, usize::from)
}
