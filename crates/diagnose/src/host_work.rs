//! Gives each of the host's pauses to what was running, and groups them by cause and function.

use crate::causes::is_scalar;
use crate::known::{self, Facts, Known, Mark, Seen};
use crate::pauses::Pause;
use crate::program::{Moment, Program};
use crate::replay::Change;
use crate::samples::Sample;
use crate::scenes::{Scene, Scenes, Whose};
use crate::trace::{Activity, Direction, Interval, Kind, Work};
use inflight_wire::{CallKind, Scope as Awaited};
use std::collections::{BTreeMap, BTreeSet, HashMap};

/// The share of a scene's native samples that a library must have, to count as what runs there.
const LIBRARY_SHARE: f64 = 0.25;
/// A round trip's two copies differ in size by this factor at most, as from a change of type.
const RESIZED: u64 = 4;
/// Taken for a loader whose workers were not counted.
const FEW_WORKERS: usize = 2;

#[derive(Default)]
pub struct HostWork<'a> {
    pub known: Option<&'static Known>,
    /// In order and apart.
    pub spans: Vec<Interval>,
    /// Those of them whose copies, kernels and waits go too.
    whole: Vec<Interval>,
    /// The waits for each worker's first batch, if it starts a loader. Its fix only shortens them.
    first_batches: Vec<Interval>,
    /// Each with its time.
    pub scenes: BTreeMap<Scene, f64>,
    /// How many times it happens.
    pub count: usize,
    pub longest: Option<&'a Pause<'a>>,
}

/// A stretch with one scene, and its pause unless it is a call that loads code.
struct Piece<'a> {
    time: Interval,
    scene: Scene,
    pause: Option<&'a Pause<'a>>,
}

impl HostWork<'_> {
    pub fn change(&self, program: &Program) -> Change {
        let jobs = program.jobs.iter().filter(|_| !self.whole.is_empty());
        Change {
            copies: jobs
                .map(|job| Interval::any_holds(&self.whole, job.queued))
                .collect(),
            spans: self.spans.clone(),
            ..Change::default()
        }
    }

    /// The time that needs no other finding.
    pub fn explained(&self) -> impl Iterator<Item = Interval> {
        self.spans.iter().chain(&self.first_batches).copied()
    }

    pub fn is_named(&self) -> bool {
        self.scenes.keys().any(|scene| scene.stack.is_some())
            || self.longest.is_some_and(|pause| pause.name().is_some())
    }
}

/// The longest first.
pub fn find<'a>(program: &'a Program<'a>, scenes: &Scenes) -> Vec<HostWork<'a>> {
    let (mut all, mut claimed) = (BTreeMap::<_, HostWork>::new(), Vec::new());
    for (known, spans) in spans_of_known_causes(program) {
        let whole =
            Vec::from_iter(spans.iter().flat_map(|(_, span)| span.without(&claimed)));
        let work = all.entry((Some(known.kind), None, None)).or_default();
        for (time, scene) in
            spans.iter().flat_map(|&(thread, span)| scenes.over(thread, span))
        {
            *work.scenes.entry(scene).or_insert(0.0) += time.len();
        }
        claimed = Interval::union(claimed.into_iter().chain(whole.iter().copied()));
        (work.known, work.count, work.whole) =
            (Some(known), spans.len(), Interval::union(whole));
        work.spans = work.whole.clone();
        if known.cause == "slow_loader" {
            let loads =
                Vec::from_iter(program.busy(Activity::Loading).map(|load| load.time));
            let workers =
                program.trace.recorder.as_ref().map_or(0, |one| one.workers as usize);
            let next = |span: &Interval| {
                loads[loads.partition_point(|load| load.end <= span.end)..]
                    .iter()
                    .take(workers.max(FEW_WORKERS))
            };
            work.first_batches = work.whole.iter().flat_map(next).copied().collect();
        }
    }
    let pieces = pieces(program, scenes, &claimed);
    let is_possible = |known: &Known| {
        matches!(known.seen, Seen::InPauses | Seen::Throughout)
            && (!known.needs_every_list
                || all.contains_key(&(Some(known.kind), None, None)))
    };
    let (causes, mut last) = (causes_of(program, &pieces, is_possible), HashMap::new());
    for Piece { time, scene, pause } in pieces {
        let known = causes[&scene];
        if pause.is_none() && known.is_none_or(|known| known.cause != "start_up") {
            continue;
        }
        let own =
            scene.stack.and_then(|stack| program.trace.stacks.own_function(stack));
        let key = match (known, own) {
            (Some(known), _)
                if known.cause != "host_work"
                    || known.seen != Seen::InPauses
                    || known.is_everywhere =>
            {
                (Some(known.kind), None, None)
            }
            (_, Some(own)) if scene.whose != Whose::NextCall => {
                (known.map(|one| one.kind), Some((&own.file, &own.function)), None)
            }
            _ => (known.map(|one| one.kind), None, pause.and_then(Pause::name)),
        };
        let work = all.entry(key).or_default();
        work.known = known;
        work.spans.push(time);
        *work.scenes.entry(scene).or_insert(0.0) += time.len();
        if let Some(pause) = pause {
            let is_new =
                last.insert(key, pause).is_none_or(|last| !std::ptr::eq(last, pause));
            work.count += usize::from(is_new && work.whole.is_empty());
            work.longest = work
                .longest
                .filter(|longest| longest.len() >= pause.len())
                .or(Some(pause));
        }
    }
    let mut all = Vec::from_iter(all.into_values().map(|work| HostWork {
        spans: Interval::union(work.spans),
        count: work.count.max(1),
        ..work
    }));
    all.sort_by_cached_key(|work| {
        std::cmp::Reverse(Interval::total(&work.spans) as u64)
    });
    all
}

fn pieces<'a>(
    program: &'a Program<'a>,
    scenes: &Scenes,
    claimed: &[Interval],
) -> Vec<Piece<'a>> {
    let trace = program.trace;
    let pauses = program.pauses.iter().flat_map(|pause| {
        pause.stretches.iter().map(move |&time| (pause.thread, time, Some(pause)))
    });
    let loads =
        program.busy(Activity::Starting).map(|scope| (scope.thread, scope.time, None));
    let (mut all, mut usual) = (Vec::new(), BTreeMap::<_, BTreeMap<Scene, f64>>::new());
    for (thread, stretch, pause) in
        pauses.chain(loads).filter(|(_, time, _)| program.is_steady(time.start))
    {
        let next =
            trace.recorder.as_ref().and_then(|_| trace.stack_at(thread, stretch.end));
        for (time, scene) in stretch
            .without(claimed)
            .into_iter()
            .flat_map(|part| scenes.over(thread, part))
        {
            let key = (pause.and_then(Pause::name), next, scene.operator);
            if scene.stack.is_some() {
                *usual.entry(key).or_default().entry(scene).or_insert(0.0) +=
                    time.len();
            }
            all.push((key, Piece { time, scene, pause }));
        }
    }
    // One that no sample fell in is taken to be like those that end at the same call.
    let heaviest = |all: BTreeMap<Scene, f64>| {
        all.into_iter().max_by(|a, b| a.1.total_cmp(&b.1)).map(|(scene, _)| scene)
    };
    let usual = BTreeMap::from_iter(
        usual.into_iter().filter_map(|(key, all)| Some((key, heaviest(all)?))),
    );
    Vec::from_iter(all.into_iter().map(|(key @ (_, next, operator), piece)| {
        let whose = if operator.is_some() || next.is_none() {
            Whose::Launcher
        } else {
            Whose::NextCall
        };
        let unsampled = || {
            usual.get(&key).copied().unwrap_or(Scene {
                stack: next,
                whose,
                ..piece.scene
            })
        };
        Piece {
            scene: piece.scene.stack.map_or_else(unsampled, |_| piece.scene),
            ..piece
        }
    }))
}

fn causes_of(
    program: &Program,
    pieces: &[Piece],
    is_possible: impl Fn(&Known) -> bool,
) -> BTreeMap<Scene, Option<&'static Known>> {
    let trace = program.trace;
    let mut libraries = BTreeMap::<Scene, BTreeMap<u32, f64>>::new();
    for piece in pieces {
        let own = libraries.entry(piece.scene).or_default();
        trace
            .samples
            .libraries_in(piece.time)
            .for_each(|name| *own.entry(name).or_insert(0.0) += 1.0);
    }
    let general = known::marks_of(program);
    BTreeMap::from_iter(libraries.into_iter().map(|(scene, counts)| {
        // Every library spends some of its time in libc.
        let counts = Vec::from_iter(
            counts
                .into_iter()
                .map(|(name, count)| (trace.name(name), count))
                .filter(|(name, _)| !name.starts_with("libc.")),
        );
        let total: f64 = counts.iter().map(|(_, count)| count).sum();
        let libraries = Vec::from_iter(
            counts
                .into_iter()
                .filter(|(_, count)| *count >= LIBRARY_SHARE * total)
                .map(|(name, _)| name),
        );
        let facts =
            Facts { libraries, marks: general.clone(), ..Facts::of(trace, scene) };
        (scene, facts.find(&is_possible))
    }))
}

/// Where a cause holds calls and kernels as well as pauses. Each span has its thread.
fn spans_of_known_causes(
    program: &Program,
) -> Vec<(&'static Known, Vec<(u32, Interval)>)> {
    let trace = program.trace;
    let is_whole = |known: &Known| known.seen == Seen::Throughout;
    let (mut all, mut by_stack) =
        (BTreeMap::<_, (&Known, Vec<(u32, Interval)>)>::new(), HashMap::new());
    let mut add = |known: Option<&'static Known>, thread, time: Interval| {
        let Some(known) = known.filter(|_| program.is_steady(time.start)) else {
            return;
        };
        let spans = &mut all.entry(known.kind).or_insert((known, Vec::new())).1;
        match spans.last_mut().filter(|(own, last)| {
            *own == thread && (last.start..=last.end).contains(&time.start)
        }) {
            Some((_, last)) => last.end = last.end.max(time.end),
            None => spans.push((thread, time)),
        }
    };
    for (&thread, samples) in trace
        .samples
        .by_thread
        .iter()
        .filter(|(thread, _)| program.threads.contains(thread))
    {
        let mut cause = |sample: &Sample| {
            let scene = Scene { stack: Some(sample.stack), ..Scene::default() };
            *by_stack
                .entry(sample.stack)
                .or_insert_with(|| Facts::of(trace, scene).find(is_whole))
        };
        for (at, sample) in samples.iter().enumerate() {
            let known = cause(sample);
            // It lasts until the next sample, if that shows the same.
            let next = samples.get(at + 1).filter(|next| {
                trace.samples.period > 0.0
                    && cause(next).map(|one| one.kind) == known.map(|one| one.kind)
            });
            let end = next.map_or(sample.time.end, |next| next.time.start);
            add(known, thread, Interval { end, ..sample.time });
        }
    }
    let marked = |scene, mark| {
        Facts { marks: vec![mark], ..Facts::of(trace, scene) }.find(is_whole)
    };
    let timers = Vec::from_iter(
        trace
            .calls
            .iter()
            .filter(|call| call.kind == CallKind::Wait(Awaited::Event))
            .map(|call| call.time.start),
    );
    for scope in program.busy(Activity::Operator) {
        if timers
            .get(timers.partition_point(|&time| time < scope.time.start))
            .is_some_and(|&time| time < scope.time.end)
        {
            add(
                marked(
                    Scene { operator: Some(scope.name), ..Scene::default() },
                    Mark::TimesKernels,
                ),
                scope.thread,
                scope.time,
            );
        }
    }
    let round_trip = marked(Scene::default(), Mark::RoundTrip);
    round_trips(program)
        .into_iter()
        .for_each(|(thread, time)| add(round_trip, thread, time));
    let is_seen = |signs: &&[known::Sign]| {
        let steady = trace
            .samples
            .by_thread
            .values()
            .flatten()
            .filter(|one| program.is_steady(one.time.start));
        BTreeSet::from_iter(steady.map(|one| one.stack)).into_iter().any(|stack| {
            Facts::of(trace, Scene { stack: Some(stack), ..Scene::default() })
                .fit(signs)
        })
    };
    all.into_values()
        .filter(|(known, _)| !known.needs_every_list || known.signs.iter().all(is_seen))
        .collect()
}

/// From a download's call to that of an upload which follows it at once, further on in the same turn of the loop.
fn round_trips(program: &Program) -> Vec<(u32, Interval)> {
    let trace = program.trace;
    let queued = program.moments.iter().filter_map(|(_, moment)| {
        if let Moment::Queue(job) = moment { Some(&program.jobs[*job]) } else { None }
    });
    let size = |work: &Work, wanted| {
        work.bytes.filter(|_| {
            matches!(work.kind, Kind::Copy(direction, _) if direction == wanted)
                && !is_scalar(work)
        })
    };
    Vec::from_iter(Vec::from_iter(queued).windows(2).filter_map(|pair| {
        let (down, up) = (
            size(pair[0].work, Direction::Download)?,
            size(pair[1].work, Direction::Upload)?,
        );
        let (first, second) = (pair[0].call?, pair[1].call?);
        let [earlier, later] = [first, second].map(|call| {
            let frames = trace
                .stack_at(call.thread, call.time.start)
                .into_iter()
                .flat_map(|stack| trace.stacks.frames(stack));
            Vec::from_iter(
                frames
                    .filter(|frame| !frame.is_first_line)
                    .map(|frame| (&frame.file, &frame.function, frame.line)),
            )
        });
        let parting =
            earlier.iter().rev().zip(later.iter().rev()).find(|(a, b)| a != b);
        let is_further_on =
            parting.is_none_or(|(a, b)| (a.0, a.1) == (b.0, b.1) && a.2 < b.2);
        (is_further_on
            && !earlier.is_empty()
            && !later.is_empty()
            && first.thread == second.thread
            && down.max(up) / RESIZED <= down.min(up))
        .then_some((
            first.thread,
            Interval { start: first.time.start, end: second.time.end },
        ))
    }))
}
