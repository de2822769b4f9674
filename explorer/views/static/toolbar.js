// The tabs, and the controls that go with the pane in view.

import { button, copy, fill, h, keepingFocus } from "./dom.js";

const TAB_LABELS = {
  diff: "Diff",
  graph: "Graph",
  tokens: "Tokens",
  syntax: "Syntax tree",
  registers: "Registers",
  memory: "Memory",
  vm: "VM",
};

function picker(label, options, chosen, choose) {
  return h(
    "select.xp-select",
    {
      "aria-label": label,
      title: label,
      "data-key": label,
      onchange: (event) => choose(event.target.value),
    },
    options.map(([value, text]) => h("option", { value, selected: value === chosen }, text)),
  );
}

function describe({ name, added, removed }) {
  return [name, added > 0 && `+${added}`, removed > 0 && `−${removed}`].filter(Boolean).join(" ");
}

export class Toolbar {
  constructor(viewer) {
    this.viewer = viewer;
    this.tabs = h("div.xp-tabs", { role: "tablist", onkeydown: (event) => this.key(event) });
    this.tools = h("div.xp-tools");
    this.element = h("div.xp-toolbar", {}, this.tabs, this.tools);
  }

  /** `answer` is what the pane shows. */
  show(page, tab, answer) {
    const { viewer } = this;
    const split = viewer.isSplit(page);
    // An open menu would close if it were drawn again, so nothing is drawn unless this changes.
    const state = JSON.stringify([
      page.name,
      page.tabs,
      page.functions.map(describe),
      tab,
      answer.function,
      split,
      page.target,
    ]);
    this.page = page;
    if (state === this.state) return;
    this.state = state;
    const tabButton = (name) =>
      h(
        "button.xp-tab",
        {
          type: "button",
          role: "tab",
          "data-key": name,
          "aria-selected": String(name === tab),
          tabindex: name === tab ? 0 : -1,
          onclick: () => viewer.choose({ tab: name }),
        },
        name === "diff" && !page.code.isDiff ? "Code" : TAB_LABELS[name],
      );
    const present = page.functions.filter((each) => tab === "diff" || !each.gone);
    const functions =
      answer.choices?.map((name) => [name, name]) ??
      present.map((each) => [each.name, describe(each)]);
    if (tab === "diff" && page.offersAll) functions.unshift(["", "All functions"]);
    const picksFunction = answer.function !== undefined && (answer.choices ?? present).length > 1;
    const layouts = [
      ["unified", page.origin ? "Alone" : "Unified"],
      ["split", "Side by side"],
    ];
    keepingFocus(this.element, () => {
      fill(this.tabs, page.tabs.map(tabButton));
      fill(
        this.tools,
        picksFunction &&
          picker("Function", functions, answer.function, (name) => viewer.showFunction(name)),
        tab === "diff" && [
          page.targets.length > 1 &&
            picker("Target", page.targets, page.target, (target) => viewer.choose({ target })),
          (page.code.isDiff || page.origin) &&
            picker("Layout", layouts, split ? "split" : "unified", (layout) =>
              viewer.choose({ layout }),
            ),
          button("Copy", () => this.copyCode(), {
            title: "Copy the code after this step",
            "data-key": "copy",
          }),
        ],
      );
    });
  }

  async copyCode() {
    const lines = this.page.code.rows.filter((row) => row.new !== undefined).map((row) => row.new);
    const copied = await copy(h("div", { html: `${lines.join("\n")}\n` }).textContent);
    this.viewer.notice.show(
      h("span", {}, copied ? "Copied." : "The browser does not allow copying here."),
    );
  }

  key(event) {
    const move = { ArrowLeft: -1, ArrowRight: 1 }[event.key];
    if (!move) return;
    event.preventDefault();
    const tabs = [...this.tabs.children];
    const next = tabs.at((tabs.indexOf(event.target) + move) % tabs.length);
    next.focus();
    next.click();
  }
}
