import assert from "node:assert/strict";
import { existsSync, readFileSync, readdirSync } from "node:fs";
import { dirname, join } from "node:path";
import { after, test } from "node:test";
import { fileURLToPath, pathToFileURL } from "node:url";
import { accessibilityProblems, book, fileUrl, launch, layoutProblems, open, pages, root, watchedPage } from "./support.js";

const browser = await launch();
after(() => browser.close());

/** `links` has the page and the address of each, and `ids` the ids on each page's address. */
function brokenLinks(links, ids) {
  assert.ok(links.length > pages.length);
  const broken = links.filter(([, to]) => {
    if (to.protocol !== "file:") return to.protocol !== "https:";
    const place = decodeURIComponent(to.hash.slice(1));
    return !existsSync(fileURLToPath(to)) || (place && !ids.get(to.href.split("#")[0])?.includes(place));
  });
  return broken.map(([from, to]) => `${from}: broken link to ${to}`);
}

for (const [width, colorScheme] of [[375, "dark"], [1280, "light"]]) {
  test(`every page is whole at ${width} px, and each link leads to a page and a place on it`, async () => {
    const { page, errors } = await watchedPage(browser, { viewport: { width, height: 800 }, colorScheme });
    const [ids, links] = [new Map(), []];
    for (const name of pages) {
      await open(page, fileUrl(name));
      errors.push(...(await page.evaluate(layoutProblems)).map((problem) => `${name}: ${problem}`));
      assert.doesNotMatch(await page.locator("main").innerText(), /\{\{#/, name);
      ids.set(fileUrl(name), await page.$$eval("[id]", (all) => all.map(({ id }) => id)));
      links.push(...(await page.$$eval("a[href]", (all) => all.map(({ href }) => href))).map((to) => [name, new URL(to)]));
    }
    assert.deepEqual([...errors, ...brokenLinks(links, ids)], []);
  });
}

test("the layout check sees overflow, clipping and overlap", async () => {
  const { page } = await watchedPage(browser, { viewport: { width: 375, height: 800 } });
  await page.setContent(`<div style="width: 900px">wide</div><figure><svg width="100" viewBox="0 0 100 40">
    <text x="90" y="20">edge</text><text x="0" y="20">one</text><text x="5" y="22">two</text></svg></figure>`);
  assert.deepEqual(await page.evaluate(layoutProblems), [
    "the page scrolls sideways",
    "a figure has no text alternative",
    "clipped: edge",
    "overlapping: one and two",
  ]);
});

test("no class of ours is one that mdBook styles for another purpose", async () => {
  const styled = (folder) => {
    const sheets = readdirSync(folder).filter((name) => name.endsWith(".css")).map((name) => readFileSync(join(folder, name), "utf8"));
    return sheets.join("").replace(/\/\*[^]*?\*\/|\{[^{}]*\}/g, "").match(/(?<=\.)[a-z][\w-]*/g);
  };
  const { page } = await watchedPage(browser, {});
  await open(page, fileUrl("print.html"));
  const used = await page.$$eval(":is(figure, .play, .predict, .verdicts, .scorecard, .advice) [class]:not(code)", (all) => all.flatMap(({ classList }) => [...classList]));
  const ours = new Set([...used, ...styled(join(root, "assets/web")), ...styled(join(root, "crates/report/src/render"))]);
  const shared = new Set(styled(join(book, "css")).filter((name) => ours.has(name)));
  const restyledOnPurpose = ["active", "ayu", "buttons", "chapter", "coal", "content", "js", "menu-title", "navy", "part-title", "sidebar", "table-wrapper"];
  assert.deepEqual([...shared].sort(), restyledOnPurpose);
});

test("every figure file is well-formed and legible on its own", async () => {
  const { page, errors } = await watchedPage(browser, {});
  const folder = join(root, "assets", "figures");
  for (const name of readdirSync(folder)) {
    await open(page, pathToFileURL(join(folder, name)).href);
    assert.equal(await page.evaluate(() => document.querySelector("parsererror")?.textContent), undefined);
    errors.push(...(await page.evaluate(layoutProblems)).map((problem) => `${name}: ${problem}`));
  }
  assert.deepEqual(errors, []);
});

test("what we add is accessible, and figure text has contrast, in every theme", async () => {
  const { page } = await watchedPage(browser, { reducedMotion: "reduce" });
  await open(page, fileUrl("pinning.html"));
  for (const theme of ["light", "rust", "coal", "navy", "ayu"]) {
    await page.evaluate((name) => localStorage.setItem("mdbook-theme", name), theme);
    for (const name of ["introduction", "copy-sizes", "early-read", "recommendations", "exercises", "differences"]) {
      await open(page, fileUrl(`${name}.html`));
      assert.ok(await page.locator(`html.${theme}`).count());
      assert.deepEqual(await accessibilityProblems(page), [], theme);
    }
  }
});

test("every link in the README and docs leads to a file and a heading in it", () => {
  const read = (file) => readFileSync(join(root, file), "utf8");
  const headings = (file) => [...read(file).matchAll(/^#+ (.*)/gm)].map(([, text]) => text.toLowerCase().replace(/[^\w -]/g, "").replaceAll(" ", "-"));
  const docs = readdirSync(join(root, "docs"), { recursive: true }).filter((name) => name.endsWith(".md"));
  const broken = ["README.md", "CHANGELOG.md", ...docs.map((name) => join("docs", name))].flatMap((file) =>
    [...read(file).matchAll(/\]\((?!https:)([^)#]*)#?([^)]*)\)/g)].flatMap(([link, path, place]) => {
      const to = path ? join(dirname(file), path) : file;
      return existsSync(join(root, to)) && (!place || headings(to).includes(place)) ? [] : [`${file}: ${link}`];
    }),
  );
  assert.deepEqual(broken, []);
});
