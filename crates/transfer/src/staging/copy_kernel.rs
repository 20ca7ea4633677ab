//! A kernel that carries many small runs across the link in one launch. A copy engine
//! would need a call for each, and a call costs as much as a hundred kilobytes.

use crate::Error;
use crate::capture::Relaxed;
use crate::context::bind;
use crate::order::Direction;
use cudarc::driver::sys::CUdevice_attribute::CU_DEVICE_ATTRIBUTE_UNIFIED_ADDRESSING;
use cudarc::driver::{CudaContext, CudaStream, result, sys};
use std::ffi::c_void;
use std::ops::Range;
use std::sync::Arc;

const PTX: &str = concat!(include_str!("copy_kernel.ptx"), "\0");

/// As many as fit among a kernel's arguments, which the driver copies during the launch.
const RUNS_PER_LAUNCH: usize = 248;
const THREADS: u32 = 256;

/// A block waits for the link at every turn of its loop, so longer runs are shared out.
const BYTES_PER_BLOCK: usize = 16 << 10;

/// The kernel is for runs shorter than this, when there are at least so many.
pub const SHORT: usize = 128 << 10;
pub const ENOUGH: usize = 4;

#[derive(Clone, Copy, Default)]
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

    /// Queues a copy for each device address and range of the ring.
    ///
    /// # Safety
    /// As for `Direction::queue`, for each run. `ring` must be pinned, and shorter than 4 GiB.
    pub unsafe fn queue(
        &self,
        stream: &CudaStream,
        direction: Direction,
        mut ring: u64,
        runs: impl Iterator<Item = (u64, Range<usize>)>,
    ) -> Result<(), Error> {
        let mut blocks = runs.flat_map(|(device, staged)| {
            (0..staged.len()).step_by(BYTES_PER_BLOCK).map(move |at| Run {
                device: device + at as u64,
                offset: (staged.start + at) as u32,
                bytes: BYTES_PER_BLOCK.min(staged.len() - at) as u32,
            })
        });
        let mut table = [Run::default(); RUNS_PER_LAUNCH];
        let mut up = u32::from(direction == Direction::Up);
        loop {
            let count =
                table.iter_mut().zip(&mut blocks).fold(0, |count, (entry, run)| {
                    *entry = run;
                    count + 1
                });
            if count == 0 {
                return Ok(());
            }
            let mut arguments: [*mut c_void; 3] =
                [(&raw mut table).cast(), (&raw mut ring).cast(), (&raw mut up).cast()];
            let (grid, block, stream) =
                ((count, 1, 1), (THREADS, 1, 1), stream.cu_stream());
            // SAFETY: the arguments are the kernel's, and it touches only the first `count`
            // runs, for which the caller vouches.
            unsafe {
                result::launch_kernel(
                    self.kernel,
                    grid,
                    block,
                    0,
                    stream,
                    &mut arguments,
                )
            }?;
        }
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
