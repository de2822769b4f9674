"""The graph, the result, source links, editing, the back end and the VM."""

import re
from pathlib import Path
from xml.etree import ElementTree

import pytest

from tests.browser.programs import LAYER, SCALARS

expect = pytest.importorskip("playwright.sync_api").expect


def test_the_graph_marks_changes_and_pans_zooms_and_saves(explore, notebook):
    explorer, page = explore(LAYER), notebook.page
    explorer.select("cse")
    explorer.tab("graph")
    expect(explorer.find("g.edge", "f32[m, 8]").first).to_be_visible()
    expect(explorer.find("g.node.removed").last).to_have_text(re.compile("− again = add"))
    expect(explorer.find("g.node.changed")).to_have_text(re.compile(r"~ \w+ = multiply"))
    explorer.select("fuse_ops")
    expect(explorer.find("g.cluster.dataflow")).to_have_count(1)
    expect(explorer.find("g.cluster.fused").first).to_contain_text("+ fused")
    explorer.select("rewrite_kernel_calls")
    expect(explorer.find("g.node.added").first).to_have_text(re.compile(r"\+ .*"))

    drawing, canvas = explorer.find(".xp-drawing svg"), explorer.find(".xp-canvas").bounding_box()
    before = drawing.bounding_box()
    page.mouse.move(canvas["x"] + 20, canvas["y"] + 20)
    page.mouse.down()
    page.mouse.move(canvas["x"] + 70, canvas["y"] + 50, steps=2)
    page.mouse.up()
    assert drawing.bounding_box()["x"] == pytest.approx(before["x"] + 50, abs=1)
    explorer.button("Zoom in").click()
    assert drawing.bounding_box()["width"] == pytest.approx(before["width"] * 1.25, abs=1)

    explorer.select("legalize_ops")
    explorer.find('select[aria-label="Function"]').select_option(index=0)
    expect(explorer.find("g.cluster.loop", "for ")).to_have_count(2)
    with page.expect_download() as download:
        explorer.button("Save SVG").click()
    saved = ElementTree.fromstring(Path(download.value.path()).read_bytes())
    assert saved.tag.endswith("svg") and "range(8)" in "".join(saved.itertext())


def test_edited_inputs_run_the_selected_stage(explore):
    program = "def main(x: f32[m, 2], k: f32):\n    print('k is', k)\n    return x * k + 1.0\n"
    explorer = explore(program)
    result = explorer.result
    expect(result.locator(".xp-launches")).to_have_text("1 kernel launch")
    expect(result.locator(".xp-bytes")).to_have_text("32 B allocated")
    expect(result.locator(".xp-measures")).to_contain_text(re.compile(r"\d (µs|ms|s)"))

    explorer.select("to_anf")
    x, k = (explorer.root.get_by_label(name, exact=True) for name in "xk")
    x.fill("[[1, 2], [3, 4]]")
    k.fill("10")
    explorer.button("Run this stage").click()
    expect(result.locator("td")).to_have_text(["11", "21", "31", "41"])
    expect(result).to_contain_text("after to_anf, interpreted")
    expect(result.locator(".xp-printed")).to_have_text("k is 10.0")
    assert (
        result.locator(".xp-heat-map").evaluate("e => e.decode().then(() => e.naturalWidth)") == 2
    )

    k.fill("11")
    k.press("Enter")
    expect(result.locator(".xp-change")).to_have_text("differs from the last run by up to 4")
    x.fill("[1, 2, 3]")
    x.press("Enter")
    expect(result.locator(".xp-error")).to_contain_text("ArgumentError")


def test_a_source_line_is_followed_to_assembly_and_back(explore):
    program = "def main(x: f32[64]):\n    s = sum(x)\n    r = sqrt(x)\n    return s, r\n"
    explorer = explore(program)
    explorer.button("Source").click()
    source = explorer.find(".xp-source-lines")
    linked = explorer.code.locator(".xp-linked")
    for step, text in (
        ("to_anf", "sqrt(x)"),
        ("legalize_ops", "sqrt("),
        ("emit_bytecode", "call_kernel _sqrt"),
        ("emit_llvm", "llvm.sqrt"),
        ("emit_assembly", re.compile(r"\b[vf]?sqrt")),
    ):
        source.locator('[data-line="2"]').click()
        explorer.select(step)
        expect(linked.first).to_be_attached()
        expect(linked.filter(has_text=text)).to_have_count(0)
        source.locator('[data-line="3"]').click()
        line = linked.filter(has_text=text).last
        expect(line).to_be_attached()
        line.click()
        expect(source.locator(".xp-linked")).to_have_attribute("data-line", "3")
        expect(source.locator("mark").first).to_have_text("sqrt")

    explorer.select("to_anf")
    explorer.tab("graph")
    expect(explorer.find("g.node.linked")).to_have_text(re.compile("r = sqrt"))
    explorer.find("g.node", "s = sum").click()
    expect(source.locator(".xp-linked")).to_have_attribute("data-line", "2")


def test_an_edit_recompiles_and_a_mistake_keeps_the_last_good_trace(explore, notebook):
    explorer, keyboard = explore(SCALARS, ", 5"), notebook.page.keyboard
    explorer.select("to_anf")
    explorer.button("Source").click()
    explorer.button("Edit").click()
    for key in ("ArrowDown", "ArrowDown", "End"):
        keyboard.press(key)
    keyboard.type(" + m")
    fault = explorer.find(".xp-fault")
    expect(fault).to_contain_text("m")
    expect(fault).to_have_attribute("data-line", "3")
    expect(explorer.code).to_contain_text("twice: i64 = n * 2")
    expect(explorer.result.locator(".xp-scalar")).to_have_text("15")

    keyboard.press("Backspace")
    keyboard.type("100")
    expect(explorer.result.locator(".xp-scalar")).to_have_text("115")
    expect(fault).to_be_hidden()
    expect(explorer.code).to_contain_text("+ 100")
    explorer.shows(step="to_anf")


def test_llvms_passes_other_targets_and_explanations(explore):
    explorer = explore("def main(x: f32[n]):\n    return relu(x)\n")
    tooltip = explorer.find(".xp-tooltip")
    explorer.select("to_anf")
    explorer.code.locator(".xb", has_text="relu").first.hover()
    expect(tooltip).to_contain_text(re.compile(r"relu: \w"))
    explorer.select("emit_bytecode")
    explorer.code.locator(".xb", has_text="call_kernel").hover()
    expect(tooltip).to_contain_text(re.compile(r"call_kernel: \w"))

    explorer.button("The steps inside optimize_llvm").click()
    explorer.select("optimize_llvm/sroa")
    expect(explorer.code.locator(".xp-removed", has_text="alloca").first).to_be_attached()
    explorer.tab("graph")
    expect(explorer.find("g.node.changed").first).to_be_attached()
    expect(explorer.find("g.edge", "true").first).to_be_attached()

    explorer.select("emit_assembly")
    targets = explorer.find('select[aria-label="Target"]')
    menu = targets.element_handle()
    for name, sign in (
        ("x86-64", "rdi"),
        ("AArch64", "x0"),
        ("RISC-V", "a0"),
        ("WebAssembly", "local.get"),
    ):
        targets.select_option(label=name)
        expect(explorer.code).to_contain_text(re.compile(rf"\b{sign}\b"))
    assert menu.evaluate("e => e.isConnected")  # no answer replaced it, as it may be open


def test_the_vm_steps_both_ways_and_the_chart_shows_reuse(explore):
    program = (
        "def _step(x: f32[4, 4], n: i64) -> f32[4, 4]:\n"
        "    if n == 0:\n        return x\n"
        "    return _step(x @ x, n - 1) @ x\n"
        "def main(x: f32[4, 4], n: i64):\n    return _step(x @ x @ x @ x @ x, n) @ x\n"
    )
    explorer = explore(program, ", np.eye(4, dtype='f4'), 1")
    explorer.select("allocate_registers")
    explorer.tab("vm")
    counter, state = explorer.find(".xp-counter"), explorer.find(".xp-machine-state")
    expect(state.locator(".xp-registers")).to_contain_text("r0 f32[4, 4] [1.0, 0.0")
    expect(state.locator(".xp-buffers")).to_contain_text("none")
    position = 1
    while state.locator(".xp-stack > div").count() < 2:
        explorer.button("Step ▸").click()
        position += 1
        expect(counter).to_contain_text(f"Instruction {position} of")
    expect(state.locator(".xp-stack code")).to_have_text(["_step", "main"])
    expect(state.locator(".xp-buffers")).to_contain_text("#1")
    explorer.button("◂ Back").click()
    expect(state.locator(".xp-stack code")).to_have_text(["main"])
    expect(explorer.find(".xp-current")).to_contain_text("call _step")
    explorer.button("Continue").click()
    expect(state.locator(".xp-outcome td").first).to_have_text("1")

    explorer.tab("memory")
    before, after = (explorer.find(".xp-chart").nth(i) for i in (0, 1))
    expect(before.locator(".xp-lane")).to_have_count(5)
    expect(after.locator(".xp-bar")).to_have_count(5)
    assert after.locator(".xp-lane").count() < 5

    explorer.tab("registers")
    expect(explorer.find(".xp-plate:has(svg) h4")).to_have_text(["Live ranges", "Interference"])


def test_the_memory_chart_and_the_vm_follow_the_inputs(explore):
    explorer = explore("def main(x: f32[n]):\n    return exp(x)\n")
    box = explorer.root.get_by_label("n", exact=True)
    explorer.select("plan_memory")
    for tab, size, text in (("memory", 7, "n = 7"), ("memory", 9, "n = 9"), ("vm", 11, "f32[11]")):
        explorer.tab(tab)
        box.fill(str(size))
        box.press("Enter")
        expect(explorer.find(".xp-stage")).to_contain_text(text)


def test_the_parse_step_shows_tokens_and_the_syntax_tree(explore):
    explorer = explore(SCALARS)
    explorer.tab("tokens")
    expect(explorer.find(".xp-token").first).to_have_text("defkeyword")
    explorer.tab("syntax")
    explorer.find(".xp-tree [data-keys]", "BinOp Mult").last.click()
    expect(explorer.find(".xp-source-lines .xp-linked")).to_have_attribute("data-line", "3")
