//! Remedies outside PyTorch. Where a framework has no words of its own, CUDA's serve.

use crate::causes::Suspect::{self, *};
use crate::trace::Direction::Upload;

pub fn in_cuda(suspect: Suspect) -> &'static str {
    match suspect {
        Pinning => {
            "Pin a few buffers once, with `cudaMallocHost`, and refill them in turn. Before a refill, wait for an event recorded behind that buffer's last upload."
        }
        Pageable(Upload) => {
            "Fill a buffer from `cudaMallocHost`, and upload it a step early with `cudaMemcpyAsync` on a second stream. Order the two streams both ways with events, and wait for the upload's event before you refill its source."
        }
        Pageable(_) => {
            "Download less often. Or download into a buffer from `cudaMallocHost`, on a second stream that waits for the kernel's event. Wait for the copy's own event before you read the buffer, or change its source."
        }
        Scalars => {
            "Keep running totals on the GPU, and read them back once in many steps."
        }
        ManySmall => {
            "Pack them into one buffer, copy that, and use parts of it on the other side."
        }
        Exposed => {
            "Make them on a second stream, while other kernels run. Order the two streams both ways with events. The host must wait for a copy's event before it refills a source or reads a target. If the copies outlast the kernels beside them, send less."
        }
        Loading | Pauses => super::UNKNOWN,
        Allocating => "Allocate once, before the loop, and use the buffers again.",
        Starting => "Load and compile each kernel once, before the loop.",
        Waits => {
            "A stream keeps its own work in order, so a wait is needed only for what it guards."
        }
        Collectives => {
            "Communicate less often, or on a second stream beside other kernels. A collective also lasts until the slowest rank joins it, so diagnose the other ranks too."
        }
        Launches => {
            "Capture the step once, with `cudaStreamBeginCapture`, and replay it as a graph. Or give each kernel more to do. A graph cannot hold a wait or a pageable copy, so take those out first."
        }
    }
}

pub fn in_rust(suspect: Suspect) -> Option<&'static str> {
    Some(match suspect {
        Pinning => {
            "Do not call `alloc_pinned` in the loop. Take buffers from a `PinnedPool` of `inflight::transfer`, which pins once and hands a buffer out again only when its copy has ended."
        }
        Pageable(Upload) => {
            "`memcpy_htod` from a `Vec` holds the host until it is staged. Send batches through a `Prefetcher` of `inflight::transfer`: it fills pinned buffers on another thread, uploads them early, and makes each wait."
        }
        Pageable(_) => {
            "`memcpy_dtoh` into a `Vec` waits for the whole stream. Download less often, or into a `PinnedBuffer` with `inflight::transfer`, and wait for that download only after the next step is queued."
        }
        Scalars => {
            "Keep running totals in a `CudaSlice`, and call `memcpy_dtoh` or `to_scalar` once in many steps."
        }
        ManySmall => {
            "Pack them into one `Vec`, copy that with one `memcpy_htod` or `memcpy_dtoh`, and take views of the `CudaSlice` with `slice`."
        }
        Exposed => {
            "Make them on a second stream, while other kernels run. A `Prefetcher` of `inflight::transfer` does that for uploads, and makes each wait. If the copies outlast the kernels beside them, send less."
        }
        Loading | Pauses => {
            "Move this work out of the step: do it once beforehand, on the GPU, or on another thread, as a `Prefetcher` of `inflight::transfer` does. If it must stay, queue the step's kernels first, and wait for nothing until it is done."
        }
        Allocating => {
            "Allocate each `CudaSlice` once, before the loop. After a wait, the pool gives its free memory back to the system, so the next `alloc` is slow. Raising `CU_MEMPOOL_ATTR_RELEASE_THRESHOLD` stops that."
        }
        Starting => {
            "Call `compile_ptx` and `load_module` once, before the loop, and keep the `CudaFunction`."
        }
        Launches => {
            "Capture the step once, between `begin_capture` and `end_capture`, and `launch` the `CudaGraph`. Or give each kernel more to do. A graph cannot hold a wait or a pageable copy, so take those out first."
        }
        Waits | Collectives => return None,
    })
}

pub fn in_jax(suspect: Suspect) -> Option<&'static str> {
    Some(match suspect {
        Pageable(Upload) | Exposed => {
            "JAX copies a NumPy array into pinned memory before it uploads it, and the step waits for both. Call `jax.device_put` on the next batches before you run this one. If that copy outlasts the step, send less, or keep the data on the GPU."
        }
        Pageable(_) => {
            "Download less often. Or call `copy_to_host_async()` on the result, and convert it only after the next step is queued."
        }
        Scalars => {
            "Keep running totals in arrays, and call `float()` once in many steps. An `if` on an array, and printing one, read it back too."
        }
        ManySmall => {
            "Stack them into one array with NumPy, and split it inside the function that `jax.jit` compiles."
        }
        Allocating | Pinning => {
            "Leave `XLA_PYTHON_CLIENT_ALLOCATOR` unset, so that JAX keeps its memory, and keep the shapes the same from step to step."
        }
        Starting => {
            "A new shape is compiled anew. Pad to a few shapes, and run with `JAX_LOG_COMPILES=1` to see the rest."
        }
        Waits => "Take the `block_until_ready()` out. JAX keeps the work in order.",
        Launches => {
            "Compile the whole step with `jax.jit`, and its loops with `jax.lax.scan`. Or use larger batches."
        }
        Loading | Pauses | Collectives => return None,
    })
}

pub fn in_cupy(suspect: Suspect) -> Option<&'static str> {
    Some(match suspect {
        Pinning | Pageable(Upload) => {
            "Fill arrays from `cupyx.empty_pinned`, made once, and upload each a step early with `set` on a second stream. Order the two streams both ways with `wait_event`, and wait for the upload's event before you refill its source."
        }
        Pageable(_) => {
            "Download less often. Or use `get` with `blocking=False` and an `out` from `cupyx.empty_pinned`, and wait for its stream before you read that."
        }
        Scalars => {
            "Keep running totals in arrays, and call `float()` once in many steps. An `if` on an array, and printing one, read it back too."
        }
        Allocating => {
            "Do not call `free_all_blocks()` in the loop, and leave CuPy's memory pool on."
        }
        Launches => {
            "Fuse the arithmetic with `cupy.fuse`, or capture the step with a stream's `begin_capture`, and replay it as a graph. Or use larger arrays."
        }
        _ => return None,
    })
}
