//! What the agent recorded in one process.

use crate::sampler::Sampled;
use crate::unwind::{Unwound, unwind};
use inflight_wire::events::{Event, HEADER_BYTES, Host, HostKind, Work, WorkKind};
use inflight_wire::{CallKind, Frame, Framework, Loaded};
use std::collections::{BTreeMap, HashMap, HashSet};
use std::fs::File;
use std::io::{BufReader, Read};
use std::path::Path;

/// In bytes a nanosecond: more than one thread can copy.
const FASTEST_STAGING: u64 = 50;

#[derive(Default)]
pub struct Process {
    pub id: u32,
    /// When its command began, in milliseconds since 1970.
    pub(crate) run: u64,
    /// Both are in the order in which they began.
    pub(crate) host: Vec<Host>,
    pub(crate) work: Vec<Work>,
    pub(crate) names: Vec<String>,
    pub(crate) stacks: HashMap<u64, Vec<Frame>>,
    pub(crate) gpus: BTreeMap<u32, String>,
    loaded: Loaded,
    pub(crate) dropped: u64,
    pub(crate) is_full: bool,
    pub(crate) has_python: bool,
    pub(crate) is_native_on: bool,
    pub(crate) native: Unwound,
    pub(crate) sampled: Sampled,
    /// The agent's number for each `pthread_t`.
    pub(crate) threads: HashMap<u64, u32>,
    pub(crate) clocks: Option<[u64; 2]>,
    /// For each source of uploads that was hashed twice, whether it was always the same.
    pub(crate) is_constant: HashMap<u64, bool>,
}

impl Process {
    pub(crate) fn read(id: u32, path: &Path) -> Result<Self, String> {
        let unreadable = |error| format!("its events cannot be read: {error}");
        let mut file = BufReader::new(File::open(path).map_err(unreadable)?);
        let mut header = [[0; 8]; HEADER_BYTES / 8];
        file.read_exact(header.as_flattened_mut()).map_err(unreadable)?;
        let [length, has_queued] = header.map(u64::from_ne_bytes);
        let mut file = file.take(length);
        let mut process = Self { id, ..Self::default() };
        let (mut samples, mut modules) = (Vec::new(), Vec::new());
        while let Some(event) = Event::read(&mut file).map_err(unreadable)? {
            match event {
                Event::Host(host) => process.host.push(host),
                Event::Work(work) => process.work.push(work),
                Event::Name(name) => process.names.push(name),
                Event::Stack(id, frames) => _ = process.stacks.insert(id, frames),
                Event::Gpu(device, name) => _ = process.gpus.insert(device, name),
                Event::Loaded(loaded) => process.loaded = loaded,
                Event::Dropped(count) => process.dropped += count,
                Event::Sample(sample) => samples.push(sample),
                Event::Module(module) => modules.push(module),
                Event::Sampling { has_python, is_native_on } => {
                    (process.has_python, process.is_native_on) =
                        (has_python, is_native_on)
                }
                Event::Thread(number, id) => _ = process.threads.insert(id, number),
                Event::Clocks(clocks) => process.clocks = Some(clocks),
                Event::Compared(source, is_same) => {
                    *process.is_constant.entry(source).or_insert(true) &= is_same
                }
                Event::Full => process.is_full = true,
                Event::Failure(why) => return Err(why),
            }
        }
        process.host.sort_by_key(|host| host.start);
        process.native = unwind(samples, &modules);
        process.work.sort_by_key(|work| work.start);
        if process.work.is_empty() && has_queued != 0 {
            return Err(
                "it queued work, but ended before any of that was recorded".into()
            );
        }
        process.cut_at_the_last_work()?;
        if process.framework(false) == Framework::Jax {
            process.show_staging();
        }
        Ok(process)
    }

    pub(crate) fn name(&self, number: u32) -> &str {
        self.names.get(number as usize).map_or("", |name| name)
    }

    pub(crate) fn framework(&self, has_rust_frames: bool) -> Framework {
        Framework::of(
            self.loaded,
            self.host.iter().any(|host| host.kind == HostKind::Operator),
            has_rust_frames,
        )
    }

    pub(crate) fn call_kind(&self, host: &Host) -> Option<CallKind> {
        (host.kind == HostKind::Call).then(|| CallKind::of(self.name(host.name)))?
    }

    fn correlations(&self, counts: impl Fn(&Work) -> bool) -> HashSet<u32> {
        self.work
            .iter()
            .filter(|work| counts(work))
            .map(|work| work.correlation)
            .collect()
    }

    /// Work that had not ended with the recording has no record, and its calls would look like an idle GPU.
    /// Work that was queued after that has no call.
    fn cut_at_the_last_work(&mut self) -> Result<(), String> {
        /// In nanoseconds. The agent writes ten times as often.
        const PLAINLY_LOST: u64 = 1_000_000_000;
        let called: HashSet<u32> =
            self.host.iter().map(|host| host.correlation).collect();
        let last_call = self.host.last().map_or(0, |host| host.start);
        self.work.retain(|work| {
            work.start <= last_call || called.contains(&work.correlation)
        });
        let recorded = self.correlations(|_| true);
        let last =
            self.host.iter().rposition(|host| recorded.contains(&host.correlation));
        let later = (last.map_or(0, |last| last + 1)..self.host.len())
            .map(|index| (index, &self.host[index]));
        let mut launches = later
            .filter(|(_, host)| self.call_kind(host).is_some_and(CallKind::launches));
        let Some((first, lost)) = launches.next() else { return Ok(()) };
        let is_wait = |host: &&Host| {
            host.start > lost.start
                && (self.call_kind(host).is_some_and(CallKind::is_wait)
                    || self.name(host.name).contains("DtoH"))
        };
        let waited = self
            .host
            .iter()
            .find(is_wait)
            .map_or(lost.start + 10 * PLAINLY_LOST, |wait| wait.end);
        if launches
            .next_back()
            .is_some_and(|(_, last)| last.start.saturating_sub(waited) > PLAINLY_LOST)
        {
            return Err("CUPTI stopped giving the records of its kernels. If it runs a profiler of its own, turn that off".into());
        }
        let end = lost.start;
        self.host.truncate(first);
        self.host.retain(|host| host.end <= end);
        Ok(())
    }

    /// JAX copies a NumPy array into pinned memory on a thread of its own, and the launch that needs it
    /// waits. That is what the driver does with pageable memory, so it is shown as the launcher's call.
    fn show_staging(&mut self) {
        let kernels = self.correlations(|work| work.kind == WorkKind::Kernel);
        let launches =
            self.host.iter().filter(|host| kernels.contains(&host.correlation));
        let launchers: HashSet<u32> = launches.map(|host| host.thread).collect();
        let is_launchers = |host: &&Host| {
            host.kind == HostKind::Call && launchers.contains(&host.thread)
        };
        let own = Vec::from_iter(self.host.iter().filter(is_launchers).copied());
        let uploads =
            self.work.iter_mut().filter(|work| work.kind == WorkKind::PinnedUpload);
        let mut uploads: HashMap<u32, &mut Work> =
            uploads.map(|work| (work.correlation, work)).collect();
        for call in &mut self.host {
            let (before, after) =
                own.split_at(own.partition_point(|other| other.start <= call.start));
            let free = before
                .iter()
                .rfind(|other| *other != call)
                .map_or(0, |other| other.end);
            if let (Some(upload), Some(next)) =
                (uploads.get_mut(&call.correlation), after.first())
                && call.busy >= upload.bytes / FASTEST_STAGING
                && free < call.start
            {
                upload.kind = WorkKind::PageableUpload;
                let start = call.start.saturating_sub(call.busy).max(free);
                let end = call.end.max(upload.start.min(next.start));
                *call = Host {
                    start,
                    end,
                    thread: next.thread,
                    stack: next.stack,
                    ..*call
                };
            }
        }
        self.host.sort_by_key(|host| host.start);
    }
}
