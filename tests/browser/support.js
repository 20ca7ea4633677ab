import { existsSync, readFileSync, readdirSync } from "node:fs";
import { delimiter, join } from "node:path";
import { fileURLToPath, pathToFileURL } from "node:url";
import axe from "axe-core";
import { chromium } from "playwright-core";

export const root = fileURLToPath(new URL("../../", import.meta.url));
export const book = join(root, "target", "book");

/** Every page that a reader can reach. Run `cargo xtask book` first. */
export const pages = readdirSync(book).filter(
  (file) => file.endsWith(".html") && !["toc.html", "404.html"].includes(file),
);

/** The chapters whose HTML has that text in it. */
export const chaptersWith = (text) =>
  pages.filter((name) => !["print.html", "index.html"].includes(name) && readFileSync(join(book, name), "utf8").includes(text));

export const fileUrl = (name) => pathToFileURL(join(book, name)).href;

/** A reference recording, with a way to get a series' median. */
export function recording(name) {
  const json = JSON.parse(readFileSync(join(root, "assets", "recordings", `${name}.json`)));
  const median = (series) => {
    const samples = json.series.find(({ name }) => name === series).samples_ns.toSorted((a, b) => a - b);
    return (samples[(samples.length - 1) >> 1] + samples[samples.length >> 1]) / 2;
  };
  return { ...json, median };
}

/** The browser named by $CHROMIUM, or one on PATH. The headless shell takes half the CPU time of the rest. */
export function launch() {
  const onPath = ["chromium-headless-shell", "chromium", "chromium-browser", "google-chrome"]
    .flatMap((name) => process.env.PATH.split(delimiter).map((folder) => join(folder, name)))
    .find(existsSync);
  const executablePath = process.env.CHROMIUM ?? onPath;
  if (!executablePath) throw new Error("No Chromium found: install one, or set CHROMIUM.");
  return chromium.launch({ executablePath, args: ["--disable-background-networking", "--disable-gpu"] });
}

/** Waits for the fonts too: they move everything on the page when they arrive. */
export async function open(page, url) {
  await page.goto(url);
  await page.evaluate(() => document.fonts.ready);
}

/** Collects console errors, and refuses every request that would leave this machine. The Rust
 * playground is a stub that sends back the code that it is given. */
export async function watchedPage(browser, { language = "rust", ...options } = {}) {
  const page = await browser.newPage(options);
  // As a served book names it, for a reader who has not chosen. With `null`, the page keeps its own.
  if (language) await page.addInitScript((content) => {
    const meta = Object.assign(document.createElement("meta"), { name: "inflight-language", content });
    new MutationObserver((_, observer) => document.head && (document.head.append(meta), observer.disconnect())).observe(document, { childList: true, subtree: true });
  }, language);
  const errors = [];
  page.on("pageerror", (error) => errors.push(error.message));
  page.on("console", (message) => message.type() === "error" && errors.push(message.text()));
  await page.route(/^https?:\/\/(?!127\.0\.0\.1[:/])/, (route) => {
    errors.push(`needs the network: ${route.request().url()}`);
    return route.abort();
  });
  await page.route("https://play.rust-lang.org/**", (route) => {
    const json = { crates: [], result: route.request().postDataJSON()?.code };
    return route.fulfill({ json, headers: { "access-control-allow-origin": "*" } });
  });
  return { page, errors };
}

/** What axe finds serious in what we add to a page, with everything unfolded. */
export async function accessibilityProblems(page) {
  await page.evaluate(axe.source);
  return page.evaluate(async () => {
    for (const details of document.querySelectorAll("main details")) details.open = true;
    await new Promise((toggled) => setTimeout(toggled, 50));
    // axe cannot judge SVG text, so set its colours on text that it can.
    for (const figure of document.querySelectorAll("figure, .frame")) {
      const colours = new Set([...figure.querySelectorAll("text:not(.on-bar)")].map((text) => getComputedStyle(text).fill));
      for (const colour of colours) {
        figure.appendChild(Object.assign(document.createElement("span"), { textContent: "text " })).style.color = colour;
      }
    }
    const include = ["loop-switches", "figure", ".predict", ".verdicts", ".run", ".claim", ".file", ".play", "timeline-steps", ".scorecard", ".advice", ".exercise", ".notice", ".lesson", ".answer", ".printed"];
    const { violations } = await window.axe.run({ include, exclude: ["code", ".verdicts a"] });
    const serious = violations.filter(({ impact }) => ["serious", "critical"].includes(impact));
    return serious.map(({ id, nodes }) => `${location.pathname.split("/").at(-1)}: ${id}: ${nodes[0].html.slice(0, 200)} ${nodes[0].any[0]?.message}`);
  });
}

/** Runs in the page. Returns what is wrong with its layout. */
export function layoutProblems() {
  const problems = [];
  for (const details of document.querySelectorAll("main details")) details.open = true;
  for (const box of [document.documentElement, document.querySelector(".content")]) {
    if (box && box.scrollWidth > box.clientWidth) problems.push("the page scrolls sideways");
  }
  for (const svg of document.querySelectorAll("figure svg, .frame svg, :root:is(svg)")) {
    const frame = svg.getBoundingClientRect();
    if (frame.width === 0) continue;
    if (!svg.getAttribute("aria-label") && !svg.querySelector("desc")) problems.push("a figure has no text alternative");
    const scale = frame.width / svg.viewBox.baseVal.width;
    const labels = [...svg.querySelectorAll("text")].map((text) => ({
      words: text.textContent.trim(),
      box: text.getBoundingClientRect(),
      size: parseFloat(getComputedStyle(text).fontSize) * scale,
    }));
    labels.forEach(({ words, box, size }, index) => {
      const inside = Math.min(box.left - frame.left, frame.right - box.right, box.top - frame.top, frame.bottom - box.bottom);
      if (inside < -1) problems.push(`clipped: ${words}`);
      if (size < 11) problems.push(`too small: ${words}`);
      for (const other of labels.slice(0, index)) {
        const across = Math.min(box.right, other.box.right) - Math.max(box.left, other.box.left);
        const down = Math.min(box.bottom, other.box.bottom) - Math.max(box.top, other.box.top);
        if (across > 1 && down > 2) problems.push(`overlapping: ${other.words} and ${words}`);
      }
    });
  }
  return problems;
}
