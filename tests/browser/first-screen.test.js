import assert from "node:assert/strict";
import { after, test } from "node:test";
import { fileUrl, launch, open, recording, watchedPage } from "./support.js";

const browser = await launch();
after(() => browser.close());

test("by keyboard and on a phone, each state shows its own recording, its code and its verdict", async () => {
  for (const [language, name, upload] of [["pytorch", "lessons", "batch.to("], ["rust", "three_switches", "memcpy_htod("]]) {
    const { page, errors } = await watchedPage(browser, { language, viewport: { width: 375, height: 667 } });
    await open(page, fileUrl("introduction.html"));
    const [switches, races] = [await page.locator("loop-switches input").all(), []];
    for (const timeline of recording(name).timelines.filter((one) => one.name.startsWith("loop/"))) {
      const state = timeline.name.slice(-4);
      for (const [index, one] of switches.entries()) if ((await one.isChecked()) !== (state[index] === "1")) await one.press("Space");
      const [time, verdict, code] = await Promise.all([".outcome strong", ".outcome .word", "pre.loop"].map((one) => page.locator(one).innerText()));
      assert.ok(Math.abs(parseFloat(time) - Math.max(...timeline.spans.map((span) => span.end_ns)) / 1e6) < 0.06, `${state}: ${time}`);
      assert.equal(await page.locator(".lane i").count(), timeline.spans.length);
      assert.ok(code.split(upload).length === 2 && !/\bif\b/.test(code) && code.includes("side") === (state[2] === "1"), code);
      if (verdict === "race") races.push(state);
    }
    assert.deepEqual(races, ["0010", "0110", "1010", "1100", "1110"]);
    const { y, height } = await page.locator(".outcome .word").boundingBox();
    assert.ok(y + height < 667 && !(await page.locator(".still").isVisible()));
    assert.deepEqual(errors, []);
  }
});

test("on paper, and with JavaScript off, it is one figure", async () => {
  for (const javaScriptEnabled of [true, false]) {
    const { page } = await watchedPage(browser, { javaScriptEnabled });
    await page.goto(fileUrl("introduction.html"));
    if (javaScriptEnabled) await page.emulateMedia({ media: "print" });
    assert.equal(await page.locator(".still figure:visible").count(), 1);
    assert.ok(!(await page.locator("loop-switches").isVisible()));
  }
});
