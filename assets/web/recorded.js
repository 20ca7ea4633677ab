// The recorded numbers that the build puts beside each thing to play with.
/* exported Recorded */

/**
 * One recording's medians and values, by name.
 * @typedef {{machine: string, gpu_id: string | null, marks: string[], numbers: Record<string, number>}} Excerpt
 * @typedef {Record<string, Excerpt | undefined>} Excerpts
 * @typedef {{reference: Excerpts, yours: Excerpts}} RecordedData
 * @typedef {(bytes: number) => number} Curve
 * @typedef {number[][]} Points Each is a size and its time.
 */

const Recorded = (() => {
  /** The numbers named `prefix` and a size, in order of size.
   * @param {Record<string, number>} numbers @param {string} prefix @returns {Points} */
  function points(numbers, prefix) {
    return Object.entries(numbers)
      .filter(([name]) => name.startsWith(prefix))
      .map(([name, time]) => [Number(name.slice(prefix.length)), time])
      .sort(([a], [b]) => a - b);
  }

  /** Time by size, through those. Flat below the first, and in proportion beyond the last.
   * @param {Record<string, number>} numbers @param {string} prefix @returns {Curve} */
  function curve(numbers, prefix) {
    const all = points(numbers, prefix);
    return (bytes) => {
      const index = all.findIndex(([size]) => size >= bytes);
      const [x1, y1] = all.at(index) ?? [1, 0];
      if (index <= 0) return index === 0 ? y1 : (y1 * bytes) / x1;
      const [x0, y0] = all[index - 1];
      return y0 + ((y1 - y0) * (bytes - x0)) / (x1 - x0);
    };
  }

  /** The reader's recording where there is one, and otherwise the book's.
   * @param {RecordedData} data @param {string} example */
  const numbers = (data, example) => (data.yours[example] ?? data.reference[example])?.numbers ?? {};

  /** Whose recordings `numbers` gives, as a phrase.
   * @param {RecordedData} data @param {string[]} examples */
  function source(data, examples) {
    const [yours, ours] = [true, false].map((own) => examples.filter((name) => Boolean(data.yours[name]) === own));
    const marks = [...new Set(yours.flatMap((name) => data.yours[name]?.marks ?? []))];
    const your = `your recordings on ${[data.yours[yours[0]]?.machine, ...marks].join(", ")}`;
    const our = `the book's recordings on ${data.reference[ours[0]]?.machine}`;
    if (yours.length === 0) return our;
    return ours.length === 0 ? your : `${your}, and for ${ours.join(", ")}, ${our}`;
  }

  return { points, curve, numbers, source };
})();
