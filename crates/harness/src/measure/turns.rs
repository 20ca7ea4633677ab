//! Running several cases of one listing in turn, and keeping a timeline of each.

use super::Run;
use crate::gpu::Result;
use cudarc::driver::DriverError;
use inflight_report::recording::stats::Estimate;
use inflight_report::recording::{FigureKind, Role, Series, Span, Timeline};
use std::time::{Duration, Instant};

/// A name, a label, and what a run of that case needs to know.
pub(super) type Case<'a, C> = (&'a str, &'a str, C);

/// Many runs of one listing.
#[derive(Default)]
pub struct Traces(pub Vec<Timeline>);

impl Traces {
    pub fn estimate(&self, quantity: impl Fn(&Timeline) -> f64) -> Estimate {
        Estimate::of(self.0.iter().map(quantity))
    }

    /// The length of each run.
    pub fn totals(&self) -> Series {
        self.series(Timeline::end_ns)
    }

    /// The host's time in calls of that role, in each run.
    pub fn time_in(&self, role: Role) -> Series {
        self.series(|timeline| {
            let calls = timeline.host_spans().filter(|span| span.role == role);
            calls.map(Span::duration_ns).sum()
        })
    }

    pub fn series(&self, quantity: impl Fn(&Timeline) -> u64) -> Series {
        Series {
            samples_ns: self.0.iter().map(quantity).collect(),
            ..Series::default()
        }
    }
}

impl Run<'_> {
    /// Runs each case `runs` times, taking turns. A first turn is thrown away, since a
    /// first call may be slow enough to hide what is being shown.
    pub fn take_turns<C, T, const N: usize>(
        &mut self,
        figure: &str,
        runs: usize,
        cases: &[Case<C>; N],
        mut once: impl FnMut(&C) -> Result<T>,
    ) -> Result<[Vec<T>; N]> {
        let mut all = [(); N].map(|()| Vec::new());
        for run in 0..=self.repeats(runs) {
            self.progress(&format!("{figure}: run {run}"));
            for ((_, _, case), results) in cases.iter().zip(&mut all) {
                let result = once(case)?;
                results.extend((run > 0).then_some(result));
            }
        }
        Ok(all)
    }

    /// Captures each case `runs` times, and draws one run of each.
    pub fn timelines<C, const N: usize>(
        &mut self,
        figure: (&str, &str),
        runs: usize,
        cases: [Case<C>; N],
        capture: impl FnMut(&C) -> Result<Timeline>,
    ) -> Result<[Traces; N]> {
        let all = self.take_turns(figure.0, runs, &cases, capture)?.map(Traces);
        self.draw_timelines(figure, &cases, &all);
        Ok(all)
    }

    pub(super) fn draw_timelines<C>(
        &mut self,
        (figure, title): (&str, &str),
        cases: &[Case<C>],
        all: &[Traces],
    ) {
        self.figure(figure, title, FigureKind::Timelines);
        self.keep_timelines(figure, cases, all);
    }

    /// One run of each case, in no figure.
    pub fn keep_timelines<C>(
        &mut self,
        figure: &str,
        cases: &[Case<C>],
        all: &[Traces],
    ) {
        for ((name, label, _), traces) in cases.iter().zip(all) {
            // One whole run is drawn, the median one, and never an average of several.
            let mut by_length: Vec<&Timeline> = traces.0.iter().collect();
            by_length.sort_by_key(|timeline| timeline.end_ns());
            let median = by_length[by_length.len() / 2].clone();
            let (name, label) = (format!("{figure}/{name}"), label.to_string());
            self.recording.timelines.push(Timeline { name, label, ..median });
        }
    }
}

/// How many passes of a kernel take about `time`. `run` launches so many, and waits.
pub fn passes_lasting(
    time: Duration,
    mut run: impl FnMut(u32) -> Result<(), DriverError>,
) -> Result<u32> {
    let mut passes = 1;
    for _ in 0..7 {
        let start = Instant::now();
        run(passes)?;
        // Desktop watchdogs reset a GPU whose kernel runs for seconds.
        let scale =
            time.min(Duration::from_millis(900)).div_duration_f64(start.elapsed());
        passes = (f64::from(passes) * scale).round().clamp(1.0, 1e5) as u32;
    }
    Ok(passes)
}
