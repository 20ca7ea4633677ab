//! Copies and memsets, and which of them make the host wait.

use super::invocation::Invocation;
use crate::check::calls::{self, Known};
use crate::check::origin::{Origin, Source};
use crate::check::torch::{operators, switch};
use crate::check::{memory, state};
use crate::shared::driver::{self, MemoryType};
use inflight_races::{Mode, Region};
use inflight_wire::log::{Action, Tally};
use std::ops::Range;

/// A copy's source or target.
struct End {
    region: Region,
    place: Place,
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
        let is_over = said == Known::ReadInCall && place != Place::Device;
        Self { region, place: if is_over { Place::Pageable } else { place } }
    }
}

fn handle(invocation: &Invocation, stream: Option<usize>) -> usize {
    let handle = invocation.handle(stream.unwrap_or(0));
    switch::note_stream(handle, invocation.context);
    handle
}

pub fn copy(
    invocation: &Invocation,
    ends: Vec<[calls::End; 2]>,
    stream: Option<usize>,
) {
    let (mut copies, is_async) = (
        Vec::from_iter(ends.into_iter().map(|ends| ends.map(End::new))),
        stream.is_some(),
    );
    copies.retain(|ends| ends.iter().any(|end| !end.region.is_empty()));
    if copies.is_empty() {
        return;
    }
    let (handle, origin) =
        (handle(invocation, stream), invocation.origin(Action::Copy));
    state::with(|agent| {
        let work = agent.checker.enqueue(agent.stream(handle, invocation.context));
        let mut ended = None;
        for [from, to] in copies {
            let action = match [&from, &to].map(|end| end.place == Place::Device) {
                [false, true] => Action::Upload,
                [true, false] => Action::Download,
                _ => Action::Copy,
            };
            let has_ended = match (&from.place, &to.place) {
                (Place::Pinned(_), Place::Device)
                | (Place::Device, Place::Pinned(_)) => !is_async,
                (_, place) => *place != Place::Device,
            };
            if has_ended {
                ended = Some(work.end().clone());
            } else if !is_async && from.place == Place::Pageable {
                // It waits for its stream, and returns once the bytes are staged.
                ended = Some(work.beginning());
            }
            let source = Source::from(Origin { action, ..origin.clone() });
            for (End { region, place }, mode) in [(from, Mode::Read), (to, Mode::Write)]
            {
                let is_new_tensor = mode == Mode::Write && operators::is_new(&region);
                if place != Place::Pageable {
                    agent.access(
                        &work,
                        region.clone(),
                        mode,
                        Source { is_new_tensor, ..source.clone() },
                    );
                }
                if let (Place::Pinned(pages), false) = (place, has_ended) {
                    agent.watch(&work, &region, mode, pages);
                }
            }
            agent.tally(Tally::Copies);
        }
        if let Some(ended) = ended.filter(|_| !work.is_captured()) {
            agent.learn(&ended);
        }
    });
}

pub fn memset(invocation: &Invocation, region: Region, stream: Option<usize>) {
    let (handle, is_async) = (handle(invocation, stream), stream.is_some());
    let source = Source {
        is_new_tensor: operators::is_new(&region),
        ..invocation.origin(Action::Memset).into()
    };
    state::with(|agent| {
        let work = agent.checker.enqueue(agent.stream(handle, invocation.context));
        let pinned = agent.memory.protectable(region.bounds().start);
        agent.access(&work, region.clone(), Mode::Write, source);
        match pinned {
            Some(pages) if is_async => agent.watch(&work, &region, Mode::Write, pages),
            Some(_) => agent.learn(work.end()),
            None => {}
        }
        agent.tally(Tally::Copies);
    });
}
