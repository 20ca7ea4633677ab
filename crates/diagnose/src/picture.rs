//! The steps as a recording, so that they are drawn as the book's figures are.

use super::evidence::on_the_host;
use super::program::{Moment, Program};
use super::replay::Change;
use super::trace::{Activity, Interval, Kind, Memory, Work};
use super::{Shares, shares};
use inflight_report::recording::{
    Figure, FigureKind, HOST_LANE, Recording, Role, Span, Timeline, Unit, Value,
};
use std::collections::BTreeMap;

const MOST_STREAMS: usize = 6;
/// A span may be moved by this share of the step, to be drawn as one with those before it.
const FINEST: f64 = 1.0 / 400.0;
/// The longest step is drawn too, if it is so many times the median one.
const WORTH_SHOWING: f64 = 1.25;
pub const CULPRIT_LANE: &str = "culprit";

/// A lane, what its bars are called, and their colour.
type Row = (String, String, Role);
/// What the host's work in these stretches is called.
type Label<'a> = (String, &'a [Interval]);

pub fn draw(
    program: &Program,
    steps: &[Interval],
    shares: &Shares,
    culprit: Option<&Change>,
    labels: &[Label],
) -> Recording {
    let values = [
        ("Kernels", Role::Kernel, shares.kernels_us),
        (
            "Uploads and downloads that nothing hides",
            Role::Pageable,
            shares.exposed_copies_us,
        ),
        ("Copies and fills within the GPU", Role::Kernel, shares.device_copies_us),
        ("Idle, for a known reason", Role::Waiting, shares.explained_idle_us),
        ("Idle, unexplained", Role::Host, shares.unexplained_idle_us),
    ];
    let rare = [
        (
            "Communication that nothing hides",
            Role::Pinned,
            shares.exposed_communication_us,
        ),
        ("Work that the trace lacks", Role::Waiting, shares.unrecorded_us),
    ];
    let values =
        values.into_iter().chain(rare.into_iter().filter(|(.., us)| *us > 0.0));
    let (median, worst) = (shares::median(steps), shares::longest(steps));
    let mut timelines = vec![timeline(
        program,
        ("median", "The step of median length"),
        median,
        culprit,
        labels,
    )];
    timelines.extend((worst.len() > WORTH_SHOWING * median.len()).then(|| {
        timeline(program, ("worst", "The longest step"), worst, culprit, labels)
    }));
    let value = |(index, (label, role, us)): (usize, (&str, Role, f64))| Value {
        name: format!("shares/{index}"),
        label: label.into(),
        role,
        value: us * 1e3,
        unit: Unit::Nanoseconds,
    };
    let figure = |id: &str, title: &str, kind| Figure {
        id: id.into(),
        title: title.into(),
        kind,
        of: None,
    };
    Recording {
        example: "diagnosis".into(),
        values: values.enumerate().map(value).collect(),
        timelines,
        figures: vec![
            figure(
                "shares",
                "Where the GPU's time goes in the mean step",
                FigureKind::Values,
            ),
            figure(
                "step",
                "From one step's last kernel to the next one's",
                FigureKind::Timelines,
            ),
        ],
        ..Recording::default()
    }
}

pub fn role_of(work: &Work) -> Role {
    match work.kind {
        Kind::Copy(_, Memory::Pageable) => Role::Pageable,
        Kind::Copy(_, Memory::Pinned | Memory::Unknown) => Role::Pinned,
        _ => Role::Kernel,
    }
}

fn name_of(work: &Work) -> &'static str {
    if work.crosses_the_link() {
        "uploads and downloads"
    } else {
        "work within the GPU"
    }
}

/// Fewer spans that are as long in all: bridging the gaps would count them as work.
fn closed_up(in_order: Vec<Interval>, reach: f64) -> Vec<Interval> {
    let mut closed: Vec<Interval> = Vec::new();
    for one in Interval::joined(in_order.into_iter()) {
        match closed.last_mut().filter(|last| one.start <= last.end + reach) {
            Some(last) => last.end += one.len(),
            None => closed.push(one),
        }
    }
    closed
}

pub fn on_host(
    program: &Program,
    moment: &Moment,
) -> Option<(&'static str, Role, Interval)> {
    Some(match *moment {
        Moment::Busy(scope) if scope.activity == Activity::Loading => {
            ("next(DataLoader)", Role::Host, scope.time)
        }
        Moment::Busy(scope) if scope.activity == Activity::Pinning => {
            ("pin_memory()", Role::Pinning, scope.time)
        }
        Moment::Wait(call, Some(job))
            if program.jobs[job].work.correlation == call.correlation =>
        {
            ("a copy's call, which blocks", role_of(program.jobs[job].work), call.time)
        }
        Moment::Wait(call, _) => ("synchronize()", Role::Waiting, call.time),
        Moment::QueueFull(call) => {
            ("a launch, into a full queue", Role::Waiting, call.time)
        }
        _ => return None,
    })
}

/// What the change takes out. Launching is everywhere, so it has none.
pub fn culprit_bars(program: &Program, change: &Change) -> Vec<(Role, Interval)> {
    let role = match change.activities[..] {
        [] if change.spans.is_empty() => Role::Waiting,
        [Activity::Pinning] => Role::Pinning,
        _ => Role::Host,
    };
    let copies = program
        .steady_jobs()
        .filter(|(index, _)| change.removes(*index))
        .map(|(_, job)| (role_of(job.work), job.work.time));
    on_the_host(program, change).map(|(_, time)| (role, time)).chain(copies).collect()
}

fn timeline(
    program: &Program,
    (name, label): (&str, &str),
    step: Interval,
    culprit: Option<&Change>,
    labels: &[Label],
) -> Timeline {
    let mut rows: Vec<(Row, Vec<Interval>)> = Vec::new();
    let mut add = |lane: &str, call: &str, role, time: Interval| {
        let Some(time) = time.within(step) else { return };
        let row = (lane.to_owned(), call.to_owned(), role);
        match rows.iter_mut().find(|(known, _)| *known == row) {
            Some((_, times)) => times.push(time),
            None => rows.push((row, vec![time])),
        }
    };

    let mut named =
        Interval::union(labels.iter().flat_map(|(_, spans)| spans.iter().copied()));
    for (label, spans) in labels {
        spans.iter().for_each(|&span| add(HOST_LANE, label, Role::Host, span));
    }
    let held = Vec::from_iter(
        program
            .moments
            .iter()
            .filter_map(|(_, moment)| on_host(program, moment))
            .filter(|(.., time)| time.within(step).is_some()),
    );
    for &(call, role, time) in &held {
        time.without(&named)
            .into_iter()
            .for_each(|part| add(HOST_LANE, call, role, part));
    }
    named = Interval::union(
        named.into_iter().chain(held.into_iter().map(|(.., time)| time)),
    );
    step.without(&named)
        .into_iter()
        .for_each(|time| add(HOST_LANE, "Python, and launches", Role::Host, time));
    let mut busy = BTreeMap::new();
    for job in &program.jobs {
        if let Some(time) = job.work.time.within(step) {
            *busy.entry(job.work.stream).or_insert(0.0) += time.len();
        }
    }
    let mut streams = Vec::from_iter(busy);
    streams.sort_by(|a, b| b.1.total_cmp(&a.1));
    let mut lanes = vec![HOST_LANE.to_owned()];
    for &(stream, _) in streams.iter().take(MOST_STREAMS) {
        let lane = lanes.push_mut(format!("stream {stream}"));
        for job in program.jobs.iter().filter(|job| job.work.stream == stream) {
            add(lane, name_of(job.work), role_of(job.work), job.work.time);
        }
    }
    let marked = culprit.map_or(Vec::new(), |change| culprit_bars(program, change));
    if marked.iter().any(|(_, time)| time.within(step).is_some()) {
        lanes.push(CULPRIT_LANE.into());
        marked.into_iter().for_each(|(role, time)| add(CULPRIT_LANE, "", role, time));
    }
    let (mut spans, at) = (Vec::new(), |time: f64| ((time - step.start) * 1e3) as u64);
    for ((lane, call, role), mut times) in rows {
        times.sort_by(|a, b| a.start.total_cmp(&b.start));
        spans.extend(closed_up(times, step.len() * FINEST).into_iter().map(|time| {
            Span {
                lane: lane.clone(),
                call: call.clone(),
                number: None,
                role,
                start_ns: at(time.start),
                end_ns: at(time.end),
            }
        }));
    }
    spans.sort_by_key(|span| span.start_ns);
    let label = match streams.len() {
        count if count > MOST_STREAMS => {
            format!("{label}, on the busiest {MOST_STREAMS} of {count} streams")
        }
        _ => label.into(),
    };
    Timeline { name: format!("step/{name}"), label, lanes, spans }
}
