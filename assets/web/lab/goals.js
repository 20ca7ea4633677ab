// Whether a program solves an exercise.
/* exported LabGoals */
/* global LabJourney, LabLanguage, LabWords, Units */

/**
 * Under so many nanoseconds, with at most so many bytes pinned, and held on the GPU.
 * @typedef {{under: number, pinned: number, held?: number}} Goal
 */

const LabGoals = (() => {
  /** @param {number} gigabytes A second. @returns {Points} */
  const at = (gigabytes, latency = 8000) => [0, 2 ** 50].map((bytes) => [bytes, latency + bytes / gigabytes]);
  /** An imaginary machine, so that no goal depends on where the book was recorded. `exercises.md`
   * describes it. @type {Timings} */
  const TIMINGS = {
    pinned: [at(55), at(55)],
    pageable: [at(14), at(14)],
    onDevice: at(1000),
    write: at(25, 0),
    read: at(25, 0),
    call: 3500,
    mark: 150,
    launch: 10_000,
    duplex: 1.1,
    staging: 2 ** 21,
  };

  /** When each device buffer is allocated, and when its memory can be used again. After `record_stream`,
   * that is once the streams that were named have caught up. @param {Program} program @param {Prediction} prediction */
  function lifetimes(program, { steps: timed, total }) {
    const { buffers, steps, streams } = program;
    /** @param {number} step */
    const reached = (step) => timed[step]?.call.start ?? total;
    const [ends, users] = [streams.map(() => 0), buffers.map(() => /** @type {number[]} */ ([]))];
    const changes = buffers.map(({ firstStep }, buffer) => ({ time: reached(firstStep), place: firstStep - 0.5, op: "allocate", buffer }));
    steps.forEach((step, place) => {
      const { op, reads, writes, stream, statement } = step;
      if (LabLanguage.isQueued(step)) ends[stream] = timed[place].work.end;
      if (LabLanguage.protects(program, step)) for (const buffer of reads) users[buffer].push(statement.other);
      for (const buffer of op === "free" || op === "drop" ? writes : []) {
        changes.push({ time: Math.max(reached(place), ...users[buffer].map((user) => ends[user])), place, op, buffer });
      }
    });
    return changes.filter(({ buffer }) => buffers[buffer].kind === "device").sort((a, b) => a.time - b.time || a.place - b.place);
  }

  /** The most device memory that is taken from the driver at once. A dropped block is not given back: it
   * waits for a later buffer of the same stream that fits in it. @param {Program} program @param {Prediction} prediction */
  function mostHeld(program, prediction) {
    /** @typedef {{owner: number, spare: number}} Block */
    const [blocks, homes] = /** @type {Block[][]} */ ([[], []]);
    let [held, most] = [0, 0];
    for (const { op, buffer } of lifetimes(program, prediction)) {
      const { owner, bytes } = program.buffers[buffer];
      if (op === "free") held -= bytes;
      else if (op === "drop") homes[buffer].spare += bytes;
      else {
        const [best] = blocks.filter((block) => block.owner === owner && block.spare >= bytes).sort((a, b) => a.spare - b.spare);
        if (best) best.spare -= bytes;
        else most = Math.max(most, (held += bytes));
        homes[buffer] = best ?? blocks[blocks.push({ owner, spare: 0 }) - 1];
      }
    }
    return most;
  }

  /** @param {Goal} goal @param {Program} start @param {Program} attempt
   * @param {number} races @param {Prediction} prediction @returns {{met: boolean, text: string}[]} */
  function check({ under, pinned, held = Infinity }, start, attempt, races, prediction) {
    const { total } = prediction;
    const lost = LabJourney.missing(start, attempt);
    const pins = attempt.buffers.reduce((sum, { kind, bytes }) => sum + (kind === "pinned" ? bytes : 0), 0);
    const turn = lost?.turns.length ? ` on turn ${lost.turns.map(({ turn }) => turn).join(", ")}` : "";
    const same = lost ? `: the exercise's ${LabWords.quote(lost.text)}${turn} is missing or out of order, or its data comes from or goes to another place` : "";
    const all = [
      { met: races === 0, text: "No race" },
      { met: !lost, text: `The same work on the same data${same}` },
      { met: total < under, text: `Under ${Units.time(under)}: it takes ${Units.time(total)}` },
    ];
    const allowance = pinned ? `At most ${Units.size(pinned)}` : "Nothing";
    if (pinned < Infinity) all.push({ met: pins <= pinned, text: `${allowance} pinned: it pins ${Units.size(pins)}` });
    if (held < Infinity) {
      const holds = mostHeld(attempt, prediction);
      all.push({ met: holds <= held, text: `At most ${Units.size(held)} on the GPU at once: it holds ${Units.size(holds)}` });
    }
    return all;
  }

  return { TIMINGS, check };
})();
