//! Kernels. In a PyTorch operator a kernel touches that operator's tensors. Elsewhere it may touch the
//! buffers that it is given, and a measurement says which bytes.

use super::invocation::Invocation;
use crate::check::calls::{self, Attributes};
use crate::check::kernels::arguments::{self, Arguments, Operand};
use crate::check::kernels::footprints;
use crate::check::kernels::launch::{Given, Launch, Measurement};
use crate::check::kernels::registry::{self, Kernel};
use crate::check::measure::policy::{self, Need};
use crate::check::measure::results::Measured;
use crate::check::measure::{self, Request, Ticket};
use crate::check::origin::{Origin, Source};
use crate::check::provoke::{self, Looks};
use crate::check::sanitizer;
use crate::check::state::{self, Agent};
use crate::check::torch::operators::{self, Launched, Plan};
use crate::check::torch::switch;
use crate::check::torch::tensors::Shape;
use crate::shared::stack::{Stack, mix};
use inflight_races::{Stream, Work};
use inflight_wire::log::{Action, Tally};
use std::sync::Arc;

pub struct Prepared {
    handle: usize,
    stream: Stream,
    attributes: Attributes,
    origin: Origin,
    kernel: Arc<Kernel>,
    threads: usize,
    /// Its operands, if an operator's tensors are to say what becomes of them.
    in_operator: Option<Vec<Operand>>,
    is_collective: bool,
    /// All of which only a measurement can say, and the shape if that is one tensor.
    given: Option<Arc<Given>>,
    shape: Option<Shape>,
    tickets: Vec<Option<Ticket>>,
    looks: Option<Looks>,
}

/// Counts a launch that will run, and says whether to measure it.
pub fn need(agent: &mut Agent, given: Option<&Arc<Given>>) -> Need {
    agent.kernels.launches += 1;
    let Some(given) = given else { return Need::No };
    let need = if provoke::is_on() { Need::No } else { policy::of_launch(given) };
    let mut seen = given.kernel.seen();
    (seen.launches, seen.last_launch) = (seen.launches + 1, agent.kernels.launches);
    seen.is_irregular |= given.is_indexed();
    need
}

/// For a launch that has been queued, and has the record of a measurement or not.
pub fn queued(
    agent: &mut Agent,
    given: &Arc<Given>,
    is_measured: bool,
    (stream, work): (Stream, &Work),
) -> Launch {
    let mut seen = given.kernel.seen();
    if is_measured {
        seen.begin(given.signature);
    }
    if !given.is_indexed() && !work.is_captured() {
        if seen.uses_atomics
            || seen.measurements_ended == 0 && seen.lessons_from_operators == 0
        {
            agent.kernels.may_wait.insert(stream, work.moment());
        }
        let is_beside_others = || {
            switch::is_on()
                && !agent.checker.busy_streams(stream.context(), work.end()).is_empty()
        };
        let is_unseen = seen.is_indirect && !is_measured && is_beside_others();
        agent.findings.log.tally(Tally::IndirectKernels, is_unseen.into());
    }
    let is_captured = work.is_captured();
    let measurement = (is_measured || is_captured && sanitizer::is_present())
        .then(Measurement::default);
    Launch { given: given.clone(), measurement, is_captured }
}

fn of_tensors(agent: &Agent, plan: &Plan, given: &[Operand]) -> Arguments {
    let operand = |(region, _, mode): &(inflight_races::Region, _, _)| {
        let pointer = region.bounds().start;
        let buffer = agent.memory.buffer(pointer)?.clone();
        let is_used = !buffer.is_pinned
            || given.iter().any(|one| region.bounds().contains(&one.pointer));
        is_used.then(|| Operand {
            pointer,
            buffer,
            region: region.clone(),
            role: plan.role,
            may_be_leftover: true,
            mode: *mode,
        })
    };
    let mut operands = Vec::from_iter(plan.measured.iter().filter_map(operand));
    operands.sort_by_key(|one| one.pointer);
    Arguments {
        signature: operands
            .iter()
            .map(|one| one.region.bounds().len())
            .fold(plan.role, mix),
        operands,
    }
}

impl Prepared {
    pub fn new(invocation: &Invocation, request: &calls::Launch) -> Self {
        let (handle, threads) = (invocation.handle(request.stream), request.threads());
        switch::note_stream(handle, invocation.context);
        // SAFETY: CUPTI gives a launch its kernel's name, or null.
        let kernel = unsafe {
            registry::get(request.function, invocation.context, invocation.symbol)
        };
        let (stack, operator, plan) =
            (Stack::of_call(), operators::running(), operators::plan());
        let (stream, in_operator, given, need) = state::with(|agent| {
            let stream = invocation.stream(agent, handle);
            let found = arguments::read(&kernel, request, &agent.memory, |one| {
                footprints::is_arena(one, agent.loaded)
            });
            agent.findings.log.tally(
                Tally::UnreadKernels,
                (found.is_none() && plan.is_none()).into(),
            );
            let mut own =
                found.unwrap_or(Arguments { operands: Vec::new(), signature: 0 });
            let in_operator = plan.as_ref().map(|plan| {
                let tensors = of_tensors(agent, plan, &own.operands);
                std::mem::replace(&mut own, tensors).operands
            });
            if plan.is_none() && !switch::is_on() {
                kernel.seen().drop_leftovers(&mut own.operands);
            }
            let given = (plan.is_none() || !own.operands.is_empty()).then(|| {
                let has_shared_memory =
                    kernel.has_shared_memory || request.shared_bytes > 0;
                let may_use_tensor_maps =
                    kernel.can_use_tensor_maps && has_shared_memory;
                Arc::new(Given {
                    kernel: kernel.clone(),
                    operands: own.operands,
                    signature: own.signature,
                    threads,
                    may_use_tensor_maps,
                })
            });
            let need = agent
                .checker
                .capture_of(stream)
                .is_none()
                .then(|| need(agent, given.as_ref()));
            (stream, in_operator, given, need)
        });
        let is_whole_kernel = plan.is_none();
        let asked = need.map(|need| Request {
            kernel: &kernel,
            given: given.as_ref(),
            need,
            threads,
            is_whole_kernel,
        });
        let looks = provoke::is_on().then(|| {
            let operands = in_operator
                .iter()
                .flatten()
                .chain(given.iter().flat_map(|given| &given.operands));
            let buffers = Vec::from_iter(operands.map(|one| one.buffer.clone()));
            provoke::before(
                &stack,
                true,
                operator.as_ref().map(|one| one.call),
                (stream, handle),
                &buffers,
            )
        });
        Self {
            handle,
            stream,
            attributes: request.attributes,
            tickets: asked
                .map_or(Vec::new(), |asked| measure::prepare(&[asked], stream, handle)),
            origin: Origin {
                action: Action::Kernel,
                name: kernel.name.clone(),
                stack,
                operator,
            },
            is_collective: plan
                .as_ref()
                .map_or(kernel.name.starts_with("nccl"), |plan| plan.is_collective),
            shape: plan.and_then(|plan| {
                if let [(_, shape, _)] = plan.measured[..] { shape } else { None }
            }),
            kernel,
            threads,
            in_operator,
            given,
            looks: looks.flatten(),
        }
    }

    fn queue(
        &self,
        agent: &mut Agent,
        source: &Source,
        is_measured: bool,
    ) -> (Work, Option<Measured>) {
        let (stream, [begun, signalled]) = (self.stream, self.attributes.events);
        begun.inspect(|&event| agent.checker.record(event, stream, false));
        let work = agent.checker.enqueue(stream);
        signalled.inspect(|&event| agent.checker.record(event, stream, false));
        agent.kernels.is_progress_guessed |= signalled.is_some();
        agent.tally(Tally::Kernels);
        agent.findings.log.tally(Tally::CapturedKernels, work.is_captured().into());
        agent.findings.log.tally(
            Tally::EarlyLaunches,
            (self.attributes.is_early && self.in_operator.is_none() && switch::is_on())
                .into(),
        );
        if self.is_collective && !work.is_captured() {
            agent.kernels.may_wait.insert(stream, work.moment());
            agent.sharing.take_part_in_collective(stream, &work);
        }
        let launch = self
            .given
            .as_ref()
            .map(|given| queued(agent, given, is_measured, (stream, &work)));
        if let Some(capture) = agent.checker.capture_of(stream) {
            agent.graphs.add_kernel(
                capture,
                &self.kernel,
                self.threads,
                self.in_operator.is_none(),
                source,
                launch.clone(),
            );
        }
        let Some(launch) = launch else { return (work, None) };
        let mode = launch.mode();
        for (region, operand) in launch.regions() {
            let own = Source {
                launch: Some(launch.clone()),
                buffer: Some(operand.buffer.clone()),
                shape: self.shape,
                ..source.clone()
            };
            agent.access_in_place(&work, region.clone(), mode, own);
        }
        let Launch { given, measurement, .. } = launch;
        let measured = is_measured.then(|| Measured {
            given,
            work: work.clone(),
            source: source.clone(),
            measurements: Vec::from_iter(measurement),
        });
        (work, measured)
    }

    pub fn finish(mut self, succeeded: bool) {
        let is_measured = measure::handed_over(&self.tickets) == [true];
        let source = Source::from(self.origin.clone());
        let (work, measured) = succeeded
            .then(|| state::with(|agent| self.queue(agent, &source, is_measured)))
            .unzip();
        measure::launched(
            self.stream.context(),
            self.tickets.pop().flatten().map(|ticket| (ticket, measured.flatten())),
        );
        self.looks.into_iter().for_each(|looks| looks.finish(self.stream, self.handle));
        let Some(work) = work else { return };
        if !work.is_captured() {
            switch::count_launch();
        }
        if let Some(operands) = self.in_operator {
            operators::launched(Launched {
                stream: self.stream,
                work,
                source,
                kernel: self.kernel,
                operands,
            });
        }
    }
}
