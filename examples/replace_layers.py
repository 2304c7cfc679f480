"""Finds a LayerNorm that is spelled out in nine layers, replaces it, and verifies the swap.

./bazelw run //examples:replace_layers
"""

from pathlib import Path
from typing import Any

import numpy as np
from absl import app

import trtmc
from trtmc import graph
from trtmc.runtime import why_no_gpu

LIBRARY = Path(__file__).parents[1] / "kernels/layer_norm/layer_norm.so"
WEIGHT, BIAS = np.random.default_rng(0).standard_normal((2, 1, 768), np.float32)
EPS = np.full((1, 1), 1e-5, np.float32)


def add_layer_norm(network: Any, trt: Any, x: Any) -> Any:
    def named(name: str, layer: Any) -> Any:
        layer.name = name
        return layer.get_output(0)

    op, average = trt.ElementWiseOperation, trt.ReduceOperation.AVG
    weight, bias, eps = (
        network.add_constant(a.shape, a).get_output(0) for a in (WEIGHT, BIAS, EPS)
    )
    mean = named("mean", network.add_reduce(x, average, 1 << 1, True))
    centred = named("centre", network.add_elementwise(x, mean, op.SUB))
    y = named("square", network.add_elementwise(centred, centred, op.PROD))
    y = named("variance", network.add_reduce(y, average, 1 << 1, True))
    y = named("guard", network.add_elementwise(eps, y, op.SUM))
    y = named("root", network.add_unary(y, trt.UnaryOperation.SQRT))
    y = named("divide", network.add_elementwise(centred, y, op.DIV))
    y = named("scale", network.add_elementwise(weight, y, op.PROD))
    return named("shift", network.add_elementwise(y, bias, op.SUM))


def main(_: list[str]) -> None:
    builder = trtmc.EngineBuilder()
    x = builder.add_input("x", "float32", (-1, 768))
    builder.add_output("y", add_layer_norm(builder.network, builder.trt, x))
    builder.add_profile({"x": [(1, 768), (256, 768), (16384, 768)]})

    kernel = trtmc.load_kernel(LIBRARY)
    print(*graph.replace_all(builder.network, "layer_norm", kernel), sep="\n")
    if cause := why_no_gpu():
        print(f"Verifying needs a GPU, and {cause}.")
    else:
        print(*graph.verify(builder.network), sep="\n")
    print(f"Built an engine of {len(builder.build())} bytes")


if __name__ == "__main__":
    app.run(main)
