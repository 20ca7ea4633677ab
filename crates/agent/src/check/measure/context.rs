//! One context's measurements, from patching a module to reading a launch's record.

use super::idle::Progress;
use super::modules::Modules;
use super::policy::{self, Budget, Need};
use super::pool::{Pool, Record};
use super::results::{self, Measured};
use super::{Request, Ticket};
use crate::check::kernels::registry::Kernel;
use crate::check::sanitizer::Sanitizer;
use crate::check::state;
use inflight_races::Stream;
use std::collections::BTreeSet;
use std::sync::Arc;
use std::time::{Duration, Instant};

/// How long a launch may wait for the GPU to become idle. It doubles each time that it is too short.
const FIRST_PATIENCE: Duration = Duration::from_millis(100);
const MOST_PATIENCE: Duration = Duration::from_millis(1600);
/// After a wait in vain, there is none for this many times as long.
const RESPITE: u32 = 10;
/// So many slowed launches are worth a wait to unpatch their module.
const MOST_WASTED: u32 = 16;

pub struct Context {
    handle: usize,
    sanitizer: &'static Sanitizer,
    /// Made when it is first needed. The inner `None` is a GPU that cannot be patched.
    pool: Option<Option<Pool>>,
    modules: Modules,
    progress: Option<Progress>,
    budget: Budget,
    patience: Duration,
    next_wait: Instant,
    /// The modules of launches that have a record, and whose call has not returned.
    launching: Vec<usize>,
    running: Vec<(Record, Measured)>,
    fetching: Vec<(Record, Measured)>,
}

impl Context {
    pub fn new(handle: usize, sanitizer: &'static Sanitizer) -> Self {
        let (modules, launching, running, fetching) = Default::default();
        Self {
            handle,
            sanitizer,
            pool: None,
            modules,
            progress: None,
            budget: Budget::new(),
            patience: FIRST_PATIENCE,
            next_wait: Instant::now(),
            launching,
            running,
            fetching,
        }
    }

    pub fn has_results_due(&self) -> bool {
        !self.running.is_empty() || !self.fetching.is_empty()
    }

    pub fn is_active(&self) -> bool {
        self.has_results_due() || !self.modules.is_empty()
    }

    pub fn forget_module(&mut self, module: usize) {
        self.modules.forget(module);
        self.sanitizer.note(module, false);
    }

    pub fn enter_graph(&mut self, modules: &[usize]) {
        self.modules.enter_graph(modules.iter().copied());
    }

    pub fn patch_for_graph(&mut self, kernels: &[Arc<Kernel>]) {
        kernels
            .iter()
            .for_each(|kernel| _ = self.modules.note_launch(kernel, Need::Yes, true));
        self.repatch(
            kernels.iter().map(|kernel| kernel.module).collect(),
            Some(Stream::Legacy { context: self.handle }),
        );
    }

    fn progress(&mut self) -> &mut Progress {
        self.progress.get_or_insert_with(|| Progress::new(self.handle))
    }

    /// Gives a ticket to each request that will be measured. It makes no driver call unless `may_call`.
    pub fn prepare(
        &mut self,
        requests: &[Request],
        (stream, handle): (Stream, usize),
        may_call: bool,
    ) -> Vec<Option<Ticket>> {
        let (mut lacking, mut is_urgent, mut wishes) =
            (BTreeSet::new(), false, Vec::new());
        for &Request { kernel, need, .. } in requests {
            let need = if matches!(self.pool, Some(None)) { Need::No } else { need };
            let is_wanted =
                self.modules.can_patch(kernel.module) && self.budget.allows(need);
            is_urgent |= self.modules.note_launch(kernel, need, is_wanted)
                % MOST_WASTED
                == MOST_WASTED - 1;
            if is_wanted && !self.modules.is_patched(kernel.module) {
                lacking.insert(kernel.module);
                is_urgent |= need == Need::Yes;
            }
            wishes.push(is_wanted);
        }
        if may_call {
            if is_urgent || !lacking.is_empty() {
                let needed =
                    requests.iter().zip(&wishes).filter(|(_, is_wanted)| **is_wanted);
                self.repatch(
                    needed.map(|(one, _)| one.kernel.module).collect(),
                    is_urgent.then_some(stream),
                );
            }
            // A host that runs far ahead would use up the records.
            let is_short = matches!(&self.pool, Some(Some(pool)) if pool.is_crowded())
                && requests.iter().any(|one| one.need == Need::Yes);
            let is_idle = is_short && self.await_idle(Some(stream));
            self.collect(is_idle);
            self.follow(stream, handle);
        }
        Vec::from_iter(requests.iter().zip(wishes).map(|(request, is_wanted)| {
            let module = Some(request.kernel.module)
                .filter(|&module| self.modules.is_patched(module))?;
            if request.need != Need::Yes {
                self.budget.spend(policy::cost(request.threads));
            }
            let (given, pool) = request
                .given
                .filter(|_| is_wanted)
                .zip(self.pool.as_mut()?.as_mut())?;
            let record = pool.reserve(given.spans(), request.is_whole_kernel)?;
            self.launching.push(module);
            Some(Ticket { address: pool.address(&record), record, module })
        }))
    }

    /// For when the launch's call has returned. With no `measured`, it never had the record.
    pub fn launched(
        &mut self,
        Ticket { record, module, .. }: Ticket,
        measured: Option<Measured>,
    ) {
        self.launching
            .iter()
            .position(|&one| one == module)
            .map(|at| self.launching.swap_remove(at));
        match (measured, &mut self.pool) {
            (Some(measured), _) => self.running.push((record, measured)),
            (None, Some(Some(pool))) => pool.give_back(record),
            _ => {}
        }
    }

    /// Patches these and any others that will be needed, and unpatches the rest, if the GPU is idle.
    /// For a launch that is `urgent` on its stream, it waits a while for that.
    pub fn repatch(&mut self, needed: BTreeSet<usize>, urgent: Option<Stream>) {
        if !needed.is_empty() {
            self.modules.add_fresh(self.handle);
        }
        let wanted = |context: &mut Self| {
            let mut wanted = context.modules.wanted(&mut context.budget);
            wanted.extend(needed.iter().chain(&context.launching));
            Some(wanted).filter(|wanted| context.modules.differs_from(wanted))
        };
        if wanted(self).is_none() && (urgent.is_some() || !self.has_results_due()) {
            return;
        }
        if !self.await_idle(urgent) {
            return;
        }
        // First, since the results bear on what is wanted.
        self.collect(true);
        let Some(wanted) = wanted(self) else { return };
        // SAFETY: the caller holds the lock of all contexts, under which each unloaded module is forgotten.
        unsafe {
            let new = || self.sanitizer.add_patches(self.handle).then(Pool::new)?;
            match self.pool.get_or_insert_with(new) {
                Some(_) => self.modules.apply(self.sanitizer, &wanted),
                None => self.modules = Modules::default(),
            }
        }
    }

    /// It waits only for a launch that is `urgent` on its stream.
    fn await_idle(&mut self, urgent: Option<Stream>) -> bool {
        let (start, patience) = (Instant::now(), self.patience);
        let patience = if urgent.is_some() && start >= self.next_wait {
            patience
        } else {
            Duration::ZERO
        };
        if !super::are_others_between_launches(patience)
            || !self.progress().is_idle(patience, urgent)
        {
            if !patience.is_zero() && start.elapsed() >= patience {
                (self.next_wait, self.patience) = (
                    Instant::now() + RESPITE * patience,
                    MOST_PATIENCE.min(2 * patience),
                );
            }
            return false;
        }
        true
    }

    /// So that a program which never waits still gets its records back.
    fn follow(&mut self, stream: Stream, handle: usize) {
        if !self.running.is_empty() && !self.progress().is_following() {
            let end = state::with(|agent| agent.checker.end_of_stream(stream));
            if self.running.iter().any(|(_, one)| one.work.has_ended_by(&end)) {
                self.progress().follow(handle, end);
            }
        }
    }

    /// Reads the records that are back, and fetches those whose launches have ended.
    pub fn collect(&mut self, is_idle: bool) {
        let (true, Some(Some(pool)), Some(progress)) =
            (self.has_results_due(), &mut self.pool, &mut self.progress)
        else {
            return;
        };
        progress.poll();
        state::with(|agent| progress.learn_from(agent));
        if is_idle || self.fetching.is_empty() {
            for (record, measured) in self
                .running
                .extract_if(.., |(_, one)| one.work.has_ended_by(&progress.ended))
            {
                // SAFETY: its launch has ended.
                match unsafe { pool.fetch(&record) } {
                    true => self.fetching.push((record, measured)),
                    false => state::with(|agent| results::take(agent, measured, None)),
                }
            }
        }
        if self.fetching.is_empty() || pool.has_fetched(is_idle) != Some(true) {
            return;
        }
        let start = Instant::now();
        for (record, measured) in self.fetching.drain(..) {
            // SAFETY: all fetches have ended.
            let reading = unsafe { pool.read(&record) };
            pool.give_back(record);
            state::with(|agent| results::take(agent, measured, Some(reading)));
        }
        self.budget.spend(start.elapsed().as_nanos() as i64);
        state::with(|agent| {
            agent.settle(self.running.is_empty() && self.launching.is_empty())
        });
    }

    pub fn finish(&mut self, patience: Duration) {
        if self.has_results_due() {
            let is_idle = self.progress().is_idle(patience, None);
            self.collect(is_idle);
        }
    }
}
