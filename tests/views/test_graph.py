import subprocess
import sys
from xml.etree import ElementTree

import graphviz

import explorer as ex
from explorer.views.drawing import label, new_drawing, to_svg
from explorer.views.graph import REACH, WINDOW, graph
from tests.support import NETWORK


def parts(drawing, kind):
    """The text and the classes of each node, edge or cluster, as it is drawn."""
    groups = ElementTree.fromstring(to_svg(drawing)).iter("{http://www.w3.org/2000/svg}g")
    return [
        (" ".join("".join(group.itertext()).split()), group.get("class").split())
        for group in groups
        if kind in group.get("class", "").split()
    ]


def texts(drawing, kind="node"):
    return sorted(text for text, _ in parts(drawing, kind))


def test_types_are_on_the_edges_and_scalars_in_their_boxes():
    drawing = graph(ex.parse("def main(x: f32[n]):\n    y = x * 2.0\n    return y\n"))
    assert isinstance(drawing, graphviz.Digraph)
    assert texts(drawing) == ["return", "x", "y = multiply(·, 2.0)"]
    assert texts(drawing, "edge") == ["f32[n]", "f32[n]"]


def test_added_changed_and_removed_nodes_carry_a_sign():
    head = "def main(x: f32[4]):\n    a = exp(x)\n"
    before = ex.parse(head + "    b = sin(a)\n    c = a + b\n    return c\n")
    after = ex.parse(head + "    d = cos(x)\n    c = a * d\n    return c\n")
    expected = ["+ d = cos", "a = exp", "return", "x", "~ c = multiply", "− b = sin"]
    assert texts(graph(after, before)) == expected


def test_fusion_adds_clusters_and_changes_no_node():
    drawing = ex.trace(NETWORK)["fuse_ops"].graph()
    assert texts(drawing, "cluster").count("+ fused") >= 3
    assert all("same" in classes for _, classes in parts(drawing, "node"))
    assert sum("matmul" in text for text in texts(drawing)) == 3


def test_a_reader_of_a_buffer_hangs_on_the_kernel_that_wrote_it():
    trace = ex.trace("def main(x: f32[4]):\n    return exp(x)\n")
    edges = trace["rewrite_kernel_calls"].graph().source
    names = {
        line.split()[0]: line
        for line in edges.splitlines()
        if "[label=" in line and "->" not in line
    }
    (last,) = (name for name, line in names.items() if "return" in line)
    (source,) = (line.split()[0] for line in edges.splitlines() if f"-> {last} " in line)
    assert "_exp" in names[source]


def test_branches_and_local_functions_are_clusters():
    module = ex.parse(
        "def main(n: i64, v: Option[i64]):\n"
        "    def twice(k: i64):\n        return k * 2\n"
        "    match v:\n        case Some(j):\n            return twice(j) + 1 if j > n else j - 1\n"
        "        case Nothing():\n            return n + 1\n"
    )
    expected = ["case Nothing()", "case Some(j)", "def twice", "else", "then"]
    assert texts(graph(module), "cluster") == expected


def test_a_kernel_is_a_loop_nest():
    module = ex.parse(
        "@kernel\ndef fill(A: f32[m, 8]):\n    for i in parallel(m):\n"
        "        for j in range(8):\n            A[i, j] = 1.0\n"
    )
    assert texts(graph(module), "cluster") == [
        "for i in parallel(m)",
        "for j in range(8)",
        "kernel fill",
    ]
    assert texts(graph(module)) == ["A[i, j] = 1.0"]


def test_a_large_graph_collapses_around_its_first_change():
    def chain(middle):
        lines = [f"    v{i + 1} = {middle if i == 500 else 'sin'}(v{i})\n" for i in range(1000)]
        return ex.parse(f"def main(v0: f32[4]):\n{''.join(lines)}    return v1000\n")

    nodes = texts(graph(chain("cos"), chain("sin")))
    assert len(nodes) == WINDOW + 2 and "~ v501 = cos" in nodes
    hidden = [int(text.split()[1]) for text in nodes if text.startswith("…")]
    assert sum(hidden) + WINDOW == 1002


def test_a_value_from_far_above_is_named_again_in_place_of_a_long_edge():
    module = ex.parse(
        "def main(x: f32[4], w: f32[4]):\n" + "    x = x * w\n" * 30 + "    return x\n"
    )
    assert texts(graph(module), "again") == ["w"] * (30 - REACH - 1)


def test_a_label_stays_text_in_dot_and_svg():
    for text in ('<script>alert("x")</script>', "<b>", '"] a -> b [', r"\N \l {a|b} &lt; \\"[:-1]):
        drawing = new_drawing()
        drawing.node("only", label(text))
        assert texts(drawing) == [text]


def test_the_first_drawing_prints_nothing_and_leaves_standard_error_open():
    code = (
        "import sys, explorer as ex\n"
        "ex.trace('def main(x: f32): return x')['parse'].graph()._repr_mimebundle_()\n"
        "sys.stderr.write('mine')"
    )
    assert subprocess.run([sys.executable, "-c", code], capture_output=True).stderr == b"mine"
