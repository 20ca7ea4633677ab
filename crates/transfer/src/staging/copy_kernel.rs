//! A kernel that carries many small runs across the link in one launch. A copy engine
//! would need a call for each, and a call costs as much as a hundred kilobytes.

use super::plan::{RING_BYTES, TABLE_BYTES};
use crate::Error;
use crate::capture::Relaxed;
use crate::context::bind;
use crate::order::Direction;
use cudarc::driver::sys::CUdevice_attribute::CU_DEVICE_ATTRIBUTE_UNIFIED_ADDRESSING;
use cudarc::driver::{CudaContext, CudaStream, result, sys};
use std::ffi::c_void;
use std::ops::Range;
use std::ptr::with_exposed_provenance_mut;
use std::sync::Arc;

const PTX: &str = concat!(include_str!("copy_kernel.ptx"), "\0");

const TABLE_RUNS: usize = TABLE_BYTES / size_of::<Run>();
/// Two launches never share a line of the GPU's cache.
const RUNS_PER_LINE: usize = 128 / size_of::<Run>();

const THREADS: u32 = 256;

/// A block waits for the link at every turn of its loop, so longer runs are shared out.
const BYTES_PER_BLOCK: usize = 16 << 10;

/// The kernel is for runs shorter than this, when there are at least so many.
pub const SHORT: usize = 128 << 10;
pub const ENOUGH: usize = 4;

#[repr(C)]
struct Run {
    device: u64,
    offset: u32,
    bytes: u32,
}

pub struct CopyKernel {
    module: sys::CUmodule,
    kernel: sys::CUfunction,
    context: Arc<CudaContext>,
}

// SAFETY: any thread that has bound the context may use its handles.
unsafe impl Send for CopyKernel {}

impl CopyKernel {
    /// `None` if kernels cannot use the host's addresses, or the driver will not compile it.
    pub fn load(context: &Arc<CudaContext>) -> Option<Self> {
        let _relaxed = Relaxed::enter().ok()?;
        let question = CU_DEVICE_ATTRIBUTE_UNIFIED_ADDRESSING;
        // SAFETY: the device is the context's. cudarc's own method would swallow an error
        // that some drop has left in the context.
        let unified =
            unsafe { result::device::get_attribute(context.cu_device(), question) };
        unified.ok().filter(|&is| is != 0)?;
        bind(context).ok()?;
        // SAFETY: the text ends in a zero byte.
        let module = unsafe { result::module::load_data(PTX.as_ptr().cast()) }.ok()?;
        let mut copy_kernel =
            Self { module, kernel: std::ptr::null_mut(), context: context.clone() };
        // SAFETY: the module is loaded.
        copy_kernel.kernel =
            unsafe { result::module::get_function(module, c"copy_runs".into()) }
                .ok()?;
        Some(copy_kernel)
    }
}

/// The copy kernel's launches in one transfer.
pub struct Launches<'a> {
    pub kernel: &'a CopyKernel,
    pub stream: &'a CudaStream,
    pub direction: Direction,
    /// The address of the ring, which the table follows.
    pub ring: usize,
    /// The entries that await a launch. Those before them may be in use.
    pub listed: Range<usize>,
}

impl Launches<'_> {
    /// Lists a copy between `device` and that range of the ring.
    ///
    /// # Safety
    /// As for `Direction::queue`. The ring and its table must be pinned, and the table ours alone
    /// until `stream` has been waited for.
    #[inline]
    pub unsafe fn push(
        &mut self,
        mut device: u64,
        mut staged: Range<usize>,
    ) -> Result<(), Error> {
        while !staged.is_empty() {
            if self.listed.end == TABLE_RUNS {
                self.launch()?;
                self.stream.synchronize()?;
                self.listed = 0..0;
            }
            let bytes = staged.len().min(BYTES_PER_BLOCK);
            let run = Run { device, offset: staged.start as u32, bytes: bytes as u32 };
            // SAFETY: the entry is within the table, and no launch has been given it since the last wait.
            unsafe { self.entry(self.listed.end).write(run) };
            self.listed.end += 1;
            (device, staged.start) = (device + bytes as u64, staged.start + bytes);
        }
        Ok(())
    }

    /// Queues the copies that have been listed since the last launch.
    pub fn launch(&mut self) -> Result<(), Error> {
        if self.listed.is_empty() {
            return Ok(());
        }
        let (mut runs, blocks) =
            (self.entry(self.listed.start), self.listed.len() as u32);
        let next = self.listed.end.next_multiple_of(RUNS_PER_LINE);
        self.listed = next..next;
        let mut up = u32::from(self.direction == Direction::Up);
        let mut arguments: [*mut c_void; 3] =
            [(&raw mut runs).cast(), (&raw mut self.ring).cast(), (&raw mut up).cast()];
        let (grid, block, stream) =
            ((blocks, 1, 1), (THREADS, 1, 1), self.stream.cu_stream());
        // SAFETY: the arguments are the kernel's, and it touches only the runs that `push`'s caller vouched for.
        Ok(unsafe {
            result::launch_kernel(
                self.kernel.kernel,
                grid,
                block,
                0,
                stream,
                &mut arguments,
            )
        }?)
    }

    fn entry(&self, index: usize) -> *mut Run {
        with_exposed_provenance_mut(self.ring + RING_BYTES + index * size_of::<Run>())
    }
}

impl Drop for CopyKernel {
    fn drop(&mut self) {
        let _relaxed = Relaxed::enter();
        // A failure only leaks.
        // SAFETY: the ring keeps its copy kernel until every launch has ended.
        let _ = bind(&self.context)
            .and_then(|()| unsafe { result::module::unload(self.module) });
    }
}
