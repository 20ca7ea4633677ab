//! What is known of an access's bytes.

use super::arguments::Operand;
use super::launch::Launch;
use super::observations::Role;
use crate::check::origin::Source;
use crate::check::sanitizer;
use inflight_races::{Access, Extent, Mode, Region, Touch, Use};
use inflight_wire::Loaded;
use inflight_wire::log::Doubt;

/// How it is known, from the best to the worst.
#[derive(Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord)]
pub enum Basis {
    #[default]
    Exact,
    OtherLaunches,
    Bound(Doubt),
}

#[derive(Default)]
pub struct Known {
    pub touches: Vec<Touch>,
    pub basis: Basis,
}

fn use_of(mode: Mode) -> Use {
    if mode == Mode::Read { Use::Read } else { Use::Write }
}

/// CuPy and JAX cut many arrays from one allocation, and do not say where.
pub fn is_arena(operand: &Operand, loaded: Loaded) -> bool {
    let Operand { pointer, buffer, mode, .. } = operand;
    let is_pooled =
        loaded.jax || (loaded.cupy || loaded.torch) && *pointer != buffer.bytes.start;
    is_pooled && !buffer.is_block && !buffer.is_pinned && mode.is_none()
}

fn bound(operand: &Operand) -> Vec<Touch> {
    let region = operand.region.clone();
    match operand.mode {
        Some(mode) => vec![Touch { how: use_of(mode), extent: Extent::Part(region) }],
        None => vec![Touch { how: Use::Write, extent: Extent::Within(region) }],
    }
}

fn operands<'a>(
    launch: &'a Launch,
    region: Option<&'a Region>,
) -> impl Iterator<Item = (usize, &'a Operand)> {
    launch
        .given
        .operands
        .iter()
        .enumerate()
        .filter(move |(_, one)| region.is_none_or(|region| one.region == *region))
}

/// With no measurement at all.
pub fn at_most(access: &Access<Source>) -> Vec<Touch> {
    match &access.origin.launch {
        Some(launch) => operands(launch, Some(&access.region))
            .flat_map(|(_, one)| bound(one))
            .collect(),
        None => vec![Touch {
            how: use_of(access.mode),
            extent: Extent::All(access.region.clone()),
        }],
    }
}

fn by_role(operand: &Operand, role: &Role, within: Region) -> Vec<Touch> {
    let of_use = |how: Use| {
        let sure = role.always_at_pointer[how as usize]
            .then(|| Extent::All(Region::at(operand.pointer)));
        sure.into_iter()
            .chain([Extent::Within(within.clone())])
            .map(move |extent| Touch { how, extent })
    };
    Use::ALL
        .into_iter()
        .filter(|&how| role.ever[how as usize])
        .flat_map(of_use)
        .collect()
}

/// `None` if it will be known once a measured launch has ended.
fn of_operand(
    launch: &Launch,
    at: usize,
    operand: &Operand,
    loaded: Loaded,
) -> Option<Known> {
    let seen = launch.given.kernel.seen();
    let role = seen.role(operand);
    // All of an arena would conflict with everything.
    let near = is_arena(operand, loaded)
        .then(|| Region::new(operand.pointer, role.map_or(1, |role| role.reach)));
    let unknown = |doubt| {
        let region = near.clone().unwrap_or(operand.region.clone());
        Some(Known {
            touches: bound(&Operand { region, ..operand.clone() }),
            basis: Basis::Bound(doubt),
        })
    };
    let copied = |(pointer, touches): &(usize, Option<Vec<Touch>>), basis| {
        let Some(touches) = touches else { return unknown(Doubt::TensorMap) };
        let moved = |touch: &Touch| Touch {
            extent: touch.extent.moved(*pointer, operand.pointer),
            ..*touch
        };
        Some(Known { touches: touches.iter().map(moved).collect(), basis })
    };

    let own = launch.measurement.as_ref().map(|own| own.get());
    let is_repeatable =
        operand.mode.is_none() && role.is_none_or(|role| !role.is_irregular);
    match (
        own,
        seen.by_signature.get(&launch.given.signature).filter(|_| is_repeatable),
    ) {
        (Some(Some(Some(own))), _) => return copied(&own.operands[at], Basis::Exact),
        (Some(None), _) if !launch.is_captured => return None,
        (_, Some(Some(first))) if at < first.operands.len() => {
            return copied(&first.operands[at], Basis::OtherLaunches);
        }
        (Some(None), _) | (_, Some(None)) => return None,
        _ => {}
    }
    let inferred = |touches| Some(Known { touches, basis: Basis::OtherLaunches });
    match role.filter(|_| operand.mode.is_none()) {
        Some(role) if role.may_be_tensor_map => unknown(Doubt::TensorMap),
        Some(role) => inferred(by_role(
            operand,
            role,
            near.clone().unwrap_or(operand.region.clone()),
        )),
        None if operand.mode.is_none()
            && seen.measurements_begun > seen.measurements_ended =>
        {
            None
        }
        None if !sanitizer::is_present() => unknown(Doubt::NoSanitizer),
        None => unknown(Doubt::Unmeasured),
    }
}

/// Of its operands in this region, or of them all. `None` as above.
pub fn of_launch(
    launch: &Launch,
    region: Option<&Region>,
    loaded: Loaded,
) -> Option<Known> {
    operands(launch, region).try_fold(Known::default(), |mut all, (at, operand)| {
        let one = of_operand(launch, at, operand, loaded)?;
        all.touches.extend(one.touches);
        Some(Known { basis: all.basis.max(one.basis), ..all })
    })
}

pub fn of(access: &Access<Source>, loaded: Loaded) -> Option<Known> {
    match &access.origin.launch {
        Some(launch) => of_launch(launch, Some(&access.region), loaded),
        None => Some(Known { touches: at_most(access), basis: Basis::Exact }),
    }
}

/// What is known before the launch has ended.
pub fn expected(access: &Access<Source>, loaded: Loaded) -> Vec<Touch> {
    let unmeasured = access
        .origin
        .launch
        .clone()
        .map(|launch| Launch { measurement: None, ..launch });
    let known =
        unmeasured.and_then(|launch| of_launch(&launch, Some(&access.region), loaded));
    known.map_or_else(|| at_most(access), |known| known.touches)
}
