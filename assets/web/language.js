// The switch between Rust and PyTorch. With no JavaScript there is none, and both show.
/* global Dom */

(() => {
  const KEY = "inflight-language";
  const NAMES = { rust: "Rust", pytorch: "PyTorch" };
  /** @type {HTMLInputElement[]} */
  const inputs = [];

  /** @param {string | null | undefined} chosen */
  function show(chosen) {
    const language = chosen === "pytorch" ? chosen : "rust";
    document.documentElement.dataset.language = language;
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
  // The page for the printer has every chapter whole.
  if (location.pathname.endsWith("/print.html")) return;
  const recall = () => show(Dom.stored(() => localStorage.getItem(KEY)));
  recall();
  addEventListener("storage", ({ key }) => key === KEY && recall());
  addEventListener("pageshow", ({ persisted }) => persisted && recall());
})();
