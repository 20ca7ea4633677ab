//! What each thread was running, from the recorder's samples or from a profiler's functions.

use crate::stacks::{Frame, Stacks};
use crate::trace::{Interval, Sampled};
use std::collections::{BTreeMap, HashMap};

/// A profiler leaves out where a library is installed, so these are known by their first folder or file.
const LIBRARIES: &str = "PIL accelerate albumentations cupy cv2 datasets deepspeed diffusers gymnasium h5py \
    lightning lightning_fabric lightning_utilities matplotlib numpy pandas peft pyarrow pytorch_lightning safetensors scipy \
    skimage sklearn tensorboard timm tokenizers torch torch_geometric torchaudio torchmetrics torchvision tqdm transformers triton wandb \
    asyncio collections concurrent importlib json logging multiprocessing re contextlib.py copy.py functools.py gzip.py \
    pathlib.py pickle.py queue.py random.py runpy.py selectors.py subprocess.py threading.py typing.py zipfile";

/// From one sample to the last that is alike.
#[derive(Clone, Copy)]
pub struct Sample {
    pub time: Interval,
    pub stack: u32,
    pub has_gil: bool,
    pub is_asleep: bool,
}

#[derive(Default)]
pub struct Samples {
    /// Each thread's are in order, and apart.
    pub by_thread: BTreeMap<u32, Vec<Sample>>,
    /// Of a DataLoader's worker.
    pub of_worker: Vec<Sample>,
    /// When a launching thread of Python's was in which native library, by its name. In order.
    pub libraries: Vec<(f64, u32)>,
    /// From one to the next. A profiler's are exact, with 0.
    pub period: f64,
}

/// A call of a Python function, as `torch.profiler` timed it.
pub struct Function {
    pub time: Interval,
    pub thread: u32,
    pub name: u32,
    pub is_library: bool,
}

/// A profiler's frame reads `train.py(12): step`, or `<built-in function collect>`.
pub fn is_library(frame: &str) -> bool {
    let first = &frame[..frame.find(['/', '\\', '(']).unwrap_or(0)];
    let is_listed = || LIBRARIES.split(' ').any(|name| name == first);
    frame.starts_with("<built-in")
        || frame.starts_with("<frozen")
        || first == "torch"
        || !frame.contains("): ")
        || is_listed()
        || ["-packages", "/lib/python3"].iter().any(|mark| frame.contains(mark))
}

fn frame_of(name: &str, is_library: bool) -> Frame {
    let parts = name
        .split_once("): ")
        .and_then(|(place, function)| Some((place.rsplit_once('(')?, function)));
    let ((file, line), function) = parts.unwrap_or((
        ("", ""),
        name.split_once(" at 0x").map_or(name, |(name, _)| name),
    ));
    Frame {
        file: file.into(),
        line: line.parse().ok(),
        function: function.into(),
        source: None,
        is_library,
        is_first_line: true,
    }
}

impl Samples {
    pub fn add(&mut self, thread: u32, time: Interval, stack: u32, about: Sampled) {
        let all = if about.is_worker {
            &mut self.of_worker
        } else {
            self.by_thread.entry(thread).or_default()
        };
        if all.last().is_none_or(|last| last.time.end <= time.start) {
            all.push(Sample {
                time,
                stack,
                has_gil: about.has_gil,
                is_asleep: about.is_asleep,
            });
        }
    }

    pub fn add_functions(
        &mut self,
        mut all: Vec<Function>,
        names: &[String],
        stacks: &mut Stacks,
    ) {
        all.sort_by(|a, b| {
            a.thread
                .cmp(&b.thread)
                .then(a.time.start.total_cmp(&b.time.start))
                .then(b.time.end.total_cmp(&a.time.end))
        });
        let mut known = HashMap::new();
        for own in all.chunk_by(|a, b| a.thread == b.thread) {
            // Those that have not returned, each with its end and stack.
            let (mut open, mut from) = (Vec::<(f64, u32)>::new(), f64::NEG_INFINITY);
            for next in own.iter().map(Some).chain([None]) {
                let until = next.map_or(f64::INFINITY, |next| next.time.start);
                while let Some(&(end, stack)) = open.last() {
                    if from < end.min(until) {
                        self.add(
                            own[0].thread,
                            Interval { start: from, end: end.min(until) },
                            stack,
                            Sampled::default(),
                        );
                        from = end.min(until);
                    }
                    if open.pop_if(|_| end <= until).is_none() {
                        break;
                    }
                }
                let Some(next) = next else { break };
                let caller = open.last().map(|(_, stack)| *stack);
                let new = || {
                    stacks.add(
                        caller,
                        frame_of(&names[next.name as usize], next.is_library),
                    )
                };
                open.extend(
                    known
                        .entry((caller, next.name))
                        .or_insert_with(new)
                        .map(|stack| (next.time.end, stack)),
                );
                from = until;
            }
        }
    }

    pub fn touching(&self, thread: u32, time: Interval) -> &[Sample] {
        let all = self.by_thread.get(&thread).map_or(&[][..], |all| all);
        let later = &all[all.partition_point(|one| one.time.end < time.start)..];
        &later[..later.partition_point(|one| one.time.start <= time.end)]
    }

    /// For about how much of that time it stands.
    pub fn weight(&self, sample: &Sample, time: Interval) -> f64 {
        sample.time.within(time).map_or(0.0, Interval::len) + self.period
    }

    pub fn libraries_in(&self, time: Interval) -> impl Iterator<Item = u32> {
        let later = &self.libraries
            [self.libraries.partition_point(|(at, _)| *at < time.start)..];
        later.iter().take_while(move |(at, _)| *at <= time.end).map(|(_, name)| *name)
    }
}
