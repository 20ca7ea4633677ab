// The place where a trace is dropped. It needs a book that was built with WebAssembly.
import assert from "node:assert/strict";
import { execFileSync } from "node:child_process";
import { mkdtempSync, readFileSync, rmSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { after, test } from "node:test";
import { gzipSync } from "node:zlib";
import { accessibilityProblems, fileUrl, launch, layoutProblems, open, root, watchedPage } from "./support.js";

const browser = await launch();
const folder = mkdtempSync(join(tmpdir(), "trace-"));
after(() => (rmSync(folder, { recursive: true }), browser.close()));

/** An imaginary loop that waits for a pageable upload, and then for its kernel. */
function trace(steps, gpu = "Toy GPU") {
  const traceEvents = Array.from({ length: steps }, (_, step) => {
    const event = (cat, name, start, dur, id) => ({ ph: "X", cat, name, pid: 1, tid: 1, ts: step * 3000 + start, dur, args: { device: 0, stream: 7, bytes: 8e6, correlation: id && 2 * step + id } });
    return [
      event("user_annotation", `ProfilerStep#${step}`, 0, 3000),
      event("cuda_runtime", "cudaMemcpyAsync", 10, 1000, 1),
      event("gpu_memcpy", "Memcpy HtoD (Pageable -> Device)", 15, 990, 1),
      event("cuda_runtime", "cudaLaunchKernel", 1020, 5, 2),
      event("kernel", "multiply", 1030, 1950, 2),
      event("cuda_runtime", "cudaStreamSynchronize", 1040, 1950),
    ];
  });
  return JSON.stringify({ deviceProperties: [{ id: 0, name: gpu }], traceEvents: traceEvents.flat() });
}

async function opened(options = {}) {
  const { page, errors } = await watchedPage(browser, options);
  const requests = [];
  page.on("request", (request) => requests.push(request.url()));
  await open(page, fileUrl("reading-a-trace.html"));
  const place = page.locator("trace-drop");
  assert.equal(await place.count(), 1, "the book was built without WebAssembly");
  const choose = (name, bytes) => place.locator("input").setInputFiles({ name, mimeType: "text/plain", buffer: Buffer.from(bytes) });
  return { page, errors, requests, place, choose, says: (pattern) => place.getByRole("status").filter({ hasText: pattern }).waitFor() };
}

test("the page says what the command does, loads it only when asked, and keeps names as text", async () => {
  const { page, errors, requests, place, choose, says } = await opened({ viewport: { width: 375, height: 800 } });
  const loaded = () => requests.filter((url) => url.includes("/traces/")).length;
  assert.equal(loaded(), 0);
  const packed = gzipSync(trace(5, "<img src=x onerror=alert(1)>"));
  await choose("<b>.json.gz", packed);
  await says(/The diagnosis of <b>/);
  assert.equal(await place.locator("[data-cause]").getAttribute("data-cause"), "pageable_upload");
  assert.deepEqual([loaded(), await place.locator("img, b").count()], [1, 0]);

  writeFileSync(join(folder, "t.json.gz"), packed);
  execFileSync("cargo", ["run", "--quiet", "--bin", "inflight", "--", "diagnose", join(folder, "t.json.gz"), "--out", folder], { cwd: root, stdio: "ignore" });
  const words = (html) => page.evaluate((text) => {
    const { body } = new DOMParser().parseFromString(text, "text/html");
    // The timeline's script, and the buttons that it makes.
    for (const part of body.querySelectorAll("script, trace-explorer")) part.remove();
    return body.textContent.trim();
  }, html);
  const shown = await words(await place.locator("> div").last().innerHTML());
  assert.ok((await words(readFileSync(join(folder, "t.diagnosis.html"), "utf8"))).endsWith(shown) && shown.length > 500);
  assert.deepEqual([...errors, ...(await page.evaluate(layoutProblems)), ...(await accessibilityProblems(page))], []);
});

test("the sample is a real trace, and is given the fault that was planted in it", async () => {
  const { place, errors } = await opened();
  await place.getByRole("button", { name: /sample/i }).click();
  await place.locator("trace-explorer canvas").waitFor();
  assert.equal(await place.locator("[data-cause]").getAttribute("data-cause"), "pageable_upload");
  assert.deepEqual(errors, []);
});

test("a file that is no use gets its cause, and takes the last diagnosis away", async () => {
  const { place, choose, says, errors } = await opened();
  const drop = (...texts) => place.evaluate((element, all) => {
    const dataTransfer = new DataTransfer();
    for (const text of all) dataTransfer.items.add(new File([text], "rank.json"));
    element.dispatchEvent(new DragEvent("drop", { dataTransfer }));
  }, texts);
  await drop(trace(3));
  await says(/The diagnosis of rank/);
  await choose("cut.json", trace(3).slice(0, 700));
  await says(/Cannot diagnose cut.json: it is cut short/);
  assert.equal(await place.locator("[data-cause]").count(), 0);
  await drop(trace(3), trace(3));
  await says(/drop one/);
  assert.deepEqual(errors, []);
});

test("a drop anywhere on the page is taken, and Back keeps its result", async () => {
  const { page, place, says, errors } = await opened();
  await page.locator("main h1").evaluate((heading, text) => {
    const dataTransfer = new DataTransfer();
    dataTransfer.items.add(new File([text], "far.json"));
    heading.dispatchEvent(new DragEvent("drop", { dataTransfer }));
  }, trace(3));
  await says(/The diagnosis of far/);
  await page.waitForFunction(() => Math.abs(document.querySelector("trace-drop [data-cause]").getBoundingClientRect().top - innerHeight / 2) < innerHeight / 2);
  await place.getByRole("link", { name: "Read why" }).first().click();
  await page.waitForURL(/overlap/);
  await page.goBack();
  assert.equal(await place.locator("[data-cause]").getAttribute("data-cause"), "pageable_upload");
  assert.deepEqual(errors, []);
});

test("the timeline opens on the longest gap, names a bar, and zooms, in a saved page too", async () => {
  writeFileSync(join(folder, "saved.json"), trace(5));
  execFileSync("cargo", ["run", "--quiet", "--bin", "inflight", "--", "diagnose", join(folder, "saved.json"), "--out", folder], { cwd: root, stdio: "ignore" });
  const { page, errors } = await watchedPage(browser, {});
  await page.goto(`file://${join(folder, "saved.diagnosis.html")}`);
  const explorer = page.locator("trace-explorer");
  const view = () => explorer.evaluate(({ from, span, data }) => ({ from, span, gap: data.gap, lanes: data.lanes.map(([name]) => name) }));
  const first = await view();
  assert.ok(first.from <= first.gap[0] && first.gap[0] + first.gap[1] <= first.from + first.span);
  await explorer.getByRole("button", { name: "Zoom in" }).click();
  assert.equal((await view()).span, first.span / 2);
  await explorer.getByRole("button", { name: "All" }).click();
  const canvas = explorer.locator("canvas");
  await canvas.hover({ position: { x: 70 + 0.93 * ((await canvas.boundingBox()).width - 70), y: 28 * first.lanes.indexOf("stream 7") + 14 } });
  assert.match(await explorer.getByRole("status").textContent(), /^1.95 ms: multiply/);
  assert.deepEqual(errors, []);
});

test("a long trace shows its progress, and can be stopped", async () => {
  const { place, says } = await opened();
  // The page stops it itself, as soon as it sees progress, so no speed is assumed.
  await place.evaluate((element) => {
    const event = `${JSON.stringify({ ph: "X", cat: "kernel", ts: 1, dur: 1 })},`;
    const dataTransfer = new DataTransfer();
    dataTransfer.items.add(new File(["[", ...Array(100).fill(new Blob([event.repeat(50_000)]))], "long.json"));
    element.dispatchEvent(new DragEvent("drop", { dataTransfer }));
    const bar = element.querySelector("progress");
    new MutationObserver(() => bar.value > 0 && bar.nextElementSibling?.click()).observe(bar, { attributes: true });
  });
  await says(/^Stopped/);
  assert.equal(await place.locator("progress").count(), 0);
});
