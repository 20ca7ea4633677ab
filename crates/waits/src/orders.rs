//! The first run: which pairs of accesses each line's waits order.

use crate::lines::Line;
use inflight_attach::Places;
use inflight_check::{Options, Process, Report, Session, Side};
use inflight_wire::WAITS_VARIABLE;
use inflight_wire::log::{self, CopyCount, Record};
use std::collections::HashMap;
use std::process::Command;

/// Two accesses that race once the waits of all these lines are gone.
pub struct Pair {
    pub race: log::Race,
    pub process: usize,
    /// Those of its sides.
    pub sides: [Option<Line>; 2],
    pub ordered_by: Vec<Line>,
}

/// One line's copies in one direction.
pub struct Copies {
    pub side: Side,
    pub bytes: usize,
    /// By `CopyCount`.
    pub counts: [u64; CopyCount::ALL.len()],
}

pub struct Orders {
    /// Of the program as it stands.
    pub report: Report,
    pub(crate) processes: Vec<Process>,
    /// In the order of their first waits, each with one of its calls and that call's process.
    pub(crate) waits: Vec<(Line, Side, usize)>,
    pub(crate) pairs: Vec<Pair>,
    pub(crate) copies: HashMap<(Line, log::Action), Copies>,
    pub(crate) places: Places,
}

/// The inner error is that of a command which cannot be started.
pub fn check(
    options: &Options,
    command: &mut Command,
) -> Result<std::io::Result<Orders>, String> {
    let session = Session::new(options)?;
    Ok(session.run(command.env(WAITS_VARIABLE, "1"), |_| {}).map(|report| {
        let (waits, pairs, copies) = Default::default();
        let mut orders = Orders {
            report,
            processes: Vec::new(),
            waits,
            pairs,
            copies,
            places: std::mem::take(&mut session.places()),
        };
        for process in session.processes() {
            orders.add(&process);
            orders.processes.push(process);
        }
        orders
    }))
}

impl Orders {
    fn add(&mut self, process: &Process) {
        let (at, mut own, mut lines) =
            (self.processes.len(), Vec::new(), HashMap::new());
        let mut line = |stack: usize, places: &mut Places| {
            lines
                .entry(stack)
                .or_insert_with(|| Line::of(&places.of(&process.stack(stack))))
                .clone()
        };
        for (record, count) in &process.records {
            match record {
                Record::Wait(side) => {
                    let found = line(side.stack, &mut self.places);
                    if let Some(new) = found
                        .clone()
                        .filter(|new| self.waits.iter().all(|(old, ..)| old != new))
                    {
                        self.waits.push((
                            new,
                            Side::new(side, process, &mut self.places),
                            at,
                        ));
                    }
                    own.push(found);
                }
                Record::Race(race) if *count > 0 && !race.ordered_by.is_empty() => {
                    let ordered_by = race
                        .ordered_by
                        .iter()
                        .filter_map(|&wait| own.get(wait)?.clone())
                        .collect();
                    let sides = [&race.first, &race.second]
                        .map(|side| line(side.stack, &mut self.places));
                    self.pairs.push(Pair {
                        race: (**race).clone(),
                        process: at,
                        sides,
                        ordered_by,
                    });
                }
                Record::Copies(side, bytes, which) => {
                    let Some(found) = line(side.stack, &mut self.places) else {
                        continue;
                    };
                    let new = || Copies {
                        side: Side::new(side, process, &mut self.places),
                        bytes: *bytes,
                        counts: [0; _],
                    };
                    self.copies
                        .entry((found, side.action))
                        .or_insert_with(new)
                        .counts[*which as usize] += count;
                }
                _ => {}
            }
        }
    }

    /// Those that race once these lines no longer wait.
    pub(crate) fn without<'a>(
        &'a self,
        gone: &[&Line],
    ) -> impl Iterator<Item = &'a Pair> {
        self.pairs.iter().filter(|pair| {
            !pair.ordered_by.is_empty()
                && pair.ordered_by.iter().all(|line| gone.contains(&line))
        })
    }
}
