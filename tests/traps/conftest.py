import pytest

import explorer as ex

ENGINES = {
    "interpreted": ex.interpret,
    "compiled": ex.compile,
    "unoptimised": lambda program: ex.compile(program, ex.default_pipeline().only()),
}


@pytest.fixture(params=ENGINES)
def engine(request):
    """Each way to run a program in turn: all must give the same answer."""
    return ENGINES[request.param]
