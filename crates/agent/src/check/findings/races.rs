//! Puts a race in the log, or counts it again.

use super::verdicts::Case;
use crate::check::log::Counter;
use crate::check::origin::Source;
use crate::check::state::Agent;
use inflight_races::{Collision, Conflict, Origin, Stream};
use inflight_wire::log::{Action, Aim, Doubt, Race, Record, Tally};
use std::sync::Arc;

/// Each side, and all else that the log tells two races apart by.
pub type Key =
    ([(u64, Action, bool); 2], Option<usize>, Option<Doubt>, Arc<str>, Vec<usize>);

/// Whether PyTorch's allocator has given the first's memory to another tensor.
pub fn is_new_block(Conflict { first, second, .. }: &Conflict<Source>) -> bool {
    let [old, new] = [first, second].map(|one| {
        one.origin
            .buffer
            .as_ref()
            .filter(|buffer| buffer.is_block && one.origin.replay.is_none())
    });
    old.zip(new).is_some_and(|(old, new)| old.number < new.number)
}

impl Agent {
    /// `record_stream` does nothing for the stream that a block was allocated on.
    fn is_reuse(&self, conflict: &Conflict<Source>) -> bool {
        let own = conflict.first.origin.buffer.as_ref().and_then(|block| block.stream);
        let used =
            self.checker.stream_named(conflict.first_stream).map(
                |stream| match stream {
                    Stream::Created { handle, .. } => handle,
                    _ => 0,
                },
            );
        is_new_block(conflict) && (own.is_none() || own != used)
    }

    /// Returns its count, and its place among the log's races.
    pub(super) fn count_race(
        &mut self,
        case: &Case,
        collision: &Collision,
        doubt: Option<Doubt>,
    ) -> Option<(Counter, usize)> {
        let conflict = &case.conflict;
        let sides = std::array::from_fn(|at| {
            let source = &[&conflict.first, &conflict.second][at].origin;
            (source.site(), source.origin.action, collision.writes[at])
        });
        let key = (
            sides,
            case.superseded_by,
            doubt,
            case.test.clone(),
            case.ordered_by.clone(),
        );
        let streams = (conflict.first_stream, conflict.second_stream);
        let can_lead = doubt.is_none()
            && case.superseded_by.is_none()
            && case.ordered_by.is_empty();
        let is_between = |(at, _): &&(u64, usize)| {
            conflict.first_moment.sequence < *at && *at <= conflict.second_moment
        };
        let leader = self
            .findings
            .leaders
            .get(&streams)
            .filter(is_between)
            .map(|one| one.1)
            .filter(|_| can_lead);

        let Some((counter, place)) = self
            .findings
            .races
            .get(&key)
            .copied()
            .or_else(|| self.add_race(key, case, collision, leader))
        else {
            self.tally(Tally::UnlistedRaces);
            return None;
        };
        if can_lead && leader.is_none() && !self.is_reuse(conflict) {
            self.findings.leaders.insert(streams, (conflict.second_moment, place));
        }
        let on_host = Some((place, conflict.first_moment.sequence))
            .filter(|_| conflict.second_stream.is_none());
        let is_repeat = on_host.is_some()
            && std::mem::replace(&mut self.findings.last_on_host, on_host) == on_host;
        counter.add(u64::from(!is_repeat || doubt == Some(Doubt::Unfinished)));
        Some((counter, place))
    }

    fn add_race(
        &mut self,
        key: Key,
        case: &Case,
        collision: &Collision,
        follows: Option<usize>,
    ) -> Option<(Counter, usize)> {
        if std::mem::replace(&mut self.findings.is_full, true) {
            return None;
        }
        let conflict @ Conflict { first, second, .. } = &case.conflict;
        let first_side =
            self.side(&first.origin, collision.writes[0], Some(conflict.first_stream))?;
        let buffer =
            first.origin.buffer.as_ref().map_or(0..0, |buffer| buffer.bytes.clone());
        // The CPU is seen to touch one byte, and most likely goes on.
        let end = if conflict.second_stream.is_none() {
            first.region.bounds().end
        } else {
            collision.bytes.end
        };
        let race = Race {
            aim: Aim {
                site: first_side.site,
                gap_ns: second.origin.time.saturating_sub(first.origin.time),
                buffer_bytes: buffer.len(),
                offset: collision.bytes.start.saturating_sub(buffer.start),
                bytes: end - collision.bytes.start,
                has_load_between: case.last_load > first.origin.time,
            },
            first: first_side,
            second: self.side(
                &second.origin,
                collision.writes[1],
                conflict.second_stream,
            )?,
            address: collision.bytes.start,
            bytes: if conflict.second_stream.is_none() {
                first.region.bounds().len()
            } else {
                collision.bytes.len()
            },
            doubt: key.2,
            waited_too_early: conflict.waited_too_early,
            is_last_of_stream: conflict.is_last_of_stream,
            is_reuse: self.is_reuse(conflict),
            superseded_by: case.superseded_by,
            follows,
            test: case.test.to_string(),
            ordered_by: case.ordered_by.clone(),
        };
        let counter = self.findings.log.append(&Record::Race(race.into()))?;
        self.findings.is_full = false;
        let place = self.findings.races.len();
        Some(*self.findings.races.entry(key).or_insert((counter, place)))
    }
}
