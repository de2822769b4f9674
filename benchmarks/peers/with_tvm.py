"""TVM's Relax, with its operators fused and its loops untuned."""

import numpy as np
import tvm
from tvm import relax

from benchmarks.peers import as_python


class Tensor:
    """A Relax value with NumPy's spellings."""

    def __init__(self, expression, dtype):
        self.value, self.dtype = relax.BlockBuilder.current().emit(expression), dtype

    @property
    def T(self):
        return lifted(relax.op.permute_dims)(self)


def lifted(operator):
    def call(first, *others, **attributes):
        operands = [
            each.value if isinstance(each, Tensor) else relax.const(each, first.dtype)
            for each in (first, *others)
        ]
        return Tensor(operator(*operands, **attributes), first.dtype)

    return call


for method, name in {"add": "add", "sub": "subtract", "mul": "multiply"}.items():
    setattr(Tensor, f"__{method}__", lifted(getattr(relax.op, name)))
Tensor.__truediv__ = lifted(relax.op.divide)
Tensor.__matmul__ = lifted(relax.op.matmul)

VOCABULARY = {
    name: lifted(operator)
    for name, operator in (vars(relax.op) | vars(relax.op.nn)).items()
    if callable(operator) and not name.startswith("_")
}
VOCABULARY["layer_norm"] = lifted(lambda *operands: relax.op.nn.layer_norm(*operands, axes=-1))


def build(workload, arguments, threads):
    dtype = np.dtype(workload.dtype).name
    params = [relax.Var(f"x{i}", relax.TensorType(a.shape, dtype)) for i, a in enumerate(arguments)]
    builder = relax.BlockBuilder()
    with builder.function("main", params):
        with builder.dataflow():
            result = as_python(workload, VOCABULARY)(*(Tensor(param, dtype) for param in params))
            output = builder.emit_output(result.value)
        builder.emit_func_output(output)
    target = tvm.target.Target({"kind": "llvm", "mcpu": tvm.target.codegen.llvm_get_system_cpu()})
    executable = tvm.compile(relax.get_pipeline("zero")(builder.get()), target)
    main = relax.VirtualMachine(executable, tvm.cpu())["main"]
    return lambda *arrays: np.from_dlpack(main(*arrays))
