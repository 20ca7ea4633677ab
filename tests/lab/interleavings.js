// A second opinion on races, which shares no logic with the lab's. It runs a program in every
// order that the queues allow, and calls it a race when two conflicting accesses come both ways.

/** Each actor's queue of actions, and then the host's, and each next owner's. An action may need others to be done. */
function queuesOf({ buffers, streams, steps }) {
  const queues = [...streams.map(() => []), []];
  const named = new Set();
  const host = queues.at(-1);
  const records = new Map();
  const drops = [];
  const add = (queue, step, needs, touches = []) => {
    const action = { queue: queues.indexOf(queue), place: queue.length, step, needs: needs.filter(Boolean), touches };
    queue.push(action);
    return action;
  };
  const blockingTails = () => queues.filter((_, index) => streams[index]?.blocking).map((queue) => queue.at(-1));

  steps.forEach(({ op, stream, event, reads, writes, text }, step) => {
    if (op === "record_stream") return reads.forEach((buffer) => named.add(`${buffer} ${text.split(" ").at(-1)}`));
    if (op === "drop") {
      const { kind, owner } = buffers[writes[0]];
      const needs = [add(host, step, []), queues[owner].at(-1), ...(owner === 0 ? blockingTails() : []), streams[owner].blocking && queues[0].at(-1)];
      const spares = (buffer) => streams.flatMap(({ name }, index) => (named.has(`${buffer} ${name}`) ? [index] : []));
      for (const buffer of kind === "device" ? writes : []) {
        drops.push({ step, buffer, awaited: spares(buffer).filter((stream) => stream !== owner).map((stream) => queues[stream].at(-1)) });
      }
      return kind === "device" && add(queues[queues.push([]) - 1], step, needs, writes.map((buffer) => ({ buffer, writes: true, spares: spares(buffer) })));
    }
    const touches = [...reads.map((buffer) => ({ buffer, writes: false })), ...writes.map((buffer) => ({ buffer, writes: true }))];
    if (op === "sync_all") return add(host, step, queues.slice(0, streams.length).map((queue) => queue.at(-1)));
    if (op === "sync_event") return add(host, step, [records.get(event)]);
    if (op === "sync_stream") return add(host, step, [queues[stream].at(-1), ...(stream === 0 ? blockingTails() : [])]);
    if (stream < 0) return add(host, step, [], touches);
    if (op === "wait" && !records.has(event)) return;

    const staged = (touch) => buffers[touch.buffer].kind === "pageable" && !touch.writes;
    const needs = [add(host, step, [], touches.filter(staged)), op === "wait" && records.get(event)];
    if (stream === 0) needs.push(...blockingTails());
    if (streams[stream].blocking) needs.push(queues[0].at(-1));
    const work = add(queues[stream], step, needs, touches.filter((touch) => !staged(touch)));
    if (op === "record") records.set(event, work);
    if (writes.some((buffer) => buffers[buffer].kind === "pageable")) add(host, step, [work]);
  });
  return { queues, drops };
}

/** Every race, as "first,second,buffer". */
export function racesByInterleaving(program) {
  const { queues, drops } = queuesOf(program);
  const accesses = queues.flat().filter(({ touches }) => touches.length);
  const [seen, orders, races] = [new Set(), new Set(), new Set()];

  function leadsTo(earlier, action) {
    const before = new Set([action]);
    for (const one of before) for (const other of one ? [queues[one.queue][one.place - 1], ...one.needs] : []) before.add(other);
    return before.has(earlier);
  }

  /** Whether `action` works on `fresh`, which may have the memory of `old` while `use` of that is unfinished. */
  function reuses(use, old, action, fresh) {
    const [drop, { kind, owner, firstStep }] = [drops.find(({ buffer }) => buffer === old), program.buffers[fresh]];
    const areQueued = Math.max(use.queue, action.queue) < program.streams.length;
    const inherits = areQueued && drop?.step < firstStep && kind === "device" && owner === program.buffers[old].owner;
    return inherits && !drop.awaited.some((last) => leadsTo(use, last));
  }

  function explore(state) {
    if (seen.has(String(state))) return;
    seen.add(String(state));
    const done = (action) => state[action.queue] > action.place;
    for (const action of queues.map((queue, index) => queue[state[index]])) {
      if (!action?.needs.every(done)) continue;
      for (const earlier of accesses.filter((other) => done(other) && other.step !== action.step)) {
        for (const a of earlier.touches) {
          for (const b of action.touches.filter((b) => (a.writes || b.writes) && !b.spares?.includes(earlier.queue))) {
            const shared = a.buffer === b.buffer || reuses(earlier, a.buffer, action, b.buffer) || reuses(action, b.buffer, earlier, a.buffer);
            if (shared) orders.add(`${earlier.step},${action.step},${Math.max(a.buffer, b.buffer)}`);
          }
        }
      }
      explore(state.with(action.queue, action.place + 1));
    }
  }
  explore(queues.map(() => 0));

  for (const order of orders) {
    const [first, second, buffer] = order.split(",").map(Number);
    if (first < second && orders.has(`${second},${first},${buffer}`)) races.add(order);
  }
  return races;
}
