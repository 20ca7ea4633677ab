/* global LabLanguage, LabModel */
import assert from "node:assert/strict";
import { readFileSync } from "node:fs";
import { join } from "node:path";
import { after, test } from "node:test";
import { link } from "../../scripts/lab/load.js";
import { sources } from "../../scripts/lab/trials.js";
import { fileUrl, launch, layoutProblems, open, recording, root, watchedPage } from "./support.js";

const browser = await launch();
after(() => browser.close());

async function opened(address = "lab.html", options = {}) {
  const [name, fragment] = address.split("#");
  const { page, errors } = await watchedPage(browser, options);
  await open(page, fileUrl(name) + (fragment ? `#${fragment}` : ""));
  const lab = page.locator("stream-lab").first();
  const text = (part) => lab.locator(part).innerText();
  const milliseconds = async () => Number(/takes ([\d.]+)\sms/.exec(await text(".summary"))[1]);
  return { page, errors, lab, text, milliseconds, editor: lab.getByLabel("Program", { exact: true }) };
}

test("races are named, drawn, and fixed by keyboard", async () => {
  const { page, errors, lab, text, editor } = await opened();
  assert.match(await text(".summary"), /^3 races\./);
  assert.equal(await lab.locator("path.race").count(), 3);
  assert.deepEqual(await lab.locator(".light-wrong").evaluateAll((all) => all.map(({ dataset }) => dataset.line)), ["7", "8", "9", "10"]);
  await lab.locator(".findings button").first().press("Enter");
  await page.keyboard.press("Enter");
  assert.match(await text(".summary"), /^No race\./);
  assert.match(await editor.inputValue(), /wait d_ready on compute\nkernel[^]*sync result_ready\nread result/);

  await lab.getByLabel("result").press("Space");
  assert.ok(await lab.getByLabel("result").evaluate((box) => box === document.activeElement));
  await editor.fill((await editor.inputValue()).replace("sync result_ready", ""));
  assert.match(await text(".findings"), /is safe because line 11 is a pageable download/);
  assert.deepEqual(errors, []);
});

test("overlap takes a second stream and a free host, and a bar says what it waited for", async () => {
  const { lab, text, milliseconds, editor } = await opened("overlap.html");
  const serial = await milliseconds();
  // The picture as a whole takes the click.
  await lab.locator("text.on-pageable").last().click({ force: true });
  assert.equal(await lab.locator(".light-selected").getAttribute("data-line"), "5");
  await lab.getByLabel("goes on").selectOption("a new stream");
  assert.match(await editor.inputValue(), /stream side\ncopy batch <- source on side/);
  assert.equal(await milliseconds(), serial);
  await lab.getByLabel("source").check();
  assert.ok((await milliseconds()) < 1.1);

  const said = async (program, presses) => {
    await editor.fill(`pinned h 8MB\ndevice a 8MB\ndevice b 8MB\nstream s\nstream t\n${program}`);
    await editor.press("Control+Home");
    for (let press = 0; press < presses; press++) await lab.getByRole("button", { name: "Next line" }).press("Enter");
    return text(".said");
  };
  assert.match(await said("copy a <- h on s\ncopy b <- h on t", 2), /for the upload engine, which is busy with the copy on line 6/);
  assert.match(await said("copy a <- h on s\nrecord e on s\nwait e on t\nkernel k 1ms on t", 4), /for the copy on line 6, in “s”, through the event “e”/);
  assert.match(await said("kernel k 1ms on s\nsync all", 2), /It waits for the kernel on line 6/);
});

test("typing, a fix, a switch and a reset are one history, for the buttons and for Ctrl+Z", async () => {
  const { page, lab, editor } = await opened();
  const [undo, redo] = ["Undo", "Redo"].map((name) => lab.getByRole("button", { name }));
  const type = async () => (await editor.press("Control+End"), page.keyboard.type("# mine"));
  const press = (control) => () => control.click();
  const earlier = [];
  for (const act of [type, press(lab.locator(".findings button").first()), press(lab.getByLabel("result")), press(lab.getByRole("button", { name: "Reset" })), type]) {
    earlier.unshift(await editor.inputValue());
    await act();
  }
  const last = await editor.inputValue();
  for (const [index, text] of earlier.entries()) {
    await (index % 2 ? undo.press("Enter") : [editor, undo, redo][index / 2].press("Control+z"));
    assert.equal(await editor.inputValue(), text);
  }
  assert.ok(await undo.isDisabled());
  for (const index of earlier.keys()) await (index % 2 ? redo.click() : editor.press("Control+Shift+z"));
  assert.equal(await editor.inputValue(), last);
});

test("work outlasts a reload, a reset and another tab, and a link's is kept apart from one's own", async () => {
  const context = await browser.newContext();
  const [page, other] = [await context.newPage(), await context.newPage()];
  const [editor, theirs] = [page, other].map((one) => one.getByLabel("Program", { exact: true }).first());
  const holds = (text, where = page) => where.waitForFunction((wanted) => document.querySelector("stream-lab textarea").value === wanted, text);
  const press = (name) => page.getByRole("button", { name }).first().click();
  for (const one of [page, other]) await open(one, fileUrl("lab.html"));
  await editor.fill("cpu 1ms # mine, with a typo\ncpoy");
  await holds("cpu 1ms # mine, with a typo\ncpoy", other);
  await theirs.fill("cpu 2ms");
  await holds("cpu 2ms");
  await other.close();
  await press("Reset");
  await page.reload();
  await press("Undo");
  await holds("cpu 2ms");

  await page.goto(fileUrl("lab.html") + link.encode("cpu 3ms").replace("=", "%3D"));
  await holds("cpu 3ms");
  assert.ok(await editor.evaluate((box) => box.getBoundingClientRect().top >= document.querySelector(".menu-bar").offsetHeight));
  await editor.fill("cpu 4ms");
  await page.locator("a[href='#the-language']").last().click();
  await page.waitForFunction(() => location.hash === "#the-language" && history.state?.lab);
  for (const move of [() => page.reload(), () => page.goBack(), () => page.reload()]) {
    await move();
    await holds("cpu 4ms");
  }
  await press("Reset");
  await holds("cpu 3ms");
  await page.goBack();
  await holds("cpu 2ms");
  await context.close();
});

test("where the browser refuses storage, or has no room, the lab works and says so", async () => {
  for (const refusal of [`Object.defineProperty(window, "localStorage", { get() { throw new DOMException("", "SecurityError"); } })`,
    `{ const set = Storage.prototype.setItem; Storage.prototype.setItem = function (key, value) { if (value.length > 20) throw new DOMException("", "QuotaExceededError"); set.call(this, key, value); }; }`]) {
    const { page } = await watchedPage(browser, {});
    await page.addInitScript(refusal);
    await open(page, fileUrl("lab.html"));
    const lab = page.locator("stream-lab").first();
    await lab.getByLabel("Program", { exact: true }).fill("cpu 1ms");
    assert.match(await lab.innerText(), /No race[^]*will not let the page keep your work/);
  }
});

test("a saved program, or its JSON, opens again, and a file that is neither costs nothing", async () => {
  const { page, lab, editor, text } = await opened();
  const saved = async (name) => readFileSync(await (await Promise.all([page.waitForEvent("download"), lab.getByRole("button", { name, exact: true }).click()]))[0].path());
  const openFile = async (buffer, said) => {
    await lab.locator("input[type=file]").setInputFiles({ name: "mine.lab", mimeType: "text/plain", buffer });
    await lab.locator(".link").filter({ hasText: said }).waitFor();
  };
  const program = "pinned h 1MB x 2 # µ\nrepeat 3 as i\n  write h[i]\nend";
  await editor.fill(program);
  for (const bytes of [await saved("Save"), await saved("Export JSON"), Buffer.from(`\ufeff${program.replaceAll("\n", "\r\n")}`, "utf16le")]) {
    await editor.fill("");
    await openFile(bytes, "Opened mine.lab");
    assert.equal(await editor.inputValue(), program);
  }
  await openFile(Buffer.from('{"lab": 1, "ste'), "Cannot open mine.lab: it is not the lab's JSON");
  assert.deepEqual([await editor.inputValue(), /^No race/.test(await text(".summary"))], [program, true]);
});

test("a loop is enlarged to one turn by touch and by key, and no key turns the chapter", async () => {
  const { page, errors } = await opened("real-programs.html", { viewport: { width: 375, height: 800 }, hasTouch: true });
  const lab = page.locator("stream-lab[data-name=ring]");
  const [frame, status] = [lab.locator(".frame"), () => lab.locator(".zoom [role=status]").innerText()];
  const [whole, numbers] = [await frame.innerHTML(), () => frame.locator(".on-bar, .by-bar").allTextContents()];
  assert.ok((await numbers()).includes("9"), "the copies have their line");
  await lab.getByRole("button", { name: "One turn" }).tap();
  assert.match(await status(), /^Turn 4 /);
  await lab.getByRole("button", { name: "Later" }).press("Enter");
  await page.keyboard.press("ArrowRight");
  await frame.locator("text.on-kernel").first().tap({ force: true });
  assert.match(await lab.locator(".said").innerText(), /^Line 12 \(turn [345]\)/);
  await page.keyboard.press("ArrowLeft");
  assert.match(await status(), /^Turn 4 /);
  const { x, y } = await frame.boundingBox();
  const turn = await frame.innerHTML();
  await page.mouse.move(x + 250, y + 40);
  await page.mouse.down();
  await page.mouse.move(x + 150, y + 40, { steps: 3 });
  await page.mouse.up();
  assert.ok((await status()) === "" && ![turn, whole].includes(await frame.innerHTML()));
  for (const key of "++++") await page.keyboard.press(key);
  assert.deepEqual([...errors, ...(await page.evaluate(layoutProblems))], []);
  await page.keyboard.press("0");
  assert.equal((await frame.innerHTML()).replace(/<g class="marks">.*<\/g>/, ""), whole.replace(/<g class="marks">.*<\/g>/, ""));
  assert.match(page.url(), /real-programs\.html$/);
});

test("passing over the stream menu leaves nothing behind, and the code follows the program", async () => {
  const { lab, editor } = await opened("prefetch.html");
  const before = await editor.inputValue();
  for (let press = 0; press < 2; press++) await lab.getByRole("button", { name: "Next line" }).click();
  await lab.getByLabel("goes on").press("ArrowDown");
  assert.match(await editor.inputValue(), /stream side\nrepeat 8[^]*batch\[i\] on side/);
  await lab.getByText("The same program in").click();
  assert.equal(await lab.locator(".translated .lit").textContent(), "    with torch.cuda.stream(side): x.copy_(batch[i % 2], non_blocking=True)\n");
  for (const key of ["ArrowDown", "ArrowUp"]) await lab.getByLabel("goes on").press(key);
  assert.equal(await editor.inputValue(), before);
  await lab.getByRole("button", { name: "cudarc" }).click();
  assert.match(await lab.locator(".translated .lit").textContent(), /s\.memcpy_htod\(&batch\[i % 2\]/);
});

test("a mistake gets its line and no verdict, and the last good picture stays", async () => {
  const { lab, text, editor, errors } = await opened();
  const bars = () => lab.locator(".frame path[fill]").evaluateAll((all) => all.map(({ outerHTML }) => outerHTML));
  const picture = await bars();
  await editor.fill((await editor.inputValue()).replace("on upload", "on uplaod"));
  assert.equal(await text(".mistake"), "Line 7: No stream is named “uplaod”. Did you mean “upload”?");
  assert.deepEqual([await bars(), await lab.locator(".findings li, .race").count()], [picture, 0]);
  assert.match(await text(".summary"), /^There is no verdict/);
  assert.equal(await (await opened(`lab.html${link.encode("cpoy")}`)).lab.locator(".frame path[fill], .findings li").count(), 0);
  await editor.evaluate((input) => ((input.value = "cpu 1us\n".repeat(6000)), input.dispatchEvent(new Event("input"))));
  assert.match(await text(".mistake"), /limit is 5000 lines/);
  await editor.fill("import torch");
  assert.equal(await lab.locator(".mistake a").getAttribute("href"), "check.html");
  await editor.fill("");
  assert.match(await text(".summary"), /^No race/);
  assert.deepEqual(errors, []);
});

test("a shared link opens its program, whose names stay text", async () => {
  const name = "<img/src=x/onerror=alert(1)>WWWWWWWWWWWWWWWWWWWWWWWWWWWWWW";
  const program = `pinned ${name} 1MB\ndevice d 1MB\nstream ${name}\ncopy d <- ${name} on ${name}\nwrite ${name}`;
  const first = await opened("early-read.html");
  await first.editor.fill(program);
  await first.lab.getByRole("button", { name: "Share" }).click();
  const address = await first.lab.getByLabel("This link holds").inputValue();

  const { page, lab, text, editor, errors } = await opened(address.split("/").at(-1), { viewport: { width: 375, height: 800 } });
  assert.equal(await editor.inputValue(), program);
  await lab.getByRole("button", { name: "Next line" }).click();
  assert.ok((await text(".findings")).includes(`“${name}”`));
  assert.equal(await lab.locator("img").count(), 0);
  assert.deepEqual([...errors, ...(await page.evaluate(layoutProblems))], []);
  await page.getByText("This program came in a link").waitFor();
  await editor.fill(`${program}\ncpu 1ms`);
  await page.getByText("You have edited the program that came in this link").waitFor();

  assert.match(await (await opened(`lab.html${link.encode(program).slice(0, -20)}`)).text(".mistake"), /This link is damaged/);
});

test("the exported file is the parsed program", async () => {
  const { page, lab } = await opened();
  const [download] = await Promise.all([page.waitForEvent("download"), lab.getByRole("button", { name: "Export JSON" }).click()]);
  assert.deepEqual(JSON.parse(readFileSync(await download.path())).steps.map(({ op }) => op), ["copy", "kernel", "copy", "read"]);
});

test("each exercise starts unsolved, and its solution solves it with no warning", async () => {
  const { page } = await opened("exercises.html");
  const exercises = await page.locator(".exercise").all();
  assert.ok(exercises.length >= 8);
  for (const exercise of exercises) {
    const [editor, solution] = [exercise.getByLabel("Program", { exact: true }), await exercise.locator(".solution samp").textContent()];
    // Beyond the first few, the lab's own fixes are not enough.
    while (exercises.indexOf(exercise) > 2 && (await exercise.locator("[data-kind=race] button").count())) await exercise.locator("[data-kind=race] button").first().click();
    assert.equal(await exercise.locator(".solved").count(), 0, await editor.inputValue());
    await editor.fill(solution);
    assert.equal(await exercise.locator(".solved").count(), 1, await exercise.innerText());
    assert.equal(await exercise.locator(".findings li").count(), 0, solution);
  }
  const editor = exercises[0].getByLabel("Program", { exact: true });
  await editor.fill(`${await editor.inputValue()}cpoy`);
  await page.reload();
  assert.match(await page.locator("lab-progress").innerText(), /solved 12 of 12/);
  assert.equal(await page.locator(".solved").count(), 11);
  await page.getByRole("button", { name: "Clear my progress" }).click();
  await page.reload();
  assert.match(await page.locator("lab-progress").innerText(), /solved 0 of 12/);
});

test("the page's timings are those that the GPU judged", { skip: /^lab\b/m.test(readFileSync(join(root, "assets/recordings/pending.txt"), "utf8")) && "its recording is pending" }, async () => {
  const { lab } = await opened();
  const totals = await lab.evaluate((element, programs) => programs.map((text) => LabModel.predict(LabLanguage.parse(text), element.timings).total), sources().slice(1));
  const judged = recording("lab").values.filter(({ name }) => name.startsWith("trials/"));
  assert.equal(judged.length, totals.length);
  judged.forEach(({ value }, index) => assert.ok(Math.abs(totals[index] - value) <= 1, `${index}: ${totals[index]} against ${value}`));
});
