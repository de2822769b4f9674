"""What the tests of the graph optimisations share."""

import io
from contextlib import redirect_stdout
from textwrap import dedent

import numpy as np

import explorer as ex
from explorer.analysis.verify import verify
from explorer.runtime.values import equal


def after(source, *passes):
    """The module after `to_anf` and these passes. Each result must verify and parse back."""
    module = ex.passes.to_anf(ex.parse(dedent(source)))
    for step in passes:
        module = (getattr(ex.passes, step) if isinstance(step, str) else step)(module)
        verify(module)
        ex.assert_structural_equal(ex.parse(str(module), module.constants), module)
    return module


def becomes(source, expected, *passes):
    ex.assert_structural_equal(after(source, *passes)["main"], after(expected)["main"])


def stays(source, *passes):
    module = after(source)
    for name in passes:
        assert getattr(ex.passes, name)(module) is module


def remarks(source, name, applied=True):
    _, found = getattr(ex.passes, name).apply(after(source))
    return "\n".join(remark.message for remark in found if remark.applied == applied)


def gives(module, args, expected, printed=""):
    """The result holds on the interpreter and on code compiled with no further optimisation."""
    for engine in (ex.interpret(module), ex.compile(module, ex.default_pipeline().only())):
        with redirect_stdout(io.StringIO()) as output:
            actual = engine(*args)
        close = equal(actual, expected, lambda a, b: np.allclose(a, b, 1e-5, equal_nan=True))
        assert close, f"{actual} is not {expected}"
        assert output.getvalue() == printed
