//! Pinned buffers that are used again.

use super::block::bytes_of;
use super::cache::{BlockCache, PooledBlock, WhenFull, acquire};
use super::pinned::Storage;
use super::stores::zero;
use super::{Error, PinnedBuffer};
use bytemuck::Pod;
use cudarc::driver::CudaContext;
use std::fmt;
use std::sync::Arc;

const SMALLEST: usize = 4096;

/// Hands out pinned buffers, and takes each back when it is dropped.
///
/// It never holds more than its limit, lent and idle together. Sizes are rounded up to at
/// least 4 KiB, and above that by less than a quarter. Clones share one pool.
///
/// A copy that cudarc was given [a slice of a buffer](super#plain-slices-of-pinned-memory) for may
/// outlast the buffer. So a dropped buffer is lent again only after the work that was queued in
/// the pool's context before the drop has ended. Turning event tracking off turns that off too.
///
/// ```no_run
/// # let context = cudarc::driver::CudaContext::new(0)?;
/// let pool = inflight_transfer::PinnedPool::new(&context, 64 << 20);
/// for _ in 0..1000 {
///     let mut batch = pool.take::<f32>(1_000_000)?; // The same memory comes back.
///     batch.fill(1.0);
/// }
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
#[derive(Clone)]
pub struct PinnedPool {
    pub(super) cache: Arc<BlockCache>,
}

/// Four sizes to each doubling.
fn size_class(bytes: usize) -> usize {
    let bytes = bytes.max(SMALLEST);
    bytes.next_multiple_of(1 << (bytes.ilog2() - 2))
}

impl PinnedPool {
    /// An empty pool that will pin at most `limit` bytes.
    pub fn new(context: &Arc<CudaContext>, limit: usize) -> Self {
        Self { cache: Arc::new(BlockCache::new(context, limit)) }
    }

    /// A buffer of `len` zeros.
    ///
    /// With no room for a new buffer, it waits for the GPU: until an idle one can be used again,
    /// or to free idle ones of other sizes. If lent buffers leave no room, the error is
    /// [`Error::PoolExhausted`].
    pub fn take<T: Pod>(&self, len: usize) -> Result<PinnedBuffer<T>, Error> {
        self.lend(len, WhenFull::Wait, true)
    }

    /// As [`take`](Self::take), but the buffer holds whatever its last user left. It saves a pass
    /// over the memory when you will overwrite all of it.
    pub fn take_unzeroed<T: Pod>(&self, len: usize) -> Result<PinnedBuffer<T>, Error> {
        self.lend(len, WhenFull::Wait, false)
    }

    /// As [`take`](Self::take), but it never waits for the GPU.
    ///
    /// With no room for a new buffer it gives a larger idle one, or else fails with
    /// [`Error::PoolExhausted`]. If idle buffers are in the way, another thread then frees them,
    /// so a later try succeeds. Pinning a new buffer takes time, so warm the pool first.
    pub fn try_take<T: Pod>(&self, len: usize) -> Result<PinnedBuffer<T>, Error> {
        self.lend(len, WhenFull::Refuse, true)
    }

    /// As [`try_take`](Self::try_take), but the buffer holds whatever its last user left.
    pub fn try_take_unzeroed<T: Pod>(
        &self,
        len: usize,
    ) -> Result<PinnedBuffer<T>, Error> {
        self.lend(len, WhenFull::Refuse, false)
    }

    /// As [`take`](Self::take), for async code on any executor. It waits its turn until a buffer is
    /// free, and another thread does any pinning. Dropping the future gives up its turn. The task
    /// itself zeroes a buffer that has been used before, which takes as long as filling it.
    ///
    /// A transfer of such a buffer never waits when it is dropped, so a task may be cancelled with any
    /// number in flight. The buffer comes back to the pool once the GPU has finished with it.
    ///
    /// It fails if the buffer is larger than the pool's limit or cannot be pinned, or after a GPU fault. Tasks that
    /// each hold one buffer and await a second can wait for ever, so take the second from another pool.
    ///
    /// ```no_run
    /// # async fn f(pool: inflight_transfer::PinnedPool) -> Result<(), inflight_transfer::Error> {
    /// let mut request = pool.acquire::<f32>(1024).await?;
    /// # Ok(()) }
    /// ```
    pub async fn acquire<T: Pod>(&self, len: usize) -> Result<PinnedBuffer<T>, Error> {
        let mut buffer = match self.block_size::<T>(len)? {
            0 => self.buffer_in(None, len, true),
            bytes => self.buffer_in(
                Some(acquire::when_free(&self.cache, bytes).await?),
                len,
                true,
            ),
        };
        buffer.is_async = true;
        Ok(buffer)
    }

    fn lend<T: Pod>(
        &self,
        len: usize,
        when_full: WhenFull,
        zeroed: bool,
    ) -> Result<PinnedBuffer<T>, Error> {
        let bytes = self.block_size::<T>(len)?;
        let block = (bytes > 0).then(|| self.cache.lend(bytes, when_full));
        Ok(self.buffer_in(block.transpose()?, len, zeroed))
    }

    pub(super) fn block_size<T>(&self, len: usize) -> Result<usize, Error> {
        Ok(match bytes_of::<T>(len)? {
            0 => 0,
            // Rounding alone must not put a request over the limit.
            bytes => size_class(bytes).min(bytes.max(self.cache.limit)),
        })
    }

    fn buffer_in<T: Pod>(
        &self,
        mut block: Option<PooledBlock>,
        len: usize,
        zeroed: bool,
    ) -> PinnedBuffer<T> {
        let is_dirty = block.as_ref().is_some_and(|block| !block.is_new);
        block.iter_mut().for_each(|block| block.is_exposed = true);
        let storage = block.map_or(Storage::<T>::Empty, Storage::Pooled);
        let mut buffer = PinnedBuffer::within(&self.cache.context, storage, len);
        if zeroed && is_dirty {
            // SAFETY: the buffer is that long, and zeros are a valid `T`.
            unsafe { zero(buffer.as_mut_ptr().cast(), size_of::<T>() * len) };
        }
        buffer
    }

    /// The bytes that the pool has pinned now, lent or idle.
    pub fn pinned_bytes(&self) -> usize {
        self.cache.pinned_bytes()
    }
}

impl fmt::Debug for PinnedPool {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.debug_struct("PinnedPool")
            .field("limit", &self.cache.limit)
            .finish_non_exhaustive()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn rounding_wastes_less_than_a_quarter() {
        let mut random = fastrand::Rng::with_seed(5);
        for _ in 0..100_000 {
            let bytes =
                SMALLEST.max(random.usize(..=isize::MAX as usize) >> random.u32(..52));
            let class = size_class(bytes);
            assert!(
                class >= bytes
                    && class - bytes < bytes / 4
                    && size_class(class) == class
            );
        }
        assert_eq!(size_class(130 << 20), 160 << 20);
    }
}
