//! What each of the profiler's events is, in its old and new spellings, and in ROCm's.

use super::samples::{self, Function};
use super::steps::{self, Steps};
use super::trace::*;
use inflight_wire::events::COLLECTOR;
use inflight_wire::{CallKind, Place};
use serde::Deserialize;
use serde_json::Value;
use std::borrow::Cow;
use std::collections::{HashMap, HashSet};

const LONGEST_NAME: usize = 160;
/// A shorter function of a library's can name no pause, and is not kept.
const LONG: f64 = 500.0;
/// Nor can one of the user's that is shorter than this hold much of a stack.
const BRIEF: f64 = 100.0;
const SLOW_POOL: f64 = 50.0;
const MOST_KERNELS: usize = 10_000;
const STARTING: [&str; 4] = [
    "_dynamo/convert_frame.py",
    "_inductor/compile_fx.py",
    "triton/compiler/",
    "): _find_and_load",
];
/// Three centuries. Sums of such times are still finite, and exact enough.
const LATEST: f64 = 1e16;

/// Versions differ over which of these are numbers and which are text.
#[derive(Default, Deserialize)]
#[serde(default, expecting = "an event of torch.profiler")]
pub struct Event<'a> {
    #[serde(borrow)]
    ph: Cow<'a, str>,
    #[serde(borrow)]
    cat: Cow<'a, str>,
    #[serde(borrow)]
    name: Cow<'a, str>,
    pid: Value,
    tid: Value,
    ts: Value,
    dur: Value,
    /// Boxed, since an event is moved several times on its way here.
    args: Option<Box<Arguments>>,
}

#[derive(Default, Deserialize)]
#[serde(default, expecting = "an event's arguments")]
struct Arguments {
    device: Value,
    stream: Value,
    correlation: Value,
    bytes: Value,
    /// ROCm gives a copy's size on its call, under either name.
    size: Value,
    /// PyTorch's newer backend calls every copy "Memcpy", and gives the rest in these.
    #[serde(rename = "copy kind")]
    direction: Value,
    #[serde(rename = "src kind")]
    source: Value,
    #[serde(rename = "dst kind")]
    target: Value,
    /// Only the agent records these.
    line: Value,
    nvtx: Value,
    stack: Value,
    module: Value,
    constant: Value,
    sampled: Value,
}

#[derive(Default)]
pub struct Collector {
    pub trace: Trace,
    names: HashMap<String, u32>,
    threads: HashMap<[Value; 2], u32>,
    last_thread: Option<([Value; 2], u32)>,
    /// Times are kept from here, where an `f64` has digits to spare.
    pub origin: Option<f64>,
    /// By correlation.
    sizes_of_calls: HashMap<u64, u64>,
    /// Each kernel's number, and the correlation of its first launch, by its name.
    kernels: HashMap<String, (u32, u64)>,
    /// From the first event to the last, of each file so far and of the one being read.
    windows: Vec<Interval>,
    window: Option<Interval>,
    functions: Vec<Function>,
}

/// Some tools write every number with a point, or as text.
pub fn whole_number(value: &Value) -> Option<u64> {
    value.as_u64().or_else(|| Some(number(value)? as u64))
}

fn index(value: &Value) -> Option<u32> {
    whole_number(value)?.try_into().ok()
}

/// A frame's file, without the folders that say whose machine it is.
fn without_folders(frame: &str) -> &str {
    let Some((file, _)) = frame.split_once("): ").filter(|_| frame.starts_with('/'))
    else {
        return frame;
    };
    let installed = file.rfind("-packages/").map(|at| at + "-packages".len());
    &frame[installed.or(file.rfind('/')).map_or(0, |slash| slash + 1)..]
}

fn number(value: &Value) -> Option<f64> {
    let text = || value.as_str()?.trim_start_matches("stream ").parse().ok();
    value.as_f64().or_else(text).filter(|number| (0.0..LATEST).contains(number))
}

impl Collector {
    pub fn add(&mut self, event: &mut Event) {
        if let (Some(start), Some(len), "X") =
            (number(&event.ts), number(&event.dur), &*event.ph)
        {
            let start = start - *self.origin.get_or_insert(start);
            self.keep(event, Interval { start, end: start + len });
        }
    }

    pub fn end_window(&mut self) {
        self.windows.extend(self.window.take());
    }

    fn widen_window(&mut self, time: Interval) {
        let window = self.window.get_or_insert(time);
        *window = Interval {
            start: window.start.min(time.start),
            end: window.end.max(time.end),
        };
    }

    /// Among several windows, one that marks no steps is itself a step.
    fn join_windows(&mut self) {
        let windows = std::mem::take(&mut self.windows);
        let origin = self.origin.unwrap_or(0.0);
        self.trace.source.time =
            windows.first().zip(windows.last()).map(|(first, last)| Interval {
                start: first.start + origin,
                end: last.end + origin,
            });
        self.trace.gaps.extend(
            windows
                .windows(2)
                .map(|pair| Interval { start: pair[0].end, end: pair[1].start }),
        );
        self.trace.start = windows.first().map_or(0.0, |first| first.start);
        if windows.len() > 1 && !self.trace.marks_steps() {
            self.mark(windows);
        }
    }

    fn mark(&mut self, steps: Vec<Interval>) {
        let (name, thread) = (self.number("ProfilerStep#"), self.threads.len() as u32);
        let mark =
            |time| Scope { time, thread, name, activity: Activity::Step, call: None };
        self.trace.scopes.extend(steps.into_iter().map(mark));
    }

    fn keep(&mut self, event: &mut Event, time: Interval) {
        let arguments = event.args.take().unwrap_or_default();
        // Each window may count from the start again.
        let correlation = whole_number(&arguments.correlation)
            .map(|id| id.wrapping_add((self.windows.len() as u64) << 48));
        if event.cat.bytes().any(|byte| byte.is_ascii_uppercase()) {
            event.cat.to_mut().make_ascii_lowercase();
        }
        if let Some(kind) = kind_of(event, &arguments) {
            let either =
                |first, second| number(first).or(number(second)).unwrap_or(0.0) as u32;
            let is_collective = kind == Kind::Kernel && is_collective(&event.name);
            let kernel = correlation
                .filter(|_| kind == Kind::Kernel)
                .map_or(0, |id| self.kernel(&event.name, id));
            self.widen_window(time);
            return self.trace.work.push(Work {
                time,
                device: either(&arguments.device, &event.pid),
                stream: either(&arguments.stream, &event.tid),
                correlation,
                kind,
                bytes: number(&arguments.bytes).map(|bytes| bytes as u64),
                kernel,
                is_collective,
            });
        }
        if event.cat == "sample" {
            return self.keep_sample(event, &arguments, time);
        }
        let is_call = matches!(&*event.cat, "runtime" | "cuda_runtime" | "cuda_driver");
        let tally = match &*event.cat {
            _ if is_call => 2,
            "python_function" => 1,
            "operator" | "cpu_op" | "user_annotation" => 0,
            _ => return,
        };
        self.widen_window(time);
        let call = is_call.then(|| CallKind::of(&event.name)).flatten();
        let activity = match is_call {
            true => call.and_then(|kind| activity_of_call(kind, time.len())),
            false => activity_of(event, time.len()),
        };
        let size =
            number(&arguments.bytes).or(number(&arguments.size)).filter(|_| is_call);
        self.sizes_of_calls.extend(correlation.zip(size.map(|bytes| bytes as u64)));
        let thread = self.thread([&event.pid, &event.tid]);
        self.trace.events.entry(thread).or_default()[tally] += 1;
        if event.cat == "user_annotation"
            && (arguments.nvtx == true || steps::is_named_as_one(&event.name))
        {
            let name = self
                .number(&event.name[..event.name.floor_char_boundary(LONGEST_NAME)]);
            self.trace.ranges.push(Scope {
                time,
                thread,
                name,
                activity: Activity::Other,
                call: None,
            });
        }
        if event.cat == "user_annotation" && event.name.starts_with("Optimizer.step#") {
            let key = format!("{} {}", event.name, arguments.line);
            self.trace.optimizer_steps.entry(key).or_default().push(time.end);
        }
        if activity.is_none()
            && !call.is_some_and(|kind| kind.queues_work() || kind.is_wait())
        {
            return;
        }
        let name = without_folders(&event.name);
        let name = self.number(
            &name[name.ceil_char_boundary(name.len().saturating_sub(LONGEST_NAME))..],
        );
        if let Value::String(line) = &arguments.line {
            let name = self.number(&line[..line.floor_char_boundary(4 * LONGEST_NAME)]);
            self.trace.lines.push(Line {
                time: time.start,
                name,
                stack: index(&arguments.stack),
            });
        }
        if event.cat == "python_function"
            && time.len() >= BRIEF
            && !event.name.starts_with("nn.Module: ")
        {
            self.functions.push(Function {
                time,
                thread,
                name,
                is_library: activity != Some(Activity::Python),
            });
        }
        match activity {
            Some(activity) => {
                self.trace.scopes.push(Scope { time, thread, name, activity, call })
            }
            None => self.trace.calls.extend(call.map(|kind| Call {
                time,
                thread,
                name,
                kind,
                correlation,
                module: index(&arguments.module).unwrap_or(0),
                constant: index(&arguments.constant).unwrap_or(0),
            })),
        }
    }

    fn thread(&mut self, id: [&Value; 2]) -> u32 {
        let id = id.map(|id| number(id).map_or_else(|| id.clone(), Value::from));
        // A thread's events come in runs.
        match &self.last_thread {
            Some((last, thread)) if *last == id => *thread,
            _ => {
                self.trace.source.process.get_or_insert_with(|| id[0].to_string());
                let count = self.threads.len() as u32;
                let thread = *self.threads.entry(id.clone()).or_insert(count);
                self.last_thread.insert((id, thread)).1
            }
        }
    }

    fn keep_sample(&mut self, event: &Event, arguments: &Arguments, time: Interval) {
        let Ok(about) = Sampled::deserialize(&arguments.sampled) else { return };
        if about.is_native {
            let name = self
                .number(&event.name[..event.name.floor_char_boundary(LONGEST_NAME)]);
            self.trace.samples.libraries.push((time.start, name));
        } else if let Some(stack) = index(&arguments.stack) {
            let thread = self.thread([&event.pid, &about.thread.into()]);
            self.trace.samples.add(thread, time, stack, about);
        }
    }

    /// Each line gets a stack, and each of a profiler's functions a sample.
    fn finish_stacks(&mut self) {
        let Trace { recorder, stacks, samples, lines, names, .. } = &mut self.trace;
        if let Some(recorder) = recorder {
            (*stacks, samples.period) = (
                std::mem::take(&mut recorder.stacks),
                recorder.sample_period_us.clamp(0.0, 1e6),
            );
        }
        let mut known = HashMap::new();
        for line in lines.iter_mut().filter(|line| line.stack.is_none()) {
            line.stack = *known
                .entry(line.name)
                .or_insert_with(|| stacks.add_line(&names[line.name as usize]));
        }
        samples.add_functions(std::mem::take(&mut self.functions), names, stacks);
        samples.libraries.sort_by(|a, b| a.0.total_cmp(&b.0));
    }

    fn kernel(&mut self, name: &str, correlation: u64) -> u32 {
        let count = self.kernels.len();
        match self.kernels.get_mut(name) {
            Some((number, first)) => {
                *first = correlation.min(*first);
                return *number;
            }
            None if count < MOST_KERNELS => {
                self.trace
                    .kernels
                    .push(name[..name.floor_char_boundary(2 * LONGEST_NAME)].into());
                _ = self.kernels.insert(name.into(), (count as u32, correlation))
            }
            None => {}
        }
        count as u32
    }

    fn number(&mut self, name: &str) -> u32 {
        self.names.get(name).copied().unwrap_or_else(|| {
            self.trace.names.push(name.into());
            *self.names.entry(name.into()).or_insert(self.trace.names.len() as u32 - 1)
        })
    }

    fn put_in_order(&mut self) {
        self.join_windows();
        let trace = &mut self.trace;
        for work in trace
            .work
            .iter_mut()
            .filter(|work| work.bytes.is_none() && work.kind != Kind::Kernel)
        {
            work.bytes =
                work.correlation.and_then(|id| self.sizes_of_calls.get(&id).copied());
        }
        trace.work.sort_by(|a, b| a.time.start.total_cmp(&b.time.start));
        trace.lines.sort_by(|a, b| a.time.total_cmp(&b.time));
        trace.calls.sort_by(|a, b| a.time.start.total_cmp(&b.time.start));
        trace.ranges.sort_by(|a, b| a.time.start.total_cmp(&b.time.start));
    }

    /// On the file's own clock, and whatever it marks.
    pub fn find_steps(mut self) -> Steps {
        self.put_in_order();
        let (mut steps, origin) =
            (steps::find(&self.trace), self.origin.unwrap_or(0.0));
        for step in &mut steps.all {
            *step = Interval { start: step.start + origin, end: step.end + origin };
        }
        steps
    }

    pub fn finish(mut self) -> Trace {
        self.put_in_order();
        self.finish_stacks();
        if !self.trace.marks_steps() {
            let Steps { all, start_up_us, after_us } = steps::find(&self.trace);
            if steps::are_whole(&self.trace, &all) {
                self.trace.left_out = Some([start_up_us, after_us]);
                self.mark(all);
            }
        }
        let mut trace = self.trace;
        add_loading(
            &mut trace,
            self.kernels.into_values().map(|(_, first)| first).collect(),
        );
        trace.calls.sort_by(|a, b| a.time.start.total_cmp(&b.time.start));
        trace.scopes.sort_by(|a, b| a.time.start.total_cmp(&b.time.start));
        trace
    }
}

/// A kernel is loaded within its first launch. If that call is long for a full queue instead, the kernel starts long after it.
fn add_loading(trace: &mut Trace, firsts: HashSet<u64>) {
    const LAUNCH: f64 = 5.0;
    let starts =
        trace.work.iter().filter_map(|work| Some((work.correlation?, work.time.start)));
    let starts: HashMap<u64, f64> =
        starts.filter(|(id, _)| firsts.contains(id)).collect();
    for Call { time, thread, name, kind, correlation, .. } in &mut trace.calls {
        let Some(&start) = correlation.and_then(|id| starts.get(&id)) else { continue };
        let loading = Interval { end: time.end.min(start) - LAUNCH, ..*time };
        if loading.len() >= 2.0 * LONG
            && start - time.end < LONG
            && *kind != CallKind::GraphLaunch
        {
            trace.scopes.push(Scope {
                time: loading,
                thread: *thread,
                name: *name,
                activity: Activity::Starting,
                call: None,
            });
            time.start = loading.end;
        }
    }
}

fn is_collective(kernel: &str) -> bool {
    ["nccl", "rccl", "msccl"]
        .iter()
        .any(|start| kernel.trim_start_matches("void ").starts_with(start))
}

fn kind_of(Event { cat, name, .. }: &Event, arguments: &Arguments) -> Option<Kind> {
    let texts = [&arguments.direction, &arguments.source, &arguments.target];
    let says = |words: [&str; 2]| {
        let mut texts = texts.iter().filter_map(|one| one.as_str()).chain([&**name]);
        texts.any(|text| words.iter().any(|word| text.contains(word)))
    };
    let memory = || match () {
        _ if says(["Pageable", "pageable"]) => Memory::Pageable,
        _ if says(["Pinned", "pinned"]) => Memory::Pinned,
        _ => Memory::Unknown,
    };
    Some(match cat.trim_start_matches("gpu_") {
        "kernel" => Kind::Kernel,
        "memset" => Kind::Fill,
        "memcpy" if says(["HtoD", "HostToDevice"]) => {
            Kind::Copy(Direction::Upload, memory())
        }
        "memcpy" if says(["DtoH", "DeviceToHost"]) => {
            Kind::Copy(Direction::Download, memory())
        }
        "memcpy" => Kind::Copy(Direction::Other, Memory::Device),
        _ => return None,
    })
}

fn activity_of_call(kind: CallKind, length: f64) -> Option<Activity> {
    use CallKind::{Allocate, Free, LoadCode};
    match kind {
        // A pool's call is slow only when it goes to the system for memory.
        Allocate(Place::Pool) => (length >= SLOW_POOL).then_some(Activity::Allocating),
        Allocate(Place::Pinned) | Free(Place::Pinned) => Some(Activity::Pinning),
        Allocate(Place::Device) | Free(Place::Device) => Some(Activity::Allocating),
        LoadCode => Some(Activity::Starting),
        _ => None,
    }
}

fn activity_of(Event { cat, name, .. }: &Event, length: f64) -> Option<Activity> {
    let has = |words: &[&str]| words.iter().any(|word| name.contains(word));
    let is_long = length >= LONG;
    Some(match &**cat {
        "python_function" if is_long && has(&STARTING) => Activity::Starting,
        "python_function" if is_long && has(&["profiler/profiler.py"]) => {
            Activity::Profiling
        }
        _ if name == COLLECTOR => is_long.then_some(Activity::Collecting)?,
        "python_function" if !samples::is_library(name) => Activity::Python,
        // Annotations come again as `gpu_user_annotation`, once for each stream.
        _ if cat == "python_function" => is_long.then_some(Activity::Other)?,
        _ if name.starts_with("aten::") => {
            if name == "aten::pin_memory" {
                Activity::Pinning
            } else {
                Activity::Operator
            }
        }
        // The last two are vLLM's and SGLang's.
        _ if ["ProfilerStep#", "execute_", "step["]
            .iter()
            .any(|start| name.starts_with(start)) =>
        {
            Activity::Step
        }
        _ if name.starts_with("enumerate(DataLoader)#") => Activity::Loading,
        _ if is_long && has(&["(dynamo_timed)", "_compile.compile_inner"]) => {
            Activity::Starting
        }
        _ => is_long.then_some(Activity::Other)?,
    })
}
