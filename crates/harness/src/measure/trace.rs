//! Timelines from the driver alone: the host's clock around each call, and a pair of
//! events around the work that the call queues.

use crate::gpu::{Gpu, Result, Stream};
use cudarc::driver::sys::CUevent_flags::CU_EVENT_DEFAULT;
use cudarc::driver::{CudaContext, CudaEvent, CudaStream};
use inflight_report::recording::{HOST_LANE, Role, Span, Timeline};
use std::sync::Arc;
use std::thread::{self, ThreadId};
use std::time::{Duration, Instant};

/// Events are made before the run, so that making them is not in the picture.
const SPARE_EVENTS: usize = 128;

/// The lane of a call's work, and the events before and after it.
pub(super) struct Brackets(String, [CudaEvent; 2]);

/// A call that has returned.
pub(super) struct Made {
    pub number: Option<u32>,
    pub text: String,
    pub role: Role,
    /// The host's end of a copy, whose kind of memory decides the role.
    pub address: Option<usize>,
    pub during: [Instant; 2],
    pub work: Option<Brackets>,
}

pub struct Trace {
    context: Arc<CudaContext>,
    /// Each lane's name, and its stream's handle.
    lanes: Vec<(String, usize)>,
    spare: Vec<CudaEvent>,
    /// One moment on both clocks.
    origin: (CudaEvent, Instant),
    host: ThreadId,
    calls: Vec<(ThreadId, Made)>,
}

impl Trace {
    /// Waits for the GPU to be idle. With no `lanes`, it adds no events to any stream.
    pub fn start(gpu: &Gpu, lanes: &[(&str, &Stream)]) -> Result<Self> {
        let context = gpu.context.clone();
        context.synchronize()?;
        let lane =
            |(name, stream): &(&str, &Stream)| (name.to_string(), handle(stream));
        Ok(Self {
            lanes: lanes.iter().map(lane).collect(),
            spare: (0..SPARE_EVENTS)
                .map(|_| timed_event(&context))
                .collect::<Result<_>>()?,
            origin: align_clocks(gpu)?,
            host: thread::current().id(),
            calls: Vec::with_capacity(SPARE_EVENTS),
            context,
        })
    }

    /// Makes a call, which queues work on `stream` if there is one.
    pub fn call(
        &mut self,
        role: Role,
        stream: Option<&CudaStream>,
        text: &str,
        body: impl FnOnce() -> Result,
    ) -> Result {
        let work = stream.map_or(Ok(None), |stream| self.before_work("", stream))?;
        let start = Instant::now();
        body()?;
        let during = [start, Instant::now()];
        let text = text.split_whitespace().collect::<Vec<_>>().join(" ");
        self.add(Made { number: None, text, role, address: None, during, work }, stream)
    }

    /// A stream that has no lane gets one, called `name`.
    pub(super) fn before_work(
        &mut self,
        name: &str,
        stream: &CudaStream,
    ) -> Result<Option<Brackets>> {
        let lane = match self.lanes.iter().find(|(_, known)| *known == handle(stream)) {
            Some((lane, _)) => lane.clone(),
            None if self.lanes.is_empty() => return Ok(None),
            None => self.lanes.push_mut((name.into(), handle(stream))).0.clone(),
        };
        let mut event =
            || self.spare.pop().map_or_else(|| timed_event(&self.context), Ok);
        let events = [event()?, event()?];
        events[0].record(stream)?;
        Ok(Some(Brackets(lane, events)))
    }

    pub(super) fn add(&mut self, call: Made, stream: Option<&CudaStream>) -> Result {
        if let (Some(Brackets(_, [_, end])), Some(stream)) = (&call.work, stream) {
            end.record(stream)?;
            // Windows holds work back until somebody asks about it.
            end.try_is_complete()?;
        }
        self.calls.push((thread::current().id(), call));
        Ok(())
    }

    /// Waits for all queued work. The timeline starts at its first span.
    pub fn finish(mut self) -> Result<Timeline> {
        self.context.synchronize()?;
        self.calls.sort_by_key(|(_, call)| call.during[0]);
        let (mut spans, mut queued) = (Vec::new(), Vec::new());
        let (mut threads, mut lanes) = (vec![self.host], vec![HOST_LANE.to_owned()]);
        for (thread, Made { number, text, role, address, during, work }) in self.calls {
            let lane = threads
                .iter()
                .position(|&known| known == thread)
                .unwrap_or_else(|| {
                    lanes.push(format!("worker {}", threads.len()));
                    threads.push(thread);
                    threads.len() - 1
                });
            let [start_ns, end_ns] =
                during.map(|at| at.duration_since(self.origin.1).as_nanos() as u64);
            let role = address.map_or(Ok(role), role_of_copy)?;
            let span = spans.push_mut(Span {
                lane: lanes[lane].clone(),
                call: text,
                number,
                role,
                start_ns,
                end_ns,
            });
            if let Some(Brackets(lane, [start, end])) = work {
                let at = |event| {
                    self.origin
                        .0
                        .elapsed_ms(event)
                        .map(|ms| (f64::from(ms) * 1e6) as u64)
                };
                let (start_ns, end_ns) = (at(&start)?, at(&end)?);
                queued.push(Span {
                    lane,
                    start_ns,
                    end_ns: end_ns.max(start_ns),
                    ..span.clone()
                });
            }
        }
        lanes.extend(self.lanes.into_iter().map(|(name, _)| name));

        spans.append(&mut queued);
        let first = spans.iter().map(|span| span.start_ns).min().unwrap_or(0);
        for span in &mut spans {
            (span.start_ns, span.end_ns) = (span.start_ns - first, span.end_ns - first);
        }
        Ok(Timeline { name: String::new(), label: String::new(), lanes, spans })
    }
}

fn handle(stream: &CudaStream) -> usize {
    stream.cu_stream() as usize
}

fn timed_event(context: &Arc<CudaContext>) -> Result<CudaEvent> {
    Ok(context.new_event(Some(CU_EVENT_DEFAULT))?)
}

/// Asks the driver, so that a figure's colours follow an edit to the lesson.
fn role_of_copy(address: usize) -> Result<Role> {
    use cudarc::driver::sys::{
        self, CUpointer_attribute::CU_POINTER_ATTRIBUTE_MEMORY_TYPE,
    };
    let (mut question, mut kind) = (CU_POINTER_ATTRIBUTE_MEMORY_TYPE, 0u32);
    let mut answer = (&raw mut kind).cast();
    // SAFETY: there is one question and room for its answer. The address is only looked up.
    unsafe { sys::cuPointerGetAttributes(1, &mut question, &mut answer, address as _) }
        .result()?;
    Ok(if kind == 0 { Role::Pageable } else { Role::Pinned })
}

/// An event fires between the call that records it and the wait that sees it. The
/// middle of the tightest of several such brackets ties the two clocks together.
fn align_clocks(gpu: &Gpu) -> Result<(CudaEvent, Instant)> {
    let bracket = || -> Result<(Duration, CudaEvent, Instant)> {
        let event = timed_event(&gpu.context)?;
        let before = Instant::now();
        event.record(&gpu.stream)?;
        event.synchronize()?;
        Ok((before.elapsed(), event, before))
    };
    let mut best = bracket()?;
    for _ in 0..8 {
        best = std::cmp::min_by_key(best, bracket()?, |(width, ..)| *width);
    }
    Ok((best.1, best.2 + best.0 / 2))
}
