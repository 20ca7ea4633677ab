//! PyTorch's general remedies. A known cause has its own, in `known/`.

use crate::causes::Suspect::{self, *};
use crate::trace::Direction::Upload;

const SNIPPETS: &str = include_str!("../../snippets/pytorch.py");

/// The body of that function.
pub fn snippet(name: &str) -> Option<String> {
    let lines =
        SNIPPETS.lines().skip_while(|line| !line.starts_with(&format!("def {name}(")));
    let body = lines
        .skip(1)
        .map_while(|line| line.strip_prefix("    ").or(line.is_empty().then_some("")));
    Some(Vec::from_iter(body).join("\n").trim_end().to_owned())
        .filter(|code| !code.is_empty())
}

/// The words, and the name of the snippet.
pub fn of(suspect: Suspect) -> (&'static str, Option<&'static str>) {
    match suspect {
        Loading => (
            "Raise `num_workers`, with `pin_memory=True`, or make each batch cheaper: keep images as `uint8`, and convert and augment them on the GPU.",
            Some("workers"),
        ),
        Pinning => (
            "Pin ahead. A DataLoader does that on another thread only if it has workers as well as `pin_memory=True`. Or refill a pinned buffer that you keep, after waiting for an event recorded behind its last upload.",
            Some("refill"),
        ),
        Pageable(Upload) => (
            "Pin the data ahead, with the DataLoader's `pin_memory=True`. Upload each batch a step early, on a side stream with `non_blocking=True`. Before you use it, call `main.wait_stream(side)` and `batch.record_stream(main)`.",
            Some("prefetch"),
        ),
        Pageable(_) => (
            "Download less often. Or call `side.wait_stream(main)`, copy into pinned buffers on that stream with `non_blocking=True`, and call `record_stream(side)` on each source. Wait for an event behind the copies before you read them, or change their sources.",
            Some("download"),
        ),
        Scalars => (
            "Keep running totals on the GPU, and call `.item()` once in many steps. An `if` on a tensor, and printing one, read it back too.",
            Some("total"),
        ),
        ManySmall => (
            "Pack them into one with `torch.cat`, copy that, and split it on the other side. If a download has `non_blocking=True`, wait for it before you read it.",
            Some("pack"),
        ),
        Exposed => (
            "Make them with `non_blocking=True` on a side stream, while other kernels run. Order the two streams both ways with `wait_stream`, and call `record_stream` on each tensor that the other stream uses. The host must wait for a copy's event before it refills a source or reads a target. If the copies outlast the kernels beside them, send less.",
            Some("prefetch"),
        ),
        Pauses => (super::UNKNOWN, None),
        Launches => (
            "Replay the step as a CUDA graph, with `torch.compile(mode=\"reduce-overhead\")` or `torch.cuda.graph`, or use larger batches. A graph cannot hold a readback or a pageable copy, so take those out first.",
            Some("graph"),
        ),
        Waits => (
            "A stream keeps its own work in order, so a `synchronize()` is needed only for what it guards.",
            None,
        ),
        Allocating => (
            "Do not call `torch.cuda.empty_cache()` in the loop. If shapes vary from step to step, pad them to a few sizes, or set `PYTORCH_CUDA_ALLOC_CONF=expandable_segments:True`.",
            Some("pad"),
        ),
        Starting => (
            "This is paid once, so record later steps. If compiling comes back in every step, run with `TORCH_LOGS=recompiles` to see why.",
            None,
        ),
        Collectives => (
            "Communicate less often, with `no_sync()` over several batches, or send less, as `bfloat16`. A collective also lasts until the slowest rank joins it, so diagnose the other ranks too.",
            Some("accumulate"),
        ),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_snippet_is_shown_by_some_remedy_and_each_that_is_named_is_there() {
        let named = crate::causes::CAUSES
            .iter()
            .filter_map(|cause| of(cause.suspect).1)
            .chain(crate::known::all().filter_map(|known| known.snippet));
        let defined = SNIPPETS
            .lines()
            .filter_map(|line| line.strip_prefix("def ")?.split('(').next());
        let for_waits = ["refill", "read_late", "order"];
        assert!(
            for_waits
                .iter()
                .all(|name| include_str!("waits.rs").contains(&format!("{name:?}")))
        );
        assert_eq!(
            std::collections::BTreeSet::from_iter(named.chain(for_waits)),
            defined.collect()
        );
        assert_eq!(snippet("freeze").unwrap().lines().count(), 2);
        assert!(snippet("save").unwrap().ends_with(
            "    torch.save(state, path)\n\nsaving = threading.Thread(target=write)\nsaving.start()"
        ));
    }
}
