// Under `cargo xtask serve`: a Run button for each example, and for the lab's program.
/* global Dom, StreamLab */

/**
 * @typedef {{example: string, flags: string[], program?: object}} Order
 * @typedef {{id: number, example: string, program: boolean, output: string, next: number,
 *   outcome: string | null, outdated: boolean, html: string | null}} Progress
 */

(() => {
  const { html } = Dom;
  const isOwner = document.getElementById("inflight-server")?.dataset.owner === "true";
  const KEY = "inflight-token";
  const address = new URL(location.href);
  const given = isOwner ? address.searchParams.get("token") : null;
  /** Unlike a cookie, what is stored here goes to no other port. */
  const token = () => localStorage.getItem(KEY) ?? "";
  if (given) {
    localStorage.setItem(KEY, given);
    // So that a link which is copied from the page does not give it away.
    address.searchParams.delete("token");
    history.replaceState(history.state, "", address);
  }

  const BUSY = 409;
  /** @param {number} milliseconds */
  const pause = (milliseconds) => new Promise((resume) => setTimeout(resume, milliseconds));

  /** @param {string} route @param {object} [body] */
  async function ask(route, body) {
    const request = { method: body ? "POST" : "GET", headers: { "X-Inflight-Token": token() }, body: JSON.stringify(body) };
    const response = await fetch(`/__inflight/${route}`, request).catch(() => {
      throw new Error("The server does not answer. Start it again with cargo xtask serve.");
    });
    if (!response.ok) throw new Error(await response.text(), { cause: response.status });
    return response.json();
  }

  class Runner {
    starting = false;
    running = false;
    status = html("span", { class: "run-status", role: "status" });
    output = html("samp");
    screen = html("pre", { class: "console live", tabindex: 0, hidden: "" }, this.output);
    result = html("div", { class: "run-result" });
    /** Whether the page now shows other code than the last run had. */
    outdated = () => false;

    /** One button is both Run and Stop, so that it keeps the keyboard's focus.
     * @param {string} label @param {() => Order | undefined} order */
    constructor(label, order) {
      this.label = label;
      this.button = html("button", { type: "button", class: "primary" }, label);
      this.button.addEventListener("click", (event) => {
        // The second half of a double click would stop what the first had started.
        if (/** @type {MouseEvent} */ (event).detail > 1 || this.starting) return;
        this.reporting(() => (this.running ? ask("stop", {}) : this.start(order())));
      });
    }

    /** @param {() => Promise<unknown>} work */
    reporting(work) {
      work().catch((/** @type {Error} */ error) => (this.status.textContent = error.message));
    }

    /** @param {Order | undefined} order */
    async start(order) {
      if (!order) return;
      [this.starting, this.status.textContent] = [true, "Starting…"];
      try {
        const { id } = await ask("run", order).finally(() => (this.starting = false));
        await this.follow(id);
      } catch (error) {
        if (!(error instanceof Error) || error.cause !== BUSY) throw error;
        await this.waitForOther(error.message);
      }
    }

    /** @param {string} message Why this one could not start. */
    async waitForOther(message) {
      this.status.textContent = message;
      while ((await ask(`run?from=${Number.MAX_SAFE_INTEGER}`)).outcome === null) await pause(500);
      if (this.status.textContent === message) this.status.textContent = "The other run has ended, so this one can start now.";
    }

    /** For when the code is no longer what was run. */
    clear() {
      for (const part of [this.status, this.output, this.result]) part.replaceChildren();
      this.screen.hidden = true;
    }

    /** @param {number} id */
    async follow(id) {
      [this.running, this.button.textContent, this.status.textContent] = [true, "Stop", "Building and running on this machine…"];
      for (const part of [this.output, this.result]) part.replaceChildren();
      try {
        for (let from = 0; ; await pause(150)) {
          /** @type {Progress} */
          const progress = await ask(`run?from=${from}`);
          if (progress.id !== id) throw new Error("Another page has started a run since.");
          this.print(progress.output);
          from = progress.next;
          if (progress.outcome === null) continue;
          const outdated = progress.outdated || this.outdated();
          this.status.textContent = outdated ? `${progress.outcome} The code has changed since it started.` : progress.outcome;
          // The server drew this from a recording, and escaped its text.
          this.result.innerHTML = progress.html ?? "";
          return;
        }
      } finally {
        [this.running, this.button.textContent] = [false, this.label];
      }
    }

    /** @param {string} text */
    print(text) {
      const { screen } = this;
      const atEnd = screen.scrollTop + screen.clientHeight >= screen.scrollHeight - 8;
      this.output.append(text);
      screen.hidden = !this.output.textContent;
      if (atEnd) screen.scrollTop = screen.scrollHeight;
    }
  }

  /** @type {Map<string, Runner>} */
  const runners = new Map();
  for (const place of document.querySelectorAll(".run[data-example]")) {
    const [example, quick] = [place.getAttribute("data-example") ?? "", Dom.checkbox("quick", false)];
    const runner = new Runner("Run", () => ({ example, flags: quick.input.checked ? ["--quick"] : [] }));
    runner.button.title = `Run ${example} on this machine`;
    place.firstElementChild?.after(html("div", { class: "controls" }, runner.button, quick.label, runner.status), runner.screen);
    runners.set(example, runner);
  }
  for (const lab of document.querySelectorAll("stream-lab")) {
    if (!(lab instanceof StreamLab)) continue;
    let sent = "";
    const runner = new Runner("Run on my GPU", () => {
      const program = lab.exported();
      sent = lab.editor.text;
      return program && { example: "lab", flags: [], program };
    });
    runner.outdated = () => sent !== lab.editor.text;
    lab.addEventListener(StreamLab.EDITED, () => !runner.running && runner.outdated() && runner.clear());
    lab.querySelector(".actions")?.append(runner.button, runner.status);
    lab.append(runner.screen, runner.result);
  }

  if (!isOwner) {
    for (const { status } of runners.values()) status.textContent = "To run it, and to see your results, open the address that the server printed.";
    return;
  }
  // A run outlasts its page, which reloads on every edit, so pick up the latest. Any run that is
  // still going must be stoppable from here.
  ask("run").then(
    (/** @type {Progress} */ { id, example, program, outcome, outdated }) => {
      if (outdated) return;
      let runner = program ? undefined : runners.get(example);
      if (!runner && id > 0 && outcome === null) {
        const other = (runner = new Runner("Close", () => void notice.remove()));
        const notice = html("div", { class: "run controls notice" }, `${example}:`, other.status, other.button);
        document.querySelector("main")?.prepend(notice);
      }
      if (runner && !runner.running) runner.reporting(() => runner.follow(id));
    },
    () => {},
  );
})();
