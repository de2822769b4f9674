"""The classical analyses, on the VM's bytecode: control flow, dataflow and registers."""

from explorer.analysis.flow.analyses import constant_propagation, liveness, reaching_definitions
from explorer.analysis.flow.assignment import RegisterAssignment, assign_registers
from explorer.analysis.flow.cfg import (
    BasicBlock,
    ControlFlowGraph,
    control_flow_graph,
    reverse_postorder,
)
from explorer.analysis.flow.dominance import dominance_frontiers, dominator_tree, natural_loops
from explorer.analysis.flow.ranges import interference_graph, live_ranges
from explorer.analysis.flow.solver import Analysis, Solution, solve

__all__ = [
    "Analysis",
    "BasicBlock",
    "ControlFlowGraph",
    "RegisterAssignment",
    "Solution",
    "assign_registers",
    "constant_propagation",
    "control_flow_graph",
    "dominance_frontiers",
    "dominator_tree",
    "interference_graph",
    "live_ranges",
    "liveness",
    "natural_loops",
    "reaching_definitions",
    "reverse_postorder",
    "solve",
]
