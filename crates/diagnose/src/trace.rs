//! The little of a profiler's trace that a diagnosis needs. Times are in microseconds.

use crate::samples::Samples;
use crate::stacks::Stacks;
use inflight_wire::{CallKind, Framework, Place};
use serde::{Deserialize, Serialize};
use std::collections::BTreeMap;

#[derive(Default)]
pub struct Trace {
    /// Calls and scopes name themselves by their place here.
    pub names: Vec<String>,
    pub work: Vec<Work>,
    pub calls: Vec<Call>,
    pub scopes: Vec<Scope>,
    /// Those that may stand for steps: NVTX ranges, and annotations that are named as one.
    pub ranges: Vec<Scope>,
    /// Of its first event.
    pub start: f64,
    /// The time before the first step and after the last, if they were found and not marked.
    pub left_out: Option<[f64; 2]>,
    pub gpus: BTreeMap<u32, String>,
    /// Events that were not valid JSON.
    pub skipped: u64,
    /// For each thread, its events: operators, Python functions and CUDA calls, kept or not.
    pub events: BTreeMap<u32, [u64; 3]>,
    /// `None` if `torch.profiler` wrote it, and then it has no lines.
    pub recorder: Option<Recorder>,
    pub lines: Vec<Line>,
    /// Between windows that were read together, nothing was recorded.
    pub gaps: Vec<Interval>,
    pub source: Source,
    pub stacks: Stacks,
    pub samples: Samples,
    /// By `Work::kernel`.
    pub kernels: Vec<String>,
    /// When each call of a PyTorch optimizer ended, by its name and line.
    pub optimizer_steps: BTreeMap<String, Vec<f64>>,
}

/// Whose trace it is, and of when.
#[derive(Clone, Default)]
pub struct Source {
    pub process: Option<String>,
    pub rank: Option<u64>,
    /// On the profiler's own clock.
    pub time: Option<Interval>,
}

impl Source {
    /// Whether this is a later window of the same process. Ranks run at the same time.
    pub fn continues(&self, earlier: &Self) -> bool {
        let is_later = self
            .time
            .zip(earlier.time)
            .is_some_and(|(own, earlier)| own.start >= earlier.end);
        is_later
            && self.process.is_some()
            && (&self.process, self.rank) == (&earlier.process, earlier.rank)
    }

    pub fn start(&self) -> f64 {
        self.time.map_or(0.0, |time| time.start)
    }
}

/// A frame reads `train.py(12): step`, and its number is not that of the call.
pub fn function(frame: &str) -> String {
    let parts = frame
        .split_once("): ")
        .and_then(|(place, name)| Some((place.rsplit_once('(')?, name)));
    parts.map_or(frame.into(), |((file, line), name)| {
        format!("{name}(), which starts at line {line} of {file}")
    })
}

/// What `inflight diagnose -- COMMAND` says of its recording.
#[derive(Default, Deserialize)]
#[serde(default)]
pub struct Recorder {
    framework: String,
    /// The time before the first step, and that after the last.
    pub start_up_us: f64,
    pub after_us: f64,
    pub dropped: f64,
    pub is_full: bool,
    /// The program and its script, for a shell, with dots for the other arguments.
    pub command: Option<String>,
    /// When the command began. It is the same for all of its processes.
    pub run: f64,
    pub sample_period_us: f64,
    pub why_unsampled: Option<String>,
    /// The most DataLoader workers at one time, and the cores that they could use.
    pub workers: f64,
    pub cores: f64,
    pub stacks: Stacks,
}

/// What a sample says of its thread, besides its stack.
#[derive(Clone, Copy, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Sampled {
    pub thread: u32,
    pub has_gil: bool,
    pub is_asleep: bool,
    /// Of a DataLoader's worker.
    pub is_worker: bool,
    /// Of the library that a Python thread is in. It has a name, and no stack.
    pub is_native: bool,
}

/// Where the program was, when a call or a scope began.
pub struct Line {
    pub time: f64,
    pub name: u32,
    pub stack: Option<u32>,
}

#[derive(Clone, Copy, Debug, Default)]
pub struct Interval {
    pub start: f64,
    pub end: f64,
}

/// What a stream did.
pub struct Work {
    pub time: Interval,
    pub device: u32,
    pub stream: u32,
    /// The same as that of the call that queued it.
    pub correlation: Option<u64>,
    pub kind: Kind,
    pub bytes: Option<u64>,
    /// The same for kernels of one name.
    pub kernel: u32,
    /// A kernel of NCCL's or RCCL's.
    pub is_collective: bool,
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Kind {
    Kernel,
    Copy(Direction, Memory),
    Fill,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Direction {
    Upload,
    Download,
    Other,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Memory {
    Pageable,
    Pinned,
    Device,
    /// ROCm does not say which kind of host memory it was.
    Unknown,
}

/// A call of the runtime or the driver.
pub struct Call {
    pub time: Interval,
    pub thread: u32,
    pub name: u32,
    pub kind: CallKind,
    pub correlation: Option<u64>,
    /// The same for the launches of one PyTorch module, or 0.
    pub module: u32,
    /// The same for uploads of one source whose bytes never changed, or 0.
    pub constant: u32,
}

/// A stretch of a host thread's time, which has calls inside it.
pub struct Scope {
    pub time: Interval,
    pub thread: u32,
    pub name: u32,
    pub activity: Activity,
    /// If it is one call, as allocating is.
    pub call: Option<CallKind>,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Activity {
    Step,
    Loading,
    Pinning,
    /// `cudaMalloc`, `cudaFree` and their like.
    Allocating,
    /// Compiling, importing, or loading a kernel.
    Starting,
    /// The profiler's own work between steps.
    Profiling,
    /// A run of Python's garbage collector.
    Collecting,
    Operator,
    /// A function of the user's.
    Python,
    /// A long call of any other function, or an annotation.
    Other,
}

impl Activity {
    /// Whether its time is accounted for apart from the rest of the host's.
    pub fn is_own_cause(self) -> bool {
        !matches!(
            self,
            Self::Step | Self::Collecting | Self::Operator | Self::Python | Self::Other
        )
    }
}

impl Trace {
    pub fn name(&self, index: u32) -> &str {
        &self.names[index as usize]
    }

    /// Of the call or scope that began at this time, or that began a step which did.
    pub fn line_at(&self, time: f64) -> Option<u32> {
        self.begun_at(time).map(|line| line.name)
    }

    fn begun_at(&self, time: f64) -> Option<&Line> {
        let next = self.lines.get(self.lines.partition_point(|line| line.time < time));
        next.filter(|line| line.time < time + 0.1)
    }

    /// Likewise. A profiler's calls have no stack, but its functions are timed exactly.
    pub fn stack_at(&self, thread: u32, time: f64) -> Option<u32> {
        match self.recorder {
            Some(_) => self.begun_at(time)?.stack,
            None => Some(
                self.samples
                    .touching(thread, Interval { start: time, end: time })
                    .last()?
                    .stack,
            ),
        }
    }

    /// Each is the start of a call or a scope, with a length to put down to its line.
    pub fn busiest_line(&self, all: impl Iterator<Item = (f64, f64)>) -> Option<u32> {
        let mut totals = BTreeMap::new();
        for (line, us) in all.filter_map(|(start, us)| Some((self.line_at(start)?, us)))
        {
            *totals.entry(line).or_insert(0.0) += us;
        }
        Some(totals.into_iter().max_by(|a, b| f64::total_cmp(&a.1, &b.1))?.0)
    }

    pub fn framework(&self) -> Framework {
        self.recorder
            .as_ref()
            .map_or(Framework::PyTorch, |one| Framework::from_id(&one.framework))
    }

    pub fn marks_steps(&self) -> bool {
        self.scopes.iter().any(|scope| scope.activity == Activity::Step)
    }

    /// The scopes that hold a stretch of a thread, outermost first.
    pub fn around(
        &self,
        thread: u32,
        time: Interval,
        activity: Activity,
    ) -> Vec<&Scope> {
        let holds = |scope: &&Scope| {
            (scope.thread, scope.activity) == (thread, activity)
                && scope.time.start <= time.start
                && time.end <= scope.time.end + 1.0
        };
        let mut scopes = Vec::from_iter(self.scopes.iter().filter(holds));
        scopes.sort_by(|a, b| b.time.len().total_cmp(&a.time.len()));
        scopes
    }
}

impl Scope {
    pub fn waits_for_the_device(&self) -> bool {
        matches!(self.call, Some(CallKind::Free(Place::Device | Place::Pinned)))
    }
}

impl Work {
    pub fn computes(&self) -> bool {
        self.kind == Kind::Kernel && !self.is_collective
    }

    pub fn crosses_the_link(&self) -> bool {
        matches!(self.kind, Kind::Copy(Direction::Upload | Direction::Download, _))
    }
}

impl Interval {
    pub fn len(self) -> f64 {
        self.end - self.start
    }

    pub fn within(self, window: Self) -> Option<Self> {
        let (start, end) = (self.start.max(window.start), self.end.min(window.end));
        (start < end).then_some(Self { start, end })
    }

    /// Its parts outside these, which must be in order and apart.
    pub fn without(self, holes: &[Self]) -> Vec<Self> {
        let later = &holes[holes.partition_point(|hole| hole.end <= self.start)..];
        let (mut parts, mut start) = (Vec::new(), self.start);
        for hole in later.iter().take_while(|hole| hole.start < self.end) {
            parts.push(Self { start, end: hole.start });
            start = hole.end;
        }
        parts.push(Self { start, ..self });
        parts.retain(|part| part.len() > 0.0);
        parts
    }

    /// How much of it lies within these, which must be in order and apart.
    pub fn shared_with(self, others: &[Self]) -> f64 {
        self.without(others).iter().fold(self.len(), |rest, part| rest - part.len())
    }

    /// These must be in order and apart. The call that ends a pause is not within it.
    pub fn any_holds(all: &[Self], time: f64) -> bool {
        all[..all.partition_point(|one| one.start <= time)]
            .last()
            .is_some_and(|last| time < last.end)
    }

    pub fn total(all: &[Self]) -> f64 {
        all.iter().fold(0.0, |total, one| total + one.len())
    }

    /// As `joined`, in any order.
    pub fn union(all: impl IntoIterator<Item = Self>) -> Vec<Self> {
        let mut all = Vec::from_iter(all);
        all.sort_by(|a, b| a.start.total_cmp(&b.start));
        Self::joined(all.into_iter())
    }

    /// Joins those that overlap or touch. They must be in order of their starts.
    pub fn joined(all: impl Iterator<Item = Self>) -> Vec<Self> {
        let mut joined: Vec<Self> = Vec::new();
        for one in all {
            match joined.last_mut().filter(|last| one.start <= last.end) {
                Some(last) => last.end = last.end.max(one.end),
                None => joined.push(one),
            }
        }
        joined
    }
}
