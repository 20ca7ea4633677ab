//! One run of one experiment: it sizes the workload and collects the results.

use super::{Budget, Need};
use crate::gpu::{Gpu, Result, host, machine};
use inflight_report::recording::stats::Estimate;
use inflight_report::recording::*;
use std::time::Duration;

/// Runs `experiment` within this machine's means. `header` says what is being run.
pub fn perform(
    header: Recording,
    gpu: Option<&Gpu>,
    max_pinned: Option<u64>,
    status: &dyn Fn(&str),
    experiment: impl FnOnce(&mut Run) -> Result,
) -> Result<Recording> {
    let (machine, available) = (machine::describe(gpu)?, host::memory().available);
    let mut device_free =
        gpu.map_or(Ok((0, 0)), |gpu| gpu.context.mem_get_info())?.0 as u64;
    if machine.integrated == Some(true) || host::address_space_left().is_some() {
        // Its memory is the host's, or takes the host's addresses, and the budget
        // already takes half of those.
        device_free = device_free.min(available / 2);
    }
    let budget = Budget::new(available, device_free, max_pinned);
    let mut run = Run::new(Recording { machine, ..header }, budget, status);
    experiment(&mut run)?;
    // Errors in drops surface only at the next call.
    gpu.map(|gpu| gpu.context.synchronize()).transpose()?;
    Ok(run.recording)
}

pub struct Run<'a> {
    pub(super) recording: Recording,
    budget: Budget,
    status: &'a dyn Fn(&str),
}

impl<'a> Run<'a> {
    /// `header` is a recording with everything but results.
    pub(super) fn new(
        header: Recording,
        budget: Budget,
        status: &'a dyn Fn(&str),
    ) -> Self {
        Self { recording: header, budget, status }
    }

    /// Tells the person waiting what is going on. Never call it inside a timing.
    pub(super) fn progress(&self, text: &str) {
        (self.status)(text)
    }

    pub fn machine(&self) -> &Machine {
        &self.recording.machine
    }

    pub fn quick(&self) -> bool {
        self.recording.quick
    }

    /// `full`, or `quick` under `--quick`.
    pub fn pick<T>(&self, full: T, quick: T) -> T {
        if self.quick() { quick } else { full }
    }

    /// `full`, or a fifth of it under `--quick`, but enough for a verdict.
    pub fn repeats(&self, full: usize) -> usize {
        self.pick(full, full / 5).max(Estimate::MIN_SAMPLES)
    }

    /// How many of the `wanted` units of a workload this machine has room for.
    pub fn fit(&mut self, name: &str, wanted: usize, need: Need) -> Result<usize> {
        let (units, short) = self.budget.fit(wanted, need)?;
        if let Some(kind) = short {
            self.shrunk(format!(
                "{name} cut from {wanted} to {units} to fit {kind} memory"
            ));
        }
        self.recording.workload.sizes.insert(name.into(), units as u64);
        Ok(units)
    }

    pub fn shrunk(&mut self, sentence: String) {
        self.recording.workload.shrunk.push(sentence);
    }

    pub fn workload(&mut self, description: impl Into<String>) {
        self.recording.workload.description = description.into();
    }

    /// Groups the results named `id/...`. Declaring a figure again changes nothing.
    pub fn figure(&mut self, id: &str, title: &str, kind: FigureKind) {
        if self.recording.figures.iter().all(|figure| figure.id != id) {
            let (id, title) = (id.into(), title.into());
            self.recording.figures.push(Figure { id, title, kind, of: None });
        }
    }

    /// A second view of the results named `of/...`.
    pub fn figure_of(&mut self, of: &str, id: &str, title: &str, kind: FigureKind) {
        let (id, title, of) = (id.into(), title.into(), Some(of.into()));
        self.recording.figures.push(Figure { id, title, kind, of });
    }

    pub fn series(&mut self, series: Series) {
        self.recording.series.push(series);
    }

    pub fn value(
        &mut self,
        name: &str,
        label: &str,
        role: Role,
        value: f64,
        unit: Unit,
    ) {
        let (name, label) = (name.into(), label.into());
        self.recording.values.push(Value { name, label, role, value, unit });
    }

    pub fn duration(&mut self, name: &str, label: &str, role: Role, time: Duration) {
        self.value(name, label, role, time.as_nanos() as f64, Unit::Nanoseconds);
    }

    /// A claim that rests on measurement alone. Its words are in the example's `claims.toml`.
    pub fn observed(&mut self, id: &str, finding: Finding) {
        self.recording.claims.push(Claim::observed(id, finding));
    }

    /// A claim that CUDA's documentation makes, at `source`.
    pub fn guaranteed(&mut self, id: &str, source: &str, finding: Finding) {
        let (basis, source) = (Basis::Guaranteed, Some(source.into()));
        self.recording.claims.push(Claim {
            basis,
            source,
            ..Claim::observed(id, finding)
        });
    }
}
