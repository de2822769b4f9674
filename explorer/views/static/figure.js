// A drawing that pans and zooms, by pointer, wheel and keys.

import { button, download, h } from "./dom.js";
import { parseKeys } from "./links.js";

const SMALLEST_READABLE = 0.62; // a drawing opens no smaller than this, even if it does not fit
const NEARLY_FITS = 0.8; // one that fits whole at this scale opens whole

export class Figure {
  /** `onPick(keys)` hears of a click on a node; `onExpand(start)` of one on a collapsed stretch. */
  constructor({ svg, title, fileName, onPick, onExpand }) {
    Object.assign(this, { onPick, onExpand, x: 0, y: 0, scale: 1 });
    this.sheet = h("div.xp-drawing", { html: svg });
    this.svg = this.sheet.querySelector("svg");
    this.canvas = h(
      "div.xp-canvas",
      {
        tabindex: 0,
        role: "group",
        "aria-label":
          "Drawing. Arrow keys pan, + and - zoom, 0 fits, n and p pick the next and previous node",
        onpointerdown: (event) => this.drag(event),
        onwheel: (event) => this.wheel(event),
        onkeydown: (event) => this.key(event),
      },
      this.sheet,
    );
    const tools = h(
      "div.xp-figure-tools",
      {},
      button("−", () => this.zoom(1 / 1.25), { "aria-label": "Zoom out" }),
      button("+", () => this.zoom(1.25), { "aria-label": "Zoom in" }),
      button("Fit", () => this.fit()),
      button("Save SVG", () => download(fileName, "image/svg+xml", svg)),
    );
    this.element = h(
      "div.xp-figure",
      {},
      this.canvas,
      title && h("div.xp-figure-title", {}, title),
      tools,
    );
  }

  get view() {
    return { x: this.x, y: this.y, scale: this.scale };
  }

  place(view = {}) {
    Object.assign(this, view);
    this.sheet.style.transform = `translate(${this.x}px, ${this.y}px) scale(${this.scale})`;
  }

  /** Show the whole drawing or, if it must be `readable` and is large, its first change. */
  fit({ readable = false } = {}) {
    const { width, height } = this.svg.viewBox.baseVal;
    this.svg.setAttribute("width", width);
    this.svg.setAttribute("height", height);
    const [across, down] = [this.canvas.clientWidth, this.canvas.clientHeight];
    const fitsAcross = (across - 16) / width;
    let scale = Math.min(fitsAcross, (down - 16) / height, 1.25);
    if (readable && scale < NEARLY_FITS) {
      scale = Math.min(Math.max(fitsAcross, SMALLEST_READABLE), 1);
    }
    const x = (across - width * scale) / 2;
    this.place({ scale, x, y: Math.max((down - height * scale) / 2, 8) });
    this.bringIntoSight(this.svg.querySelector(".node.added, .node.changed, .node.removed"));
  }

  bringIntoSight(node) {
    if (!node) return;
    const [outer, inner] = [this.canvas, node].map((each) => each.getBoundingClientRect());
    const shift = (low, high) =>
      inner[low] >= outer[low] && inner[high] <= outer[high]
        ? 0
        : (outer[low] + outer[high] - inner[low] - inner[high]) / 2;
    this.place({ x: this.x + shift("left", "right"), y: this.y + shift("top", "bottom") });
  }

  zoom(factor, aroundX = this.canvas.clientWidth / 2, aroundY = this.canvas.clientHeight / 2) {
    const scale = Math.min(Math.max(this.scale * factor, 0.05), 6);
    const ratio = scale / this.scale;
    this.place({
      scale,
      x: aroundX - (aroundX - this.x) * ratio,
      y: aroundY - (aroundY - this.y) * ratio,
    });
  }

  mark(pick) {
    for (const node of this.svg.querySelectorAll(".node, .cluster")) {
      node.classList.toggle("linked", Boolean(pick?.matches(node.getAttribute("class"))));
    }
    if (!this.picking) this.bringIntoSight(this.svg.querySelector(".node.linked"));
  }

  activate(node) {
    const classes = node?.getAttribute("class") ?? "";
    const collapsed = /\bstart-(\d+)/.exec(classes);
    if (collapsed) return this.onExpand(Number(collapsed[1]));
    this.picking = true;
    this.onPick(parseKeys(classes).join(" "));
    this.picking = false;
  }

  drag(down) {
    if (down.button) return;
    const start = this.view;
    const listening = new AbortController();
    const listen = (type, handler) =>
      this.canvas.addEventListener(type, handler, { signal: listening.signal });
    let moved = false;
    this.canvas.setPointerCapture(down.pointerId);
    listen("pointermove", (event) => {
      const [dx, dy] = [event.clientX - down.clientX, event.clientY - down.clientY];
      moved ||= Math.hypot(dx, dy) > 4;
      if (moved) this.place({ x: start.x + dx, y: start.y + dy });
    });
    listen("lostpointercapture", () => listening.abort());
    listen("pointerup", () => moved || this.activate(down.target.closest(".node, .cluster")));
  }

  /** The wheel scrolls the notebook until the drawing is clicked. With Ctrl, or a pinch, it zooms. */
  wheel(event) {
    const box = this.canvas.getBoundingClientRect();
    if (event.ctrlKey || event.metaKey) {
      const factor = Math.exp(-Math.max(Math.min(event.deltaY, 40), -40) / 160);
      this.zoom(factor, event.clientX - box.left, event.clientY - box.top);
    } else if (document.activeElement === this.canvas) {
      this.place({ x: this.x - event.deltaX, y: this.y - event.deltaY });
    } else return;
    event.preventDefault();
  }

  visit(direction) {
    const nodes = [...this.svg.querySelectorAll(".node")];
    const from = this.visited ?? (direction > 0 ? -1 : 0);
    this.visited = (from + direction + nodes.length) % nodes.length;
    const node = nodes[this.visited];
    this.bringIntoSight(node);
    if (!node?.matches(".collapsed")) this.activate(node);
  }

  key(event) {
    const pan = (dx, dy) => () => this.place({ x: this.x + dx, y: this.y + dy });
    const action = {
      ArrowLeft: pan(60, 0),
      ArrowRight: pan(-60, 0),
      ArrowUp: pan(0, 60),
      ArrowDown: pan(0, -60),
      "+": () => this.zoom(1.25),
      "=": () => this.zoom(1.25),
      "-": () => this.zoom(1 / 1.25),
      0: () => this.fit(),
      n: () => this.visit(1),
      p: () => this.visit(-1),
      Enter: () => this.activate(this.svg.querySelectorAll(".node")[this.visited]),
    }[event.key];
    if (!action || event.ctrlKey || event.metaKey) return;
    event.preventDefault();
    action();
  }
}
