//! Follows a program's calls, one method for each kind.

use crate::clock::{Clock, Epoch, Moment};
use crate::graph::{Builder, External, Stage};
use crate::history::{Access, Conflict, Entry, History, Mode, Origin};
use crate::order::{Order, Stream, StreamName};
use crate::region::Region;
use std::collections::BTreeMap;
use std::ops::Range;

/// Once this many destroyed or per-thread streams have work that nobody waited for, it counts as ended.
const MOST_STREAMS: usize = 256;

/// One queued copy, kernel or graph.
#[derive(Clone, Debug)]
pub struct Work {
    capture: Option<u64>,
    epoch: Epoch,
    sequence: u64,
    clock: Clock,
}

impl Work {
    /// Whether it went into a graph, and so does not run yet.
    pub fn is_captured(&self) -> bool {
        self.capture.is_some()
    }

    /// What has ended once it has.
    pub fn end(&self) -> &Clock {
        &self.clock
    }

    /// What has ended once it has begun.
    pub fn beginning(&self) -> Clock {
        let mut clock = self.clock.clone();
        clock.set(self.epoch.slot, self.epoch.tick - 1);
        clock
    }

    pub fn moment(&self) -> Moment {
        Moment { epoch: self.epoch, sequence: self.sequence }
    }

    pub fn has_ended_by(&self, clock: &Clock) -> bool {
        !self.is_captured() && clock.covers(self.epoch)
    }

    pub fn follows(&self, other: &Self) -> bool {
        self.capture == other.capture && self.clock.covers(other.epoch)
    }
}

/// Work that is ordered among itself: all that runs, or all that one capture holds.
struct Scope<T> {
    order: Order,
    history: History<T>,
}

impl<T: Origin> Scope<T> {
    fn new(tells_sites_apart: bool) -> Self {
        Self { order: Order::default(), history: History::new(tells_sites_apart) }
    }
}

struct Capture<T> {
    scope: Scope<T>,
    graph: Builder<T>,
}

pub struct Checker<T> {
    running: Scope<T>,
    captures: BTreeMap<u64, Capture<T>>,
    capturing: BTreeMap<Stream, u64>,
    captured_events: BTreeMap<usize, u64>,
    recorded: BTreeMap<usize, Moment>,
    host_functions: Vec<Work>,
    sequence: u64,
}

impl<T: Origin> Default for Checker<T> {
    fn default() -> Self {
        Self::new(false)
    }
}

impl<T: Origin> Checker<T> {
    /// A race stands for all those with earlier accesses of its stream. If it may be suppressed,
    /// they must be found too, and that is what `tells_sites_apart` asks for.
    pub fn new(tells_sites_apart: bool) -> Self {
        Self {
            running: Scope::new(tells_sites_apart),
            captures: BTreeMap::new(),
            capturing: BTreeMap::new(),
            captured_events: BTreeMap::new(),
            recorded: BTreeMap::new(),
            host_functions: Vec::new(),
            sequence: 0,
        }
    }

    fn scope(&mut self, capture: Option<u64>) -> Option<&mut Scope<T>> {
        match capture {
            None => Some(&mut self.running),
            Some(id) => self.captures.get_mut(&id).map(|capture| &mut capture.scope),
        }
    }

    /// Returns whether the stream is in a capture.
    fn capture_external(&mut self, stream: Stream, external: External) -> bool {
        let Some(&id) = self.capturing.get(&stream) else { return false };
        let Work { epoch, clock, .. } = self.enqueue(stream);
        self.captures
            .entry(id)
            .and_modify(|capture| capture.graph.add_external(external, epoch, clock));
        true
    }

    pub fn enqueue(&mut self, stream: Stream) -> Work {
        self.enqueue_after(stream, None)
    }

    pub fn enqueue_after(&mut self, stream: Stream, awaited: Option<&Clock>) -> Work {
        self.sequence += 1;
        let (capture, sequence) = (self.capturing.get(&stream).copied(), self.sequence);
        let scope =
            self.scope(capture).expect("a capture outlasts its streams' part in it");
        let (epoch, clock) = scope.order.enqueue(stream, awaited);
        Work { capture, epoch, sequence, clock: clock.clone() }
    }

    /// More may have been queued since `work` was.
    pub fn access(&mut self, work: &Work, access: Access<T>) -> Vec<Conflict<T>> {
        let Work { capture, epoch: Epoch { slot, tick }, sequence, ref clock } = *work;
        if access.region.is_empty() {
            return Vec::new();
        }
        if let Some(capture) = capture.and_then(|id| self.captures.get_mut(&id)) {
            let key = access.likeness(capture.scope.history.tells_sites_apart);
            capture.graph.add(key, access.origin.clone(), work.epoch, clock);
        }
        let Some(Scope { order, history }) = self.scope(capture) else {
            return Vec::new();
        };
        let conflicts = history.conflicts(
            order,
            &access,
            (Some(order.name(slot)), clock, sequence),
        );
        history.add(slot, Entry { access, tick, sequence }, &order.host);
        conflicts
    }

    /// For a pair that neither access's region showed. `None` if they are ordered.
    pub fn conflict(&self, pair: [(&Work, &Access<T>); 2]) -> Option<Conflict<T>> {
        let [(earlier, first), (later, second)] =
            if pair[0].0.sequence < pair[1].0.sequence {
                pair
            } else {
                [pair[1], pair[0]]
            };
        let order = &self.running.order;
        (!later.follows(earlier)).then(|| Conflict {
            first: first.clone(),
            second: second.clone(),
            first_moment: earlier.moment(),
            second_moment: later.sequence,
            first_stream: order.name(earlier.epoch.slot),
            second_stream: Some(order.name(later.epoch.slot)),
            waited_too_early: order.has_waited(&later.clock, earlier.epoch.slot),
            is_last_of_stream: false,
            is_superseded: false,
        })
    }

    pub fn stream_named(&self, name: StreamName) -> Option<Stream> {
        self.running.order.named(name)
    }

    /// What the CPU does comes before all that is queued later, so it need not be kept.
    pub fn access_on_host(&mut self, access: &Access<T>) -> Vec<Conflict<T>> {
        let Scope { order, history } = &mut self.running;
        history.conflicts(order, access, (None, &order.host, self.sequence + 1))
    }

    /// Stream-ordered allocation. The allocator has ordered `work` after the memory's last use, but
    /// another stream that does not wait for `work` could still meet that use.
    pub fn allocate(&mut self, work: &Work, region: Region, origin: T) {
        let Some(Scope { order, history }) = self.scope(work.capture) else { return };
        if history.forget(region.bounds(), &order.host) {
            let Work { epoch: Epoch { slot, tick }, sequence, .. } = *work;
            let access = Access { region, mode: Mode::Write, origin };
            history.add(slot, Entry { access, tick, sequence }, &order.host);
        }
    }

    /// For addresses that now mean other memory.
    pub fn forget(&mut self, region: &Region) {
        self.running.history.forget(region.bounds(), &self.running.order.host);
    }

    /// For accesses on this stream that are known to be harmless.
    pub fn excuse(&mut self, stream: Stream, is_harmless: impl Fn(&Access<T>) -> bool) {
        if let Some(slot) = self.running.order.slot_of(stream) {
            self.running.history.forget_in(slot, is_harmless);
        }
    }

    /// An `external` record in a capture happens at each launch of the graph.
    pub fn record(&mut self, event: usize, stream: Stream, external: bool) {
        if external && self.capture_external(stream, External::Record(event)) {
            return;
        }
        let work = self.enqueue(stream);
        self.recorded.extend((!work.is_captured()).then(|| (event, work.moment())));
        self.set_event(event, work.capture, work.clock);
    }

    /// When the event was last recorded, and on which stream.
    pub fn recorded(&self, event: usize) -> Option<(Moment, StreamName)> {
        self.recorded
            .get(&event)
            .map(|&moment| (moment, self.running.order.name(moment.epoch.slot)))
    }

    pub fn record_context(&mut self, event: usize, context: usize) {
        self.set_event(event, None, self.end_of_context(context));
    }

    fn set_event(&mut self, event: usize, capture: Option<u64>, clock: Clock) {
        match capture {
            Some(id) => self.captured_events.insert(event, id),
            None => self.captured_events.remove(&event),
        };
        self.scope(capture).map(|scope| scope.order.events.insert(event, clock));
    }

    /// Waiting for an event of a capture brings the stream into that capture.
    pub fn wait(&mut self, stream: Stream, event: usize, external: bool) {
        if external && self.capture_external(stream, External::Wait(event)) {
            return;
        }
        if let Some(&id) = self.captured_events.get(&event) {
            self.capturing.entry(stream).or_insert(id);
        }
        let scope = self.scope(self.capturing.get(&stream).copied());
        if let Some(clock) =
            scope.and_then(|scope| scope.order.events.get(&event).cloned())
        {
            self.enqueue_after(stream, Some(&clock));
        }
    }

    /// Orders all that the context is given from now on after `awaited`.
    pub fn join_context(&mut self, context: usize, awaited: &Clock) {
        self.running.order.join_context(context, awaited);
    }

    pub fn destroy_event(&mut self, event: usize) {
        self.recorded.remove(&event);
        self.running.order.events.remove(&event);
        self.captured_events.remove(&event);
    }

    /// Their work goes on.
    pub fn destroy_stream(&mut self, stream: Stream) {
        self.running.order.destroy(stream);
    }

    pub fn destroy_context(&mut self, context: usize) {
        self.running.order.destroy_context(context);
    }

    /// What must count as ended for memory to stay bounded, if anything.
    pub fn abandoned(&self) -> Option<Clock> {
        self.running.order.abandoned(MOST_STREAMS)
    }

    // A wait covers what was queued when it began. So take one of these three before the
    // call, and `learn` it once the call has succeeded.

    pub fn end_of_stream(&self, stream: Stream) -> Clock {
        self.running.order.end_of_stream(stream)
    }

    pub fn end_of_events(&self, events: &[usize]) -> Clock {
        let mut end = Clock::default();
        for clock in
            events.iter().filter_map(|event| self.running.order.events.get(event))
        {
            end.join(clock);
        }
        end
    }

    pub fn end_of_context(&self, context: usize) -> Clock {
        self.running.order.end_of_context(context)
    }

    /// Tells the host that this work has ended. Returns whether it did not know.
    pub fn learn(&mut self, ended: &Clock) -> bool {
        let Scope { order, history } = &mut self.running;
        let is_news = order.host.join(ended);
        if is_news {
            history.drop_ended(&order.host);
            self.host_functions.retain(|work| !order.host.covers(work.epoch));
        }
        is_news
    }

    /// All that the host has waited for.
    pub fn ended(&self) -> &Clock {
        &self.running.order.host
    }

    /// For work that is not captured.
    pub fn name_of(&self, work: &Work) -> StreamName {
        self.running.order.name(work.epoch.slot)
    }

    pub fn has_ended(&self, work: &Work) -> bool {
        work.has_ended_by(&self.running.order.host)
    }

    /// The context's streams whose work is not all covered by `ended`. `None` is one that is destroyed.
    pub fn busy_streams(&self, context: usize, ended: &Clock) -> Vec<Option<Stream>> {
        self.running.order.busy(context, ended).collect()
    }

    /// The accesses to these bytes that the host has not waited for.
    pub fn in_flight(
        &mut self,
        bounds: Range<usize>,
    ) -> Vec<(Moment, StreamName, Access<T>)> {
        let Scope { order, history } = &mut self.running;
        let all = history.in_flight(bounds, &order.host).into_iter();
        all.map(|(moment, access)| (moment, order.name(moment.epoch.slot), access))
            .collect()
    }

    /// `learn` its `beginning` when it starts, and its `end` when it returns.
    pub fn enqueue_host_function(&mut self, stream: Stream) -> Work {
        let work = self.enqueue(stream);
        self.host_functions.extend((!work.is_captured()).then(|| work.clone()));
        work
    }

    /// Whether `work` cannot start until some host function returns.
    pub fn awaits_host_function(&self, work: &Work) -> bool {
        self.host_functions.iter().any(|function| work.follows(function))
    }

    pub fn begin_capture(&mut self, stream: Stream) {
        self.sequence += 1;
        let scope = Scope::new(self.running.history.tells_sites_apart);
        self.captures.insert(self.sequence, Capture { scope, graph: Builder::new() });
        self.capturing.insert(stream, self.sequence);
    }

    pub fn capture_of(&self, stream: Stream) -> Option<u64> {
        self.capturing.get(&stream).copied()
    }

    pub fn is_capturing(&self) -> bool {
        !self.captures.is_empty()
    }

    pub fn end_capture(&mut self, stream: Stream) -> Option<Vec<Stage<T>>> {
        let id = *self.capturing.get(&stream)?;
        self.capturing.retain(|_, other| *other != id);
        self.captured_events.retain(|_, other| *other != id);
        Some(self.captures.remove(&id)?.graph.finish())
    }

    /// A graph's launch is each of its stages as one piece of work, followed by this.
    pub fn end_stage(&mut self, stream: Stream, then: Option<External>) {
        match then {
            Some(External::Record(event)) => self.record(event, stream, true),
            Some(External::Wait(event)) => self.wait(stream, event, true),
            None => {}
        }
    }

    /// How many accesses were forgotten to bound memory, since this was last asked.
    pub fn take_forgotten(&mut self) -> u64 {
        std::mem::take(&mut self.running.history.forgotten)
    }
}
