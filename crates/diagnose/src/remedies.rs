//! What to do about each cause. Where one fix does not suit every case, the evidence picks.

use super::evidence::Evidence;

/// With `code` between backticks. Each names the waits that it needs, or it would teach a race.
pub fn of(id: &str, evidence: &Evidence) -> &'static str {
    let is_in = |words: &[&str]| {
        let mut places = evidence.operator.iter().chain(&evidence.python);
        places.any(|place| words.iter().any(|word| place.contains(word)))
    };
    let is_tiny =
        evidence.bytes.is_some_and(|bytes| bytes <= 1024 * evidence.count as u64);
    match id {
        "slow_loader" if is_in(&["SingleProcess"]) => {
            "The DataLoader has no workers, so each batch is made inside the step. Set `num_workers`, with `pin_memory=True`."
        }
        "slow_loader" => {
            "Raise `num_workers`, with `pin_memory=True`, or make each batch cheaper: keep images as `uint8`, and convert and augment them on the GPU."
        }
        "pinning_in_step" => {
            "Pin ahead. A DataLoader does that on another thread only if it has workers as well as `pin_memory=True`. Or refill a pinned buffer that you keep, after waiting for an event recorded behind its last upload."
        }
        "pageable_upload" if is_tiny => {
            "These uploads are a few numbers each, such as `torch.tensor([0.5], device=...)`, and the host waits for every one. Make a constant once, outside the loop, or use a plain Python number."
        }
        "pageable_upload" => {
            "Pin the data ahead, with the DataLoader's `pin_memory=True`. Upload each batch a step early, on a side stream with `non_blocking=True`. Before you use it, call `main.wait_stream(side)` and `batch.record_stream(main)`."
        }
        "pageable_download" => {
            "Download less often. Or call `side.wait_stream(main)`, copy into pinned buffers on that stream with `non_blocking=True`, and call `record_stream(side)` on each source. Wait for an event behind the copies before you read them, or change their sources."
        }
        "scalar_readbacks"
            if is_in(&[
                "aten::index",
                "aten::nonzero",
                "aten::masked_select",
                "aten::where",
                "aten::_unique",
            ]) =>
        {
            "The size of this result depends on the data, so the host must read it back. Keep the shape fixed: in place of `y[keep]`, multiply by the mask or use `torch.where(keep, y, 0)`."
        }
        "scalar_readbacks" => {
            "Keep running totals on the GPU, and call `.item()` once in many steps. An `if` on a tensor, and printing one, read it back too."
        }
        "many_small_copies" => {
            "Pack them into one with `torch.cat`, copy that, and split it on the other side. If a download has `non_blocking=True`, wait for it before you read it."
        }
        "copy_not_overlapped" => {
            "Make them with `non_blocking=True` on a side stream, while other kernels run. Order the two streams both ways with `wait_stream`, and call `record_stream` on each tensor that the other stream uses. The host must wait for a copy's event before it refills a source or reads a target. If the copies outlast the kernels beside them, send less."
        }
        "host_work" if is_in(&["serialization.py", "save"]) => {
            "Save less often. Or copy the state to the CPU, and write that copy from another thread."
        }
        "host_work" if is_in(&["function collect"]) => {
            "Call `gc.collect()` less often, or call `gc.freeze()` once the model is built."
        }
        "host_work" => {
            "Move this work out of the step: do it once beforehand, in a DataLoader's workers, or on the GPU. If it must stay, queue the step's kernels first, and read nothing back until it is done."
        }
        "launch_bound" => {
            "Replay the step as a CUDA graph, with `torch.compile(mode=\"reduce-overhead\")` or `torch.cuda.graph`, or use larger batches. A graph cannot hold a readback or a pageable copy, so take those out first."
        }
        "needless_sync" => {
            "Take the `synchronize()` out. A stream keeps its own work in order, and `wait_stream` orders two. Keep a wait only before the CPU reads a `non_blocking` download, or refills a pinned source."
        }
        "allocator" => {
            "Do not call `torch.cuda.empty_cache()` in the loop. If shapes vary from step to step, pad them to a few sizes, or set `PYTORCH_CUDA_ALLOC_CONF=expandable_segments:True`."
        }
        "start_up" => {
            "This is paid once, so record later steps. If compiling comes back in every step, run with `TORCH_LOGS=recompiles` to see why."
        }
        "exposed_communication" => {
            "Communicate less often, with `no_sync()` over several batches, or send less, as `bfloat16`. A collective also lasts until the slowest rank joins it, so diagnose the other ranks too."
        }
        _ => unreachable!("every cause has a remedy"),
    }
}
