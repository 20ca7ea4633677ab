//! What an experiment measured, as data. `docs/recordings.md` describes the format.

pub mod file;
pub mod folder;
mod kind;
pub mod stats;
mod validate;
pub mod verdict;

use serde::{Deserialize, Serialize};
use std::collections::{BTreeMap, HashMap};

pub use kind::LAB_PROGRAM;
pub use verdict::{Basis, Claim, Finding, Verdict};

/// The newest format this program reads, and the one it writes.
pub const FORMAT: u32 = 1;

/// The recording of the examples' workloads in PyTorch.
pub const PEER: &str = "pytorch";

/// The timeline lane of the thread that makes the CUDA calls.
pub const HOST_LANE: &str = "host";

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Recording {
    pub format: u32,
    pub example: String,
    pub fingerprint: String,
    /// The version of each thing that it measured, from the binary that ran.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub measured: BTreeMap<String, String>,
    /// Early releases gave this version alone.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub cudarc: Option<String>,
    pub date: String,
    #[serde(default)]
    pub quick: bool,
    /// Set on a reference recording that is printed in place of a measurement.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub recorded: bool,
    /// Whether the reader had changed the code that the book recorded.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub edited: bool,
    pub machine: Machine,
    /// What was looked for before measuring. Recordings of early releases have none.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub conditions: Vec<Condition>,
    pub workload: Workload,
    pub series: Vec<Series>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub values: Vec<Value>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub timelines: Vec<Timeline>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub races: Vec<Race>,
    #[serde(default)]
    pub claims: Vec<Claim>,
    #[serde(default)]
    pub figures: Vec<Figure>,
    /// What each example's `lesson.py` printed, or the hash of each trace.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub outputs: BTreeMap<String, String>,
}

/// A fact that could not be found out is `None`.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Machine {
    pub gpu: Option<String>,
    /// Its place on the PCI bus, which tells two GPUs of one model apart.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub gpu_address: Option<String>,
    /// A short hash of its UUID, which tells two boxes of one model apart.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub gpu_id: Option<String>,
    pub gpu_memory_bytes: Option<u64>,
    pub driver: Option<String>,
    pub cuda: Option<String>,
    pub copy_engines: Option<u32>,
    pub integrated: Option<bool>,
    pub link: Option<Link>,
    pub gpu_numa_node: Option<u32>,
    pub cpu: Option<String>,
    pub cores: u32,
    pub memory_bytes: u64,
    pub numa_nodes: Option<u32>,
    /// Where the system put a page that the measuring process had just touched.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub memory_numa_node: Option<u32>,
    pub os: String,
    pub wsl: bool,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub virtual_machine: Option<bool>,
}

/// One thing that can spoil a run, and how it stood. The texts have `code` in backticks.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Condition {
    pub id: String,
    pub state: State,
    pub found: String,
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub remedy: String,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum State {
    Clear,
    /// The results are true, but some claims cannot be tried.
    Limits,
    Spoils,
    #[serde(other)]
    Unknown,
}

/// The PCI Express link: as it is now, and the best that card and slot support.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Link {
    pub generation: u32,
    pub width: u32,
    pub max_generation: u32,
    pub max_width: u32,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Workload {
    pub description: String,
    pub sizes: BTreeMap<String, u64>,
    /// One sentence for each size that was cut to fit the machine.
    pub shrunk: Vec<String>,
}

/// What a bar stands for. Each role has one colour throughout the book.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Role {
    Pageable,
    Pinned,
    /// The CPU pins memory, or copies into memory that is pinned.
    Pinning,
    Kernel,
    Waiting,
    #[default]
    Host,
}

/// Repeated timings of one way of doing something.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Series {
    pub name: String,
    #[serde(default)]
    pub label: String,
    #[serde(default)]
    pub role: Role,
    /// Bytes moved in one sample.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub bytes: Option<u64>,
    /// From the first call until the work was done, one a round.
    pub samples_ns: Vec<u64>,
    /// From the first call until the calls had returned, before any wait.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub returned_ns: Vec<u64>,
}

/// One number that was counted, or derived from the series.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Value {
    pub name: String,
    pub label: String,
    #[serde(default)]
    pub role: Role,
    pub value: f64,
    pub unit: Unit,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Unit {
    Bytes,
    BytesPerSecond,
    Count,
    Fraction,
    Nanoseconds,
    Ratio,
}

/// One run of a listing: the host's calls, and the work that they queued.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Timeline {
    pub name: String,
    pub label: String,
    pub lanes: Vec<String>,
    pub spans: Vec<Span>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Span {
    pub lane: String,
    /// The source text of the call.
    pub call: String,
    /// The number that ends its line in the lesson.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub number: Option<u32>,
    pub role: Role,
    pub start_ns: u64,
    pub end_ns: u64,
}

/// How many elements came out wrong in each trial of one program.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Race {
    pub name: String,
    pub label: String,
    pub elements: u64,
    pub wrong: Vec<u64>,
}

/// Results that belong together. It shows those whose names begin with `id/`.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Figure {
    pub id: String,
    pub title: String,
    pub kind: FigureKind,
    /// Stands in for `id` there, so that two figures can show the same results.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub of: Option<String>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum FigureKind {
    /// A bar for each series.
    Times,
    /// A line for each label, through the series that carry it, by their bytes.
    TimeBySize,
    BandwidthBySize,
    Values,
    Timelines,
    Races,
    /// A point for each series, against the value of the same name: its predicted time.
    Predictions,
}

#[derive(Clone, Copy, Debug)]
pub struct Prediction {
    pub predicted_ns: f64,
    pub measured_ns: f64,
}

impl Recording {
    /// YYYY-MM-DD.
    pub fn day(&self) -> &str {
        self.date.get(..10).unwrap_or_default()
    }

    pub fn claim(&self, id: &str) -> Option<&Claim> {
        self.claims.iter().find(|claim| claim.id == id)
    }

    pub(crate) fn claims_by_key(&self) -> HashMap<(&str, &str), &Claim> {
        self.claims.iter().map(|claim| (claim.key(), claim)).collect()
    }

    pub fn series_named(&self, name: &str) -> Option<&Series> {
        self.series.iter().find(|series| series.name == name)
    }

    pub fn value(&self, name: &str) -> Option<f64> {
        self.values.iter().find(|value| value.name == name).map(|value| value.value)
    }

    pub(crate) fn predictions_in(&self, figure: &Figure) -> Vec<Prediction> {
        let predicted: HashMap<_, _> = self
            .values_in(figure)
            .into_iter()
            .map(|one| (&one.name, one.value))
            .collect();
        let pair = |series: &Series| {
            let predicted_ns = *predicted.get(&series.name)?;
            Some(Prediction { predicted_ns, measured_ns: series.median() })
        };
        self.series_in(figure).into_iter().filter_map(pair).collect()
    }

    pub(crate) fn series_in(&self, figure: &Figure) -> Vec<&Series> {
        self.series.iter().filter(|series| figure.shows(&series.name)).collect()
    }

    pub(crate) fn values_in(&self, figure: &Figure) -> Vec<&Value> {
        self.values.iter().filter(|value| figure.shows(&value.name)).collect()
    }

    pub fn timelines_in(&self, figure: &Figure) -> Vec<&Timeline> {
        self.timelines.iter().filter(|timeline| figure.shows(&timeline.name)).collect()
    }

    pub(crate) fn races_in(&self, figure: &Figure) -> Vec<&Race> {
        self.races.iter().filter(|race| figure.shows(&race.name)).collect()
    }
}

impl Machine {
    /// The GPU's name, or the processor's where there is no GPU.
    pub fn name(&self) -> &str {
        self.gpu.as_deref().or(self.cpu.as_deref()).unwrap_or("an unnamed machine")
    }
}

impl Series {
    /// With no samples yet.
    pub fn new(name: impl Into<String>, label: &str, role: Role) -> Self {
        Self { name: name.into(), label: label.into(), role, ..Self::default() }
    }

    /// The same samples, as a result that a figure can show.
    pub fn named(self, name: impl Into<String>, label: &str, role: Role) -> Self {
        Self { name: name.into(), label: label.into(), role, ..self }
    }
}

impl Prediction {
    /// The relative error that `fraction` of the predictions stay within.
    pub fn error_at(all: &[Self], fraction: f64) -> f64 {
        let error =
            |one: &Self| (one.predicted_ns / one.measured_ns.max(1.0) - 1.0).abs();
        stats::quantile(all.iter().map(error), fraction)
    }
}

impl Figure {
    pub fn shows(&self, name: &str) -> bool {
        let group = self.of.as_ref().unwrap_or(&self.id);
        name.split_once('/').is_some_and(|(prefix, _)| prefix == group)
    }
}

impl Timeline {
    pub fn host_spans(&self) -> impl Iterator<Item = &Span> {
        self.spans.iter().filter(|span| span.lane == HOST_LANE)
    }
}
