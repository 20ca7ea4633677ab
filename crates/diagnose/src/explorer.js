// <trace-explorer>: a trace's timeline, to point at, pan and zoom. explorer.rs makes its data.

/** @typedef {[start: number, length: number, kind: number]} TraceBar */
/** @typedef {{lanes: [string, TraceBar[]][], kinds: [string, string][], steps: number[], gap: [number, number], length: number}} TraceTimeline */

(() => {
  const [LEFT, ROW, AXIS] = [70, 28, 22];
  const HINT = "Point at a bar to name it. Drag to pan. To zoom, use the buttons, + and −, or Ctrl and the wheel.";

  /** @param {number} us @param {number} digits */
  const time = (us, digits = 3) => (us < 1e3 ? `${+us.toPrecision(digits)} µs` : us < 1e6 ? `${+(us / 1e3).toPrecision(digits)} ms` : `${+(us / 1e6).toPrecision(digits)} s`);

  class TraceExplorer extends HTMLElement {
    /** @type {TraceTimeline} */
    data = { lanes: [], kinds: [], steps: [], gap: [0, 0], length: 0 };
    canvas = document.createElement("canvas");
    status = document.createElement("p");
    from = 0;
    span = 1;
    /** @type {[lane: number, bar: TraceBar] | undefined} */
    chosen;

    connectedCallback() {
      const { canvas, status } = this;
      this.data = JSON.parse(this.dataset.timeline ?? "");
      const { gap, length, lanes } = this.data;
      if (lanes.length === 0) return;
      const around = Math.max(2 * gap[1], 100);
      /** @type {[string, string, () => void][]} */
      const actions = [
        ["Zoom in", "+", () => this.zoom(0.5)],
        ["Zoom out", "-", () => this.zoom(2)],
        ["Longest gap", "g", () => this.show(gap[0] + gap[1] / 2 - around / 2, around)],
        ["All", "0", () => this.show(0, length)],
        ["", "ArrowLeft", () => this.show(this.from - this.span / 4, this.span)],
        ["", "ArrowRight", () => this.show(this.from + this.span / 4, this.span)],
      ];
      const buttons = actions.filter(([name]) => name).map(([textContent, , onclick]) => Object.assign(document.createElement("button"), { textContent, onclick }));
      Object.assign(canvas, { tabIndex: 0, role: "img", ariaLabel: "Timeline of the steady steps. Plus and minus zoom, and the arrows pan." });
      Object.assign(status, { role: "status", textContent: HINT });
      canvas.style.height = `${lanes.length * ROW + AXIS}px`;
      this.replaceChildren(...buttons, canvas, status);

      canvas.onkeydown = (event) => {
        const action = actions.find(([, key]) => key === event.key.replace("=", "+"));
        if (!action || event.ctrlKey || event.metaKey || event.altKey) return;
        action[2]();
        // The book turns its pages with the arrows.
        event.stopPropagation();
        event.preventDefault();
      };
      let last = 0;
      canvas.onpointerdown = (event) => {
        last = event.clientX;
        canvas.setPointerCapture(event.pointerId);
        this.point(event);
      };
      canvas.onpointermove = (event) => {
        if (!event.buttons) return this.point(event);
        this.show(this.from - (event.clientX - last) / this.scale(), this.span);
        last = event.clientX;
      };
      canvas.addEventListener("wheel", (event) => {
        if (!event.ctrlKey) return;
        event.preventDefault();
        this.zoom(Math.exp(Math.sign(event.deltaY) * Math.min(Math.abs(event.deltaY) / 50, 0.4)), this.from + (event.offsetX - LEFT) / this.scale());
      }, { passive: false });
      new ResizeObserver(() => this.draw()).observe(canvas);
      new MutationObserver(() => this.draw()).observe(document.documentElement, { attributeFilter: ["class"] });
      actions[2][2]();
    }

    /** Pixels to a microsecond. */
    scale() {
      return (this.canvas.clientWidth - LEFT) / this.span;
    }

    /** @param {number} factor @param {number} fixed The time that stays where it is. */
    zoom(factor, fixed = this.from + this.span / 2) {
      const span = Math.max(this.span * factor, 5);
      this.show(fixed - ((fixed - this.from) * span) / this.span, span);
    }

    /** @param {number} from @param {number} span */
    show(from, span) {
      this.span = Math.min(span, this.data.length || 1);
      this.from = Math.max(0, Math.min(from, this.data.length - this.span));
      this.draw();
    }

    /** @param {PointerEvent} event */
    point({ offsetX, offsetY }) {
      const [lane, at] = [Math.floor(offsetY / ROW), this.from + (offsetX - LEFT) / this.scale()];
      /** @param {TraceBar} bar */
      const distance = ([start, length]) => Math.max(start - at, at - start - length) * this.scale();
      const [bar] = (this.data.lanes[lane]?.[1] ?? []).filter((one) => distance(one) < 4).sort((a, b) => distance(a) - distance(b));
      this.chosen = bar && [lane, bar];
      this.status.textContent = bar ? `${time(bar[1])}: ${this.data.kinds[bar[2]][0]}` : HINT;
      this.draw();
    }

    draw() {
      const { canvas, from, span, data } = this;
      const [pen, width, scale, style] = [canvas.getContext("2d"), canvas.clientWidth, this.scale(), getComputedStyle(this)];
      if (!pen) return;
      /** @param {string} name */
      const colour = (name) => style.getPropertyValue(`--${name}`);
      /** @param {number} us */
      const x = (us) => Math.max(LEFT, Math.min(width, LEFT + (us - from) * scale));
      [canvas.width, canvas.height] = [width * devicePixelRatio, canvas.clientHeight * devicePixelRatio];
      pen.scale(devicePixelRatio, devicePixelRatio);
      Object.assign(pen, { font: `12px ${style.fontFamily}`, textBaseline: "middle", strokeStyle: colour("ink"), lineWidth: 2, fillStyle: colour("grid") });
      const bottom = data.lanes.length * ROW;
      for (const step of data.steps) if (step >= from && step <= from + span) pen.fillRect(x(step), 0, 1, bottom);
      for (const [lane, [name, bars]] of data.lanes.entries()) {
        const top = lane * ROW + 3;
        pen.fillStyle = colour("ink");
        pen.fillText(name, 0, top + 11, LEFT - 6);
        for (const bar of bars) {
          const [start, length, kind] = bar;
          if (start + length < from || start > from + span) continue;
          const [[words, role], left, room] = [data.kinds[kind], x(start), x(start + length) - x(start)];
          pen.fillStyle = colour(role);
          pen.fillRect(left, top, Math.max(room - (room > 4 ? 1 : 0), 0.3), 22);
          if (this.chosen?.[1] === bar) pen.strokeRect(left, top, room, 22);
          if (room < 44) continue;
          let [label] = words.split("\n");
          while (label.length > 2 && pen.measureText(label).width > room - 8) label = `${label.slice(0, Math.min(label.length - 2, room / 4))}…`;
          pen.fillStyle = colour(["waiting", "pinning"].includes(role) ? "ink" : "on-bar");
          pen.fillText(label, left + 4, top + 11);
        }
      }
      pen.fillStyle = colour("muted");
      pen.fillText(`from ${time(from, 5)}`, LEFT, bottom + 12);
      pen.textAlign = "right";
      pen.fillText(`for ${time(span)}`, width, bottom + 12);
    }
  }
  customElements.define("trace-explorer", TraceExplorer);
})();
