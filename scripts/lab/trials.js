// Writes crates/harness/src/lab/programs.jsonl, the programs on which `cargo run --example lab` tries the model, and
// crates/harness/src/lab/answers.json, what the page's model makes of them.
import { readFileSync, writeFileSync } from "node:fs";
import { fileURLToPath } from "node:url";
import { language, model } from "./load.js";
import { randomProgram, withoutRaces } from "./random.js";

// Develop the model on other seeds, so that these stay a fair test of it.
const FIRST_SEED = 1001;
const COUNT = 120;

export const file = new URL("../../crates/harness/src/lab/programs.jsonl", import.meta.url);

/** The sample, and then the random programs. */
export function sources() {
  const random = Array.from({ length: COUNT }, (_, index) => withoutRaces(randomProgram(FIRST_SEED + index, { steps: 32, sizes: 3 })));
  return [readFileSync(new URL("sample.lab", file), "utf8"), ...random];
}

/** Only the sample is drawn, so only it keeps its text. */
export function contents() {
  const lines = sources().map((source, index) => {
    const unshown = index === 0 ? [] : ["line", "text"];
    return JSON.stringify(language.exported(language.parse(source)), (key, value) => (unshown.includes(key) ? undefined : value));
  });
  return `${lines.join("\n")}\n`;
}

/** An imaginary machine, on which every term of the model matters. */
export function answers() {
  /** @param {number} latency @param {number} small @param {number} large Gigabytes a second. */
  const points = (latency, small, large) => [[2 ** 15, latency], [2 ** 20, latency + 2 ** 20 / small], [2 ** 24, latency + 2 ** 24 / large]];
  const curves = {
    "upload/pinned": points(9000, 32, 64), "download/pinned": points(8000, 16, 32), "upload/pageable": points(12_000, 16, 8), "download/pageable": points(20_000, 8, 4),
    "local/device": points(7000, 256, 512), "local/write": points(500, 32, 16), "local/read": points(700, 64, 8),
  };
  const fixed = { call: 3000, mark: 400, launch: 11_000, duplex: 1.25, staging: 2 ** 21 };
  const sized = Object.entries(curves).flatMap(([name, all]) => all.map(([bytes, ns]) => [`${name}/${bytes}`, ns]));
  const timings = model.timings({ ...fixed, ...Object.fromEntries(sized) });
  const totals = sources().map((source) => Math.round(model.predict(language.parse(source), timings).total));
  return `${JSON.stringify({ ...fixed, curves, totals })}\n`;
}

if (process.argv[1] === fileURLToPath(import.meta.url)) {
  writeFileSync(file, contents());
  writeFileSync(new URL("answers.json", file), answers());
}
