//! The program's streams, and the lines that made them.

use super::origin::lasting_site;
use crate::shared::inside;
use crate::shared::stack::Stack;
use inflight_races::Stream;
use std::collections::BTreeMap;

/// Past this many lines that make streams, their counts begin again.
const MOST_LINES: usize = 10_000;

#[derive(Default)]
pub struct Streams {
    /// With the stack that made it, and how many the same lines had made before.
    by_handle: BTreeMap<usize, (Stream, (Stack, usize))>,
    /// By the lines, and by whether they took it from PyTorch's pool.
    counts: BTreeMap<(u64, bool), usize>,
}

impl Streams {
    fn count(&mut self, stack: Stack, is_from_pool: bool) -> (Stack, usize) {
        if self.counts.len() > MOST_LINES {
            self.counts.clear();
        }
        let count = self
            .counts
            .entry((lasting_site(&stack, false, None), is_from_pool))
            .or_default();
        (stack, std::mem::replace(count, *count + 1))
    }

    pub fn add(&mut self, handle: usize, context: usize, blocking: bool, stack: Stack) {
        let made = self.count(stack, false);
        self.by_handle
            .insert(handle, (Stream::Created { context, handle, blocking }, made));
    }

    /// PyTorch makes its streams in advance.
    pub fn take_from_pool(&mut self, handle: usize, stack: Stack) {
        let made = self.count(stack, true);
        self.by_handle.entry(handle).and_modify(|one| one.1 = made);
    }

    pub fn remove(&mut self, handle: usize) {
        self.by_handle.remove(&handle);
    }

    pub fn remove_context(&mut self, context: usize) {
        self.by_handle.retain(|_, (stream, _)| stream.context() != context);
    }

    /// Handles 0 to 2 are CUDA's names for the default streams.
    pub fn get(&self, handle: usize, context: usize) -> Stream {
        match handle {
            0 | 1 => Stream::Legacy { context },
            2 => Stream::PerThread { context, thread: inside::thread() },
            // One that was made before the agent started, or by a call that it does not know.
            _ => {
                self.by_handle.get(&handle).map_or(
                    Stream::Created { context, handle, blocking: true },
                    |one| one.0,
                )
            }
        }
    }

    pub fn made(&self, stream: Stream) -> Option<&(Stack, usize)> {
        let Stream::Created { handle, .. } = stream else { return None };
        self.by_handle.get(&handle).map(|one| &one.1)
    }
}
