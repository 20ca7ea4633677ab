import assert from "node:assert/strict";
import { spawnSync } from "node:child_process";
import { mkdtempSync, rmSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { after, test } from "node:test";
import { fileURLToPath } from "node:url";
import { files, findings, language, link } from "../../scripts/lab/load.js";
import { randomLoops, randomProgram, seeded } from "../../scripts/lab/random.js";

const root = fileURLToPath(new URL("../../", import.meta.url));
const folder = mkdtempSync(join(tmpdir(), "lab-"));
after(() => rmSync(folder, { recursive: true }));

const SETUP = "pinned batch 4MB\ndevice d 4MB\nstream upload\n";
const meaning = (source) => JSON.stringify(language.exported(language.parse(source)), (key, value) => (/^(text|line)$/.test(key) ? undefined : value));

function labCheck(bytes, ...flags) {
  writeFileSync(join(folder, "program.lab"), bytes);
  return spawnSync("node", [join(root, "scripts/lab-check.js"), ...flags, join(folder, "program.lab")], { encoding: "utf8" });
}

test("sizes and times have their values", () => {
  const sizes = ["4000B", "4KB", "4KiB", "1.5MB", "20 mib", "1GIB", ".5kb"].map((size) => language.parse(`device d ${size}`).buffers[0].bytes);
  assert.deepEqual(sizes, [4000, 4000, 4096, 1.5e6, 20 << 20, 2 ** 30, 500]);
  const times = ["50us", "50 µs", "2MS", "0.1s"].map((time) => language.parse(`cpu ${time}`).steps[0].ns);
  assert.deepEqual(times, [5e4, 5e4, 2e6, 1e8]);
});

test("Python is sent to the checker, and an outline that mentions it is not", () => {
  for (const python of ["import torch", "\ufeffx = 1\r\nwith torch.cuda.stream(s):", "y = x.to(d, non_blocking=True)", "main.wait_stream(side)", `${"x\n".repeat(6000)}def f():`]) {
    assert.throws(() => language.parse(python), /looks like Python.*inflight check -- python/, python.slice(0, 40));
  }
  assert.equal(language.parse("cpu 1ms # torch.cuda.synchronize()").steps.length, 1);
  assert.throws(() => language.parse("cpu 1ms # torch.cuda.synchronize()\ncpuu 1ms"), /Line 2/);
});

test("the way that it was typed makes no difference", () => {
  for (let seed = 0; seed < 200; seed++) {
    const clean = randomProgram(seed, { steps: 20, sizes: 2 });
    const shouted = clean.replace(/^\w+|\b(on|reads|writes|blocking|default|all)\b/gm, (word) => word.toUpperCase());
    const spaced = shouted.replace(/(\d)(KiB|us)/g, "$1 $2").replaceAll(" <- ", "<-").replaceAll(" ", " \t\u00a0");
    assert.equal(meaning(`\ufeff${spaced.replaceAll("\n", " # why\r\n\r\n")}\r\n`), meaning(clean));
  }
});

test("a keyword can be a name", () => {
  const { steps } = language.parse("device on 1B\ndevice __proto__ 1B\nstream copy\ncopy on <- __proto__ on copy\nkernel reads 1ms reads on on copy");
  assert.deepEqual(steps.map(({ reads, writes, stream }) => [reads, writes, stream]), [[[1], [0], 1], [[0], [], 1]]);
});

for (const [line, message] of [
  ["cpoy d <- batch on upload", "“cpoy” is not a statement. Did you mean “copy”?"],
  ["copy d <- bacth on upload", "No buffer is named “bacth”. Did you mean “batch”?"],
  ["copy d <- batch on Upload", "No stream is named “Upload”. Did you mean “upload”?"],
  ["copy d -> batch on upload", "Expected “<-”, and found “->”. Write: copy DST <- SRC on STREAM"],
  ["copy d <- batch", "It ends before “on”. Write: copy DST <- SRC on STREAM"],
  ["sync uplaod", "No stream or event is named “uplaod”. Did you mean “upload”?"],
  ["record upload on default", "“upload” is a stream, and not an event. Record an event on it, as in: record done on upload"],
  ["kernel k 1ms reads d d on upload", "A comma is missing before “d”. Write: kernel NAME TIME [reads A, B] [writes C, D] on STREAM"],
  ["write batch[1]", "“batch” is not an array. End line 1 with a count, as in: x 2"],
  ["repeat 2 as i", "This loop has no end. Put “end” after its last line."],
  ["end", "There is no loop to end. Begin one above, as in: repeat 8 as i"],
  ["record_stream batch on upload", "“batch” is on the host. Only a device buffer needs this: dropping a host buffer is always safe."],
  ["read d", "The CPU cannot touch “d”, which is on the device. Use a host buffer, and a copy."],
  ["device e 1,5MB", "A number cannot contain a comma. Write a decimal point, and no separator for thousands."],
  ["cpu 2 sec", "“sec” is not a unit here. Use ns, us, ms, s."],
  ["kernel k 2 on upload", "“2” has no unit. Use ns, us, ms, s."],
  ["device d 1MB", "Line 2 already declares “d”. Choose another name."],
]) {
  test(`a mistake gets its line, its cause and a suggestion: ${line}`, () => {
    assert.throws(() => language.parse(SETUP + line), { line: 4, message: `Line 4: ${message}` });
  });
}

test("what the lab cannot express, it says", () => {
  for (const [what, ...lines] of [
    ["CUDA graphs", "graph g", "begin capture on upload", "replay g on upload"],
    ["managed memory", "managed m 4MB", "device m 4MB managed"],
    ["a second GPU", "gpu 1", "device e 4MB on cuda:1", "stream s on gpu1", "copy d <- batch on gpu1"],
  ]) for (const line of lines) assert.throws(() => language.parse(SETUP + line), new RegExp(`Line 4: The lab cannot express ${what}`), line);
  assert.equal(language.parse("device graph 1B\nstream gpu1\nkernel managed 1ms reads graph on gpu1").steps.length, 1);
});

test("exported JSON opens as the program that it was, even with its text gone or its steps edited", () => {
  const opened = (json) => files.program(Buffer.from(JSON.stringify(json)));
  const said = (source) => findings.of(language.parse(source)).findings.map(({ message }) => message).sort();
  for (let seed = 0; seed < 300; seed++) {
    const [plain, looped] = [randomProgram(seed, { steps: 12, sizes: 2 }), randomLoops(seed, 5)];
    assert.deepEqual(said(opened(language.exported(language.parse(plain)))), said(plain));
    const json = language.exported(language.parse(looped));
    assert.equal(opened(json), looped);
    const steps = json.steps.filter(({ op }) => op !== "sync_event").map((step) => ({ ...step, text: undefined, line: undefined }));
    assert.deepEqual(language.parse(opened({ ...json, steps })).steps.map(({ op }) => op), steps.map(({ op }) => op));
  }
  for (const json of [{ lab: 2 }, { format: 1 }, { lab: 1, buffers: [], streams: [], steps: [{ op: "read", buffer: 3 }] }]) assert.throws(() => opened(json), /not the lab's JSON/);
});

test("what is past a limit, or cannot run, is refused", () => {
  const refused = (source, pattern) => assert.throws(() => language.parse(source), pattern);
  assert.equal(language.parse("cpu 1us\n".repeat(5000)).steps.length, 5000);
  refused("cpu 1us\n".repeat(5001), /limit is 5000 lines/);
  refused("#".repeat(300_000), /limit is 256 KiB/);
  refused(Array.from({ length: 64 }, (_, index) => `stream s${index}`).join("\n"), /Line 64: There are too many streams/);
  refused(`cpu ${"1".repeat(250_000)}x1`, /Expected a time/);
  refused(`${SETUP}free batch\nread batch`, /Line 5: “batch” was freed on line 4/);
  refused(`${SETUP}device e 4MiB\ncopy e <- d on upload`, /4194304 bytes, and “d” has 4000000/);
});

test("no slip of the fingers does worse than a mistake", () => {
  const random = seeded(7);
  let read = 0;
  for (let seed = 0; seed < 3000; seed++) {
    const source = seed % 2 ? randomLoops(seed, 6) : randomProgram(seed, { steps: 12, sizes: 1 });
    const at = Math.floor(random() * source.length);
    try {
      findings.of(language.parse(source.slice(0, at) + " ,#\n0.x[]-"[Math.floor(random() * 10)] + source.slice(at + Math.floor(random() * 4))));
      read++;
    } catch (error) {
      assert.ok(error instanceof language.Mistake && error.line > 0, error.stack);
    }
  }
  assert.ok(read > 100 && read < 2900);
});

test("lab-check exits with 0, 1 or 2, however the file was saved", () => {
  const racy = `${SETUP}cpu 5µs\ncopy d <- batch on upload\nwrite batch\n`;
  const clean = labCheck(racy);
  assert.equal(clean.status, 1);
  assert.match(clean.stdout, /^race: Line 5 reads “batch” and line 6 writes it/);
  const wide = Buffer.from(`\ufeff${racy.replaceAll("\n", "\r\n")}`, "utf16le");
  for (const bytes of [`\ufeff${racy}`, wide, Buffer.from(wide).swap16(), Buffer.from(racy, "latin1")]) {
    assert.equal(labCheck(bytes).stdout, clean.stdout);
  }
  assert.match(clean.stdout, /^By the model it takes [\d.]+\s[µm]s/m);
  assert.equal(labCheck(labCheck(racy, "--json").stdout).stdout, clean.stdout);
  assert.equal(labCheck(racy.replace("write", "sync upload\nwrite")).status, 0);
  assert.deepEqual(JSON.parse(labCheck(racy, "--json").stdout).steps[1], { op: "copy", line: 5, text: "copy d <- batch on upload", to: 1, from: 0, stream: 1 });
  for (const bytes of ["read \u001b[2J", Buffer.from([0x89, 0x50, 0, 1]), "#".repeat(2 << 20)]) {
    const { status, stderr } = labCheck(bytes);
    assert.ok(status === 2 && stderr.startsWith("error: ") && !stderr.includes("\u001b"), stderr);
  }
  assert.equal(spawnSync("node", [join(root, "scripts/lab-check.js"), join(folder, "absent.lab")]).status, 2);
});

test("a link holds any text, and any damage to it shows", () => {
  const source = `${SETUP}# <b>µ 😀</b>`;
  const fragment = link.encode(source);
  assert.equal(link.decode(fragment), source);
  assert.equal(link.decode(`${fragment}.`), source);
  assert.equal(link.decode(encodeURIComponent(fragment).replace("%23", "#")), source);
  assert.equal(link.decode("#the-language"), undefined);
  for (let at = "#program=".length; at < fragment.length; at++) {
    const changed = fragment.slice(0, at) + (fragment[at] === "a" ? "b" : "a") + fragment.slice(at + 1);
    for (const damaged of [fragment.slice(0, at), changed]) assert.throws(() => link.decode(damaged), /damaged/);
  }
  // Links that people have shared must open for good.
  assert.equal(link.decode("#program=1.Y3B1IDXCtXM.12xtw63"), "cpu 5µs");
});
