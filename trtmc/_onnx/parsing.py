"""Parses an ONNX model into a network, with its kernels bound and its types converted."""

import importlib.util
import os
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from trtmc._base.dtypes import DType
from trtmc._base.extras import require
from trtmc._onnx.precision.parsed_layers import note_conversion
from trtmc._onnx.precision.policy import Policy
from trtmc._tensorrt.tracked_network import TrackedNetwork
from trtmc.byok.kernel import Kernel
from trtmc.errors import CheckpointError


def _without_weights(path: Path) -> Any | None:
    """Reads a model, or returns None if it is damaged, or the onnx package is not installed."""
    if not importlib.util.find_spec("onnx"):
        return None
    try:
        return require("onnx", extra="onnx").load(path, "protobuf", load_external_data=False)
    except Exception:  # TensorRT goes on to say what is wrong with it
        return None


def note_external_weights(path: Path) -> None:
    """Checks the files that hold a model's weights, and notes them as inputs."""
    if (model := _without_weights(path)) is not None:
        from trtmc._onnx.external_weights import note_files

        note_files(model, path)


def _parse(tracked: TrackedNetwork, path: Path, original: Path) -> None:
    tensorrt = tracked.tensorrt
    tensorrt.clear_errors()
    with tensorrt.onnx_parser(tracked.network) as parser:
        if parser.parse_from_file(os.fsencode(path)):
            return
        causes = [parser.get_error(i).desc() for i in range(parser.num_errors)]
    note_external_weights(path)  # the parser would not name a file that is missing
    cause = "; ".join(dict.fromkeys(causes or tensorrt.logger.errors)) or "it is no ONNX model"
    if "plugin" in cause.lower():
        cause += "; for a custom operator, name a kernel after it"
    raise CheckpointError(f"{tensorrt} cannot read {original}: {tensorrt.with_plugin_hint(cause)}")


def composites_to_expand(tracked: TrackedNetwork, for_patterns: bool) -> frozenset[str]:
    """Returns the operators that go into a network as the plain ones that they stand for."""
    from trtmc._onnx.expansion import COMPOSITES

    if tracked.tensorrt.has_old_onnx_parser:
        return COMPOSITES
    return frozenset({"Attention"} if for_patterns else ())


def _needs_rewriting(tracked: TrackedNetwork, path: Path, for_patterns: bool) -> bool:
    is_old = tracked.tensorrt.has_old_onnx_parser
    if not (is_old or for_patterns) or (model := _without_weights(path)) is None:
        return False
    from trtmc._onnx import expansion, old_parser

    if model.functions or (is_old and old_parser.needs_mending(model)):
        return True
    return expansion.has_any(model, composites_to_expand(tracked, for_patterns))


def parse_model(
    tracked: TrackedNetwork,
    path: Path,
    precision: Policy | DType | None,
    kernels: Sequence[Kernel],
    for_patterns: bool = True,
    cast: bool = False,
) -> None:
    """Adds a model's layers to a network, with its kernels bound and its types converted.

    A model that needs no change goes to TensorRT as it is, and needs no onnx package. With
    `for_patterns`, an Attention node becomes the layers that a pattern can find. With `cast`, the
    kernels get the casts that they need.
    """
    if precision is None and not kernels and not _needs_rewriting(tracked, path, for_patterns):
        _parse(tracked, path, path)
        return
    require("onnx", extra="onnx")
    from trtmc._onnx import custom_operators, expansion, files, old_parser
    from trtmc._onnx.operator_calls import Casts
    from trtmc._onnx.precision.conversion import convert

    tensorrt = tracked.tensorrt
    policy = Policy(precision) if isinstance(precision, DType) else precision
    model = files.load_model(path, [kernel.name for kernel in kernels])
    casts: Casts = "all" if cast else "floats" if policy else "none"
    stand_ins = custom_operators.put_stand_ins(model, kernels, tracked, casts)
    expansion.expand(model, composites_to_expand(tracked, for_patterns))
    conversion = policy and convert(model, policy, tensorrt.has_bf16)
    if tensorrt.has_old_onnx_parser:
        old_parser.mend(model)
    with files.temporary_file(model) as changed:
        _parse(tracked, changed, path)
    if conversion:
        note_conversion(tracked, conversion)
    custom_operators.replace_stand_ins(tracked, stand_ins, cast)
