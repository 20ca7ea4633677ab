//! Gives each access and each wait to all the parts of the agent that follow them.

use super::forks;
use super::kernels::footprints;
use super::origin::{Origin, Source};
use super::state::Agent;
use inflight_races::{Access, Clock, Conflict, Mode, Region, Use, Work};
use inflight_wire::log::Tally;
use std::ops::Range;

impl Agent {
    pub fn tally(&mut self, tally: Tally) {
        self.findings.log.tally(tally, 1);
    }

    pub fn access(
        &mut self,
        work: &Work,
        region: Region,
        mode: Mode,
        mut source: Source,
    ) {
        if source.buffer.is_none() {
            source.buffer = self.memory.buffer(region.bounds().start).cloned();
        }
        if mode == Mode::Write {
            self.pages.discard_snapshots(&region);
        }
        let access = Access { region, mode, origin: source };
        if !work.is_captured() {
            self.note_shared(Some(work), &access);
            self.keep_in_journal(work, &access);
        }
        let conflicts = self.checker.access(work, access);
        self.judge(conflicts, work.is_captured());
        let abandoned =
            self.checker.abandoned().inspect(|abandoned| self.learn(abandoned));
        self.kernels.is_progress_guessed |= abandoned.is_some();
        let forgotten = self.checker.take_forgotten() + u64::from(abandoned.is_some());
        self.findings.log.tally(Tally::ForgottenAccesses, forgotten);
    }

    /// As `access`. If the bytes are pinned, the CPU's side is watched too.
    pub fn access_in_place(
        &mut self,
        work: &Work,
        region: Region,
        mode: Mode,
        source: Source,
    ) {
        let may_be_pinned =
            source.buffer.as_ref().is_none_or(|buffer| buffer.is_pinned)
                && !work.is_captured();
        let Some(pages) = may_be_pinned
            .then(|| self.memory.protectable(region.bounds().start))
            .flatten()
        else {
            return self.access(work, region, mode, source);
        };
        self.access(work, region.clone(), mode, source.clone());
        if mode != Mode::Write {
            self.note_read(&region);
        }
        if source.launch.is_none() {
            return self.watch(work, &region, mode, pages);
        }
        let touches = footprints::expected(
            &Access { region: region.clone(), mode, origin: source },
            self.loaded,
        );
        if touches.iter().any(|touch| touch.how != Use::Read) {
            self.pages.discard_snapshots(&region);
            self.pages.watch_within(work, &region, Mode::Write, pages);
        } else if !touches.is_empty() {
            self.pages.watch_within(work, &region, Mode::Read, pages);
        }
        self.count_unwatched();
    }

    /// Watches the CPU's side of a copy, whose `protectable` pages are pinned.
    pub fn watch(
        &mut self,
        work: &Work,
        region: &Region,
        mode: Mode,
        protectable: Range<usize>,
    ) {
        if !work.is_captured() {
            let is_delayed = self.checker.awaits_host_function(work);
            self.pages.watch(work, region, mode, protectable, is_delayed);
            self.count_unwatched();
        }
    }

    /// A child's are all counted as one.
    pub fn count_unwatched(&mut self) {
        let count = self.pages.take_unwatched();
        self.findings
            .log
            .tally(Tally::UnwatchedCopies, if forks::is_child() { 0 } else { count });
    }

    /// A child's races are found by comparing its log with its parent's.
    pub fn conflicts_on_host(
        &mut self,
        access: &Access<Source>,
    ) -> Vec<Conflict<Source>> {
        if forks::is_child() { Vec::new() } else { self.checker.access_on_host(access) }
    }

    pub fn access_on_host(&mut self, region: Region, mode: Mode, origin: Origin) {
        let access = Access { region, mode, origin: origin.into() };
        let conflicts = self.conflicts_on_host(&access);
        self.judge_on_host(conflicts, &access);
    }

    /// Reports what the CPU's access races with. The wait that mends that race mends any later one
    /// with those copies, so they need no more watching unless it may be suppressed.
    pub fn judge_on_host(
        &mut self,
        conflicts: Vec<Conflict<Source>>,
        access: &Access<Source>,
    ) {
        if forks::is_child() {
            self.findings
                .log
                .tally(Tally::ForkedReaders, self.sharing.is_unused().into());
            self.note_shared(None, access);
        }
        self.note_read(&access.region);
        let is_race = self.judge(
            conflicts.into_iter().map(|one| Conflict { second: access.clone(), ..one }),
            false,
        );
        if !self.is_suppressing {
            self.pages.unwatch(&access.region, access.mode, is_race);
        }
        self.host_accesses += 1;
    }

    /// The host has waited for this work, in a call that `inflight waits` gives an origin.
    pub fn wait(&mut self, ended: &Clock, origin: Option<Origin>) {
        self.ended.join(ended);
        self.sharing.learn(&self.ended);
        match origin {
            Some(origin) => self.wait_without_learning(ended, origin),
            None => self.learn(ended),
        }
    }

    pub fn learn(&mut self, ended: &Clock) {
        self.ended.join(ended);
        for (region, origin) in
            self.pages.changed_sources(|work| work.has_ended_by(ended))
        {
            self.access_on_host(region, Mode::Write, origin);
        }
        if self.checker.learn(ended) {
            self.pages.release(|work| self.checker.has_ended(work));
            self.conclude_trials();
        }
        self.sharing.learn(&self.ended);
        self.count_unwatched();
    }
}
