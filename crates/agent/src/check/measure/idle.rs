//! Finds out how far the GPU has got, beyond what the program has waited for. None of that orders anything.

use crate::check::driver;
use crate::check::state::{self, Agent};
use crate::shared::inside;
use inflight_races::{Clock, Stream};
use std::time::{Duration, Instant};

pub struct Progress {
    context: usize,
    /// All that is known to have ended.
    pub ended: Clock,
    /// One for a stream and one for the whole context.
    events: [Option<usize>; 2],
    /// What has ended once the first has.
    awaited: Option<Clock>,
}

/// `None` if this thread has no name for it.
fn handle(stream: Option<Stream>) -> Option<usize> {
    match stream? {
        Stream::Legacy { .. } => Some(1),
        Stream::PerThread { thread, .. } => (thread == inside::thread()).then_some(2),
        Stream::Created { handle, .. } => Some(handle),
    }
}

impl Progress {
    pub fn new(context: usize) -> Self {
        Self {
            context,
            ended: Clock::default(),
            events: [(); 2].map(|()| driver::new_event()),
            awaited: None,
        }
    }

    pub fn learn_from(&mut self, agent: &Agent) {
        if !agent.kernels.is_progress_guessed {
            self.ended.join(&agent.ended);
        }
    }

    pub fn is_following(&self) -> bool {
        self.awaited.is_some()
    }

    /// Only for a stream that is about to be given more work. An event at its end could stand in the way of another stream's.
    pub fn follow(&mut self, stream: usize, end: Clock) {
        self.awaited = self.events[0]
            .is_some_and(|event| driver::record(event, stream))
            .then_some(end);
    }

    pub fn poll(&mut self) {
        if let Some(end) = self
            .awaited
            .take_if(|_| self.events[0].and_then(driver::query_event) == Some(true))
        {
            self.ended.join(&end);
        }
    }

    /// Whether the context has no work left, or has none within that time. It does not wait at all
    /// while a kernel on another stream than `own` may itself be waiting for the next launch.
    pub fn is_idle(&mut self, patience: Duration, own: Option<Stream>) -> bool {
        let (busy, end, may_block) = state::with(|agent| {
            let (context, checker) = (self.context, &agent.checker);
            self.learn_from(agent);
            agent.kernels.may_wait.retain(|_, moment| !self.ended.is_past(*moment));
            let mut waiting = agent
                .kernels
                .may_wait
                .keys()
                .filter(|stream| stream.context() == context);
            (
                if agent.kernels.is_progress_guessed {
                    vec![None]
                } else {
                    checker.busy_streams(context, &self.ended)
                },
                checker.end_of_context(context),
                waiting.all(|&stream| Some(stream) == own),
            )
        });
        let handles: Option<Vec<_>> = busy.into_iter().map(handle).collect();
        let whole = self.events[1].filter(|&event| {
            handles.is_none()
                && may_block
                && driver::record_context(event, self.context)
        });
        let is_idle = || match &handles {
            Some(handles) => handles.iter().try_fold(true, |all, &one| {
                if all { driver::query_stream(one) } else { Some(false) }
            }),
            None => driver::query_event(whole?),
        };
        let deadline =
            Instant::now() + if may_block { patience } else { Duration::ZERO };
        loop {
            match is_idle() {
                Some(true) => break,
                Some(false) if Instant::now() < deadline => {
                    std::thread::sleep(Duration::from_micros(100))
                }
                _ => return false,
            }
        }
        self.ended.join(&end);
        true
    }
}
