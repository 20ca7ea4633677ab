//! Writes a process's events as Chrome's trace format, with the names that `torch.profiler` uses.

use crate::process::Process;
use flate2::Compression;
use flate2::read::GzDecoder;
use flate2::write::GzEncoder;
use inflight_attach::{Place, Places, demangled};
use inflight_diagnose::Windows;
use inflight_report::render::grouped;
use inflight_wire::events::{Host, HostKind, WorkKind};
use inflight_wire::{CallKind, Frame, Framework};
use serde::Serialize;
use serde_json::json;
use std::collections::{BTreeSet, HashMap};
use std::io::{self, BufWriter, Read, Write};

const OPENING: &str = "{\"traceEvents\":[";
const MOST_CALLERS: usize = 3;
const LONGEST_KERNEL_NAME: usize = 200;
/// In nanoseconds. A launch that comes sooner after the last line is given none, to keep the file small.
const BETWEEN_LINES: u64 = 100_000;
/// The agent numbers threads from 1.
const STEPS_THREAD: u32 = 0;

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
}

/// As "train.py:12 in step (`loss.item()`), called from train.py:30 in main".
fn line(stack: &[Place], places: &mut Places) -> Option<String> {
    let brief = |place: &Place| {
        // A generic function's name goes on with all its types.
        let name = place
            .function
            .split_once('<')
            .filter(|(name, _)| !name.is_empty() && !name.ends_with(':'));
        Place {
            function: name.map_or(&*place.function, |(name, _)| name).into(),
            ..place.clone()
        }
    };
    let place = Place::own(stack)?;
    let source =
        places.source(&place).map_or(String::new(), |source| format!(" (`{source}`)"));
    let callers =
        stack.iter().filter(|other| !other.is_library && other.line.is_some());
    let callers =
        callers.skip_while(|other| other.line == place.line).take(MOST_CALLERS);
    let caller = String::from_iter(callers.enumerate().map(|(index, caller)| {
        format!(", {}from {}", if index == 0 { "called " } else { "" }, brief(caller))
    }));
    Some(format!("{}{source}{caller}", brief(&place)))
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
        let framework = self.write_events(&mut unmarked)?.id();
        let (unmarked, mut events) =
            (unmarked.into_inner()?.finish()?, Windows::default());
        events.read(&mut &unmarked[..]).map_err(io::Error::other)?;
        let steps = events.find_steps();

        let mut out = BufWriter::new(GzEncoder::new(file, Compression::fast()));
        let about = json!({"framework": framework, "command": command, "start_up_us": steps.start_up_us, "after_us": steps.after_us, "dropped": self.dropped, "is_full": self.is_full});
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

    fn origin(&self) -> u64 {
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

    fn write_events(&self, mut out: impl Write) -> io::Result<Framework> {
        let (mut places, mut is_rust) = (Places::default(), false);
        let lines: HashMap<u64, String> =
            HashMap::from_iter(self.stacks.iter().filter_map(|(id, frames)| {
                let stack = places.of(frames);
                is_rust |= stack.iter().any(Place::is_rust);
                Some((*id, line(&stack, &mut places)?))
            }));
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
        let mut last_line = 0;
        for host in &self.host {
            let (name, is_call) = (self.name(host.name), host.kind == HostKind::Call);
            let category = match host.kind {
                HostKind::Call => "cuda_driver",
                HostKind::Operator => "cpu_op",
                HostKind::Annotation | HostKind::Nvtx => "user_annotation",
            };
            let is_due = self.call_kind(host) != Some(CallKind::Launch)
                || host.start >= last_line + BETWEEN_LINES;
            let line = lines.get(&host.stack).filter(|_| is_due).map(String::as_str);
            if line.is_some() && is_call {
                last_line = host.start;
            }
            let arguments = Arguments {
                correlation: is_call.then_some(host.correlation),
                line,
                bytes: None,
                nvtx: host.kind == HostKind::Nvtx,
            };
            add(
                category,
                name,
                [self.id, host.thread],
                [host.start, host.end],
                arguments,
            )?;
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
        out.flush().map(|()| self.framework(is_rust))
    }
}
