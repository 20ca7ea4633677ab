//! Races between processes, from each one's accesses to the memory that they share.

use crate::logs::Process;
use inflight_races::{NEVER, SharedAccess, between_processes};
use inflight_wire::log::{Aim, Doubt, Race, Record, Side};
use inflight_wire::shared::{ENTRY_BYTES, Word};
use std::collections::BTreeMap;

fn accesses(place: usize, process: &Process) -> Vec<SharedAccess> {
    let entries = process.shared.as_chunks::<ENTRY_BYTES>().0.iter().map(|entry| {
        let word = |word: Word| u64::from_ne_bytes(entry.as_chunks().0[word as usize]);
        SharedAccess {
            process: place,
            site: word(Word::Side) as usize,
            buffer: word(Word::Buffer),
            bytes: word(Word::Start)..word(Word::End),
            writes: word(Word::Writes) != 0,
            is_exact: word(Word::IsExact) != 0,
            queued: word(Word::Queued),
            received: word(Word::Received),
            awaited: word(Word::Awaited),
            ended: word(Word::Ended),
            released: word(Word::Released),
            signalled: word(Word::Signalled),
        }
    });
    entries.take_while(|one| one.queued != 0).collect()
}

fn race(pair: [&SharedAccess; 2], sides: [&Side; 2]) -> Race {
    // A child that has heard nothing since before this work was queued can only want what was there then.
    let is_late_child = sides[1].stream.is_none() && pair[1].received < pair[0].queued;
    let has_child = sides.iter().any(|side| side.stream.is_none());
    let doubt = match () {
        _ if !pair.iter().all(|one| one.is_exact) => Some(Doubt::SharedPart),
        _ if !has_child
            && pair[0].ended != NEVER
            && !pair[0].may_run_beside(pair[1]) =>
        {
            Some(Doubt::NoMessage)
        }
        _ => None,
    };
    let [first, second] = (if is_late_child { [1, 0] } else { [0, 1] })
        .map(|at| Side { writes: pair[at].writes, ..sides[at].clone() });
    let (start, end) = (
        pair[0].bytes.start.max(pair[1].bytes.start),
        pair[0].bytes.end.min(pair[1].bytes.end),
    );
    let gap_ns = if is_late_child {
        pair[0].queued - pair[1].received
    } else {
        pair[1].queued - pair[0].queued
    };
    Race {
        aim: Aim {
            site: first.site,
            gap_ns,
            buffer_bytes: 0,
            offset: 0,
            bytes: 0,
            has_load_between: false,
        },
        first,
        second,
        address: start as usize,
        bytes: (end - start) as usize,
        doubt,
        waited_too_early: false,
        is_last_of_stream: false,
        is_reuse: false,
        superseded_by: None,
        follows: None,
        test: String::new(),
        ordered_by: Vec::new(),
    }
}

/// Each with its count, and the processes of its two sides.
pub fn races(processes: &[Process]) -> Vec<(Race, u64, [&Process; 2])> {
    let sides = Vec::from_iter(processes.iter().map(|process| {
        Vec::from_iter(process.records.iter().filter_map(|(record, _)| {
            if let Record::Shared(side) = record { Some(&**side) } else { None }
        }))
    }));
    if sides.iter().filter(|own| !own.is_empty()).count() < 2 {
        return Vec::new();
    }
    let mut found = BTreeMap::new();
    let all = processes
        .iter()
        .enumerate()
        .flat_map(|(place, process)| accesses(place, process));
    between_processes(all.collect(), |earlier, later| {
        // The logs are read first, and the process may have gone on since.
        let [Some(&own), Some(&its)] =
            [earlier, later].map(|one| sides[one.process].get(one.site))
        else {
            return;
        };
        let new = race([earlier, later], [own, its]);
        let mut owners = [earlier, later].map(|one| one.process);
        if new.first.stream != own.stream {
            owners.reverse();
        }
        let key = (owners, new.first.site, new.second.site, new.doubt);
        found
            .entry(key)
            .or_insert((new, 0, owners.map(|place| &processes[place])))
            .1 += 1;
    });
    found.into_values().collect()
}
