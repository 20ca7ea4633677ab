// Building elements. Text goes in only as text: nothing here takes HTML.
/* exported Dom */

/** @typedef {Record<string, string | number>} Attributes */

const Dom = (() => {
  /** Sent to the document when the reader's results have changed. */
  const RESULTS_CHANGED = "inflight:results";

  /** @template {Element} E @param {E} element @param {Attributes} attributes @param {(Node | string)[]} children */
  function fill(element, attributes, children) {
    for (const name in attributes) element.setAttribute(name, String(attributes[name]));
    if (children.length) element.append(...children);
    return element;
  }

  /** @template {keyof HTMLElementTagNameMap} T
   * @param {T} tag @param {Attributes} attributes @param {(Node | string)[]} children */
  const html = (tag, attributes = {}, ...children) => fill(document.createElement(tag), attributes, children);

  /** @template {keyof SVGElementTagNameMap} T
   * @param {T} tag @param {Attributes} attributes @param {(Node | string)[]} children */
  const svg = (tag, attributes = {}, ...children) => {
    return fill(document.createElementNS("http://www.w3.org/2000/svg", tag), attributes, children);
  };

  /** @param {string} label @param {() => void} action @param {Attributes} attributes */
  function button(label, action, attributes = {}) {
    const element = html("button", { type: "button", ...attributes }, label);
    element.addEventListener("click", action);
    return element;
  }

  /** @param {string} label @param {boolean} checked @param {(checked: boolean) => void} action */
  function checkbox(label, checked, action = () => {}) {
    const input = html("input", { type: "checkbox" });
    input.checked = checked;
    input.addEventListener("change", () => action(input.checked));
    return { input, label: html("label", {}, input, ` ${label}`) };
  }

  /** Back, a slider and Next. `show` is called with each step, and returns its description.
   * @param {number} count @param {(step: number) => string} show */
  function stepper(count, show) {
    const slider = html("input", { type: "range", min: 0, max: count - 1, value: 0, "aria-label": "Step" });
    const said = html("p", { class: "said", role: "status" });
    /** @param {number} step */
    const go = (step) => {
      slider.valueAsNumber = step;
      said.textContent = `${slider.valueAsNumber + 1} of ${count}. ${show(slider.valueAsNumber)}`;
    };
    slider.addEventListener("input", () => go(slider.valueAsNumber));
    const [back, next] = [-1, 1].map((by) => button(by < 0 ? "Back" : "Next", () => go(slider.valueAsNumber + by)));
    go(0);
    return { controls: html("div", { class: "controls" }, back, slider, next), said };
  }

  /** Gives nothing if storage is forbidden, full or damaged. @template T @param {() => T} use */
  function stored(use) {
    try {
      return use();
    } catch {
      return undefined;
    }
  }

  /** Has the browser save a file. @param {string} name @param {string} text */
  function download(name, text) {
    const href = URL.createObjectURL(new Blob([text], { type: "application/octet-stream" }));
    html("a", { href, download: name }).click();
    setTimeout(() => URL.revokeObjectURL(href), 60_000);
  }

  /** Calls `draw` with the numbers that the build put in `element`, now and when they change.
   * @param {Element} element @param {(data: RecordedData) => void} draw */
  function withRecorded(element, draw) {
    let last = "";
    const update = () => {
      const text = element.querySelector("[data-recorded]")?.getAttribute("data-recorded") ?? last;
      if (text !== last) draw(JSON.parse((last = text)));
    };
    element.querySelector(".fallback")?.remove();
    document.addEventListener(RESULTS_CHANGED, update);
    update();
  }

  return { RESULTS_CHANGED, html, svg, button, checkbox, stepper, stored, download, withRecorded };
})();
