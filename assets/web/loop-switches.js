// <loop-switches>: one loop, whose code, timeline, time and verdict follow four switches.
/* global Dom, Units */

/**
 * A line is its text and its role. A span is its lane, its role, its line's number, its start and its end.
 * @typedef {{code: [string, string | null][], spans: [string, string, number, number, number][], ns: number,
 *   race: boolean, wrong: number, runs: number}} LoopState
 * @typedef {Record<string, {machine: string, states: Record<string, LoopState>}>} LoopLanguages
 */

(() => {
  const { html } = Dom;
  const SWITCHES = ["Pinned memory", "non_blocking", "Side stream", "Add the waits"];
  const LANES = { host: "CPU (host)", main: "GPU, main stream", side: "GPU, side stream" };
  const KEY = { host: "filling a batch", pageable: "pageable copy", pinned: "pinned copy", kernel: "kernel", waiting: "waiting" };

  /** What there is to see, and the page and title of the chapter that explains it.
   * @param {boolean[]} switches @param {LoopState} state */
  function lesson([pinned, nonBlocking, side, waits], { spans, ns }) {
    const filling = spans.reduce((sum, [, role, , start, end]) => sum + (role === "host" ? end - start : 0), 0);
    const streams = ["cross-stream.html", "Races between streams"];
    if (!waits && pinned && nonBlocking) return ["The host refills the batch while its upload is still queued.", "source-overwritten.html", "Writing too soon"];
    if (!waits && side) return ["Nothing makes the two streams take turns with the batch.", ...streams];
    if (pinned && filling > 0.6 * ns) return ["One core now sets the pace, by how fast it fills a batch.", "prefetch.html#when-overlap-gains-nothing", "Keeping the GPU fed"];
    if (side && pinned) return ["Each upload now hides behind the kernel before it.", ...streams];
    if (side) return ["Kernels can run beside uploads, but pageable uploads still hold the host.", "overlap.html", "Streams and overlap"];
    if (pinned && nonBlocking) return ["The host now waits only before a refill. Uploads and kernels still take turns.", "non-blocking.html", "Waiting once"];
    if (pinned) return ["The uploads are shorter, but they still take turns with the kernels.", "pinning.html", "Pinned or pageable?"];
    if (nonBlocking) return ["From pageable memory, a large upload holds the host all the same.", "what-blocks.html", "What blocks"];
    return ["The uploads are slow, and no kernel runs during one.", "pinning.html", "Pinned or pageable?"];
  }

  /** @param {LoopState} state */
  function evidence({ race, wrong, runs }) {
    if (!race) return "";
    return wrong ? `The results were wrong in ${wrong} of ${runs} runs. ` : `Our ${runs} runs were right, but only by luck. `;
  }

  class LoopSwitches extends HTMLElement {
    /** Kept from state to state, so that they slide. @type {Map<string, HTMLElement>} */
    bars = new Map();
    lanes = Object.fromEntries(Object.keys(LANES).map((lane) => [lane, html("div", { class: "lane" })]));

    connectedCallback() {
      /** @type {LoopLanguages} */
      const languages = JSON.parse(this.dataset.languages ?? "{}");
      const [outcome, code, source] = [html("div", { class: "outcome", role: "status" }), html("samp"), html("span")];
      const rows = Object.entries(LANES).flatMap(([lane, name]) => [html("span", {}, name), this.lanes[lane]]);
      const picture = html("div", { class: "lanes", role: "img" }, ...rows);
      const show = () => {
        const { machine, states } = languages[document.documentElement.dataset.language ?? "pytorch"];
        const on = boxes.map(({ input }) => input.checked);
        const state = states[on.map(Number).join("")];
        const [said, href, title] = lesson(on, state);
        const verdict = state.race ? "race" : "safe";
        this.draw(state, Math.max(...Object.values(states).map(({ ns }) => ns)));
        this.dataset.verdict = verdict;
        picture.setAttribute("aria-label", `A timeline of four steps, which take ${Units.time(state.ns)}. ${said}`);
        const words = html("p", {}, `${said} ${evidence(state)}`, html("a", { href }, title));
        outcome.replaceChildren(html("strong", {}, Units.time(state.ns)), html("span", { class: "word" }, verdict), words);
        code.replaceChildren(...state.code.map(([line, role]) => html("span", role ? { "data-role": role } : {}, line)));
        source.textContent = `Recorded on ${machine}.`;
      };
      const boxes = SWITCHES.map((label) => Dom.checkbox(label, false, show));
      for (const { input } of boxes) input.setAttribute("role", "switch");
      const key = Object.entries(KEY).map(([role, name]) => html("span", { "data-role": role }, name));
      this.replaceChildren(
        html("div", { class: "knobs" }, ...boxes.map(({ label }) => label)),
        picture,
        outcome,
        html("pre", { class: "loop", tabindex: 0 }, code),
        html("p", { class: "swatches" }, ...key, source),
      );
      new MutationObserver(show).observe(document.documentElement, { attributeFilter: ["data-language"] });
      show();
    }

    /** @param {LoopState} state @param {number} longest So that every state has one scale. */
    draw({ spans }, longest) {
      const [unused, counts] = [new Set(this.bars.keys()), new Map()];
      for (const [lane, role, number, start, end] of spans) {
        const call = `${lane} ${number}`;
        counts.set(call, (counts.get(call) ?? 0) + 1);
        const name = `${call} ${counts.get(call)}`;
        const bar = this.bars.get(name) ?? this.lanes[lane].appendChild(html("i"));
        this.bars.set(name, bar);
        unused.delete(name);
        bar.dataset.role = role;
        Object.assign(bar.style, { left: `${(100 * start) / longest}%`, width: `${(100 * (end - start)) / longest}%` });
      }
      for (const name of unused) {
        this.bars.get(name)?.remove();
        this.bars.delete(name);
      }
    }
  }
  customElements.define("loop-switches", LoopSwitches);
})();
