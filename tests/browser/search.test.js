/* global SearchTerms */
import assert from "node:assert/strict";
import { readFileSync } from "node:fs";
import { createServer } from "node:http";
import { join } from "node:path";
import { after, test } from "node:test";
import { NAMES, REPORTS, TROUBLES } from "./queries.js";
import { book, launch, watchedPage } from "./support.js";

const browser = await launch();
after(() => browser.close());

test("it works from a sub-path, and search finds what people type", async (t) => {
  const types = { css: "text/css", js: "text/javascript", html: "text/html" };
  const server = createServer(({ url }, response) => {
    try {
      const [, file] = /^\/some\/where\/([\w./-]+)/.exec(url);
      response.setHeader("content-type", types[file.split(".").at(-1)] ?? "application/octet-stream").end(readFileSync(join(book, file)));
    } catch {
      response.writeHead(404).end();
    }
  }).listen(0, "127.0.0.1");
  t.after(() => server.close().closeAllConnections());
  await new Promise((listening) => server.once("listening", listening));
  const { page, errors } = await watchedPage(browser, {});
  await page.goto(`http://127.0.0.1:${server.address().port}/some/where/lab.html`);
  await page.locator("stream-lab .frame svg").waitFor();

  await page.locator("#mdbook-search-toggle").click();
  for (const [words, place, report] of [...TROUBLES, ...NAMES, ...REPORTS]) {
    await page.locator("#mdbook-searchbar").fill(words);
    await page.locator("#mdbook-searchbar").press("End");
    await page.locator("#mdbook-searchresults-header", { hasText: words }).waitFor();
    const top = await page.$$eval("#mdbook-searchresults a", (all) => all.slice(0, 3).map(({ pathname, hash }) => pathname.split("/").at(-1) + hash));
    const [file, id] = top.find((hit) => hit.includes(place.includes("#") ? place : `#${place}`))?.split("#") ?? [];
    const section = file && readFileSync(join(book, file), "utf8").split("<h2 ").find((part) => part.startsWith(`id="${id}"`));
    if (!file || (report && !section.includes(`${report}"`))) errors.push(`${words}: ${top}`);
  }
  for (const [words, first, answer] of [["record_stream", "cross-stream.html#too-soon"], ["when to pin", "pinning.html#so-when"], ["DataLoader workers", "prefetch.html#in-pytorch"], ["fresh pinned buffer", "", /adds an allocation|as long as the pageable/]]) {
    await page.locator("#mdbook-searchbar").fill(words);
    await page.locator("#mdbook-searchbar").press("End");
    await page.locator("#mdbook-searchresults-header", { hasText: words }).waitFor();
    assert.ok((await page.locator("#mdbook-searchresults a").first().getAttribute("href")).replace(/\?[^#]*/, "").includes(first), words);
    assert.doesNotMatch(await page.locator("#mdbook-searchresults").innerText(), answer ?? /Predict\./);
  }
  errors.push(...(await page.evaluate(() => Object.keys(SearchTerms).filter((place) => !window.search.doc_urls.includes(place)))));
  assert.deepEqual(errors, []);
});
