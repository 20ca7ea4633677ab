// The book under `cargo xtask serve`, reached through a tunnel as with `ssh -L`.
import assert from "node:assert/strict";
import { execFileSync, spawn } from "node:child_process";
import { once } from "node:events";
import { cpSync, existsSync, mkdirSync, mkdtempSync, readFileSync, readdirSync, rmSync, writeFileSync } from "node:fs";
import { connect, createServer } from "node:net";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { after, test } from "node:test";
import { pathToFileURL } from "node:url";
import { accessibilityProblems, fileUrl, launch, layoutProblems, open, pages, root, watchedPage } from "./support.js";

const scratch = mkdtempSync(join(tmpdir(), "inflight-"));
const results = join(scratch, "results");
// A cold build of an example takes a while.
const timeout = 600_000;

// Runs find the fake driver, so that they do the same on a machine that has a GPU.
execFileSync("bash", [join(root, "tests/support/build-driver"), scratch]);

async function serve(faults) {
  mkdirSync(results, { recursive: true });
  const env = { ...process.env, LD_LIBRARY_PATH: scratch, FAKE_CUDA: faults, INFLIGHT_SKIP_CORE_CHECK: "1" };
  const server = spawn("cargo", ["xtask", "serve", "--port", "0", "--results", results], { cwd: root, env, stdio: ["ignore", "ignore", "pipe"] });
  let said = "";
  const [, port, token] = await new Promise((found, failed) => {
    server.on("exit", () => failed(new Error(said)));
    server.stderr.on("data", (text) => {
      const address = /http:\/\/127\.0\.0\.1:(\d+)\/\?token=(\w{32})/.exec((said += text));
      if (address) found(address);
    });
  });
  const tunnel = createServer((near) => {
    const far = connect(port, "127.0.0.1");
    for (const [from, to] of [[near, far], [far, near]]) from.on("error", () => to.destroy()).pipe(to);
  }).listen(0, "127.0.0.1");
  await once(tunnel, "listening");
  const stop = async () => {
    tunnel.close();
    server.kill();
    await once(server, "exit");
    rmSync(results, { recursive: true });
  };
  return { url: (name) => `http://127.0.0.1:${tunnel.address().port}/${name}`, token, stop };
}

/** Stands in for a reader's whole run: the reference, as if on a slower host. */
function saveAnotherRun(folder, gpu) {
  mkdirSync(folder);
  // The reference comes from several hosts, and a reader has one.
  const { machine } = JSON.parse(readFileSync(join(root, "assets/recordings/machine.json")));
  for (const name of ["traces", "recorder", "advice"]) cpSync(join(root, "assets/recordings", name), join(folder, name), { recursive: true });
  for (const file of readdirSync(join(root, "assets/recordings")).filter((name) => name.endsWith(".json"))) {
    const recording = JSON.parse(readFileSync(join(root, "assets/recordings", file)));
    for (const series of recording.series.filter(({ role }) => role === "pageable")) series.samples_ns = series.samples_ns.map((ns) => 2 * ns);
    writeFileSync(join(folder, file), JSON.stringify({ ...recording, date: "2030-01-01T00:00:00Z", machine: { ...machine, gpu } }));
  }
}

const browser = await launch();
after(async () => {
  await browser.close();
  rmSync(scratch, { recursive: true });
});

async function visit(t, faults, name, options = {}) {
  const { url, token, stop } = await serve(faults);
  const { page, errors } = await watchedPage(browser, options);
  t.after(() => page.close().then(stop));
  page.setDefaultTimeout(timeout);
  await open(page, url(`${name}?token=${token}`));
  assert.equal(page.url(), url(name));
  return { page, errors, url, token };
}

test("with no GPU, paging runs from its button, and its figure gains your machine in place", async (t) => {
  const { page, errors, url } = await visit(t, "devices=0", "memory.html");
  const [figure, status] = [page.locator("#figure-paging-touch svg.wide"), page.locator(".run-status")];
  assert.doesNotMatch(await figure.textContent(), /Your machine/);
  await page.evaluate(() => (window.notReloaded = true));
  await page.getByRole("button", { name: "Run", exact: true }).press("Enter");
  await status.filter({ hasText: "Finished." }).waitFor();
  assert.match(await page.locator("pre.live").innerText(), /paging: measured on[^]*Wrote /);
  await figure.filter({ hasText: "Your machine" }).waitFor();
  assert.match(await page.locator(".verdicts").innerText(), /Your machine: Touching the pages took/);
  assert.ok(await page.evaluate(() => window.notReloaded));
  await page.reload();
  await page.locator("pre.live", { hasText: "paging: measured on" }).waitFor();

  await page.goto(url("pinning.html"));
  await page.getByRole("button", { name: "Run", exact: true }).click();
  await status.filter({ hasText: "Nothing was measured: the NVIDIA driver found no GPU" }).waitFor();
  assert.match(await page.locator("pre.live").innerText(), /This is the book's recording, not your machine/);
  assert.ok(!existsSync(join(results, "pinned_vs_paged.json")));
  assert.deepEqual(errors, []);
});

test("the lab runs its program", async (t) => {
  const { page, errors, url } = await visit(t, "", "early-read.html");
  const lab = page.locator("stream-lab");
  await lab.getByLabel("Program", { exact: true }).fill("pinned <b> 1MB\ndevice d 1MB\ncopy <b> <- d on default\nread <b>");
  await lab.getByRole("button", { name: "Run on my GPU" }).click();
  await lab.locator(".run-result figure").waitFor();
  assert.match(await lab.locator(".run-result").innerText(), /The model[^]*Measured[^]*fails/);
  assert.match(await lab.locator("pre.live").innerText(), /read <b>/);
  assert.equal(await lab.locator("b").count(), 0);
  assert.match(await lab.getByLabel("Program", { exact: true }).inputValue(), /^pinned <b>/);
  await lab.getByLabel("Program", { exact: true }).fill("cpu 1ms");
  assert.equal(await lab.locator(".run-result, .run-status").allInnerTexts().then((all) => all.join("")), "");
  await page.goto(url("scorecard.html"));
  assert.match(await page.locator(".scorecard").innerText(), /Your machine: no results yet/);
  assert.deepEqual(errors, []);
});

test("a double click starts one run, which a second tab waits for and any page can stop", async (t) => {
  const { page, errors, url, token } = await visit(t, "init_seconds=3600", "lab.html");
  const { page: tab } = await watchedPage(browser, {});
  await open(tab, url("pinning.html"));
  await tab.getByRole("button", { name: "Run", exact: true }).click();
  await tab.locator(".run-status", { hasText: "It ends in a token" }).waitFor();
  await open(tab, url(`pinning.html?token=${token}`));
  await page.getByRole("button", { name: "Run", exact: true }).dblclick({ delay: 100 });
  await page.locator("pre.live", { hasText: "Running" }).waitFor();
  await tab.getByRole("button", { name: "Run", exact: true }).click();
  await tab.locator(".run-status", { hasText: "lab is still running" }).waitFor();
  await page.goto(url("glossary.html"));
  await page.getByRole("button", { name: "Stop" }).click();
  await page.locator(".run-status", { hasText: "Stopped." }).waitFor();
  await tab.locator(".run-status", { hasText: "The other run has ended" }).waitFor();
  await tab.close();
  assert.deepEqual(errors, []);
});

test("a reader's run stands beside the reference in every figure and verdict", async (t) => {
  const gpu = "<img src=x onerror=alert(1)>";
  saveAnotherRun(results, gpu);
  const { page, errors, url } = await visit(t, "", "introduction.html", { viewport: { width: 375, height: 800 } });
  assert.ok((await page.locator(".verdicts").first().textContent()).includes(gpu));

  for (const name of pages.filter((name) => name !== "print.html")) {
    await open(page, url(name));
    const alone = await page.$$eval('[id^="figure-"]:not(.still *) svg, .verdicts li', (all) => all.filter(({ textContent }) => !/Reference[^]*Your ?machine/.test(textContent)).length);
    errors.push(...[...(await page.evaluate(layoutProblems)), ...(alone ? [`${alone} stand alone`] : [])].map((problem) => `${name}: ${problem}`));
  }
  for (const name of ["scorecard.html", "recommendations.html", "wire-speed.html"]) {
    await open(page, url(name));
    errors.push(...(await accessibilityProblems(page)));
  }
  assert.deepEqual(errors, []);

  await page.goto(url("scorecard.html"));
  const verdicts = (column) => page.locator(`.scorecard td:nth-child(${column}) .verdict`).count();
  assert.ok((await verdicts(2)) > 100);
  assert.equal(await verdicts(3), await verdicts(2));
  await page.goto(url("recommendations.html"));
  const [yours, ours] = await page.locator(".advice").allInnerTexts();
  assert.match(yours, /^Your machine[^]*Below about[^]*from upload number[^]*on \d+ threads/);
  assert.notEqual(yours.split("\n").slice(1).join(), ours.split("\n").slice(1).join());
  assert.match(await page.locator("transfer-planner").innerText(), /built from your recordings/);

  writeFileSync(join(results, "copy_sizes.json"), "{");
  await page.locator(".notice", { hasText: "copy_sizes.json was skipped" }).waitFor();
  assert.match(await page.locator("transfer-planner").innerText(), /To use your own, run copy_sizes/);
});

test("a report of such a run stands alone, and its links lead into the book", async () => {
  const theirs = join(scratch, "theirs");
  saveAnotherRun(theirs, "Their GPU");
  execFileSync("cargo", ["run", "-q", "--bin", "inflight", "--", "report", "--from", theirs, "--out", scratch, "--book", fileUrl("index.html")], { cwd: root });
  for (const [width, colorScheme] of [[375, "dark"], [1280, "light"]]) {
    const { page, errors } = await watchedPage(browser, { viewport: { width, height: 800 }, colorScheme, bypassCSP: true });
    await page.goto(pathToFileURL(join(scratch, "report.html")).href);
    assert.deepEqual([...(await page.evaluate(layoutProblems)), ...(await accessibilityProblems(page)), ...errors], []);
    assert.ok((await page.locator("figure").count()) > 80);
    const { y, height } = await page.locator('[data-health="good"]').boundingBox();
    assert.ok(y + height < 800, "the verdict is on the first screen");
  }
  const advice = readFileSync(join(root, "crates/report/src/render/advice.rs"), "utf8");
  for (const [, name, place] of advice.matchAll(/"([\w-]+\.html)#?([\w-]*)"/g)) {
    assert.ok(readFileSync(new URL(fileUrl(name)), "utf8").includes(place && `id="${place}"`), `${name}#${place}`);
  }
});
