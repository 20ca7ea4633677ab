//! Graphs. A captured one does at each launch what its capture queued. Any other is only counted.

use super::Invocation;
use crate::calls::GraphCall;
use crate::origin::Source;
use crate::stack::Stack;
use crate::state::{self, Agent};
use crate::torch;
use inflight_races::log::Tally;
use inflight_races::{Access, Graph, Stream};
use std::collections::BTreeMap;
use std::sync::Arc;

type Handles = BTreeMap<usize, Arc<Graph<Source>>>;

fn set(handles: &mut Handles, handle: usize, graph: Option<Arc<Graph<Source>>>) {
    match graph {
        Some(graph) => handles.insert(handle, graph),
        None => handles.remove(&handle),
    };
}

/// On entry, since another thread may be given the handle before the call returns.
pub fn destroy(handle: usize, call: GraphCall) {
    state::with(|agent| match call {
        GraphCall::Destroy => set(&mut agent.graphs, handle, None),
        _ => {
            agent.checker.destroy_event(handle);
            set(&mut agent.executables, handle, None)
        }
    });
}

pub fn after(invocation: &Invocation, call: GraphCall, succeeded: bool) {
    let fields = invocation.fields;
    if call == GraphCall::BeginCapture {
        torch::switch::turn_on();
    }
    let replay = (call == GraphCall::Launch).then(Stack::of_call);
    state::with(|agent| {
        let second = || agent.graphs.get(&fields.word(1)).cloned();
        match call {
            // A capture that failed has ended all the same.
            GraphCall::EndCapture => {
                let graph = end_capture(agent, invocation);
                if succeeded && fields.word(1) != 0 {
                    set(&mut agent.graphs, fields.follow(1).word(0), graph);
                }
            }
            _ if !succeeded => {}
            GraphCall::BeginCapture => {
                begin_capture(agent, invocation.stream(agent, 0))
            }
            GraphCall::Clone => {
                let graph = second();
                set(&mut agent.graphs, fields.follow(0).word(0), graph);
            }
            GraphCall::Instantiate | GraphCall::Update => {
                let handle = if call == GraphCall::Update {
                    fields.word(0)
                } else {
                    fields.follow(0).word(0)
                };
                let graph = second();
                set(&mut agent.executables, handle, graph);
            }
            GraphCall::Launch => launch(agent, invocation, replay),
            GraphCall::AddNode => set(&mut agent.graphs, fields.word(1), None),
            // The call does not say which graph the node is in.
            GraphCall::EditNode => agent.graphs.clear(),
            GraphCall::Destroy | GraphCall::DestroyExecutable => {}
            GraphCall::EditExecutable => {
                set(&mut agent.executables, fields.word(0), None)
            }
        }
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

fn end_capture(
    agent: &mut Agent,
    invocation: &Invocation,
) -> Option<Arc<Graph<Source>>> {
    let mut graph = agent.checker.end_capture(invocation.stream(agent, 0))?;
    // Its host functions would be seen to race with its own copies.
    if std::mem::take(&mut agent.has_captured_host_function) {
        graph.accesses.retain(|access| {
            agent.memory.protectable(access.region.bounds().start).is_none()
        });
    }
    Some(graph.into())
}

/// CUDA orders each launch of one executable graph after the last, so its handle serves as an event.
fn launch(agent: &mut Agent, invocation: &Invocation, replay: Option<Stack>) {
    let (handle, stream) = (invocation.fields.word(0), invocation.stream(agent, 1));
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
