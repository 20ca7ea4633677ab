//! Copies and memsets, and which of them make the host wait.

use super::Invocation;
use crate::calls::Shape;
use crate::driver::{self, MemoryType};
use crate::fields::Fields;
use crate::memory;
use crate::origin::{Origin, Source};
use crate::{state, torch};
use inflight_races::log::{Action, Tally};
use inflight_races::{Mode, Region};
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
    fn new(region: Region, is_on_device: bool) -> Self {
        let bytes = region.bounds();
        let known = || {
            state::with(|agent| {
                let on_device =
                    agent.memory.is_on_device(bytes.start).then_some(Place::Device);
                on_device.or(agent.memory.protectable(bytes.start).map(Place::Pinned))
            })
        };
        let place = is_on_device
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
        Self { region, place }
    }

    /// One half of a `CUDA_MEMCPY2D` or `CUDA_MEMCPY3D`. An array has no address, and so no bytes here.
    fn strided(
        memory_type: u32,
        [host, device]: [usize; 2],
        corner: [usize; 3],
        strides: [usize; 2],
        size: [usize; 3],
    ) -> Self {
        const HOST: u32 = 1;
        const DEVICE: u32 = 2;
        const ARRAY: u32 = 3;
        let offset = corner[0]
            .wrapping_add(corner[1].wrapping_mul(strides[0]))
            .wrapping_add(corner[2].wrapping_mul(strides[1]));
        let start =
            if memory_type == HOST { host } else { device }.wrapping_add(offset);
        let region = Region::strided(
            start,
            size[0],
            [(size[1], strides[0] as isize), (size[2], strides[1] as isize)],
        );
        let region =
            region.filter(|_| memory_type != ARRAY).unwrap_or(Region::new(0, 0));
        Self::new(region, matches!(memory_type, DEVICE | ARRAY))
    }
}

/// Each source with its target, and the argument that holds the stream if there is one.
fn ends(fields: Fields, shape: Shape) -> (Vec<[End; 2]>, usize) {
    let linear =
        |start, bytes, is_on_device| End::new(Region::new(start, bytes), is_on_device);
    match shape {
        Shape::Linear([from, to]) => (
            vec![[(1, from), (0, to)].map(|(at, is_on_device)| {
                linear(fields.word(at), fields.word(2), is_on_device)
            })],
            3,
        ),
        Shape::Peer => {
            (vec![[2, 0].map(|at| linear(fields.word(at), fields.word(4), true))], 5)
        }
        Shape::Rows => {
            let copy = fields.follow(0);
            let end = |at: usize| {
                let word = |index: usize| copy.word(at + index);
                End::strided(
                    copy.int(2 * (at + 2)),
                    [word(3), word(4)],
                    [word(0), word(1), 0],
                    [word(6), 0],
                    [copy.word(14), copy.word(15), 1],
                )
            };
            (vec![[0, 7].map(end)], 1)
        }
        Shape::Slices => {
            let copy = fields.follow(0);
            let end = |at: usize| {
                let word = |index: usize| copy.word(at + index);
                End::strided(
                    copy.int(2 * (at + 4)),
                    [word(5), word(6)],
                    [0, 1, 2].map(word),
                    [word(9), word(9).wrapping_mul(word(10))],
                    [22, 23, 24].map(|index| copy.word(index)),
                )
            };
            (vec![[0, 11].map(end)], 1)
        }
        Shape::Batch(stream) => {
            const READ_DURING_CALL: u32 = 2;
            let mut attributes = 0;
            let copy = |index| {
                while attributes + 1 < fields.word(6)
                    && fields.follow(5).word(attributes + 1) <= index
                {
                    attributes += 1;
                }
                let mut ends = [1, 0].map(|at: usize| {
                    linear(
                        fields.follow(at).word(index),
                        fields.follow(2).word(index),
                        false,
                    )
                });
                if fields.word(6) > 0
                    && fields.follow(4).int(6 * attributes) == READ_DURING_CALL
                    && ends[0].place != Place::Device
                {
                    ends[0].place = Place::Pageable;
                }
                ends
            };
            ((0..fields.word(3)).map(copy).collect(), stream)
        }
    }
}

fn handle(invocation: &Invocation, is_async: bool, index: usize) -> usize {
    let handle =
        invocation.handle(if is_async { invocation.fields.word(index) } else { 0 });
    torch::switch::note_stream(handle, invocation.context);
    handle
}

pub fn copy(invocation: &Invocation, shape: Shape, is_async: bool) {
    let (mut copies, stream) = ends(invocation.fields, shape);
    copies.retain(|ends| ends.iter().any(|end| !end.region.is_empty()));
    if copies.is_empty() {
        return;
    }
    let (handle, origin) =
        (handle(invocation, is_async, stream), invocation.origin(Action::Copy));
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
                let is_new_tensor = mode == Mode::Write && torch::is_new(&region);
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

pub fn memset(invocation: &Invocation, element: usize, has_rows: bool, is_async: bool) {
    let word = |index| invocation.fields.word(index);
    let (dimensions, stream) = match has_rows {
        true => ([(word(3), element as isize), (word(4), word(1) as isize)], 5),
        false => ([(word(2), element as isize), (1, 0)], 3),
    };
    let Some(region) = Region::strided(word(0), element, dimensions) else { return };
    let handle = handle(invocation, is_async, stream);
    let source = Source {
        is_new_tensor: torch::is_new(&region),
        ..invocation.origin(Action::Memset).into()
    };
    state::with(|agent| {
        let work = agent.checker.enqueue(agent.stream(handle, invocation.context));
        let pinned = agent.memory.protectable(word(0));
        agent.access(&work, region.clone(), Mode::Write, source);
        match pinned {
            Some(pages) if is_async => agent.watch(&work, &region, Mode::Write, pages),
            Some(_) => agent.learn(work.end()),
            None => {}
        }
        agent.tally(Tally::Copies);
    });
}
