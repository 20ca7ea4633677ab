// Predictions, evidence, the keyboard and paper.
import assert from "node:assert/strict";
import { after, test } from "node:test";
import { chaptersWith, fileUrl, launch, open, watchedPage } from "./support.js";

const browser = await launch();
after(() => browser.close());

async function opened(name, options = {}) {
  const { page } = await watchedPage(browser, options);
  await open(page, fileUrl(name));
  return page;
}

test("no prediction's answer is in sight before the choice, and both answers get the reason", async () => {
  const { page } = await watchedPage(browser, {});
  let count = 0;
  for (const name of chaptersWith('class="predict"')) {
    await page.goto(fileUrl(name));
    for (const question of await page.locator(".predict").all()) {
      const inSight = () => question.evaluate((element) => {
        const rest = [];
        for (let next = element.nextElementSibling; next && next.tagName !== "H2"; next = next.nextElementSibling) rest.push(next.matches(".run") ? next.querySelector("details, .printed") : next);
        return rest.filter((one) => one.checkVisibility()).length;
      });
      assert.equal(await inSight(), 0, name);
      await question.locator("summary").nth(count++ % 2).click();
      await question.locator(".withheld").waitFor({ state: "hidden" });
      assert.ok((await inSight()) > 0, name);
      const [first, second] = await question.locator("details").evaluateAll((all) => all.map((one) => one.querySelector("p").textContent.replace(/^(Right|Not so)\./, "")));
      assert.ok(first === second && first.length > 120 && !first.includes("interval"), `${name}: ${first}: ${second}`);
    }
  }
  assert.ok(count > 20);
});

test("nothing is hidden with JavaScript off, or from somebody who follows a link", async () => {
  const { page } = await watchedPage(browser, { javaScriptEnabled: false });
  await page.goto(fileUrl("pinning.html"));
  const figure = "#figure-pinned_vs_paged-upload";
  assert.ok(await page.locator(figure).isVisible());
  const reader = await opened("pinning.html");
  assert.ok(!(await reader.locator(figure).isVisible()));
  await reader.getByRole("link", { name: "See the figure" }).first().click();
  await reader.locator(figure).waitFor();
});

test("an address with a # shows only its own section's answer, and Back returns to the mark", async () => {
  const { page } = await watchedPage(browser, {});
  await page.goto(`${fileUrl("early-read.html")}#in-pytorch`);
  assert.ok(!(await page.locator("#figure-early_read-read").isVisible()));
  const mark = page.locator("a.claim:visible").first();
  await mark.scrollIntoViewIfNeeded();
  const [link, top] = [await mark.elementHandle(), Math.round((await mark.boundingBox()).y)];
  await mark.click();
  await page.locator("a[href$='#figure-early_read-read']").first().click();
  await page.locator("#figure-early_read-read").waitFor();
  await page.goBack();
  await page.goBack();
  await page.waitForFunction(([one, was]) => Math.abs(one.getBoundingClientRect().top - was) < 3, [link, top]);
});

test("on a phone the stepper's button, its sentence and the lit line are in sight together", async () => {
  const page = await opened("early-read.html", { viewport: { width: 375, height: 700 } });
  await page.locator(".predict summary").first().click();
  const stepper = page.locator("timeline-steps").first();
  await stepper.locator("summary").click();
  await stepper.getByRole("button", { name: "Next" }).click();
  const [button, said, lit, code] = await Promise.all([".controls", ".said", ".lit", ".stepped"].map((one) => stepper.locator(one).first().boundingBox()));
  assert.ok(said.y > button.y && lit.y + lit.height - button.y < 650, JSON.stringify([button, lit]));
  assert.ok(lit.x + lit.width <= code.x + code.width && lit.y >= code.y && lit.y + lit.height <= code.y + code.height);
  assert.equal(await page.locator("pre > .buttons").first().evaluate((one) => getComputedStyle(one).opacity), "1");
});

test("every mark leads to evidence in words, with the verdict that the mark showed", async () => {
  const page = await opened("print.html");
  const problems = await page.$$eval("a.claim", (all) => all.flatMap((mark) => {
    const row = document.getElementById(mark.hash.slice(1));
    const isBare = /\bratio \d/.test(row.querySelector("small").textContent);
    return isBare || row.querySelector(".verdict").classList[1] !== mark.classList[1] ? [mark.hash] : [];
  }));
  assert.deepEqual(problems, []);
  assert.deepEqual((await page.locator(".scorecard :is(summary, a)").allTextContents()).filter((title) => /^[a-z_]+ \d|_\d+x?\d*[KMG]i?B/.test(title)), []);
  assert.equal(await page.locator("a[href*='cuda-c-programming-guide']").count(), 0);
});

test("a keyboard can skip to the text, open the contents, and scroll a listing", async () => {
  const page = await opened("overlap.html", { viewport: { width: 375, height: 800 } });
  for (const key of ["Tab", "Enter"]) await page.keyboard.press(key);
  assert.equal(await page.evaluate(() => document.activeElement.tagName), "MAIN");
  const listing = page.locator("pre > code.language-rust").first();
  await listing.click();
  await page.keyboard.press("ArrowRight");
  await page.waitForFunction((code) => code.scrollLeft > 0, await listing.elementHandle());
  await page.getByRole("button", { name: "Toggle Table of Contents" }).press("Enter");
  assert.equal(await page.evaluate(() => document.activeElement.textContent.trim().endsWith("Streams and overlap")), true);
  await page.keyboard.press("ArrowRight");
  await page.waitForURL(/what-blocks/);
});

test("on paper a dark theme has dark ink, and answers are open, and raw output is left out", async () => {
  const page = await opened("overlap.html", { colorScheme: "dark" });
  await page.emulateMedia({ media: "print" });
  const ink = (selector, property) => page.locator(selector).first().evaluate((one, name) => getComputedStyle(one)[name], property);
  assert.deepEqual([await ink(".chart text", "fill"), await ink("main p", "color"), await ink(".hljs-keyword", "color")], ["rgb(27, 31, 35)", "rgb(27, 31, 35)", "rgb(84, 51, 168)"]);
  const isPrinted = (selector) => page.locator(selector).first().evaluate((one) => one.checkVisibility());
  assert.deepEqual([await isPrinted(".answer p"), await isPrinted(".chart"), await isPrinted(".run samp"), await isPrinted(".lesson details code")], [true, true, false, false]);
  assert.deepEqual([await isPrinted(".predict .correct"), await isPrinted(".predict .wrong")], [true, false]);
  await page.setViewportSize({ width: 680, height: 900 });
  await page.goto(fileUrl("phrases.html"));
  assert.deepEqual(await page.$$eval(".table-wrapper", (all) => all.filter((one) => one.scrollWidth > one.clientWidth + 1).length), 0);
});

test("a playground that is down gets a plain message", async () => {
  const page = await opened("memory.html");
  await page.locator(".predict summary").first().click();
  await page.route("https://play.rust-lang.org/evaluate.json", (route) => route.fulfill({ status: 502, body: "<html>", headers: { "access-control-allow-origin": "*" } }));
  await page.locator(".play-button").first().click();
  await page.getByText("The Rust playground did not answer").waitFor();
});

test("a prediction is a panel, in the colour of the text around it", async () => {
  const { page } = await watchedPage(browser, {});
  await page.goto(fileUrl("early-read.html"));
  const style = (selector) => page.locator(selector).first().evaluate((one) => {
    const { color, backgroundColor } = getComputedStyle(one);
    return { color, backgroundColor };
  });
  const [panel, around] = [await style(".predict"), await style("main")];
  assert.equal(panel.color, around.color);
  assert.notEqual(panel.backgroundColor, around.backgroundColor);
});

test("times of work that moved no bytes are given no rate", async () => {
  const { page } = await watchedPage(browser, {});
  await page.goto(fileUrl("check.html"));
  const figures = (await page.locator("figure").allTextContents()).join();
  assert.match(figures, /Under inflight check/);
  assert.doesNotMatch(figures, /GB\/s/);
});
