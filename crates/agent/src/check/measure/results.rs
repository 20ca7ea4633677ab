//! From a launch's record to its footprint.

use super::record::Reading;
use crate::check::kernels::arguments::Operand;
use crate::check::kernels::launch::{Footprint, Given, Measurement};
use crate::check::origin::Source;
use crate::check::state::Agent;
use inflight_races::{Use, Work};
use std::sync::Arc;

const WARP: usize = 32;
const POLLS: usize = 8;

/// A launch that has a record.
pub struct Measured {
    pub given: Arc<Given>,
    pub work: Work,
    pub source: Source,
    /// Its own, and that of its capture if it is a replay.
    pub measurements: Vec<Measurement>,
}

fn footprint(given: &Given, reading: &Reading) -> Footprint {
    let mut seen = given.kernel.seen();
    let mut of_operand = |(operand, span): (&Operand, std::ops::Range<usize>)| {
        let at = reading.given.binary_search_by_key(&span.start, |one| one.start);
        let (mut touches, read) = at.map_or((Vec::new(), 0), |at| {
            (reading.given[at].touches.clone(), reading.given[at].bytes_read)
        });
        // No patch is told that a load is atomic. But only a kernel that waits on a word reads it again and again.
        if let Some(word) = touches
            .iter_mut()
            .find(|touch| touch.how == Use::Read && touch.extent.bounds().len() <= 8)
            && read / word.extent.bounds().len() > POLLS * given.threads.div_ceil(WARP)
        {
            word.how = Use::Atomic;
            seen.polls_the_host |= operand.buffer.is_pinned;
        }
        // A store through a tensor map needs no barrier, but it does need shared memory.
        let is_plain = seen.role(operand).is_some_and(|role| role.ever.contains(&true));
        let may_be_unseen = reading.uses_barrier && given.kernel.can_use_tensor_maps
            || given.may_use_tensor_maps && !operand.may_be_leftover && !is_plain;
        (operand.pointer, (!touches.is_empty() || !may_be_unseen).then_some(touches))
    };
    Footprint {
        operands: given
            .operands
            .iter()
            .zip(given.spans())
            .map(&mut of_operand)
            .collect(),
    }
}

/// `None` is a record that could not be fetched.
pub fn take(agent: &mut Agent, measured: Measured, reading: Option<Reading>) {
    let found =
        reading.as_ref().map(|reading| Arc::new(footprint(&measured.given, reading)));
    measured.given.kernel.seen().end(&measured.given, found.as_ref());
    for one in &measured.measurements {
        one.get_or_init(|| found.clone());
    }
    if let Some(Reading { others, is_full, .. }) = reading {
        agent.judge_indirect(&measured, others, is_full);
    }
}
