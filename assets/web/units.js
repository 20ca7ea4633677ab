// Numbers as people read them, in the style of crates/report/src/render/units.rs.
/* exported Units */
const Units = (() => {
  /** @param {number} number */
  const digits = (number) => number.toFixed(number === 0 || number >= 99.95 ? 0 : number >= 9.995 ? 1 : 2);

  /** @param {number} nanoseconds @returns {[number, string]} */
  function timeUnit(nanoseconds) {
    if (nanoseconds >= 999.5e6) return [1e9, "s"];
    if (nanoseconds >= 999.5e3) return [1e6, "ms"];
    return nanoseconds >= 999.5 ? [1e3, "µs"] : [1, "ns"];
  }

  /** @param {number} nanoseconds */
  function time(nanoseconds) {
    const [scale, unit] = timeUnit(nanoseconds);
    return `${digits(nanoseconds / scale)}\u00a0${unit}`;
  }

  /** Decimal units for a size that is round in them. @param {number} bytes */
  function size(bytes) {
    const decimal = bytes % 1000 === 0 && (bytes % 1024 !== 0 || bytes % 1e6 === 0);
    const [step, units] = decimal ? [1000, ["B", "KB", "MB", "GB", "TB"]] : [1024, ["B", "KiB", "MiB", "GiB", "TiB"]];
    let power = 0;
    while (power < 4 && bytes >= step ** (power + 1)) power++;
    const number = bytes / step ** power;
    return `${Number.isInteger(number) ? number : digits(number)}\u00a0${units[power]}`;
  }

  /** @param {number} fraction */
  const percent = (fraction) => `${(fraction * 100).toFixed(fraction > 0 && fraction < 0.095 ? 1 : 0)}%`;

  return { digits, timeUnit, time, size, percent };
})();
