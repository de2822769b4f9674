// The user's source: a click on a line follows it through the compiler, and it can be edited.

import { button, fill, h, keepingFocus, plural, reveal } from "./dom.js";

const TYPING_PAUSE = 500; // milliseconds without a key before the text is compiled
const MOST_LINES = 600; // of a long source, the lines around the picked one are shown

/** Wrap the characters `from` to `to` of a highlighted line in marks. */
function underline(code, from, to) {
  const walker = document.createTreeWalker(code, NodeFilter.SHOW_TEXT);
  const texts = [];
  while (walker.nextNode()) texts.push(walker.currentNode);
  let position = 0;
  for (const text of texts) {
    const [start, end] = [Math.max(from - position, 0), Math.min(to - position, text.length)];
    position += text.length;
    if (start >= end || text.parentElement.matches("mark")) continue;
    const range = new Range();
    range.setStart(text, start);
    range.setEnd(text, end);
    range.surroundContents(h("mark"));
  }
}

export class SourcePanel {
  /** `actions` has pickLine(number), showFunction(name) and edit(text), which gives an error or null. */
  constructor(actions) {
    this.actions = actions;
    this.bar = h("div.xp-source-bar");
    this.lines = h("div.xp-code.xp-source-lines", {
      tabindex: 0,
      role: "group",
      "aria-label": "Source. Arrow keys pick a line",
      onclick: (event) => this.click(event),
      onkeydown: (event) => this.key(event),
    });
    this.text = h("textarea", {
      "aria-label": "Edit the source",
      spellcheck: "false",
      autocapitalize: "off",
      wrap: "off",
      oninput: () => this.typed(),
      onkeydown: (event) => this.editorKey(event),
    });
    this.gutter = h("div.xp-gutter", { "aria-hidden": "true" });
    this.fault = h("div.xp-fault", { role: "alert", hidden: true });
    this.editor = h(
      "div.xp-editor",
      { hidden: true },
      h("div", {}, this.gutter, this.text, this.fault),
    );
    this.element = h("section.xp-source", { hidden: true }, this.bar, this.lines, this.editor);
  }

  /** `functions` are those of the step in view, to say where the picked lines went. */
  show(source, pick, functions, editable) {
    const same = source.text === this.source?.text && pick === this.pick;
    Object.assign(this, { source, pick, functions, editable });
    this.drawBar();
    if (!same) this.drawLines();
  }

  drawBar() {
    const { pick } = this;
    const editing = !this.editor.hidden;
    const places = this.functions
      .map((each) => [each.name, pick?.count(each.links)])
      .filter(([, n]) => n);
    const numbers =
      pick && `${pick.lines.length > 1 ? "Lines" : "Line"} ${pick.lines.slice(0, 6).join(", ")}`;
    const total = places.reduce((sum, [, count]) => sum + count, 0);
    let message = "Click a line to see what came of it.";
    if (editing) message = "It recompiles as you type.";
    else if (pick)
      message = `${numbers} → ${total ? plural(total, "line") : "nothing"} at this step`;
    const chip = ([name, count]) =>
      button(`${name} · ${count}`, () => this.actions.showFunction(name), {
        "data-key": name,
        title: `Show ${name}`,
      });
    keepingFocus(this.bar, () =>
      fill(
        this.bar,
        h("strong", {}, "Source"),
        h("span.xp-source-message", {}, message),
        h("span.xp-places", {}, !editing && places.length > 1 && places.slice(0, 8).map(chip)),
        this.editable &&
          button(editing ? "Done" : "Edit", () => this.setEditing(!editing), {
            "data-key": "edit",
          }),
      ),
    );
  }

  drawLines() {
    const { lines, firstLine } = this.source;
    const picked = this.pick?.lines ?? [];
    this.start = picked.length
      ? Math.max(picked[0] - firstLine - MOST_LINES / 2, 0)
      : (this.start ?? 0);
    this.start = Math.max(Math.min(this.start, lines.length - MOST_LINES), 0);
    const rest = lines.length - this.start - MOST_LINES;
    const fold = (count, start) =>
      count > 0 &&
      h(
        "button.xp-fold",
        { type: "button", "data-start": start },
        `⋯ ${plural(count, "more line")}`,
      );
    const rows = lines.slice(this.start, this.start + MOST_LINES).map((html, i) => {
      const number = firstLine + this.start + i;
      const code = h("code", { html, style: `--indent:${/^ */.exec(html)[0].length}ch` });
      for (const span of this.pick?.spans ?? []) {
        if (span.line === number)
          underline(code, span.column, span.endLine === number ? span.endColumn : Infinity);
      }
      const state = picked.includes(number) ? ".xp-linked" : "";
      return h(
        `div.xp-line.xp-has-link${state}`,
        { "data-line": number },
        h("i", { "data-text": number }),
        h("b"),
        code,
      );
    });
    fill(
      this.lines,
      fold(this.start, this.start - MOST_LINES),
      rows,
      fold(rest, this.start + MOST_LINES),
    );
    reveal(this.lines, this.lines.querySelector(".xp-linked"));
  }

  click(event) {
    const { line, start } = event.target.closest(".xp-line, .xp-fold")?.dataset ?? {};
    if (line && !String(getSelection())) this.actions.pickLine(Number(line));
    if (start === undefined) return;
    Object.assign(this, { start: Number(start), pick: null });
    this.drawLines();
    this.lines.scrollTop = 0;
  }

  key(event) {
    const move = { ArrowDown: 1, ArrowUp: -1 }[event.key];
    if (!move) return;
    event.preventDefault();
    const { firstLine, lines } = this.source;
    const next = this.pick ? this.pick.lines[0] + move : firstLine;
    if (next >= firstLine && next < firstLine + lines.length) this.actions.pickLine(next);
  }

  setEditing(editing) {
    this.editor.hidden = !editing;
    this.lines.hidden = editing;
    this.element.classList.toggle("xp-editing", editing);
    // A draft with a mistake in it is kept, so that it can still be mended.
    if (editing && this.fault.hidden) this.text.value = this.source.text;
    if (!editing && this.pause) this.submit();
    this.drawBar();
    if (!editing) return this.bar.querySelector('[data-key="edit"]').focus({ preventScroll: true });
    this.resize();
    this.text.setSelectionRange(0, 0);
    this.text.focus({ preventScroll: true });
  }

  resize() {
    const lines = this.text.value.split("\n");
    this.text.rows = lines.length + 3;
    this.text.style.minWidth = `${lines.reduce((most, line) => Math.max(most, line.length), 0) + 4}ch`;
    this.gutter.textContent = lines.map((_, i) => i + 1).join("\n");
  }

  typed() {
    this.resize();
    clearTimeout(this.pause);
    this.pause = setTimeout(() => this.submit(), TYPING_PAUSE);
  }

  async submit() {
    clearTimeout(this.pause);
    this.pause = null;
    const text = this.text.value;
    const error = await this.actions.edit(text);
    if (text !== this.text.value) return;
    this.fault.hidden = !error;
    if (!error) return;
    this.fault.dataset.line = error.line;
    this.fault.style.setProperty("--line", error.line - 1);
    this.fault.style.setProperty("--column", `${error.column}ch`);
    this.fault.style.setProperty("--width", `${error.width}ch`);
    fill(this.fault, h("u"), h("p", { html: error.html }));
    reveal(this.editor, this.fault);
  }

  editorKey(event) {
    if (event.key === "Escape") this.setEditing(false);
    else if (event.key !== "Enter") return;
    else if (event.shiftKey || event.ctrlKey || event.metaKey) this.submit();
    else {
      const line = this.text.value.slice(0, this.text.selectionStart).split("\n").at(-1);
      const indent = /^ */.exec(line)[0] + (line.endsWith(":") ? "    " : "");
      document.execCommand("insertText", false, `\n${indent}`); // unlike a new value, it can be undone
    }
    event.preventDefault();
    event.stopPropagation();
  }
}
