//! The little of a profiler's trace that a diagnosis needs. Times are in microseconds.

use serde::Serialize;
use std::collections::BTreeMap;

#[derive(Default)]
pub struct Trace {
    /// Calls and scopes name themselves by their place here.
    pub names: Vec<String>,
    pub work: Vec<Work>,
    pub calls: Vec<Call>,
    pub scopes: Vec<Scope>,
    pub gpus: BTreeMap<u32, String>,
    /// Events that were not valid JSON.
    pub skipped: u64,
    /// For each thread, its events: operators, Python functions and CUDA calls, kept or not.
    pub events: BTreeMap<u32, [u64; 3]>,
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
    /// A kernel of NCCL's or RCCL's.
    pub is_collective: bool,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Kind {
    Kernel,
    Copy(Direction, Memory),
    Fill,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Direction {
    Upload,
    Download,
    Other,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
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
    pub correlation: Option<u64>,
}

/// A stretch of a host thread's time, which has calls inside it.
pub struct Scope {
    pub time: Interval,
    pub thread: u32,
    pub name: u32,
    pub activity: Activity,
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
    Operator,
    /// A function outside PyTorch.
    Python,
    /// A long call of any other function, or an annotation.
    Other,
}

impl Activity {
    /// Whether its time is accounted for apart from the rest of the host's.
    pub fn is_own_cause(self) -> bool {
        !matches!(self, Self::Step | Self::Operator | Self::Python | Self::Other)
    }
}

impl Trace {
    pub fn name(&self, index: u32) -> &str {
        &self.names[index as usize]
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
