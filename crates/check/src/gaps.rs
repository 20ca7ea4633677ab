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
                "Copies and kernels with pinned bytes that could not all be watched, most likely beside other bytes that the CPU was using. The CPU may have touched those unseen.",
            ),
            Tally::UnwatchedPageable => (
                "unwatched_pageable",
                "Copies in a graph or a batch that use pageable memory after their call has returned. The CPU's use of that memory was not checked.",
            ),
            Tally::ManagedAllocations => (
                "managed_allocations",
                "Allocations of managed memory. The CPU's use of them was not checked.",
            ),
            Tally::UnreadKernels => (
                "unread_kernels",
                "Kernels whose arguments could not be read. That is every kernel outside PyTorch's operators, if the driver is older than CUDA 12.4.",
            ),
            Tally::UnreadOperators => (
                "unread_operators",
                "PyTorch operators whose tensors could not be read, which happens with versions that this release does not know. Races between views may be missed.",
            ),
            Tally::IndirectKernels => (
                "indirect_kernels",
                "Launches of kernels that reach memory through addresses which they load, where not all of that memory was measured or watched.",
            ),
            Tally::EarlyLaunches => (
                "early_launches",
                "Kernels that may begin before the one that they follow has ended (programmatic dependent launch). They were taken to wait for it themselves.",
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
            Tally::InferredPairs => (
                "inferred_pairs",
                "Pairs of unordered accesses to one buffer that were cleared by what a kernel had done in other launches. They could race if it did something new.",
            ),
            Tally::MeetingPairs => (
                "meeting_pairs",
                "Pairs of unordered accesses whose sides also meet at an atomic, or at a word that a kernel polls. They were taken to order themselves.",
            ),
            Tally::ForkedReaders => (
                "forked_readers",
                "Forked children that used their parent's pinned memory. That was checked against the parent's copies and kernels, but not against its CPU.",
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
