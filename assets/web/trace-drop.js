// <trace-drop>: gives a reader's trace to scripts/wasm, on another thread, and shows its answer.
/* global Dom, FileReaderSync */

/** @typedef {{read?: number, html?: string, error?: string}} DiagnosisNews */

(() => {
  const { html, button } = Dom;

  const KEY = "inflight-diagnosis";

  /** Storage may be forbidden or full. @template T @param {(storage: Storage) => T} use */
  function stored(use) {
    try {
      return use(sessionStorage);
    } catch {
      return undefined;
    }
  }

  /** Runs in the worker, from its source text, and so can use nothing around it. */
  function work() {
    onmessage = (/** @type {MessageEvent<{module: WebAssembly.Module, file: Blob}>} */ { data: { module, file } }) => {
      // @ts-expect-error Only workers have it.
      const reader = new FileReaderSync();
      let [done, piece] = [0, new Uint8Array()];
      /** @param {number} place @param {number} length */
      const memory = (place, length) => new Uint8Array(/** @type {WebAssembly.Memory} */ (exports.memory).buffer, place >>> 0, length);
      const page = {
        /** @param {number} place @param {number} room */
        read(place, room) {
          if (piece.length === 0) {
            postMessage({ read: done / (file.size || 1) });
            piece = new Uint8Array(reader.readAsArrayBuffer(file.slice(done, (done += 4 << 20))));
          }
          const given = piece.subarray(0, room);
          memory(place, given.length).set(given);
          piece = piece.subarray(given.length);
          return given.length;
        },
        /** @param {number} place @param {number} length */
        answer: (place, length) => postMessage(JSON.parse(new TextDecoder().decode(memory(place, length)))),
      };
      // plotters brings imports for measuring text in a browser, which the book never asks of it.
      const unused = new Proxy({}, { get: (_, name) => () => reportError(`${String(name)} was called`) });
      const { exports } = new WebAssembly.Instance(module, new Proxy({}, { get: (_, name) => (name === "page" ? page : unused) }));
      /** @type {(bytes: number) => void} */ (exports.diagnose_file)(file.size);
    };
  }

  /** The bytes that one of the build's scripts holds. @param {string} address */
  async function bytesAt(address) {
    const script = html("script", { src: address });
    await new Promise((loaded, failed) => {
      [script.onload, script.onerror] = [loaded, () => failed(new Error("a part of this page could not be loaded. Check your connection, and try again"))];
      document.head.append(script);
    }).finally(() => script.remove());
    return Uint8Array.from(atob(script.dataset.bytes ?? ""), (byte) => byte.charCodeAt(0));
  }

  class TraceDrop extends HTMLElement {
    /** @type {WebAssembly.Module | undefined} */
    module;
    /** @type {Worker | undefined} */
    worker;
    status = html("p", { role: "status" });
    progress = html("progress", { "aria-label": "How much has been read" });
    running = html("div", { class: "controls" });
    result = html("div");

    connectedCallback() {
      const picker = html("input", { type: "file", hidden: "" });
      picker.addEventListener("change", () => {
        const [file] = picker.files ?? [];
        if (file) this.diagnose(file.name, async () => file);
        picker.value = "";
      });
      const choices = [button("Choose a trace", () => picker.click(), { class: "primary" })];
      const { sample } = this.dataset;
      if (sample) choices.push(button("Try a sample", () => this.diagnose("the sample", async () => new Blob([await bytesAt(sample)]))));
      const invitation = html("p", {}, "Drop a .json, .json.gz or .json.zst from inflight diagnose or torch.profiler here. It is read in your browser, and is sent nowhere.");
      this.replaceChildren(html("div", { class: "target" }, invitation, html("div", { class: "controls" }, ...choices), picker), this.status, this.running, this.result);

      // A file dropped beside the box would otherwise take the page's place.
      /** @param {DragEvent} event */
      const isFile = (event) => event.dataTransfer?.types.includes("Files");
      const early = { capture: true };
      document.addEventListener("dragover", (event) => isFile(event) && (event.preventDefault(), this.classList.add("over")), early);
      document.addEventListener("dragleave", () => this.classList.remove("over"), early);
      document.addEventListener("drop", (event) => {
        if (!isFile(event)) return;
        event.preventDefault();
        this.classList.remove("over");
        this.scrollIntoView({ block: "start" });
        const { files, items } = /** @type {DataTransfer} */ (event.dataTransfer);
        const [file] = files;
        if (files.length > 1 || items[0]?.webkitGetAsEntry()?.isDirectory) this.end("Each rank has a trace of its own, so drop one. To find the slowest, give their folder to inflight diagnose in a terminal.");
        else if (file) this.diagnose(file.name, async () => file);
      }, early);
      const kept = stored((storage) => storage.getItem(KEY));
      if (kept) this.show(JSON.parse(kept));
    }

    /** It is kept until the tab is closed, for a reader who follows a link and comes back.
     * @param {{name: string, html: string}} diagnosis */
    show(diagnosis) {
      this.end(`The diagnosis of ${diagnosis.name}:`);
      if (!this.querySelector("script")) this.append(html("script", { src: this.dataset.explorer ?? "" }));
      // The renderer has escaped every name from the trace.
      this.result.innerHTML = diagnosis.html;
      stored((storage) => storage.setItem(KEY, JSON.stringify(diagnosis)));
    }

    /** @param {string} message */
    end(message) {
      this.worker?.terminate();
      this.worker = undefined;
      if (this.running.contains(document.activeElement)) this.querySelector("button")?.focus();
      for (const part of [this.running, this.result]) part.replaceChildren();
      this.status.textContent = message;
      stored((storage) => storage.removeItem(KEY));
    }

    /** @param {string} name @param {() => Promise<Blob>} load */
    async diagnose(name, load) {
      this.end(`Reading ${name}…`);
      const source = URL.createObjectURL(new Blob([`(${work})()`]));
      const worker = (this.worker = new Worker(source));
      URL.revokeObjectURL(source);
      /** @param {string} cause */
      const fail = (cause) => this.worker === worker && this.end(`Cannot diagnose ${name}: ${cause}.`);
      this.progress.removeAttribute("value");
      this.running.append(this.progress, button("Stop", () => this.end("Stopped.")));
      worker.onerror = (event) => {
        event.preventDefault();
        fail(`the browser could not finish (${event.message}). Try inflight diagnose in a terminal`);
      };
      worker.onmessage = (/** @type {MessageEvent<DiagnosisNews>} */ { data }) => {
        if (data.error) fail(data.error);
        else if (data.html === undefined) this.progress.value = data.read ?? 0;
        else {
          this.show({ name, html: data.html });
          this.scrollIntoView({ block: "start" });
        }
      };
      try {
        this.module ??= await WebAssembly.compile(await bytesAt(this.dataset.module ?? ""));
        worker.postMessage({ module: this.module, file: await load() });
      } catch (error) {
        fail(error instanceof Error ? error.message : String(error));
      }
    }
  }
  customElements.define("trace-drop", TraceDrop);
})();
