"""From an ONNX model to a folder in which it calls kernels, for any of TensorRT's builders."""

import hashlib
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

from trtmc._base.extras import require
from trtmc._base.files import PathLike, atomic_folder, check_new_folder, existing_file
from trtmc._base.log import say
from trtmc._base.overwrites import operation
from trtmc._build.stock_commands import stock_commands
from trtmc._bundle.folders import write_folder
from trtmc._bundle.kernel_files import listed_members
from trtmc._bundle.runtime_files import RTX_ALIAS, RuntimeFiles
from trtmc._library.module import portable_library
from trtmc._onnx.shape_ranges import shape_ranges
from trtmc._tensorrt.builder_settings import Shapes, check_tuner
from trtmc._tensorrt.kernel_scopes import Scope
from trtmc._tensorrt.profiles import ShapeRange, checked_range
from trtmc.autotune.tuner import with_cached_configs
from trtmc.byok.kernel import Kernel
from trtmc.errors import KernelError
from trtmc.graph.patterns import parse_pattern

if TYPE_CHECKING:
    from trtmc.autotune import Tuner

MODEL = "model.onnx"


def _libraries(kernels: Sequence[Kernel], runtime: RuntimeFiles) -> Scope:
    found: Scope = {}
    for kernel in kernels:
        if not isinstance(kernel, Kernel):
            raise TypeError(f"a kernel must come from trtmc.load_kernel, and not be {kernel!r}")
        own = runtime.shipped(kernel.name) or (portable_library(kernel.library), kernel.function)
        if found.setdefault(kernel.name, own) != own:
            raise KernelError(f"two kernels have the name {kernel.name}; give one another")
    runtime.check(found)
    return found


def _engine_id(libraries: Scope) -> str:
    """Returns an id that follows from the kernels, so that a rewrite can be reproduced."""
    members = listed_members([], libraries)
    return hashlib.sha256(b"".join(members.values())).hexdigest()[:16]


def _checked_ranges(inputs: Mapping[str, Any], *shapes: Shapes | None) -> dict[str, ShapeRange]:
    ranges = shape_ranges(shapes[0], shapes[1], shapes[2], list(inputs))
    for name, given in ranges.items():
        if name not in inputs:
            raise ValueError(f"there is no input {name!r}; the inputs are {', '.join(inputs)}")
        for shape in checked_range(name, given):
            if inputs[name] and not inputs[name].admits(shape):
                raise ValueError(f"the input {name!r} is {inputs[name]}, so it cannot be {shape}")
    return ranges


@operation()
def rewrite(
    model: PathLike,
    folder: PathLike,
    *,
    replace: Sequence[tuple[str, Kernel]] = (),
    kernels: Sequence[Kernel] = (),
    cast: bool = False,
    tuner: "Tuner | None" = None,
    min_shapes: Shapes | None = None,
    opt_shapes: Shapes | None = None,
    max_shapes: Shapes | None = None,
    target_packages: PathLike | None = None,
) -> Path:
    """Writes a folder in which an ONNX model calls kernels. It needs neither TensorRT nor a GPU.

    Any of TensorRT's builders takes the folder's `model.onnx`, given the folder's plugin library.

    Args:
        model: The `.onnx` file, which stays as it is.
        folder: A new or empty folder.
        replace: Pairs of a pattern and the kernel to put in place of its instances, in order.
        kernels: Those to bind to the model's operators, by their names.
        cast: Whether to insert the casts that the kernels need.
        tuner: One whose cache gives the kernels their tables. It times nothing here.
        min_shapes: As in a `Profile`. The ranges prove what an attention's mask does.
        opt_shapes: As in a `Profile`.
        max_shapes: As in a `Profile`.
        target_packages: For a machine with another processor: a folder that pip has installed that
            machine's trtmc into.

    Returns:
        The rewritten model's file.

    Raises:
        CheckpointError: If the model or its weights cannot be read.
        GraphError: If a pattern has no instance, or a stock builder could not take a kernel.
        SignatureError: If a kernel does not fit its place.
        FileExistsError: If the folder is not empty.
    """
    check_tuner(tuner)
    if not isinstance(replace, Sequence) or not all(
        isinstance(each, tuple | list) and len(each) == 2 for each in replace
    ):
        raise TypeError("replace must be a list of pairs, each a pattern and a kernel")
    if not replace and not kernels:
        raise ValueError("there is nothing to rewrite; name a pattern to replace, or a kernel")
    for pattern, _ in replace:
        parse_pattern(pattern)
    path, runtime = existing_file(model, "model"), RuntimeFiles(target_packages)
    check_new_folder(folder)
    libraries = _libraries([*kernels, *(kernel for _, kernel in replace)], runtime)
    require("onnx", extra="onnx")
    from trtmc._onnx.rewriting.model import ModelRewrite

    def tuned(kernel: Kernel) -> Kernel:
        return with_cached_configs(tuner, kernel) if tuner and kernel.search else kernel

    engine_id = _engine_id(libraries)
    work = ModelRewrite(path, list(map(tuned, kernels)), engine_id, cast)
    ranges = _checked_ranges(work.inputs, min_shapes, opt_shapes, max_shapes)
    work.replace([(pattern, tuned(kernel)) for pattern, kernel in replace], ranges)
    files: dict[str, Any] = {MODEL: work.finish(), **listed_members([engine_id], libraries)}
    files |= runtime.read(RTX_ALIAS)
    with atomic_folder(folder) as partial:
        write_folder(partial, files, work.weight_files())
    written = Path(folder, MODEL)
    say(f"Wrote {written}. Build it with either of these:")
    for line in stock_commands(written, ranges, work.kernel_types):
        say(line)
    return written
