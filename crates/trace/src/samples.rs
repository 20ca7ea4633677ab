//! A process's samples, from outside and from within, as stretches of its trace.

use crate::process::Process;
use crate::sampler::Samples;
use inflight_diagnose::Sampled;
use inflight_wire::Frame;
use std::collections::HashMap;

/// From one sample to the last that is alike, on CUPTI's clock.
pub struct Stretch<'a> {
    pub time: [u64; 2],
    pub frames: &'a [Frame],
    /// The same for the same frames.
    pub key: (u8, u64),
    pub about: Sampled,
}

impl Process {
    /// `None` outside the recording.
    fn within(&self, time: [u64; 2]) -> Option<[u64; 2]> {
        let ([cupti, monotonic], first, last) =
            (self.clocks?, self.host.first()?.start, self.host.last()?.end);
        let [start, end] =
            time.map(|time| time.wrapping_add(cupti).wrapping_sub(monotonic));
        (start <= last && end >= first).then_some([start.max(first), end.min(last)])
    }

    fn of_python<'a>(
        &'a self,
        samples: &'a Samples,
        is_worker: bool,
    ) -> Vec<Stretch<'a>> {
        let stacks = HashMap::<_, _>::from_iter(
            samples.stacks.iter().map(|(frames, &number)| (number, &frames[..])),
        );
        let (mut numbers, unused) = (
            self.threads.clone(),
            self.host.iter().map(|host| host.thread).max().unwrap_or(0) + 1,
        );
        let runs = samples.runs.iter().filter(|run| {
            let state = run.state;
            match is_worker {
                true => stacks[&state.stack].iter().any(|frame| matches!(frame, Frame::Python { function, .. } if function == "_worker_loop")),
                false => self.threads.contains_key(&state.thread) || state.has_gil || state.is_running,
            }
        });
        Vec::from_iter(runs.filter_map(|run| {
            let (state, next) = (run.state, unused + numbers.len() as u32);
            let thread = if is_worker {
                0
            } else {
                *numbers.entry(state.thread).or_insert(next)
            };
            Some(Stretch {
                time: self.within(run.time)?,
                frames: stacks[&state.stack],
                key: (1 + u8::from(is_worker), state.stack as u64),
                about: Sampled {
                    thread,
                    has_gil: state.has_gil,
                    is_asleep: !state.is_running,
                    is_worker,
                    is_native: false,
                },
            })
        }))
    }

    pub(crate) fn stretches(&self) -> Vec<Stretch<'_>> {
        let native = self.native.samples.iter().filter_map(|&(time, thread, stack)| {
            Some(Stretch {
                time: self.within([time; 2])?,
                frames: Some(&self.native.stacks[stack][..])
                    .filter(|frames| !frames.is_empty())?,
                key: (3, stack as u64),
                about: Sampled {
                    thread,
                    is_native: self.has_python,
                    ..Sampled::default()
                },
            })
        });
        let python = self
            .of_python(&self.sampled.own, false)
            .into_iter()
            .chain(self.of_python(&self.sampled.worker, true));
        native.chain(python).collect()
    }

    pub fn is_jax(&self) -> bool {
        self.framework(false) == inflight_wire::Framework::Jax
    }

    /// When Python's launching threads slept, as times of the trace in nanoseconds, and where.
    #[allow(clippy::type_complexity, reason = "it is only a pair")]
    pub fn sleeps(&self) -> Result<Vec<(&[Frame], [u64; 2])>, String> {
        if let Some(why) = self.why_unsampled() {
            return Err(format!("the program's threads could not be sampled: {why}"));
        }
        let (origin, half) = (self.origin(), self.sample_period() / 2);
        let asleep = self
            .of_python(&self.sampled.own, false)
            .into_iter()
            .filter(|one| one.about.is_asleep);
        Ok(asleep
            .map(|Stretch { frames, time: [start, end], .. }| {
                (
                    frames,
                    [
                        start.saturating_sub(origin + half),
                        (end + half).saturating_sub(origin),
                    ],
                )
            })
            .collect())
    }

    /// The usual time from one sample of a busy thread to the next, in nanoseconds.
    pub(crate) fn sample_period(&self) -> u64 {
        if self.has_python {
            return self.sampled.own.period;
        }
        let mut last = HashMap::new();
        let mut gaps =
            Vec::from_iter(self.native.samples.iter().filter_map(
                |&(time, thread, _)| Some(time - last.insert(thread, time)?),
            ));
        gaps.sort_unstable();
        gaps.get(gaps.len() / 4).copied().unwrap_or(0)
    }

    /// Why its threads were not sampled, or not to the end.
    pub(crate) fn why_unsampled(&self) -> Option<String> {
        match self.has_python {
            true => self.sampled.failure.clone(),
            false => {
                (!self.is_native_on).then(|| "the program handles SIGURG itself".into())
            }
        }
    }
}
