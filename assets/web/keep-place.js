// Back returns to the link that was followed. The browser's own offset is wrong if the page has grown above it meanwhile.

(() => {
  const links = () => [...document.querySelectorAll("main a.claim, main .verdicts a")];

  document.addEventListener("click", ({ target }) => {
    const link = target instanceof Element ? target.closest("a") : null;
    const index = link ? links().indexOf(link) : -1;
    if (link && index >= 0) history.replaceState({ ...history.state, left: { index, top: link.getBoundingClientRect().top } }, "");
  });

  function restore() {
    const { left, ...rest } = history.state ?? {};
    if (!left) return;
    history.replaceState(rest, "");
    // After the browser's own scrolling.
    requestAnimationFrame(() => scrollBy(0, (links()[left.index]?.getBoundingClientRect().top ?? left.top) - left.top));
  }
  addEventListener("popstate", restore);
  addEventListener("pageshow", restore);
})();
