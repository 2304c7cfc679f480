"""One operation, compiled six ways, in one engine. BUILD.bazel has the six rules.

./bazelw run //examples/six_ways
"""

from pathlib import Path

import numpy as np
from absl import app

import trtmc
from trtmc.runtime import Engine, why_no_gpu

WAYS = ("nvcc", "nvrtc", "cubin", "cutlass", "cutedsl", "triton")


def main(_: list[str]) -> int:
    builder = trtmc.EngineBuilder()
    inputs = [builder.add_input(name, "float32", (-1,)) for name in "xy"]
    for way in WAYS:
        kernel = trtmc.load_kernel(Path(__file__).with_name(f"axpy_{way}.so"))
        builder.add_output(way, kernel.add_to(builder.network, *inputs, a=2.5))
    builder.add_profile({name: [(0,), (4096,), (1 << 20,)] for name in "xy"})
    plan = builder.build()
    if cause := why_no_gpu():
        print(f"The engine is built. Executing it needs a GPU, and {cause}.")
        return 0

    engine, errors = Engine(plan), dict.fromkeys(WAYS, 0.0)
    for size in (0, 1, 4096, 100_003):
        x, y = np.random.default_rng().standard_normal((2, size), np.float32)
        for way, z in engine.run({"x": x, "y": y}).items():
            errors[way] = np.abs(z - (2.5 * x + y)).max(initial=errors[way])
    for way, error in errors.items():
        print(f"{way}: {'matches' if error < 2e-6 else 'differs from'} NumPy, within {error:.1e}")
    return 0 if all(each < 2e-6 for each in errors.values()) else 1


if __name__ == "__main__":
    app.run(main)
