"""Puts a CUDA C++ kernel into a TensorRT engine, and runs it.

./bazelw run //examples:identity_copy
"""

from pathlib import Path

import numpy as np
from absl import app

import trtmc
from trtmc.byok import add_kernel, load_byok_kernel
from trtmc.runtime import Engine, why_no_gpu

LIBRARY = Path(__file__).with_name("identity_copy_kernel.so")


def main(_: list[str]) -> int:
    load_byok_kernel(LIBRARY, "run", "example.identity_copy")
    print(f"1. Loaded {LIBRARY.name} as example.identity_copy")

    builder = trtmc.EngineBuilder()
    (y,) = add_kernel(
        builder.network,
        kernel_name="example.identity_copy",
        inputs=[builder.add_input("x", "float32", (4, 1000))],
        output_specs=[{"dims": "same_as_input_0", "dtype": "float32"}],
    )
    builder.add_output("y", y)
    print(f"2. Added a TvmFfiKernel layer, with {builder.trt.__name__} {builder.trt.__version__}")

    plan = builder.build()
    print(f"3. Built and serialized the engine: {len(plan)} bytes")

    if cause := why_no_gpu():
        print(f"Executing the engine needs a GPU, and {cause}. Stopping here.")
        return 0
    engine = Engine(plan)
    print("4. Deserialized it")

    x = np.random.default_rng().standard_normal((4, 1000), np.float32)
    result = engine.run({"x": x})["y"]
    print("5. Ran it")

    equal = np.array_equal(result, x)
    print(f"6. The output {'equals' if equal else 'differs from'} the input")
    return 0 if equal else 1


if __name__ == "__main__":
    app.run(main)
