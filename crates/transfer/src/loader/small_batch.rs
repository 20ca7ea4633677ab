//! A batch that is copied on its user's stream, from ordinary memory, at its first use.
//!
//! That costs less than ordering two streams, and than two threads' turns with the driver. And the
//! driver takes such memory during the call, so no worker has to wait for the GPU.

use crate::Error;
use crate::context::bind;
use crate::order::{is_reached_directly, reaches_any_memory};
use bytemuck::{Pod, Zeroable, cast_slice_mut};
use cudarc::driver::CudaContext;

pub const MOST_BYTES: usize = 16 << 10;

/// Whole pages, so that pinning a neighbour in place cannot pin these.
#[derive(Clone, Copy)]
#[repr(C, align(4096))]
struct Page([u8; 4096]);

// SAFETY: it is bytes, with no padding.
unsafe impl Zeroable for Page {}
// SAFETY: as above.
unsafe impl Pod for Page {}

#[derive(Default)]
pub struct SmallBatch {
    pages: Vec<Page>,
    /// Whether the driver would read these pages only during a copy's call.
    is_staged: bool,
    len: usize,
}

impl SmallBatch {
    /// Room for a batch's tensors, end to end. `None` if it must be uploaded from pinned memory.
    pub fn reserve(
        &mut self,
        context: &CudaContext,
        bytes: usize,
    ) -> Result<Option<&mut [u8]>, Error> {
        if !(1..=MOST_BYTES).contains(&bytes) {
            return Ok(None);
        }
        if size_of_val(&self.pages[..]) < bytes {
            bind(context)?;
            let pages = vec![Page::zeroed(); bytes.div_ceil(size_of::<Page>())];
            self.is_staged = !reaches_any_memory(context)?
                && !is_reached_directly(pages.as_ptr().addr() as u64)?;
            self.pages = pages;
        }
        self.len = if self.is_staged { bytes } else { 0 };
        Ok(self.bytes())
    }

    /// `None` unless it holds a batch.
    pub fn bytes(&mut self) -> Option<&mut [u8]> {
        (self.len > 0).then(|| &mut cast_slice_mut(&mut self.pages)[..self.len])
    }

    pub fn clear(&mut self) {
        self.len = 0;
    }
}
