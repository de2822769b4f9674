"""The caller's half of the packed convention. The callee's half is its own body."""

from collections.abc import Callable, Sequence

import numpy as np

from explorer import ir
from explorer.analysis.reflection import is_device_context
from explorer.errors import RunError
from explorer.ops.packed import PACKED_PARAMS, Address, type_code_name
from explorer.runtime.values import Value


def call_packed_kernel(
    kernel: ir.Kernel, args: Sequence[Value], run: Callable[[Sequence[Value]], Value]
) -> Value:
    """`args` follow `kernel.interface`. `run` runs the body on values for `kernel.params`."""
    resource, codes, values = None, [], []
    for param, arg in zip(kernel.interface.params, args, strict=True):
        if is_device_context(param):
            resource = arg
            continue
        codes.append(type_code_name(param.type))
        values.append(Address("tensor", arg) if codes[-1] == "tensor" else arg)
    # The last few may be passed as they are, between the packed parameters and the resource.
    unpacked = len(kernel.params) - len(PACKED_PARAMS) - 1
    count = len(values) - unpacked
    result: list[Value] = []
    targets = (values[:count], codes[:count], None, result, None)
    packed: list[Value] = list(map(Address, PACKED_PARAMS, targets))
    packed[PACKED_PARAMS.index("num_args")] = np.int64(count)
    run([*packed, *values[count:], resource])
    if kernel.interface.result_type == ir.UNIT:
        return ()
    if not result:
        raise RunError(f"`{kernel.name}` ended without `set_result`", kernel.spans)
    return result[0]
