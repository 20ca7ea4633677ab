// The switch between Rust and PyTorch. With no JavaScript there is none, and both show.
/* global Dom */

(() => {
  const KEY = "inflight-language";
  const NAMES = { pytorch: "PyTorch", rust: "Rust" };
  // A served book, whose Run buttons are for the Rust examples, names its own.
  const USUAL = document.querySelector("meta[name=inflight-language]")?.getAttribute("content") ?? "pytorch";
  /** @type {HTMLInputElement[]} */
  const inputs = [];

  /** @param {string | null | undefined} chosen */
  function show(chosen) {
    const language = chosen && Object.hasOwn(NAMES, chosen) ? chosen : USUAL;
    document.documentElement.dataset.language = language;
    for (const part of document.querySelectorAll(".linked")) part.classList.remove("linked");
    for (const input of inputs) input.checked = input.value === language;
  }

  for (const [index, place] of document.querySelectorAll(".language").entries()) {
    const labels = Object.entries(NAMES).map(([value, name]) => {
      const input = Dom.html("input", { type: "radio", name: `language-${index}`, value });
      input.addEventListener("change", () => (show(value), Dom.stored(() => localStorage.setItem(KEY, value))));
      inputs.push(input);
      return Dom.html("label", {}, input, ` ${name}`);
    });
    place.replaceWith(Dom.html("fieldset", { class: "language" }, Dom.html("legend", {}, "Show the code in"), ...labels));
  }
  const recall = () => show(Dom.stored(() => localStorage.getItem(KEY)));
  recall();
  addEventListener("storage", ({ key }) => key === KEY && recall());
  addEventListener("pageshow", ({ persisted }) => persisted && recall());

  /** A link may lead into the other language's part of a page. */
  function showTarget() {
    const place = document.querySelector(":target") ?? document.getElementById(location.hash.slice(1));
    const part = place?.closest(".rust-only, .pytorch-only");
    if (!part || part.matches(`.${document.documentElement.dataset.language}-only`)) return;
    part.classList.add("linked");
    place?.scrollIntoView();
  }
  addEventListener("hashchange", showTarget);
  showTarget();
})();
