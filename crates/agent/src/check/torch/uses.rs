//! What an operator's kernels touch, from its tensors.

use super::effects::Signature;
use super::operators::{Launched, Running};
use super::tensors::{Tensor, Visited};
use crate::check::memory::{self, Buffer};
use crate::check::origin::Source;
use crate::check::state::{self, Agent};
use crate::check::waits;
use crate::shared::stack::Stack;
use inflight_races::{Extent, Mode, Region, Touch, Use};
use inflight_wire::log::Tally;

/// So many launches of a kernel show which of its arguments are which, for when the operators are off.
const LESSONS: u32 = 64;

/// Whether its first argument is left to a measurement.
pub fn is_measured(signature: &Signature) -> bool {
    signature.has_root() || signature.is_indexed()
}

/// An all-gather in place only reads the rank's own part of its output.
fn without(whole: &Region, part: &Region) -> [Region; 2] {
    let (whole, part) = (whole.bounds(), part.bounds());
    [whole.start..part.start, part.end..whole.end]
        .map(|bytes| Region::new(bytes.start, bytes.len()))
}

/// Each tensor's bytes with their mode, and whether a measurement is to narrow them.
fn all_uses<'a>(
    signature: &Signature,
    inputs: &'a [Tensor],
    outputs: &'a [Tensor],
    results: usize,
) -> Vec<(&'a Tensor, Region, Mode, bool)> {
    let mut all = Vec::new();
    let is_among = |tensors: &[Tensor], region: &Region| {
        tensors.iter().any(|one| one.region == *region)
    };
    for tensor @ Tensor { index, region, .. } in inputs {
        // An `out=` comes last. Any other input that is returned has only been passed on.
        let is_out =
            index + results >= signature.arguments && is_among(outputs, region);
        let mode = if is_out || signature.writes(*index, results) {
            Mode::Write
        } else {
            Mode::Read
        };
        let is_shard = |one: &&Tensor| {
            one.index == 1 && region.is_contiguous() && region.covers(&one.region)
        };
        match (*index == 0 && signature.name.contains("allgather"))
            .then(|| inputs.iter().find(is_shard))
            .flatten()
        {
            Some(own) => all.extend(
                without(region, &own.region).map(|part| (tensor, part, mode, false)),
            ),
            None => all.push((
                tensor,
                region.clone(),
                mode,
                *index == 0 && is_measured(signature),
            )),
        }
    }
    let made = outputs.iter().filter(|one| !is_among(inputs, &one.region));
    all.extend(made.map(|one| (one, one.region.clone(), Mode::Write, false)));
    all
}

pub fn submit(
    agent: &mut Agent,
    ended: &Running,
    inputs: &[Tensor],
    outputs: &[Tensor],
    results: Option<Visited>,
) {
    let uses = all_uses(
        &ended.signature(),
        inputs,
        outputs,
        results.as_ref().map_or(0, |one| one.count),
    );
    for (at, Launched { stream, work, source, kernel, operands }) in
        ended.launches.iter().enumerate()
    {
        let mut seen = kernel.seen();
        let is_lesson = seen.lessons_from_operators < LESSONS;
        seen.lessons_from_operators += u32::from(is_lesson);
        let mut scratch = Vec::new();
        for operand in operands.iter().filter(|one| {
            is_lesson || one.buffer.is_pinned || one.buffer.number > ended.number
        }) {
            let own = uses
                .iter()
                .filter(|(_, region, ..)| region.bounds().contains(&operand.pointer))
                .max_by_key(|one| one.2);
            let Buffer { number, made, is_block, is_pinned, .. } = &*operand.buffer;
            // A hook's allocations have stacks of their own.
            let is_scratch = own.is_none()
                && *is_block
                && *number > ended.number
                && made.id() == source.origin.stack.id();
            scratch.extend(is_scratch.then_some(&operand.region));
            seen.takes_pinned_tensors |= *is_pinned && own.is_some();
            let touch = match own {
                Some((_, region, mode, is_part)) => {
                    let extent = if *is_part {
                        Extent::Part(Region::new(operand.pointer + 1, 1))
                    } else {
                        Extent::All(region.clone())
                    };
                    Some(Touch {
                        how: if *mode == Mode::Read { Use::Read } else { Use::Write },
                        extent,
                    })
                }
                None => is_scratch.then(|| Touch {
                    how: Use::Write,
                    extent: Extent::All(operand.region.clone()),
                }),
            };
            seen.note(operand, touch.as_slice());
        }
        drop(seen);
        scratch.dedup();
        scratch.into_iter().for_each(|region| {
            agent.access(work, region.clone(), Mode::Write, source.clone())
        });

        // A stream's last kernel stands for its others.
        let (earlier, later) = ended.launches.split_at(at + 1);
        if later.iter().any(|other| other.stream == *stream) {
            continue;
        }
        for (tensor, region, mode, _) in
            uses.iter().filter(|(_, region, _, is_part)| !is_part && !region.is_empty())
        {
            // An operator can also be given pinned memory only to copy it, or to read a number from it.
            let mut operands = earlier.iter().flat_map(|launch| &launch.operands);
            let bounds = region.bounds();
            if agent.memory.is_on_device(bounds.start)
                || operands.any(|one| bounds.contains(&one.pointer))
            {
                agent.access_in_place(
                    work,
                    region.clone(),
                    *mode,
                    Source { shape: tensor.shape, ..source.clone() },
                );
            }
        }
    }
    agent.findings.log.tally(Tally::UnreadOperators, results.is_none().into());
}

/// PyTorch keeps pinned memory for the next tensor, so the line that first pinned it says little.
pub fn note_new(outputs: &[Tensor]) {
    for Tensor { region, .. } in outputs
        .iter()
        .filter(|one| waits::is_on() || memory::may_be_pinned(&one.region.bounds()))
    {
        let (start, made) = (region.bounds().start, Stack::of_call());
        state::with(|agent| {
            if let Some(allocation) =
                agent.memory.at_mut(start).filter(|one| one.buffer.is_pinned)
            {
                allocation.buffer =
                    Buffer::new(allocation.buffer.bytes.clone(), made, true).into();
            }
            if !agent.memory.is_on_device(start) {
                agent.note_new_host_tensor(region);
            }
        });
    }
}
