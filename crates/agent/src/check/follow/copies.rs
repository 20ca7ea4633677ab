//! Copies and memsets, and which of them make the host wait.

use super::invocation::Invocation;
use crate::check::calls::{self, CopyOrder, Known};
use crate::check::driver::{self, MemoryType};
use crate::check::origin::{Origin, Source};
use crate::check::provoke::{self, Looks};
use crate::check::torch::{operators, switch};
use crate::check::{memory, state};
use crate::shared::stack::Stack;
use inflight_races::{Clock, Mode, Region};
use inflight_wire::log::{Action, Tally};
use std::ops::Range;

/// A copy's source or target.
struct End {
    region: Region,
    place: Place,
    /// Whether it is host memory that the call has read by the time that it returns.
    is_read: bool,
}

#[derive(PartialEq)]
enum Place {
    Pageable,
    /// With the pages that may be protected.
    Pinned(Range<usize>),
    Device,
}

impl End {
    fn new(calls::End { region, known: said }: calls::End) -> Self {
        let bytes = region.bounds();
        let known = || {
            state::with(|agent| {
                let on_device =
                    agent.memory.is_on_device(bytes.start).then_some(Place::Device);
                on_device.or(agent.memory.protectable(bytes.start).map(Place::Pinned))
            })
        };
        let place = (said == Known::OnDevice)
            .then_some(Place::Device)
            .or_else(known)
            .unwrap_or_else(|| match driver::memory_type(bytes.start) {
                MemoryType::Pageable => Place::Pageable,
                MemoryType::Device => Place::Device,
                MemoryType::Pinned => {
                    memory::note_pinned(&bytes);
                    Place::Pinned(memory::pages_within(&bytes))
                }
            });
        let is_read = said == Known::ReadInCall && place != Place::Device;
        Self { region, place: if is_read { Place::Pageable } else { place }, is_read }
    }
}

fn handle(invocation: &Invocation, stream: Option<usize>) -> usize {
    let handle = invocation.handle(stream.unwrap_or(0));
    switch::note_stream(handle, invocation.context);
    handle
}

/// For `--provoke`.
pub fn before<'a>(
    invocation: &Invocation,
    regions: impl IntoIterator<Item = &'a Region>,
    stream: Option<usize>,
) -> Option<Looks> {
    let handle = provoke::is_on().then(|| invocation.handle(stream.unwrap_or(0)))?;
    let (stream, buffers) = state::with(|agent| {
        let buffers = regions
            .into_iter()
            .filter_map(|region| agent.memory.buffer(region.bounds().start).cloned());
        (invocation.stream(agent, handle), Vec::from_iter(buffers))
    });
    provoke::before(&Stack::of_call(), false, None, (stream, handle), &buffers)
}

pub fn look(invocation: &Invocation, stream: Option<usize>, looks: Option<Looks>) {
    let handle = invocation.handle(stream.unwrap_or(0));
    looks.into_iter().for_each(|looks| {
        looks.finish(state::with(|agent| invocation.stream(agent, handle)), handle)
    });
}

/// Returns whether the host has waited.
pub fn copy(
    invocation: &Invocation,
    ends: Vec<[calls::End; 2]>,
    stream: Option<usize>,
    order: CopyOrder,
) -> bool {
    let (mut copies, is_async) = (
        Vec::from_iter(ends.into_iter().map(|ends| ends.map(End::new))),
        stream.is_some(),
    );
    copies.retain(|ends| ends.iter().any(|end| !end.region.is_empty()));
    if copies.is_empty() {
        return false;
    }
    let (handle, origin) =
        (handle(invocation, stream), invocation.origin(Action::Copy));
    let shapes = Vec::from_iter(
        copies
            .iter()
            .map(|ends| ends.iter().find_map(|end| operators::shape_at(&end.region))),
    );
    state::with(|agent| {
        let contexts = if let CopyOrder::BetweenContexts([a, b]) = order {
            vec![a, b, invocation.context]
        } else {
            Vec::new()
        };
        let mut earlier = Clock::default();
        contexts.iter().for_each(|&context| {
            _ = earlier.join(&agent.checker.end_of_context(context))
        });
        let work = agent
            .checker
            .enqueue_after(invocation.stream(agent, handle), Some(&earlier));
        contexts
            .iter()
            .for_each(|&context| agent.checker.join_context(context, work.end()));

        let (mut ended, is_deferred) =
            (None, work.is_captured() || order == CopyOrder::Batch);
        for ([from, to], shape) in copies.into_iter().zip(shapes) {
            let action = match [&from, &to].map(|end| end.place == Place::Device) {
                [false, true] => Action::Upload,
                [true, false] => Action::Download,
                _ => Action::Copy,
            };
            let origin = Origin { action, ..origin.clone() };
            let has_ended = !is_deferred
                && match (&from.place, &to.place) {
                    (Place::Pinned(_), Place::Device)
                    | (Place::Device, Place::Pinned(_)) => !is_async,
                    (_, place) => *place != Place::Device,
                };
            if has_ended {
                ended = Some((work.end().clone(), origin.clone()));
            } else if !is_async && from.place == Place::Pageable {
                // It waits for its stream, and returns once the bytes are staged.
                ended = Some((work.beginning(), origin.clone()));
            }
            let source = Source { shape, ..origin.into() };
            match action {
                Action::Upload => agent.note_upload(&source, &from.region),
                Action::Download => agent.note_download(&source, &to.region),
                _ => None,
            };
            // What if it did not block? A download to a pageable tensor would then go to a pinned one.
            let is_what_if = agent.waits.is_some();
            for (End { region, place, is_read }, mode) in
                [(from, Mode::Read), (to, Mode::Write)]
            {
                if place != Place::Pageable || is_what_if && mode == Mode::Write {
                    agent.access(&work, region.clone(), mode, source.clone());
                }
                match place {
                    Place::Pinned(pages) if is_what_if || !has_ended => {
                        agent.watch(&work, &region, mode, pages)
                    }
                    Place::Pageable if is_deferred && !is_read => {
                        agent.tally(Tally::UnwatchedPageable)
                    }
                    _ => {}
                }
            }
            agent.tally(Tally::Copies);
        }
        ended
            .map(|(ended, origin)| {
                agent.wait(&ended, agent.waits.is_some().then_some(origin))
            })
            .is_some()
    })
}

pub fn memset(invocation: &Invocation, region: Region, stream: Option<usize>) {
    let (handle, is_async) = (handle(invocation, stream), stream.is_some());
    let source = Source {
        shape: operators::shape_at(&region),
        ..invocation.origin(Action::Memset).into()
    };
    state::with(|agent| {
        let work = agent.checker.enqueue(invocation.stream(agent, handle));
        let is_pinned = agent.memory.protectable(region.bounds().start).is_some();
        agent.access_in_place(&work, region, Mode::Write, source);
        if is_pinned && !is_async {
            agent.learn(work.end());
        }
        agent.tally(Tally::Copies);
    });
}
