// <lab-progress>: which of the page's exercises have been solved.
/* global Dom, StreamLab */

customElements.define("lab-progress", class extends HTMLElement {
  connectedCallback() {
    document.addEventListener(StreamLab.EDITED, () => this.draw());
    this.draw();
  }

  draw() {
    const { html } = Dom;
    const exercises = [...document.querySelectorAll(".exercise")].map((exercise) => {
      let heading = exercise;
      while (heading.tagName !== "H2" && heading.previousElementSibling) heading = heading.previousElementSibling;
      const lab = exercise.querySelector("stream-lab");
      const shelf = lab instanceof StreamLab ? lab.shelf : undefined;
      return { heading, shelf, isSolved: shelf?.solution !== undefined };
    });
    const items = exercises.map(({ heading, isSolved }) => {
      const mark = html("span", { class: `verdict ${isSolved ? "holds" : ""}` }, isSolved ? "done" : "to do");
      return html("li", {}, mark, " ", html("a", { href: `#${heading.id}` }, heading.textContent ?? ""));
    });
    const solved = exercises.filter(({ isSolved }) => isSolved).length;
    this.replaceChildren(html("p", {}, html("strong", {}, `You have solved ${solved} of ${exercises.length}.`)), html("ul", { class: "progress" }, ...items));
    const clear = () => {
      for (const { shelf, isSolved } of exercises) if (isSolved) shelf?.forgetSolution();
      this.draw();
      this.append(html("p", { role: "status" }, "Cleared. Undo, in an exercise, brings your solution back."));
    };
    if (solved) this.append(html("p", { class: "controls" }, Dom.button("Clear my progress", clear)));
  }
});
