//! Each line that waits, with its verdict and its price. These types are the output of `--json`.

use crate::copies::{Kind, NeedlessCopy};
use crate::lines::Line;
use crate::orders::Orders;
use crate::text::located;
use crate::verdicts::Verdict;
use crate::{edits, jax};
use inflight_attach::{Place, Places};
use inflight_check::{Edit, Race, Suppressions, explained};
use inflight_diagnose::{Prices, Windows};
use inflight_trace::Process;
use inflight_wire::log::Action;
use serde::{Deserialize, Serialize};
use std::collections::{BTreeSet, HashMap};

/// So many needless copies are given, and so many pairs for each wait.
const MOST_COPIES: usize = 200;
const MOST_GUARDS: usize = 3;

#[derive(Serialize, Deserialize)]
pub struct Wait {
    pub place: Place,
    /// The library's line.
    pub inside: Option<Place>,
    pub source: Option<String>,
    pub verdict: Verdict,
    pub saves_us: f64,
    pub guards: Vec<Race>,
    /// What takes the wait out, as a statement or in words.
    pub edit: Option<String>,
    pub replacement: Option<Edit>,
    /// Why it is undecided, or which other wait must stay if this read of a value goes.
    pub why: Option<String>,
    pub reads_value: bool,
    /// Whether it guards something though it is there for another purpose.
    pub is_accidental: bool,
    /// Whether it is among the needless ones that can all go.
    pub goes_together: bool,
    pub is_allowed: bool,
    /// The lines around it, each after its number.
    pub excerpt: Vec<(u32, String)>,
}

#[derive(Serialize, Deserialize)]
pub struct Report {
    pub command: Vec<String>,
    /// `None` if nothing repeats.
    pub steps: Option<usize>,
    pub step_us: f64,
    /// With all those gone that can go together.
    pub together_step_us: f64,
    pub waits: Vec<Wait>,
    pub copies: Vec<NeedlessCopy>,
}

impl Wait {
    pub(crate) fn undecided(line: &Line, places: &mut Places) -> Self {
        Self {
            place: line.own.clone(),
            inside: line.inside.clone(),
            source: places.source(&line.own),
            verdict: Verdict::Undecided,
            saves_us: 0.0,
            guards: Vec::new(),
            edit: None,
            replacement: None,
            why: None,
            reads_value: false,
            is_accidental: false,
            goes_together: false,
            is_allowed: false,
            excerpt: places.excerpt(&line.own, 3),
        }
    }
}

/// A line's calls in the steady steps, and one of their stacks.
struct Called {
    starts: BTreeSet<u64>,
    stack: Vec<Place>,
}

type Calls = HashMap<Line, Called>;

fn steady_calls(recorded: &Process, prices: &Prices, places: &mut Places) -> Calls {
    let mut calls = Calls::new();
    for (frames, mut starts) in recorded.other_calls() {
        starts.retain(|&call| prices.is_steady(call));
        let stack = places.of(frames);
        if let Some(line) = Line::of(&stack).filter(|_| !starts.is_empty()) {
            calls
                .entry(line)
                .or_insert(Called { starts: BTreeSet::new(), stack })
                .starts
                .extend(starts);
        }
    }
    calls
}

impl Report {
    /// Of one process.
    pub fn new(
        orders: &mut Orders,
        recorded: &Process,
        allowed: &Suppressions,
    ) -> Result<Self, String> {
        let (mut trace, mut events) = (Vec::new(), Windows::default());
        recorded.write(&mut trace, "").map_err(|error| error.to_string())?;
        events.read(&mut &trace[..])?;
        events.price(|prices| {
            let mut places = std::mem::take(&mut orders.places);
            // XLA's own threads make JAX's calls, at no line of the program's.
            let calls = if recorded.is_jax() {
                Calls::new()
            } else {
                steady_calls(recorded, prices, &mut places)
            };
            let mut report =
                Self::of_waits(orders, &calls, prices, allowed, &mut places);
            report.add_copies(orders, &calls, prices);
            if let Some(&(.., process)) = orders.waits.first() {
                edits::suggest(
                    &mut report.waits,
                    &orders.processes[process].program,
                    &mut places,
                );
            }
            report.add_unjudged(orders, &calls, prices, allowed, &mut places);
            if recorded.is_jax() {
                (report.waits, report.together_step_us) =
                    jax::waits(recorded, prices, allowed, &mut places)?;
            }
            report.sort();
            orders.places = places;
            Ok(report)
        })?
    }

    fn sort(&mut self) {
        self.waits.sort_by(|a, b| {
            b.saves_us.total_cmp(&a.saves_us).then(a.place.line.cmp(&b.place.line))
        });
    }

    /// Adds the lines that wait only in another process, such as the rank that logs.
    pub fn include(mut self, other: Self) -> Self {
        for wait in other.waits {
            if self
                .waits
                .iter()
                .all(|own| (&own.place, &own.inside) != (&wait.place, &wait.inside))
            {
                self.waits.push(Wait { goes_together: false, ..wait });
            }
        }
        self.sort();
        self
    }

    fn of_waits(
        orders: &Orders,
        calls: &Calls,
        prices: &Prices,
        allowed: &Suppressions,
        places: &mut Places,
    ) -> Self {
        let (none, staged) = (BTreeSet::new(), prices.staged_uploads());
        // An upload from pageable memory holds the host while it is staged, whatever it is told.
        let without = |lines: &[&Line]| {
            prices.step_us(
                &lines
                    .iter()
                    .flat_map(|&line| calls[line].starts.difference(&staged))
                    .copied()
                    .collect(),
                &none,
            )
        };
        let step_us = without(&[]);
        let steady = orders.waits.iter().filter(|(line, ..)| calls.contains_key(line));
        let mut rows = Vec::from_iter(steady.map(|(line, side, process)| {
            (
                line,
                side,
                process,
                orders.judge(line),
                (step_us - without(&[line])).max(0.0),
            )
        }));
        rows.sort_by(|a, b| b.4.total_cmp(&a.4));
        let together = orders.together(
            rows.iter()
                .filter(|row| row.3.verdict == Verdict::Needless)
                .map(|row| row.0),
        );

        let pairs = rows.iter().flat_map(|row| row.3.guards.iter().take(MOST_GUARDS));
        let mut guards = explained(
            &Vec::from_iter(
                pairs.map(|pair| (&pair.race, &orders.processes[pair.process])),
            ),
            places,
        )
        .into_iter();
        let waits =
            rows.into_iter().map(|(line, side, &process, judged, saves_us)| Wait {
                place: line.own.clone(),
                inside: line.inside.clone(),
                source: side.source.clone(),
                verdict: judged.verdict,
                saves_us,
                guards: guards
                    .by_ref()
                    .take(judged.guards.len().min(MOST_GUARDS))
                    .collect(),
                edit: edits::in_words(
                    if judged.reads_value && judged.verdict == Verdict::Guards { Verdict::Value } else { judged.verdict },
                    side,
                    orders.processes[process].loaded,
                )
                .map(String::from),
                replacement: None,
                why: judged.why.or_else(|| {
let other = orders.relieved_by(line, &together).filter(|_| judged.verdict == Verdict::Value)?;
Some(format!("Keep either this or the wait at {}. With both gone, there is a race.", located(&other.own, other.inside.as_ref())))
}),
                reads_value: judged.reads_value,
                is_accidental: judged.verdict == Verdict::Guards
                    && (judged.reads_value || side.action == Action::Free),
                goes_together: together.contains(&line),
                is_allowed: allowed.find([side; 2]).is_some(),
                excerpt: places.excerpt(&line.own, 3),
            });
        Self {
            command: orders.report.command.clone(),
            steps: prices.steps(),
            step_us,
            together_step_us: without(&together).min(step_us),
            waits: waits.collect(),
            copies: Vec::new(),
        }
    }

    /// The lines that wait in the timed run, and for which the checker has no wait.
    fn add_unjudged(
        &mut self,
        orders: &Orders,
        calls: &Calls,
        prices: &Prices,
        allowed: &Suppressions,
        places: &mut Places,
    ) {
        let (waiting, staged) = (prices.waiting_calls(), prices.staged_uploads());
        for (line, Called { starts, stack }) in calls {
            let own = starts & &waiting;
            if own.is_empty() || orders.waits.iter().any(|(judged, ..)| judged == line)
            {
                continue;
            }
            let upload = orders
                .copies
                .get(&(line.clone(), Action::Upload))
                .filter(|_| own.is_subset(&staged));
            let why = match upload {
                Some(_) => {
                    "It waits while its pageable source is read. The CPU's later writes to that are not seen. Pin the source, and run this again."
                }
                None => {
                    "It waited in the timed run, but not in the checked one. Make both runs take the same path, and run this again."
                }
            };
            let operator = upload.and_then(|copies| copies.side.operator.as_ref());
            self.waits.push(Wait {
                saves_us: (self.step_us - prices.step_us(&own, &BTreeSet::new()))
                    .max(0.0),
                why: Some(why.into()),
                is_allowed: allowed.find_among(stack, operator).is_some(),
                ..Wait::undecided(line, places)
            });
        }
    }

    fn add_copies(&mut self, orders: &Orders, calls: &Calls, prices: &Prices) {
        for ((line, action), copies) in &orders.copies {
            let Some(Called { starts: own, .. }) = calls.get(line) else { continue };
            let is_value = self.waits.iter().any(|wait| {
                wait.reads_value
                    && (&wait.place, &wait.inside) == (&line.own, &line.inside)
            });
            let kind = Kind::of(
                copies,
                *action,
                own.len() as f64 / self.steps.unwrap_or(1) as f64,
                is_value,
            );
            self.copies.extend(kind.filter(|_| self.copies.len() < MOST_COPIES).map(
                |kind| NeedlessCopy {
                    kind,
                    place: line.own.clone(),
                    inside: line.inside.clone(),
                    source: copies.side.source.clone(),
                    bytes: copies.bytes,
                    saves_us: (self.step_us - prices.step_us(own, own)).max(0.0),
                },
            ));
        }
        self.copies.sort_by(|a, b| {
            b.saves_us.total_cmp(&a.saves_us).then(a.place.line.cmp(&b.place.line))
        });
    }

    /// From its JSON, with today's advice.
    pub fn parse(json: &str) -> serde_json::Result<Self> {
        let mut report: Self = serde_json::from_str(json)?;
        report
            .waits
            .iter_mut()
            .flat_map(|wait| &mut wait.guards)
            .for_each(Race::advise);
        Ok(report)
    }

    /// How many `--deny` objects to.
    pub fn denied(&self) -> usize {
        self.waits.iter().filter(|wait| !wait.is_allowed).count()
    }
}
