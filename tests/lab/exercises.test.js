import assert from "node:assert/strict";
import { readFileSync, readdirSync } from "node:fs";
import { test } from "node:test";
import { findings, goals, language, model } from "../../scripts/lab/load.js";
import { seeded, withoutRaces } from "../../scripts/lab/random.js";

const book = new URL("../../src/book/", import.meta.url);
const read = (path) => readFileSync(new URL(path, book), "utf8");
const exercises = [...read("exercises.md").matchAll(/#exercise (\S+) ([^}]+)/g)].map(([, name, limits]) => {
  const [under, pinned, held] = ["under", "pinning", "holding"].map((word) => 1e6 * (new RegExp(`${word} ([\\d.]+)`).exec(limits)?.[1] ?? Infinity));
  const [start, solution] = ["exercises", "solutions"].map((kind) => read(`lab/${kind}/${name}.lab`).replace(/ *#.*/g, ""));
  const checks = (text) => {
    const attempt = language.parse(text);
    return goals.check({ under, pinned, held }, language.parse(start), attempt, findings.of(attempt).races, model.predict(attempt, goals.TIMINGS));
  };
  const time = (text) => model.predict(language.parse(text), goals.TIMINGS).total;
  return { name, under, start, solution, time, checks, solves: (text) => checks(text).every(({ met }) => met), isSame: (text) => checks(text)[1].met };
});
const named = (wanted) => exercises.find(({ name }) => name === wanted);
const buffersIn = (text) => [...text.matchAll(/^ *(?:pinned|pageable|device) (\S+)/gm)].map(([, name]) => name);
const rename = (text, from, to) => text.replace(new RegExp(`(?<=\\s)${from}\\b(?! \\d+$)`, "gm"), to);

test("each solution meets its goal, and no start comes near by accident", () => {
  assert.equal(exercises.length, readdirSync(new URL("lab/solutions", book)).length);
  for (const [index, { name, under, start, solution, solves, time }] of exercises.entries()) {
    assert.ok(solves(solution) && time(solution) < 0.97 * under && !solves(start), name);
    if (index > 2 || !findings.of(language.parse(start)).races) assert.ok(time(withoutRaces(start)) > 1.08 * under, name);
  }
});

test("renaming, unrolling by hand and spare buffers do no harm", () => {
  const random = seeded(1);
  for (const { name, solution, solves } of exercises) {
    for (let round = 0; round < 20; round++) {
      const renamed = buffersIn(solution).reduce((text, buffer) => (random() < 0.6 ? rename(text, buffer, `my_${buffer}`) : text), solution);
      const attempt = `pageable spare 200MB\n${renamed.replace(/kernel \w+/g, "kernel mine").replace(/reads (\S+), (\S+)/g, "reads $2, $1")}`;
      assert.ok(solves(attempt), `${name}\n${attempt}`);
    }
  }
  const { solution, solves } = named("one-buffer");
  const [, before, body, after] = /([^]*)repeat.*\n([^]*)end\n([^]*)/.exec(solution);
  assert.ok(solves(before + body.replace(/\[i(-1)?\]/g, "").repeat(6) + after));
  assert.ok(named("the-short-route").solves("pinned weights 200MB\ndevice parts 50MB x 4\ndevice d 200MB\ncopy parts <- weights on default\ncopy d <- parts on default\nkernel k 2ms reads d on default"));
});

test("leaving work out, or shrinking it, is not the same work", () => {
  for (const { name, solution, isSame } of exercises) {
    for (const [line] of solution.matchAll(/^ *(kernel|copy|read|write|free|cpu) .*$/gm)) assert.ok(!isSame(solution.replace(line, "")), `${name} without ${line}`);
    assert.ok(!isSame(solution.replace(/(kernel \w+) \d+ms/, "$1 1us")), name);
    assert.ok(!isSame(solution.replace(/\d+MB/g, "1MB")), name);
    if (solution.includes("repeat")) assert.ok(!isSame(solution.replace(/repeat \d+/, "repeat 5")), name);
  }
});

test("data must start and end where it did", () => {
  const random = seeded(2);
  let tried = 0;
  for (const { name, solution, isSame } of exercises) {
    const cheats = [];
    for (const [line, , buffer, rest] of solution.matchAll(/^(pinned|pageable) (\S+) (.*)$/gm)) {
      const moved = solution.replace(line, `device ${buffer} ${rest}`);
      // The same again under a new name, and with the real buffer left there unused.
      cheats.push(moved, rename(moved, buffer, "other"), `${line}\n${rename(moved, buffer, "other")}`);
    }
    for (const [line, to, from] of solution.matchAll(/copy (\S+) <- (\S+)/g)) {
      const decoy = (operand) => new RegExp(`^ *(\\w+) ${operand.split("[")[0]} (.*)$`, "m").exec(solution).slice(1).join(" decoy ").replace(/ on \w+/, "");
      const index = (operand) => /\[.*/.exec(operand) ?? "";
      cheats.push(`${decoy(from)}\n${solution.replace(line, `copy ${to} <- decoy${index(from)}`)}`, `${decoy(to)}\n${solution.replace(line, `copy decoy${index(to)} <- ${from}`)}`);
      if (to.includes("[")) cheats.push(solution.replace(line, line.replace("[i]", `[i${random() < 0.5 ? "+" : "-"}1]`)));
    }
    for (const cheat of cheats) {
      try {
        language.parse(cheat);
      } catch {
        continue;
      }
      assert.ok(!isSame(cheat), `${name}\n${cheat}`);
      tried++;
    }
  }
  assert.ok(tried > 50, String(tried));
});

test("freeing a dummy, or a duplicate, makes no room", () => {
  const { solution, isSame } = named("make-room");
  const dummy = `device dummy 400MB\n${solution}`;
  assert.ok(!isSame(dummy.replace("free evicted", "free dummy")));
  assert.ok(!isSame(dummy.replace("copy old", "copy dummy <- evicted on s\ncopy old").replace("free evicted", "free dummy")));
  const offloading = named("offloading");
  assert.ok(!offloading.solves(offloading.solution.replace(/weights/g, "weights[i]").replace("drop weights[i]", "")));
});

test("what record_stream protects is held until its stream has caught up", () => {
  const { solution, solves, isSame, time, under } = named("offloading");
  for (const eager of [solution.replace("sync used[i-2]", ""), solution.replace("sync used[i-2]", "sync used[i-3]")]) {
    assert.ok(isSame(eager) && time(eager) < under && !findings.of(language.parse(eager)).races && !solves(eager), eager);
  }
  const twoBuffers = `pinned layer 200MB x 6
    device x 4MB
    device weights 200MB x 2
    stream side
    repeat 6 as i
      wait used[i-2] on side
      copy weights[i] <- layer[i] on side
      wait side on default
      kernel forward 5ms reads weights[i], x writes x on default
      record used[i] on default
    end
    sync all`;
  assert.ok(solves(twoBuffers));
});

test("a buffer allocated afresh on each turn is no way round the second buffer", () => {
  const offloading = named("offloading");
  const onDefault = offloading.solution.replace("200MB on side", "200MB").replace(/(sync|record|record_stream) (used|weights).*/g, "");
  const ring = named("a-ring");
  const afresh = ring.solution.replace("device x 100MB x 2", "").replace("wait used[i-2] on up", "device x 100MB on compute").replaceAll("x[i]", "x").replace("record used[i] on compute", "drop x");
  for (const [{ checks }, attempt] of [[offloading, onDefault], [ring, afresh]]) {
    assert.deepEqual(checks(attempt).filter(({ met }) => !met).map(({ text }) => text), ["No race"], attempt);
  }
});

test("dropped memory is held until its own stream allocates something that fits", () => {
  const holds = (text) => /it holds (.*)/.exec(named("offloading").checks(text.replaceAll("; ", "\n")).at(-1).text)[1].replace(/\s/, " ");
  assert.equal(holds("stream s; device a 200MB; drop a; device b 200MB on s"), "400 MB");
  assert.equal(holds("device a 100MB; drop a; device b 200MB"), "300 MB");
  assert.equal(holds("device a 200MB; drop a; device b 100MB x 2; drop b; device c 200MB"), "200 MB");
  assert.equal(holds("stream s; device a 200MB; free a; device b 200MB on s"), "200 MB");
});

test("a wait that keeps the host from piling up dropped memory is not called needless", () => {
  const doubts = (text) => findings.of(language.parse(text)).findings.map(({ message }) => message).join("\n");
  const { solution } = named("offloading");
  assert.equal(doubts(solution), "");
  assert.match(doubts(solution.replace("sync used[i-2]", "wait used[i-2] on side")), /is needless/);
  const loader = (between) => `device d 4MB\nstream s\nrepeat 3 as i\npinned h 4MB\ncopy d <- h on s\n${between}\nend\nkernel k 1ms reads d on s\nsync all`;
  assert.equal(doubts(loader("drop h\nsync s")), "");
  assert.match(doubts(loader("drop h\nsync s").replace("repeat 3", "repeat 1")), /is needless/);
});
