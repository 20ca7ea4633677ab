// A program as `crates/harness/src/lab/program.rs` reads it. That knows no loops, arrays or allocator, so they are spelled out.
/* exported LabExport */

/** @typedef {{op: string, line?: number, text?: string, buffer?: number, to?: number, from?: number, ns?: number,
 *   reads?: number[], writes?: number[], event?: number, stream?: number}} ExportedStep */

const LabExport = (() => {
  /** @param {number} a @param {number} b @returns {number} */
  const gcd = (a, b) => (b ? gcd(b, a % b) : a);
  /** Far more than a GPU is given, and few enough to write out. */
  const MOST_STEPS = 20_000;

  /** A copy joins buffers of one size, so one that is copied to or from a whole array is cut to match.
   * @param {Program} program */
  function pieceSizes({ buffers, steps }) {
    const leaders = buffers.map((_, buffer) => buffer);
    /** @param {number} buffer @returns {number} */
    const leader = (buffer) => (leaders[buffer] === buffer ? buffer : (leaders[buffer] = leader(leaders[buffer])));
    const sizes = buffers.map(({ bytes }) => bytes);
    for (const { reads, writes } of steps.filter(({ op }) => op === "copy")) {
      const first = leader(reads[0]);
      for (const other of [...reads, ...writes].map(leader)) [leaders[other], sizes[first]] = [first, gcd(sizes[first], sizes[other])];
    }
    return buffers.map((_, buffer) => sizes[leader(buffer)]);
  }

  /** Throws a `RangeError` if it would be too long. @param {Program} program */
  function of(program) {
    const streams = program.streams.map(({ name, blocking }) => ({ name, blocking }));
    /** @type {{name: string, kind: string, bytes: number}[]} */
    const buffers = [];
    /** @param {number} count */
    const refusePast = (count) => {
      if (count > MOST_STEPS) throw new RangeError("with its arrays spelled out, the program is too long for a GPU");
    };
    const pieces = pieceSizes(program).map((size, buffer) => {
      const { name, kind, bytes } = program.buffers[buffer];
      refusePast(buffers.length + bytes / size);
      return Array.from({ length: bytes / size }, (_, piece) => buffers.push({ name: size < bytes ? `${name}.${piece}` : name, kind, bytes: size }) - 1);
    });
    /** The streams that `record_stream` has named for each buffer. */
    const named = program.buffers.map(({ owner }) => new Set([owner]));
    let pool = -1;

    /** Plays the buffer's next owner, who writes to it as early as PyTorch would allow.
     * @param {number} buffer @returns {ExportedStep[]} */
    function reuse(buffer) {
      const [users, write] = [[...named[buffer]], { op: "kernel", ns: 0, reads: [], writes: pieces[buffer] }];
      if (users.length === 1) return [{ ...write, stream: users[0] }];
      if (pool < 0) pool = streams.push({ name: "next owner", blocking: false }) - 1;
      const event = program.events.length;
      return [...users.flatMap((stream) => [{ op: "record", event, stream }, { op: "wait", event, stream: pool }]), { ...write, stream: pool }];
    }

    /** @param {Step} step @returns {ExportedStep[]} */
    function spelledOut(step) {
      const { op, ns, statement } = step;
      const [reads, writes] = [step.reads, step.writes].map((all) => all.flatMap((buffer) => pieces[buffer]));
      const [event, stream] = [step.event, step.stream].map((index) => (index < 0 ? undefined : index));
      if (op === "record_stream") {
        for (const buffer of step.reads) named[buffer].add(statement.other);
        return [];
      }
      if (op === "drop") return program.buffers[step.writes[0]].kind === "device" ? step.writes.flatMap(reuse) : writes.map((buffer) => ({ op: "free", buffer }));
      if (op === "copy") return writes.map((to, piece) => ({ op, to, from: reads[piece], stream }));
      if (op === "kernel") return [{ op, ns, reads, writes, stream }];
      if (op === "cpu") return [{ op, ns }];
      return reads.length + writes.length ? [...reads, ...writes].map((buffer) => ({ op, buffer })) : [{ op, event, stream }];
    }

    /** @type {ExportedStep[]} */
    const steps = [];
    for (const step of program.steps) {
      for (const { op, ...operands } of spelledOut(step)) refusePast(steps.push({ op, line: step.line, text: step.text, ...operands }));
    }
    /** @param {Statement} statement */
    const isSpelledOut = ({ op, loops }) => loops.length > 0 || ["drop", "record_stream", "wait_stream"].includes(op);
    const keepsSource = program.statements.some(isSpelledOut) || program.buffers.some(({ length, owner }) => length || owner);
    return { lab: 1, buffers, streams, events: program.events.length + Number(pool >= 0), steps, ...(keepsSource ? { source: program.lines.join("\n") } : {}) };
  }

  return { of };
})();
