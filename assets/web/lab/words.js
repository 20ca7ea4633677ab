// The words of one line of a lab program, and what is said when they are wrong.
/* exported LabWords */

/** @typedef {InstanceType<typeof LabWords.Words>} Words */

const LabWords = (() => {
  const LIMITS = { lines: 5000, characters: 256 * 1024, streams: 64, operands: 64, nesting: 8, name: 64, bytes: 2 ** 40, ns: 3600e9 };
  const SIZES = { B: 1, KB: 1e3, MB: 1e6, GB: 1e9, KiB: 2 ** 10, MiB: 2 ** 20, GiB: 2 ** 30 };
  const TIMES = { ns: 1, us: 1e3, ms: 1e6, s: 1e9 };
  const FORMS = new Map([
    ["pinned", "pinned NAME SIZE [x COUNT]"],
    ["pageable", "pageable NAME SIZE [x COUNT]"],
    ["device", "device NAME SIZE [x COUNT] [on STREAM]"],
    ["stream", "stream NAME [blocking]"],
    ["write", "write HOST"],
    ["read", "read HOST"],
    ["cpu", "cpu TIME"],
    ["copy", "copy DST <- SRC on STREAM"],
    ["kernel", "kernel NAME TIME [reads A, B] [writes C, D] on STREAM"],
    ["record", "record EVENT on STREAM"],
    ["wait", "wait EVENT on STREAM, or wait STREAM on STREAM"],
    ["sync", "sync EVENT, sync STREAM or sync all"],
    ["free", "free BUFFER"],
    ["drop", "drop BUFFER"],
    ["record_stream", "record_stream BUFFER on STREAM"],
    ["repeat", "repeat COUNT [as COUNTER]"],
    ["end", "end"],
  ]);
  /** What people reach for that the language lacks, and what to do instead.
   * @type {[RegExp, string, string][]} */
  const BEYOND = [
    [/graph|capture|replay/i, "CUDA graphs", "Write out one replay's copies and kernels, with a pinned source, since every replay reads it again."],
    [/managed|unified|uvm/i, "managed memory", "It knows only memory that stays where it is: pinned, pageable and device."],
    [/gpu|cuda:|peer|p2p|nccl|set_?device/i, "a second GPU", "Write one GPU's part at a time."],
  ];

  /** A mistake in a program. Line 0 is the program as a whole. */
  class Mistake extends Error {
    isPython = false;

    /** @param {number} line @param {string} cause @param {string} suggestion */
    constructor(line, cause, suggestion) {
      super(`${line ? `Line ${line}: ` : ""}${cause} ${suggestion}`);
      this.line = line;
    }
  }

  /** @param {string} word */
  const quote = (word, longest = LIMITS.name) => `“${word.length > longest ? `${word.slice(0, longest)}…` : word}”`;

  /** Edits from one word to the other, with a swap of neighbours as one, or Infinity past `most`.
   * @param {string} a @param {string} b @param {number} most @returns {number} */
  function distance(a, b, most) {
    let same = 0;
    while (same < a.length && a[same] === b[same]) same++;
    if (same === a.length && same === b.length) return 0;
    if (most === 0) return Infinity;
    const swapped = a[same] === b[same + 1] && a[same + 1] === b[same];
    const skips = [[1, 0], [0, 1], [1, 1], ...(swapped ? [[2, 2]] : [])];
    return 1 + Math.min(...skips.map(([i, j]) => distance(a.slice(same + i), b.slice(same + j), most - 1)));
  }

  /** @param {string} word @param {Iterable<string>} known @param {string} otherwise */
  function didYouMean(word, known, otherwise) {
    let [best, least] = ["", Math.min(3, word.length / 2 + 0.5)];
    for (const name of known) {
      if (Math.abs(name.length - word.length) > 2) continue;
      const edits = distance(word.toLowerCase(), name.toLowerCase(), 2);
      if (edits < least) [best, least] = [name, edits];
    }
    return best ? `Did you mean ${quote(best)}?` : otherwise;
  }

  /** The words of one line, taken from the left. */
  class Words {
    /** @param {string} code With no comment. @param {number} line */
    constructor(code, line) {
      this.words = code.replace(/<-|←/g, " <- ").replace(/,/g, " , ").split(/\s+/).filter(Boolean);
      this.text = code.trim().replace(/\s+/g, " ");
      this.line = line;
      this.keyword = this.words[0]?.toLowerCase();
      this.at = 1;
    }

    /** @param {string} cause @returns {never} */
    fail(cause, suggestion = `Write: ${FORMS.get(this.keyword)}`) {
      throw new Mistake(this.line, cause, suggestion);
    }

    /** Fails if those words ask for something that the lab cannot say. @param {number} from */
    refuseBeyond(from, to = Infinity) {
      const [, what, instead] = BEYOND.find(([pattern]) => pattern.test(this.words.slice(from, to).join(" "))) ?? [];
      if (what) this.fail(`The lab cannot express ${what}.`, instead);
    }

    /** @param {string} wanted @returns {never} */
    expected(wanted) {
      const found = this.words[this.at];
      this.fail(found === undefined ? `It ends before ${wanted}.` : `Expected ${wanted}, and found ${quote(found)}.`);
    }

    /** @param {string} word */
    accept(word) {
      const found = this.words[this.at]?.toLowerCase() === word;
      this.at += Number(found);
      return found;
    }

    /** @param {string} word */
    expect(word) {
      if (!this.accept(word)) this.expected(quote(word));
    }

    /** @param {string} what */
    name(what) {
      const word = this.words[this.at];
      if (word === undefined || word === "," || word === "<-") this.expected(`the name of ${what}`);
      if (word.length > LIMITS.name) this.fail(`${quote(word)} is too long.`, `A name may have ${LIMITS.name} characters.`);
      this.at++;
      return word;
    }

    /** @param {string} what @param {Record<string, number>} units */
    quantity(what, units) {
      const names = Object.keys(units);
      const [, number, joined] = /^(\d+(?:\.\d*)?|\.\d+)([^\d.]*)$/.exec(this.words[this.at] ?? "") ?? this.expected(what);
      if (!joined && this.words[this.at + 1] === ",") {
        this.fail("A number cannot contain a comma.", "Write a decimal point, and no separator for thousands.");
      }
      const unit = joined || (this.words[++this.at] ?? "");
      const known = names.find((name) => name.toLowerCase() === unit.toLowerCase().replace(/[µμ]/, "u"));
      const absent = /^(|on|reads|writes)$/i.test(unit);
      if (!known) this.fail(absent ? `${quote(number)} has no unit.` : `${quote(unit)} is not a unit here.`, `Use ${names.join(", ")}.`);
      this.at++;
      return Math.round(Number(number) * units[known]);
    }

    time() {
      const ns = this.quantity("a time, such as 2ms", TIMES);
      if (ns > LIMITS.ns) this.fail("That is too long.", "The limit is an hour.");
      return ns;
    }

    size() {
      const bytes = this.quantity("a size, such as 4MB", SIZES);
      if (bytes < 1 || bytes > LIMITS.bytes) this.fail("That size is out of range.", "Use 1B to 1024GiB.");
      return bytes;
    }

    /** @param {string} what */
    count(what) {
      const count = Number(/^\d+$/.exec(this.words[this.at] ?? "") ?? this.expected(`the number of ${what}`));
      if (count < 1 || count > LIMITS.lines) this.fail(`That number of ${what} is out of range.`, `Use 1 to ${LIMITS.lines}.`);
      this.at++;
      return count;
    }

    /** The length of an array, or 0 if there is none. */
    length() {
      const [, joined] = /^[x×](\d*)$/i.exec(this.words[this.at] ?? "") ?? [];
      if (joined === undefined) return 0;
      this.words.splice(this.at++, 1, "x", ...(joined ? [joined] : []));
      return this.count("buffers");
    }

    end() {
      if (this.at >= this.words.length) return;
      this.refuseBeyond(this.at);
      this.fail(`${quote(this.words[this.at])} is left over at the end.`);
    }
  }

  return { LIMITS, SIZES, TIMES, FORMS, Mistake, Words, quote, didYouMean };
})();
