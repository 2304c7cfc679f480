"""Builds GPT-2 with a CuTe DSL kernel in place of its residual adds, and generates text.

./bazelw run //examples:gpt2_residual_add
"""

from pathlib import Path
from typing import Any

from absl import app, flags

import trtmc
from trtmc import graph
from trtmc.runtime import TextGenerator, why_no_gpu

_MODEL = flags.DEFINE_string("model", "openai-community/gpt2", "A GPT-2 of width 768.")
_OUTPUT = flags.DEFINE_string("output", "model.bundle", "The bundle to write.")
_PROMPT = flags.DEFINE_string("prompt", "Hello", "The text to continue.")
_PRECISION = flags.DEFINE_string("precision", "fp16", "With fp32, only the kernel is in fp16.")
_LEVEL = flags.DEFINE_integer("optimization_level", None, "TensorRT's; 0 builds soonest.")
_OPTIMIZE = flags.DEFINE_bool(
    "optimize", True, "In fp16 and with a GPU, use trtmc's kernels for the rest of the model."
)

LIBRARY = Path(__file__).with_name("residual_add.so")


def main(_: list[str]) -> None:
    kernel = trtmc.load_kernel(LIBRARY, "run", name="my_family.residual_add")

    def swap_residual_adds(network: Any, engine_index: int) -> None:
        for add in graph.layers(network, "h.*.residual"):
            inputs = [add.get_input(0), add.get_input(1)]
            outputs = [add.get_output(0)]
            print(graph.replace(network, inputs=inputs, outputs=outputs, kernel=kernel, cast=True))

    trtmc.build(
        trtmc.BuildRequest(
            model_dir=_MODEL.value,
            output_path=_OUTPUT.value,
            precision=_PRECISION.value,
            graph_transform=swap_residual_adds,
            optimization_level=_LEVEL.value,
            optimize=_OPTIMIZE.value and _PRECISION.value == "fp16" and not why_no_gpu(),
        )
    )
    if cause := why_no_gpu():
        print(f"Generating text needs a GPU, and {cause}. Stopping here.")
    else:
        print(_PROMPT.value + TextGenerator(_OUTPUT.value).generate(_PROMPT.value).text)


if __name__ == "__main__":
    app.run(main)
