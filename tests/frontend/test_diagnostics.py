"""Mistakes that beginners make. Each message points at the line and says how to mend it."""

import re
from pathlib import Path

import pytest

import explorer as ex

GOLDEN = Path(__file__).parent / "golden"
_parts = re.split(r"^# (.*)\n", (GOLDEN / "mistakes.txt").read_text(encoding="utf-8"), flags=re.M)
MISTAKES = dict(zip(_parts[1::2], _parts[2::2], strict=True))


def diagnose(text):
    with pytest.raises(ex.DiagnosticError) as caught:
        ex.parse(text)
    return caught.value


@pytest.mark.parametrize("name", MISTAKES)
def test_mistake_has_a_line_a_caret_and_a_hint(name):
    error = diagnose(MISTAKES[name])
    assert MISTAKES[name].split("\n")[error.line - 1] in str(error)
    assert "^" in str(error)
    assert error.hint


def test_messages(golden):
    text = "".join(f"# {name}\n{diagnose(program)}\n\n" for name, program in MISTAKES.items())
    golden(GOLDEN / "messages.txt", text)


def test_a_notebook_shows_no_traceback():
    shown = diagnose(MISTAKES["a misspelt operator"])._render_traceback_()
    assert len(shown) == 4
    assert "sofmax" in shown[0]


def test_the_caret_counts_characters_not_bytes():
    error = diagnose("def main(größe: f32):\n    return größe + wrong\n")
    code, carets = error.span.excerpt().split("\n")
    assert code[carets.index("^") :] == "wrong"
