//! Kernels. In a PyTorch operator a kernel touches that operator's tensors. Elsewhere its bytes are
//! found from its arguments.

use super::invocation::Invocation;
use crate::check::calls::Launch;
use crate::check::kernels::arguments::{Layout, Operand};
use crate::check::kernels::hint::Hint;
use crate::check::kernels::samples::Sample;
use crate::check::kernels::{ptx, signature};
use crate::check::origin::{Origin, Source};
use crate::check::state::{self, Agent};
use crate::check::torch::{operators, switch};
use crate::shared::stack::Stack;
use crate::shared::{driver, os};
use inflight_races::{Mode, Stream};
use inflight_wire::log::{Action, Tally};
use std::ffi::c_char;

/// The image is one that the driver has just loaded: a binary, or text that ends in NUL.
pub fn load_module(image: *const c_char) {
    // SAFETY: either kind has a first byte. No binary format begins with one of these.
    if image.is_null() || !b"/. \t\r\n".contains(&unsafe { *image.cast::<u8>() }) {
        return;
    }
    // SAFETY: it is text, then.
    let kernels = ptx::kernels(&unsafe { os::text(image) });
    state::with(|agent| agent.kernels.add_ptx(kernels));
}

pub struct Prepared {
    handle: usize,
    stream: Stream,
    origin: Origin,
    operands: Vec<Operand>,
    samples: Vec<Sample>,
}

impl Prepared {
    pub fn new(invocation: &Invocation, request: &Launch) -> Self {
        let handle = invocation.handle(request.stream);
        switch::note_stream(handle, invocation.context);
        // SAFETY: CUPTI gives a launch its kernel's name, or null.
        let name = unsafe { os::bytes(invocation.symbol) };
        let (stack, operator) = (Stack::of_call(), operators::running());
        let (stream, name, has_layout) = state::with(|agent| {
            let stream = agent.stream(handle, invocation.context);
            let kernel = agent.kernels.get(request.function, name);
            (stream, kernel.name.clone(), kernel.layout.is_some())
        });
        let origin = Origin { action: Action::Kernel, name, stack, operator };
        let mut launch =
            Self { handle, stream, origin, operands: Vec::new(), samples: Vec::new() };
        if launch.origin.operator.is_none() {
            let name = &launch.origin.name;
            let asked = (!has_layout).then(|| {
                (driver::parameters(request.function), signature::hints(name))
            });
            state::with(|agent| launch.find_operands(agent, request, asked));
            launch
                .samples
                .iter_mut()
                .for_each(|sample| sample.take_before(launch.handle));
        }
        launch
    }

    fn find_operands(
        &mut self,
        agent: &mut Agent,
        request: &Launch,
        asked: Option<(Option<driver::Parameters>, Vec<Hint>)>,
    ) {
        let name = &self.origin.name;
        if let Some((parameters, mut hints)) = asked {
            agent.kernels.refine(name, &mut hints);
            let layout =
                parameters.map(|parameters| Layout::new(name, &parameters, &hints));
            agent.kernels.get(request.function, name.as_bytes()).layout = Some(layout);
        }
        let Some(Some(layout)) =
            &mut agent.kernels.get(request.function, name.as_bytes()).layout
        else {
            return agent.tally(Tally::UnreadKernels);
        };
        let found = layout.operands(
            &request.values,
            &agent.memory,
            self.stream,
            request.threads,
        );
        found.gap.inspect(|&gap| agent.tally(gap));
        self.operands = found.operands;
        // A copy queued behind one of NCCL's kernels could hold up the peer that it waits for.
        if found.is_due_for_samples
            && !agent.checker.is_capturing()
            && !name.contains("nccl")
        {
            let is_unknown = |operand: &&Operand| {
                matches!(agent.findings.resolve(operand.mode), Mode::Unknown(_))
            };
            let unknown = Vec::from_iter(self.operands.iter().filter(is_unknown));
            match agent.kernels.samples.reserve(&unknown) {
                Some(samples) => self.samples = samples,
                None => agent.tally(Tally::UnreadKernels),
            }
        }
    }

    pub fn finish(mut self, succeeded: bool) {
        self.samples.iter_mut().for_each(|sample| sample.take_after(self.handle));
        let source = Source::from(self.origin);
        let work = state::with(|agent| {
            let work = agent.checker.enqueue(self.stream);
            agent.kernels.samples.await_end(self.samples, &work);
            if succeeded {
                agent.tally(Tally::Kernels);
                agent
                    .findings
                    .log
                    .tally(Tally::CapturedKernels, work.is_captured().into());
                for Operand { region, mode, is_partial, .. } in self.operands {
                    agent.access(
                        &work,
                        region,
                        mode,
                        Source { is_partial, ..source.clone() },
                    );
                }
            }
            work
        });
        if !work.is_captured() {
            switch::count_launch();
        }
        if succeeded && source.origin.operator.is_some() {
            operators::launched(self.stream, work, source);
        }
    }
}
