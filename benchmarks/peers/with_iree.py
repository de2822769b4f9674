"""IREE, compiled for this CPU from the StableHLO that JAX writes."""

import numpy as np
from iree import compiler, runtime

from benchmarks.peers.with_xla import jitted

OPTIONS = [
    "--iree-llvmcpu-target-cpu=host",
    "--iree-opt-level=O3",
    "--iree-input-demote-f64-to-f32=false",
]


def build(workload, arguments, threads):
    if workload.dtype == np.float64:
        options = [*OPTIONS, "--iree-vm-target-extension-f64"]
    else:
        options = OPTIONS
    text = jitted(workload).lower(*arguments).as_text()
    binary = compiler.compile_str(
        text, target_backends=["llvm-cpu"], input_type="stablehlo", extra_args=options
    )
    module = runtime.load_vm_flatbuffer(
        binary, driver="local-task" if threads > 1 else "local-sync"
    )
    main = module.main
    return lambda *arrays: main(*arrays).to_host()
