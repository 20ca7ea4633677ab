//! Raw pinned memory.

use super::Error;
use super::capture::Relaxed;
use super::context::bind;
use super::scratch::Scratch;
use super::stores::zero;
use cudarc::driver::{CudaContext, CudaEvent, DriverError, result, sys};
use std::ptr::NonNull;
use std::sync::{Arc, OnceLock};

/// The driver aligns pinned allocations to at least this.
pub(super) const ALIGNMENT: usize = 256;

/// One allocation of cacheable pinned memory, every byte of it initialised.
pub(super) struct Block {
    pub start: NonNull<u8>,
    pub bytes: usize,
    context: Arc<CudaContext>,
    event: OnceLock<Arc<CudaEvent>>,
    scratch: Option<Scratch>,
}

// SAFETY: a block is the one owner of its memory, and any thread may free it.
unsafe impl Send for Block {}
// SAFETY: `&Block` gives only a raw pointer.
unsafe impl Sync for Block {}

impl Block {
    pub fn zeroed(context: &Arc<CudaContext>, bytes: usize) -> Result<Self, Error> {
        // SAFETY: it zeroes the bytes that it is given.
        unsafe { Self::new(context, bytes, |start| zero(start, bytes)) }
    }

    pub fn holding(context: &Arc<CudaContext>, data: &[u8]) -> Result<Self, Error> {
        // SAFETY: it writes the bytes that it is given, which are new and so apart from `data`.
        unsafe {
            Self::new(context, data.len(), |start| {
                start.copy_from_nonoverlapping(data.as_ptr(), data.len())
            })
        }
    }

    /// # Safety
    /// `initialise` must write all of the `bytes` at the address that it is given.
    unsafe fn new(
        context: &Arc<CudaContext>,
        bytes: usize,
        initialise: impl FnOnce(*mut u8),
    ) -> Result<Self, Error> {
        let _relaxed = Relaxed::enter()?;
        bind(context)?;
        // SAFETY: flags of 0 ask for plain pinned memory, which is initialised below.
        let start = unsafe { result::malloc_host(bytes, 0) }?.cast::<u8>();
        let start =
            NonNull::new(start).filter(|start| start.addr().get() % ALIGNMENT == 0);
        let start =
            start.ok_or(DriverError(sys::CUresult::CUDA_ERROR_MISALIGNED_ADDRESS))?;
        initialise(start.as_ptr());
        Ok(Self {
            start,
            bytes,
            context: context.clone(),
            event: OnceLock::new(),
            scratch: None,
        })
    }

    /// For whoever has the block to record. Making or destroying an event holds up every other
    /// thread's driver calls, so this one is kept.
    pub fn event(&self) -> Result<Arc<CudaEvent>, Error> {
        if let Some(event) = self.event.get() {
            return Ok(event.clone());
        }
        let event = self.context.new_event(None)?;
        Ok(self.event.get_or_init(|| Arc::new(event)).clone())
    }

    /// Device memory that lives as long as the block. The context must be bound.
    pub fn scratch(&mut self) -> Result<&mut Scratch, Error> {
        Ok(match &mut self.scratch {
            Some(scratch) => scratch,
            none => none.insert(Scratch::new(self.bytes)?),
        })
    }
}

impl Drop for Block {
    fn drop(&mut self) {
        let _relaxed = Relaxed::enter();
        // A failure only leaks, and reporting it would fail some unrelated later call.
        // SAFETY: the memory came from `malloc_host`, and whoever queues a copy keeps the
        // block until that copy has ended.
        let _ = bind(&self.context)
            .and_then(|()| unsafe { result::free_host(self.start.as_ptr().cast()) });
        if let Some(scratch) = self.scratch.take() {
            // SAFETY: likewise.
            let _ = bind(&self.context).map(|()| unsafe { scratch.free() });
        }
    }
}

pub(super) fn bytes_of<T>(len: usize) -> Result<usize, Error> {
    const {
        assert!(
            align_of::<T>() <= ALIGNMENT,
            "elements may be aligned to 256 bytes at most"
        )
    };
    std::alloc::Layout::array::<T>(len)
        .map(|layout| layout.size())
        .map_err(|_| Error::TooLarge)
}
