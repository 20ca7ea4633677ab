// Keeps the rest of a prediction's section out of sight until the reader has chosen.
/* global Dom */

(() => {
  // Somebody who came for a word or the printer did not come to guess.
  if (location.search.includes("highlight=") || location.pathname.endsWith("/print.html")) return;

  /** @param {Element} question */
  const keyOf = (question) => `inflight-predicted:${question.getAttribute("data-claim")}`;

  for (const question of document.querySelectorAll(".predict")) {
    if (Dom.stored(() => localStorage.getItem(keyOf(question)) ?? sessionStorage.getItem(keyOf(question)))) continue;
    const reveal = () => {
      question.classList.remove("unanswered");
      Dom.stored(() => localStorage.setItem(keyOf(question), "1"));
    };
    const skip = Dom.button("Show it without guessing", () => (reveal(), question.querySelector("summary")?.focus()));
    question.append(Dom.html("p", { class: "withheld" }, "The rest of this section appears when you choose. ", skip));
    question.classList.add("unanswered");
    question.addEventListener("toggle", reveal, true);
    document.addEventListener("click", ({ target }) => target instanceof Element && target.matches(".run button.primary") && reveal());
  }

  /** Shows the place in the address, and no other section's answer. It stays shown in this tab, so that Back finds the page as it was. */
  function revealTarget() {
    const place = document.getElementById(decodeURIComponent(location.hash.slice(1).replace(/%(?![0-7][\da-f])/gi, "%25")));
    if (!place || place.checkVisibility()) return;
    for (let before = place.closest("main > *"); before && before.tagName !== "H2"; before = before.previousElementSibling) {
      if (!before.matches(".unanswered")) continue;
      const key = keyOf(before);
      before.classList.remove("unanswered");
      Dom.stored(() => sessionStorage.setItem(key, "1"));
    }
    place.scrollIntoView();
  }
  addEventListener("hashchange", revealTarget);
  revealTarget();
})();
