"""ONNX models, as networks."""

import importlib.util
import tempfile
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from trtmc.dtypes import DType
from trtmc.errors import CheckpointError
from trtmc.extras import require
from trtmc.kernel import Kernel
from trtmc.tensorrt_adapter import tensorrt_of


def _parse(network: Any, path: Path, original: Path) -> None:
    tensorrt = tensorrt_of(network)
    tensorrt.clear_errors()
    with tensorrt.onnx_parser(network) as parser:
        if parser.parse_from_file(str(path)):
            return
        causes = [parser.get_error(i).desc() for i in range(parser.num_errors)]
    cause = "; ".join(dict.fromkeys(causes or tensorrt.logger.errors)) or "it is no ONNX model"
    if "plugin" in cause.lower():
        cause += "; for a custom operator, name a kernel after it"
    raise CheckpointError(f"{tensorrt} cannot read {original}: {cause}")


def _would_be_misread(network: Any, path: Path) -> bool:
    if not tensorrt_of(network).has_old_onnx_parser or not importlib.util.find_spec("onnx"):
        return False
    from trtmc.onnx_models.old_parser import needs_mending

    try:
        model = require("onnx", extra="onnx").load(path, "protobuf", load_external_data=False)
    except Exception:  # TensorRT goes on to say what is wrong with it
        return False
    return needs_mending(model)


def parse_model(
    network: Any, path: Path, precision: DType | None, kernels: Sequence[Kernel]
) -> None:
    """A model that needs no change goes to TensorRT as it is, and needs no onnx package."""
    if precision is None and not kernels and not _would_be_misread(network, path):
        _parse(network, path, path)
        return
    onnx = require("onnx", extra="onnx")
    from trtmc.onnx_models import custom_operators, old_parser, precisions

    try:
        model = onnx.load(path, format="protobuf")
    except Exception as error:  # protobuf's errors and onnx's have no common class
        raise CheckpointError(f"{path} or its weights cannot be read: {error}") from None
    stand_ins = custom_operators.put_stand_ins(model, kernels, tensorrt_of(network))
    if precision is not None:
        precisions.convert(model, precision)
    if tensorrt_of(network).has_old_onnx_parser:
        old_parser.mend(model)
    with tempfile.TemporaryDirectory(prefix="trtmc-") as folder:
        changed = Path(folder, "model.onnx")
        onnx.save(
            model, changed, save_as_external_data=True, location="weights", size_threshold=1 << 16
        )
        _parse(network, changed, path)
    custom_operators.replace_stand_ins(network, stand_ins)
