// The lab's timing model. The twin of crates/harness/src/lab/model.rs: both are held to crates/harness/src/lab/answers.json.
/* exported LabModel */
/* global LabLanguage, LabLoops, LabSchedule, LabWords, Recorded, Units */

/**
 * The fields are those of `Timings` in crates/harness/src/lab/model.rs.
 * @typedef {{pinned: Curve[], pageable: Curve[], onDevice: Curve, write: Curve, read: Curve,
 *   call: number, mark: number, launch: number, duplex: number, staging: number}} Timings
 * One step in time: the host's call, the work that it queued, and the call's return.
 * @typedef {{call: Slot, work: Slot, back: Slot, engine: number, role: string}} Timed
 * @typedef {{steps: Timed[], slots: Slot[], total: number, busy: number}} Prediction
 */

const LabModel = (() => {
  const ENGINES = ["upload engine", "download engine"];

  /** `copies` may come from another recording than the rest.
   * @param {Record<string, number>} numbers @returns {Timings} */
  function timings(numbers, copies = numbers) {
    /** @param {string} memory */
    const both = (memory) => ["upload", "download"].map((way) => Recorded.curve(copies, `${way}/${memory}/`));
    const [onDevice, write, read] = ["device", "write", "read"].map((name) => Recorded.curve(numbers, `local/${name}/`));
    const { call = 0, mark = 0, launch = 0, duplex = 1, staging = 0 } = numbers;
    return { pinned: both("pinned"), pageable: both("pageable"), onDevice, write, read, call, mark, launch, duplex, staging };
  }

  /** What a step takes of the host, what it queues, and whether the host waits for that.
   * @param {Program} program @param {Step} step @param {Timings} t
   * @param {number} footprint The bytes of all the host's buffers. */
  function cost(program, { op, ns, reads, writes }, t, footprint) {
    /** The CPU moves bytes only as fast as it would if they were as many as it keeps in use.
     * @param {Curve} curve @param {number} bytes */
    const byCpu = (curve, bytes) => Math.max(curve(bytes), (curve(footprint) * bytes) / footprint);
    /** @param {number} host */
    const onHost = (host, role = "host") => ({ host, role, blocks: false, duration: 0, engine: -1, fillsLink: false });
    /** @param {number} total @param {string} role */
    const queued = (total, role, engine = -1, fillsLink = false) => {
      return { ...onHost(t.call, role), duration: Math.max(total - t.call, 0), engine, fillsLink };
    };
    const [to, from] = [program.buffers[writes[0]], program.buffers[reads[0]]];
    const bytes = LabLanguage.bytesOf(program, op === "read" ? reads : writes);
    if (op === "write" || op === "read") return onHost(byCpu(t[op], bytes));
    if (["cpu", "free", "drop", "record_stream"].includes(op)) return onHost(ns);
    if (op === "kernel") return queued(t.launch + ns, "kernel");
    if (op !== "copy") return onHost(t.mark, op.startsWith("sync") ? "waiting" : "host");
    if (to.kind === from.kind) return queued(t.onDevice(bytes), "pinned");

    const engine = Number(to.kind !== "device");
    const [direct, staged] = [t.pinned[engine](bytes), byCpu(t.pageable[engine], bytes)];
    if (to.kind === "pinned" || from.kind === "pinned") return queued(direct, "pinned", engine, true);
    if (engine === 0 && bytes <= t.staging) {
      return { ...queued(direct, "pageable", engine, true), host: t.call + Math.max(staged - direct, 0) };
    }
    return { ...queued(staged, "pageable", engine), blocks: true };
  }

  /** @param {Program} program @param {Timings} t @returns {Prediction} */
  function predict(program, t) {
    const turns = LabLanguage.turnTakers(program);
    const [tails, records] = [program.streams, program.events].map((all) => all.map(() => -1));
    const footprint = program.buffers.reduce((sum, { kind, bytes }) => sum + (kind === "device" ? 0 : bytes), 0);
    const costs = program.steps.map((step) => cost(program, step, t, footprint));
    /** @type {Task[]} */
    const tasks = [];
    /** @param {number[]} after */
    const add = (after, duration = 0, engine = -1, fillsLink = false) => {
      tasks.push({ after: after.filter((task) => task >= 0), duration, engine, fillsLink });
    };
    program.steps.forEach((step, index) => {
      const [{ op, stream, event }, { host, blocks, duration, engine, fillsLink }] = [step, costs[index]];
      const [call, work] = [3 * index, 3 * index + 1];
      const [after, awaited] = [[call], [call]];
      if (LabLanguage.isQueued(step) && (op !== "wait" || records[event] >= 0)) {
        after.push(...turns[stream].map((other) => tails[other]));
        tails[stream] = work;
      }
      if (op === "record") records[event] = work;
      else if (op === "wait") after.push(records[event]);
      else if (op === "sync_event") awaited.push(records[event]);
      else if (op === "sync_stream") awaited.push(...(stream === 0 ? turns[0] : [stream]).map((other) => tails[other]));
      else if (op === "sync_all") awaited.push(...tails);
      else if (blocks) awaited.push(work);
      add([call - 1], host);
      add(after, duration, engine, fillsLink);
      add(awaited);
    });

    const slots = LabSchedule.run(tasks, t.duplex);
    const steps = costs.map(({ engine, role }, index) => {
      return { call: slots[3 * index], work: slots[3 * index + 1], back: slots[3 * index + 2], engine, role };
    });
    const total = slots.reduce((latest, { end }) => Math.max(latest, end), 0);
    const kernels = steps.filter(({ role }) => role === "kernel").map(({ work }) => work);
    let [covered, reached] = [0, 0];
    for (const { start, end } of kernels.sort((a, b) => a.start - b.start)) {
      covered += Math.max(end - Math.max(start, reached), 0);
      reached = Math.max(reached, end);
    }
    return { steps, slots, total, busy: total ? covered / total : 0 };
  }

  /** @param {Prediction} prediction */
  const summary = ({ total, busy }) => `By the model it takes ${Units.time(total)}, with a kernel running ${Units.percent(busy)} of the time.`;

  /** What held a task up, past any records and waits in between, or "" for only its own call.
   * @param {Program} program @param {Slot[]} slots @param {number} task */
  function holdUp({ steps, streams, events }, slots, task) {
    let through = "";
    for (let at = slots[task].heldBy; at % 3 === 1; at = slots[at].heldBy) {
      const step = steps[(at - 1) / 3];
      const { op, event, stream } = step;
      if (op === "record" && !LabLanguage.isImplied(step) && stream !== steps[Math.floor(task / 3)].stream) {
        through ||= `, through the event ${LabWords.quote(events[event])}`;
      }
      if (op === "copy" || op === "kernel") return `the ${op} on line ${LabLoops.place(step)}, in ${LabWords.quote(streams[stream].name)}${through}`;
    }
    return "";
  }

  /** A step's times, and what it waited for, in words.
   * @param {Program} program @param {Prediction} prediction @param {number} index */
  function explain(program, { steps, slots }, index) {
    const [{ call, work, back, engine }, { op }] = [steps[index], program.steps[index]];
    const { time } = Units;
    const [inCall, queuedFor] = [time(back.end - call.start), time(work.start - call.end)];
    const said = [`The host gets here at ${time(call.start)}, and takes ${inCall}.`];
    const [forWork, forHost] = [1, 2].map((part) => holdUp(program, slots, 3 * index + part));
    if (op.startsWith("sync")) said.push(forHost ? `It waits for ${forHost}.` : "There is nothing left to wait for.");
    if (op === "record") said.push(`The event fires at ${time(work.end)}${forWork && `, after ${forWork}`}.`);
    if (op === "wait") said.push(`The stream gets past it at ${time(work.end)}${forWork && `, after ${forWork}`}.`);
    if (op !== "copy" && op !== "kernel") return said.join(" ");

    if (back.end === work.end) said.push("The copy is staged by the host's own thread, so the call lasts until it is over.");
    said.push(`The ${op} runs from ${time(work.start)} to ${time(work.end)}.`);
    if (work.queuedForEngine) said.push(`It waits ${queuedFor} for the ${ENGINES[engine]}, which is busy with ${forWork}.`);
    else said.push(forWork ? `It waits ${queuedFor} for ${forWork}.` : "It waits for nothing but the host's call.");
    return said.join(" ");
  }

  return { ENGINES, timings, predict, summary, explain };
})();
