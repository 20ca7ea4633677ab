// Under `cargo xtask serve`: reloads after an edit, replaces figures and verdicts in place after
// a run, and says when a rebuild is due or has failed.
/* global Dom */
(() => {
  const banner = Dom.html("pre", { class: "build-error", role: "alert", tabindex: 0 });
  const busy = Dom.html("p", { class: "notice rebuilding", role: "status" }, "The sources have changed. This page will reload when the book has been built again, after any run has ended.");
  /** @param {Document} page */
  const versionOf = (page) => page.getElementById("inflight-server")?.dataset ?? {};
  let version = versionOf(document);

  /** Only the parts that the build marked are replaced, so edits and output stay. */
  async function refresh() {
    const page = new DOMParser().parseFromString(await (await fetch(location.pathname)).text(), "text/html");
    /** @param {Document} from */
    const live = (from) => [...from.querySelectorAll("[data-live]:not([data-live] *, .run-result *)")];
    const [old, fresh] = [live(document), live(page)];
    if (versionOf(page).build !== version.build || old.length !== fresh.length) return location.reload();
    old.forEach((part, index) => part.isEqualNode(fresh[index]) || part.replaceWith(fresh[index]));
    version = versionOf(page);
    document.dispatchEvent(new Event(Dom.RESULTS_CHANGED));
  }

  async function poll() {
    const response = await fetch("/__inflight/status");
    /** @type {{build: number, results: number, rebuilding: boolean, error: string | null}} */
    const { build, results, rebuilding, error } = await response.json();
    if (String(build) !== version.build) location.reload();
    else if (String(results) !== version.results) await refresh();
    if (!rebuilding) busy.remove();
    else if (!busy.isConnected) document.body.append(busy);
    if (error === null) {
      banner.remove();
    } else if (!banner.isConnected || !banner.textContent?.endsWith(error)) {
      banner.textContent = `The book did not rebuild, so this page is out of date.\n${error}`;
      document.querySelector("main")?.prepend(banner);
    }
  }

  /** A stopped server may come back, so keep asking, but less often. */
  function pollForever() {
    poll().then(
      () => setTimeout(pollForever, 400),
      () => setTimeout(pollForever, 5000),
    );
  }
  pollForever();
})();
