//! Memory that a kernel reaches through addresses that it loads, or a module's own variables. No
//! argument shows it, so it is judged afterwards, against the accesses that were queued around it.

use crate::check::kernels::arguments::Operand;
use crate::check::kernels::footprints;
use crate::check::kernels::launch::{Footprint, Given, Launch};
use crate::check::measure::results::Measured;
use crate::check::memory::Buffer;
use crate::check::origin::Source;
use crate::check::state::Agent;
use crate::check::torch::switch;
use crate::shared::inside;
use crate::shared::stack::Stack;
use inflight_races::{Access, Mode, Region, Touch, Use, Work, collision};
use inflight_wire::log::Tally;
use std::sync::{Arc, OnceLock};

const JOURNAL: usize = 16_384;

impl Agent {
    /// Only while the program uses several streams, since on one nothing is unordered.
    pub fn keep_in_journal(&mut self, work: &Work, access: &Access<Source>) {
        let journal = &mut self.findings.journal;
        if switch::is_on() && !work.is_captured() {
            journal.drain(..usize::from(journal.len() == JOURNAL));
            journal.push_back((work.clone(), access.clone()));
        }
    }

    /// As if it had been an operand.
    fn as_access(
        &self,
        Measured { given, source, .. }: &Measured,
        touch: Touch,
    ) -> Access<Source> {
        let (bounds, known) = (
            touch.extent.bounds(),
            self.memory.buffer(touch.extent.bounds().start).cloned(),
        );
        let (pointer, region) = (bounds.start, Region::new(bounds.start, bounds.len()));
        let buffer = known
            .clone()
            .unwrap_or_else(|| Buffer::new(bounds, Stack::unknown(), false).into());
        let operand = Operand {
            pointer,
            buffer,
            region: region.clone(),
            role: u64::MAX,
            may_be_leftover: false,
            mode: None,
        };
        let footprint = Footprint { operands: vec![(pointer, Some(vec![touch]))] };
        let launch = Launch {
            given: Given {
                kernel: given.kernel.clone(),
                operands: vec![operand],
                ..**given
            }
            .into(),
            measurement: Some(Arc::new(OnceLock::from(Some(footprint.into())))),
            is_captured: false,
        };
        let origin = Source { launch: Some(launch), buffer: known, ..source.clone() };
        Access { region, mode: Mode::Unknown(inside::new_number()), origin }
    }

    pub fn judge_indirect(
        &mut self,
        measured: &Measured,
        mut touches: Vec<Touch>,
        is_full: bool,
    ) {
        // A read outside every allocation is of a table of constants.
        touches.retain(|touch| {
            touch.how != Use::Read
                || self.memory.at(touch.extent.bounds().start).is_some()
        });
        let mut has_gap = is_full;
        measured.given.kernel.seen().is_indirect |= is_full || !touches.is_empty();
        for touch in touches {
            has_gap |= self.memory.protectable(touch.extent.bounds().start).is_some();
            let (own, access) = ([touch.clone()], self.as_access(measured, touch));
            let mut conflicts = Vec::new();
            for (work, other) in self
                .findings
                .journal
                .iter()
                .rev()
                .filter(|(_, other)| other.region.overlaps(&access.region))
            {
                let Some(conflict) =
                    self.checker.conflict([(work, other), (&measured.work, &access)])
                else {
                    continue;
                };
                // Its granules are coarse, and say too little to call a race possible.
                match footprints::of(other, self.loaded)
                    .map(|known| collision(&known.touches, &own))
                {
                    Some(Some(found)) if !found.is_sure => has_gap = true,
                    Some(None) => {}
                    _ => conflicts.push(conflict),
                }
            }
            self.judge(conflicts, false);
            self.keep_in_journal(&measured.work, &access);
            if !self.checker.has_ended(&measured.work) {
                self.checker.access(&measured.work, access);
            }
        }
        self.findings.log.tally(Tally::IndirectKernels, has_gap.into());
    }
}
