//! Graphs. A captured one does at each launch what its capture queued. Any other is only counted.

use super::invocation::Invocation;
use crate::check::calls::Graph as GraphCall;
use crate::check::origin::Source;
use crate::check::state::{self, Agent};
use crate::check::torch::switch;
use crate::shared::stack::Stack;
use inflight_races::{Access, Graph, Stream};
use inflight_wire::log::Tally;
use std::collections::BTreeMap;
use std::sync::Arc;

type Handles = BTreeMap<usize, Arc<Graph<Source>>>;

fn set(handles: &mut Handles, handle: usize, graph: Option<Arc<Graph<Source>>>) {
    match graph {
        Some(graph) => handles.insert(handle, graph),
        None => handles.remove(&handle),
    };
}

/// A destroy is followed on entry, since another thread may be given the handle before the call returns.
pub fn before(call: GraphCall) {
    match call {
        GraphCall::Destroy { graph } => {
            state::with(|agent| set(&mut agent.graphs, graph, None))
        }
        GraphCall::DestroyExecutable { executable } => state::with(|agent| {
            agent.checker.destroy_event(executable);
            set(&mut agent.executables, executable, None)
        }),
        _ => {}
    }
}

pub fn after(invocation: &Invocation, call: GraphCall, succeeded: bool) {
    use GraphCall::*;
    if matches!(call, BeginCapture { .. }) {
        switch::turn_on();
    }
    let replay = matches!(call, Launch { .. }).then(Stack::of_call);
    state::with(|agent| match call {
        // A capture that failed has ended all the same.
        EndCapture { stream, graph } => {
            let captured = end_capture(agent, invocation.stream(agent, stream));
            if succeeded {
                set(&mut agent.graphs, graph.get(), captured);
            }
        }
        _ if !succeeded => {}
        BeginCapture { stream } => {
            begin_capture(agent, invocation.stream(agent, stream))
        }
        Clone { clone, graph } => {
            let graph = agent.graphs.get(&graph).cloned();
            set(&mut agent.graphs, clone.get(), graph);
        }
        Instantiate { executable, graph } => set(
            &mut agent.executables,
            executable.get(),
            agent.graphs.get(&graph).cloned(),
        ),
        Update { executable, graph } => {
            set(&mut agent.executables, executable, agent.graphs.get(&graph).cloned())
        }
        Launch { executable, stream } => {
            launch(agent, executable, invocation.stream(agent, stream), replay)
        }
        AddNode { graph } => set(&mut agent.graphs, graph, None),
        EditNode => agent.graphs.clear(),
        EditExecutable { executable } => set(&mut agent.executables, executable, None),
        Destroy { .. } | DestroyExecutable { .. } => {}
    });
}

/// PyTorch sets a generator's seed and offset on this stream just before it captures. A replay sets
/// them again from its own stream, and never waits for this one. The user can do nothing about that.
fn begin_capture(agent: &mut Agent, stream: Stream) {
    let is_seed = |Access { region, origin: source, .. }: &Access<Source>| {
        region.bounds().len() <= 8 && source.origin.name.contains("FillFunctorIlE")
    };
    agent.checker.excuse(stream, is_seed);
    agent.checker.begin_capture(stream);
}

fn end_capture(agent: &mut Agent, stream: Stream) -> Option<Arc<Graph<Source>>> {
    let mut graph = agent.checker.end_capture(stream)?;
    // Its host functions would be seen to race with its own copies.
    if std::mem::take(&mut agent.has_captured_host_function) {
        graph.accesses.retain(|access| {
            agent.memory.protectable(access.region.bounds().start).is_none()
        });
    }
    Some(graph.into())
}

/// CUDA orders each launch of one executable graph after the last, so its handle serves as an event.
fn launch(agent: &mut Agent, handle: usize, stream: Stream, replay: Option<Stack>) {
    agent.tally(Tally::GraphLaunches);
    agent.checker.wait(stream, handle, false);
    if let Some(graph) = agent.executables.get(&handle).cloned() {
        let work = agent.checker.launch(stream, &graph);
        for Access { region, mode, origin } in &graph.accesses {
            agent.access(
                &work,
                region.clone(),
                *mode,
                Source { replay: replay.clone(), ..origin.clone() },
            );
            if let Some(pages) = agent.memory.protectable(region.bounds().start) {
                agent.watch(&work, region, *mode, pages);
            }
        }
    } else {
        agent.tally(Tally::UnreadGraphs);
    }
    agent.checker.record(handle, stream, false);
}
