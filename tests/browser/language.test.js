// The switch between Rust and PyTorch, and the notebook.
import assert from "node:assert/strict";
import { readFileSync } from "node:fs";
import { join } from "node:path";
import { after, test } from "node:test";
import { book, chaptersWith, fileUrl, launch, layoutProblems, open, watchedPage } from "./support.js";

const browser = await launch();
after(() => browser.close());

/** For Rust and then PyTorch: whether its listing, its download and its command are in sight. */
const inSight = (page) => page.evaluate(() => {
  for (const question of document.querySelectorAll(".unanswered")) question.classList.remove("unanswered");
  document.querySelector(".setup")?.setAttribute("open", "");
  const has = (selector, text = "") => [...document.querySelectorAll(selector)].some((one) => one.checkVisibility() && one.textContent.startsWith(text));
  return [
    [has(".rust-only > pre code"), has(".lesson.rust-only a[download]"), has(".run.rust-only code", "cargo run")],
    [has(".pytorch-only code.language-python"), has(".lesson.pytorch-only a[download]"), has(".pytorch-only code.language-console", "python ")],
  ];
});
const [ALL, NONE] = [Array(3).fill(true), Array(3).fill(false)];

test("one choice picks the listing, the download and the command, in every chapter that has both", async () => {
  const { page, errors } = await watchedPage(browser, { viewport: { width: 375, height: 800 } });
  const chapters = chaptersWith('class="lesson pytorch-only"');
  assert.equal(chapters.length, 19);
  for (const [language, expected] of [["PyTorch", [NONE, ALL]], ["Rust", [ALL, NONE]]]) {
    await page.goto(fileUrl("introduction.html"));
    await page.getByRole("radio", { name: language }).check();
    for (const name of chapters) {
      await open(page, fileUrl(name));
      assert.deepEqual(await inSight(page), expected, name);
      assert.ok(await page.getByRole("radio", { name: language }).isChecked());
      if (language === "PyTorch") errors.push(...(await page.evaluate(layoutProblems)));
    }
  }
  assert.deepEqual(errors, []);
});

test("paper follows the switch, and both show with JavaScript off", async () => {
  const { page } = await watchedPage(browser, {});
  await open(page, fileUrl("early-read.html"));
  await page.emulateMedia({ media: "print" });
  assert.deepEqual(await inSight(page), [ALL, NONE]);
  assert.equal(await page.locator(".run pre.console:visible").count(), 0);
  const plain = (await watchedPage(browser, { javaScriptEnabled: false })).page;
  await plain.goto(fileUrl("early-read.html"));
  for (const one of [".lesson.rust-only", ".lesson.pytorch-only"]) assert.ok(await plain.locator(one).isVisible());
});

test("the notebook holds the files that the chapters offer, and runs each after saving it", () => {
  const { cells } = JSON.parse(readFileSync(join(book, "lessons/in-flight.ipynb"), "utf8"));
  const code = cells.filter((cell) => cell.cell_type === "code").map((cell) => cell.source.join(""));
  const compared = [...code.entries()].filter(([, text]) => text.startsWith("compare("));
  assert.ok(compared.length > 5);
  for (const [index, text] of compared) {
    const [file, , recorded] = JSON.parse(`[${text.slice("compare(".length, -",\n)".length)}]`);
    assert.equal(code[index - 1], `%%writefile ${file}\n${readFileSync(join(book, "lessons", file), "utf8").trim()}`);
    assert.match(recorded, /\d (us|ms|of \d)/);
  }
});

test("the hour shows a PyTorch reader only the lessons' own code and figures, up to each stop", async () => {
  const { page } = await watchedPage(browser, { language: null });
  for (const name of ["pinning", "non-blocking", "early-read", "source-overwritten", "cross-stream"]) {
    await open(page, fileUrl(`${name}.html`));
    const shown = await page.evaluate(() => {
      for (const question of document.querySelectorAll(".unanswered")) question.classList.remove("unanswered");
      const all = [...document.querySelectorAll("figure.chart, code.language-rust, #take-it-home")].filter((one) => one.checkVisibility()).map(({ id }) => id);
      return all.slice(0, all.indexOf("take-it-home"));
    });
    assert.ok(shown.length > 0 && shown.every((id) => id.startsWith("figure-lessons-")), `${name}: ${shown}`);
  }
});

test("a chapter points to the notebook only if its lesson is in it", () => {
  const notebook = readFileSync(join(book, "lessons/in-flight.ipynb"), "utf8");
  for (const name of chaptersWith('class="lesson pytorch-only"')) {
    const [, box] = /class="lesson pytorch-only">(.*?)<\/div>/s.exec(readFileSync(join(book, name), "utf8"));
    assert.equal(box.includes("the notebook"), notebook.includes(`"    \\"${/python (\w+\.py)/.exec(box)[1]}`), name);
    assert.match(box, /pip install torch/);
  }
});
