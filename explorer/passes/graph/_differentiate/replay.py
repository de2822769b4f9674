"""The outside of a gradient that needs a tape: make the cells, record, seed, replay, and read."""

from explorer import ir
from explorer.passes.graph._differentiate.duals import adjoint_in, new_cell, read, write, zero_cell
from explorer.passes.graph._differentiate.flatten import MAX_BLOCK_DEPTH
from explorer.passes.graph._differentiate.sweep import is_float
from explorer.passes.graph._differentiate.tape import Recorder, TapedGlobals, cannot_follow
from explorer.passes.graph._inlining import nesting


def taped_gradient(
    function: ir.Function, taped_globals: TapedGlobals, cells: list[ir.Var]
) -> ir.Block:
    """A body that runs `function` on a new tape, and then runs the tape.

    `cells` are the refs with floats that the function captures. It works on copies that hold
    duals, and their last values are written back.
    """
    recorder = Recorder(function, taped_globals)
    builder, duals = recorder.builder, taped_globals.duals
    done = builder.bind(ir.function("", (), ir.make_tuple(), ir.UNIT), "done")
    builder.add(ir.Binding(recorder.tape, ir.call("ref", done), spans=function.spans))
    for cell in cells:
        content = recorder.dual(builder.emit(read(cell)))
        recorder.dual_of[cell] = builder.emit(new_cell(content), f"{cell.name}_dual")
    for param in function.params:
        if is_float(param.type):
            recorder.cells[param] = builder.emit(zero_cell(param), f"{param.name}_cell")
        elif duals.differs(param.type):
            recorder.dual_of[param] = builder.emit(recorder.dual(param), f"{param.name}_dual")

    type = ir.type_of(function.body.result)
    if nesting(function.body) < MAX_BLOCK_DEPTH:
        result = recorder.splice(function.body, type)
    else:  # a long run of early returns prints flat only at the end of a function
        forward = ir.function("", (), recorder.block(function.body, type), duals.type(type))
        result = ir.Call(builder.bind(forward, "forward"), (), type=duals.type(type))
    builder.spans = function.spans
    value = builder.emit(recorder.value(result, type, seed=True), "value")
    for cell in cells:
        content = read(recorder.dual_of[cell])
        write(builder, cell, recorder.value(builder.emit(content), ir.type_of(read(cell))))
    builder.bind(ir.Call(builder.emit(read(recorder.tape), "backward"), (), type=ir.UNIT), "_")

    def adjoint(builder: ir.BlockBuilder, part: ir.Expr, type: ir.Type) -> ir.Expr:
        if not isinstance(type, ir.TensorType):
            raise cannot_follow(f"a parameter that holds a {type}", builder)
        return adjoint_in(ir.field(part, 1)) if is_float(type) else ir.call("zeros_like", part)

    gradients = []
    for param in function.params:
        if param in recorder.cells:
            gradient = adjoint_in(recorder.cells[param])
        else:
            dual, type = recorder.dual(param), ir.type_of(param)
            gradient = duals.convert(
                builder, dual, type, adjoint, "adjoints", to_dual=False, every_part=True
            )
        gradients.append(builder.emit(gradient, f"d_{param.name}"))
    return builder.finish(ir.make_tuple((value, ir.make_tuple(gradients))))
