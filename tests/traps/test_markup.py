"""A user's string stays text wherever the compiler puts it."""

import pytest

import explorer as ex
from tests.support import assert_round_trips

MARKUP = '</script><script>alert("x")</script> \'{0}\' {a|b} %s %0 \\22 "; ret void é'
PROGRAM = f"""
@kernel
def positive(n: i64) -> i64:
    assert n > 0, {MARKUP!r}  # {MARKUP}
    return n

def main(n: i64):
    print({MARKUP!r}, n)
    return {{{MARKUP!r}: positive(n)}}
"""


def test_a_message_a_key_and_printed_text_come_out_as_they_went_in(engine, capsys):
    run = engine(PROGRAM)
    assert run(1) == {MARKUP: 1}
    assert capsys.readouterr().out == f"{MARKUP} 1\n"
    with pytest.raises(ex.RunError) as caught:
        run(0)
    assert MARKUP in str(caught.value).splitlines()[0]


def test_it_survives_the_last_stage_and_a_saved_file(tmp_path):
    trace = ex.trace(PROGRAM)
    assert_round_trips(trace["make_packed_api"].after)
    trace.executable.save(tmp_path / "markup.xvm")
    assert ex.load(tmp_path / "markup.xvm")(1) == {MARKUP: 1}


def test_it_opens_no_tag_in_the_exported_page(tmp_path):
    ex.trace(PROGRAM).save_html(tmp_path / "page.html")
    page = (tmp_path / "page.html").read_text(encoding="utf-8")
    assert "alert(" in page
    assert "<script>alert" not in page
