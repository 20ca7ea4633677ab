// Keeps each lab's text, its recent history and an exercise's solution in the browser.
/* exported LabStore */
/* global Dom, LabHistory */

/** No `text` means the program that the lab starts with. @typedef {{text?: string, past: Draft[], solution?: string}} Kept */

const LabStore = (() => {
  const PREFIX = "inflight-lab-1:";
  /** Characters of history for each lab. A site has about five million in all. */
  const ROOM = 60_000;

  /** @param {unknown} value */
  const ifText = (value) => (typeof value === "string" ? value : undefined);

  /** @param {string} name @returns {Kept} */
  function load(name) {
    return Dom.stored(() => {
      const { text, past, solution } = JSON.parse(localStorage.getItem(PREFIX + name) ?? "");
      return { text: ifText(text), solution: ifText(solution), past: past.filter((/** @type {Draft} */ draft) => ifText(draft.text) !== undefined) };
    }) ?? { past: [] };
  }

  /** Returns whether the browser took it. Where room is short, the history gives way. @param {string} name @param {Kept} kept */
  function save(name, kept) {
    return [LabHistory.latest(kept.past, ROOM), []].some((past) => Dom.stored(() => {
      localStorage.setItem(PREFIX + name, JSON.stringify({ ...kept, past }));
      return true;
    }));
  }

  function isAllowed() {
    return Dom.stored(() => {
      localStorage.setItem(PREFIX, "");
      localStorage.removeItem(PREFIX);
      return true;
    }) ?? false;
  }

  /** Calls back with the name of any lab that another tab has saved. @param {(name: string) => void} changed */
  const watch = (changed) => addEventListener("storage", ({ key }) => key?.startsWith(PREFIX) && changed(key.slice(PREFIX.length)));

  return { load, save, isAllowed, watch };
})();
