"""One expression is computed by the folder, the VM, scalar code and vector code. All must agree."""

import numpy as np
import pytest

import explorer as ex

FLOATS = [np.inf, -np.inf, np.nan, -0.0, 0.0, -1.0]
FALSE_IDENTITIES = (
    "x - x, x * 0, x + 0.0, x + -0.0, x - 0.0, 0.0 - x, x / x, x == x, "
    "np.maximum(x, 1), np.maximum(1, x), np.minimum(x, 1), np.minimum(1, x)"
)
DIVISIONS = "a // b, a % b"


def spelled(values):
    """Text tells -0.0 from 0.0 and finds NaN equal to itself, which `==` does not."""
    return [repr(np.asarray(value).tolist()) for value in values]


def in_numpy(x):
    with np.errstate(all="ignore"):
        return spelled(eval(FALSE_IDENTITIES, {"np": np, "x": x}))


@pytest.mark.parametrize(("name", "dtype"), [("f32", np.float32), ("f64", np.float64)])
def test_false_identities_of_floats_are_not_applied(engine, name, dtype):
    known = "".join(
        f"def known{i}():\n    x = {name}('{value}')\n    return {FALSE_IDENTITIES}\n"
        for i, value in enumerate(FLOATS)
    )
    run = engine(f"""
import numpy as np
def scalar(x: {name}): return {FALSE_IDENTITIES}
def tensor(x: {name}[n]): return {FALSE_IDENTITIES}
{known}""")
    for i, value in enumerate(map(dtype, FLOATS)):
        assert spelled(run["scalar"](value)) == in_numpy(value)
        assert spelled(run[f"known{i}"]()) == in_numpy(value)
    whole_vectors_and_a_tail = np.array(FLOATS * 11, dtype)
    assert spelled(run["tensor"](whole_vectors_and_a_tail)) == in_numpy(whole_vectors_and_a_tail)


@pytest.mark.parametrize("bits", [32, 64])
def test_division_floors_and_never_traps(engine, bits):
    name, least = f"i{bits}", -(2 ** (bits - 1))
    rows = [(-1, 2, -1, 1), (7, -2, -4, -1), (7, 0, 0, 0), (least, -1, least, 0)]
    each = "".join(
        f"def known{i}():\n    a, b = {name}({a}), {name}({b})\n    return {DIVISIONS}\n"
        f"def by_literal{i}(a: {name}[n]): return a // {b}, a % {b}\n"
        for i, (a, b, _, _) in enumerate(rows)
    )
    run = engine(f"""
def scalar(a: {name}, b: {name}): return {DIVISIONS}
def tensor(a: {name}[n], b: {name}[n]): return {DIVISIONS}
@kernel
def native(a: {name}, b: {name}, out: {name}[2]):
    out[0], out[1] = {DIVISIONS}
{each}""")
    table = np.array(rows * 9, f"int{bits}")
    np.testing.assert_array_equal(run["tensor"](table[:, 0], table[:, 1]), table.T[2:])
    for i, (a, b, *expected) in enumerate(rows):
        out = np.ones(2, table.dtype)
        run["native"](a, b, out)
        assert out.tolist() == list(run["scalar"](a, b)) == list(run[f"known{i}"]()) == expected
        assert np.ravel(run[f"by_literal{i}"]([a])).tolist() == expected


def test_a_product_of_bytes_wraps(engine):
    assert engine("def main(x: i8): return i8(127) * i8(127), x * x")(127) == (1, 1)


def test_special_constants_keep_their_bits_through_text_native_code_and_a_file(tmp_path):
    literals = ['f64("inf")', 'f64("nan")', "f64(-0.0)", "f64(0.1) + f64(0.2)"]
    stores = "".join(f"    out[{i}] = {literal}\n" for i, literal in enumerate(literals))
    trace = ex.trace(f"""
@kernel
def _fill(out: f64[4]):
{stores}
def main(): return call_kernel(_fill, (), f64[4]), ({", ".join(literals)})
""")
    ex.compile(trace["make_packed_api"].text).save(tmp_path / "bits.xvm")
    for values in ex.load(tmp_path / "bits.xvm")():
        assert np.array(values).tobytes() == np.array([np.inf, np.nan, -0.0, 0.1 + 0.2]).tobytes()


def test_a_long_sum_of_varied_values_is_accurate_fused_or_not(engine):
    x = np.random.default_rng(0).random(20_000_000, np.float32)
    total = x.sum(dtype=np.float64)
    results = engine("def main(x: f32[n]): return sum(x), mean(x), sum(x * 2)")(x)
    # One running f32 total would be wrong by about 1e-4 here.
    assert results == pytest.approx((total, total / x.size, 2 * total), rel=1e-6)
