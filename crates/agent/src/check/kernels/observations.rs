//! What a kernel's launches have shown of it.

use super::arguments::{NEIGHBOURS, Operand};
use super::launch::{Footprint, Given};
use inflight_races::{Extent, Touch, Use};
use std::collections::BTreeMap;
use std::sync::Arc;

pub const MOST_SIGNATURES: usize = 64;

/// What the kernel does with one of its operands. The arrays are by `Use`.
#[derive(Clone, Copy)]
pub struct Role {
    pub ever: [bool; 3],
    /// Whether every launch did so to the very byte that it was given the address of.
    pub always_at_pointer: [bool; 3],
    /// How far from there it has reached.
    pub reach: usize,
    /// Whether the data may choose its bytes, so that one launch says little of the next.
    pub is_irregular: bool,
    pub may_be_tensor_map: bool,
}

#[derive(Default)]
pub struct Observations {
    /// The first footprint with each signature. `None` is on its way.
    pub by_signature: BTreeMap<u64, Option<Arc<Footprint>>>,
    pub roles: BTreeMap<u64, Role>,
    pub launches: u64,
    /// When it was last launched, by the count of all launches.
    pub last_launch: u64,
    /// The count of its launches when a verdict last needed its footprint.
    pub needed_at: Option<u64>,
    pub measurements_begun: u64,
    pub measurements_ended: u64,
    /// How many launches within an operator have shown what its arguments are.
    pub lessons_from_operators: u32,
    pub takes_pinned_tensors: bool,
    pub is_irregular: bool,
    /// Whether it reaches the program's memory through addresses that it loads.
    pub is_indirect: bool,
    pub uses_atomics: bool,
    /// Whether it waits on a word of pinned memory, so that the CPU orders it.
    pub polls_the_host: bool,
}

fn has_pointer(extent: &Extent, pointer: usize) -> bool {
    extent.bounds().start == pointer
        || extent.is_dense() && extent.bounds().contains(&pointer)
}

impl Observations {
    pub fn is_regular(&self) -> bool {
        self.measurements_ended > 0 && !self.is_irregular
    }

    pub fn role(&self, operand: &Operand) -> Option<&Role> {
        // Until it has been seen beside the same neighbours, its place among the arguments must do.
        self.roles
            .get(&operand.role)
            .or_else(|| self.roles.get(&(operand.role & !NEIGHBOURS)))
    }

    /// For one of PyTorch's kernels, while the operators are off. A stale address of pinned memory would have it protected.
    pub fn drop_leftovers(&self, operands: &mut Vec<Operand>) {
        if self.lessons_from_operators > 0 {
            operands.retain(|one| {
                let mut roles =
                    self.roles.range(one.role & !NEIGHBOURS..=one.role | NEIGHBOURS);
                let is_used = roles.any(|(_, role)| role.ever.contains(&true));
                !one.may_be_leftover
                    || is_used && (self.takes_pinned_tensors || !one.buffer.is_pinned)
            });
        }
    }

    pub fn note(&mut self, operand: &Operand, touches: &[Touch]) -> &mut Role {
        let new = Role {
            ever: [false; 3],
            always_at_pointer: [true; 3],
            reach: 1,
            is_irregular: false,
            may_be_tensor_map: false,
        };
        let role = self.roles.entry(operand.role).or_insert(new);
        for how in Use::ALL {
            let extent = touches
                .iter()
                .find(|touch| touch.how == how)
                .map(|touch| &touch.extent);
            role.ever[how as usize] |= extent.is_some();
            role.always_at_pointer[how as usize] &=
                extent.is_some_and(|extent| has_pointer(extent, operand.pointer));
            role.reach = role.reach.max(extent.map_or(0, |extent| {
                extent.bounds().end.saturating_sub(operand.pointer)
            }));
        }
        role
    }

    pub fn begin(&mut self, signature: u64) {
        self.measurements_begun += 1;
        if self.by_signature.len() < MOST_SIGNATURES {
            self.by_signature.entry(signature).or_default();
        }
    }

    /// `None` is a measurement that failed.
    pub fn end(&mut self, given: &Given, footprint: Option<&Arc<Footprint>>) {
        self.measurements_ended += 1;
        let first = self.by_signature.get(&given.signature).cloned();
        match (&first, footprint) {
            (Some(None), None) => self.by_signature.remove(&given.signature),
            (Some(None), Some(new)) => {
                self.by_signature.insert(given.signature, Some(new.clone()))
            }
            _ => None,
        };
        let (Some(footprint), first) = (footprint, first.flatten()) else { return };
        for (at, (operand, (pointer, touches))) in
            given.operands.iter().zip(&footprint.operands).enumerate()
        {
            let seen = touches.as_deref().unwrap_or_default();
            let outline = |pointer: usize, touches: &[Touch]| {
                Vec::from_iter(touches.iter().map(|touch| {
                    (touch.how, touch.extent.moved(pointer, 1 << 62).bounds())
                }))
            };
            let has_changed = first
                .as_ref()
                .and_then(|first| first.operands.get(at))
                .is_some_and(|(old, touches)| {
                    outline(*old, touches.as_deref().unwrap_or_default())
                        != outline(*pointer, seen)
                });
            let is_plain = |touch: &Touch| {
                touch.extent.is_dense() && touch.extent.bounds().contains(pointer)
            };
            let role = self.note(operand, seen);
            role.is_irregular |= has_changed || !seen.iter().all(is_plain);
            role.may_be_tensor_map |= touches.is_none();
            self.is_irregular |= role.is_irregular;
            self.uses_atomics |= seen.iter().any(|touch| touch.how == Use::Atomic);
        }
    }
}
