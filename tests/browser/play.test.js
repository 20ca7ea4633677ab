// The steppers, the planner and the snippets, on the static site.
import assert from "node:assert/strict";
import { readFileSync, readdirSync } from "node:fs";
import { join } from "node:path";
import { after, test } from "node:test";
import { gzipSync } from "node:zlib";
import { book, chaptersWith, fileUrl, launch, open, recording, root, watchedPage } from "./support.js";

const browser = await launch();
after(() => browser.close());

async function opened(name, options = {}) {
  const watched = await watchedPage(browser, options);
  await open(watched.page, fileUrl(name));
  return watched;
}

test("every step of every timeline lights the line that makes its call", async () => {
  const { page, errors } = await watchedPage(browser, {});
  let steps = 0;
  for (const name of chaptersWith("<timeline-steps")) {
    await page.goto(fileUrl(name));
    const seen = await page.$$eval("timeline-steps", (all) =>
      all.flatMap((element) => {
        element.querySelector("details").open = true;
        return JSON.parse(element.dataset.cases).flatMap((timeline, index) => {
          element.querySelector("details > div").replaceChildren(...element.view(timeline, index));
          return timeline.spans.filter(([lane]) => lane === timeline.host).map(([, call]) => {
            const lit = [...element.querySelectorAll(".lit")].map((row) => row.textContent).join("");
            const marks = element.querySelectorAll(".wide .marks rect").length;
            element.querySelectorAll("button")[1].click();
            return { call, lit, marks };
          });
        });
      }),
    );
    const squashed = (code) => code.replace(/[\s,]/g, "");
    errors.push(...seen.filter(({ call, lit, marks }) => !marks || !squashed(lit).includes(squashed(call))).map(({ call }) => `${name}: ${call}`));
    steps += seen.length;
  }
  assert.deepEqual(errors, []);
  assert.ok(steps > 400, `${steps}`);
});

test("a timeline can be stepped by keyboard, and its outline lies on the bar", async () => {
  const { page } = await opened("overlap.html");
  await page.locator(".predict summary").first().click();
  const steps = page.locator("timeline-steps").first();
  await steps.locator("summary").press("Enter");
  await steps.getByLabel("Step").waitFor();
  await steps.getByLabel("Timeline").press("End");
  for (let step = 0; step < 4; step++) await steps.getByLabel("Step").press("ArrowRight");
  assert.match(await steps.locator(".lit").innerText(), /copied\.synchronize/);
  const [outline, bar] = await Promise.all([".marks rect", 'rect[fill="var(--waiting)"]'].map(async (selector) => {
    const boxes = await steps.locator(`.wide ${selector}`).evaluateAll((all) => all.map((rect) => rect.getBoundingClientRect().toJSON()));
    return boxes.filter(({ width }) => width > 50).at(-1);
  }));
  assert.ok(["left", "right", "top", "bottom"].every((side) => Math.abs(outline[side] - bar[side]) < 8), JSON.stringify([outline, bar]));
});

test("the two routes end at their recorded times", async () => {
  const { page } = await opened("copy-sizes.html");
  const said = [];
  for (let step = 0; step < 9; step++) {
    said.push(await page.locator("copy-steps .said").innerText());
    await page.locator("copy-steps").getByRole("button", { name: "Next" }).press("Enter");
  }
  for (const memory of ["pinned", "pageable"]) {
    const [, microseconds] = /At ([\d.]+)\sµs/.exec(said.find((text) => text.includes(`${memory} upload is over`)));
    assert.ok(Math.abs((microseconds * 1e3) / recording("copy_sizes").median(`upload/${memory}/4194304`) - 1) < 0.01);
  }
});

test("the planner ranks as the recordings do, states its error, and refuses nonsense", async () => {
  const { page } = await opened("recommendations.html");
  const planner = page.locator("transfer-planner");
  const describe = async (count, size, unit, compute) => {
    await planner.getByLabel("Buffers").fill(count);
    await planner.getByLabel("Size of each", { exact: true }).fill(size);
    await planner.getByLabel("Size of each: unit").selectOption({ label: unit });
    await planner.getByLabel("Compute on each", { exact: true }).fill(compute);
  };
  const best = async (...job) => {
    await describe(...job);
    return planner.locator("li a").first().innerText();
  };
  assert.match(await best("1000", "4", "KB", "0"), /^Pack/);
  assert.match(await best("100", "4", "MB", "100"), /^Already pinned, copies on their own stream/);
  const stated = [...(await planner.innerText()).matchAll(/On (\d+) ([a-z ]+), its median error is ([\d.]+)%/g)];
  const wire = recording("wire_speed");
  const isOneHost = wire.machine.gpu_id === recording("copy_sizes").machine.gpu_id;
  assert.deepEqual(
    stated.map(([, checks, uploads]) => `${checks} ${uploads}`),
    isOneHost ? ["19 other recorded uploads"] : ["7 other recorded uploads", "12 uploads from another host"],
  );
  assert.ok(stated[0][3] < 15, stated[0][0]);
  // A ratio within one run leaves that host's speed out.
  const width = (label) => planner.locator("li", { hasText: label }).locator(".bar").evaluate((bar) => parseFloat(bar.style.getPropertyValue("--full")));
  for (const [count, size, unit] of [["1", "4", "MB"], ["1000", "4", "KB"], ["100", "4", "MB"], ["1000", "4", "MB"]]) {
    await describe(count, size, unit, "0");
    const workload = `upload_${count}x${size}${unit}`;
    const predicted = (await width("Pageable, wait once")) / (await width("Pack with the Stager"));
    const gain = wire.median(`${workload}/cudarc`) / wire.median(`${workload}/inflight`);
    assert.ok(Math.abs(predicted / gain - 1) < 0.15, `${workload}: ${predicted} against ${gain}`);
  }
  await describe("1000", "4", "KB", "100");
  assert.match(await planner.getByRole("status").innerText(), /these tie for best/);
  await describe("1", "4", "MB", "100");
  const times = async (label) => new Set(await planner.locator("li", { hasText: label }).locator("strong").allInnerTexts()).size;
  assert.deepEqual([await times("Pageable, wait"), await times("Already pinned")], [1, 1]);
  await describe("-3", "4", "MB", "0");
  assert.match(await planner.getByRole("status").innerText(), /must be a whole number/);
  assert.equal(await planner.locator("li").count(), 0);
});

test("a snippet can be edited and sent to the playground, and nothing else has a play button", async () => {
  const { page, errors } = await opened("memory.html");
  assert.equal(await page.locator(".play-button").count(), 1);
  await page.getByRole("button", { name: "Show it without guessing" }).click();
  // It appears once the playground has answered.
  await page.locator(".play-button").waitFor();
  await page.evaluate(() => window.editors[0].setValue("fn main() { /* edited */ }"));
  await page.getByLabel("Rust code").focus();
  await page.keyboard.press("Shift+Tab");
  assert.equal(await page.locator(".playground button:focus").count(), 1);
  await page.locator(".play-button").press("Enter");
  await page.locator(".result", { hasText: "/* edited */" }).waitFor();
  assert.deepEqual(errors, []);

  await page.goto(fileUrl("print.html"));
  assert.equal(await page.locator(".play-button").count(), readdirSync(join(root, "src/book/snippets")).length);
  assert.equal(await page.getByRole("button", { name: /^Run( on|$)/ }).count(), 0);

  const offline = await browser.newPage();
  await offline.route(/^https:/, (route) => route.abort());
  await offline.goto(`${fileUrl("memory.html")}#watching-pages-appear`);
  await offline.getByRole("button", { name: "Show it without guessing" }).click();
  await offline.locator(".playground").hover();
  assert.ok(await offline.locator(".play-button").isHidden());
});

test("every listing's buttons take the focus with no mouse near, and then show", async () => {
  const { page } = await opened("memory.html");
  await page.$$eval("details", (all) => all.forEach((folded) => (folded.open = true)));
  const refusing = await page.$$eval("pre > .buttons .clip-button", (all) => all.map((button) => (button.focus(), button !== document.activeElement)));
  assert.deepEqual([...new Set(refusing)], [false]);
  await page.waitForFunction(() => getComputedStyle(document.activeElement.parentElement).opacity === "1");
});

test("every chapter with an example asks for a prediction before it", () => {
  const chapters = readdirSync(join(root, "src/book")).filter((name) => name.endsWith(".md"));
  const texts = chapters.map((name) => readFileSync(join(root, "src/book", name), "utf8")).filter((text) => text.includes("{{#run ") && !text.includes("loop-switches"));
  assert.ok(texts.length > 20);
  for (const text of texts) assert.match(text, /\{\{#predict (\w+) [^]*\{\{#run \1\}\}/, text.split("\n")[0]);
});

test("it is complete with JavaScript off, and in print", async () => {
  const { page } = await opened("print.html", { javaScriptEnabled: false });
  assert.equal(await page.locator("main :is(button, input, select):visible").count(), 0);
  assert.equal(await page.locator(".play .fallback:visible").count(), await page.locator(".play").count());
  assert.equal(await page.locator("figure.chart svg:visible").count(), await page.locator("figure.chart:not(.still .rust-only *)").count());
  await page.locator(".predict summary").first().click();
  assert.match(await page.locator(".predict details[open]").innerText(), /Right\.|Not so\./);

  const printed = (await opened("exercises.html")).page;
  await printed.emulateMedia({ media: "print" });
  const labs = await printed.locator("stream-lab").count();
  for (const part of ["stream-lab > pre", ".frame svg"]) assert.equal(await printed.locator(`${part}:visible`).count(), labs);
  assert.equal(await printed.locator("main :is(button, textarea):visible").count(), 0);
  assert.ok(await printed.locator(".solution pre").first().evaluate((pre) => pre.checkVisibility()));
});

test("our own JavaScript is 60 KB or less, gzipped", () => {
  const bytes = gzipSync(readFileSync(join(book, "scripts/inflight.js"))).length;
  assert.ok(bytes > 0 && bytes <= 60_000, `${bytes}`);
});
