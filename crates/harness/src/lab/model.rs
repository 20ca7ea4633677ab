//! The lab's timing model, so that a GPU can judge it with no browser. The twin of
//! `assets/web/lab/model.js`: both are held to `answers.json`.

use super::program::{Kind, Op, Program};
use super::schedule::{Task, schedule};
use inflight_report::recording::{HOST_LANE, Span, Timeline};

/// Time by size, through measured points in ascending order.
pub(super) struct Curve(pub Vec<(f64, f64)>);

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
    pub(super) pinned: [Curve; 2],
    pub(super) pageable: [Curve; 2],
    pub(super) on_device: Curve,
    pub(super) write: Curve,
    pub(super) read: Curve,
    /// The host's time to queue a copy or a kernel, and to record or wait for an event.
    pub(super) call: f64,
    pub(super) mark: f64,
    /// A kernel that does nothing, from the call until it has ended.
    pub(super) launch: f64,
    pub(super) duplex: f64,
    /// The largest pageable upload that returns without waiting.
    pub(super) staging: f64,
}

/// What a step takes of the host, what it queues, and whether the host waits for that.
struct Cost {
    host: f64,
    queued: Task,
    blocks: bool,
}

impl Timings {
    /// `footprint` is the bytes of all the host's buffers.
    fn cost(&self, program: &Program, op: &Op, footprint: f64) -> Cost {
        // The CPU moves bytes only as fast as it would if they were as many as it keeps in use.
        let by_cpu = |curve: &Curve, bytes: f64| {
            curve.at(bytes).max(curve.at(footprint) * bytes / footprint)
        };
        let size = |buffer: usize| program.buffers[buffer].bytes as f64;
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
        match *op {
            Op::Write { buffer } => host(by_cpu(&self.write, size(buffer))),
            Op::Read { buffer } => host(by_cpu(&self.read, size(buffer))),
            Op::Free { .. } => host(0.0),
            Op::Cpu { ns } => host(ns as f64),
            Op::Kernel { ns, .. } => queued(self.launch + ns as f64, None, false),
            Op::Copy { to, from, .. } => {
                let (bytes, kinds) =
                    (size(to), [to, from].map(|end| program.buffers[end].kind));
                let engine = usize::from(kinds[0] != Kind::Device);
                let direct = self.pinned[engine].at(bytes);
                let staged = by_cpu(&self.pageable[engine], bytes);
                match kinds {
                    [Kind::Device, Kind::Device] => {
                        queued(self.on_device.at(bytes), None, false)
                    }
                    [Kind::Pinned, _] | [_, Kind::Pinned] => {
                        queued(direct, Some(engine), true)
                    }
                    [Kind::Device, _] if bytes <= self.staging => Cost {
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
        let mut tails: Vec<Option<usize>> = vec![None; program.streams.len()];
        let mut records: Vec<Option<usize>> = vec![None; program.events];
        let on_host = program.buffers.iter().filter(|one| one.kind != Kind::Device);
        let footprint = on_host.map(|buffer| buffer.bytes as f64).sum();
        let mut tasks = Vec::new();
        for step in &program.steps {
            let Cost { host, mut queued, blocks } =
                self.cost(program, &step.op, footprint);
            let (call, work) = (tasks.len(), tasks.len() + 1);
            let mut awaited = vec![call];
            queued.after.push(call);
            let is_empty_wait =
                matches!(step.op, Op::Wait { event, .. } if records[event].is_none());
            if let Some(stream) = step.op.queued_on().filter(|_| !is_empty_wait) {
                queued.after.extend(
                    program.turn_takers(stream).filter_map(|other| tails[other]),
                );
                tails[stream] = Some(work);
            }
            match step.op {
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

    pub fn predict(&self, program: &Program) -> Timeline {
        let times = schedule(&self.tasks(program), self.duplex);
        let mut spans = Vec::new();
        for (step, [call, work, back]) in program.steps.iter().zip(times.as_chunks().0)
        {
            let span = |lane: String, start: f64, end: f64| Span {
                lane,
                call: step.text.clone(),
                number: None,
                role: program.role(&step.op),
                start_ns: start.round() as u64,
                end_ns: end.round() as u64,
            };
            spans.push(span(HOST_LANE.into(), call.0, back.1));
            spans.extend(
                step.op
                    .works_on()
                    .map(|stream| span(program.lane(stream), work.0, work.1)),
            );
        }
        let streams =
            program.working_streams().into_iter().map(|stream| program.lane(stream));
        let lanes = [HOST_LANE.into()].into_iter().chain(streams).collect();
        Timeline { name: String::new(), label: String::new(), lanes, spans }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use serde_json::{Value, from_value};

    #[test]
    fn it_gives_the_answers_of_the_pages_model() {
        let answers: Value =
            serde_json::from_str(include_str!("answers.json")).unwrap();
        let curve = |name| Curve(from_value(answers["curves"][name].clone()).unwrap());
        let number = |name| answers[name].as_f64().unwrap();
        let timings = Timings {
            pinned: ["upload/pinned", "download/pinned"].map(curve),
            pageable: ["upload/pageable", "download/pageable"].map(curve),
            on_device: curve("local/device"),
            write: curve("local/write"),
            read: curve("local/read"),
            call: number("call"),
            mark: number("mark"),
            launch: number("launch"),
            duplex: number("duplex"),
            staging: number("staging"),
        };
        let (sample, random) = crate::lab::built_in();
        let totals: Vec<u64> = from_value(answers["totals"].clone()).unwrap();
        assert_eq!(totals.len(), 1 + random.len());
        for (program, total) in [sample].iter().chain(&random).zip(totals) {
            let own = timings.predict(program).end_ns();
            assert!(own.abs_diff(total) <= 1, "{own} against {total}");
        }
    }
}
