// The lab's language. This is its only parser: src/book/lab.md describes what it reads.
/* exported LabLanguage */
/* global LabExport, LabLoops, LabNames, LabWords */

/**
 * Buffers, streams and events are named by index, and -1 is none. Stream 0 is the legacy stream.
 * @typedef {"write" | "read" | "free" | "drop" | "record_stream" | "cpu" | "copy" | "kernel" | "record"
 *   | "wait" | "sync_event" | "sync_stream" | "sync_all"} Op
 *
 * What a line says. `other` is the stream that is waited for, or that `record_stream` names.
 * @typedef {{op: Op | "buffer" | "stream" | "wait_stream", line: number, text: string, loops: Loop[], name: string, ns: number,
 *   stream: number, other: number, event: number, reference?: Reference, reads: Operand[], writes: Operand[]}} Statement
 *
 * What it does on one turn. A wait for a stream is two steps: a record, and a wait for that.
 * @typedef {{op: Op, line: number, text: string, turns: Turn[], statement: Statement, name: string, ns: number,
 *   stream: number, event: number, reads: number[], writes: number[]}} Step
 *
 * `length` is that of its array, or 0. `family` is its name without the index, and `owner` its allocating stream.
 * @typedef {{name: string, family: string, kind: string, bytes: number, length: number, owner: number, line: number,
 *   firstStep: number}} LabBuffer
 * @typedef {{name: string, blocking: boolean, line: number}} LabStream
 * @typedef {{lines: string[], buffers: LabBuffer[], streams: LabStream[], events: string[], statements: Statement[],
 *   steps: Step[]}} Program
 */

const LabLanguage = (() => {
  const { LIMITS, FORMS, Mistake, quote, didYouMean } = LabWords;

  /** @param {Program} program @param {number[]} all */
  const bytesOf = ({ buffers }, all) => all.reduce((sum, buffer) => sum + buffers[buffer].bytes, 0);

  /** @param {Operand[]} operands */
  const buffersOf = (operands) => (operands.length > 1 ? [...new Set(operands.flatMap(({ buffers }) => buffers))] : (operands[0]?.buffers ?? []));

  class Parser {
    /** @type {Map<Words, Statement>} As it was read on its first turn. */
    first = new Map();
    accesses = 0;

    /** @param {string[]} lines @param {Words[]} all */
    constructor(lines, all) {
      /** @type {Program} */
      this.program = { lines, buffers: [], streams: [{ name: "default", blocking: false, line: 0 }], events: [], statements: [], steps: [] };
      this.names = new LabNames(this.program);
      this.recorded = new Set(all.filter(({ keyword, words }) => keyword === "record" && words[1]).map(({ words }) => words[1]));
      this.indexed = new Set([...this.recorded].map((name) => /^(.+)\[.*\]$/.exec(name)?.[1]));
    }

    /** @param {Words} words */
    onStream(words) {
      words.expect("on");
      return this.names.stream(words);
    }

    /** @param {Words} words @returns {Partial<Statement>} */
    copy(words) {
      const target = this.names.operand(words, "any");
      words.expect("<-");
      const source = this.names.operand(words, "any");
      const [to, from] = [target, source].map(({ buffers }) => this.program.buffers[buffers[0]]);
      const [room, sent] = [target, source].map(({ buffers }) => bytesOf(this.program, buffers));
      if (to === from) words.fail(`This copies ${quote(to.name)} to itself.`);
      if (to.kind !== "device" && from.kind !== "device") {
        words.fail("Both buffers are on the host.", `A copy by the CPU is two lines: read ${source.text}, and write ${target.text}.`);
      }
      if (room !== sent) words.fail(`${quote(target.text)} has ${room} bytes, and ${quote(source.text)} has ${sent}.`, "Give them one size.");
      if (target.buffers.length > 1 && source.buffers.length > 1 && to.length !== from.length) {
        words.fail(`${quote(target.text)} has ${to.length} parts, and ${quote(source.text)} has ${from.length}.`, "Give them the same number.");
      }
      return { reads: [source], writes: [target], stream: this.onStream(words) };
    }

    /** @param {Words} words @returns {Partial<Statement>} */
    kernel(words) {
      const [name, ns] = [words.name("the kernel"), words.time()];
      const [reads, writes] = /** @type {Map<string, Operand>[]} */ ([new Map(), new Map()]);
      for (let list; (list = words.accept("reads") ? reads : words.accept("writes") ? writes : undefined); ) {
        do {
          const operand = this.names.operand(words, "device");
          list.set(operand.text, operand);
        } while (words.accept(","));
        const next = words.words[words.at] ?? "on";
        if (!/^(on|reads|writes)$/i.test(next) && this.names.buffers.has(next.split("[")[0])) words.fail(`A comma is missing before ${quote(next)}.`);
      }
      if (reads.size + writes.size > LIMITS.operands) words.fail("It uses too many buffers.", `The limit is ${LIMITS.operands}.`);
      return { name, ns, reads: [...reads.values()], writes: [...writes.values()], stream: this.onStream(words) };
    }

    /** @param {Words} words @returns {Partial<Statement>} */
    sync(words) {
      const { names } = this;
      if (words.accept("all")) return { op: "sync_all" };
      const name = words.words[words.at] ?? words.expected("what to wait for");
      if (this.recorded.has(name) || names.events.has(name)) return { op: "sync_event", ...names.event(words) };
      if (names.isStreamNext(words)) return { op: "sync_stream", stream: names.stream(words) };
      if (name.includes("[") && this.indexed.has(name.split("[")[0])) return { op: "sync_event", ...names.event(words) };
      const guess = didYouMean(name, [...names.streams.keys(), ...this.recorded, "all"], "");
      if (!guess) words.refuseBeyond(words.at);
      return words.fail(`No stream or event is named ${quote(name)}.`, guess || `Write: ${FORMS.get("sync")}`);
    }

    /** @param {Words} words @returns {Partial<Statement>} */
    statement(words) {
      const { names } = this;
      switch (words.keyword) {
        case "pinned":
        case "pageable":
        case "device":
          return { op: "buffer", writes: [names.declareBuffer(words)] };
        case "stream":
          return { stream: names.declareStream(words) };
        case "write":
          return { writes: [names.operand(words, "host")] };
        case "read":
          return { reads: [names.operand(words, "host")] };
        case "free":
        case "drop":
          return { writes: [names.letGo(words)] };
        case "record_stream":
          return { reads: [names.operand(words, "device")], other: this.onStream(words) };
        case "cpu":
          return { ns: words.time() };
        case "copy":
          return this.copy(words);
        case "kernel":
          return this.kernel(words);
        case "wait":
        case "record":
          if (words.keyword === "record" || !names.isStreamNext(words)) return { ...names.event(words), stream: this.onStream(words) };
          return { op: "wait_stream", other: names.stream(words), stream: this.onStream(words) };
        case "sync":
          return this.sync(words);
        default: {
          const guess = didYouMean(words.words[0], FORMS.keys(), "");
          words.refuseBeyond(0, guess ? 1 : Infinity);
          return words.fail(`${quote(words.words[0])} is not a statement.`, guess || `A line begins with one of: ${[...FORMS.keys()].join(", ")}.`);
        }
      }
    }

    /** Reads a line, on one of its turns. @param {Words} words @param {Turn[]} turns */
    run(words, turns) {
      const { program, names } = this;
      [words.at, names.turns] = [1, turns];
      const [keyword, { line, text }] = [/** @type {Op} */ (words.keyword), words];
      /** @type {Statement} */
      const now = { op: keyword, line, text, loops: [], name: "", ns: 0, stream: -1, other: -1, event: -1, reads: [], writes: [], ...this.statement(words) };
      words.end();
      const statement = this.first.get(words) ?? now;
      if (statement === now) {
        now.loops = turns.map(({ loop }) => loop);
        this.first.set(words, now);
        program.statements.push(now);
      }
      const { op, name, ns, stream, other, event } = now;
      if (op === "buffer" || op === "stream" || (now.reference && event < 0)) return;

      const step = { line, text, turns, statement, name, ns, stream, event, reads: buffersOf(now.reads), writes: buffersOf(now.writes) };
      if ((this.accesses += step.reads.length + step.writes.length) > LIMITS.lines * LIMITS.operands) {
        words.fail("By here the program has used too many buffers.", `The limit is ${LIMITS.lines * LIMITS.operands} uses in all. Make the arrays shorter.`);
      }
      if (op !== "wait_stream") return void program.steps.push({ op, ...step });
      // No name has a space in it.
      step.event = names.eventNamed(`of ${program.streams[other].name}`);
      program.steps.push({ op: "record", ...step, stream: other }, { op: "wait", ...step });
    }
  }

  /** A line that no outline has, outside its comments. */
  const PYTHON = /^[ \t]*(import \w|from [\w.]+ import |def \w+\(|with [^#\n]*:|[^#\n]*(\btorch\.\w|\.cuda\(|non_blocking=|\.(wait|record)_stream\())/m;

  /** Throws a `Mistake`. @param {string} source @returns {Program} */
  function parse(source) {
    try {
      return parseOutline(source);
    } catch (error) {
      if (!(error instanceof Mistake && PYTHON.test(source.slice(0, LIMITS.characters)))) throw error;
      const advice = "To find the races in Python, run it with: inflight check -- python train.py";
      throw Object.assign(new Mistake(0, "This looks like Python, and the lab reads only outlines in its own language.", advice), { isPython: true });
    }
  }

  /** @param {string} source @returns {Program} */
  function parseOutline(source) {
    if (source.length > LIMITS.characters) {
      throw new Mistake(0, "The program is too large.", `The limit is ${LIMITS.characters / 1024} KiB.`);
    }
    const lines = source.split(/\r\n|\r|\n/);
    if (lines.length - Number(lines.at(-1) === "") > LIMITS.lines) {
      throw new Mistake(0, "The program is too long.", `The limit is ${LIMITS.lines} lines.`);
    }
    const all = LabLoops.statements(lines);
    const parser = new Parser(lines, all);
    LabLoops.unroll(LabLoops.outline(all), (words, turns) => parser.run(words, turns));
    return parser.program;
  }

  /** Whether a step goes into its stream's queue. @param {Step} step */
  const isQueued = ({ op, stream }) => stream >= 0 && op !== "sync_stream";

  /** Whether a step is a `record_stream` that does something: it names a stream other than the allocating one.
   * @param {Program} program @param {Step} step */
  const protects = ({ buffers }, { op, reads, statement }) => op === "record_stream" && statement.other !== buffers[reads[0]].owner;

  /** Whether a step is only the first half of a wait for a stream. @param {Step} step */
  const isImplied = ({ op, statement }) => op === "record" && statement.op === "wait_stream";

  /** The streams whose earlier work a stream's work follows: itself, and by the legacy rule.
   * @param {Program} program @returns {number[][]} */
  function turnTakers({ streams }) {
    const blocking = streams.flatMap(({ blocking }, index) => (blocking ? [index] : []));
    return streams.map((stream, index) => (index === 0 ? [0, ...blocking] : stream.blocking ? [index, 0] : [index]));
  }

  return { LIMITS, Mistake, parse, exported: LabExport.of, bytesOf, isQueued, protects, isImplied, turnTakers };
})();
