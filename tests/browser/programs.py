"""Small programs for the browser tests."""

LAYER = """\
def main(x: f32[m, 8], w: f32[8, 8], b: f32[8]):
    h = x @ w + b
    again = x @ w + b
    y = relu(h * again)
    return tanh(y * 2.0)
"""

SCALARS = """\
def main(n: i64):
    unused = n * 3
    twice = n * 2
    print("twice is", twice)
    return twice + (2 + 3)
"""

LONG = "def main(x: f32):\n    dead = x + 1\n" + "    x = sin(x) + 1\n" * 40 + "    return x\n"

WRONG_PASS = '''
@ex.rewrite
def double_by_squaring(node):
    """x * 2 becomes x * x."""
    match node:
        case ir.Call(ir.Op("multiply"), (x, ir.Constant(c))) if c.ndim == 0 and c == 2:
            return ir.call("multiply", x, x)

wrong = ex.default_pipeline().insert_after("to_anf", double_by_squaring)
'''
