import assert from "node:assert/strict";
import { readFileSync } from "node:fs";
import { test } from "node:test";
import { findings, language, races } from "../../scripts/lab/load.js";
import { randomProgram, withoutRaces } from "../../scripts/lab/random.js";
import * as trials from "../../scripts/lab/trials.js";
import { racesByInterleaving } from "./interleavings.js";

const small = (seed) => randomProgram(seed, { steps: 11, sizes: 1 });
const check = (...lines) => findings.of(language.parse(lines.join("\n")));
const SETUP = "pinned h 1MB\npageable p 1MB\ndevice d 1MB\nstream s\nstream t\nstream b blocking";

test("verdicts agree with a search of all interleavings, on 10,000 programs", () => {
  let racy = 0;
  for (let seed = 0; seed < 10_000; seed++) {
    const program = language.parse(small(seed));
    const [truth, found] = [racesByInterleaving(program), races.find(program).races];
    const pairs = found.map(({ first, second, buffer }) => `${first},${second},${buffer}`);
    assert.ok(pairs.every((pair) => truth.has(pair)), small(seed));
    // The lab names, for each access, only the latest that it races with in each stream.
    const seconds = (all) => new Set([...all].map((pair) => pair.replace(/^\d+/, "")));
    assert.deepEqual(seconds(pairs), seconds(truth), small(seed));
    racy += truth.size > 0;
  }
  assert.ok(racy > 2500 && racy < 7500, `${racy} of them have a race`);
});

test("every offered fix removes its race, adds none, and holds the host only for its own access", () => {
  let fixes = 0;
  for (let seed = 0; seed < 10_000; seed++) {
    // A comment names each line, so that it can be found again after lines are added.
    const program = language.parse(small(seed).replace(/$/gm, (_, at) => ` #${at}`));
    const tags = (one, pair) => pair.slice(0, 2).map((step) => one.lines[one.steps[step].line - 1]).join();
    const racing = (one) => [...racesByInterleaving(one)].map((pair) => tags(one, pair.split(",")));
    const offered = findings.of(program).findings.filter(({ kind }) => kind === "race");
    const before = offered.length ? racing(program) : [];
    for (const { steps, fix } of offered) {
      const fixed = language.parse(fix.apply());
      const after = racing(fixed);
      assert.ok(!after.includes(tags(program, steps)) && after.every((pair) => before.includes(pair)), fix.apply());
      assert.equal(fix.label.includes("“sync "), program.steps[steps[1]].stream < 0);
      fixes++;
    }
  }
  assert.ok(fixes > 5000);
});

test("the waits called needless can all go, and no other can", () => {
  let needless = 0;
  for (let seed = 0; seed < 1500; seed++) {
    const program = language.parse(withoutRaces(small(seed)).replaceAll("pageable", "pinned"));
    // A wait that only CUDA's promises need is not called needless either.
    if (races.find(program).count || (/blocking/.test(small(seed)) && /sync default/.test(small(seed)))) continue;
    const doubted = findings.of(program).findings.filter(({ kind }) => kind === "warning").flatMap(({ steps }) => steps);
    const steps = program.steps.filter((_, index) => !doubted.includes(index));
    assert.equal(racesByInterleaving({ ...program, steps }).size, 0, program.lines.join("\n"));
    const last = program.steps.findLast(({ op }) => !op.startsWith("sync"));
    for (const wait of steps.filter(({ op, line }) => /^(sync|wait)/.test(op) && line <= last?.line)) {
      assert.ok(racesByInterleaving({ ...program, steps: steps.filter((step) => step !== wait) }).size, `${wait.line} in ${program.lines.join("\n")}`);
    }
    needless += doubted.length;
  }
  assert.ok(needless > 500);
});

// The cases with the default stream are as they were measured on a GPU.
for (const [expected, ...lines] of [
  [1, "copy h <- d on s", "cpu 10s", "read h"],
  [0, "copy p <- d on s", "read p"],
  [0, "copy d <- p on s", "free p"],
  [1, "copy d <- p on s", "kernel k 1ms reads d on t"],
  [0, "copy h <- d on s", "copy p <- d on s", "read h"],
  [0, "copy d <- h on s", "read h"],
  [1, "kernel k 1ms reads d on s", "free d"],
  [1, "record e on s", "copy d <- h on s", "wait e on t", "kernel k 1ms reads d, d on t"],
  [1, "copy d <- h on s", "wait e on t", "record e on s", "kernel k 1ms reads d on t"],
  [1, "copy d <- h on s", "record e on s", "record e on b", "sync e", "write h"],
  [1, "copy d <- h on s", "record e on s", "wait e on t", "write h"],
  [0, "copy d <- h on b", "kernel k 1ms reads d on default"],
  [1, "copy d <- h on s", "kernel k 1ms reads d on default"],
  [0, "copy h <- d on b", "sync default", "read h"],
  [1, "copy h <- d on default", "sync b", "read h"],
  [1, "copy h <- d on default", "wait never on b", "sync b", "read h"],
  [0, "copy h <- d on default", "record e on b", "sync e", "read h"],
]) {
  test(`${expected} races: ${lines.join("; ")}`, () => assert.equal(check(SETUP, ...lines).races, expected));
}

test("findings name their lines and their buffer", () => {
  const said = (...lines) => check(SETUP, ...lines).findings.map(({ message }) => message).join("\n");
  assert.equal(said("copy h <- d on s", "read h"), "Line 7 writes “h” and line 8 reads it, and nothing orders them.");
  assert.equal(said("wait e on t", "record e on s"), "Line 7 waits for nothing: “e” is not recorded until line 8.");
  assert.match(said("record done on s", "wait dnoe on t"), /never recorded\. Did you mean “done”\?/);
  assert.match(said("copy d <- h on s", "sync s", "kernel k 1ms reads d on s", "sync all"), /^The wait on line 8 is needless[^\n]*$/);
  assert.match(said("copy h <- d on s", "copy p <- d on s", "read h"), /^Line 9 is safe because line 8 is a pageable download/);
  assert.match(said("copy d <- p on s", "write p"), /^Line 8 is safe because line 7 is a pageable upload/);
  assert.equal(said("copy p <- d on s", "sync s", "read p"), "");
});

test("sync default is not trusted to cover a blocking stream", () => {
  const [note, ...others] = check(SETUP, "copy h <- d on b", "sync default", "read h").findings;
  assert.match(note.message, /^Line 9 is safe because “sync default” on line 8 .* CUDA does not promise/);
  assert.deepEqual([others, findings.of(language.parse(note.fix.apply())).findings.map(({ fix }) => fix.label)], [[], ["Remove line 9"]]);
  for (const waits of [["sync b", "sync default"], ["sync default", "sync b"]]) {
    assert.deepEqual(check(SETUP, "copy h <- d on b", ...waits, "read h").findings.map(({ fix }) => fix.label), [`Remove line ${8 + waits.indexOf("sync default")}`]);
  }
});

test("a line that only seems to protect a buffer is pointed out", () => {
  assert.match(check(SETUP, "record d on s").findings[0].message, /an event named “d”.*“record_stream d on s”/);
  assert.match(check(SETUP, "record_stream d on default").findings[0].message, /does nothing: “default” is the stream that allocated it/);
});

test("a fix uses an event that is already in the right place", () => {
  const [{ fix }] = check(SETUP, "copy d <- h on s", "record sent on s", "kernel k 1ms reads d on t").findings;
  assert.equal(fix.label, "Add “wait sent on t” before line 9");
});

test("the programs that a GPU is given are the generator's, and have no race", () => {
  assert.ok(readFileSync(trials.file, "utf8") === trials.contents(), "run node scripts/lab/trials.js");
  const sources = trials.sources();
  assert.ok(sources.length > 100 && sources.every((source) => check(source).races === 0));
});
