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
    /// A page of the book.
    pub chapter: &'static str,
    pub suspect: Suspect,
}

#[derive(Clone, Copy)]
pub enum Suspect {
    /// Pageable copies one way. The remedy takes them all, but unless one is large, another
    /// cause describes them better.
    Pageable(Direction),
    Scalars,
    ManySmall,
    Exposed,
    Loading,
    Pinning,
    Allocating,
    Starting,
    /// The host's pauses in one function, or for one known cause.
    Pauses,
    Waits,
    Collectives,
    Launches,
}

/// Of two that would save as much, the earlier comes first.
pub static CAUSES: [Cause; 13] = [
    Cause {
        id: "slow_loader",
        title: "The GPU waits for the DataLoader",
        chapter: "prefetch.html#in-pytorch",
        suspect: Suspect::Loading,
    },
    Cause {
        id: "pinning_in_step",
        title: "Memory is pinned in the middle of the step",
        chapter: "pinning.html#in-pytorch",
        suspect: Suspect::Pinning,
    },
    Cause {
        id: "pageable_upload",
        title: "Uploads come from pageable memory",
        chapter: "overlap.html#in-pytorch",
        suspect: Suspect::Pageable(Direction::Upload),
    },
    Cause {
        id: "pageable_download",
        title: "Downloads go to pageable memory",
        chapter: "early-read.html#in-pytorch",
        suspect: Suspect::Pageable(Direction::Download),
    },
    Cause {
        id: "scalar_readbacks",
        title: "The host waits to read single numbers back",
        chapter: "what-blocks.html#calls-that-do-not-look-like-waits",
        suspect: Suspect::Scalars,
    },
    Cause {
        id: "many_small_copies",
        title: "There are many small copies",
        chapter: "non-blocking.html#do-not-make-the-calls-at-all",
        suspect: Suspect::ManySmall,
    },
    Cause {
        id: "copy_not_overlapped",
        title: "Copies are not hidden behind kernels",
        chapter: "overlap.html#in-pytorch",
        suspect: Suspect::Exposed,
    },
    Cause {
        id: "host_work",
        title: "The GPU waits for work on the host",
        chapter: "reading-a-trace.html#work-on-the-host",
        suspect: Suspect::Pauses,
    },
    Cause {
        id: "allocator",
        title: "GPU memory is allocated or freed in the step",
        chapter: "reading-a-trace.html#the-allocator",
        suspect: Suspect::Allocating,
    },
    Cause {
        id: "start_up",
        title: "Compiling and first calls take the time",
        chapter: "reading-a-trace.html#first-calls",
        suspect: Suspect::Starting,
    },
    Cause {
        id: "needless_sync",
        title: "The host is told to wait for the GPU",
        chapter: "reading-a-trace.html#explicit-waits",
        suspect: Suspect::Waits,
    },
    Cause {
        id: "exposed_communication",
        title: "No kernel runs beside the communication",
        chapter: "reading-a-trace.html#communication",
        suspect: Suspect::Collectives,
    },
    Cause {
        id: "launch_bound",
        title: "Kernels are shorter than their launches",
        chapter: "reading-a-trace.html#short-kernels",
        suspect: Suspect::Launches,
    },
];

fn is_within(work: &Work, bytes: u64) -> bool {
    work.bytes.is_some_and(|own| own <= bytes)
}

pub fn is_scalar(work: &Work) -> bool {
    matches!(work.kind, Kind::Copy(Direction::Download, _)) && is_within(work, SCALAR)
}

impl Cause {
    pub fn with_id(id: &str) -> &'static Self {
        CAUSES
            .iter()
            .find(|cause| cause.id == id)
            .expect("a test tries each known cause's")
    }

    pub fn is_on_the_host(&self) -> bool {
        matches!(
            self.suspect,
            Suspect::Loading
                | Suspect::Pinning
                | Suspect::Allocating
                | Suspect::Starting
                | Suspect::Pauses
        )
    }

    /// Whether a graph could not be captured while it lasts.
    pub fn holds_the_host(&self) -> bool {
        matches!(
            self.suspect,
            Suspect::Pageable(_)
                | Suspect::Scalars
                | Suspect::ManySmall
                | Suspect::Waits
                | Suspect::Allocating
        )
    }

    /// What its remedy would take out of the program, which may be nothing.
    pub fn change(&self, program: &Program) -> Change {
        let steady = || program.jobs.iter().filter(|job| program.is_steady(job.queued));
        let all = || steady().map(|job| job.work);
        let each = |goes: &dyn Fn(&Work) -> bool| {
            Vec::from_iter(
                program
                    .jobs
                    .iter()
                    .map(|job| program.is_steady(job.queued) && goes(job.work)),
            )
        };
        let is_small = |work: &Work| {
            work.crosses_the_link() && is_within(work, SMALL) && !is_scalar(work)
        };
        let many = all().filter(|work| is_small(work)).count()
            >= MANY * program.steady_steps();
        let is_its_own = |work: &Work| !(is_scalar(work) || many && is_small(work));
        let is_whole = !program.trace.marks_steps();
        let copies = match self.suspect {
            Suspect::Loading => return Change::without(&[Activity::Loading]),
            Suspect::Pinning => return Change::without(&[Activity::Pinning]),
            // A trace with no steps is most likely of a whole program, which must allocate once.
            Suspect::Allocating if is_whole => return Change::default(),
            Suspect::Starting if is_whole => {
                return Change::without(&[Activity::Starting, Activity::Allocating]);
            }
            Suspect::Allocating => return Change::without(&[Activity::Allocating]),
            Suspect::Starting => return Change::without(&[Activity::Starting]),
            // Each piece of `HostWork` has its own.
            Suspect::Pauses => return Change::default(),
            Suspect::Waits => {
                return Change { explicit_waits: true, ..Change::default() };
            }
            Suspect::Launches => return Change { launches: true, ..Change::default() },
            Suspect::Collectives => each(&|work| work.is_collective),
            Suspect::Pageable(direction) => {
                let is_pageable =
                    |work: &Work| work.kind == Kind::Copy(direction, Memory::Pageable);
                let applies = all().any(|work| is_pageable(work) && is_its_own(work));
                each(&|work| applies && is_pageable(work))
            }
            Suspect::Scalars => each(&is_scalar),
            Suspect::ManySmall => each(&|work| many && is_small(work)),
            Suspect::Exposed => {
                let is_pinned = |work: &Work| {
                    matches!(work.kind, Kind::Copy(_, Memory::Pinned | Memory::Unknown))
                };
                each(&|work| is_pinned(work) && is_its_own(work))
            }
        };
        let packs = matches!(self.suspect, Suspect::ManySmall);
        Change { copies, packs, ..Change::default() }
    }
}
