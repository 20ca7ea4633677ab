//! What each step costs, and what it must wait for.

use crate::schedule::{Slot, Task, schedule};
use alloc::{vec, vec::Vec};

#[derive(Clone, Copy, PartialEq)]
pub enum Memory {
    Pageable,
    Pinned,
    Device,
}

/// Streams and events are named by their index. Stream 0 is the legacy stream.
#[derive(Clone, Copy)]
pub enum Op {
    Write { bytes: f64 },
    Read { bytes: f64 },
    Cpu { ns: f64 },
    Copy { bytes: f64, to: Memory, from: Memory, stream: usize },
    Kernel { ns: f64, stream: usize },
    Record { event: usize, stream: usize },
    Wait { event: usize, stream: usize },
    SyncEvent { event: usize },
    SyncStream { stream: usize },
    SyncAll,
}

pub struct Program {
    /// For each stream, whether it takes turns with the legacy stream.
    pub blocking: Vec<bool>,
    pub events: usize,
    /// The bytes of all the host's buffers.
    pub footprint: f64,
    pub ops: Vec<Op>,
}

impl Program {
    /// The streams whose earlier work a stream's work follows: itself, and by the legacy rule.
    fn turn_takers(&self, stream: usize) -> impl Iterator<Item = usize> {
        (0..self.blocking.len()).filter(move |&other| {
            other == stream
                || (stream == 0 && self.blocking[other])
                || (other == 0 && self.blocking[stream])
        })
    }
}

/// Time by size, through measured points in ascending order.
pub struct Curve(pub Vec<(f64, f64)>);

impl Curve {
    /// Flat below the first point, and in proportion beyond the last.
    fn at(&self, bytes: f64) -> f64 {
        match self.0.iter().position(|&(size, _)| size >= bytes) {
            Some(0) => self.0[0].1,
            Some(index) => {
                let [(x0, y0), (x1, y1)] = [self.0[index - 1], self.0[index]];
                y0 + (y1 - y0) * (bytes - x0) / (x1 - x0)
            }
            None => self.0.last().map_or(0.0, |(size, time)| time * bytes / size),
        }
    }
}

/// All in nanoseconds, but for the last two.
pub struct Timings {
    /// Uploads and then downloads, from the call until the data has arrived.
    pub pinned: [Curve; 2],
    pub pageable: [Curve; 2],
    pub on_device: Curve,
    pub write: Curve,
    pub read: Curve,
    /// The host's time to queue a copy or a kernel, and to record or wait for an event.
    pub call: f64,
    pub mark: f64,
    /// A kernel that does nothing, from the call until it has ended.
    pub launch: f64,
    pub duplex: f64,
    /// The largest pageable upload that returns without waiting.
    pub staging: f64,
}

/// What a step takes of the host, what it queues, and whether the host waits for that.
struct Cost {
    host: f64,
    queued: Task,
    blocks: bool,
}

impl Timings {
    fn cost(&self, op: Op, footprint: f64) -> Cost {
        // The CPU moves bytes only as fast as it would if they were as many as it keeps in use.
        let by_cpu = |curve: &Curve, bytes: f64| {
            curve.at(bytes).max(curve.at(footprint) * bytes / footprint)
        };
        let host = |host| Cost { host, queued: Task::default(), blocks: false };
        let queued = |total: f64, engine, fills_link| Cost {
            queued: Task {
                duration: (total - self.call).max(0.0),
                after: Vec::new(),
                engine,
                fills_link,
            },
            ..host(self.call)
        };
        match op {
            Op::Write { bytes } => host(by_cpu(&self.write, bytes)),
            Op::Read { bytes } => host(by_cpu(&self.read, bytes)),
            Op::Cpu { ns } => host(ns),
            Op::Kernel { ns, .. } => queued(self.launch + ns, None, false),
            Op::Copy { bytes, to, from, .. } => {
                let engine = usize::from(to != Memory::Device);
                let direct = self.pinned[engine].at(bytes);
                let staged = by_cpu(&self.pageable[engine], bytes);
                match [to, from] {
                    [Memory::Device, Memory::Device] => {
                        queued(self.on_device.at(bytes), None, false)
                    }
                    [Memory::Pinned, _] | [_, Memory::Pinned] => {
                        queued(direct, Some(engine), true)
                    }
                    [Memory::Device, _] if bytes <= self.staging => Cost {
                        host: self.call + (staged - direct).max(0.0),
                        ..queued(direct, Some(engine), true)
                    },
                    _ => Cost { blocks: true, ..queued(staged, Some(engine), false) },
                }
            }
            _ => host(self.mark),
        }
    }

    /// Three tasks for each step: the host's call, the queued work, and the call's return.
    fn tasks(&self, program: &Program) -> Vec<Task> {
        let mut tails: Vec<Option<usize>> = vec![None; program.blocking.len()];
        let mut records: Vec<Option<usize>> = vec![None; program.events];
        let mut tasks = Vec::new();
        for &op in &program.ops {
            let Cost { host, mut queued, blocks } = self.cost(op, program.footprint);
            let (call, work) = (tasks.len(), tasks.len() + 1);
            let mut awaited = vec![call];
            queued.after.push(call);
            let queued_on = match op {
                Op::Wait { event, stream } => records[event].and(Some(stream)),
                Op::Copy { stream, .. }
                | Op::Kernel { stream, .. }
                | Op::Record { stream, .. } => Some(stream),
                _ => None,
            };
            if let Some(stream) = queued_on {
                queued.after.extend(
                    program.turn_takers(stream).filter_map(|other| tails[other]),
                );
                tails[stream] = Some(work);
            }
            match op {
                Op::Record { event, .. } => records[event] = Some(work),
                Op::Wait { event, .. } => queued.after.extend(records[event]),
                Op::SyncEvent { event } => awaited.extend(records[event]),
                Op::SyncStream { stream: 0 } => awaited
                    .extend(program.turn_takers(0).filter_map(|other| tails[other])),
                Op::SyncStream { stream } => awaited.extend(tails[stream]),
                Op::SyncAll => awaited.extend(tails.iter().flatten()),
                _ => awaited.extend(blocks.then_some(work)),
            }
            let after = call.checked_sub(1).into_iter().collect();
            tasks.push(Task { duration: host, after, ..Task::default() });
            tasks.push(queued);
            tasks.push(Task { after: awaited, ..Task::default() });
        }
        tasks
    }

    pub fn predict(&self, program: &Program) -> Vec<Slot> {
        schedule(&self.tasks(program), self.duplex)
    }
}
