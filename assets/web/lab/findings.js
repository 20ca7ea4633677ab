// What the lab has to say about a program: races, doubtful waits, and reliance on what is not promised.
/* exported LabFindings */
/* global LabFixes, LabLanguage, LabLoops, LabRaces, LabWords */

/**
 * `steps` are the indices of the steps concerned.
 * @typedef {{kind: "race" | "warning" | "note", steps: number[], message: string, fix?: Fix}} Finding
 */

const LabFindings = (() => {
  const [{ quote, didYouMean }, { place }] = [LabWords, LabLoops];
  /** Of each kind of finding. */
  const MOST = 20;
  /** Each wait is judged by a whole analysis. This bounds their cost, in clock entries. */
  const WAIT_BUDGET = 1.2e7;

  /** @param {Step} step @param {number} buffer */
  const verb = ({ op, writes }, buffer) => (op === "free" || op === "drop" ? `${op}s` : writes.includes(buffer) ? "writes" : "reads");

  /** The steps that pass a test, by line. @param {Program} program @param {(step: Step, index: number) => boolean} test */
  function byLine({ steps }, test) {
    /** @type {Map<number, number[]>} */
    const lines = new Map();
    steps.forEach((step, index) => test(step, index) && (lines.get(step.line)?.push(index) ?? lines.set(step.line, [index])));
    return [...lines.values()];
  }

  /** @param {Program} program @param {Race} race @returns {Finding} */
  function describeRace(program, race) {
    const [first, second] = [program.steps[race.first], program.steps[race.second]];
    const { name, owner } = program.buffers[race.buffer];
    const { dropped, buffer } = race;
    const [earlier, stream] = [quote(program.buffers[dropped ?? buffer].name), quote(program.streams[owner].name)];
    const later = dropped === undefined ? "it" : `the new ${quote(name)}`;
    const clash = `Line ${place(first)} ${verb(first, dropped ?? buffer)} ${earlier} and line ${place(second)} ${verb(second, buffer)} ${later}`;
    const shared = dropped === undefined ? "" : ` Both were allocated on ${stream}, so the new buffer may have the dropped one's memory.`;
    const reuse = second.op === "drop" ? ` Whatever ${stream} runs next may write to it.` : shared;
    return { kind: "race", steps: [race.first, race.second], message: `${clash}, and nothing orders them.${reuse}`, fix: LabFixes.of(program, race) };
  }

  /** @param {Program} program @returns {Finding[]} */
  function emptyWaits(program) {
    const { steps, events } = program;
    /** @type {Map<number, number>} */
    const firstRecords = new Map();
    steps.forEach(({ op, event }, index) => op === "record" && !firstRecords.has(event) && firstRecords.set(event, index));
    /** A loop may wait at its top for what it records at its foot. @param {Step} step @param {number} index */
    const isEmpty = ({ event, statement: { loops, reference } }, index) => {
      const recorded = firstRecords.get(event) ?? Infinity;
      const isForNextTurn = loops[0] && loops[0] === steps[recorded]?.statement.loops[0] && reference?.offset === undefined;
      return event >= 0 && index < recorded && !isForNextTurn;
    };
    return byLine(program, isEmpty).map(([index], rank) => {
      const { event } = steps[index];
      const later = steps[firstRecords.get(event) ?? -1];
      const guess = () => didYouMean(events[event], [...firstRecords.keys()].map((known) => events[known]), "");
      const why = later ? `is not recorded until line ${place(later)}.` : `is never recorded. ${rank < MOST ? guess() : ""}`;
      return { kind: "warning", steps: [index], message: `Line ${place(steps[index])} waits for nothing: ${quote(events[event])} ${why}`.trim() };
    });
  }

  /** Lines that look as if they protected a buffer, and do not. @param {Program} program @returns {Finding[]} */
  function falseComforts(program) {
    const { steps, buffers, streams } = program;
    const names = new Set(buffers.flatMap(({ name, family }) => [name, family]));
    /** @param {Step} step */
    const doubt = ({ op, line, stream, reads, statement: { reference, other } }) => {
      if (op === "record" && reference && (names.has(reference.text) || (reference.counter && names.has(reference.base)))) {
        const meant = quote(`record_stream ${reference.text} on ${streams[stream].name}`, Infinity);
        return `Line ${line} makes an event named ${quote(reference.text)}, which has nothing to do with the buffer of that name. Rename the event, or write ${meant}.`;
      }
      const isOwn = op === "record_stream" && buffers[reads[0]].owner === other;
      return isOwn ? `Line ${line} does nothing: ${quote(streams[other].name)} is the stream that allocated it. Name the other stream that uses it.` : "";
    };
    return byLine(program, (step) => doubt(step) !== "").map(([index]) => ({ kind: "warning", steps: [index], message: doubt(steps[index]) }));
  }

  /** @param {Program} program */
  const syncsDefault = ({ steps, streams }) => streams.some(({ blocking }) => blocking) && steps.some(({ op, stream }) => op === "sync_stream" && stream === 0);

  /** Memory that is dropped while in use cannot be reused until that use ends. A host that waits between such a drop and
   * a new allocation holds less, so its wait has a use even where it prevents no race.
   * @param {Program} program @returns {(index: number) => boolean} */
  function savesMemory(program) {
    const { steps, buffers } = program;
    const named = new Set(steps.filter((step) => LabLanguage.protects(program, step)).flatMap(({ reads }) => reads));
    const ranges = ["pinned", "device"].map((kind) => [
      steps.findIndex(({ op, writes: [buffer] }) => op === "drop" && buffers[buffer].kind === kind && (kind === "pinned" || named.has(buffer))),
      buffers.reduce((last, buffer) => (buffer.kind === kind ? Math.max(last, buffer.firstStep) : last), 0),
    ]);
    return (index) => /^sync/.test(steps[index].op) && ranges.some(([dropped, allocated]) => dropped >= 0 && dropped < index && index < allocated);
  }

  /** Waits that can all go together with no race appearing, even by CUDA's promises alone.
   * @param {Program} program @param {Set<number>} empty The lines that wait for nothing. @returns {Finding[]} */
  function needlessWaits(program, empty) {
    const { steps, streams, buffers, events } = program;
    /** @param {boolean} applies */
    const either = (applies) => (applies ? [false, true] : [false]);
    const modes = either(buffers.some(({ kind }) => kind === "pageable")).flatMap((unstaged) => either(syncsDefault(program)).map((unjoined) => ({ unstaged, unjoined })));
    /** @type {Set<number>} */
    const without = new Set();
    /** @param {RaceOptions} mode */
    const count = (mode) => LabRaces.find(program, { ...mode, without, most: 0 }).count;
    const before = modes.map(count);
    // A program may end with a wait, for the sake of whatever follows it.
    let end = steps.length;
    while (end > 0 && /^sync/.test(steps[end - 1].op)) end--;
    const turns = LabLanguage.turnTakers(program);
    /** @param {number} sum @param {Step} step */
    const entries = (sum, { op, stream, reads, writes }) => sum + (turns[stream]?.length ?? (op === "sync_all" ? streams.length : 1)) + reads.length + writes.length;
    const cost = modes.length * streams.length * steps.reduce(entries, buffers.length + events.length + streams.length);

    /** @type {Finding[]} */
    const found = [];
    const isThrifty = savesMemory(program);
    let budget = WAIT_BUDGET;
    for (const all of byLine(program, ({ line, statement }) => /^(sync|wait)/.test(statement.op) && !empty.has(line))) {
      const { line } = steps[all[0]];
      if (all[0] >= end) break;
      if (all.some(isThrifty)) continue;
      if ((budget -= cost) < 0 || found.length === MOST) {
        return [...found, { kind: "note", steps: [all[0]], message: `From line ${line} on, waits were not checked for need.` }];
      }
      for (const index of all) without.add(index);
      if (modes.some((mode, at) => count(mode) > before[at])) for (const index of all) without.delete(index);
      else found.push({ kind: "warning", steps: all, message: `The wait on line ${line} is needless: there is no race without it.`, fix: LabFixes.removing(program, line) });
    }
    return found;
  }

  /** Races that are prevented only by what CUDA does not promise. @param {Program} program @returns {Finding[]} */
  function leanings(program) {
    const { steps, buffers } = program;
    /** @param {number} buffer */
    const pageable = (buffer) => buffers[buffer].kind === "pageable";
    /** @param {Race} race @param {(step: Step) => boolean} test */
    const between = ({ first, second }, test) => [...steps.keys()].slice(first, second).filter((at) => test(steps[at]));
    /** @type {Map<number, Finding>} */
    const byCause = new Map();
    const ifPinned = LabRaces.find(program, { unstaged: true, most: MOST, once: true });
    for (const race of ifPinned.races) {
      const { first, second, buffer } = race;
      const downloads = between(race, ({ op, writes }) => op === "copy" && pageable(writes[0]));
      const sameStream = downloads.find((at) => steps[at].stream === steps[first].stream);
      const copy = pageable(buffer) ? first : (sameStream ?? downloads[downloads.length - 1]);
      const promise = pageable(steps[copy].writes[0]) ? "download, which has finished" : "upload, which has read its source";
      const message =
        `Line ${steps[second].line} is safe because line ${steps[copy].line} is a pageable ${promise} ` +
        `when the call returns. If every host buffer were pinned, there would be a race on ${quote(buffers[buffer].name)}.`;
      if (!byCause.has(steps[copy].line)) byCause.set(steps[copy].line, { kind: "note", steps: [copy, second], message });
    }
    // Where either would do, the program still has no promise.
    for (const race of syncsDefault(program) ? LabRaces.find(program, { unjoined: true, unstaged: ifPinned.count === 0, most: MOST, once: true }).races : []) {
      const [sync] = between(race, ({ op, stream }) => op === "sync_stream" && stream === 0).slice(-1);
      const message =
        `Line ${steps[race.second].line} is safe because “sync default” on line ${steps[sync].line} also waits for blocking streams. ` +
        `Our driver does that, but CUDA does not promise it. Without it there would be a race on ${quote(buffers[race.buffer].name)}.`;
      if (!byCause.has(steps[sync].line)) byCause.set(steps[sync].line, { kind: "note", steps: [sync, race.second], message, fix: LabFixes.of(program, race) });
    }
    return [...byCause.values()];
  }

  /** `races` counts them all, and `findings` lists the first few of each kind.
   * @param {Program} program @returns {{races: number, findings: Finding[]}} */
  function of(program) {
    const { count, races } = LabRaces.find(program, { most: MOST, once: true });
    const empty = emptyWaits(program);
    // While there is a race, no wait can be called needless, and nothing can be called safe.
    const rest = count ? [] : [...needlessWaits(program, new Set(empty.map(({ steps }) => program.steps[steps[0]].line))), ...leanings(program)];
    const doubts = [empty, falseComforts(program)].flatMap((all) => all.slice(0, MOST));
    return { races: count, findings: [...races.map((race) => describeRace(program, race)), ...doubts, ...rest] };
  }

  /** @param {number} races */
  const verdict = (races) => (races === 0 ? "No race" : races === 1 ? "1 race" : `${races} races`);

  return { of, verdict };
})();
