//! For `inflight check --provoke`: holds back the first side of each race that an earlier run found,
//! and looks at what becomes of its bytes meanwhile. It only ever delays that side.

use super::log::{Counter, Log};
use super::memory::Buffer;
use super::origin::{self, Source};
use super::state::{self, Agent};
use super::{driver, measure};
use crate::shared::os;
use crate::shared::stack::Stack;
use inflight_races::{Checker, Conflict, Region, Stream, Work};
use inflight_wire::log::{Aim, Effect, Record};
use inflight_wire::{AIMS_FILE, Field};
use std::collections::{BTreeMap, BTreeSet};
use std::ffi::CStr;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicU32, AtomicU64, Ordering::Relaxed};
use std::time::Duration;

const KERNELS: &CStr = match CStr::from_bytes_with_nul(
    concat!(include_str!("../../kernels/provoke.ptx"), "\0").as_bytes(),
) {
    Ok(text) => text,
    Err(_) => panic!("it is text"),
};
/// In nanoseconds. A delay also lasts a few times what lay between the race's sides. It begins again
/// whenever either side is queued, up to the most.
const LEAST_DELAY: u64 = 200_000_000;
const MOST_DELAY: u64 = 3_000_000_000;
/// All delays together may take this long, and half of the time that has passed.
const ALLOWANCE: u64 = 10_000_000_000;
/// So many delays can be queued at once, and each looks at so many buffers.
const SLOTS: usize = 128;
const BUFFERS: usize = 4;

const THREADS: usize = 256;
const SAMPLES: usize = 64 * THREADS;

/// What the host and the GPU share of one delay, as `kernels/provoke.ptx` has it.
#[repr(C)]
struct Slot {
    is_over: AtomicU64,
    has_begun: AtomicU64,
    renewals: AtomicU64,
    /// Before the delay, after it, and after the work.
    hashes: [[[AtomicU32; THREADS]; BUFFERS]; 3],
}

struct Trial {
    site: u64,
    stream: Stream,
    /// The operator's call, whose later kernels belong to it too.
    call: Option<u64>,
    /// Queued after its last look.
    last: Option<Work>,
    slot: &'static Slot,
    regions: Vec<Region>,
    /// Whether the first look came before the program went on.
    is_sound: bool,
    /// The regions that a race's second side was given while the first was still held.
    raced: [bool; BUFFERS],
}

impl Trial {
    fn is_held(&self) -> bool {
        self.slot.is_over.load(Relaxed) == 0
    }
}

struct Tools {
    hold: usize,
    look: usize,
    free: Vec<&'static Slot>,
}

pub struct Provoker {
    aims: BTreeMap<u64, Aim>,
    /// By context.
    tools: BTreeMap<usize, Option<Tools>>,
    trials: Vec<Trial>,
    started: u64,
    spent: u64,
    counters: BTreeMap<(u64, Effect), Option<Counter>>,
}

/// Where to look once the work is queued, and with which kernel.
pub struct Looks(usize, &'static Slot, Vec<Region>);

impl Provoker {
    /// `None` unless the run is to provoke.
    pub fn new(log: &Log) -> Option<Self> {
        let aims = Vec::<Aim>::decode(
            &std::fs::read_to_string(log.settings.folder.join(AIMS_FILE)).ok()?,
        )?;
        let (aims, (tools, trials, counters)) =
            (aims.into_iter().map(|aim| (aim.site, aim)).collect(), Default::default());
        IS_ON.store(true, Relaxed);
        Some(Self { aims, tools, trials, started: os::now(), spent: 0, counters })
    }

    fn delay(&mut self, site: u64) -> Option<u64> {
        let delay = MOST_DELAY.min(LEAST_DELAY + 4 * self.aims.get(&site)?.gap_ns);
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
        Conflict { first, second, first_stream, .. }: &Conflict<Source>,
    ) {
        let site = first.origin.lasting_site(Some(*first_stream));
        for trial in
            self.trials.iter_mut().filter(|trial| trial.site == site && trial.is_held())
        {
            trial.slot.renewals.fetch_add(1, Relaxed);
            trial
                .raced
                .iter_mut()
                .zip(&trial.regions)
                .for_each(|(raced, region)| *raced |= region.overlaps(&second.region));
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
        self.trials.retain(|trial| trial.stream.context() != context);
    }
}

impl Agent {
    /// Reads the trials whose work is known to have ended.
    pub fn conclude_trials(&mut self) {
        let Some(provoker) = &mut self.provoker else { return };
        let ended = provoker.trials.extract_if(.., |trial| {
            trial.last.as_ref().is_some_and(|last| last.has_ended_by(&self.ended))
        });
        for Trial { site, stream, slot, raced, is_sound, .. } in Vec::from_iter(ended) {
            let effect = |at: usize| {
                let [before, held, after] = slot
                    .hashes
                    .each_ref()
                    .map(|all| all[at].each_ref().map(|hash| hash.load(Relaxed)));
                if before != held {
                    Effect::Changed
                } else if held != after {
                    Effect::Stale
                } else {
                    Effect::Same
                }
            };
            if let Some(effect) =
                (0..BUFFERS).filter(|&at| raced[at] && is_sound).map(effect).max()
            {
                provoker.count(&mut self.findings.log, site, effect);
            }
            provoker
                .tools
                .get_mut(&stream.context())
                .into_iter()
                .flatten()
                .for_each(|tools| tools.free.push(slot));
        }
    }
}

/// For when the program is over, and may never have waited for the delays.
pub fn conclude() {
    let contexts = state::with(|agent| {
        BTreeSet::from_iter(
            agent
                .provoker
                .iter()
                .flat_map(|own| &own.trials)
                .map(|trial| trial.stream.context()),
        )
    });
    for ended in contexts.into_iter().filter_map(measure::await_idle) {
        state::with(|agent| {
            agent.ended.join(&ended);
            agent.conclude_trials();
        });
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
        let both = driver::load(
            KERNELS,
            [c"inflight_hold", c"inflight_look", c"inflight_prime"],
        )
        .zip(driver::allocate_pinned(SLOTS * size_of::<Slot>()));
        let tools = both.map(|([hold, look, prime], slots)| {
            if let Some(stream) = driver::new_stream() {
                // SAFETY: given 0, it does nothing.
                unsafe { driver::launch(prime, 1, stream, [0]) };
            }
            // SAFETY: any bytes are a slot. They last as long as the context, with which they are dropped.
            let slots =
                unsafe { std::slice::from_raw_parts(slots as *const Slot, SLOTS) };
            Tools { hold, look, free: slots.iter().collect() }
        });
        state::with(|agent| {
            agent.provoker.as_mut().map(|own| own.tools.insert(context, tools))
        });
    }
}

impl Looks {
    fn queue(&self, stream: usize, turn: usize) {
        let Self(look, slot, regions) = self;
        for (bytes, hashes) in
            regions.iter().map(Region::bounds).zip(&slot.hashes[turn])
        {
            let words = [
                bytes.start,
                bytes.len(),
                (bytes.len() / SAMPLES) | 1,
                hashes.as_ptr() as usize,
            ];
            // SAFETY: it reads a part of a buffer that the work is given, and writes its own part of the slot.
            unsafe { driver::launch(*look, THREADS, stream, words) };
        }
    }

    fn with_trial(&self, change: impl FnOnce(&mut Trial, &mut Checker<Source>)) {
        state::with(|agent| {
            let mut all = agent.provoker.iter_mut().flat_map(|own| &mut own.trials);
            all.find(|trial| std::ptr::eq(trial.slot, self.1))
                .map(|trial| change(trial, &mut agent.checker))
        });
    }

    /// For when the work has been queued.
    pub fn finish(self, stream: Stream, handle: usize) {
        self.queue(handle, 2);
        self.with_trial(|trial, checker| trial.last = Some(checker.enqueue(stream)));
    }
}

/// A delay to queue: its kernel and its length, and whether no other is running.
type Hold = (usize, u64, bool);

impl Agent {
    fn begin_trial(
        &mut self,
        site: u64,
        call: Option<u64>,
        stream: Stream,
        buffers: &[Arc<Buffer>],
    ) -> Option<(Option<Hold>, Looks)> {
        let own = self.provoker.as_mut()?;
        let (&Aim { buffer_bytes, offset, bytes, .. }, look) =
            (own.aims.get(&site)?, own.tools.get(&stream.context())?.as_ref()?.look);
        // One delay holds back all that is queued behind it.
        if let Some(trial) =
            own.trials.iter_mut().rfind(|trial| trial.site == site && trial.is_held())
        {
            trial.slot.renewals.fetch_add(1, Relaxed);
            trial.last.take_if(|_| call.is_some() && trial.call == call)?;
            return Some((None, Looks(look, trial.slot, trial.regions.clone())));
        }
        let (delay, is_alone) =
            (own.delay(site)?, !own.trials.iter().any(Trial::is_held));
        let tools = own.tools.get_mut(&stream.context())?.as_mut()?;
        let (hold, slot) = (tools.hold, tools.free.pop()?);
        [&slot.is_over, &slot.has_begun, &slot.renewals]
            .into_iter()
            .for_each(|word| word.store(0, Relaxed));
        let alike = buffers.iter().filter(|buffer| {
            let can_be_read = self.memory.at(buffer.bytes.start).is_some_and(|now| {
                now.context == stream.context()
                    && now.buffer.bytes.end >= buffer.bytes.end
            });
            can_be_read && buffer.bytes.len() == buffer_bytes && offset < buffer_bytes
        });
        let mut regions = Vec::from_iter(alike.map(|buffer| {
            Region::new(buffer.bytes.start + offset, bytes.min(buffer_bytes - offset))
        }));
        regions.dedup();
        regions.truncate(BUFFERS);
        own.count(&mut self.findings.log, site, Effect::Held);
        own.trials.push(Trial {
            site,
            stream,
            call,
            last: None,
            slot,
            regions: regions.clone(),
            is_sound: false,
            raced: [false; _],
        });
        Some((Some((hold, delay, is_alone)), Looks(look, slot, regions)))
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
    let (hold, looks) = state::with(|agent| {
        let work = agent
            .checker
            .capture_of(stream)
            .is_none()
            .then(|| agent.checker.enqueue(stream))?;
        let site =
            origin::lasting_site(stack, is_launch, Some(agent.checker.name_of(&work)));
        agent.begin_trial(site, call, stream, buffers)
    })?;
    let Some((hold, delay, is_alone)) = hold else { return Some(looks) };
    let slot = looks.1;
    looks.queue(handle, 0);
    // SAFETY: it writes the slot's first two words.
    if !unsafe {
        driver::launch(
            hold,
            1,
            handle,
            [delay as usize, std::ptr::from_ref(slot) as usize, MOST_DELAY as usize],
        )
    } {
        slot.is_over.store(1, Relaxed);
    }
    looks.queue(handle, 1);
    // Waiting for that would let any other delay run out.
    let deadline = os::now() + if is_alone { LEAST_DELAY } else { 0 };
    while slot.has_begun.load(Relaxed) == 0 && os::now() < deadline {
        std::thread::yield_now();
    }
    looks.with_trial(|trial, _| trial.is_sound = slot.has_begun.load(Relaxed) != 0);
    Some(looks)
}
