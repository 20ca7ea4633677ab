//! The `inflight` program. It is built from the files in `examples/` themselves.

mod cli;

macro_rules! experiments {
    ($($name:ident),* $(,)?) => {
        #[path = "../examples"]
        #[allow(clippy::duplicate_mod, reason = "each lesson takes in the kernels")]
        mod examples {
            $(pub mod $name { pub mod main; })*
        }

        fn main() -> std::process::ExitCode {
            cli::main(&[$(examples::$name::main::EXPERIMENT),*])
        }
    };
}

// In the book's order.
experiments! {
    three_switches,
    machine,
    paging,
    copy_sizes,
    stream_overlap,
    what_blocks,
    pinned_vs_paged,
    cost_of_pinning,
    non_blocking,
    synergies,
    early_read,
    source_overwritten,
    cross_stream,
    cudarc_pitfalls,
    event_tracking,
    is_it_async,
    event_flags,
    stream_priority,
    owned_transfers,
    threaded_pinning,
    wire_speed,
    stager_costs,
    library_costs,
    prefetch,
    send_less,
    load_model,
    zero_copy,
    graph_replay,
    lab,
}
