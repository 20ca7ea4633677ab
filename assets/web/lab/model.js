// Runs the lab's timing model, which is crates/timing, and puts its prediction in words.
/* exported LabModel */
/* global LabLanguage, LabLoops, LabModelWasm, LabWords, Recorded, Units */

/**
 * The fields are those of `Timings` in crates/timing.
 * @typedef {{pinned: Points[], pageable: Points[], onDevice: Points, write: Points, read: Points,
 *   call: number, mark: number, launch: number, duplex: number, staging: number}} Timings
 * `heldBy` is the task whose end let it start, and `queuedForEngine` whether that had the engine.
 * @typedef {{start: number, end: number, heldBy: number, queuedForEngine: boolean}} Slot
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
    const both = (memory) => ["upload", "download"].map((way) => Recorded.points(copies, `${way}/${memory}/`));
    const [onDevice, write, read] = ["device", "write", "read"].map((name) => Recorded.points(numbers, `local/${name}/`));
    const { call = 0, mark = 0, launch = 0, duplex = 1, staging = 0 } = numbers;
    return { pinned: both("pinned"), pageable: both("pageable"), onDevice, write, read, call, mark, launch, duplex, staging };
  }

  // Their places are their numbers in crates/timing/src/page.rs. Any other step only takes the host's time.
  const OPS = ["write", "read", "copy", "kernel", "record", "wait", "sync_event", "sync_stream", "sync_all"];
  const KINDS = ["pageable", "pinned", "device"];
  const run = { numbers: /** @type {number[]} */ ([]), read: 0, slots: /** @type {Slot[]} */ ([]) };
  /** @type {WebAssembly.Instance | undefined} */
  let model;

  /** Three for each step.
   * @param {Program} program @param {Timings} t @returns {Slot[]} */
  function schedule(program, t) {
    const { buffers, streams, events, steps } = program;
    const curves = [...t.pinned, ...t.pageable, t.onDevice, t.write, t.read].flatMap((points) => [points.length, ...points.flat()]);
    const footprint = buffers.reduce((sum, { kind, bytes }) => sum + (kind === "device" ? 0 : bytes), 0);
    const numbers = [...curves, t.call, t.mark, t.launch, t.duplex, t.staging];
    numbers.push(streams.length, ...streams.map(({ blocking }) => Number(blocking)), events.length, footprint, steps.length);
    for (const { op, stream, event, ns, reads, writes } of steps) {
      const [to, from] = [writes[0], reads[0]].map((buffer) => KINDS.indexOf(buffers[buffer]?.kind));
      const bytes = LabLanguage.bytesOf(program, op === "read" ? reads : writes);
      numbers.push(OPS.includes(op) ? OPS.indexOf(op) : OPS.length, stream, event, ns, bytes, to, from);
    }
    Object.assign(run, { numbers, read: 0, slots: [] });
    /** @param {number} start @param {number} end @param {number} heldBy @param {number} queued */
    const slot = (start, end, heldBy, queued) => run.slots.push({ start, end, heldBy, queuedForEngine: queued !== 0 });
    model ??= new WebAssembly.Instance(new WebAssembly.Module(Uint8Array.from(atob(LabModelWasm), (byte) => byte.charCodeAt(0))), {
      page: { next: () => run.numbers[run.read++], slot },
    });
    /** @type {() => void} */ (model.exports.predict)();
    return run.slots;
  }

  /** The engine that it uses, or -1, and its colour.
   * @param {Program} program @param {Step} step */
  function looks({ buffers }, { op, reads, writes }) {
    if (op !== "copy") return { engine: -1, role: op === "kernel" ? op : op.startsWith("sync") ? "waiting" : "host" };
    const [to, from] = [buffers[writes[0]].kind, buffers[reads[0]].kind];
    return { engine: to === from ? -1 : Number(to !== "device"), role: [to, from].includes("pageable") ? "pageable" : "pinned" };
  }

  /** @param {Program} program @param {Timings} t @returns {Prediction} */
  function predict(program, t) {
    const slots = schedule(program, t);
    const steps = program.steps.map((step, index) => {
      return { call: slots[3 * index], work: slots[3 * index + 1], back: slots[3 * index + 2], ...looks(program, step) };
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
