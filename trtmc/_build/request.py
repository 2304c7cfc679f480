"""What to build. It is checked as it is made, and imports nothing heavy."""

import math
import os
from collections.abc import Callable, Mapping, Sequence
from dataclasses import KW_ONLY, dataclass
from typing import TYPE_CHECKING, Any

from trtmc._base.dtypes import FLOAT32, PRECISIONS, find_dtype
from trtmc._base.files import PathLike
from trtmc._tensorrt.builder_settings import (
    PoolSizes,
    Shapes,
    check_optimization_level,
    check_tuner,
    parse_pool_sizes,
)

if TYPE_CHECKING:
    from trtmc.autotune import Tuner
    from trtmc.byok.kernel import Kernel

BACKENDS = ("trt", "trt_rtx")
TEXT_GENERATION, INFERENCE = "text_generation", "inference"


_ONLY_FOR_ONNX = (
    *("min_shapes", "opt_shapes", "max_shapes", "profiles", "kernels"),
    *(
        "keep_fp32",
        "force_precision",
        "check",
        "sample_inputs",
        "embed_plugin",
        "scalars_as_vectors",
        "refittable",
    ),
)
_LENGTHS, _BATCHES = (
    ("max_sequence_length", "max_prefill_length"),
    ("max_batch_size", "min_batch_size"),
)
_ONLY_FOR_CHECKPOINTS = (*_LENGTHS, *_BATCHES, "external_weights", "fp32_accumulation")
_NOT_REFITTABLE = ("optimize", "graph_transform", "kernels", "embed_plugin")


@dataclass(frozen=True)
class Profile:
    """One optimization profile: the ranges of a model's dynamic inputs.

    Each is text as for trtexec, such as `"ids:1x16,mask:1x16"`, or a dict from names to shapes.

    Attributes:
        min_shapes: The smallest shape of each dynamic input.
        opt_shapes: The shape to optimize for. By default it is the max shape; alone, it fixes the
            input.
        max_shapes: The largest shape.
    """

    min_shapes: Shapes | None = None
    opt_shapes: Shapes | None = None
    max_shapes: Shapes | None = None


@dataclass(frozen=True)
class BuildRequest:
    """What `trtmc.build` is to build, and how.

    Attributes:
        model_dir: A Hugging Face checkpoint's folder or its name on the Hub, or an `.onnx` file.
        output_path: The bundle to write.
        family: A `model_type`, such as `"llama"`, or `"onnx"`. By default, the model's own.
        task: `"text_generation"` for a checkpoint, and `"inference"` for an ONNX model.
        precision: `"fp16"`, `"bf16"` or `"fp32"`. By default the model's own, but fp16 for a
            checkpoint in bf16.
        graph_transform: Called with each network and its engine's index just before it is built, to
            edit it in place.
        backend: `"trt"` or `"trt_rtx"`. By default, the one that is installed.
        max_sequence_length: For a checkpoint, the prompt and the new tokens together.
        max_batch_size: For a checkpoint, the most sequences at once.
        optimization_level: TensorRT's, from 0 to 5.
        verbose: Whether to log all that TensorRT says.
        verify: Whether to check each kernel against the layers that it replaces.
        min_shapes: For an ONNX model, as in a `Profile`.
        opt_shapes: For an ONNX model, as in a `Profile`.
        max_shapes: For an ONNX model, as in a `Profile`.
        kernels: Those to bind to an ONNX model's operators, by their names.
        tuner: Tunes the kernels that have a search.
        optimize: Whether to use trtmc's own kernels where they are faster.
        min_batch_size: For a checkpoint. A smaller batch is padded while it decodes.
        embed_kernels: Whether to put the kernel libraries into the bundle.
        profiles: An ONNX model's further optimization profiles.
        keep_fp32: The ONNX nodes to keep in fp32, by name, glob or operator.
        force_precision: The ONNX nodes to convert, though they are at risk in 16 bits.
        tf32: Whether fp32 matmuls and convolutions may use TF32.
        timing_cache_file: A file of the times of TensorRT's tactics, which is read and extended.
        mem_pool_size: Limits of memory pools, such as `"workspace:2G"`, or bytes by the pool's
            name.
        check: Whether to compare an ONNX model's engine with ONNX Runtime in fp32.
        sample_inputs: Real inputs, for the check and to choose what stays in fp32. Each is a file
            or a dict of arrays.
        check_tolerance: The largest error that the check accepts. By default, it follows the
            narrowest type.
        cast: Whether to insert the casts that `kernels` need, from and to the model's types.
        embed_plugin: Whether an ONNX model's plan is to carry the plugin and its kernels.
        scalars_as_vectors: Whether to give an ONNX model's inputs and outputs of rank 0 the shape
            `[1]`, as Triton Inference Server needs.
        external_weights: Whether to store a checkpoint's weights once, beside the engines, which
            take them as inputs. By default, above 500 million of them, with `optimize` and no
            `graph_transform`.
        max_prefill_length: For a checkpoint, the most tokens of a prompt that are read at once. By
            default all, and with external weights 2,048.
        refittable: Whether `trtmc.refit` is to be able to give an ONNX model's engine new weights.
        fp32_accumulation: Whether TensorRT's matmuls must accumulate in fp32, for a checkpoint in
            fp16. By default they must, except with `optimize` on 8.6. There it doubles the size of
            their weights.

    Raises:
        ValueError: If a field is out of range, or does not apply to this kind of model.
    """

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
    min_shapes: Shapes | None = None
    opt_shapes: Shapes | None = None
    max_shapes: Shapes | None = None
    kernels: Sequence["Kernel"] = ()
    tuner: "Tuner | None" = None
    optimize: bool = False
    min_batch_size: int = 1
    embed_kernels: bool = False
    profiles: Sequence[Profile] = ()
    keep_fp32: Sequence[str] = ()
    force_precision: Sequence[str] = ()
    tf32: bool = False
    timing_cache_file: PathLike | None = None
    mem_pool_size: PoolSizes | None = None
    check: bool = False
    sample_inputs: Sequence[PathLike | Mapping[str, Any]] = ()
    check_tolerance: float | None = None
    cast: bool = False
    embed_plugin: bool = False
    scalars_as_vectors: bool = False
    external_weights: bool | None = None
    max_prefill_length: int | None = None
    refittable: bool = False
    fp32_accumulation: bool | None = None

    def __post_init__(self) -> None:
        for name in ("model_dir", "output_path"):
            if not os.fspath(getattr(self, name)):
                raise ValueError(f"{name} is empty; name a path")
        if self.precision is not None and find_dtype(self.precision) not in PRECISIONS:
            raise ValueError(f"the precision is {self.precision!r}; use fp16 or fp32, or bf16")
        if self.backend not in (None, *BACKENDS):
            raise ValueError(f"backend is {self.backend!r}; use {' or '.join(BACKENDS)}")
        if self.graph_transform is not None and not callable(self.graph_transform):
            raise ValueError("graph_transform must be a function of (network, engine_index)")
        check_tuner(self.tuner)
        check_optimization_level(self.optimization_level)
        for name in ("external_weights", "fp32_accumulation"):
            if not isinstance(getattr(self, name), bool | None):
                raise ValueError(f"{name} is {getattr(self, name)!r}; use True or False")
        for name in (*_LENGTHS, *_BATCHES):
            if (size := getattr(self, name)) is None and name in _LENGTHS:
                continue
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
        parse_pool_sizes(self.mem_pool_size)
        self._check_onnx_settings()

    def _check_onnx_settings(self) -> None:
        for name, kind, what in (
            ("profiles", Profile, "trtmc.Profile"),
            ("keep_fp32", str, "names, globs or operators"),
            ("force_precision", str, "names, globs or operators"),
            ("sample_inputs", str | os.PathLike | Mapping, "files, or of dicts of arrays"),
        ):
            given = getattr(self, name)
            if not isinstance(given, list | tuple) or not all(isinstance(x, kind) for x in given):
                raise ValueError(f"{name} must be a list of {what}")
        has_16_bits = self.precision is not None and find_dtype(self.precision) != FLOAT32
        for name in ("keep_fp32", "force_precision"):
            if getattr(self, name) and not has_16_bits:
                raise ValueError(f"{name} applies only with the precision fp16 or bf16; give one")
        if self.sample_inputs and not (self.check or has_16_bits):
            raise ValueError("sample_inputs serve a check, or the precision fp16 or bf16; add one")
        for name in _NOT_REFITTABLE + ("sample_inputs",) * has_16_bits if self.refittable else ():
            if getattr(self, name):
                raise ValueError(f"a refit could not repeat what {name} does; leave one out")
        if self.check_tolerance is not None and not self.check:
            raise ValueError("check_tolerance applies only with a check; ask for one")
        if not 0 <= (self.check_tolerance or 0) < math.inf:
            raise ValueError(f"check_tolerance is {self.check_tolerance}; use a number from 0 up")


def profiles_of(request: BuildRequest) -> list[Profile]:
    """Returns at least one. The request's own three shapes, if it has any, are the first."""
    first = Profile(request.min_shapes, request.opt_shapes, request.max_shapes)
    has_own = first.min_shapes or first.opt_shapes or first.max_shapes
    return [first, *request.profiles] if has_own or not request.profiles else [*request.profiles]


def names_onnx(request: BuildRequest) -> bool:
    is_file = os.fspath(request.model_dir).lower().endswith(".onnx")
    return request.family == "onnx" or (request.family is None and is_file)
