//! Running a wrong program beside its fix, and counting what each corrupts.

use super::turns::Case;
use super::{Run, Traces};
use crate::gpu::Result;
use inflight_report::recording::{FigureKind, Race, Timeline};

const TRIALS: usize = 100;

impl Run<'_> {
    /// Each trial returns how many of the `elements` came out wrong.
    pub fn race<C, const N: usize>(
        &mut self,
        figure: (&str, &str),
        elements: usize,
        cases: [Case<C>; N],
        trial: impl FnMut(&C) -> Result<usize>,
    ) -> Result<[Race; N]> {
        let counts = self.take_turns(figure.0, TRIALS, &cases, trial)?;
        Ok(self.draw_races(figure, elements, &cases, counts))
    }

    /// As `race`, but each trial has a timeline too, for the figure `id_timeline`.
    pub fn traced_race<C, const N: usize>(
        &mut self,
        (id, title): (&str, &str),
        elements: usize,
        cases: [Case<C>; N],
        trial: impl FnMut(&C) -> Result<(Timeline, usize)>,
    ) -> Result<[Race; N]> {
        let trials = self.take_turns(id, TRIALS, &cases, trial)?;
        let counts =
            trials.each_ref().map(|all| all.iter().map(|(_, wrong)| *wrong).collect());
        let races = self.draw_races((id, title), elements, &cases, counts);
        let traces =
            trials.map(|all| Traces(all.into_iter().map(|(one, _)| one).collect()));
        self.draw_timelines((&format!("{id}_timeline"), title), &cases, &traces);
        Ok(races)
    }

    pub fn draw_races<C, const N: usize>(
        &mut self,
        (id, title): (&str, &str),
        elements: usize,
        cases: &[Case<C>; N],
        counts: [Vec<usize>; N],
    ) -> [Race; N] {
        self.figure(id, title, FigureKind::Races);
        let races = std::array::from_fn(|index| Race {
            name: format!("{id}/{}", cases[index].0),
            label: cases[index].1.into(),
            elements: elements as u64,
            wrong: counts[index].iter().map(|&wrong| wrong as u64).collect(),
        });
        self.recording.races.extend(races.clone());
        races
    }
}
