//! What each of the profiler's events is, in its old and new spellings, and in ROCm's.

use super::trace::*;
use serde::Deserialize;
use serde_json::Value;
use std::collections::HashMap;

const LONGEST_NAME: usize = 160;
/// Three centuries. Sums of such times are still finite, and exact enough.
const LATEST: f64 = 1e16;

/// Versions differ over which of these are numbers and which are text.
#[derive(Default, Deserialize)]
#[serde(default, expecting = "an event of torch.profiler")]
pub struct Event {
    ph: String,
    cat: String,
    name: String,
    pid: Value,
    tid: Value,
    ts: Value,
    dur: Value,
    args: Option<Arguments>,
}

#[derive(Default, Deserialize)]
#[serde(default, expecting = "an event's arguments")]
struct Arguments {
    device: Value,
    stream: Value,
    correlation: Value,
    bytes: Value,
}

#[derive(Default)]
pub struct Collector {
    pub trace: Trace,
    count: usize,
    names: HashMap<String, u32>,
    threads: HashMap<[Value; 2], u32>,
    /// Times are kept from here, where an `f64` has digits to spare.
    origin: Option<f64>,
}

fn number(value: &Value) -> Option<f64> {
    let text = || value.as_str()?.trim_start_matches("stream ").parse().ok();
    value.as_f64().or_else(text).filter(|number| (0.0..LATEST).contains(number))
}

impl Collector {
    /// Returns how many events there have been.
    pub fn add(&mut self, event: Event) -> usize {
        if let (Some(start), Some(len), "X") =
            (number(&event.ts), number(&event.dur), &*event.ph)
        {
            let start = start - *self.origin.get_or_insert(start);
            self.keep(event, Interval { start, end: start + len });
        }
        self.count += 1;
        self.count
    }

    fn keep(&mut self, mut event: Event, time: Interval) {
        let arguments = event.args.take().unwrap_or_default();
        let correlation = arguments.correlation.as_u64();
        event.cat.make_ascii_lowercase();
        if let Some(kind) = kind_of(&event) {
            let either =
                |first, second| number(first).or(number(second)).unwrap_or(0.0) as u32;
            return self.trace.work.push(Work {
                time,
                device: either(&arguments.device, &event.pid),
                stream: either(&arguments.stream, &event.tid),
                correlation,
                kind,
                bytes: number(&arguments.bytes).map(|bytes| bytes as u64),
            });
        }
        let is_call = matches!(&*event.cat, "runtime" | "cuda_runtime" | "cuda_driver");
        let activity = activity_of(&event, is_call);
        if activity.is_none() && (!is_call || is_trivial(&event.name)) {
            return;
        }
        let id = [event.pid, event.tid].map(|id| number(&id).map_or(id, Value::from));
        let count = self.threads.len() as u32;
        let thread = *self.threads.entry(id).or_insert(count);
        // The end of a path says more than its start.
        let excess = event.name.len().saturating_sub(LONGEST_NAME);
        event.name.drain(..event.name.ceil_char_boundary(excess));
        let count = self.names.len() as u32;
        let name = *self.names.entry(event.name).or_insert(count);
        match activity {
            Some(activity) => {
                self.trace.scopes.push(Scope { time, thread, name, activity })
            }
            None => self.trace.calls.push(Call { time, thread, name, correlation }),
        }
    }

    pub fn finish(self) -> Trace {
        let mut trace = self.trace;
        trace.names = vec![String::new(); self.names.len()];
        self.names
            .into_iter()
            .for_each(|(name, index)| trace.names[index as usize] = name);
        trace.work.sort_by(|a, b| a.time.start.total_cmp(&b.time.start));
        trace.calls.sort_by(|a, b| a.time.start.total_cmp(&b.time.start));
        trace.scopes.sort_by(|a, b| a.time.start.total_cmp(&b.time.start));
        trace
    }
}

fn kind_of(Event { cat, name, .. }: &Event) -> Option<Kind> {
    let memory = || match () {
        _ if name.contains("Pageable") => Memory::Pageable,
        _ if name.contains("Pinned") => Memory::Pinned,
        _ => Memory::Unknown,
    };
    let says = |words: [&str; 2]| words.iter().any(|word| name.contains(word));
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

fn activity_of(Event { cat, name, .. }: &Event, is_call: bool) -> Option<Activity> {
    let pins = ["HostAlloc", "MallocHost", "HostMalloc", "HostRegister"];
    Some(match &**cat {
        _ if is_call => {
            pins.iter().any(|word| name.contains(word)).then_some(Activity::Pinning)?
        }
        "python_function" => is_outside_pytorch(name).then_some(Activity::Python)?,
        // Annotations come again as `gpu_user_annotation`, once for each stream.
        "operator" | "cpu_op" | "user_annotation" => match &**name {
            _ if name.starts_with("ProfilerStep#") => Activity::Step,
            _ if name.starts_with("enumerate(DataLoader)#") => Activity::Loading,
            "aten::pin_memory" => Activity::Pinning,
            _ => name.starts_with("aten::").then_some(Activity::Operator)?,
        },
        _ => return None,
    })
}

/// A frame reads `train.py(12): step`. A library's path may or may not have been shortened.
fn is_outside_pytorch(frame: &str) -> bool {
    let libraries =
        ["torch/", "torch\\", "contextlib.py", "threading.py", "runpy.py", "<frozen"];
    frame.contains("): ")
        && !libraries.iter().any(|library| {
            frame
                .rsplit("-packages/")
                .next()
                .is_some_and(|path| path.starts_with(library))
        })
}

/// Most of a trace's calls, which neither queue work nor wait for it.
fn is_trivial(call: &str) -> bool {
    !["Launch", "Memcpy", "Memset", "Synchronize"]
        .iter()
        .any(|word| call.contains(word))
}
