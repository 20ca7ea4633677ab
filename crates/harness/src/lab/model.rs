//! The timing model's prediction for a program, as a timeline.

use super::program::{Kind, Op, Program};
use inflight_report::recording::{HOST_LANE, Span, Timeline};
use inflight_timing::{self as model, Memory};

pub struct Timings(pub(super) model::Timings);

fn modelled(program: &Program) -> model::Program {
    let size = |buffer: usize| program.buffers[buffer].bytes as f64;
    let memory = |buffer: usize| match program.buffers[buffer].kind {
        Kind::Pageable => Memory::Pageable,
        Kind::Pinned => Memory::Pinned,
        Kind::Device => Memory::Device,
    };
    let ops = program.steps.iter().map(|step| match step.op {
        Op::Write { buffer } => model::Op::Write { bytes: size(buffer) },
        Op::Read { buffer } => model::Op::Read { bytes: size(buffer) },
        Op::Free { .. } => model::Op::Cpu { ns: 0.0 },
        Op::Cpu { ns } => model::Op::Cpu { ns: ns as f64 },
        Op::Copy { to, from, stream } => model::Op::Copy {
            bytes: size(to),
            to: memory(to),
            from: memory(from),
            stream,
        },
        Op::Kernel { ns, stream, .. } => model::Op::Kernel { ns: ns as f64, stream },
        Op::Record { event, stream } => model::Op::Record { event, stream },
        Op::Wait { event, stream } => model::Op::Wait { event, stream },
        Op::SyncEvent { event } => model::Op::SyncEvent { event },
        Op::SyncStream { stream } => model::Op::SyncStream { stream },
        Op::SyncAll => model::Op::SyncAll,
    });
    model::Program {
        blocking: program.streams.iter().map(|stream| stream.blocking).collect(),
        events: program.events,
        footprint: (0..program.buffers.len())
            .filter(|&one| memory(one) != Memory::Device)
            .map(size)
            .sum(),
        ops: ops.collect(),
    }
}

impl Timings {
    pub fn predict(&self, program: &Program) -> Timeline {
        let times = self.0.predict(&modelled(program));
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
            spans.push(span(HOST_LANE.into(), call.start, back.end));
            spans.extend(
                step.op
                    .works_on()
                    .map(|stream| span(program.lane(stream), work.start, work.end)),
            );
        }
        let streams =
            program.working_streams().into_iter().map(|stream| program.lane(stream));
        let lanes = [HOST_LANE.into()].into_iter().chain(streams).collect();
        Timeline { name: String::new(), label: String::new(), lanes, spans }
    }
}
