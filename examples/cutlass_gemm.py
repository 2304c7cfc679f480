"""Compiles an fp16 GEMM in CUTLASS C++ with trtmc.compile, and runs it in an engine.

./bazelw run //examples:cutlass_gemm -- --architecture 90 --threads 4 --fast_math
"""

from pathlib import Path

import numpy as np
from absl import app, flags

import trtmc
from trtmc.compile import export_library, from_cuda, load_module
from trtmc.runtime import Engine, why_no_gpu

_ARCHITECTURES = flags.DEFINE_multi_string("architecture", "80", "A GPU architecture, from 80 up.")
_THREADS = flags.DEFINE_integer("threads", 0, "Compilations side by side; 0 for every core.")
_FAST_MATH = flags.DEFINE_bool("fast_math", False, "Whether to trade accuracy for speed.")
_OUTPUT = flags.DEFINE_string("output", "gemm.so", "The library to write.")

SIGNATURE = "a: fp16[M, K], b: fp16[N, K] -> c: fp16[M, N] where K % 8 == 0, N % 8 == 0"


def main(_: list[str]) -> int:
    module = from_cuda(
        Path(__file__).with_suffix(".cu"),
        signature=SIGNATURE,
        architectures=_ARCHITECTURES.value,
        threads=_THREADS.value,
        fast_math=_FAST_MATH.value,
    )
    library = export_library(_OUTPUT.value, module)
    print(f"Wrote {library}, for {', '.join(load_module(library).architectures)}")

    rng = np.random.default_rng(0)
    a, weights = (rng.standard_normal((rows, 520)).astype(np.float16) for rows in (333, 1000))
    builder = trtmc.EngineBuilder()
    rows = builder.add_input("a", "float16", (-1, 520))
    builder.add_output("c", trtmc.load_kernel(library).add_to(builder.network, rows, weights))
    builder.add_profile({"a": [(1, 520), (256, 520), (4096, 520)]})
    plan = builder.build()
    if cause := why_no_gpu():
        print(f"The engine is built. Executing it needs a GPU, and {cause}.")
        return 0
    expected = a.astype(np.float32) @ weights.astype(np.float32).T
    close = np.allclose(Engine(plan).run({"a": a})["c"], expected, rtol=1e-3, atol=1e-3)
    print(f"The result {'matches' if close else 'differs from'} NumPy's")
    return 0 if close else 1


if __name__ == "__main__":
    app.run(main)
