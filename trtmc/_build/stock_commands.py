"""The commands with which trtexec and Polygraphy build a rewritten model."""

import shlex
from collections.abc import Collection, Mapping
from pathlib import Path

from trtmc._base import dtypes
from trtmc._base.dtypes import DType
from trtmc._bundle.runtime_files import PLUGIN
from trtmc._tensorrt.profiles import ShapeRange

_POINTS = ("min", "opt", "max")


def stock_commands(
    model: Path, ranges: Mapping[str, ShapeRange], kernel_types: Collection[DType]
) -> list[str]:
    """Returns a line for each tool, and a note on types if the kernels need one."""
    plugin, plan = model.parent / PLUGIN, model.with_suffix(".plan")
    trtexec = ["trtexec", f"--onnx={model}", f"--staticPlugins={plugin}", f"--saveEngine={plan}"]
    polygraphy = ["polygraphy", "run", str(model), "--trt", "--plugins", str(plugin)]
    for i, point in enumerate(_POINTS if ranges else ()):
        shapes = {name: list(map(str, each[i])) for name, each in ranges.items()}
        quoted = {f"'{name}'" if ":" in name else name: own for name, own in shapes.items()}
        listed = ",".join(f"{name}:{'x'.join(own)}" for name, own in quoted.items())
        trtexec.append(f"--{point}Shapes={listed}")
        polygraphy += [
            f"--trt-{point}-shapes",
            *(f"{n}:[{','.join(s)}]" for n, s in shapes.items()),
        ]
    lines = [shlex.join(trtexec), shlex.join(polygraphy)]
    if dtypes.FLOAT16 in kernel_types:
        lines.append("A kernel is in fp16: before TensorRT 11, add --fp16 to either.")
    return lines
