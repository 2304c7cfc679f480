"""A model's config.pbtxt, for Triton Inference Server."""

from collections.abc import Iterator, Sequence

from trtmc._base.log import warn
from trtmc._bundle.bundle import Port
from trtmc.errors import BundleError

_TYPES = {"float32": "FP32", "float16": "FP16", "bfloat16": "BF16"} | {
    name: name.upper() for name in ("bool", "uint8", "int8", "int32", "int64")
}


def _quoted(text: str) -> str:
    data = text.encode(errors="replace")
    plain = (
        chr(each) if 32 <= each < 127 and each not in b'"\\' else f"\\{each:03o}" for each in data
    )
    return f'"{"".join(plain)}"'


def _shape_lines(port: Port, is_batched: bool) -> Iterator[str]:
    if is_batched and (port.shape[:1] != [-1] or port.is_shape):
        raise BundleError(
            f"{port.name!r} has the shape {port.shape}, so its first axis is no batch; build with "
            "that axis dynamic, or leave out the max batch size"
        )
    if not port.shape:
        warn(
            f"{port.name!r} is a scalar. The config gives it the shape [1], and Triton's backend "
            "for TensorRT wants that of the engine too; build with --scalars-as-vectors"
        )
    dims = port.shape[is_batched:]
    yield f"  dims: {dims or [1]}"
    if is_batched and not dims:  # Triton takes no empty dims, and this only for a batch
        yield "  reshape { shape: [] }"


def _lines(port: Port, is_batched: bool) -> Iterator[str]:
    if port.dtype not in _TYPES:
        raise BundleError(f"Triton has no type for {port.name!r}, which is {port.dtype}; cast it")
    if port.aliases is not None:
        raise BundleError(
            f"the output {port.name!r} must lie at the address of {port.aliases!r}, which Triton "
            "does not arrange; use a kernel that does not update in place"
        )
    yield f"{'input' if port.is_input else 'output'} {{"
    yield f"  name: {_quoted(port.name)}"
    yield f"  data_type: TYPE_{_TYPES[port.dtype]}"
    yield from _shape_lines(port, is_batched)
    if port.is_shape:
        yield "  is_shape_tensor: true"
    yield "}"


def triton_config(model_name: str, ports: Sequence[Port], max_batch_size: int) -> bytes:
    """A `max_batch_size` of 0 means no batch. With no ports, the server reads the plan's."""
    lines = [f"name: {_quoted(model_name)}", 'platform: "tensorrt_plan"']
    lines += [f"max_batch_size: {max_batch_size}", *["dynamic_batching {}"] * (max_batch_size > 0)]
    lines += [line for port in ports for line in _lines(port, max_batch_size > 0)]
    return "\n".join([*lines, ""]).encode()
