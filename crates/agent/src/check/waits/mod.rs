//! For `inflight waits`. The checker is not told of the host's waits, so it finds every pair of accesses
//! that only they order. Each such pair is logged with the waits that do.

pub mod copies;

use super::findings::Case;
use super::log::Counter;
use super::origin::{Origin, Source};
use super::state::Agent;
use crate::shared::settings;
use inflight_races::{Access, Clock, Conflict, Mode, Region, Waits as Sites};
use inflight_wire::Frame;
use inflight_wire::log::Record;
use std::collections::BTreeMap;

/// The checker is told of a wait after all, between this many waits later and twice as many.
const LAG: u64 = 1024;

#[derive(Default)]
pub struct Waits {
    /// By their places among the log's waits.
    sites: Sites,
    known: BTreeMap<u64, (Counter, usize)>,
    /// What the queries of PyTorch's allocators have found to have ended.
    polled: Clock,
    count: u64,
    lagging: Clock,
    copies: copies::Copies,
}

pub fn is_on() -> bool {
    settings::get().is_some_and(|all| all.is_judging_waits)
}

impl Waits {
    /// `None` if it is ordered in any case. An allocator's query only decides when a block is used again.
    pub fn that_order(
        &self,
        conflict: &Conflict<Source>,
        is_new_block: bool,
    ) -> Option<Vec<usize>> {
        let is_polled = is_new_block && self.polled.is_past(conflict.first_moment);
        (!is_polled).then(|| self.sites.after(conflict.first_moment))
    }
}

impl Agent {
    /// A query that succeeds only because of an earlier wait would fail without it. The program's own
    /// then waits or takes another path, but a library's may be about other work altogether.
    pub fn query_without_learning(&mut self, ended: &Clock, origin: &Origin) {
        let innermost = origin
            .stack
            .shared_frames()
            .first()
            .filter(|_| !origin.stack.is_other_thread);
        let is_own = matches!(innermost.map(|frame| &**frame), Some(Frame::Python { function, .. }) if function == "query");
        match &mut self.waits {
            Some(waits) if self.loaded.torch && !is_own => _ = waits.polled.join(ended),
            _ => self.learn(ended),
        }
    }

    /// Reading an event's time fails unless it has ended.
    pub fn require_ended(&mut self, event: usize, origin: &Origin) {
        let (Some(waits), Some((first_moment, first_stream))) =
            (&self.waits, self.checker.recorded(event))
        else {
            return;
        };
        let ordered_by = waits.sites.after(first_moment);
        if !ordered_by.is_empty() && !self.checker.ended().is_past(first_moment) {
            let access = |mode| Access {
                region: Region::at(event),
                mode,
                origin: origin.clone().into(),
            };
            let conflict = Conflict {
                first: access(Mode::Write),
                second: access(Mode::Read),
                first_moment,
                second_moment: 0,
                first_stream,
                second_stream: None,
                waited_too_early: false,
                is_last_of_stream: false,
                is_superseded: false,
            };
            self.open_case(Case {
                conflict,
                superseded_by: None,
                test: "".into(),
                ordered_by,
                last_load: 0,
            });
        }
    }

    pub fn wait_without_learning(&mut self, ended: &Clock, origin: Origin) {
        for (region, origin) in self.pages.changed_sources(|_| true) {
            self.access_on_host(region, Mode::Write, origin);
        }
        let key = origin.stack.id() ^ origin.action as u64;
        if self.waits.as_ref().is_some_and(|waits| !waits.known.contains_key(&key)) {
            let side = self.side(&origin.into(), false, None);
            let counter = side
                .and_then(|side| self.findings.log.append(&Record::Wait(side.into())));
            let Some((waits, counter)) = self.waits.as_mut().zip(counter) else {
                return self.learn(ended);
            };
            waits.known.insert(key, (counter, waits.known.len()));
        }
        let Some(waits) = &mut self.waits else { return };
        let (counter, place) = waits.known[&key];
        counter.add(1);
        waits.sites.add(place, ended);
        waits.count += 1;
        if waits.count % LAG == 0 {
            let old = std::mem::replace(&mut waits.lagging, self.ended.clone());
            self.learn(&old);
        }
    }
}
