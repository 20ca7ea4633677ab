//! One launch of a kernel whose footprint may be needed.

use super::arguments::Operand;
use super::registry::Kernel;
use crate::shared::inside;
use crate::shared::stack::mix;
use inflight_races::{Mode, Region, Touch};
use std::ops::Range;
use std::sync::{Arc, OnceLock};

/// What was given to a launch. All the replays of a captured one share it.
pub struct Given {
    pub kernel: Arc<Kernel>,
    /// In the order of their addresses.
    pub operands: Vec<Operand>,
    pub signature: u64,
    pub threads: usize,
    /// Whether it has shared memory, on a GPU with tensor maps.
    pub may_use_tensor_maps: bool,
}

/// What a launch was seen to do.
pub struct Footprint {
    /// For each operand, its address and what was done there. `None` may have been through a tensor map.
    pub operands: Vec<(usize, Option<Vec<Touch>>)>,
}

/// It is set when the launch has ended, and to `None` if it could not be measured after all.
pub type Measurement = Arc<OnceLock<Option<Arc<Footprint>>>>;

#[derive(Clone)]
pub struct Launch {
    pub given: Arc<Given>,
    pub measurement: Option<Measurement>,
    /// Then its measurement is that of its first replay.
    pub is_captured: bool,
}

impl Given {
    /// Whether indices in memory choose its bytes.
    pub fn is_indexed(&self) -> bool {
        self.operands.iter().any(|one| one.mode.is_some())
    }

    /// For each operand, the addresses that are counted as its own. They run to the next one's.
    pub fn spans(&self) -> Vec<Range<usize>> {
        let span = |own: &Operand| {
            let (bounds, all) = (own.region.bounds(), &self.operands);
            let below =
                all[..all.partition_point(|other| other.pointer < own.pointer)].last();
            let above =
                all.get(all.partition_point(|other| other.pointer <= own.pointer));
            let is_first =
                below.is_none_or(|other| other.region.bounds().end <= bounds.start);
            let next = above.map_or(usize::MAX, |other| other.pointer);
            (if is_first { bounds.start } else { own.pointer })..bounds.end.min(next)
        };
        self.operands.iter().map(span).collect()
    }
}

impl Launch {
    /// A later launch with the same mode on the same region stands for this one.
    pub fn mode(&self) -> Mode {
        let Given { kernel, operands, signature, .. } = &*self.given;
        if self.measurement.is_some()
            && (self.given.is_indexed() || !kernel.seen().is_regular())
        {
            return Mode::Unknown(inside::new_number());
        }
        Mode::Unknown(
            operands
                .iter()
                .map(|one| one.pointer)
                .fold(mix(*signature, kernel.function), mix),
        )
    }

    /// Each once, with the first operand in it.
    pub fn regions(&self) -> impl Iterator<Item = (&Region, &Operand)> {
        self.given
            .operands
            .chunk_by(|a, b| a.region == b.region)
            .map(|same| (&same[0].region, &same[0]))
    }
}
