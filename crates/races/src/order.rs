//! What is ordered after what: streams, events, and all that the host has waited for.

use crate::clock::{Clock, Epoch};
use std::collections::BTreeMap;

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

    fn takes_turns_with(self, other: Self) -> bool {
        let blocks = |one| !matches!(one, Self::Created { blocking: false, .. });
        let is_legacy = |one| matches!(one, Self::Legacy { .. });
        self.context() == other.context()
            && (is_legacy(self) && blocks(other) || blocks(self) && is_legacy(other))
    }
}

/// Streams other than the default are numbered from 1, in the order of their first use.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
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
    is_destroyed: bool,
}

/// One host clock serves all threads. They order each other in ways that no CUDA call shows, so
/// what one has waited for counts for all.
#[derive(Default)]
pub(crate) struct Order {
    slots: Vec<Slot>,
    by_stream: BTreeMap<Stream, usize>,
    named: u64,
    awaited_by_context: BTreeMap<usize, Clock>,
    pub events: BTreeMap<usize, Clock>,
    pub host: Clock,
}

impl Order {
    pub fn slot_of(&self, stream: Stream) -> Option<usize> {
        self.by_stream.get(&stream).copied()
    }

    /// Whether its stream is gone, or may be: no call says that a thread has ended.
    fn may_be_gone(&self, slot: &Slot) -> bool {
        slot.is_destroyed
            || self.slots.len() > FEW_STREAMS
                && matches!(slot.stream, Stream::PerThread { .. })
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
        let is_free = |&at: &usize| {
            self.may_be_gone(&self.slots[at])
                && self.slots[at].clock.get(at) <= self.host.get(at)
        };
        let slot = (0..self.slots.len()).find(is_free).unwrap_or(self.slots.len());
        self.by_stream.retain(|_, old| *old != slot);
        let (clock, inherited) = (self.host.clone(), self.host.get(slot));
        let new = Slot { stream, name, clock, inherited, is_destroyed: false };
        match self.slots.get_mut(slot) {
            Some(old) => *old = new,
            None => self.slots.push(new),
        }
        self.by_stream.insert(stream, slot);
        slot
    }

    pub fn destroy(&mut self, is_gone: impl Fn(Stream) -> bool) {
        for (_, slot) in self.by_stream.extract_if(.., |&stream, _| is_gone(stream)) {
            self.slots[slot].is_destroyed = true;
        }
    }

    /// The work of the streams that may be gone, once more than `most` of them have not ended.
    pub fn abandoned(&self, most: usize) -> Option<Clock> {
        let is_abandoned = |&(at, slot): &(usize, &Slot)| {
            self.may_be_gone(slot) && slot.clock.get(at) > self.host.get(at)
        };
        let count = || self.slots.iter().enumerate().filter(is_abandoned).count();
        (self.slots.len() > most && count() > most)
            .then(|| self.end_of(|slot| self.may_be_gone(slot)))
    }

    /// Orders all that the context is given from now on after `awaited`.
    pub fn join_context(&mut self, context: usize, awaited: &Clock) {
        self.awaited_by_context.entry(context).or_default().join(awaited);
    }

    pub fn name(&self, slot: usize) -> StreamName {
        self.slots[slot].name
    }

    /// Whether `clock` covers any work at all of the stream in `slot`.
    pub fn has_waited(&self, clock: &Clock, slot: usize) -> bool {
        clock.get(slot) > self.slots[slot].inherited
    }

    fn end_of(&self, is_included: impl Fn(&Slot) -> bool) -> Clock {
        let mut end = Clock::default();
        for slot in self.slots.iter().filter(|slot| is_included(slot)) {
            end.join(&slot.clock);
        }
        end
    }

    /// What has ended once the stream is idle. For the default stream, that includes the blocking
    /// streams.
    pub fn end_of_stream(&self, stream: Stream) -> Clock {
        let own = self.by_stream.get(&stream).map(|&slot| &self.slots[slot].clock);
        match stream {
            Stream::Legacy { .. } => {
                self.end_of(|slot| stream.takes_turns_with(slot.stream))
            }
            _ => own.cloned().unwrap_or_default(),
        }
    }

    pub fn end_of_context(&self, context: usize) -> Clock {
        self.end_of(|slot| slot.stream.context() == context)
    }

    /// Queues one piece of work, after `awaited` too. Returns it, and all that ends before it does.
    pub fn enqueue(
        &mut self,
        stream: Stream,
        awaited: Option<&Clock>,
    ) -> (Epoch, &Clock) {
        let slot = self.slot(stream);
        let mut clock = std::mem::take(&mut self.slots[slot].clock);
        let turns =
            self.slots.iter().filter(|other| stream.takes_turns_with(other.stream));
        let others =
            [Some(&self.host), awaited, self.awaited_by_context.get(&stream.context())];
        for earlier in
            turns.map(|other| &other.clock).chain(others.into_iter().flatten())
        {
            clock.join(earlier);
        }
        let tick = clock.get(slot) + 1;
        clock.set(slot, tick);
        self.slots[slot].clock = clock;
        (Epoch { slot, tick }, &self.slots[slot].clock)
    }
}
