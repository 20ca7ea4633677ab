//! Captured work, cut into stages at the events that it records and waits for.

use crate::clock::{Clock, Epoch};
use crate::history::{Access, Likeness};
use std::collections::BTreeMap;

/// An event outside the graph.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum External {
    Record(usize),
    Wait(usize),
}

/// One piece of work, and what the graph does after it.
#[derive(Clone)]
pub struct Stage<T> {
    pub accesses: Vec<Access<T>>,
    pub then: Option<External>,
}

pub(crate) struct Builder<T> {
    /// By their stream's slot too. With each is the first stage in which it can run, and its last work.
    accesses: BTreeMap<(Likeness, usize), (T, usize, Epoch)>,
    /// Each with its own place in the capture's order.
    externals: Vec<(External, Epoch, Clock)>,
}

impl<T: Clone> Builder<T> {
    pub fn new() -> Self {
        Self { accesses: BTreeMap::new(), externals: Vec::new() }
    }

    pub fn add_external(&mut self, external: External, epoch: Epoch, clock: Clock) {
        self.externals.push((external, epoch, clock));
    }

    pub fn add(&mut self, likeness: Likeness, origin: T, epoch: Epoch, clock: &Clock) {
        let awaited = self.externals.iter().rposition(|(external, epoch, _)| {
            matches!(external, External::Wait(_)) && clock.covers(*epoch)
        });
        let key = (likeness, epoch.slot);
        let earliest =
            self.accesses.get(&key).map_or(awaited.map_or(0, |at| at + 1), |old| old.1);
        self.accesses.insert(key, (origin, earliest, epoch));
    }

    /// An access stands in the first stage in which it can begin, and in the last in which it can end.
    pub fn finish(self) -> Vec<Stage<T>> {
        let thens = self.externals.iter().map(|one| Some(one.0)).chain([None]);
        let mut stages =
            Vec::from_iter(thens.map(|then| Stage { accesses: Vec::new(), then }));
        for (((region, mode, _), _), (origin, earliest, epoch)) in self.accesses {
            let recorded = self.externals.iter().position(|(external, _, clock)| {
                matches!(external, External::Record(_)) && clock.covers(epoch)
            });
            let (latest, access) = (
                recorded.unwrap_or(self.externals.len()),
                Access { region, mode, origin },
            );
            if earliest < latest {
                stages[earliest].accesses.push(access.clone());
            }
            stages[latest].accesses.push(access);
        }
        stages
    }
}
