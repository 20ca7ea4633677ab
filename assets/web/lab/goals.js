// Whether a program solves an exercise.
/* exported LabGoals */
/* global LabJourney, LabLanguage, LabWords, Units */

/**
 * Under so many nanoseconds, with at most so many bytes pinned, and held on the GPU.
 * @typedef {{under: number, pinned: number, held?: number}} Goal
 */

const LabGoals = (() => {
  /** @param {number} gigabytes A second. @returns {Curve} */
  const at = (gigabytes, latency = 8000) => (bytes) => latency + bytes / gigabytes;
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

  /** The most device memory that cannot yet be reused. After `record_stream`, a dropped buffer
   * stays until the streams that were named have caught up. @param {Program} program @param {Prediction} prediction */
  function mostHeld(program, { steps: timed, total }) {
    const { buffers, steps, streams } = program;
    /** @param {number} step */
    const reached = (step) => timed[step]?.call.start ?? total;
    const [ends, users] = [streams.map(() => 0), buffers.map(() => /** @type {number[]} */ ([]))];
    const changes = buffers.flatMap(({ kind, bytes, firstStep }) => (kind === "device" ? [[reached(firstStep), bytes]] : []));
    steps.forEach((step, index) => {
      const { op, reads, writes, stream, statement } = step;
      if (LabLanguage.isQueued(step)) ends[stream] = timed[index].work.end;
      if (LabLanguage.protects(program, step)) for (const buffer of reads) users[buffer].push(statement.other);
      for (const buffer of op === "free" || op === "drop" ? writes : []) {
        if (buffers[buffer].kind === "device") changes.push([Math.max(reached(index), ...users[buffer].map((user) => ends[user])), -buffers[buffer].bytes]);
      }
    });
    let held = 0;
    return changes.sort((a, b) => a[0] - b[0] || a[1] - b[1]).reduce((most, [, bytes]) => Math.max(most, (held += bytes)), 0);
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
