// The smallest change to a program's text that removes a race.
/* exported LabFixes */
/* global LabLanguage, LabWords */

/** A fix gives the program's new text. @typedef {{label: string, apply: () => string}} Fix */

const LabFixes = (() => {
  const { quote } = LabWords;

  /** The fewest turns of their shared loop by which the first line is ahead whenever the two conflict.
   * Nothing if no counter can say that. @param {Program} program @param {Statement} first @param {Statement} second */
  function lagBetween({ steps }, first, second) {
    const depth = first.loops.filter((loop, level) => loop === second.loops[level]).length - 1;
    const counter = first.loops[depth]?.counter;
    if (!counter) return undefined;
    const [lastUse, lastWrite] = /** @type {Map<number, Turn[]>[]} */ ([new Map(), new Map()]);
    let turns = Infinity;
    for (const step of steps) {
      if (step.statement === first) {
        for (const buffer of [...step.reads, ...step.writes]) lastUse.set(buffer, step.turns);
        for (const buffer of step.writes) lastWrite.set(buffer, step.turns);
      } else if (step.statement === second) {
        for (const earlier of [...step.reads.map((buffer) => lastWrite.get(buffer)), ...step.writes.map((buffer) => lastUse.get(buffer))]) {
          if (earlier?.slice(0, depth).some(({ turn }, level) => turn !== step.turns[level].turn)) return undefined;
          if (earlier) turns = Math.min(turns, step.turns[depth].turn - earlier[depth].turn);
        }
      }
    }
    return { counter, turns };
  }

  /** @param {string} base @param {string} counter @param {number} offset */
  const indexed = (base, counter, offset) => `${base}[${counter}${offset > 0 ? "+" : ""}${offset || ""}]`;

  /** An event that already marks the end of `first`, with no other work, whenever `second` is issued.
   * @param {Program} program @param {Race} race @param {ReturnType<typeof lagBetween>} lag */
  function eventBehind({ steps, statements }, race, lag) {
    const [first, second] = [steps[race.first], steps[race.second]];
    const between = steps.slice(race.first + 1, race.second);
    const next = between.find((step) => LabLanguage.isQueued(step) && step.stream === first.stream);
    const reference = next?.op === "record" && next.stream !== 0 ? next.statement.reference : undefined;
    if (!next || !reference) return undefined;
    if (![first, second, next].some(({ turns }) => turns.length)) {
      return between.filter(({ op, event }) => op === "record" && event === next.event).at(-1) === next ? reference.text : undefined;
    }
    const isAlone = statements.every((other) => other.op !== "record" || other === next.statement || other.reference?.base !== reference.base);
    const followsAtOnce = next.turns === first.turns && !(first.line < second.line && second.line < next.line);
    if (!isAlone || !followsAtOnce) return undefined;
    if (reference.offset === undefined) return lag?.turns ? undefined : reference.text;
    return lag?.counter === reference.counter && reference.offset >= 0 ? indexed(reference.base, lag.counter, reference.offset - lag.turns) : undefined;
  }

  /** @param {Program} program @param {{text: string, where: "after" | "before", line: number}[]} additions @returns {Fix} */
  function adding({ lines }, additions) {
    /** @param {number} line @param {string} side */
    const beside = (line, side) => {
      return additions.filter((one) => one.line === line && one.where === side).map(({ text }) => /^[ \t]*/.exec(lines[line - 1]) + text);
    };
    return {
      label: `Add ${additions.map(({ text, where, line }) => `${quote(text, Infinity)} ${where} line ${line}`).join(", and ")}`,
      apply: () => lines.flatMap((text, at) => [...beside(at + 1, "before"), text, ...beside(at + 1, "after")]).join("\n"),
    };
  }

  /** The narrowest wait, for an event straight behind the first access, at the last moment. The
   * host is held only if the second access is its own.
   * @param {Program} program @param {Race} race @returns {Fix} */
  function of(program, race) {
    const { steps, streams, events, buffers } = program;
    const [first, second] = [steps[race.first], steps[race.second]];
    const [itsStream, before] = [streams[first.stream].name, /** @type {const} */ ({ where: "before", line: second.line })];
    if (second.op === "drop") return adding(program, [{ text: `record_stream ${second.statement.writes[0].text} on ${itsStream}`, ...before }]);

    /** @param {string} event */
    const wait = (event) => ({ text: LabLanguage.isQueued(second) ? `wait ${event} on ${streams[second.stream].name}` : `sync ${event}`, ...before });
    if (race.dropped !== undefined) return adding(program, [wait(streams[buffers[race.buffer].owner].name)]);
    const lag = lagBetween(program, first.statement, second.statement);
    const existing = eventBehind(program, race, lag);
    if (existing) return adding(program, [wait(existing)]);

    const taken = new Set([...events, ...[...streams, ...buffers].map(({ name }) => name)].map((name) => name.split("[")[0]));
    const stem = `${buffers[race.buffer].family.slice(0, 40).replace(/\[/g, "_").replace(/\]/g, "")}_${first.writes.includes(race.buffer) ? "ready" : "free"}`;
    let event = stem;
    for (let number = 2; taken.has(event); number++) event = `${stem}${number}`;
    const [recorded, awaited] = lag?.turns ? [0, -lag.turns].map((offset) => indexed(event, lag.counter, offset)) : [event, event];
    return adding(program, [{ text: `record ${recorded} on ${itsStream}`, where: "after", line: first.line }, wait(awaited)]);
  }

  /** @param {Program} program @param {number} line @returns {Fix} */
  const removing = ({ lines }, line) => ({ label: `Remove line ${line}`, apply: () => lines.filter((_, at) => at !== line - 1).join("\n") });

  return { of, removing };
})();
