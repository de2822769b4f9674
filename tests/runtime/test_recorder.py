import numpy as np

import explorer as ex

REQUIRED = ex.default_pipeline().only()
FACTORIAL = """
def f(n: i64) -> i64:
    print(n)
    assert n >= 0
    return 1 if n == 0 else n * f(n - 1)
"""


def test_a_recording_has_each_instruction_with_registers_and_callers(capsys):
    recording = ex.compile(FACTORIAL, REQUIRED).record(2)
    prints = [step for step in recording if step.instruction.startswith("print")]
    assert [(s.registers[0], s.depth, s.printed) for s in prints] == [
        ("2", 1, 0),
        ("1", 2, 1),
        ("0", 3, 2),
    ]
    assert [caller.function for caller in prints[-1].callers] == ["f", "f"]
    assert prints[0].spans[0].line == 3 and prints[0].registers[1] is None
    assert (recording.value, recording.output, recording.truncated) == (2, ["2", "1", "0"], False)
    assert capsys.readouterr().out == ""


def test_a_recording_ends_at_its_limit_or_at_an_error():
    exe = ex.compile(FACTORIAL, REQUIRED)
    cut = exe.record(10**9, limit=50)
    assert len(cut) == 50 and cut.truncated
    failed = exe.record(-1)
    assert failed.error.line == 4 and failed[-1].instruction.startswith("assert")


def test_buffers_are_live_until_nothing_holds_them():
    exe = ex.compile("def f(x: f32[4]):\n    return -(-(-(-(-(-x)))))", REQUIRED)
    recording = exe.record(np.ones(4, "f4"))
    assert recording[0].buffers == () and recording[0].registers[0] == "f32[4] [1.0, 1.0, 1.0, 1.0]"
    assert recording[-1].buffers[-1].number == 6
    assert max(step.live_bytes for step in recording) == 32
