// Writes crates/harness/src/lab/programs.jsonl, the programs on which `cargo run --example lab` tries the model.
import { readFileSync, writeFileSync } from "node:fs";
import { fileURLToPath } from "node:url";
import { language } from "./load.js";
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

if (process.argv[1] === fileURLToPath(import.meta.url)) writeFileSync(file, contents());
