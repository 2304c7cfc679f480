"""What to build. It is checked as it is made, and imports nothing heavy."""

import os
from collections.abc import Callable, Mapping, Sequence
from dataclasses import KW_ONLY, dataclass
from typing import TYPE_CHECKING, Any

from trtmc.dtypes import FLOAT16, FLOAT32, find_dtype
from trtmc.files import PathLike

if TYPE_CHECKING:
    from trtmc.autotune import Tuner
    from trtmc.kernel import Kernel

BACKENDS = ("trt", "trt_rtx")
PRECISIONS = {FLOAT16: "fp16", FLOAT32: "fp32"}
TEXT_GENERATION, INFERENCE = "text_generation", "inference"

_ONLY_FOR_ONNX = ("min_shapes", "opt_shapes", "max_shapes", "kernels")
_ONLY_FOR_CHECKPOINTS = ("max_sequence_length", "max_batch_size", "min_batch_size")


def check_optimization_level(level: object) -> None:
    if level is not None and (type(level) is not int or level not in range(6)):
        raise ValueError(f"optimization_level is {level!r}; use 0 to 5")


def check_tuner(tuner: object) -> None:
    if tuner is not None and not hasattr(tuner, "apply"):
        raise TypeError(f"tuner must be a trtmc.autotune.Tuner, not {tuner!r}")


@dataclass(frozen=True)
class BuildRequest:
    """docs/models.md describes each field."""

    model_dir: PathLike
    output_path: PathLike
    family: str | None = None
    task: str | None = None
    precision: str | None = None
    _: KW_ONLY
    graph_transform: Callable[[Any, int], object] | None = None
    backend: str | None = None
    max_sequence_length: int | None = None
    max_batch_size: int = 1
    optimization_level: int | None = None
    verbose: bool = False
    verify: bool = False
    min_shapes: str | Mapping[str, Sequence[int]] | None = None
    opt_shapes: str | Mapping[str, Sequence[int]] | None = None
    max_shapes: str | Mapping[str, Sequence[int]] | None = None
    kernels: Sequence["Kernel"] = ()
    tuner: "Tuner | None" = None
    optimize: bool = False
    min_batch_size: int = 1
    embed_kernels: bool = False

    def __post_init__(self) -> None:
        for name in ("model_dir", "output_path"):
            if not os.fspath(getattr(self, name)):
                raise ValueError(f"{name} is empty; name a path")
        if self.precision is not None and find_dtype(self.precision) not in PRECISIONS:
            raise ValueError(f"the precision is {self.precision!r}; use fp16 or fp32")
        if self.backend not in (None, *BACKENDS):
            raise ValueError(f"backend is {self.backend!r}; use {' or '.join(BACKENDS)}")
        if self.graph_transform is not None and not callable(self.graph_transform):
            raise ValueError("graph_transform must be a function of (network, engine_index)")
        check_tuner(self.tuner)
        check_optimization_level(self.optimization_level)
        length = 1 if self.max_sequence_length is None else self.max_sequence_length
        for name, size in zip(
            _ONLY_FOR_CHECKPOINTS, (length, self.max_batch_size, self.min_batch_size), strict=True
        ):
            if type(size) is not int or not 1 <= size < 2**31:
                raise ValueError(f"{name} is {size!r}; use a whole number from 1 to 2^31 - 1")
        if self.min_batch_size > self.max_batch_size:
            raise ValueError("min_batch_size is above max_batch_size; raise that too")
        is_onnx = names_onnx(self)
        kind, task = ("an ONNX model", INFERENCE) if is_onnx else ("a checkpoint", TEXT_GENERATION)
        if self.task is not None and str(self.task).replace("-", "_") != task:
            raise ValueError(f"the task is {self.task!r}, but that of {kind} is {task}")
        for name in _ONLY_FOR_CHECKPOINTS if is_onnx else _ONLY_FOR_ONNX:
            if getattr(self, name) and getattr(self, name) != getattr(BuildRequest, name):
                raise ValueError(f"{name} does not apply to {kind}; leave it out")


def names_onnx(request: BuildRequest) -> bool:
    is_file = os.fspath(request.model_dir).lower().endswith(".onnx")
    return request.family == "onnx" or (request.family is None and is_file)
