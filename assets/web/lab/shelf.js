// Where a lab's program comes from and goes to: the browser's storage, links and files.
/* exported LabShelf */
/* global Dom, LabFiles, LabHistory, LabLink, LabStore */

class LabShelf {
  static UNKEPT = "This browser will not let the page keep your work, so a reload would lose it. Use Save or Share to keep it.";

  /** The link that is open, if one is, and the text that Reset gives. */
  link = "";
  start = "";
  /** @type {string | undefined} The last text that solved the exercise. */
  solution;
  /** What is stored, as JSON. Only a change is saved, so that looking at a lab never overwrites another tab's work. */
  stored = "";
  /** @type {Map<string, LabHistory>} So that going to a link and back loses nothing, even with no storage. */
  histories = new Map();

  said = Dom.html("p", { class: "link", role: "status" });
  origin = Dom.html("p", { class: "provenance" });
  unkept = Dom.html("p", { class: "unkept", role: "status" }, LabStore.isAllowed() ? "" : LabShelf.UNKEPT);
  picker = Dom.html("input", { type: "file", hidden: "", "aria-label": "File to open" });

  /** @param {LabEditor} editor @param {string} name @param {string} own The book's program. @param {() => void} onReplace */
  constructor(editor, name, own, onReplace) {
    this.editor = editor;
    this.name = name;
    this.own = own;
    this.onReplace = onReplace;
    this.picker.addEventListener("change", () => this.openFile());
    LabStore.watch((changed) => changed === this.key && this.follow());
  }

  /** Work on a link's program is kept apart from the reader's own. */
  get key() {
    return this.link ? `link/${this.link.slice(this.link.lastIndexOf(".") + 1)}/${this.link.length}` : this.name;
  }

  /** @returns {Kept} */
  get kept() {
    const { present, past } = this.editor.history;
    return { text: present.text === this.start ? undefined : present.text, solution: this.solution, past };
  }

  /** @param {Kept} kept */
  static essence = ({ text, solution }) => JSON.stringify([text, solution]);

  /** An edited link must not pass for what its sender wrote. */
  showOrigin() {
    const own = Dom.html("a", { href: location.pathname.split("/").at(-1) ?? "" }, "your own program");
    const came = this.editor.text === this.start ? "This program came in a link." : "You have edited the program that came in this link, and Reset brings that back.";
    if (this.origin.firstChild?.textContent?.startsWith(came) && this.link) return;
    this.origin.replaceChildren(...(this.link ? [`${came} It has not replaced `, own, "."] : []));
  }

  /** The text stays, in Undo. */
  forgetSolution() {
    this.solution = undefined;
    this.editor.text = this.start;
    this.keep();
  }

  keep() {
    this.showOrigin();
    const [{ kept }, before] = [this, this.stored];
    this.stored = LabShelf.essence(kept);
    if (this.stored !== before) this.unkept.textContent = LabStore.save(this.key, kept) ? "" : LabShelf.UNKEPT;
  }

  /** Takes up what another tab has saved, as an edit that can be undone. */
  follow() {
    const kept = LabStore.load(this.key);
    [this.solution, this.stored] = [kept.solution, LabShelf.essence(kept)];
    this.editor.text = kept.text ?? this.start;
  }

  /** @param {string | undefined} shared The program of a link. */
  open(shared) {
    [this.link, this.start] = shared === undefined ? ["", this.own] : [LabLink.encode(shared), shared.replace(/\r\n?/g, "\n")];
    const kept = LabStore.load(this.key);
    const history = this.histories.get(this.key) ?? Object.assign(new LabHistory({ text: kept.text ?? this.start, caret: 0 }), { past: kept.past });
    this.histories.set(this.key, (this.editor.history = history));
    [this.solution, this.stored] = [kept.solution, LabShelf.essence(kept)];
    this.onReplace();
    this.editor.show();
  }

  /** Opens the address's program. A link to a section keeps the one that is open, also after a reload or Back.
   * Returns whether the address was for the lab. */
  followAddress() {
    /** @type {string | undefined} */
    let shared;
    let damage = "";
    try {
      shared = LabLink.decode(location.hash);
    } catch (error) {
      damage = `${error instanceof Error ? error.message : error} The program above is not the one in the link.`;
    }
    const wanted = shared ?? LabLink.decode(history.state?.lab ?? this.link);
    if ((wanted === undefined ? "" : LabLink.encode(wanted)) !== this.link) this.open(wanted);
    history.replaceState({ ...history.state, lab: this.link }, "");
    return { damage, isForLab: damage !== "" || shared !== undefined };
  }

  share() {
    const address = new URL(`lab.html${LabLink.encode(this.editor.text)}`, location.href).href;
    const field = Dom.html("input", { type: "text", readonly: "", value: address });
    this.said.replaceChildren(Dom.html("label", {}, "This link holds the whole program: ", field));
    field.focus();
    field.select();
  }

  saveFile() {
    Dom.download(`${this.link ? "shared" : this.name.split("/").at(-1)}.lab`, this.editor.text);
  }

  async openFile() {
    const [file] = this.picker.files ?? [];
    if (!file) return;
    try {
      if (file.size > LabFiles.MOST_BYTES) throw new Error(`it is larger than ${LabFiles.MOST_BYTES >> 20} MiB`);
      const text = LabFiles.program(new Uint8Array(await file.arrayBuffer()));
      this.onReplace();
      this.editor.text = text;
      this.said.textContent = `Opened ${file.name}. Undo brings back what was here.`;
    } catch (error) {
      this.said.textContent = `Cannot open ${file.name}: ${error instanceof Error ? error.message : error}.`;
    }
    this.picker.value = "";
  }
}
