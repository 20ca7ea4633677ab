//! Timing several ways of doing one thing against each other.

use super::Run;
use crate::gpu::{Gpu, Result};
use cudarc::driver::{CudaSlice, CudaStream};
use inflight_report::recording::stats::Estimate;
use inflight_report::recording::{FigureKind, Role, Series};
use std::ops::Index;
use std::time::{Duration, Instant};

/// Long enough for clocks and the link to leave their idle states.
const WARM_UP: Duration = Duration::from_millis(30);

/// A settled arm has run so often, or for so long, and then gives so many samples in a row.
const SETTLING: (usize, Duration) = (3, Duration::from_millis(60));
const IN_A_ROW: usize = 3;

type Step<'a, S> = Box<dyn FnMut(&mut S) -> Result + 'a>;

/// Arms that take turns on one shared state `S`, usually the destination buffer.
pub struct Comparison<'a, S> {
    id: String,
    title: String,
    kind: Option<FigureKind>,
    rounds: usize,
    patience: Duration,
    rehearsed: bool,
    settled: bool,
    notes_returns: bool,
    bytes: Option<u64>,
    arms: Vec<Arm<'a, S>>,
    wait: Option<Step<'a, S>>,
    check: Option<(Step<'a, S>, Step<'a, S>)>,
}

pub struct Arm<'a, S> {
    name: String,
    series: Series,
    checked: bool,
    prepare: Option<Step<'a, S>>,
    work: Work<'a, S>,
}

/// When an arm's calls had returned, and when its work was done.
type Sample = (Duration, Duration);
type Clocked<'a, S> = Box<dyn FnMut(&mut S) -> Result<Sample> + 'a>;

enum Work<'a, S> {
    Plain(Step<'a, S>),
    Clocked(Clocked<'a, S>),
}

impl<'a, S> Comparison<'a, S> {
    pub fn new(id: &str, title: &str) -> Self {
        Self {
            id: id.into(),
            title: title.into(),
            kind: Some(FigureKind::Times),
            rounds: 101,
            patience: Duration::from_secs(2),
            rehearsed: false,
            settled: false,
            notes_returns: false,
            bytes: None,
            arms: Vec::new(),
            wait: None,
            check: None,
        }
    }

    pub fn drawn_as(&mut self, kind: FigureKind) -> &mut Self {
        self.kind = Some(kind);
        self
    }

    /// Keeps the times, in no figure.
    pub fn undrawn(&mut self) -> &mut Self {
        self.kind = None;
        self
    }

    /// Stops after `rounds`, or after `patience` once there are enough for a verdict.
    pub fn rounds(&mut self, rounds: usize, patience: Duration) -> &mut Self {
        (self.rounds, self.patience) = (rounds, patience);
        self
    }

    /// Runs each arm once, untimed, just before each sample, as in a program's loop. What
    /// another arm left in the caches, or whether a thread dozed off, then does not count.
    pub fn rehearsed(&mut self, rehearsed: bool) -> &mut Self {
        self.rehearsed = rehearsed;
        self
    }

    /// Gives each arm its steady state: on its turn it runs untimed until it has settled, and
    /// is then timed several times in a row. `scripts/measure` has the same rule.
    pub fn settled(&mut self) -> &mut Self {
        self.settled = true;
        self
    }

    /// The bytes that each arm moves.
    pub fn bytes(&mut self, bytes: usize) -> &mut Self {
        self.bytes = Some(bytes as u64);
        self
    }

    /// Ends every arm with `wait`.
    pub fn wait(&mut self, wait: impl FnMut(&mut S) -> Result + 'a) -> &mut Self {
        self.wait = Some(Box::new(wait));
        self
    }

    /// Also records when each arm's own calls returned, before that wait.
    pub fn noting_returns(&mut self) -> &mut Self {
        self.notes_returns = true;
        self
    }

    pub fn wait_for(&mut self, stream: &'a CudaStream) -> &mut Self {
        self.wait(|_| Ok(stream.synchronize()?))
    }

    /// Each arm's first run goes between `wipe` and `verify`.
    pub fn check(
        &mut self,
        wipe: impl FnMut(&mut S) -> Result + 'a,
        verify: impl FnMut(&mut S) -> Result + 'a,
    ) -> &mut Self {
        self.check = Some((Box::new(wipe), Box::new(verify)));
        self
    }

    pub fn arm(
        &mut self,
        name: &str,
        label: &str,
        role: Role,
        work: impl FnMut(&mut S) -> Result + 'a,
    ) -> &mut Arm<'a, S> {
        self.add(name, label, role, Work::Plain(Box::new(work)))
    }

    /// An arm that reads the clock itself: when its call returned, and when all was done.
    pub fn clocked_arm(
        &mut self,
        name: &str,
        label: &str,
        role: Role,
        work: impl FnMut(&mut S) -> Result<Sample> + 'a,
    ) -> &mut Arm<'a, S> {
        self.add(name, label, role, Work::Clocked(Box::new(work)))
    }

    fn add(
        &mut self,
        name: &str,
        label: &str,
        role: Role,
        work: Work<'a, S>,
    ) -> &mut Arm<'a, S> {
        let series = Series {
            bytes: self.bytes,
            ..Series::new(format!("{}/{name}", self.id), label, role)
        };
        self.arms.push_mut(Arm {
            name: name.into(),
            series,
            checked: true,
            prepare: None,
            work,
        })
    }

    fn sample(&mut self, arm: usize, state: &mut S) -> Result<Sample> {
        let arm = &mut self.arms[arm];
        if let Some(prepare) = &mut arm.prepare {
            prepare(state)?;
        }
        let work = match &mut arm.work {
            Work::Plain(work) => work,
            Work::Clocked(work) => return work(state),
        };
        let start = Instant::now();
        work(state)?;
        let returned = start.elapsed();
        let Some(wait) = &mut self.wait else { return Ok((returned, returned)) };
        wait(state)?;
        Ok((returned, start.elapsed()))
    }

    fn keep(&mut self, arm: usize, (returned, done): Sample) {
        let series = &mut self.arms[arm].series;
        series.samples_ns.push(done.as_nanos() as u64);
        if self.notes_returns {
            series.returned_ns.push(returned.as_nanos() as u64);
        }
    }

    fn take_turn(&mut self, arm: usize, state: &mut S) -> Result {
        let (start, (runs, time)) = (Instant::now(), SETTLING);
        let untimed = if self.settled { runs } else { self.rehearsed.into() };
        for _ in (0..untimed).take_while(|_| start.elapsed() < time) {
            self.sample(arm, state)?;
        }
        for _ in 0..self.samples_a_turn() {
            let sample = self.sample(arm, state)?;
            self.keep(arm, sample);
        }
        Ok(())
    }

    fn samples_a_turn(&self) -> usize {
        if self.settled { IN_A_ROW } else { 1 }
    }

    /// Runs and checks every arm. Returns how many rounds that counts for.
    fn warm_up(&mut self, state: &mut S, run: &Run) -> Result<usize> {
        let (start, mut first) = (Instant::now(), Vec::new());
        for arm in 0..self.arms.len() {
            run.progress(&format!("{}: checking {}", self.id, self.arms[arm].name));
            let checked = self.arms[arm].checked;
            if let Some((wipe, _)) = self.check.as_mut().filter(|_| checked) {
                wipe(state)?;
            }
            first.push(self.sample(arm, state)?);
            if let Some((_, verify)) = self.check.as_mut().filter(|_| checked) {
                verify(state)?;
            }
        }
        if !self.settled && first.iter().all(|(_, done)| *done > 2 * WARM_UP) {
            // An arm this long is its own warm-up, and another round costs seconds.
            first
                .into_iter()
                .enumerate()
                .for_each(|(arm, sample)| self.keep(arm, sample));
            return Ok(1);
        }
        while start.elapsed() < WARM_UP {
            (0..self.arms.len())
                .try_for_each(|arm| self.sample(arm, state).map(drop))?;
        }
        Ok(0)
    }
}

impl<'a> Comparison<'a, CudaSlice<f32>> {
    /// Every arm must leave `data` at the start of the device buffer.
    pub fn uploading(&mut self, gpu: &'a Gpu, data: &'a [f32]) -> &mut Self {
        self.bytes(size_of_val(data));
        self.check(|device| gpu.wipe(device), move |device| gpu.verify(device, data))
    }
}

impl<'a> Comparison<'a, Vec<CudaSlice<f32>>> {
    /// Every arm must leave each of `buffers` in the device buffer of the same index.
    pub fn uploading_each(
        &mut self,
        gpu: &'a Gpu,
        buffers: &'a [Vec<f32>],
    ) -> &mut Self {
        self.bytes(buffers.iter().map(|buffer| size_of_val(&buffer[..])).sum());
        self.check(
            |devices| devices.iter_mut().try_for_each(|device| gpu.wipe(device)),
            move |devices| {
                let expected = buffers.iter().map(Vec::as_slice);
                gpu.verify_each(&devices.iter().zip(expected).collect::<Vec<_>>())
            },
        )
    }
}

impl<'a, S> Arm<'a, S> {
    /// For an arm that delivers nothing to verify.
    pub fn unchecked(&mut self) -> &mut Self {
        self.checked = false;
        self
    }

    pub fn bytes(&mut self, bytes: Option<usize>) -> &mut Self {
        self.series.bytes = bytes.map(|bytes| bytes as u64);
        self
    }

    /// Runs before each sample, outside its timing.
    pub fn prepare(&mut self, prepare: impl FnMut(&mut S) -> Result + 'a) -> &mut Self {
        self.prepare = Some(Box::new(prepare));
        self
    }
}

/// The series of one comparison, by arm name.
pub struct Times(Vec<(String, Series)>);

impl Times {
    /// How many times as long arm `a` takes as arm `b`.
    pub fn ratio(&self, a: &str, b: &str) -> Estimate {
        self[a].over(&self[b])
    }

    pub fn get(&self, name: &str) -> Option<&Series> {
        self.0.iter().find(|(arm, _)| arm == name).map(|(_, series)| series)
    }

    /// By the order in which the arms were added.
    pub fn nth(&self, index: usize) -> &Series {
        &self.0[index].1
    }

    pub fn iter(&self) -> impl Iterator<Item = &Series> {
        self.0.iter().map(|(_, series)| series)
    }
}

impl Index<&str> for Times {
    type Output = Series;

    fn index(&self, name: &str) -> &Series {
        self.get(name).unwrap_or_else(|| panic!("no arm is named {name:?}"))
    }
}

impl Run<'_> {
    /// Runs every arm once a round, in an order shuffled anew each round.
    pub fn time<S>(
        &mut self,
        mut comparison: Comparison<S>,
        state: &mut S,
    ) -> Result<Times> {
        let done = comparison.warm_up(state, self)?;
        let rounds = self.repeats(comparison.rounds);
        let patience = comparison.patience / if self.quick() { 10 } else { 1 };
        let mut order: Vec<usize> = (0..comparison.arms.len()).collect();
        let mut random = fastrand::Rng::with_seed(0);
        let start = Instant::now();
        for round in (done..rounds).step_by(comparison.samples_a_turn()) {
            if round >= Estimate::MIN_SAMPLES && start.elapsed() > patience {
                break;
            }
            self.progress(&format!("{}: round {}", comparison.id, round + 1));
            random.shuffle(&mut order);
            for &arm in &order {
                comparison.take_turn(arm, state)?;
            }
        }
        if let Some(kind) = comparison.kind {
            self.figure(&comparison.id, &comparison.title, kind);
        }
        let times =
            Times(comparison.arms.into_iter().map(|a| (a.name, a.series)).collect());
        times.iter().for_each(|series| self.series(series.clone()));
        Ok(times)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::gpu::Error;
    use crate::measure::Budget;
    use inflight_report::recording::Recording;

    fn run() -> Run<'static> {
        Run::new(Recording::default(), Budget::new(0, 0, None), &|_| {})
    }

    #[test]
    fn every_round_runs_every_arm_once_in_varying_order() {
        let mut arms = Comparison::new("figure", "");
        arms.rounds(20, Duration::MAX);
        for name in ["a", "b", "c"] {
            arms.arm(name, "", Role::Host, move |log: &mut Vec<&str>| {
                log.push(name);
                Ok(())
            });
        }
        let mut log = Vec::new();
        let times = run().time(arms, &mut log).unwrap();
        assert_eq!(times["b"].samples_ns.len(), 20);
        let rounds: Vec<_> = log[log.len() - 60..].chunks(3).collect();
        assert!(
            rounds.iter().all(|r| ["a", "b", "c"].iter().all(|arm| r.contains(arm)))
        );
        assert!(rounds.iter().any(|round| round[0] != rounds[0][0]));
    }

    #[test]
    fn an_arm_cannot_pass_on_the_work_of_the_one_before() {
        let mut arms = Comparison::new("figure", "");
        let set = |to| {
            move |state: &mut bool| {
                *state = to;
                Ok(())
            }
        };
        arms.check(set(false), |done| {
            done.then_some(()).ok_or(Error::WrongData { wrong: 1, of: 1 })
        });
        arms.arm("works", "", Role::Host, set(true));
        arms.arm("idles", "", Role::Host, |_| Ok(()));
        assert!(matches!(run().time(arms, &mut false), Err(Error::WrongData { .. })));
    }
}
