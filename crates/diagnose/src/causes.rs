//! Each thing that can slow a step: how it is known, and what the book does about it.

use super::program::Program;
use super::replay::Change;
use super::trace::{Activity, Direction, Kind, Memory, Work};

/// A few numbers, such as a loss and an accuracy.
const SCALAR: u64 = 256;
/// Below this a copy is mostly its call. So many a step are worth packing.
const SMALL: u64 = 64 << 10;
const MANY: usize = 32;

pub struct Cause {
    pub id: &'static str,
    pub title: &'static str,
    /// With `code` between backticks.
    pub remedy: &'static str,
    /// A page of the book.
    pub chapter: &'static str,
    suspect: Suspect,
}

enum Suspect {
    /// Pageable copies one way. The remedy takes them all, but unless one is large, another
    /// cause describes them better.
    Pageable(Direction),
    Scalars,
    ManySmall,
    Exposed,
    Host(Activity),
}

/// Of two that would save as much, the earlier comes first.
pub const CAUSES: [Cause; 7] = [
    Cause {
        id: "slow_loader",
        title: "The GPU waits for the DataLoader",
        remedy: "Raise `num_workers`, with `pin_memory=True`, or make each batch cheaper: keep \
                 images as `uint8`, and convert and augment them on the GPU.",
        chapter: "prefetch.html#in-pytorch",
        suspect: Suspect::Host(Activity::Loading),
    },
    Cause {
        id: "pinning_in_step",
        title: "Memory is pinned in the middle of the step",
        remedy: "Pin ahead, on another thread, with the DataLoader's `pin_memory=True`. Or fill \
                 a pinned buffer that you keep.",
        chapter: "pinning.html#in-pytorch",
        suspect: Suspect::Host(Activity::Pinning),
    },
    Cause {
        id: "pageable_upload",
        title: "Uploads come from pageable memory",
        remedy: "Pin the data ahead, with the DataLoader's `pin_memory=True`. Upload each batch \
                 a step early, on a side stream with `non_blocking=True`, and make the main \
                 stream wait for that.",
        chapter: "overlap.html#in-pytorch",
        suspect: Suspect::Pageable(Direction::Upload),
    },
    Cause {
        id: "pageable_download",
        title: "Downloads go to pageable memory",
        remedy: "Download less often. Or copy into pinned buffers with `non_blocking=True` on a \
                 side stream, and wait for an event before you read them.",
        chapter: "early-read.html#in-pytorch",
        suspect: Suspect::Pageable(Direction::Download),
    },
    Cause {
        id: "scalar_readbacks",
        title: "The host waits to read single numbers back",
        remedy: "Keep running totals on the GPU, and call `.item()` once in many steps. An `if` \
                 on a tensor, and printing one, read it back too.",
        chapter: "what-blocks.html#calls-that-do-not-look-like-waits",
        suspect: Suspect::Scalars,
    },
    Cause {
        id: "many_small_copies",
        title: "There are many small copies",
        remedy: "Pack them into one with `torch.cat`, copy that with `non_blocking=True`, and \
                 split it on the other side.",
        chapter: "non-blocking.html#do-not-make-the-calls-at-all",
        suspect: Suspect::ManySmall,
    },
    Cause {
        id: "copy_not_overlapped",
        title: "Copies are not hidden behind kernels",
        remedy: "Make them with `non_blocking=True` on a side stream, while another batch is \
                 being computed, and order the two streams both ways. If they outlast the kernels \
                 beside them, send less.",
        chapter: "overlap.html#in-pytorch",
        suspect: Suspect::Exposed,
    },
];

fn is_within(work: &Work, bytes: u64) -> bool {
    work.bytes.is_some_and(|own| own <= bytes)
}

fn is_scalar(work: &Work) -> bool {
    matches!(work.kind, Kind::Copy(Direction::Download, _)) && is_within(work, SCALAR)
}

impl Cause {
    /// What its remedy would take out of the program, which may be nothing.
    pub fn change(&self, program: &Program) -> Change {
        let all = || program.jobs.iter().map(|job| job.work);
        let is_small = |work: &Work| {
            work.crosses_the_link() && is_within(work, SMALL) && !is_scalar(work)
        };
        let many =
            all().filter(|work| is_small(work)).count() >= MANY * program.steps.len();
        let is_its_own = |work: &Work| !(is_scalar(work) || many && is_small(work));
        let copies = match self.suspect {
            Suspect::Host(activity) => {
                return Change { activities: vec![activity], ..Change::default() };
            }
            Suspect::Pageable(direction) => {
                let is_pageable =
                    |work: &Work| work.kind == Kind::Copy(direction, Memory::Pageable);
                let applies = all().any(|work| is_pageable(work) && is_its_own(work));
                all().map(|work| applies && is_pageable(work)).collect()
            }
            Suspect::Scalars => all().map(is_scalar).collect(),
            Suspect::ManySmall => all().map(|work| many && is_small(work)).collect(),
            Suspect::Exposed => {
                let is_pinned = |work: &Work| {
                    matches!(work.kind, Kind::Copy(_, Memory::Pinned | Memory::Unknown))
                };
                all().map(|work| is_pinned(work) && is_its_own(work)).collect()
            }
        };
        let packs = matches!(self.suspect, Suspect::ManySmall);
        Change { copies, packs, activities: Vec::new() }
    }
}
