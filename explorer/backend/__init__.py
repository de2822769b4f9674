"""From lowered IR to code: bytecode for graph functions, and LLVM IR for kernels."""
