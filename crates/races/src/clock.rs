//! Vector clocks.

/// A piece of work: its stream's slot, and how much that stream had been given by then.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Epoch {
    pub slot: usize,
    pub tick: u64,
}

/// How much of each stream's work is sure to have ended.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Clock(Vec<u64>);

impl Clock {
    pub(crate) fn get(&self, slot: usize) -> u64 {
        self.0.get(slot).copied().unwrap_or(0)
    }

    pub(crate) fn set(&mut self, slot: usize, tick: u64) {
        self.0.resize(self.0.len().max(slot + 1), 0);
        self.0[slot] = tick;
    }

    pub(crate) fn covers(&self, epoch: Epoch) -> bool {
        self.get(epoch.slot) >= epoch.tick
    }

    /// Returns whether that told it anything new.
    pub(crate) fn join(&mut self, other: &Self) -> bool {
        self.0.resize(self.0.len().max(other.0.len()), 0);
        let mut changed = false;
        for (own, &other) in self.0.iter_mut().zip(&other.0) {
            changed |= other > *own;
            *own = other.max(*own);
        }
        changed
    }
}
