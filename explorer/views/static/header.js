// What stands above a pane: the step's name and summary, and a banner for a note or a failure.

import { button, fill, h, keepingFocus } from "./dom.js";

export class Header {
  /** `actions` has shift(direction), which moves the pass in view, and toggleSource(). */
  constructor(actions) {
    this.actions = actions;
    this.title = h("div.xp-title");
    this.sourceButton = button("Source", actions.toggleSource, { "aria-pressed": "false" });
    const enlarger = iconButton("⤢", "Full screen", () => this.toggleFullScreen());
    this.element = h("header.xp-header", {}, this.title, this.sourceButton, enlarger);
  }

  show(page, movable) {
    const name = h("h3", {}, page.name.replace("/", " › "));
    const movers = movable && [
      iconButton("↑", "Run this pass earlier", () => this.actions.shift(-1)),
      iconButton("↓", "Run this pass later", () => this.actions.shift(1)),
    ];
    keepingFocus(this.title, () => fill(this.title, name, h("p", { html: page.summary }), movers));
  }

  toggleFullScreen() {
    const whole = this.element.closest(".xp-explorer") ?? this.element.closest(".xp-viewer");
    if (document.fullscreenElement) document.exitFullscreen();
    else whole.requestFullscreen?.().catch(() => {}); // a page in a frame may be refused
  }
}

export class Banner {
  constructor() {
    this.element = h("div.xp-banner", { hidden: true });
  }

  /** Both are HTML, or empty. A failure takes the note's place. */
  show(failure, note) {
    const html = failure || note || "";
    this.element.hidden = !html;
    this.element.classList.toggle("xp-failure", Boolean(failure));
    this.element.tabIndex = failure ? 0 : -1;
    if (html !== this.html) this.element.innerHTML = this.html = html;
  }
}

function iconButton(sign, label, onclick) {
  return button(sign, onclick, { "aria-label": label, title: label, "data-key": label });
}
