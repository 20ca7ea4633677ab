//! A program as the page exports it, and the limits on what a GPU is asked to run.

use crate::measure::Need;
use inflight_report::recording::file::{
    decode_text, drop_needless_points, read_at_most,
};
use inflight_report::recording::{HOST_LANE, Role};
use serde::Deserialize;
use std::path::Path;

pub const MAX_FILE_BYTES: u64 = 2 << 20;
const MAX_STEPS: usize = 5000;
const MAX_STREAMS: usize = 64;
const MAX_NAME_BYTES: usize = 256;
const MAX_OPERANDS: usize = 64;
const MAX_MEMORY: u64 = 4 << 30;
const MAX_MOVED: u64 = 16 << 30;
/// Desktop watchdogs reset a GPU whose kernel runs for seconds.
const MAX_KERNEL_NS: u64 = 500_000_000;
const MAX_BUSY_NS: u64 = 2_000_000_000;

/// Buffers, streams and events are named by their index. Stream 0 is the legacy stream.
#[derive(Clone, Debug, Deserialize)]
pub struct Program {
    pub(super) buffers: Vec<Buffer>,
    pub(super) streams: Vec<Queue>,
    pub(super) events: usize,
    pub(super) steps: Vec<Step>,
}

#[derive(Clone, Copy, Debug, Deserialize)]
pub(super) struct Buffer {
    pub kind: Kind,
    pub bytes: usize,
}

#[derive(Clone, Copy, Debug, PartialEq, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(super) enum Kind {
    Pageable,
    Pinned,
    Device,
}

#[derive(Clone, Debug, Deserialize)]
pub(super) struct Queue {
    pub name: String,
    pub blocking: bool,
}

#[derive(Clone, Debug, Deserialize)]
pub(super) struct Step {
    #[serde(default)]
    pub line: usize,
    #[serde(default)]
    pub text: String,
    #[serde(flatten)]
    pub op: Op,
}

#[derive(Clone, Debug, Deserialize)]
#[serde(tag = "op", rename_all = "snake_case")]
pub(super) enum Op {
    Write { buffer: usize },
    Read { buffer: usize },
    Free { buffer: usize },
    Cpu { ns: u64 },
    Copy { to: usize, from: usize, stream: usize },
    Kernel { ns: u64, reads: Vec<usize>, writes: Vec<usize>, stream: usize },
    Record { event: usize, stream: usize },
    Wait { event: usize, stream: usize },
    SyncEvent { event: usize },
    SyncStream { stream: usize },
    SyncAll,
}

impl Program {
    pub fn read(path: &Path) -> Result<Self, String> {
        let bytes = read_at_most(path, MAX_FILE_BYTES + 1);
        Self::parse(&bytes.map_err(|error| format!("it cannot be read: {error}"))?)
    }

    pub fn parse(bytes: &[u8]) -> Result<Self, String> {
        if bytes.len() as u64 > MAX_FILE_BYTES {
            return Err(format!(
                "it is larger than the limit of {} MiB",
                MAX_FILE_BYTES >> 20
            ));
        }
        let text = decode_text(bytes).map_err(|error| error.to_string())?;
        let damaged = |error| format!("it is damaged: {error}");
        let foreign = "it is not the lab's JSON. Export it from the page, or with \
                       `node scripts/lab-check.js --json FILE`";
        if !text.trim_start().starts_with('{') {
            return Err(foreign.into());
        }
        let mut json: serde_json::Value =
            serde_json::from_str(&text).map_err(damaged)?;
        drop_needless_points(&mut json);
        match json["lab"].as_u64() {
            Some(1) => {}
            Some(2..) => return Err("a newer lab exported it; update inflight".into()),
            _ => return Err(foreign.into()),
        }
        let program: Self = serde_json::from_value(json).map_err(damaged)?;
        program.check().map(|()| program)
    }

    fn check(&self) -> Result<(), String> {
        let over = |count: u64, limit: u64, words: String| match count > limit {
            true => Err(format!("on a GPU, a program may have at most {words}")),
            false => Ok(()),
        };
        for (count, limit, what) in [
            (self.steps.len(), MAX_STEPS, "steps"),
            (self.events, MAX_STEPS, "events"),
            (self.buffers.len(), MAX_STEPS, "buffers"),
            (self.streams.len(), MAX_STREAMS, "streams"),
            (
                self.streams.iter().map(|one| one.name.len()).max().unwrap_or(0),
                MAX_NAME_BYTES,
                "bytes in a name",
            ),
            (
                self.steps.iter().map(|step| step.op.operands()).max().unwrap_or(0),
                MAX_OPERANDS,
                "buffers in a kernel",
            ),
        ] {
            over(count as u64, limit as u64, format!("{limit} {what}"))?;
        }
        let sizes = || self.buffers.iter().map(|buffer| buffer.bytes as u64);
        let memory = sizes().fold(0, u64::saturating_add);
        over(memory, MAX_MEMORY, format!("{} GiB of buffers", MAX_MEMORY >> 30))?;
        if self.steps.is_empty()
            || self.streams.is_empty()
            || sizes().any(|size| size == 0)
        {
            return Err("it has nothing to run, or an empty buffer".into());
        }

        let (mut busy, mut moved) = (0u64, 0);
        for Step { line, op, .. } in &self.steps {
            if !self.makes_sense(op) {
                return Err(format!(
                    "line {line} names a missing or unsuitable buffer, stream or event"
                ));
            }
            match *op {
                Op::Kernel { ns, .. } if ns > MAX_KERNEL_NS => {
                    let limit = MAX_KERNEL_NS / 1_000_000;
                    return Err(format!(
                        "line {line}: on a GPU, a kernel may last at most {limit} ms"
                    ));
                }
                Op::Kernel { ns, .. } | Op::Cpu { ns } => {
                    busy = busy.saturating_add(ns)
                }
                Op::Copy { to: buffer, .. }
                | Op::Read { buffer }
                | Op::Write { buffer } => {
                    moved += self.buffers[buffer].bytes as u64;
                }
                _ => {}
            }
        }
        over(
            busy,
            MAX_BUSY_NS,
            format!("{} s of kernels and cpu", MAX_BUSY_NS / 1_000_000_000),
        )?;
        over(
            moved,
            MAX_MOVED,
            format!("{} GiB of copies, reads and writes", MAX_MOVED >> 30),
        )
    }

    /// The rig's raw copies and kernels are sound only for steps that pass this.
    fn makes_sense(&self, op: &Op) -> bool {
        let kind = |buffer: &usize| self.buffers.get(*buffer).map(|buffer| buffer.kind);
        let on_device = |buffer: &usize| kind(buffer) == Some(Kind::Device);
        let operands = match op {
            Op::Write { buffer } | Op::Read { buffer } => {
                kind(buffer).is_some() && !on_device(buffer)
            }
            Op::Free { buffer } => kind(buffer).is_some(),
            Op::Copy { to, from, .. } => {
                let size =
                    |buffer: &usize| self.buffers.get(*buffer).map(|one| one.bytes);
                to != from
                    && size(to) == size(from)
                    && (on_device(to) || on_device(from))
            }
            Op::Kernel { reads, writes, .. } => {
                reads.iter().chain(writes).all(on_device)
            }
            Op::Record { event, .. }
            | Op::Wait { event, .. }
            | Op::SyncEvent { event } => *event < self.events,
            Op::Cpu { .. } | Op::SyncStream { .. } | Op::SyncAll => true,
        };
        let stream = match *op {
            Op::SyncStream { stream } => Some(stream),
            _ => op.queued_on(),
        };
        operands && stream.is_none_or(|stream| stream < self.streams.len())
    }

    /// The memory that running and checking it takes.
    pub fn need(&self) -> Need {
        let [pageable, pinned, device] = [Kind::Pageable, Kind::Pinned, Kind::Device]
            .map(|kind| {
                self.buffers
                    .iter()
                    .filter(|one| one.kind == kind)
                    .map(|one| one.bytes)
                    .sum::<usize>()
            });
        // A check holds what every buffer should contain, and two copies of one that it does.
        let largest = self.buffers.iter().map(|buffer| buffer.bytes).max().unwrap_or(0);
        let ordinary = 2 * pageable + pinned + device + 2 * largest;
        Need::each(1).pageable(ordinary).pinned(pinned).device(device)
    }

    pub(super) fn role(&self, op: &Op) -> Role {
        match *op {
            Op::Copy { to, from, .. } => {
                let pageable = [to, from]
                    .iter()
                    .any(|&end| self.buffers[end].kind == Kind::Pageable);
                if pageable { Role::Pageable } else { Role::Pinned }
            }
            Op::Kernel { .. } => Role::Kernel,
            Op::SyncEvent { .. } | Op::SyncStream { .. } | Op::SyncAll => Role::Waiting,
            _ => Role::Host,
        }
    }

    pub(super) fn lane(&self, stream: usize) -> String {
        match &self.streams[stream].name {
            name if name == HOST_LANE => format!("stream {name}"),
            name => name.clone(),
        }
    }

    /// The streams that are given copies or kernels.
    pub(super) fn working_streams(&self) -> Vec<usize> {
        let works = |stream: &usize| {
            self.steps.iter().any(|step| step.op.works_on() == Some(*stream))
        };
        (0..self.streams.len()).filter(works).collect()
    }
}

impl Op {
    fn operands(&self) -> usize {
        match self {
            Self::Kernel { reads, writes, .. } => reads.len() + writes.len(),
            _ => 0,
        }
    }

    pub(crate) fn works_on(&self) -> Option<usize> {
        match *self {
            Self::Copy { stream, .. } | Self::Kernel { stream, .. } => Some(stream),
            _ => None,
        }
    }

    pub(crate) fn queued_on(&self) -> Option<usize> {
        match *self {
            Self::Record { stream, .. } | Self::Wait { stream, .. } => Some(stream),
            _ => self.works_on(),
        }
    }
}
