import assert from "node:assert/strict";
import { test } from "node:test";
import { findings, language, races } from "../../scripts/lab/load.js";
import { randomLoops, withoutRaces } from "../../scripts/lab/random.js";
import { racesByInterleaving } from "./interleavings.js";

const small = (seed) => randomLoops(seed, 4);
const check = (text) => findings.of(language.parse(text.replaceAll("; ", "\n")));
const RING = `pinned h 1MB x 2; device d 1MB x 2; stream up; stream main; repeat 8 as i; sync sent[i-2]; write h[i]; wait used[i-2] on up; copy d[i] <- h[i] on up; record sent[i] on up; wait sent[i] on main; kernel k 1ms reads d[i] on main; record used[i] on main; end`;
const OFFLOAD = "pinned h 1MB; stream side; stream other; device w 1MB on side; copy w <- h on side; wait side on default; kernel k 1ms reads w on default";
const DROPPED = "pinned h 1MB; stream side; stream other; device a 1MB; kernel k 1ms reads a on default";
const REFILL = "device b 1MB; copy b <- h on side";

test("with loops, arrays and drops, verdicts agree with a search of all interleavings", () => {
  let [racy, drops, reuses] = [0, 0, 0];
  for (let seed = 0; seed < 1500; seed++) {
    const program = language.parse(small(seed));
    const [truth, found] = [racesByInterleaving(program), races.find(program).races];
    const pairs = found.map(({ first, second, buffer }) => `${first},${second},${buffer}`);
    assert.ok(pairs.every((pair) => truth.has(pair)), small(seed));
    const seconds = (all) => new Set([...all].map((pair) => pair.replace(/^\d+/, "")));
    assert.deepEqual(seconds(pairs), seconds(truth), small(seed));
    racy += truth.size > 0;
    drops += found.some(({ second }) => program.steps[second].op === "drop");
    reuses += found.some(({ dropped }) => dropped !== undefined);
  }
  assert.ok(racy > 400 && racy < 1200 && drops > 90 && reuses > 20, `${racy} have a race, ${drops} with a drop, ${reuses} with a new buffer`);
});

test("a fix edits the loop, mends every turn, and holds the host only for its own access", () => {
  let [fixes, indexed] = [0, 0];
  for (let seed = 0; seed < 600; seed++) {
    const program = language.parse(small(seed).replace(/$/gm, (_, at) => ` #${at}`));
    const tags = (one, pair) => pair.slice(0, 2).map((step) => one.lines[one.steps[step].line - 1]).join();
    const racing = (one) => [...racesByInterleaving(one)].map((pair) => tags(one, pair.split(",")));
    const offered = findings.of(program).findings.filter(({ kind }) => kind === "race");
    const before = offered.length ? racing(program) : [];
    for (const { steps, fix } of offered) {
      const fixed = language.parse(fix.apply());
      const after = racing(fixed);
      assert.ok(!after.includes(tags(program, steps)) && after.every((pair) => before.includes(pair)), `${fix.label}\n${fix.apply()}`);
      assert.equal(fix.label.includes("“sync "), ["read", "write", "free"].includes(program.steps[steps[1]].op));
      assert.ok(fixed.lines.length <= program.lines.length + 2);
      const empty = (one) => findings.of(one).findings.filter(({ message }) => message.includes("waits for nothing")).length;
      assert.ok(empty(fixed) <= empty(program), fix.apply());
      [fixes, indexed] = [fixes + 1, indexed + /\[.-\d\]/.test(fix.label)];
    }
  }
  assert.ok(fixes > 300 && indexed > 40, `${fixes}, ${indexed}`);
});

test("what is exported for a GPU is safe if the program is, and a race that stays is one of its own", () => {
  let kept = 0;
  for (let seed = 0; seed < 1000; seed++) {
    for (const source of [small(seed), withoutRaces(small(seed))]) {
      const { buffers, streams, events, steps } = language.exported(language.parse(source));
      const plain = steps.map(({ op, buffer, to, from, reads, writes, stream = -1, event = -1 }) => {
        const own = buffer === undefined ? [] : [buffer];
        return { op, stream, event, reads: reads ?? (op === "copy" ? [from] : op === "read" ? own : []), writes: writes ?? (op === "copy" ? [to] : op === "write" ? own : []) };
      });
      assert.ok(steps.every(({ op, to, from }) => op !== "copy" || buffers[to].bytes === buffers[from].bytes));
      const [exported, original] = [{ buffers, streams, events: Array(events), steps: plain }, language.parse(source)].map((one) => races.find(one).count > 0);
      assert.ok(original || !exported, source);
      kept += original - exported;
    }
  }
  // A free does nothing on the GPU, and a next owner's write takes its turn with the default stream.
  assert.ok(kept < 80, String(kept));
});

for (const [expected, program] of [
  [0, RING],
  [1, RING.replace("sent[i-2]", "sent[i-3]")],
  [1, RING.replace("used[i-2]", "used[i-3]")],
  [1, `${OFFLOAD}; drop w`],
  [1, `${OFFLOAD}; record_stream w on side; drop w`],
  [1, `${OFFLOAD}; record_stream w on other; drop w`],
  [0, `${OFFLOAD}; record_stream w on default; drop w`],
  [0, `${OFFLOAD}; wait default on side; drop w`],
  [0, `${OFFLOAD}; sync default; drop w`],
  [2, `${OFFLOAD}; record_stream w on default; free w`],
  [0, `${OFFLOAD}; drop h`],
  [1, `${OFFLOAD.replace("wait side on default; ", "")}; record_stream w on default; drop w`],
  [1, `${DROPPED}; drop a; ${REFILL}`],
  [1, `${DROPPED}; record_stream a on other; drop a; ${REFILL}`],
  [1, `${DROPPED}; drop a; device small 4KB; kernel k 1ms writes small on side`],
  [0, `${DROPPED}; drop a; wait default on side; ${REFILL}`],
  [0, `${DROPPED}; record used on default; kernel k 1ms on default; drop a; wait used on side; ${REFILL}`],
  [0, `${DROPPED}; wait default on other; record_stream a on other; drop a; ${REFILL}`],
  [0, `${DROPPED}; drop a; ${REFILL.replace("1MB", "1MB on side")}`],
  [0, `${DROPPED}; ${REFILL.replace(";", "; drop a;")}`],
  [1, `${OFFLOAD}; drop w; device w 1MB on side; copy w <- h on side`],
  [0, "device x 1MB; kernel k 1ms reads x on default; drop x"],
  [0, "stream b blocking; device x 1MB; kernel k 1ms reads x on b; drop x"],
  [1, "stream s; device x 1MB; wait s on default; kernel k 1ms writes x on s; kernel k 1ms reads x on default"],
  [0, "stream s; device c 1MB x 4; pinned h 1MB; copy h <- c[0] on s; kernel k 1ms reads c writes c[1] on default"],
  [1, "stream s; device c 1MB x 4; pinned h 1MB; copy h <- c[4] on s; kernel k 1ms writes c on default"],
  [1, "stream s; device c 1MB x 4; pinned h 4MB; copy h <- c on s; kernel k 1ms writes c[-1] on default"],
]) {
  test(`${expected} races: ${program}`, () => assert.equal(check(program).races, expected));
}

test("a finding names its lines and turns once, and its fix is the line that was missing", () => {
  assert.deepEqual(check(RING).findings, []);
  for (const [line, message, label] of [
    ["sync sent[i-2]; ", "Line 8 (turn 0) reads “h[0]” and line 6 (turn 2) writes it", "Add “sync sent[i-2]” before line 6"],
    ["wait used[i-2] on up; ", "Line 11 (turn 0) reads “d[0]” and line 8 (turn 2) writes it", "Add “wait used[i-2] on up” before line 8"],
  ]) {
    assert.deepEqual(check(RING.replace(line, "")).findings.map((one) => [one.message, one.fix.label]), [[`${message}, and nothing orders them.`, label]]);
  }
  assert.equal(check(`${OFFLOAD}; drop w`).findings[0].fix.label, "Add “record_stream w on default” before line 8");
  const [{ message, fix }] = check(`${DROPPED}; drop a; ${REFILL}`).findings;
  assert.match(message, /^Line 5 reads “a” and line 8 writes the new “b”, and nothing orders them. Both were allocated on “default”/);
  assert.deepEqual([fix.label, check(fix.apply()).findings], ["Add “wait default on side” before line 8", []]);
  assert.deepEqual(check(RING.replace("write", "sync sent[i-4]; write")).findings.map(({ fix }) => fix.label), ["Remove line 7"]);
  assert.match(check(RING.replace("wait sent[i]", "wait sent[i+1] on up; wait sent[i]")).findings[0].message, /^Line 11 \(turn 0\) waits for nothing/);
});

test("names that were names still are, and an index may be typed with spaces", () => {
  const { buffers, events, steps } = language.parse("pinned kv[8] 4MB\ndevice repeat 4MB\nstream end\ncopy repeat <- kv[8] on end\nrecord drop[i] on end\nsync drop[i]\nrecord e[-1] on end\nsync e[-1]\npinned x 1B");
  assert.deepEqual([buffers.map(({ name }) => name), events, steps.length], [["kv[8]", "repeat", "x"], ["drop[i]", "e[-1]"], 5]);
  const touched = (text) => language.parse(text.replaceAll("; ", "\n")).steps.map(({ reads, writes, event }) => [reads, writes, event]);
  assert.deepEqual(touched(RING.replaceAll("[i-2]", "[ i − 2 ]").replace("x 2", "X2").replace("x 2", "× 2").replace("repeat 8 as", "REPEAT 8 AS")), touched(RING));
});

test("the limits count unrolled lines, and refuse at once", () => {
  const refused = (text, pattern) => assert.throws(() => check(text), pattern);
  assert.equal(language.parse("repeat 50 as i\nrepeat 100\ncpu 1us\nend\nend").steps.length, 5000);
  refused("repeat 50 as i; repeat 101; cpu 1us; end; end", /Line 1: With this loop unrolled/);
  refused("repeat 5000; cpu 1us; end; cpu 1us", /With its loops unrolled/);
  refused("repeat 99999999999999999999; end", /out of range/);
  assert.equal(check(`${"repeat 5000; ".repeat(8)}${"end; ".repeat(8)}`).races, 0);
  refused("repeat 100; device d 1B x 100; drop d; end", /too many buffers/);
  refused("device d 1B x 5000; repeat 4000; kernel k 1us reads d on default; end", /used too many buffers/);
  refused("repeat 2; device d 1B; end", /still there from the turn before/);
  refused("device d 1B; repeat 2 as i; drop d; end", /“d” was dropped on line 3 \(turn 0\)/);
  refused("pinned h 1B x 2; repeat 2 as i; write h[2*i]; end", /cannot be worked out here. Write a number, i, i\+1/);
  refused("repeat 2 as i; record e[j] on default; end", /cannot be worked out/);
});
