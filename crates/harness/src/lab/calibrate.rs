//! Measures the model's few numbers, each with steps that do one thing.

use super::model::Timings;
use super::program::{Buffer, Kind, Op, Program, Queue, Step};
use super::rig::{LabKernel, Rig};
use crate::gpu::{Gpu, Result};
use crate::measure::{Need, Run};
use inflight_report::recording::Role::{self, Host, Kernel, Pageable, Pinned, Pinning};
use inflight_report::recording::{FigureKind, Series, Unit};
use inflight_timing::Curve;
use std::ops::Range;
use std::time::Instant;

const SIZES: [usize; 7] =
    [64, 16 << 10, 256 << 10, 1 << 20, 2 << 20, 4 << 20, 16 << 20];

// The buffers of every probe.
const PAGEABLE: usize = 0;
const PINNED: usize = 1;
const LANDING: usize = 2;
const DEVICE: usize = 3;
const OTHER: usize = 4;

/// Calls in a row, where one is too quick to time.
const REPEATS: usize = 20;
/// In each pass. Like the programs that the model is for, a probe is timed straight after
/// runs of itself.
const WARM_UPS: usize = 2;
const SAMPLES: usize = 3;

/// A series' name, label and colour, and the steps that it times.
type Probe = (&'static str, &'static str, Role, Vec<Op>);

fn copy(to: usize, from: usize) -> Op {
    Op::Copy { to, from, stream: 1 }
}

fn kernel(ns: u64) -> Op {
    Op::Kernel { ns, reads: Vec::new(), writes: Vec::new(), stream: 1 }
}

fn probes_by_size() -> Vec<Probe> {
    vec![
        ("upload/pageable", "Pageable", Pageable, vec![copy(DEVICE, PAGEABLE)]),
        ("upload/pinned", "Pinned", Pinned, vec![copy(DEVICE, PINNED)]),
        ("download/pageable", "Pageable", Pageable, vec![copy(PAGEABLE, DEVICE)]),
        ("download/pinned", "Pinned", Pinned, vec![copy(PINNED, DEVICE)]),
        ("local/write", "write", Host, vec![Op::Write { buffer: PINNED }]),
        ("local/read", "read", Pinning, vec![Op::Read { buffer: PINNED }]),
        ("local/device", "Device to device", Kernel, vec![copy(OTHER, DEVICE)]),
    ]
}

fn other_probes() -> Vec<Probe> {
    let (up, back) =
        (copy(DEVICE, PINNED), Op::Copy { to: LANDING, from: OTHER, stream: 2 });
    let record = Op::Record { event: 0, stream: 1 };
    vec![
        ("fixed/launch", "One empty kernel", Kernel, vec![kernel(0)]),
        ("fixed/calls", "Twenty of them", Kernel, vec![kernel(0); REPEATS]),
        ("fixed/marks", "Twenty records", Host, vec![record; REPEATS]),
        ("fixed/one_way", "The largest upload", Pinned, vec![up.clone()]),
        ("fixed/both_ways", "With a download beside it", Pinned, vec![up, back]),
    ]
}

fn program(bytes: usize, ops: impl IntoIterator<Item = Op>) -> Program {
    let kinds =
        [Kind::Pageable, Kind::Pinned, Kind::Pinned, Kind::Device, Kind::Device];
    Program {
        buffers: kinds.map(|kind| Buffer { kind, bytes }).into(),
        streams: vec![Queue { name: String::new(), blocking: false }; 3],
        events: 1,
        steps: ops
            .into_iter()
            .map(|op| Step { line: 0, text: String::new(), op })
            .collect(),
    }
}

/// A shared host can be slow for seconds on end, so its samples are taken in passes, which
/// the caller spreads among whatever the model is to predict.
pub struct Calibration<'a> {
    gpu: &'a Gpu,
    kernel: &'a LabKernel,
    largest: usize,
    series: Vec<Series>,
}

impl<'a> Calibration<'a> {
    pub fn new(run: &mut Run, gpu: &'a Gpu, kernel: &'a LabKernel) -> Result<Self> {
        let wanted = run.pick(32 << 20, 4 << 20);
        let largest = run.fit("largest_bytes", wanted, Need::each(1).everywhere(2))?;
        Ok(Self { gpu, kernel, largest, series: Vec::new() })
    }

    pub fn pass(&mut self) -> Result {
        let largest = self.largest;
        for bytes in SIZES.into_iter().filter(|&bytes| bytes < largest).chain([largest])
        {
            self.sample(bytes, probes_by_size(), true)?;
        }
        self.sample(largest, other_probes(), false)
    }

    fn sample(&mut self, bytes: usize, probes: Vec<Probe>, by_size: bool) -> Result {
        let all = program(bytes, probes.iter().flat_map(|(.., ops)| ops.clone()));
        let (mut rig, mut steps) =
            (Rig::new(self.gpu, self.kernel, &all)?, Range::default());
        for (name, label, role, ops) in probes {
            steps = steps.end..steps.end + ops.len();
            let name = if by_size { format!("{name}/{bytes}") } else { name.into() };
            let known = self.series.iter().position(|series| series.name == name);
            let series = match known {
                Some(index) => &mut self.series[index],
                None => self.series.push_mut(Series::new(name, label, role)),
            };
            series.bytes = by_size.then_some(bytes as u64);
            for round in 0..WARM_UPS + SAMPLES {
                let start = Instant::now();
                rig.issue_each(steps.clone())?;
                let returned = start.elapsed();
                self.gpu.context.synchronize()?;
                if round >= WARM_UPS {
                    series.samples_ns.push(start.elapsed().as_nanos() as u64);
                    series.returned_ns.push(returned.as_nanos() as u64);
                }
            }
        }
        Ok(())
    }

    /// Puts the samples, and the numbers that follow from them, in the recording.
    pub fn finish(self, run: &mut Run) -> Result<Timings> {
        let named = |prefix: &'static str| {
            self.series.iter().filter(move |series| series.name.starts_with(prefix))
        };
        let point =
            |series: &Series| (series.bytes.unwrap_or(0) as f64, series.median());
        let curve = |prefix| Curve(named(prefix).map(point).collect());
        let median = |name| named(name).map(Series::median).sum::<f64>();
        let each = |name| {
            named(name).filter_map(Series::returned).sum::<f64>() / REPEATS as f64
        };
        let timings = Timings(inflight_timing::Timings {
            pinned: ["upload/pinned", "download/pinned"].map(curve),
            pageable: ["upload/pageable", "download/pageable"].map(curve),
            on_device: curve("local/device"),
            write: curve("local/write"),
            read: curve("local/read"),
            call: each("fixed/calls"),
            mark: each("fixed/marks"),
            launch: median("fixed/launch"),
            duplex: (median("fixed/both_ways") / median("fixed/one_way")).max(1.0),
            staging: self.staging()? as f64,
        });

        for (id, title, kind) in [
            ("upload", "The model's uploads", FigureKind::TimeBySize),
            ("download", "The model's downloads", FigureKind::TimeBySize),
            ("local", "The model's work within one memory", FigureKind::TimeBySize),
            ("fixed", "The model's other probes", FigureKind::Times),
        ] {
            run.figure(id, title, kind);
        }
        for (name, label, value, unit) in [
            ("call", "Host's time to queue work", timings.0.call, Unit::Nanoseconds),
            ("mark", "Host's time for an event", timings.0.mark, Unit::Nanoseconds),
            (
                "launch",
                "An empty kernel, to its end",
                timings.0.launch,
                Unit::Nanoseconds,
            ),
            (
                "duplex",
                "Slowdown with both directions busy",
                timings.0.duplex,
                Unit::Ratio,
            ),
            (
                "staging",
                "Largest pageable upload that returns",
                timings.0.staging,
                Unit::Bytes,
            ),
        ] {
            run.value(name, label, Host, value, unit);
        }
        self.series.into_iter().for_each(|series| run.series(series));
        Ok(timings)
    }

    /// The largest power of two that a pageable upload can be, and return behind a stall.
    fn staging(&self) -> Result<usize> {
        let mut returned = 0;
        for bytes in (16..=self.largest.ilog2()).map(|power| 1 << power) {
            let upload = program(bytes, [kernel(20_000_000), copy(DEVICE, PAGEABLE)]);
            let mut rig = Rig::new(self.gpu, self.kernel, &upload)?;
            rig.run()?;
            rig.issue_each(0..1)?;
            let stall_ended = rig.stream(1).record_event(None)?;
            rig.issue_each(1..2)?;
            if stall_ended.try_is_complete()? {
                break;
            }
            returned = bytes;
        }
        Ok(returned)
    }
}
