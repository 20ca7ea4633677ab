//! The device memory that a pool's block keeps for its round trips.

use super::Error;
use super::block::ALIGNMENT;
use cudarc::driver::sys::CUdeviceptr;
use cudarc::driver::{CudaStream, result};

pub(super) struct Scratch {
    /// The input's half, and the output's.
    halves: [CUdeviceptr; 2],
    /// The bytes at the start of each that may not be zeros.
    dirty: [usize; 2],
}

impl Scratch {
    /// Each half has room for `bytes`. The context must be bound.
    pub fn new(bytes: usize) -> Result<Self, Error> {
        let half = bytes.next_multiple_of(ALIGNMENT);
        // SAFETY: all of it counts as dirty, so `prepare` clears it.
        let start = unsafe { result::malloc_sync(2 * half) }?;
        Ok(Self { halves: [start, start + half as CUdeviceptr], dirty: [half; 2] })
    }

    /// Queues zeros for all but the first `up` bytes of the input, and gives both addresses. What lies past the
    /// ends matters too: cudarc's `memcpy_dtoh` reads as much as its destination holds.
    ///
    /// # Safety
    /// Both lengths must fit. The GPU must have finished with the memory, which must then be kept until `stream` has.
    pub unsafe fn prepare(
        &mut self,
        stream: &CudaStream,
        [up, down]: [usize; 2],
    ) -> Result<[CUdeviceptr; 2], Error> {
        let stale = [up..self.dirty[0], 0..self.dirty[1]];
        for (half, stale) in self.halves.into_iter().zip(stale) {
            if !stale.is_empty() {
                let start = half + stale.start as CUdeviceptr;
                // SAFETY: the range is within the half, and the caller promised the rest.
                unsafe {
                    result::memset_d8_async(start, 0, stale.len(), stream.cu_stream())
                }?;
            }
        }
        self.dirty = [up, down];
        Ok(self.halves)
    }

    /// # Safety
    /// The GPU must have finished with the memory, and the context must be bound.
    pub unsafe fn free(self) {
        // SAFETY: it came from `malloc_sync`, and the caller promised the rest.
        let _ = unsafe { result::free_sync(self.halves[0]) };
    }
}
