// <transfer-planner>: ranks the strategies for a job that the reader describes.
/* global Dom, PlannerModel, Recorded, Units */

(() => {
  const { html } = Dom;
  /** The model cannot tell apart times that are nearer than this. */
  const TIE = 1.05;

  /** A number, perhaps with a choice of units.
   * @param {string} label @param {Attributes} attributes @param {[string, number][]} units The first is chosen. */
  function field(label, attributes, units = []) {
    const input = html("input", { type: "number", step: "any", min: 0, required: "", ...attributes });
    const unit = html("select", { "aria-label": `${label}: unit` }, ...units.map(([name, value]) => html("option", { value }, name)));
    const element = html("span", { class: "field" }, html("label", {}, `${label} `, input), ...(units.length ? [unit] : []));
    return { element, read: () => (input.validity.valid ? input.valueAsNumber * Number(unit.value || 1) : NaN) };
  }

  /** @param {Job} job */
  function complaint({ count, bytes, compute }) {
    if (Number.isNaN(count)) return "The number of buffers must be a whole number from 1 to 1,000,000.";
    if (!(bytes >= 1 && bytes <= 1e12)) return "The size must be from 1 byte to 1000 GB.";
    return compute <= 3600e9 ? "" : "The compute time must be from 0 to an hour.";
  }

  /** @param {Strategy[]} ranked */
  function bars(ranked) {
    const slowest = ranked[ranked.length - 1].time;
    return ranked.map(({ label, role, page, time }) => {
      const bar = html("span", { class: "bar", style: `--tone: var(--${role}); --full: ${(100 * time) / slowest}%` });
      return html("li", {}, html("a", { href: `${page}.html` }, label), html("strong", {}, Units.time(time)), bar);
    });
  }

  /** @param {Strategy[]} ranked */
  function recommendation(ranked) {
    const ordinary = ranked.filter(({ role }) => role !== "pinned");
    const best = ordinary.filter(({ time }) => time <= TIE * ordinary[0].time).sort((a, b) => a.effort - b.effort).map(({ label }) => label);
    return `If the data is in ordinary memory, ${best.length === 1 ? "the best way is" : "these tie for best, so take the first, which is the simplest"}: ${best.join("; ")}.`;
  }

  /** @param {number[]} errors Least first. @param {string} uploads What they are errors on. */
  function accuracy(errors, uploads) {
    if (errors.length === 0) return "";
    const [median, worst] = [errors[errors.length >> 1], errors[errors.length - 1]].map(Units.percent);
    return `On ${errors.length} ${uploads}, its median error is ${median} and its worst is ${worst}. `;
  }

  /** Numbers from two machines would not add up, so the reader's count only once all are there.
   * @param {RecordedData} data */
  function basis(data) {
    const missing = PlannerModel.INPUTS.filter((example) => !data.yours[example]);
    const recordings = missing.length ? data.reference : data.yours;
    const { sameHost, otherHost } = PlannerModel.errors(recordings);
    const source = Recorded.source(missing.length ? { ...data, yours: {} } : data, PlannerModel.INPUTS);
    const more = missing.length && Object.keys(data.yours).length ? ` To use your own, run ${missing.join(", ")}.` : "";
    const checked = accuracy(sameHost, "other recorded uploads") + accuracy(otherHost, "uploads from another host");
    const text = `This is a model, built from ${source}. ${checked}Those have no compute, so its overlap is unchecked.${more}`;
    return { recordings, text };
  }

  class TransferPlanner extends HTMLElement {
    connectedCallback() {
      const fields = [
        field("Buffers", { value: 100, min: 1, max: 1e6, step: 1 }),
        field("Size of each", { value: 4 }, [["MB", 1e6], ["KB", 1e3], ["B", 1], ["GB", 1e9]]),
        field("Compute on each", { value: 100 }, [["µs", 1e3], ["ms", 1e6]]),
      ];
      const form = html("div", { class: "controls" }, ...fields.map(({ element }) => element));
      const [said, list, note] = [html("p", { role: "status" }), html("ol", { class: "ranking" }), html("p", { class: "provenance" })];
      this.append(form, said, list, note);

      /** @type {Excerpts} */
      let recordings = {};
      const update = () => {
        const [count, bytes, compute] = fields.map(({ read }) => read());
        const job = { count, bytes, compute };
        said.textContent = complaint(job);
        if (said.textContent) return list.replaceChildren();
        const ranked = PlannerModel.rank(recordings, job);
        said.textContent = recommendation(ranked);
        list.replaceChildren(...bars(ranked));
      };
      form.addEventListener("input", update);
      Dom.withRecorded(this, (data) => {
        ({ recordings, text: note.textContent } = basis(data));
        update();
      });
    }
  }
  customElements.define("transfer-planner", TransferPlanner);
})();
