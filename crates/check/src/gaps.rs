//! What the agent counted but could not follow, in words.

use inflight_wire::log::Tally;
use serde::{Deserialize, Serialize};

#[derive(Serialize, Deserialize)]
pub struct Gap {
    pub id: String,
    pub count: u64,
    pub what: String,
}

impl Gap {
    /// `None` for the work that it did follow.
    pub fn of(tally: Tally, count: u64) -> Option<Self> {
        let (id, what) = match tally {
            Tally::Copies
            | Tally::Kernels
            | Tally::GraphLaunches
            | Tally::CapturedKernels => return None,
            Tally::UnwatchedCopies => (
                "unwatched_copies",
                "Copies with pinned bytes that could not be watched, most likely on a page that they share with other data, or that a suppressed race has opened. The CPU may have touched those unseen.",
            ),
            Tally::KernelsOnHostMemory => (
                "kernels_on_host_memory",
                "Kernels that were given pinned host memory. Their use of it was not checked.",
            ),
            Tally::ManagedAllocations => (
                "managed_allocations",
                "Allocations of managed memory. The CPU's use of them was not checked.",
            ),
            Tally::UnreadKernels => (
                "unread_kernels",
                "Kernels whose reads and writes could not all be worked out. That is every kernel outside PyTorch's operators, if the driver is older than CUDA 12.4.",
            ),
            Tally::UnreadOperators => (
                "unread_operators",
                "PyTorch operators whose tensors could not be read, which happens with versions that this release does not know. Races between views may be missed.",
            ),
            Tally::LateOperators => (
                "late_operators",
                "Times that PyTorch used a second stream after long on one. The kernels just before were known only by their arguments, so a race with one of them may have been missed.",
            ),
            Tally::UnseenWaits => (
                "unseen_waits",
                "Processes whose CUPTI is older than the driver. If the program was built for CUDA 13, its waits for the whole device were not seen, and reports may be false. Use CUPTI 13.",
            ),
            Tally::UnreadGraphs => (
                "unread_graphs",
                "Launches of graphs that were built or edited node by node. What they touch was not checked.",
            ),
            Tally::CapturedHostFunctions => (
                "captured_host_functions",
                "Host functions inside graphs. The CPU's side of those graphs' copies was not checked.",
            ),
            Tally::UndecidedPairs => (
                "undecided_pairs",
                "Pairs of unordered accesses to one buffer, where a kernel uses some unknown part of it or may use atomics. They may or may not race.",
            ),
            Tally::UnsampledPairs => (
                "unsampled_pairs",
                "Pairs of unordered accesses to one buffer, where it was never learnt whether a kernel writes. The program did not wait for that kernel, or ran it only in a graph. They race if it does.",
            ),
            Tally::ForgottenAccesses => (
                "forgotten_accesses",
                "Accesses that were forgotten to bound memory, because the program went so long without waiting.",
            ),
            Tally::UnlistedRaces => {
                ("unlisted_races", "Further races, for which the log had no room.")
            }
        };
        Some(Self { id: id.into(), count, what: what.into() })
    }

    pub fn of_launcher(program: &str) -> Self {
        let what = format!(
            "Commands that were run through {program}. To check those, put `inflight check` inside it."
        );
        Self { id: format!("through_{program}"), count: 1, what }
    }

    pub fn of_call(name: &str, count: u64) -> Self {
        let what = format!(
            "Calls of {name}, whose effect is not fully modelled. It may hide a race, or order work that is reported as racing."
        );
        Self { id: name.into(), count, what }
    }
}
