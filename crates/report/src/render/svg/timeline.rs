//! Timelines on one clock. Each host call carries a number, and a key gives its code.

use super::canvas::{Canvas, Font, LINE, Place, Scale};
use super::palette::Ink;
use super::stall::{self, Cut, is_stall};
use crate::recording::{HOST_LANE, Role, Span, Timeline};
use crate::render::{distinct, grouped, units};
use plotters::style::text_anchor::HPos;
use std::collections::{BTreeSet, HashMap, HashSet};

const LANE: i32 = 16;
const LANE_GAP: i32 = 4;
const NUMBER_WIDTH: i32 = 17;
const BAND: f64 = 0.35;
/// In a lane with a span for every so many pixels, the thin ones are shaded by their true width.
const CROWDED: i32 = 14;

/// Spans whose middles are nearer than this share one label.
const ONE_PLACE: i32 = 5;

pub(super) fn draw(canvas: &mut Canvas, headed: &[(String, &Timeline)]) {
    let timelines: Vec<&Timeline> =
        headed.iter().map(|(_, timeline)| *timeline).collect();
    let calls = key(&timelines);
    let lanes = timelines.iter().flat_map(|timeline| &timeline.lanes);
    let left = lanes.map(|lane| Font::Small.width(lane) + 8).max().unwrap_or(0);
    let sheet = Sheet {
        left: left.min(canvas.width / 3),
        listed: calls.iter().map(|&(number, call)| (call, number)).collect(),
        letters: letters(&calls),
    };

    let turns: Option<Vec<Timeline>> =
        timelines.iter().map(|one| steady_turn(one)).collect();
    let headlines = if turns.is_some() {
        vec![String::new(); headed.len()]
    } else {
        headlines(&timelines)
    };
    let rows = headed
        .iter()
        .zip(headlines)
        .map(|((heading, timeline), headline)| Row { heading, headline, timeline });
    canvas.places = sheet.on_one_axis(canvas, &Vec::from_iter(rows), turns.is_some());
    if let Some(turns) = &turns {
        let headings =
            Vec::from_iter(headed.iter().map(|(heading, _)| match headed.len() {
                1 => "One steady turn, enlarged".into(),
                _ => format!("{heading}: one turn, enlarged"),
            }));
        let rows = headings.iter().zip(turns).map(|(heading, timeline)| Row {
            heading,
            headline: units::time(timeline.end_ns() as f64),
            timeline,
        });
        sheet.on_one_axis(canvas, &Vec::from_iter(rows), false);
    }

    let has_stall = timelines.iter().flat_map(|one| &one.spans).any(is_stall);
    explain(
        canvas,
        &calls,
        &timelines,
        has_stall.then_some((Ink::Of(Role::Kernel), stall::PALE, "stall")),
    );
}

/// A timeline with no clock, on which a band marks the stretch where two spans may overlap.
pub(super) fn draw_race(
    canvas: &mut Canvas,
    timeline: &Timeline,
    (from, to): (u64, u64),
) {
    let left = timeline.lanes.iter().map(|lane| Font::Small.width(lane) + 8).max();
    let scale = Scale::covering(
        [timeline.end_ns() as f64],
        left.unwrap_or(0),
        canvas.width - 4,
    );
    numbers(
        canvas,
        &scale,
        timeline.host_spans().collect(),
        &HashMap::new(),
        &Letters::new(),
    );
    let height = timeline.lanes.len() as i32 * (LANE + LANE_GAP);
    // Over an empty host's lane, the band would look like a bar.
    let is_host_in_it = timeline.host_spans().any(|span| span.end_ns > from);
    let top = canvas.y - LANE_GAP + if is_host_in_it { 0 } else { LANE + LANE_GAP };
    let [from, to] = [from, to].map(|time| scale.at(time as f64));
    canvas.rectangle((from, top), (to, canvas.y + height), Ink::Wrong, BAND);
    for name in &timeline.lanes {
        let spans = timeline.spans.iter().filter(|span| span.lane == *name);
        lane(canvas, &scale, name, spans.collect(), |span| span.role);
    }
    canvas.y += 8;
    explain(
        canvas,
        &key(&[timeline]),
        &[timeline],
        Some((Ink::Wrong, BAND, "both use the same bytes")),
    );
    canvas.note("One order that CUDA allows. The lengths are not measured.");
}

/// The key to the numbers, and the legend.
fn explain(
    canvas: &mut Canvas,
    calls: &[(u32, &str)],
    timelines: &[&Timeline],
    extra: Option<(Ink, f64, &str)>,
) {
    let letters = letters(calls);
    for &(number, call) in calls {
        let at = (NUMBER_WIDTH, canvas.y + LINE / 2 + 1);
        canvas.text(
            &label(&letters, number, call),
            at,
            HPos::Right,
            Font::Small,
            Ink::Text,
        );
        canvas.paragraph(call, NUMBER_WIDTH + 7, canvas.width, Font::Code, Ink::Text);
    }
    canvas.y += 4;
    let roles =
        distinct(timelines.iter().flat_map(|one| one.spans.iter().map(colouring(one))));
    let swatch = |&role: &Role| (Ink::Of(role), 1.0, role_name(role));
    canvas.legend(&roles.iter().map(swatch).chain(extra).collect::<Vec<_>>());
}

struct Row<'a> {
    heading: &'a str,
    /// In bold, beside it.
    headline: String,
    timeline: &'a Timeline,
}

struct Sheet<'a> {
    /// The room for the lanes' names.
    left: i32,
    /// The number of each call that has none of its own.
    listed: HashMap<&'a str, u32>,
    letters: Letters<'a>,
}

impl Sheet<'_> {
    /// An `overview` numbers only the calls that are long enough to see.
    fn on_one_axis(
        &self,
        canvas: &mut Canvas,
        rows: &[Row],
        overview: bool,
    ) -> Vec<Place> {
        let cut = Cut::of(rows.iter().map(|row| row.timeline));
        let ends = rows.iter().map(|row| cut.drawn(row.timeline.end_ns()) as f64);
        let (scale, mut places) =
            (Scale::covering(ends, self.left, canvas.width - 4), Vec::new());
        for Row { heading, headline, timeline } in rows {
            let timeline = &cut.apply(timeline);
            canvas.labelled(heading, Font::Strong, headline);
            let is_wide = |span: &&Span| {
                scale.at(span.duration_ns() as f64) - scale.from >= NUMBER_WIDTH
            };
            // A loop's calls come round again, and one number for each is enough.
            let mut seen = HashSet::new();
            let numbered = timeline
                .host_spans()
                .filter(|span| !overview || is_wide(span) && seen.insert(&span.call));
            numbers(canvas, &scale, numbered.collect(), &self.listed, &self.letters);
            let top = canvas.y;
            let [from, to] =
                [scale.from, scale.at(timeline.end_ns() as f64)].map(i64::from);
            places.push([
                from,
                to,
                top.into(),
                (LANE + LANE_GAP).into(),
                cut.at_ns as i64,
                cut.ns as i64,
            ]);
            let mut by_lane =
                HashMap::<_, _>::from_iter(grouped(&timeline.spans, |span| &span.lane));
            let colour = colouring(timeline);
            for name in &timeline.lanes {
                lane(
                    canvas,
                    &scale,
                    name,
                    by_lane.remove(name).unwrap_or_default(),
                    &colour,
                );
            }
            cut.mark(canvas, &scale, top);
            canvas.y += 8;
        }
        cut.axis(canvas, &scale);
        places
    }
}

/// Each one's length. But where those are all alike and the host's waits are not, the waits are the point.
fn headlines(timelines: &[&Timeline]) -> Vec<String> {
    let waited = |one: &Timeline| {
        one.host_spans()
            .filter(|span| span.role == Role::Waiting)
            .map(|span| span.duration_ns() as f64)
            .sum()
    };
    let spread = |of: &dyn Fn(&Timeline) -> f64| {
        let all = || timelines.iter().map(|one| of(one).max(1.0));
        all().fold(1.0, f64::max) / all().fold(f64::MAX, f64::min)
    };
    let is_about_waits =
        spread(&|one| one.end_ns() as f64) < 1.1 && spread(&waited) > 2.0;
    let headline = |one: &&Timeline| match waited(one) {
        _ if !is_about_waits => units::time(one.end_ns() as f64),
        0.0 => "no wait".into(),
        time => format!("waits {}", units::time(time)),
    };
    timelines.iter().map(headline).collect()
}

/// The first turn of a lesson's loop in which the host keeps pace with the kernels, from time 0.
fn steady_turn(timeline: &Timeline) -> Option<Timeline> {
    let first = timeline.host_spans().next().filter(|span| span.number.is_some())?;
    // Other threads' work is far longer than a turn.
    if timeline.lanes.iter().any(|lane| lane.starts_with("worker")) {
        return None;
    }
    let calls = Vec::from_iter(timeline.host_spans());
    let turns = Vec::from_iter(calls.chunk_by(|_, next| next.call != first.call));
    let [_, _, before, .., _] = turns[..] else { return None };
    // What follows the loop is no part of its last turn.
    let bounds = |turn: &&[&Span]| {
        (turn[0].start_ns, turn[turn.len().min(before.len()) - 1].end_ns)
    };
    let kernels =
        Vec::from_iter(timeline.queued(Role::Kernel).map(|span| span.start_ns));
    let pace = if let [.., a, b] = kernels[..] { a.abs_diff(b) } else { 0 };
    let keeps_pace =
        |(from, to): &(u64, u64)| to.abs_diff(*from).abs_diff(pace) < pace / 10;
    let (from, to) =
        turns[2..].iter().map(bounds).find(keeps_pace).or(turns.last().map(bounds))?;

    let within =
        timeline.spans.iter().filter(|span| span.start_ns <= to && span.end_ns >= from);
    let cut = |span: &Span| Span {
        start_ns: span.start_ns.max(from) - from,
        end_ns: span.end_ns.min(to) - from,
        ..span.clone()
    };
    let (lanes, spans) = (timeline.lanes.clone(), within.map(cut).collect());
    Some(Timeline { name: String::new(), label: String::new(), lanes, spans })
}

/// A lesson's `copy_from_slice` is recorded as filling pinned memory, even in a run that has none.
fn colouring(timeline: &Timeline) -> impl Fn(&Span) -> Role + use<> {
    let has = |role| timeline.queued(role).next().is_some();
    let is_all_pageable = has(Role::Pageable) && !has(Role::Pinned);
    move |span| match span.role {
        Role::Pinning if is_all_pageable && span.number.is_some() => Role::Host,
        role => role,
    }
}

fn role_name(role: Role) -> &'static str {
    match role {
        Role::Pageable => "pageable copy",
        Role::Pinned => "pinned copy",
        Role::Pinning => "filling pinned memory",
        Role::Kernel => "kernel",
        Role::Waiting => "waiting",
        Role::Host => "other host work",
    }
}

/// Each call with its number: the one in the lesson, or else its place among the calls.
fn key<'a>(timelines: &[&'a Timeline]) -> Vec<(u32, &'a str)> {
    let spans = timelines.iter().flat_map(|timeline| &timeline.spans);
    match spans.map(|span| Some((span.number?, &*span.call))).collect() {
        Some(numbered) => Vec::from_iter::<BTreeSet<_>>(numbered),
        None => (1..).zip(merged_calls(timelines)).collect(),
    }
}

type Letters<'a> = HashMap<(u32, &'a str), char>;

/// Two versions of a lesson may give one number to different calls. `calls` are in order.
fn letters<'a>(calls: &[(u32, &'a str)]) -> Letters<'a> {
    let shared = calls.chunk_by(|a, b| a.0 == b.0).filter(|alike| alike.len() > 1);
    shared.flat_map(|alike| alike.iter().copied().zip('a'..='z')).collect()
}

fn label(letters: &Letters, number: u32, call: &str) -> String {
    letters
        .get(&(number, call))
        .map_or(number.to_string(), |letter| format!("{number}{letter}"))
}

/// Every distinct host call. One that only a later timeline makes goes ahead of the call
/// that follows it, so that a program and its fix read as one listing.
fn merged_calls<'a>(timelines: &[&'a Timeline]) -> Vec<&'a str> {
    // Each call, or the end for `None`, and the calls that were put just ahead of it.
    let mut ahead: HashMap<Option<&str>, Vec<&str>> = HashMap::new();
    let mut known = HashSet::new();
    for timeline in timelines {
        let own = distinct(timeline.host_spans().map(|span| span.call.as_str()));
        for (index, &call) in
            own.iter().enumerate().filter(|(_, call)| known.insert(**call))
        {
            ahead.entry(own.get(index + 1).copied()).or_default().push(call);
        }
    }
    // From the end backwards, since a long program would overflow a recursion.
    let (mut calls, mut waiting) =
        (Vec::new(), ahead.remove(&None).unwrap_or_default());
    while let Some(call) = waiting.pop() {
        calls.push(call);
        waiting.extend(ahead.remove(&Some(call)).unwrap_or_default());
    }
    calls.reverse();
    calls
}

/// Numbers the host's calls from left to right, pushing apart those that would touch.
fn numbers(
    canvas: &mut Canvas,
    scale: &Scale,
    mut spans: Vec<&Span>,
    listed: &HashMap<&str, u32>,
    letters: &Letters,
) {
    let room = ((scale.to - scale.from) / NUMBER_WIDTH) as usize;
    let middle =
        |span: &Span| scale.at(span.start_ns as f64 + span.duration_ns() as f64 / 2.0);
    // A lesson's calls follow its lines, but a trace's only repeat.
    let repeats = spans.iter().all(|span| span.number.is_none())
        && distinct(spans.iter().map(|span| &span.call)).len() < spans.len();
    let touch = |pair: &[&Span]| middle(pair[1]) - middle(pair[0]) < NUMBER_WIDTH;
    if spans.len() > room.min(12) || repeats && spans.windows(2).any(touch) {
        // Too many: each call is numbered only where it is longest.
        spans.sort_by_key(|span| std::cmp::Reverse(span.duration_ns()));
        let mut seen = HashSet::new();
        spans.retain(|span| seen.insert(&span.call));
        spans.truncate(room);
        spans.sort_by_key(|span| 2 * span.start_ns + span.duration_ns());
    }
    let mut marks: Vec<(i32, Vec<(u32, String)>)> = Vec::new();
    for span in spans {
        let middle = middle(span);
        let number = span.number.or(listed.get(&*span.call).copied()).unwrap_or(0);
        let mark = (number, label(letters, number, &span.call));
        match marks.last_mut() {
            Some((place, run))
                if middle - *place < ONE_PLACE
                    && run.last().and_then(|last| last.0.checked_add(1))
                        == Some(number) =>
            {
                run.push(mark)
            }
            _ => marks.push((middle, vec![mark])),
        }
    }
    let labels = Vec::from_iter(marks.iter().map(|(_, run)| match &run[..] {
        [(_, first), .., (_, last)] => format!("{first}–{last}"),
        _ => run[0].1.clone(),
    }));
    let width = |label: &String| (Font::Small.width(label) + 2).max(NUMBER_WIDTH);
    let (mut taken, mut needed) =
        (scale.from - NUMBER_WIDTH / 2, labels.iter().map(width).sum::<i32>());
    for ((middle, _), label) in marks.iter().zip(&labels) {
        let left = (middle - width(label) / 2).max(taken).min(scale.to + 4 - needed);
        let x = left + width(label) / 2;
        canvas.text(label, (x, canvas.y + 10), HPos::Center, Font::Small, Ink::Text);
        canvas.line(&[(x, canvas.y + 17), (*middle, canvas.y + 26)], Ink::Muted, 1);
        (taken, needed) = (left + width(label), needed - width(label));
    }
    canvas.y += 26;
}

fn lane(
    canvas: &mut Canvas,
    scale: &Scale,
    name: &str,
    mut spans: Vec<&Span>,
    colour: impl Fn(&Span) -> Role,
) {
    let (top, bottom) = (canvas.y, canvas.y + LANE);
    canvas.text(name, (0, top + LANE / 2), HPos::Left, Font::Small, Ink::Muted);
    canvas.rectangle((scale.from, top), (scale.to, bottom), Ink::Grid, 0.3);
    // Widest first, so that a sliver is never hidden by its neighbour.
    spans.sort_by_key(|span| std::cmp::Reverse(span.duration_ns()));
    // A lesson's calls are each pointed at by number, and must all stay plain to see.
    let is_crowded = spans.iter().filter(|span| span.number.is_none()).count() as i32
        > (scale.to - scale.from) / CROWDED;
    for span in spans {
        // Many slivers, each widened to be seen, would look like a solid bar.
        let true_width =
            span.duration_ns() as f64 / scale.end * f64::from(scale.to - scale.from);
        let opacity = if is_crowded {
            (true_width * 50.0).round().clamp(15.0, 100.0) / 100.0
        } else if is_stall(span) && name != HOST_LANE {
            stall::PALE
        } else {
            1.0
        };
        let from = scale.at(span.start_ns as f64);
        let to = (scale.at(span.end_ns as f64) - 1)
            .max(from + if span.number.is_some() && name != HOST_LANE { 4 } else { 2 });
        // Waits are thin: nothing is being done, and shape should say so as well as colour.
        let inset = if span.role == Role::Waiting && name == HOST_LANE { 4 } else { 0 };
        canvas.rectangle(
            (from, top + inset),
            (to, bottom - inset),
            Ink::Of(colour(span)),
            opacity,
        );
    }
    canvas.y += LANE + LANE_GAP;
}
