// The viewer: the rail, the panes and the source, kept in step with each other.
//
// Its `host` is a notebook's kernel or an exported page. The host has `ask(what, details)`, which
// gives a promise of Python's answer, and `select(name)`. It calls `update` with the `outline`
// (the steps and the source), the `progress` (checks and work in hand) and the selected `step`.

import { button, copy, fill, h, keepingFocus } from "./dom.js";
import { Pick } from "./links.js";
import { Notes } from "./notes.js";
import { DiffPane, GraphPane, MachinePane, SheetPane } from "./panes.js";
import { Rail } from "./rail.js";
import { SourcePanel } from "./source.js";
import { Toolbar } from "./toolbar.js";
import { Tooltip } from "./tooltip.js";

const CACHED_ANSWERS = 400;
const GUTTER = 7; // characters
const IDLE = 100; // milliseconds without news, after which steps are fetched ahead
const SLOW = 250; // milliseconds after which a wait is shown
const CHARACTER_WIDTH = 7.6; // pixels, near enough to judge whether two columns of code fit

export class Viewer {
  constructor(host) {
    Object.assign(this, {
      host,
      tab: "diff",
      chosenFunction: null,
      target: null,
      layout: null,
      pick: null,
    });
    this.answers = new Map();
    this.wishes = new Map(); // checkboxes that Python has not yet heard of
    this.opened = new Set();
    this.turn = 0;
    this.panes = {
      diff: new DiffPane(this),
      graph: new GraphPane(this),
      vm: new MachinePane(this),
    };
    this.build();
  }

  build() {
    this.rail = new Rail({
      select: (name) => this.select(name),
      toggle: (name, on) => this.toggle(name, on),
      move: (name, where) => this.command("move", { name, ...where }),
      open: (name) => this.open(name),
    });
    this.source = new SourcePanel({
      pickLine: (line) => this.setPick(new Pick({ line })),
      showFunction: (name) => this.showFunction(name),
      edit: async (text) => (await this.host.ask("edit", { text })).mistake ?? null,
    });
    this.notes = new Notes((remark) => this.showRemark(remark));
    this.toolbar = new Toolbar(this);
    this.hider = h("input", { type: "checkbox", onchange: () => this.hideUnchanged() });
    this.copier = button("Copy as Python", () => this.copyPipeline());
    this.resetter = button("Reset", () => this.command("reset"), {
      title: "Go back to the first pipeline",
    });
    this.title = h("div.xp-title");
    this.sourceButton = button("Source", () => this.showSource(this.source.element.hidden), {
      "aria-pressed": "false",
    });
    this.banner = h("div.xp-banner", { tabindex: 0, hidden: true });
    this.stage = h("div.xp-stage", { role: "tabpanel" });
    this.notice = h("div.xp-notice", { role: "alert", hidden: true });
    this.statusText = h("span.xp-status-text", { role: "status" });
    this.canceller = button("Cancel", () => this.command("cancel"), { hidden: true });
    const enlarger = button("⤢", () => this.toggleFullScreen(), {
      "aria-label": "Full screen",
      title: "Full screen",
    });
    this.frame = h(
      "div.xp-frame",
      {},
      h("nav.xp-rail", {}, this.rail.element),
      h("header.xp-header", {}, this.title, this.sourceButton, enlarger),
      h("div.xp-main", {}, this.toolbar.element, this.banner, this.stage),
      this.notes.element,
      this.source.element,
      h(
        "footer.xp-footer",
        {},
        h("label", {}, this.hider, "Hide unchanged"),
        h("span.xp-status", {}, this.statusText, this.canceller),
        this.resetter,
        this.copier,
      ),
    );
    // JupyterLab leaves the keys alone inside an element with this attribute.
    const properties = {
      "data-lm-suppress-shortcuts": "true",
      onkeydown: (event) => this.key(event),
    };
    this.element = h("div.xp.xp-viewer", properties, this.frame, this.notice);
    this.tooltip = new Tooltip(this.element, () => this.ask("glossary"));
    this.element.append(this.tooltip.element);
    this.resizes = new ResizeObserver(() => requestAnimationFrame(() => this.resized()));
    this.resizes.observe(this.element);
  }

  close() {
    this.resizes.disconnect();
    this.closed = true;
  }

  update({ outline = this.outline, progress = this.progress ?? {}, step = this.step }) {
    const newTrace = outline.version !== this.outline?.version;
    const newStep = step !== this.step;
    if (outline.source?.text !== this.outline?.source?.text) this.pick = null;
    Object.assign(this, { outline, progress, step });
    if (step.includes("/") && (newStep || newTrace)) this.opened.add(step.split("/")[0]);
    if (newTrace || newStep) this.loadInnerSteps();
    this.drawRail();
    this.drawStatus();
    if (outline.version && (newTrace || newStep)) this.refresh({ keepPlace: !newStep });
    else this.drawBanner();
    if (this.page && !progress.busy) this.prefetch();
  }

  /** Ask about the trace in view. Answers are kept, so a step or a pipeline seen before is instant. */
  ask(what, details = {}, { cached = true } = {}) {
    const question = { ...details, version: this.outline.version };
    const key = JSON.stringify([what, question]);
    if (!cached) return this.host.ask(what, question);
    if (!this.answers.has(key)) {
      const answer = this.host.ask(what, question);
      answer.then(({ problem }) => problem && this.answers.delete(key));
      this.answers.set(key, answer);
      if (this.answers.size > CACHED_ANSWERS) this.answers.delete(this.answers.keys().next().value);
    }
    return this.answers.get(key);
  }

  askStep(step, name = this.chosenFunction) {
    return this.ask("step", {
      step,
      function: name,
      target: step === "emit_assembly" ? this.target : null,
    });
  }

  /** Change something in Python, and show its reason if it refuses. */
  async command(what, details = {}) {
    this.notice.hidden = true;
    this.prefetchTurn = null;
    const { problem } = await this.host.ask(what, details);
    if (problem) this.notify(h("div", { html: problem }), "refusal");
  }

  // The rail

  rows() {
    const { checks = {}, facts = {} } = this.progress;
    const known = (step) => ({
      ...step,
      ...facts[step.name],
      check: checks[step.name],
      enabled: this.wishes.get(step.name)?.on ?? step.enabled,
      open: this.opened.has(step.name),
    });
    const inner = (step) => (this.opened.has(step.name) && this.inner?.[step.name]) || [];
    const all = (this.outline.steps ?? []).flatMap((step) => [step, ...inner(step)]).map(known);
    const matters = (step) =>
      step.changed !== false || step.failed || !step.enabled || step.name === this.step;
    return this.hider.checked ? all.filter(matters) : all;
  }

  drawRail() {
    this.rail.show(this.rows(), this.step, this.outline.editable);
  }

  select(step) {
    if (step === this.step) return;
    this.notice.hidden = true;
    this.update({ step });
    this.host.select(step);
  }

  async toggle(name, on) {
    const wish = { on };
    if (!this.outline.steps.find((step) => step.name === name).required)
      this.wishes.set(name, wish);
    this.drawRail();
    await this.command("toggle", { name, on });
    if (this.wishes.get(name) === wish) this.wishes.delete(name);
    this.drawRail();
  }

  open(name) {
    if (!this.opened.delete(name)) this.opened.add(name);
    if (this.step.startsWith(`${name}/`)) this.select(name);
    this.drawRail();
    this.loadInnerSteps();
  }

  async loadInnerSteps() {
    const { version } = this.outline;
    for (const step of version ? this.opened : []) {
      const { steps = [] } = await this.waitFor(this.ask("inner", { step }));
      if (version !== this.outline.version) return;
      this.inner = { ...this.inner, [step]: steps };
      this.drawRail();
    }
  }

  hideUnchanged() {
    this.drawRail();
    this.host.ask("hide", { unchanged: this.hider.checked });
  }

  async copyPipeline() {
    const { python } = this.outline;
    const copied = await copy(python);
    this.notify(
      h("div", {}, copied ? "Copied:" : "Select this and copy it:", h("pre", {}, python)),
      "python",
    );
  }

  // The panes

  /** Fetch and show the selected step. Of several calls in flight, the last one wins. */
  async refresh({ keepPlace = false, start = null, followPick = !keepPlace } = {}) {
    const turn = ++this.turn;
    const { version } = this.outline;
    let page = await this.waitFor(this.askStep(this.step));
    const elsewhere = followPick && !page.problem && this.functionOfPick(page);
    if (elsewhere) page = await this.waitFor(this.askStep(page.name, elsewhere));
    if (turn !== this.turn) return;
    if (page.problem) return this.showProblem(page.problem);
    const tab = page.tabs.includes(this.tab) ? this.tab : "diff";
    const pane = (this.panes[tab] ??= new SheetPane(this, tab));
    const answer = await this.waitFor(pane.load(page, start));
    if (turn !== this.turn) return;

    keepPlace &&=
      pane === this.pane && page.name === this.page?.name && page.function === this.page.function;
    if (page.name !== this.page?.name || version !== this.shownVersion)
      this.notes.show(page, keepPlace);
    Object.assign(this, { page, pane, shownVersion: version, answer });
    this.frame.dataset.tab = tab;
    this.drawTitle();
    this.drawBanner();
    this.drawSource();
    this.toolbar.show(page, tab, answer);
    if (answer.problem) this.showProblem(answer.problem);
    else {
      if (this.stage.firstChild !== pane.element) fill(this.stage, pane.element);
      pane.show(answer, keepPlace);
    }
    Object.assign(this.element.dataset, { step: page.name, version, tab });
    this.prefetch();
  }

  showProblem(html) {
    fill(this.stage, h("div.xp-page.xp-problem", { html }));
    this.pane = null;
  }

  /** The function to turn to, if the one in view has nothing of what was picked. */
  functionOfPick(page) {
    const counts = page.functions.map((each) =>
      each.gone ? 0 : (this.pick?.count(each.links) ?? 0),
    );
    const here = page.functions.findIndex((each) => each.name === page.function);
    const most = counts.reduce((a, b) => Math.max(a, b), 0);
    return here >= 0 && !counts[here] && most > 0 && page.functions[counts.indexOf(most)].name;
  }

  /** While the kernel is idle and the user reads, fetch the short steps, the nearest first. */
  async prefetch() {
    const turn = (this.prefetchTurn = {});
    await new Promise((resolve) => setTimeout(resolve, IDLE));
    const rows = this.rows();
    const here = rows.findIndex((step) => step.name === this.step);
    const distance = (step) => Math.abs(rows.indexOf(step) - here - 0.25);
    for (const step of rows
      .filter((each) => each.isShort)
      .sort((a, b) => distance(a) - distance(b))) {
      if (turn !== this.prefetchTurn || this.closed || this.progress.busy) return;
      await this.askStep(step.name);
    }
    if (turn === this.prefetchTurn) this.element.dataset.fetched = this.outline.version;
  }

  async waitFor(promise) {
    let shown = false;
    const change = (by) => {
      this.waits = (this.waits ?? 0) + by;
      this.drawStatus();
    };
    const timer = setTimeout(() => (shown = true) && change(1), SLOW);
    const answer = await promise;
    clearTimeout(timer);
    if (shown) change(-1);
    return answer;
  }

  isSplit(page) {
    if (!page.code.isDiff && !page.origin) return false;
    if (this.layout) return this.layout === "split";
    const columns = Math.min(page.width, this.outline.comparing ? 36 : 72) + GUTTER;
    return this.stage.clientWidth > 2 * columns * CHARACTER_WIDTH;
  }

  resized() {
    const width = this.element.clientWidth;
    if (width && width !== this.width && this.pane) {
      if (this.pane === this.panes.graph) this.pane.show(this.answer, false);
      else this.refresh({ keepPlace: true });
    }
    this.width = width;
  }

  showTab(tab) {
    this.tab = tab;
    this.refresh();
  }

  showFunction(name) {
    this.chosenFunction = name;
    this.refresh({ followPick: false });
  }

  showTarget(target) {
    this.target = target;
    this.refresh();
  }

  showLayout(layout) {
    this.layout = layout;
    this.refresh();
  }

  // Source links

  pickKeys(keys) {
    const again = keys === this.pick?.id;
    this.setPick(keys && !again ? new Pick({ keys }) : null);
    if (this.pick) this.showSource(true);
  }

  setPick(pick) {
    this.pick = pick;
    this.notes.unmark();
    this.drawSource();
    if (this.page && this.functionOfPick(this.page)) this.refresh();
    else this.pane?.mark(pick);
  }

  showRemark(remark) {
    // A remark may point at a name or an operand, which has no line of IR to itself.
    const exact = new Pick({ keys: remark.keys });
    const found =
      this.page.code.links.some((keys) => exact.matches(keys)) ||
      this.page.functions.some((each) => exact.count(each.links));
    this.pick = found ? exact : remark.line ? new Pick({ line: remark.line }) : null;
    const hidden =
      this.page.function && this.page.functions.some((each) => each.name === remark.function);
    if (hidden) this.chosenFunction = remark.function;
    if (this.tab !== "graph") this.tab = "diff";
    this.refresh();
  }

  showSource(shown) {
    this.source.element.hidden = !shown;
    this.frame.classList.toggle("xp-with-source", shown);
    this.sourceButton.setAttribute("aria-pressed", shown);
    this.drawSource();
  }

  drawSource() {
    const { source, sourceIsEditable: editable } = this.outline;
    this.sourceButton.hidden = !source;
    if (source && !this.source.element.hidden) {
      this.source.show(source, this.pick, this.page?.functions ?? [], editable);
    }
  }

  // Around the panes

  drawTitle() {
    const step = this.outline.steps.find((each) => each.name === this.page.name);
    const mover = (sign, direction, label) =>
      button(sign, () => this.rail.shift(direction), {
        "aria-label": label,
        title: label,
        "data-key": label,
      });
    keepingFocus(this.title, () =>
      fill(
        this.title,
        h(
          "div",
          {},
          h("h3", {}, this.page.name.replace("/", " › ")),
          h("p", { html: this.page.summary }),
        ),
        step?.isPass &&
          this.outline.editable && [
            mover("↑", -1, "Run this pass earlier"),
            mover("↓", 1, "Run this pass later"),
          ],
      ),
    );
  }

  drawBanner() {
    if (!this.page) return;
    const failure = this.page.error ?? this.progress.checks?.[this.page.name]?.html;
    const html = failure ?? this.page.note ?? "";
    this.banner.hidden = !html || !(failure || ["diff", "graph"].includes(this.frame.dataset.tab));
    this.banner.classList.toggle("xp-failure", Boolean(failure));
    this.frame.classList.toggle("xp-with-failure", Boolean(failure));
    this.banner.tabIndex = failure ? 0 : -1;
    if (html !== this.bannerHtml) this.banner.innerHTML = this.bannerHtml = html;
  }

  drawStatus() {
    const { busy, verdict, culprit } = this.progress;
    const working = busy ?? (this.waits > 0 ? "Drawing" : null);
    const text = working ? `${working}…` : (verdict ?? "");
    if (text !== this.statusText.textContent) {
      const link =
        !working &&
        culprit &&
        h("button.xp-culprit", { type: "button", onclick: () => this.select(culprit) }, text);
      fill(this.statusText, link || text);
      this.statusText.title = text;
    }
    this.element.toggleAttribute("data-busy", Boolean(working));
    this.frame.classList.toggle("xp-stale", Boolean(this.outline.stale));
    this.frame.classList.toggle("xp-comparing", Boolean(this.outline.comparing));
    this.canceller.hidden = !working || !this.outline.live;
    this.copier.hidden = !this.outline.python;
    this.resetter.hidden = !this.outline.modified;
  }

  notify(content, kind = "brief") {
    const dismiss = () => (this.notice.hidden = true);
    fill(this.notice, content, button("×", dismiss, { "aria-label": "Dismiss" }));
    this.notice.dataset.kind = kind;
    this.notice.hidden = false;
    clearTimeout(this.noticeTimer);
    if (kind === "brief") this.noticeTimer = setTimeout(dismiss, 2000);
  }

  toggleFullScreen() {
    if (document.fullscreenElement) document.exitFullscreen();
    else
      (this.element.closest(".xp-explorer") ?? this.element).requestFullscreen?.().catch(() => {});
  }

  key(event) {
    if (event.key !== "Escape") return;
    if (!this.notice.hidden) this.notice.hidden = true;
    else this.setPick(null);
  }
}
