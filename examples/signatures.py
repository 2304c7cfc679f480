"""A kernel that carries its signature goes into a network with no specs, and can be called.

./bazelw run //examples:signatures
"""

from pathlib import Path

import numpy as np
from absl import app

import trtmc
from trtmc.errors import SignatureError
from trtmc.runtime import Engine, why_no_gpu

LIBRARY = Path(__file__).parents[1] / "kernels/layer_norm/layer_norm.so"


def main(_: list[str]) -> None:
    kernel = trtmc.load_kernel(LIBRARY)
    print(f"{kernel.name}: {' '.join(kernel.signature.split())}")

    rng = np.random.default_rng(0)
    weight, bias = rng.standard_normal((2, 768)).astype(np.float16)
    builder = trtmc.EngineBuilder()
    x = builder.add_input("x", "float16", (-1, 768))
    try:
        kernel.add_to(builder.network, x, weight[:512], bias)
    except SignatureError as error:
        print(f"A wrong call is refused: {error}")

    builder.add_output("y", kernel.add_to(builder.network, x, weight, bias, eps=1e-6))
    builder.add_profile({"x": [(1, 768), (64, 768), (4096, 768)]})
    plan = builder.build()
    if cause := why_no_gpu():
        print(f"The engine is built. Executing it needs a GPU, and {cause}.")
        return

    rows = rng.standard_normal((100, 768)).astype(np.float16)
    agree = np.array_equal(Engine(plan).run({"x": rows})["y"], kernel(rows, weight, bias, eps=1e-6))
    print(f"The engine and the direct call agree: {agree}")


if __name__ == "__main__":
    app.run(main)
