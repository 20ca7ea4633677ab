//! Graphs. A captured one does at each launch what its capture queued. Any other is only counted.

use super::invocation::Invocation;
use super::launches;
use crate::check::calls::Graph as GraphCall;
use crate::check::kernels::launch::{Given, Launch};
use crate::check::kernels::registry::Kernel;
use crate::check::measure::results::Measured;
use crate::check::measure::{self, Request, Ticket};
use crate::check::origin::Source;
use crate::check::provoke::{self, Looks};
use crate::check::state::{self, Agent};
use crate::check::torch::switch;
use crate::shared::os;
use crate::shared::stack::Stack;
use inflight_races::{Access, Mode, Stage, Stream};
use inflight_wire::log::Tally;
use std::collections::BTreeMap;
use std::sync::Arc;

#[derive(Clone)]
struct Node {
    kernel: Arc<Kernel>,
    threads: usize,
    is_whole_kernel: bool,
    source: Source,
    launch: Option<Launch>,
}

#[derive(Clone, Default)]
struct Graph {
    stages: Vec<Stage<Source>>,
    /// In the order of their capture, which is taken for that of their launch.
    kernels: Vec<Node>,
    /// Whether its capture was also given nodes by hand.
    has_other_nodes: bool,
}

type Handles = BTreeMap<usize, Arc<Graph>>;

#[derive(Default)]
pub struct Graphs {
    graphs: Handles,
    executables: Handles,
    /// For each capture, what its graph has so far. `None` is one that is not read.
    capturing: BTreeMap<u64, Option<Graph>>,
    pub has_captured_host_function: bool,
}

impl Graphs {
    pub fn add_kernel(
        &mut self,
        capture: u64,
        kernel: &Arc<Kernel>,
        threads: usize,
        is_whole_kernel: bool,
        source: &Source,
        launch: Option<Launch>,
    ) {
        if let Some(Some(graph)) = self.capturing.get_mut(&capture) {
            graph.kernels.push(Node {
                kernel: kernel.clone(),
                threads,
                is_whole_kernel,
                source: source.clone(),
                launch,
            });
        }
    }
}

fn set(handles: &mut Handles, handle: usize, graph: Option<Arc<Graph>>) {
    match graph {
        Some(graph) => handles.insert(handle, graph),
        None => handles.remove(&handle),
    };
}

/// Whether the call makes or changes an executable graph. No module may then be patched or unpatched until it returns.
pub fn builds(call: GraphCall) -> bool {
    matches!(
        call,
        GraphCall::Instantiate { .. }
            | GraphCall::Update { .. }
            | GraphCall::EditExecutable { .. }
    )
}

/// Patches the kernels whose other launches do not say what their replays will touch.
pub fn patch(context: usize, graph: usize) {
    let kernels = state::with(|agent| {
        let nodes = agent
            .graphs
            .graphs
            .get(&graph)
            .into_iter()
            .flat_map(|graph| &graph.kernels);
        let is_unknown = |given: &&Arc<Given>| {
            let seen = given.kernel.seen();
            given.is_indexed()
                || seen.is_irregular
                || seen.is_indirect
                || !seen.by_signature.contains_key(&given.signature)
        };
        Vec::from_iter(
            nodes
                .filter_map(|node| Some(&node.launch.as_ref()?.given))
                .filter(is_unknown)
                .map(|given| given.kernel.clone()),
        )
    });
    measure::before_graph(context, &kernels);
}

/// A graph that is not read may have kernels of any module.
fn note_modules(context: usize, graph: Option<usize>) {
    let modules = state::with(|agent| {
        match graph
            .and_then(|graph| agent.graphs.graphs.get(&graph))
            .filter(|graph| !graph.has_other_nodes)
        {
            Some(graph) => {
                graph.kernels.iter().map(|node| node.kernel.module).collect()
            }
            None => agent.kernels.modules(),
        }
    });
    measure::enter_graph(context, &modules);
}

/// A destroy is followed on entry, since another thread may be given the handle before the call returns.
pub fn before(invocation: &Invocation, call: GraphCall) -> Option<Replay> {
    match call {
        GraphCall::Launch { executable, stream } => {
            return Some(Replay::new(invocation, executable, stream));
        }
        GraphCall::Destroy { graph } => {
            state::with(|agent| set(&mut agent.graphs.graphs, graph, None))
        }
        GraphCall::DestroyExecutable { executable } => state::with(|agent| {
            agent.checker.destroy_event(executable);
            set(&mut agent.graphs.executables, executable, None)
        }),
        _ => {}
    }
    None
}

pub fn after(invocation: &Invocation, call: GraphCall, succeeded: bool) {
    use GraphCall::*;
    match call {
        BeginCapture { .. } => switch::turn_on(),
        Instantiate { graph, .. } | Update { graph, .. } => {
            note_modules(invocation.context, Some(graph))
        }
        EditExecutable { .. } => note_modules(invocation.context, None),
        _ => {}
    }
    state::with(|agent| {
        let Graphs { graphs, executables, .. } = &mut agent.graphs;
        match call {
            // A capture that failed has ended all the same.
            EndCapture { stream, graph } => {
                let captured = end_capture(agent, invocation.stream(agent, stream));
                if succeeded {
                    set(&mut agent.graphs.graphs, graph.get(), captured);
                }
            }
            _ if !succeeded => {}
            Create { graph } => set(graphs, graph.get(), Some(Arc::default())),
            BeginCapture { stream, onto } => {
                let so_far = onto.map_or(Some(Graph::default()), |graph| {
                    graphs.get(&graph).map(|graph| Graph::clone(graph))
                });
                begin_capture(agent, invocation.stream(agent, stream), so_far)
            }
            Clone { clone, graph } => {
                set(graphs, clone.get(), graphs.get(&graph).cloned())
            }
            Instantiate { executable, graph } => {
                set(executables, executable.get(), graphs.get(&graph).cloned())
            }
            Update { executable, graph } => {
                set(executables, executable, graphs.get(&graph).cloned())
            }
            AddNode { graph } => {
                set(graphs, graph, None);
                // It may be the graph of a capture, which is not known until that ends.
                if agent.checker.is_capturing() {
                    agent
                        .graphs
                        .capturing
                        .values_mut()
                        .flatten()
                        .for_each(|graph| graph.has_other_nodes = true);
                    agent.findings.unmodelled(invocation.name);
                }
            }
            EditNode => graphs.clear(),
            EditExecutable { executable } => set(executables, executable, None),
            Launch { .. } | Destroy { .. } | DestroyExecutable { .. } => {}
        }
    });
}

/// PyTorch sets a generator's seed and offset on this stream just before it captures. A replay sets
/// them again from its own stream, and never waits for this one. The user can do nothing about that.
fn begin_capture(agent: &mut Agent, stream: Stream, so_far: Option<Graph>) {
    const SMALLEST_BLOCK: usize = 512;
    let is_seed = |Access { region, origin: source, .. }: &Access<Source>| {
        region.bounds().len() <= SMALLEST_BLOCK
            && source.origin.name.contains("FillFunctorIlE")
    };
    agent.checker.excuse(stream, is_seed);
    agent.checker.begin_capture(stream);
    agent
        .graphs
        .capturing
        .extend(agent.checker.capture_of(stream).map(|capture| (capture, so_far)));
}

fn end_capture(agent: &mut Agent, stream: Stream) -> Option<Arc<Graph>> {
    let graph = agent.graphs.capturing.remove(&agent.checker.capture_of(stream)?)?;
    let mut stages = agent.checker.end_capture(stream)?;
    // Its host functions would be seen to race with its own copies.
    if std::mem::take(&mut agent.graphs.has_captured_host_function) {
        for stage in &mut stages {
            stage.accesses.retain(|access| {
                agent.memory.protectable(access.region.bounds().start).is_none()
            });
        }
    }
    graph.map(|graph| Graph { stages: [graph.stages, stages].concat(), ..graph }.into())
}

pub struct Replay {
    executable: usize,
    stream: Stream,
    handle: usize,
    stack: Stack,
    graph: Option<Arc<Graph>>,
    tickets: Vec<Option<Ticket>>,
    looks: Option<Looks>,
}

impl Replay {
    fn new(invocation: &Invocation, executable: usize, stream: usize) -> Self {
        let (handle, stack) = (invocation.handle(stream), Stack::of_call());
        switch::note_stream(handle, invocation.context);
        let (stream, graph) = state::with(|agent| {
            (
                invocation.stream(agent, handle),
                agent.graphs.executables.get(&executable).cloned(),
            )
        });
        let nodes = graph.as_ref().map_or(&[][..], |graph| &graph.kernels);
        let requests = state::with(|agent| {
            Vec::from_iter(nodes.iter().map(
                |Node { kernel, threads, is_whole_kernel, launch, .. }| {
                    let given = launch.as_ref().map(|launch| &launch.given);
                    Request {
                        kernel,
                        given,
                        need: launches::need(agent, given),
                        threads: *threads,
                        is_whole_kernel: *is_whole_kernel,
                    }
                },
            ))
        });
        let tickets = measure::prepare(&requests, stream, handle);
        let looks = provoke::is_on().then(|| {
            let accesses = graph
                .iter()
                .flat_map(|graph| &graph.stages)
                .flat_map(|stage| &stage.accesses);
            // Any other may be the graph's own, which exists only while it runs.
            let buffers = accesses.filter_map(|one| one.origin.buffer.clone());
            provoke::before(
                &stack,
                true,
                None,
                (stream, handle),
                &Vec::from_iter(buffers.filter(|one| one.is_block || one.is_pinned)),
            )
        });
        Self {
            executable,
            stream,
            handle,
            stack,
            graph,
            tickets,
            looks: looks.flatten(),
        }
    }

    /// CUDA orders each launch of one executable graph after the last, so its handle serves as an event.
    fn queue(
        &self,
        agent: &mut Agent,
        has_record: &[bool],
    ) -> BTreeMap<usize, Measured> {
        let (stream, time) = (self.stream, os::now());
        agent.tally(Tally::GraphLaunches);
        agent.findings.log.tally(Tally::UnreadGraphs, self.graph.is_none().into());
        agent.checker.wait(stream, self.executable, false);
        let (mut work, mut launches) = (agent.checker.enqueue(stream), BTreeMap::new());
        let replayed = |source: &Source| Source {
            replay: Some(self.stack.clone()),
            time,
            ..source.clone()
        };
        let nodes = self.graph.iter().flat_map(|graph| &graph.kernels).enumerate();
        for (at, node, captured) in
            nodes.filter_map(|(at, node)| Some((at, node, node.launch.as_ref()?)))
        {
            let is_measured = has_record.get(at) == Some(&true);
            if !is_measured {
                captured.measurement.as_ref().map(|first| first.get_or_init(|| None));
            }
            let launch =
                launches::queued(agent, &captured.given, is_measured, (stream, &work));
            launches.insert(
                Arc::as_ptr(&captured.given),
                (launch.mode(), launch, is_measured.then_some((at, node, captured))),
            );
        }
        for Stage { accesses, then } in
            self.graph.iter().flat_map(|graph| &graph.stages)
        {
            work = agent.checker.enqueue(stream);
            for Access { region, mode, origin } in accesses {
                let own = origin
                    .launch
                    .as_ref()
                    .and_then(|captured| launches.get(&Arc::as_ptr(&captured.given)));
                let (mode, launch): (Mode, _) = own
                    .map_or((*mode, None), |(mode, launch, _)| {
                        (*mode, Some(launch.clone()))
                    });
                agent.access_in_place(
                    &work,
                    region.clone(),
                    mode,
                    Source { launch, ..replayed(origin) },
                );
            }
            agent.checker.end_stage(stream, *then);
        }
        agent.checker.record(self.executable, stream, false);
        if agent.findings.has_undecided() {
            agent.settle(false);
        }
        BTreeMap::from_iter(launches.into_values().filter_map(
            |(_, launch, measured)| {
                let (at, node, captured) = measured?;
                let measurements = launch
                    .measurement
                    .into_iter()
                    .chain(captured.measurement.clone())
                    .collect();
                Some((
                    at,
                    Measured {
                        given: launch.given,
                        work: work.clone(),
                        source: replayed(&node.source),
                        measurements,
                    },
                ))
            },
        ))
    }

    pub fn finish(self, succeeded: bool) {
        let has_record = measure::handed_over(&self.tickets);
        let mut measured = if succeeded {
            state::with(|agent| self.queue(agent, &has_record))
        } else {
            BTreeMap::new()
        };
        let tickets = self
            .tickets
            .into_iter()
            .enumerate()
            .filter_map(|(at, ticket)| Some((ticket?, measured.remove(&at))));
        measure::launched(self.stream.context(), tickets);
        self.looks.into_iter().for_each(|looks| looks.finish(self.stream, self.handle));
    }
}
