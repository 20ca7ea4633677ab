//! Writes a process's events as Chrome's trace format, with the names that `torch.profiler` uses.

use crate::process::Process;
use crate::samples::Stretch;
use flate2::Compression;
use flate2::read::GzDecoder;
use flate2::write::GzEncoder;
use inflight_attach::{Place, Places, demangled, shown};
use inflight_diagnose::{Sampled, Stacks, Windows};
use inflight_report::render::grouped;
use inflight_wire::events::{BETWEEN_LINES, Host, HostKind, WorkKind};
use inflight_wire::{CallKind, Frame, Framework};
use serde::Serialize;
use serde_json::json;
use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::io::{self, BufWriter, Read, Write};
use std::rc::Rc;

const OPENING: &str = "{\"traceEvents\":[";
const LONGEST_KERNEL_NAME: usize = 200;
/// The agent numbers threads from 1.
const STEPS_THREAD: u32 = 0;
/// Samples do not nest with calls, so each thread has two more lanes, from these numbers.
const SAMPLES_THREADS: [u32; 2] = [1 << 20, 2 << 20];

#[derive(Serialize)]
struct Event<'a> {
    ph: &'static str,
    cat: &'static str,
    name: &'a str,
    pid: u32,
    tid: u32,
    ts: f64,
    dur: f64,
    args: Arguments<'a>,
}

#[derive(Default, Serialize)]
struct Arguments<'a> {
    #[serde(skip_serializing_if = "Option::is_none")]
    correlation: Option<u32>,
    #[serde(skip_serializing_if = "Option::is_none")]
    bytes: Option<u64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    line: Option<&'a str>,
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    nvtx: bool,
    #[serde(skip_serializing_if = "Option::is_none")]
    stack: Option<u32>,
    #[serde(skip_serializing_if = "Option::is_none")]
    module: Option<usize>,
    #[serde(skip_serializing_if = "Option::is_none")]
    constant: Option<usize>,
    #[serde(skip_serializing_if = "Option::is_none")]
    sampled: Option<Sampled>,
}

/// Only the user's innermost line has its source.
fn add_stack(all: &mut Stacks, stack: &[Place], places: &mut Places) -> Option<u32> {
    let own = stack.iter().position(|place| !place.is_library).unwrap_or(0);
    stack.iter().enumerate().rev().fold(None, |caller, (at, place)| {
        // A generic function's name goes on with all its types.
        let name = place
            .function
            .split_once('<')
            .filter(|(name, _)| !name.is_empty() && !name.ends_with(':'));
        let frame = inflight_diagnose::Frame {
            file: shown(&place.file),
            line: place.line,
            function: name.map_or(&*place.function, |(name, _)| name).into(),
            source: (at == own).then(|| places.source(place)).flatten(),
            is_library: place.is_library,
            is_first_line: false,
        };
        all.add(caller, frame)
    })
}

fn category_and_name(kind: WorkKind) -> (&'static str, Option<&'static str>) {
    let copy = |name| ("gpu_memcpy", Some(name));
    match kind {
        WorkKind::Kernel => ("kernel", None),
        WorkKind::Memset => ("gpu_memset", Some("Memset")),
        WorkKind::PageableUpload => copy("Memcpy HtoD (Pageable -> Device)"),
        WorkKind::PinnedUpload => copy("Memcpy HtoD (Pinned -> Device)"),
        WorkKind::PageableDownload => copy("Memcpy DtoH (Device -> Pageable)"),
        WorkKind::PinnedDownload => copy("Memcpy DtoH (Device -> Pinned)"),
        WorkKind::OtherCopy => copy("Memcpy DtoD (Device -> Device)"),
    }
}

impl Process {
    /// Compressed with gzip. Its steps are marked, for Perfetto, where the diagnosis finds them.
    pub fn write(&self, file: impl Write, command: &str) -> io::Result<()> {
        // In memory, so that a full disk cannot lose the run.
        let mut unmarked =
            BufWriter::new(GzEncoder::new(Vec::new(), Compression::fast()));
        let (framework, stacks) = self.write_events(&mut unmarked)?;
        let (unmarked, mut events) =
            (unmarked.into_inner()?.finish()?, Windows::default());
        events.read(&mut &unmarked[..]).map_err(io::Error::other)?;
        let steps = events.find_steps();

        let mut out = BufWriter::new(GzEncoder::new(file, Compression::fast()));
        let about = json!({
            "framework": framework.id(),
            "command": command,
            "start_up_us": steps.start_up_us,
            "after_us": steps.after_us,
            "dropped": self.dropped,
            "is_full": self.is_full,
            "sample_period_us": self.sample_period() as f64 / 1e3,
            "why_unsampled": self.why_unsampled(),
            "workers": self.sampled.workers,
            "cores": std::thread::available_parallelism().map_or(0, usize::from),
            "run": self.run,
            "stacks": stacks,
        });
        let gpus = Vec::from_iter(
            self.gpus.iter().map(|(id, name)| json!({"id": id, "name": name})),
        );
        write!(
            out,
            "{{\"inflight\":{about},\"deviceProperties\":{},\"traceEvents\":[",
            json!(gpus)
        )?;
        for (number, step) in steps.all.iter().enumerate() {
            let [ts, dur] =
                [step.start.max(0.0), step.len()].map(|us| (us * 1e3).round() / 1e3);
            let (name, args) =
                (&format!("ProfilerStep#{number}"), Arguments::default());
            let event = Event {
                ph: "X",
                cat: "user_annotation",
                name,
                pid: self.id,
                tid: STEPS_THREAD,
                ts,
                dur,
                args,
            };
            write!(out, "\n{},", serde_json::to_string(&event)?)?;
        }
        let mut unmarked = GzDecoder::new(&unmarked[..]);
        unmarked.read_exact(&mut [0; OPENING.len()])?;
        io::copy(&mut unmarked, &mut out)?;
        out.into_inner()?.finish().map(drop)
    }

    pub(crate) fn origin(&self) -> u64 {
        let firsts = [
            self.host.first().map(|host| host.start),
            self.work.first().map(|work| work.start),
        ];
        firsts.into_iter().flatten().min().unwrap_or(0)
    }

    /// The calls that launch nothing, by their stacks. Each is its start in the trace, in nanoseconds.
    pub fn other_calls(&self) -> Vec<(&[Frame], Vec<u64>)> {
        let others = self
            .host
            .iter()
            .filter(|host| self.call_kind(host).is_some_and(|kind| !kind.launches()));
        let starts = |all: Vec<&Host>| {
            Vec::from_iter(
                all.iter().map(|host| host.start.saturating_sub(self.origin())),
            )
        };
        let by_stack = grouped(others, |host| host.stack).into_iter();
        by_stack
            .filter_map(|(stack, all)| {
                Some((&self.stacks.get(&stack)?[..], starts(all)))
            })
            .collect()
    }

    pub fn work_count(&self) -> usize {
        self.work.len()
    }

    fn write_events(&self, mut out: impl Write) -> io::Result<(Framework, Stacks)> {
        let (mut places, mut stacks, mut is_rust, mut known) =
            (Places::default(), Stacks::default(), false, HashMap::new());
        // Its number in the trace, its line, and its innermost function.
        let mut stack_of = |key, frames: &[Frame]| -> Option<(u32, Rc<str>, Rc<str>)> {
            let new = || {
                let stack = places.of(frames);
                is_rust |= stack.iter().any(Place::is_rust);
                let number = add_stack(&mut stacks, &stack, &mut places)?;
                Some((
                    number,
                    stacks.line(number)?.into(),
                    (*stacks.frames(number).next()?.function).into(),
                ))
            };
            known.entry(key).or_insert_with(new).clone()
        };
        let stretches = self.stretches();
        let lane = |about: &Sampled| {
            SAMPLES_THREADS[usize::from(about.is_native)] + about.thread
        };
        let origin = self.origin();
        let us = |ns: u64| ns as f64 / 1e3;
        out.write_all(OPENING.as_bytes())?;
        let mut lanes = vec![
            ("process_name", self.id, 0, "Host".into()),
            ("thread_name", self.id, STEPS_THREAD, "Steps".to_owned()),
        ];
        for (device, stream) in
            BTreeSet::from_iter(self.work.iter().map(|work| (work.device, work.stream)))
        {
            lanes.push(("process_name", device, 0, format!("GPU {device}")));
            lanes.push(("thread_name", device, stream, format!("stream {stream}")));
        }
        for (tid, name) in BTreeMap::from_iter(
            stretches.iter().map(|one| (lane(&one.about), one.about)),
        ) {
            let name = match name {
                Sampled { is_worker: true, .. } => {
                    "Samples of a loader's worker".into()
                }
                Sampled { is_native, thread, .. } => format!(
                    "{} of thread {thread}",
                    if is_native { "Libraries" } else { "Samples" }
                ),
            };
            lanes.push(("thread_name", self.id, tid, name));
        }
        let lanes = lanes.into_iter().map(|(what, pid, tid, name)| json!({"ph": "M", "name": what, "pid": pid, "tid": tid, "args": {"name": name}}).to_string());
        write!(out, "\n{}", Vec::from_iter(lanes).join(",\n"))?;

        let mut add = |cat,
                       name: &str,
                       [pid, tid]: [u32; 2],
                       [start, end]: [u64; 2],
                       args: Arguments| {
            let (ts, dur) =
                (us(start.saturating_sub(origin)), us(end.saturating_sub(start)));
            out.write_all(b",\n")?;
            io::Result::Ok(serde_json::to_writer(
                &mut out,
                &Event { ph: "X", cat, name, pid, tid, ts, dur, args },
            )?)
        };
        let (mut last_line, mut numbers) = (0, HashMap::new());
        let mut numbered = |id: u64| {
            let next = numbers.len() + 1;
            *numbers.entry(id).or_insert(next)
        };
        for host in &self.host {
            let (name, is_call) = (self.name(host.name), host.kind == HostKind::Call);
            let category = match host.kind {
                HostKind::Call => "cuda_driver",
                HostKind::Operator => "cpu_op",
                HostKind::Annotation | HostKind::Nvtx => "user_annotation",
            };
            let is_due = self.call_kind(host) != Some(CallKind::Launch)
                || host.start >= last_line + BETWEEN_LINES;
            let stack = self
                .stacks
                .get(&host.stack)
                .filter(|_| is_due)
                .and_then(|frames| stack_of((0, host.stack), frames));
            if stack.is_some() && is_call {
                last_line = host.start;
            }
            let arguments = Arguments {
                correlation: is_call.then_some(host.correlation),
                line: stack.as_ref().map(|(_, line, _)| &**line),
                stack: stack.as_ref().map(|(number, ..)| *number),
                module: (host.module != 0).then(|| numbered(host.module)),
                constant: (self.is_constant.get(&host.source) == Some(&true))
                    .then(|| numbered(host.source)),
                nvtx: host.kind == HostKind::Nvtx,
                ..Arguments::default()
            };
            add(
                category,
                name,
                [self.id, host.thread],
                [host.start, host.end],
                arguments,
            )?;
        }
        for Stretch { time, frames, key, about } in &stretches {
            // Under Python, the library is enough, and its symbols take long to read.
            let found = match frames.first() {
                Some(Frame::Native { file, .. }) if about.is_native => {
                    Some((None, file.rsplit('/').next().unwrap_or_default().into()))
                }
                _ => stack_of(*key, frames)
                    .map(|(number, _, function)| (Some(number), function)),
            };
            if let Some((stack, name)) = found {
                add(
                    "sample",
                    &name,
                    [self.id, lane(about)],
                    *time,
                    Arguments { stack, sampled: Some(*about), ..Arguments::default() },
                )?;
            }
        }
        let mut kernels = HashMap::new();
        for work in &self.work {
            let (category, name) = category_and_name(work.kind);
            let kernel = || {
                demangled(self.name(work.name))
                    .chars()
                    .take(LONGEST_KERNEL_NAME)
                    .collect::<String>()
            };
            let arguments = Arguments {
                correlation: Some(work.correlation),
                bytes: name.and(Some(work.bytes)),
                ..Arguments::default()
            };
            let name =
                name.unwrap_or_else(|| kernels.entry(work.name).or_insert_with(kernel));
            add(
                category,
                name,
                [work.device, work.stream],
                [work.start, work.end],
                arguments,
            )?;
        }
        out.write_all(b"\n]}\n")?;
        out.flush().map(|()| (self.framework(is_rust), stacks))
    }
}
