//! Works out which bytes a kernel touches. In a PyTorch operator they are its tensors. Elsewhere
//! they are found from the addresses among its arguments.

mod arguments;
mod ptx;
pub mod samples;
pub mod signature;

use crate::calls::Kind;
use crate::follow::Invocation;
use crate::origin::{Origin, Source};
use crate::stack::Stack;
use crate::state::{self, Agent};
use crate::{driver, libc, torch};
use arguments::{Layout, Operand, Values};
use inflight_races::log::{Action, Tally};
use inflight_races::{Mode, Stream};
use samples::{Sample, Samples};
use std::collections::BTreeMap;
use std::ffi::c_char;
use std::sync::Arc;

/// Past this many, a program that keeps compiling kernels has the old ones forgotten.
const MOST_KERNELS: usize = 50_000;

/// What a kernel's code or its type says of one parameter.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Hint {
    mode: Option<Mode>,
    /// The size of what it points to.
    element: Option<usize>,
    is_atomic: bool,
}

struct Kernel {
    name: Arc<str>,
    /// Asked for at its first launch outside an operator. The inner `None` is a driver that cannot say.
    layout: Option<Option<Layout>>,
}

#[derive(Default)]
pub struct Kernels {
    by_handle: BTreeMap<usize, Kernel>,
    from_ptx: BTreeMap<String, Vec<Hint>>,
    pub samples: Samples,
}

impl Kernels {
    /// Once a module is unloaded, its handles may be given to other kernels.
    pub fn forget_handles(&mut self) {
        self.by_handle.clear();
    }

    fn get(&mut self, handle: usize, name: &[u8]) -> &mut Kernel {
        if self.by_handle.len() > MOST_KERNELS {
            self.forget_handles();
        }
        let new =
            || Kernel { name: String::from_utf8_lossy(name).into(), layout: None };
        let kernel = self.by_handle.entry(handle).or_insert_with(new);
        if kernel.name.as_bytes() != name {
            *kernel = new();
        }
        kernel
    }
}

/// The image is one that the driver has just loaded: a binary, or text that ends in NUL.
pub fn load_module(image: *const c_char) {
    // SAFETY: either kind has a first byte. No binary format begins with one of these.
    if image.is_null() || !b"/. \t\r\n".contains(&unsafe { *image.cast::<u8>() }) {
        return;
    }
    // SAFETY: it is text, then.
    let kernels = ptx::kernels(&unsafe { libc::text(image) });
    state::with(|agent| {
        if agent.kernels.from_ptx.len() > MOST_KERNELS {
            agent.kernels.from_ptx.clear();
        }
        agent.kernels.from_ptx.extend(kernels);
    });
}

pub struct Launch {
    handle: usize,
    stream: Stream,
    origin: Origin,
    operands: Vec<Operand>,
    samples: Vec<Sample>,
}

/// The arguments of any of the functions that launch.
struct Request {
    function: usize,
    handle: usize,
    threads: usize,
    values: Values,
}

impl Request {
    fn read(invocation: &Invocation) -> Option<Self> {
        let fields = invocation.fields;
        // Where the function, the grid, the stream and the values are.
        let (function, (shape, grid, stream), values) = match invocation.call.kind {
            Kind::LaunchWithConfig if fields.word(0) == 0 => return None,
            Kind::LaunchWithConfig => (1, (fields.follow(0), 0, 4), 2),
            _ => (0, (fields, 2, 5), 6),
        };
        let has_extra = invocation.call.kind != Kind::LaunchCooperative;
        Some(Self {
            function: fields.word(function),
            handle: invocation.handle(shape.word(stream)),
            threads: (grid..grid + 6)
                .map(|index| shape.int(index) as usize)
                .fold(1, usize::saturating_mul),
            values: Values::new(fields, values, has_extra),
        })
        .filter(|request| request.function != 0)
    }
}

impl Launch {
    pub fn prepare(invocation: &Invocation) -> Option<Self> {
        let request = Request::read(invocation)?;
        torch::switch::note_stream(request.handle, invocation.context);
        // SAFETY: CUPTI gives a launch its kernel's name, or null.
        let name = unsafe { libc::bytes(invocation.symbol) };
        let (stack, operator) = (Stack::of_call(), torch::operator());
        let (stream, name, has_layout) = state::with(|agent| {
            let stream = agent.stream(request.handle, invocation.context);
            let kernel = agent.kernels.get(request.function, name);
            (stream, kernel.name.clone(), kernel.layout.is_some())
        });
        let origin = Origin { action: Action::Kernel, name, stack, operator };
        let mut launch = Self {
            handle: request.handle,
            stream,
            origin,
            operands: Vec::new(),
            samples: Vec::new(),
        };
        if launch.origin.operator.is_none() {
            let name = &launch.origin.name;
            let asked = (!has_layout).then(|| {
                (driver::parameters(request.function), signature::hints(name))
            });
            state::with(|agent| launch.find_operands(agent, &request, asked));
            launch
                .samples
                .iter_mut()
                .for_each(|sample| sample.take_before(launch.handle));
        }
        Some(launch)
    }

    fn find_operands(
        &mut self,
        agent: &mut Agent,
        request: &Request,
        asked: Option<(Option<driver::Parameters>, Vec<Hint>)>,
    ) {
        let name = &self.origin.name;
        if let Some((parameters, mut hints)) = asked {
            let from_ptx =
                agent.kernels.from_ptx.get(&**name).map_or(&[][..], |all| all);
            hints.resize(hints.len().max(from_ptx.len()), Hint::default());
            for (hint, own) in hints.iter_mut().zip(from_ptx) {
                *hint = Hint {
                    mode: own.mode.or(hint.mode),
                    element: hint.element.or(own.element),
                    ..*own
                };
            }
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
            torch::switch::count_launch();
        }
        if succeeded && source.origin.operator.is_some() {
            torch::launched(self.stream, work, source);
        }
    }
}
