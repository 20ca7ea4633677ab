//! What is ordered after what: streams, events, and all that the host has waited for.

use crate::clock::{Clock, Epoch};
use std::collections::{BTreeMap, BTreeSet};

const FEW_STREAMS: usize = 64;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Stream {
    /// The default stream, which takes turns with its context's blocking streams.
    Legacy {
        context: usize,
    },
    PerThread {
        context: usize,
        thread: u64,
    },
    Created {
        context: usize,
        handle: usize,
        blocking: bool,
    },
}

impl Stream {
    pub fn context(self) -> usize {
        let (Self::Legacy { context }
        | Self::PerThread { context, .. }
        | Self::Created { context, .. }) = self;
        context
    }

    /// Whether it takes turns with its context's legacy stream.
    fn is_blocking(self) -> bool {
        !matches!(self, Self::Created { blocking: false, .. })
    }
}

/// Streams other than the default are numbered from 1, in the order of their first use.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum StreamName {
    Default,
    PerThread(u64),
    Created(u64),
}

struct Slot {
    stream: Stream,
    name: StreamName,
    clock: Clock,
    /// The ticks of this slot's earlier streams.
    inherited: u64,
}

/// Kept up as work is queued, so that no call has to visit every stream.
#[derive(Default)]
struct Context {
    /// What all of its later work comes after.
    awaited: Clock,
    /// The end of all its work, of its blocking streams' work, and of its legacy stream's.
    all: Clock,
    blocking: Clock,
    legacy: Clock,
}

/// One host clock serves all threads. They order each other in ways that no CUDA call shows, so
/// what one has waited for counts for all.
#[derive(Default)]
pub(crate) struct Order {
    slots: Vec<Slot>,
    by_stream: BTreeMap<Stream, usize>,
    destroyed: BTreeSet<usize>,
    per_thread: BTreeSet<usize>,
    named: u64,
    contexts: BTreeMap<usize, Context>,
    pub events: BTreeMap<usize, Clock>,
    pub host: Clock,
}

impl Order {
    pub fn slot_of(&self, stream: Stream) -> Option<usize> {
        self.by_stream.get(&stream).copied()
    }

    /// The slots whose streams are gone, or may be: no call says that a thread has ended.
    fn maybe_gone(&self) -> impl Iterator<Item = usize> {
        let threads = (self.slots.len() > FEW_STREAMS).then_some(&self.per_thread);
        self.destroyed.iter().chain(threads.into_iter().flatten()).copied()
    }

    fn has_ended(&self, slot: usize) -> bool {
        self.last_tick(slot) <= self.host.get(slot)
    }

    fn slot(&mut self, stream: Stream) -> usize {
        if let Some(slot) = self.slot_of(stream) {
            return slot;
        }
        self.named += u64::from(!matches!(stream, Stream::Legacy { .. }));
        let name = match stream {
            Stream::Legacy { .. } => StreamName::Default,
            Stream::PerThread { .. } => StreamName::PerThread(self.named),
            Stream::Created { .. } => StreamName::Created(self.named),
        };
        // Reusing slots keeps clocks short in a program that makes a stream for each job.
        let free = self.maybe_gone().find(|&slot| self.has_ended(slot));
        let slot = free.unwrap_or(self.slots.len());
        let (clock, inherited) = (self.host.clone(), self.host.get(slot));
        let new = Slot { stream, name, clock, inherited };
        match self.slots.get_mut(slot) {
            Some(old) => {
                let old = std::mem::replace(old, new);
                self.destroyed.remove(&slot);
                if self.per_thread.remove(&slot) {
                    self.by_stream.remove(&old.stream);
                }
            }
            None => self.slots.push(new),
        }
        self.per_thread
            .extend(matches!(stream, Stream::PerThread { .. }).then_some(slot));
        self.by_stream.insert(stream, slot);
        slot
    }

    pub fn destroy(&mut self, stream: Stream) {
        if let Some(slot) = self.by_stream.remove(&stream) {
            self.per_thread.remove(&slot);
            self.destroyed.insert(slot);
        }
    }

    pub fn destroy_context(&mut self, context: usize) {
        let own = self.by_stream.keys().filter(|stream| stream.context() == context);
        Vec::from_iter(own.copied())
            .into_iter()
            .for_each(|stream| self.destroy(stream));
    }

    /// The work of the streams that may be gone, once more than `most` of them have not ended.
    pub fn abandoned(&self, most: usize) -> Option<Clock> {
        let running = || self.maybe_gone().filter(|&slot| !self.has_ended(slot));
        (self.slots.len() > most && running().count() > most).then(|| {
            let mut end = Clock::default();
            running().for_each(|slot| _ = end.join(&self.slots[slot].clock));
            end
        })
    }

    /// Orders all that the context is given from now on after `awaited`.
    pub fn join_context(&mut self, context: usize, awaited: &Clock) {
        self.contexts.entry(context).or_default().awaited.join(awaited);
    }

    pub fn name(&self, slot: usize) -> StreamName {
        self.slots[slot].name
    }

    pub fn named(&self, name: StreamName) -> Option<Stream> {
        self.slots.iter().find(|slot| slot.name == name).map(|slot| slot.stream)
    }

    fn stream(&self, slot: usize) -> Stream {
        self.slots[slot].stream
    }

    /// The last piece of work that the stream has been given.
    pub fn last_tick(&self, slot: usize) -> u64 {
        self.slots[slot].clock.get(slot)
    }

    pub fn busy(
        &self,
        context: usize,
        ended: &Clock,
    ) -> impl Iterator<Item = Option<Stream>> {
        (0..self.slots.len())
            .filter(move |&slot| self.stream(slot).context() == context)
            .filter(|&slot| {
                self.last_tick(slot) > ended.get(slot).max(self.host.get(slot))
            })
            .map(|slot| (!self.destroyed.contains(&slot)).then(|| self.stream(slot)))
    }

    /// Whether `clock` covers any work at all of the stream in `slot`.
    pub fn has_waited(&self, clock: &Clock, slot: usize) -> bool {
        clock.get(slot) > self.slots[slot].inherited
    }

    /// What has ended once the stream is idle. For the default stream, that includes the blocking
    /// streams.
    pub fn end_of_stream(&self, stream: Stream) -> Clock {
        let end = match stream {
            Stream::Legacy { context } => {
                self.contexts.get(&context).map(|own| &own.blocking)
            }
            _ => self.slot_of(stream).map(|slot| &self.slots[slot].clock),
        };
        end.cloned().unwrap_or_default()
    }

    pub fn end_of_context(&self, context: usize) -> Clock {
        self.contexts.get(&context).map(|own| own.all.clone()).unwrap_or_default()
    }

    /// Queues one piece of work, after `awaited` too. Returns it, and all that ends before it does.
    pub fn enqueue(
        &mut self,
        stream: Stream,
        awaited: Option<&Clock>,
    ) -> (Epoch, &Clock) {
        let slot = self.slot(stream);
        let context = self.contexts.entry(stream.context()).or_default();
        let is_legacy = matches!(stream, Stream::Legacy { .. });
        let turn = if is_legacy { &context.blocking } else { &context.legacy };
        let earlier = [
            Some(&self.host),
            awaited,
            Some(&context.awaited),
            stream.is_blocking().then_some(turn),
        ];
        let clock = &mut self.slots[slot].clock;
        earlier.into_iter().flatten().for_each(|other| _ = clock.join(other));
        let tick = clock.get(slot) + 1;
        clock.set(slot, tick);
        context.all.join(clock);
        if stream.is_blocking() {
            context.blocking.join(clock);
        }
        if is_legacy {
            context.legacy = clock.clone();
        }
        (Epoch { slot, tick }, clock)
    }
}
