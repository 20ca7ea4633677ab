// <stream-lab>: an editor, and everything that is redrawn when its program changes.
/* exported StreamLab */
/* global Dom, LabCodeView, LabEditor, LabFindings, LabGoals, LabLanguage, LabLoops, LabModel, LabShelf, LabSwitches, LabTimeline, Recorded */

class StreamLab extends HTMLElement {
  static EDITED = "lab-edited";

  timings = LabModel.timings({});
  /** @type {InstanceType<typeof LabLanguage.Mistake> | undefined} */
  mistake;
  selectedLine = 0;

  editor = new LabEditor(
    () => this.update(),
    (line) => line !== this.selectedLine && this.select(this.timeline.stepOn(line)),
  );
  /** It holds the last program that could be read. */
  timeline = new LabTimeline((step) => this.select(step, true));
  code = new LabCodeView();
  shelf = new LabShelf(this.editor, this.dataset.name ?? "", this.querySelector("samp")?.textContent ?? "", () => this.forgetPicture());
  parts = {
    toggles: Dom.html("div", { class: "controls toggles" }),
    mistake: Dom.html("p", { class: "mistake", role: "alert" }),
    summary: Dom.html("p", { class: "summary", role: "status" }),
    choice: Dom.html("span"),
    said: Dom.html("p", { class: "said", role: "status" }),
    findings: Dom.html("ul", { class: "findings" }),
    goals: Dom.html("ul", { class: "goals" }),
    undo: Dom.button("Undo", () => this.editor.travel("past")),
    redo: Dom.button("Redo", () => this.editor.travel("future")),
    source: Dom.html("p", { class: "provenance" }),
  };
  walk = Dom.html("div", { class: "controls" }, Dom.button("Previous line", () => this.move(-1)), Dom.button("Next line", () => this.move(1)), this.parts.choice);

  connectedCallback() {
    const [{ html, button }, { editor, timeline, shelf }] = [Dom, this];
    const { toggles, mistake, summary, said, findings, goals, undo, redo, source } = this.parts;
    const files = [button("Save", () => shelf.saveFile()), button("Open", () => shelf.picker.click()), button("Export JSON", () => this.download())];
    const actions = [undo, redo, button("Reset", () => (editor.text = shelf.start)), button("Share", () => shelf.share()), ...files];
    const roles = Object.entries({ pageable: "pageable copy", pinned: "pinned or device copy", kernel: "kernel", waiting: "waiting", host: "other host work" });
    const key = html("p", { class: "key" }, ...roles.map(([role, name]) => html("span", { style: `--tone: var(--${role})` }, name)));
    this.append(shelf.origin, editor.element, mistake, toggles, summary, timeline.frame, key, timeline.controls, findings, goals, this.walk, said);
    this.append(html("div", { class: "controls actions" }, ...actions), shelf.picker, shelf.said, shelf.unkept, this.code.element, source);

    this.addEventListener("keydown", (event) => {
      const letter = (event.ctrlKey || event.metaKey) && !event.altKey ? event.key.toLowerCase() : "";
      if (letter !== "z" && letter !== "y") return;
      event.preventDefault();
      editor.travel(letter === "z" && !event.shiftKey ? "past" : "future");
    });
    Dom.withRecorded(this, (data) => this.useTimings(data));
    if (!this.hasAttribute("data-shared")) return;
    addEventListener("hashchange", () => this.followAddress());
    this.followAddress();
  }

  followAddress() {
    const { damage, isForLab } = this.shelf.followAddress();
    this.parts.mistake.textContent = damage || (this.mistake?.message ?? "");
    if (isForLab) this.scrollIntoView();
  }

  /** @param {RecordedData} data */
  useTimings(data) {
    const copies = !data.yours.lab && data.yours.copy_sizes ? "copy_sizes" : "lab";
    const recorded = `built from ${Recorded.source(data, [...new Set([copies, "lab"])])}`;
    this.timings = this.dataset.under ? LabGoals.TIMINGS : LabModel.timings(Recorded.numbers(data, "lab"), Recorded.numbers(data, copies));
    this.parts.source.textContent = `Times are a model, ${this.dataset.under ? "of the exercises' imaginary machine" : recorded}. Races do not depend on them.`;
    if (this.shelf.histories.size) this.editor.edited();
    else this.shelf.open(undefined);
  }

  /** For when another program takes this one's place, and may have a mistake. */
  forgetPicture() {
    const empty = LabLanguage.parse("");
    this.selectedLine = 0;
    this.timeline.show(empty, LabModel.predict(empty, this.timings), [], "An empty timeline.");
  }

  update() {
    const { parts, editor, shelf, timeline } = this;
    const focus = this.querySelector(":focus")?.getAttribute("data-focus");
    // First, so that no fault in what follows can cost the text.
    shelf.keep();
    let program;
    try {
      [program, this.mistake] = [LabLanguage.parse(editor.text), undefined];
    } catch (error) {
      if (!(error instanceof LabLanguage.Mistake)) throw error;
      this.mistake = error;
    }
    parts.mistake.textContent = this.mistake?.message ?? "";
    if (this.mistake?.isPython) parts.mistake.append(Dom.html("br"), Dom.html("a", { href: "check.html" }, "Check your own program"));
    for (const part of [shelf.said, parts.findings, parts.goals]) part.replaceChildren();
    // Not `disabled`, which would drop the keyboard's focus.
    [parts.undo.ariaDisabled, parts.redo.ariaDisabled] = [editor.history.past, editor.history.future].map(({ length }) => String(length === 0));
    for (const part of [parts.toggles, timeline.frame, timeline.controls, this.walk]) part.inert = !program;
    this.querySelector("samp")?.replaceChildren(editor.text);
    this.code.show(program);
    if (program) this.analyse(program);
    else this.withhold();
    this.dispatchEvent(new Event(StreamLab.EDITED, { bubbles: true }));
    const again = [...this.querySelectorAll("[data-focus]")].find((control) => control.getAttribute("data-focus") === focus);
    if (focus) /** @type {HTMLElement} */ (again ?? parts.findings.querySelector("button") ?? parts.undo).focus({ preventScroll: true });
  }

  /** The last picture stays, faded, as a guide. Nothing is said of a text that cannot be read. */
  withhold() {
    const { parts, timeline } = this;
    const isDrawn = timeline.program.steps.length > 0;
    parts.summary.textContent = `There is no verdict until the mistake is mended.${isDrawn ? " The faded picture is of an earlier text." : ""}`;
    if (!isDrawn) parts.toggles.replaceChildren();
    timeline.races = [];
    this.select(-1);
  }

  /** @param {Program} program */
  analyse(program) {
    const { parts, editor, timeline } = this;
    const [prediction, { races, findings }] = [LabModel.predict(program, this.timings), LabFindings.of(program)];
    const verdict = Dom.html("strong", { class: races ? "wrong" : "correct" }, `${LabFindings.verdict(races)}.`);
    parts.summary.replaceChildren(verdict, ` ${LabModel.summary(prediction)}`);
    parts.toggles.replaceChildren(...LabSwitches.toggles(program, (text) => (editor.text = text)));
    parts.findings.append(...findings.map((finding) => this.item(finding)));
    if (this.dataset.under) this.judge(this.checks(program, races, prediction));
    const pairs = findings.filter(({ kind }) => kind === "race").map(({ steps }) => steps);
    timeline.show(program, prediction, pairs, `The program's timeline. ${parts.summary.textContent} “Next line” describes each bar.`);
    this.select(timeline.stepOn(this.selectedLine));
  }

  /** @param {Finding} finding */
  item({ kind, message, fix }) {
    const item = Dom.html("li", { "data-kind": kind }, Dom.html("strong", {}, `${kind[0].toUpperCase()}${kind.slice(1)}. `), message);
    if (fix) item.append(Dom.button(fix.label, () => (this.editor.text = fix.apply()), { "data-focus": `fix ${kind}` }));
    return item;
  }

  /** @param {Program} program @param {number} races @param {Prediction} prediction */
  checks(program, races, prediction) {
    const [under, pinned, held] = ["under", "pinned", "held"].map((limit) => Number(this.dataset[limit] ?? Infinity));
    return LabGoals.check({ under, pinned, held }, LabLanguage.parse(this.shelf.own), program, races, prediction);
  }

  /** @param {{met: boolean, text: string}[]} checks */
  judge(checks) {
    const { parts, shelf, editor } = this;
    parts.goals.append(...checks.map(({ met, text }) => {
      return Dom.html("li", {}, Dom.html("span", { class: `verdict ${met ? "holds" : "fails"}` }, met ? "yes" : "not yet"), ` ${text}`);
    }));
    if (checks.every(({ met }) => met)) {
      parts.summary.append(" ", Dom.html("strong", { class: "correct solved" }, "Solved."));
      shelf.solution = editor.text;
      shelf.keep();
    } else if (shelf.solution !== undefined && shelf.solution !== editor.text) {
      parts.goals.append(Dom.html("li", { class: "controls" }, Dom.button("Bring back my solution", () => (editor.text = shelf.solution ?? ""), { "data-focus": "solution" })));
    }
  }

  /** @param {number} index */
  select(index, reveal = false) {
    const { parts, editor, mistake, timeline } = this;
    const { program, prediction, races } = timeline;
    const step = mistake ? undefined : program.steps[index];
    if (!mistake) this.selectedLine = step?.line ?? 0;
    timeline.select(step ? index : -1);
    this.code.light(step?.line ?? -1);
    editor.light(mistake ? [mistake.line] : races.flat().map((at) => program.steps[at].line), step?.line);
    if (step && reveal) editor.reveal(step.line);
    const hint = mistake ? "" : "Select a bar or a line to see what it waits for. The numbers on bars are lines.";
    parts.said.textContent = step ? `Line ${LabLoops.place(step)}, ${step.text}. ${LabModel.explain(program, prediction, index)}` : hint;
    /** @param {string} text @param {number} moved */
    const replace = (text, moved) => ([this.selectedLine, editor.text] = [moved, text]);
    parts.choice.replaceChildren(...(step && LabLanguage.isQueued(step) ? [LabSwitches.streamChoice(program, step.statement, replace)] : []));
  }

  /** In the order in which the host makes its calls. @param {number} by */
  move(by) {
    const { timeline } = this;
    const { steps } = timeline.program;
    const stops = [...steps.keys()].filter((index) => !LabLanguage.isImplied(steps[index]));
    if (by < 0) stops.reverse();
    const next = stops.find((index) => (index - timeline.selected) * by > 0) ?? stops[0] ?? -1;
    if (typeof timeline.zoom === "number" && steps[next]?.turns.length) timeline.showTurnOf(next);
    this.select(next, true);
  }

  /** The program as the `lab` example takes it, or nothing if it cannot be that. */
  exported() {
    try {
      if (!this.mistake) return LabLanguage.exported(this.timeline.program);
      this.shelf.said.textContent = "Mend the mistake above first.";
    } catch (error) {
      if (!(error instanceof RangeError)) throw error;
      this.shelf.said.textContent = `It cannot be exported: ${error.message}.`;
    }
    return undefined;
  }

  download() {
    const program = this.exported();
    if (!program) return;
    Dom.download("program.json", JSON.stringify(program));
    this.shelf.said.replaceChildren("To run it: ", Dom.html("code", {}, "cargo run --example lab -- --program program.json"));
  }
}
customElements.define("stream-lab", StreamLab);
