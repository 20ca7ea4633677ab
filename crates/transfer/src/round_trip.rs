//! A request's whole way to the GPU and back, in buffers that only the pool ever holds.

use super::block::bytes_of;
use super::cache::acquire;
use super::capture::{Relaxed, require_not_capturing};
use super::context::require_context;
use super::in_flight::InFlight;
use super::order::Direction;
use super::pinned::Storage;
use super::{Error, Lent, PinnedBuffer, PinnedPool};
use bytemuck::Pod;
use cudarc::driver::CudaStream;
use std::panic::{AssertUnwindSafe, catch_unwind, resume_unwind};
use std::slice;
use std::sync::Arc;

/// A large input crosses a piece at a time, while the next is copied.
const PIECE: usize = 256 << 10;

impl PinnedPool {
    /// Uploads `input`, lets `work` queue kernels or copies on `stream`, and downloads their
    /// output. `work` gets the input on the GPU, and `output_len` zeros to write the output to.
    ///
    /// It is the fastest way for a server to answer a request, because it makes no `CudaSlice`
    /// and waits only once. It waits its turn for a buffer as [`acquire`](Self::acquire) does, and
    /// may be dropped at any time. The task itself copies the input and the output.
    ///
    /// It takes one pinned buffer, as large as the larger of the two. At its first round trip that buffer
    /// allocates twice its size on the GPU, on the task's thread, and keeps that while it is in the pool.
    ///
    /// ```no_run
    /// # use inflight_transfer::*;
    /// # async fn f(pool: PinnedPool, stream: std::sync::Arc<cudarc::driver::CudaStream>) -> Result<(), AnyError> {
    /// let echo = pool.round_trip(&stream, &[1, 2, 3], 3, |input, output| {
    ///     stream.memcpy_dtod(input, output)?; // or launch a kernel
    ///     Ok::<_, AnyError>(())
    /// });
    /// assert_eq!(echo.await?, [1, 2, 3]);
    /// # Ok(()) }
    /// ```
    pub async fn round_trip<T: Pod, U: Pod, E: From<Error>>(
        &self,
        stream: &Arc<CudaStream>,
        input: &[T],
        output_len: usize,
        work: impl FnOnce(&mut Lent<T>, &mut Lent<U>) -> Result<(), E>,
    ) -> Result<Vec<U>, E> {
        let context = &self.cache.context;
        require_context(context, stream.context())?;
        let (up, down) = (bytes_of::<T>(input.len())?, bytes_of::<U>(output_len)?);
        let bytes = up.max(down).max(1);
        let mut block =
            acquire::when_free(&self.cache, self.block_size::<u8>(bytes)?).await?;

        let mut in_flight = {
            require_not_capturing(stream)?;
            let relaxed = Relaxed::enter().map_err(Error::from)?;
            let scratch = block.block_mut().scratch()?;
            // SAFETY: the scratch has room for either side, and is ours alone. Whatever happens,
            // its block next goes into an `InFlight`, which keeps it.
            let halves = unsafe { scratch.prepare(stream, [up, down]) };
            let mut host =
                PinnedBuffer::<u8>::within(context, Storage::Pooled(block), bytes);
            host.is_async = true;
            let start = host.start().as_ptr();
            let sent = halves.and_then(|[from, to]| {
                let pieces = bytemuck::cast_slice::<T, u8>(input).chunks(PIECE);
                for (at, piece) in (0..).step_by(PIECE).zip(pieces) {
                    // SAFETY: as above, and the same goes for the block.
                    unsafe {
                        let (room, len) = (start.add(at), piece.len());
                        room.copy_from_nonoverlapping(piece.as_ptr(), len);
                        Direction::Up.queue(stream, room, from + at as u64, len)?;
                    }
                }
                Ok([from, to])
            });
            drop(relaxed);
            let worked = catch_unwind(AssertUnwindSafe(|| {
                let [from, to] = sent?;
                work(
                    &mut Lent::new(stream, (from, input.len())),
                    &mut Lent::new(stream, (to, output_len)),
                )?;
                require_not_capturing(stream)?;
                // SAFETY: as above. The stream has read the input by the time that this overwrites it.
                Ok::<_, E>(unsafe { Direction::Down.queue(stream, start, to, down) }?)
            }));
            // Even work that failed or panicked may have queued something first.
            let done = host.mark(stream);
            let in_flight = InFlight::new(host, done);
            worked.unwrap_or_else(|panic| resume_unwind(panic))?;
            in_flight.map_err(Error::from)?
        };
        let arrived = std::future::poll_fn(|task| in_flight.poll(task.waker())).await;
        let host = arrived.map_err(Error::from)?;
        // SAFETY: the block is aligned as `bytes_of` demands, and begins with the output.
        Ok(unsafe { slice::from_raw_parts(host.as_ptr().cast(), output_len) }.to_vec())
    }
}
