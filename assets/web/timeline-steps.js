// <timeline-steps>: walks through the timelines of the figure above it, beside their code.
/* global Dom, Units */

/**
 * A span is its lane, its call, its start and its end.
 * @typedef {[number, string, number, number]} RecordedSpan
 * @typedef {{label: string, lanes: string[], host: number, spans: RecordedSpan[]}} TimelineCase
 */

(() => {
  const { html, svg } = Dom;
  const { time } = Units;
  /** Above the first lane, for the calls' numbers. */
  const HEADROOM = 26;

  /** Each host call, with the work that it queued. @param {TimelineCase} timeline */
  function stepsOf({ spans, host }) {
    const queued = spans.filter(([lane]) => lane !== host);
    return spans
      .filter(([lane]) => lane === host)
      .map((call) => {
        const at = queued.findIndex((span) => span[1] === call[1]);
        return { call, work: at < 0 ? undefined : queued.splice(at, 1)[0] };
      });
  }

  /** The first and last line of each call, looking on from the call before and then from the top.
   * @param {string} listing @param {string[]} calls */
  function linesOf(listing, calls) {
    /** @param {string} code */
    const squashed = (code) => code.replace(/[\s,]/g, "");
    const lineAt = listing.split("\n").flatMap((line, number) => Array(squashed(line).length).fill(number));
    const code = squashed(listing);
    let from = 0;
    return calls.map(squashed).map((call) => {
      const at = code.includes(call, from) ? code.indexOf(call, from) : code.indexOf(call);
      if (at < 0) return [];
      from = at + call.length;
      return [lineAt[at], lineAt[from - 1]];
    });
  }

  /** A copy of the figure that shows only one of its timelines.
   * @param {SVGSVGElement} whole @param {number} index @param {TimelineCase} timeline */
  function cropped(whole, index, { lanes, spans }) {
    const [from, to, top, pitch, cutAt, cut] = JSON.parse(whole.dataset.places ?? "[]")[index];
    const view = `-2 ${top - HEADROOM} ${whole.viewBox.baseVal.width} ${HEADROOM + lanes.length * pitch}`;
    const marks = svg("g", { class: "marks" });
    const element = svg("svg", { class: whole.classList[0], viewBox: view, "aria-hidden": "true" });
    element.append(...whole.cloneNode(true).childNodes, marks);
    const length = spans.reduce((latest, span) => Math.max(latest, span[3]), 1);
    /** @param {number} ns */
    const drawn = (ns) => (ns > cutAt ? ns - cut : ns);
    /** @param {number} ns */
    const x = (ns) => from + ((to - from) * drawn(ns)) / drawn(length);
    /** @param {RecordedSpan} span */
    const outline = ([lane, , start, end]) => {
      return svg("rect", { x: x(start) - 2, y: top + lane * pitch - 1, width: x(end) - x(start) + 5, height: pitch - 2 });
    };
    return { element, light: (/** @type {RecordedSpan[]} */ lit) => marks.replaceChildren(...lit.map(outline)) };
  }

  /** @param {TimelineCase} timeline @param {RecordedSpan} call @param {RecordedSpan | undefined} work */
  function describe({ lanes }, [, text, start, end], work) {
    const said = `At ${time(start)} the host calls ${text}, which returns after ${time(end - start)}.`;
    if (!work) return said;
    const after = work[3] > end ? `, ${time(work[3] - end)} after the call has returned` : "";
    return `${said} Its work is in “${lanes[work[0]]}” from ${time(work[2])}, and ends at ${time(work[3])}${after}.`;
  }

  class TimelineSteps extends HTMLElement {
    connectedCallback() {
      /** @type {TimelineCase[]} */
      const cases = JSON.parse(this.dataset.cases ?? "[]");
      const choice = html("select", { "aria-label": "Timeline" }, ...cases.map(({ label }) => html("option", {}, label)));
      const body = html("div");
      const details = html("details", {}, html("summary", {}, "Step through it beside the code"), ...(cases.length > 1 ? [choice] : []), body);
      const show = () => body.replaceChildren(...this.view(cases[choice.selectedIndex], choice.selectedIndex));
      choice.addEventListener("change", show);
      details.addEventListener("toggle", show, { once: true });
      this.replaceChildren(details);
    }

    /** @param {TimelineCase} timeline @param {number} index */
    view(timeline, index) {
      const steps = stepsOf(timeline);
      /** @type {string[]} */
      const listings = JSON.parse(this.dataset.listings ?? "[]");
      // Of the listings, the one that makes the most calls with the fewest steps backwards.
      const [{ listing, lines }] = listings
        .map((listing) => ({ listing, lines: linesOf(listing, steps.map(({ call }) => call[1])) }))
        .map((one) => ({ ...one, fit: one.lines.filter(([first], at) => first >= (one.lines[at - 1]?.[0] ?? 0)).length }))
        .sort((a, b) => b.fit - a.fit);
      const rows = listing.trimEnd().split("\n").map((line) => html("span", {}, `${line}\n`));
      const pictures = [...(this.previousElementSibling?.querySelectorAll("svg") ?? [])].map((whole) => cropped(whole, index, timeline));
      const code = html("pre", { class: "console stepped", tabindex: 0 }, html("samp", {}, ...rows));
      const { controls, said } = Dom.stepper(steps.length, (at) => {
        const [{ call, work }, [first, last]] = [steps[at], lines[at]];
        for (const { light } of pictures) light(work ? [call, work] : [call]);
        rows.forEach((row, number) => row.classList.toggle("lit", number >= first && number <= last));
        if (rows[first]) code.scrollTop += rows[first].getBoundingClientRect().top - code.getBoundingClientRect().top - code.clientHeight / 3;
        return describe(timeline, call, work);
      });
      return [controls, said, html("div", { class: "chart" }, ...pictures.map(({ element }) => element)), code];
    }
  }
  customElements.define("timeline-steps", TimelineSteps);
})();
