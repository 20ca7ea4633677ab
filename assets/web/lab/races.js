// Finds races by happens-before. Nothing here knows how long anything takes.
/* exported LabRaces */
/* global LabLanguage */

/**
 * Two steps, by index, and the buffer on which nothing orders them. With `dropped`, the first step
 * used that buffer instead, and `buffer` may have been given its memory.
 * @typedef {{first: number, second: number, buffer: number, dropped?: number}} Race
 *
 * For each stream, the last step to use any of an allocator's dropped buffers, and the last to write one.
 * @typedef {({first: number, dropped: number} | undefined)[][]} Unfinished
 * @typedef {{without?: Set<number>, unstaged?: boolean, unjoined?: boolean, most?: number, once?: boolean}} RaceOptions
 */

const LabRaces = (() => {
  /** Tells whether a race is the first between its two lines for its buffer or array. @param {Program} program */
  function firstOfItsKind({ steps, buffers, lines }) {
    const families = new Map(buffers.map(({ family }, index) => [family, index]));
    const seen = new Set();
    return (/** @type {number} */ first, /** @type {number} */ second, /** @type {number} */ buffer) => {
      if (!buffers[buffer].length && !steps[first].turns.length && !steps[second].turns.length) return true;
      const key = (steps[first].line * (lines.length + 1) + steps[second].line) * buffers.length + (families.get(buffers[buffer].family) ?? 0);
      return seen.size < seen.add(key).size;
    };
  }

  /**
   * A clock says, for each stream, how many of the program's steps are sure to be over there.
   * What the host does comes before all later steps, so only queued work can be a race's first.
   *
   * `without` leaves steps out. `unstaged` takes away what pageable copies happen to do, and `unjoined`
   * the wait of `sync default` for blocking streams. With `once`, two lines that race for an array, or on
   * many turns, count once, as does a use that races with a drop and with the next buffer. Of the races, only the first `most` are listed.
   * @param {Program} program @param {RaceOptions} options
   * @returns {{count: number, races: Race[]}}
   */
  function find(program, { without, unstaged = false, unjoined = false, most = Infinity, once = false } = {}) {
    const { buffers, steps } = program;
    const width = program.streams.length;
    const turns = LabLanguage.turnTakers(program);
    // The clocks of the streams, then of the events, of the host, and of whoever is given a dropped buffer.
    const host = width + program.events.length;
    const nextOwner = host + 1;
    const clocks = new Int32Array((nextOwner + 1) * width);
    const [lastRead, lastWrite] = [0, 1].map(() => new Int32Array(buffers.length * width));
    const recorded = new Uint8Array(program.events.length);
    /** @type {Race[]} */
    const races = [];
    let count = 0;
    const writtenBy = new Int32Array(buffers.length).fill(-1);
    /** For each buffer and stream, whether `record_stream` has joined them. */
    const named = new Uint8Array(buffers.length * width);
    /** @type {Unfinished[]} By allocating stream. A drop replaces its entry, which buffers share. */
    const cached = [];
    /** @type {(Unfinished | undefined)[]} By buffer: what its allocating stream had cached when it was declared. */
    const inherited = [];
    const isNew = once ? firstOfItsKind(program) : () => true;

    /** @param {number} to @param {number} from */
    function learn(to, from) {
      for (let at = 0; at < width; at++) {
        if (clocks[from * width + at] > clocks[to * width + at]) clocks[to * width + at] = clocks[from * width + at];
      }
    }

    /** @param {number} second @param {number} actor @param {number} buffer @param {boolean} writes */
    function check(second, actor, buffer, writes) {
      for (let stream = 0; stream < width; stream++) {
        const at = buffer * width + stream;
        const latest = writes ? Math.max(lastWrite[at], lastRead[at]) : lastWrite[at];
        if (latest <= clocks[actor * width + stream] || (actor === nextOwner && named[at])) continue;
        report({ first: latest - 1, second, buffer });
      }
      if (actor >= width) return;
      inherited[buffer]?.[writes ? 0 : 1].forEach((use, stream) => use && use.first >= clocks[actor * width + stream] && report({ ...use, second, buffer }));
    }

    /** @param {Race} race */
    function report(race) {
      if (isNew(race.first, race.second, race.buffer) && count++ < most) races.push(race);
    }

    /** Keeps the uses that may outlast a buffer, for whatever its stream allocates later. @param {number} dropped */
    function cache(dropped) {
      const { owner } = buffers[dropped];
      const protectors = [...turns.keys()].filter((stream) => stream !== owner && named[dropped * width + stream]);
      cached[owner] = [0, 1].map((writesOnly) =>
        turns.map((_, stream) => {
          const [at, earlier] = [dropped * width + stream, cached[owner]?.[writesOnly][stream]];
          const first = Math.max(lastWrite[at], writesOnly ? 0 : lastRead[at]) - 1;
          const isAwaited = protectors.some((other) => first < clocks[other * width + stream]);
          const racesWithDrop = first >= clocks[nextOwner * width + stream];
          return first <= (earlier?.first ?? -1) || isAwaited || (once && racesWithDrop) ? earlier : { first, dropped };
        }),
      );
    }

    /** Whatever the allocating stream runs next may write to it. @param {number} step @param {number} buffer */
    function drop(step, buffer) {
      clocks.copyWithin(nextOwner * width, host * width, (host + 1) * width);
      for (const other of turns[buffers[buffer].owner]) learn(nextOwner, other);
      if (buffers[buffer].kind !== "device") return;
      check(step, nextOwner, buffer, true);
      cache(buffer);
    }

    steps.forEach((step, index) => {
      for (let next; (next = buffers[inherited.length])?.firstStep <= index; ) inherited.push(next.kind === "device" ? cached[next.owner] : undefined);
      if (without?.has(index)) return;
      const { op, stream, reads, writes } = step;
      if (op === "drop") return writes.forEach((buffer) => drop(index, buffer));
      if (op === "record_stream") return reads.forEach((buffer) => (named[buffer * width + step.statement.other] = 1));
      const [queued, event] = [LabLanguage.isQueued(step), width + step.event];
      const actor = queued ? stream : host;
      if (op === "record") recorded[step.event] = 1;
      // It does not even take its turn with the default stream.
      if (op === "wait" && !recorded[step.event]) return;
      if (queued) {
        learn(stream, host);
        for (const other of turns[stream]) learn(stream, other);
        clocks[stream * (width + 1)] = index + 1;
      }
      if (op === "wait") learn(stream, event);
      else if (op === "record") clocks.copyWithin(event * width, stream * width, (stream + 1) * width);
      else if (op === "sync_event") learn(host, event);
      else if (op === "sync_stream") for (const other of stream === 0 && !unjoined ? turns[0] : [stream]) learn(host, other);
      else if (op === "sync_all") for (let other = 0; other < width; other++) learn(host, other);

      for (const buffer of writes) {
        writtenBy[buffer] = index;
        check(index, actor, buffer, true);
      }
      for (const buffer of reads) if (writtenBy[buffer] !== index) check(index, actor, buffer, false);
      if (!queued) return;
      for (const buffer of reads) {
        if (unstaged || buffers[buffer].kind !== "pageable") lastRead[buffer * width + stream] = index + 1;
      }
      for (const buffer of writes) {
        lastWrite[buffer * width + stream] = index + 1;
        if (!unstaged && buffers[buffer].kind === "pageable") learn(host, stream);
      }
    });
    return { count, races };
  }

  return { find };
})();
