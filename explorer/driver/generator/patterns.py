"""Programs that spell out the patterns that passes look for, so that none is left to chance."""

from collections.abc import Iterator

from explorer import dtypes
from explorer.driver.generator.expressions import operations, round_trips, unary_functions
from explorer.driver.generator.scope import indented

_PARAMS = {"x": "f32", "i": "i32", "u": "u8", "xs": "f64[3]", "ks": "i64[3]"}
_NUMBERS = ("0", "1", "2", "4", "3", "(-1)")

_EFFECTS = """\
def main(x: i32, y: i32):
    r = ref(x)
    before = r.value
    r.value = y
    after = r.value
    print(x)
    print(x)
    assert x != 0
    first, second = ref(x), ref(x)
    first.value = y
    unused = x * y
    if x < y:
        product = x * y
    else:
        product = y - x
    return before, after, second.value, product, x - y, y - x, x * y
"""


def _program(expressions: list[str]) -> str:
    params = ", ".join(f"{name}: {type}, {name}2: {type}" for name, type in _PARAMS.items())
    names = [f"v{number}" for number in range(len(expressions))]
    body = [f"{name} = {value}" for name, value in zip(names, expressions, strict=True)]
    return "\n".join([f"def main({params}):", *indented([*body, f"return {', '.join(names)}"])])


def pattern_programs() -> Iterator[str]:
    """Effects; each operator on `x, x` and on small numbers; and each pair that seems to cancel."""
    yield _EFFECTS
    by_operation: dict[str, list[str]] = {}
    for x, type in _PARAMS.items():
        dtype = type.partition("[")[0]
        numbers = [n for n in _NUMBERS if "-" not in n or dtype not in dtypes.UNSIGNED]
        for template in dict.fromkeys(operations(dtype)):
            pairs = [(x, x), (x, f"{x}2"), *((x, n) for n in numbers), ("0", x), ("1", x), ("2", x)]
            by_operation.setdefault(template, []).extend(template.format(*pair) for pair in pairs)
        by_operation.setdefault("power", []).extend(f"{x} ** {n}" for n in range(4))
        twice = (f"{name}({name}({x}))" for name in dict.fromkeys(unary_functions(dtype)))
        by_operation.setdefault("twice", []).extend(twice)
        for y, z in ((f"{x}2", x), ("2", "3")):
            trips = (template.format(x=x, y=y, z=z) for template in round_trips(dtype))
            by_operation.setdefault(f"round trip {z == x}", []).extend(trips)
        itself = (f"{x} {sign} {x}" for sign in ("==", "!=", "<", "<=", ">", ">="))
        by_operation.setdefault("compare", []).extend(itself)
    yield from map(_program, by_operation.values())
