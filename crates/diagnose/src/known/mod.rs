//! Particular causes, each with the signs that show it and its own fix. To add one, add a row to a table here.

mod calls;
mod host;
mod kernels;

use crate::program::Program;
use crate::scenes::{Scene, Whose};
use crate::stacks::Frame;
use crate::trace::{Direction, Kind, Memory, Trace};
use inflight_wire::{CallKind, Framework};

pub struct Known {
    pub kind: &'static str,
    /// The `id` of the general cause that it is a case of.
    pub cause: &'static str,
    pub seen: Seen,
    /// It fits if all the signs in any one of these lists do.
    pub signs: &'static [&'static [Sign]],
    /// Whether each list must also fit at some time in the steady steps.
    pub needs_every_list: bool,
    pub title: &'static str,
    pub fix: &'static str,
    /// The name of PyTorch's code for the fix.
    pub snippet: Option<&'static str>,
    /// Whether the fix leaves every wait where it is.
    pub keeps_waits: bool,
    /// Whether one fix serves every function that it strikes in.
    pub is_everywhere: bool,
}

const BLANK: Known = Known {
    kind: "",
    cause: "host_work",
    seen: Seen::InPauses,
    signs: &[],
    needs_every_list: false,
    title: "",
    fix: "",
    snippet: None,
    keeps_waits: false,
    is_everywhere: false,
};

/// Where its signs are looked for.
#[derive(Clone, Copy, PartialEq)]
pub enum Seen {
    InPauses,
    /// At any time. The calls and kernels in that time are its own too.
    Throughout,
    /// At the lines of its general cause.
    AtCalls,
    InKernels,
}

pub enum Sign {
    /// A library's frame has this in its path, and this function. Either may be empty.
    In(&'static str, &'static str),
    /// The user's line has any of these in its text.
    Source(&'static [&'static str]),
    /// The user's line begins with `if`, `elif`, `while` or `assert`.
    Condition,
    /// Each of these three is part of a name.
    Operator(&'static [&'static str]),
    Library(&'static [&'static str]),
    Kernel(&'static [&'static str]),
    /// Some kernel of the trace has this in its name.
    AnyKernel(&'static str),
    /// As `In`, for any stack of the trace.
    AnyFrame(&'static str, &'static str),
    Thread(Whose),
    Is(Mark),
    Not(&'static Sign),
}

/// What the diagnosis has observed.
#[derive(Clone, Copy, PartialEq)]
pub enum Mark {
    PyTorch,
    UploadsArePinned,
    HasGraphs,
    /// A DataLoader has a worker for nearly every core.
    CoresAreFull,
    /// The innermost frame is a library's, and does more than pass the call on.
    InLibrary,
    /// The operator waits for events, as only a benchmark within it does.
    TimesKernels,
    RoundTrip,
    /// The line makes its call many times in a step.
    Repeated,
    /// Its copies are a few numbers each.
    Tiny,
    /// It uploads the same bytes in every step.
    Constant,
    /// Most of the wait for a loader is for each epoch's first batch.
    FirstBatch,
}

pub struct Facts<'a> {
    pub trace: &'a Trace,
    pub scene: Scene,
    /// The native libraries that run there.
    pub libraries: Vec<&'a str>,
    pub kernel: Option<&'a str>,
    pub marks: Vec<Mark>,
}

/// The first that fits is taken.
pub fn all() -> impl Iterator<Item = &'static Known> {
    [host::ALL, calls::ALL, kernels::ALL].into_iter().flatten()
}

/// Those that hold for the whole program.
pub fn marks_of(program: &Program) -> Vec<Mark> {
    let uploaded = |memory| {
        let own = program
            .steady_jobs()
            .filter(|(_, job)| job.work.kind == Kind::Copy(Direction::Upload, memory));
        own.fold(0.0, |total, (_, job)| total + job.work.bytes.unwrap_or(0) as f64)
    };
    let all = [
        (Mark::PyTorch, matches!(program.trace.framework(), Framework::PyTorch)),
        (Mark::UploadsArePinned, uploaded(Memory::Pinned) > uploaded(Memory::Pageable)),
        (
            Mark::HasGraphs,
            program.steady_jobs().any(|(_, job)| {
                job.call.is_some_and(|call| call.kind == CallKind::GraphLaunch)
            }),
        ),
        (
            Mark::CoresAreFull,
            program.trace.recorder.as_ref().is_some_and(|one| {
                one.workers > 0.0 && one.workers >= 0.75 * one.cores
            }),
        ),
    ];
    all.into_iter().filter_map(|(mark, holds)| holds.then_some(mark)).collect()
}

/// Importing a file is not using it.
fn is_in(frame: &Frame, file: &str, function: &str) -> bool {
    frame.is_library
        && frame.function != "<module>"
        && (function.is_empty() || frame.function == function)
        && frame.file.contains(file)
}

impl<'a> Facts<'a> {
    pub fn of(trace: &'a Trace, scene: Scene) -> Self {
        Self { trace, scene, libraries: Vec::new(), kernel: None, marks: Vec::new() }
    }

    pub fn find(&self, is_wanted: impl Fn(&Known) -> bool) -> Option<&'static Known> {
        all().find(|known| {
            is_wanted(known) && known.signs.iter().any(|signs| self.fit(signs))
        })
    }

    pub fn fit(&self, signs: &[Sign]) -> bool {
        signs.iter().all(|sign| self.show(sign))
    }

    fn show(&self, sign: &Sign) -> bool {
        let (Self { trace, scene, .. }, stacks) = (self, &self.trace.stacks);
        let has = |text: Option<&str>, parts: &[&str]| {
            text.is_some_and(|text| parts.iter().any(|part| text.contains(part)))
        };
        let stack = scene.stack.filter(|_| scene.whose != Whose::NextCall);
        // Its comment says nothing of what it does.
        let source = || stacks.own(stack?)?.source.as_deref()?.split(" #").next();
        match *sign {
            Sign::In(file, function) => stack
                .into_iter()
                .flat_map(|stack| stacks.frames(stack))
                .any(|frame| is_in(frame, file, function)),
            Sign::AnyFrame(file, function) => {
                stacks.all_frames().iter().any(|frame| is_in(frame, file, function))
            }
            Sign::Source(parts) => has(source(), parts),
            Sign::Condition => source().is_some_and(|line| {
                ["if ", "elif ", "while ", "assert "]
                    .iter()
                    .any(|word| line.starts_with(word))
            }),
            Sign::Operator(parts) => {
                has(scene.operator.map(|name| trace.name(name)), parts)
            }
            Sign::Library(parts) => {
                self.libraries.iter().any(|name| has(Some(name), parts))
            }
            Sign::Kernel(parts) => has(self.kernel, parts),
            Sign::AnyKernel(part) => {
                trace.kernels.iter().any(|name| name.contains(part))
            }
            Sign::Thread(whose) => scene.whose == whose,
            Sign::Is(Mark::InLibrary) => {
                stack.is_some_and(|stack| stacks.inside(stack).next().is_some())
            }
            Sign::Is(mark) => self.marks.contains(&mark),
            Sign::Not(sign) => !self.show(sign),
        }
    }
}

#[test]
fn each_has_a_kind_of_its_own_a_general_cause_and_a_fix() {
    let mut kinds = std::collections::HashSet::new();
    for known in all() {
        assert!(
            kinds.insert(known.kind)
                && known.fix.ends_with('.')
                && !known.signs.is_empty(),
            "{}",
            known.kind
        );
        assert!(
            known.seen == Seen::InKernels
                || crate::causes::CAUSES.iter().any(|cause| cause.id == known.cause),
            "{}",
            known.kind
        );
    }
}
