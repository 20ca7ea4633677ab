//! For `inflight check --provoke`: holds back the first side of each race that an earlier run found,
//! and looks at what becomes of its bytes meanwhile. It only ever adds work to that side's stream.

use super::driver;
use super::log::{Counter, Log};
use super::memory::Buffer;
use super::origin::{self, Source};
use super::state::{self, Agent};
use crate::shared::os;
use crate::shared::stack::Stack;
use inflight_races::{Conflict, Region, Stream, Work};
use inflight_wire::log::{Aim, Effect, Record};
use inflight_wire::{AIMS_FILE, Field};
use std::collections::BTreeMap;
use std::ffi::CStr;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::time::Duration;

const KERNELS: &CStr = match CStr::from_bytes_with_nul(
    concat!(include_str!("../../kernels/provoke.ptx"), "\0").as_bytes(),
) {
    Ok(text) => text,
    Err(_) => panic!("it is text"),
};
/// In nanoseconds. A delay also lasts twice the time that lay between the race's sides.
const LEAST_DELAY: u64 = 50_000_000;
const MOST_DELAY: u64 = 3_000_000_000;
/// All delays together may take this long, and half of the time that has passed.
const ALLOWANCE: u64 = 10_000_000_000;
/// Only the first so many are looked at, in so many of their buffers.
const TRIALS: usize = 128;
const BUFFERS: usize = 4;
const THREADS: usize = 256;
const SAMPLES: usize = 64 * THREADS;

/// What the GPU writes of one delay.
#[repr(C)]
struct Slot {
    is_over: u64,
    /// Before the delay, after it, and after the work.
    hashes: [[[u32; THREADS]; BUFFERS]; 3],
}

struct Trial {
    site: u64,
    /// The operator's call, whose later kernels belong to it too.
    call: Option<u64>,
    /// Queued before its first look, and after its last.
    work: Work,
    last: Option<Work>,
    slot: usize,
    regions: Vec<Region>,
    /// The region that a race's second side was given while the first was still held.
    raced: Option<usize>,
}

#[derive(Clone, Copy)]
struct Tools {
    hold: usize,
    look: usize,
    slots: usize,
}

pub struct Provoker {
    aims: BTreeMap<u64, Aim>,
    /// By context.
    tools: BTreeMap<usize, Option<Tools>>,
    trials: Vec<Trial>,
    begun: usize,
    last_call: Option<u64>,
    started: u64,
    spent: u64,
    counters: BTreeMap<(u64, Effect), Option<Counter>>,
}

/// Where to look once the work is queued.
pub struct Looks(Tools, usize, Vec<Region>);

impl Provoker {
    /// `None` unless the run is to provoke.
    pub fn new(log: &Log) -> Option<Self> {
        let aims = Vec::<Aim>::decode(
            &std::fs::read_to_string(log.settings.folder.join(AIMS_FILE)).ok()?,
        )?;
        let (aims, (tools, trials, counters)) =
            (aims.into_iter().map(|aim| (aim.site, aim)).collect(), Default::default());
        IS_ON.store(true, Relaxed);
        Some(Self {
            aims,
            tools,
            trials,
            begun: 0,
            last_call: None,
            started: os::now(),
            spent: 0,
            counters,
        })
    }

    fn delay(&mut self, site: u64) -> Option<u64> {
        let delay = MOST_DELAY.min(LEAST_DELAY + 2 * self.aims.get(&site)?.gap_ns);
        let has_time = self.spent + delay <= ALLOWANCE + (os::now() - self.started) / 2;
        has_time.then(|| self.spent += delay).map(|()| delay)
    }

    /// For a forked child's first access from a place.
    pub fn delay_on_host(
        &mut self,
        source: &Source,
        log: &mut Log,
    ) -> Option<Duration> {
        let site = source.lasting_site(None);
        let delay = self.delay(site)?;
        self.aims.remove(&site);
        // Its parent's counters are in its parent's log.
        self.counters.clear();
        self.count(log, site, Effect::Held);
        Some(Duration::from_nanos(delay))
    }

    pub fn note(
        &mut self,
        Conflict { first, second, first_stream, first_moment, .. }: &Conflict<Source>,
    ) {
        let site = first.origin.lasting_site(Some(*first_stream));
        let is_its = |trial: &&mut Trial| {
            trial.site == site && trial.work.moment().sequence <= first_moment.sequence
        };
        if let Some(trial) = self.trials.iter_mut().rfind(is_its) {
            // SAFETY: the slot is pinned memory of the agent's, which the GPU may be writing.
            let is_held = unsafe {
                (&raw const (*(trial.slot as *const Slot)).is_over).read_volatile()
            } == 0;
            let raced =
                trial.regions.iter().position(|region| region.overlaps(&second.region));
            trial.raced = trial.raced.or(raced.filter(|_| is_held));
        }
    }

    fn count(&mut self, log: &mut Log, site: u64, effect: Effect) {
        let counter = self
            .counters
            .entry((site, effect))
            .or_insert_with(|| log.append(&Record::Provoked(site, effect)));
        counter.inspect(|counter| counter.add(1));
    }

    /// Its slots go with it.
    pub fn lose_context(&mut self, context: usize) {
        self.tools.remove(&context);
        self.trials.clear();
    }
}

impl Agent {
    /// Reads the trials whose work is known to have ended.
    pub fn conclude_trials(&mut self) {
        let Some(provoker) = &mut self.provoker else { return };
        let ended = provoker.trials.extract_if(.., |trial| {
            trial.last.as_ref().is_some_and(|last| last.has_ended_by(&self.ended))
        });
        for Trial { site, slot, raced, .. } in Vec::from_iter(ended) {
            let Some(at) = raced else { continue };
            // SAFETY: the kernels that write the slot were queued before work that has ended.
            let [before, held, after] = unsafe { &(*(slot as *const Slot)).hashes }
                .each_ref()
                .map(|all| &all[at]);
            let effect = if before != held {
                Effect::Changed
            } else if held != after {
                Effect::Stale
            } else {
                Effect::Same
            };
            provoker.count(&mut self.findings.log, site, effect);
        }
    }
}

static IS_ON: AtomicBool = AtomicBool::new(false);

pub fn is_on() -> bool {
    IS_ON.load(Relaxed)
}

/// For a context's first allocation. Loading a kernel waits for the GPU, which is most likely idle then.
pub fn load(context: usize) {
    let is_due = |agent: &mut Agent| {
        agent.provoker.as_ref().is_some_and(|own| !own.tools.contains_key(&context))
            && !agent.checker.is_capturing()
    };
    if is_on() && state::with(is_due) {
        let tools = driver::load(KERNELS, [c"inflight_hold", c"inflight_look"])
            .zip(driver::allocate_pinned((TRIALS + 1) * size_of::<Slot>()));
        let tools = tools.map(|([hold, look], slots)| Tools { hold, look, slots });
        state::with(|agent| {
            agent.provoker.as_mut().map(|own| own.tools.insert(context, tools))
        });
    }
}

impl Looks {
    fn queue(&self, stream: usize, turn: usize) {
        let Self(tools, slot, regions) = self;
        for (at, bytes) in regions.iter().map(Region::bounds).enumerate() {
            let hashes = slot
                + std::mem::offset_of!(Slot, hashes)
                + size_of::<[u32; THREADS]>() * (turn * BUFFERS + at);
            // SAFETY: it reads a part of a buffer that the work is given, and writes its own part of the slot.
            unsafe {
                driver::launch(
                    tools.look,
                    THREADS,
                    stream,
                    [bytes.start, bytes.len(), (bytes.len() / SAMPLES) | 1, hashes],
                )
            };
        }
    }

    /// For when the work has been queued.
    pub fn finish(self, stream: Stream, handle: usize) {
        self.queue(handle, 2);
        state::with(|agent| {
            let work = agent.checker.enqueue(stream);
            let trial = agent
                .provoker
                .as_mut()?
                .trials
                .iter_mut()
                .find(|trial| trial.slot == self.1)?;
            trial.last = Some(work);
            Some(())
        });
    }
}

/// For work from this stack that is about to be queued, and is given these buffers.
pub fn before(
    stack: &Stack,
    is_launch: bool,
    call: Option<u64>,
    (stream, handle): (Stream, usize),
    buffers: &[Arc<Buffer>],
) -> Option<Looks> {
    let (delay, looks) = state::with(|agent| {
        let tools = (*agent.provoker.as_ref()?.tools.get(&stream.context())?)
            .filter(|_| agent.checker.capture_of(stream).is_none())?;
        let (work, own) = (agent.checker.enqueue(stream), agent.provoker.as_mut()?);
        let site =
            origin::lasting_site(stack, is_launch, Some(agent.checker.name_of(&work)));
        let Aim { buffer_bytes, offset, bytes, .. } = *own.aims.get(&site)?;
        if call.is_some() && std::mem::replace(&mut own.last_call, call) == call {
            let trial = own.trials.iter().rfind(|trial| trial.call == call)?;
            return Some((None, Looks(tools, trial.slot, trial.regions.clone())));
        }
        let delay = own.delay(site)?;
        own.count(&mut agent.findings.log, site, Effect::Held);
        let slot = tools.slots + own.begun.min(TRIALS) * size_of::<Slot>();
        let alike = buffers.iter().filter(|buffer| {
            buffer.bytes.len() == buffer_bytes
                && offset < buffer_bytes
                && own.begun < TRIALS
        });
        let mut regions = Vec::from_iter(alike.map(|buffer| {
            Region::new(buffer.bytes.start + offset, bytes.min(buffer_bytes - offset))
        }));
        regions.dedup();
        regions.truncate(BUFFERS);
        if !regions.is_empty() {
            // SAFETY: the slot is the agent's, and nothing has been queued that writes it.
            unsafe { (*(slot as *mut Slot)).is_over = 0 };
            own.begun += 1;
            own.trials.push(Trial {
                site,
                call,
                work,
                last: None,
                slot,
                regions: regions.clone(),
                raced: None,
            });
        }
        let spare = tools.slots + TRIALS * size_of::<Slot>();
        Some((
            Some(delay),
            Looks(tools, if regions.is_empty() { spare } else { slot }, regions),
        ))
    })?;
    if let Some(delay) = delay {
        looks.queue(handle, 0);
        // SAFETY: it writes the slot's first word.
        unsafe { driver::launch(looks.0.hold, 1, handle, [delay as usize, looks.1]) };
        looks.queue(handle, 1);
    }
    Some(looks)
}
