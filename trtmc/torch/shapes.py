"""A kernel's outputs for tensors whose sizes may be torch's symbols."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

import torch

from trtmc._base.dtypes import parse_dtype
from trtmc._signature.call import Check, TensorType
from trtmc._signature.expressions import OPERATIONS, Axis, Expr, Operation
from trtmc.byok.kernel import Kernel, call_of, input_names
from trtmc.errors import SignatureError

_SYMBOLIC: dict[str, Any] = OPERATIONS | {
    "min": torch.sym_min,
    "max": torch.sym_max,
    "ceil_div": lambda a, b: (a + b - 1) // b,
}


@dataclass(frozen=True)
class Result:
    dtype: Any
    shape: list[Any]
    updates: Any | None  # the tensor
    count: int | None  # the result that has the size of its first axis


def _value(expr: Expr, inputs: list[Any]) -> Any:
    if isinstance(expr, Operation):
        return _SYMBOLIC[expr.op](_value(expr.left, inputs), _value(expr.right, inputs))
    return inputs[expr.input].shape[expr.axis] if isinstance(expr, Axis) else expr


def _require(kernel: Kernel, check: Check, inputs: list[Any]) -> None:
    """Tells torch what the kernel needs of the sizes."""
    message = f"{kernel.name}: {check.subject} is wrong: {check.reason}"
    torch._check(_value(check.actual, inputs) == _value(check.expected, inputs), lambda: message)


def _type_of(tensor: Any) -> TensorType:
    sizes = tuple(size if isinstance(size, int) else -1 for size in tensor.shape)
    return TensorType(parse_dtype(tensor.dtype), sizes)


def _bounded(count: Any, bound: Any) -> Any:
    """Tells torch the range of a size that depends on the data."""
    torch._check(count >= 0)
    torch._check(count <= bound)
    return count


def results_of(
    kernel: Kernel, named: Mapping[str, Any], new_size: Callable[[], Any]
) -> list[Result]:
    """`new_size` gives a symbol for a size that depends on the data."""
    tensors = {name: named[name] for name in input_names(kernel, named)}
    call = call_of(kernel, {**named, **{name: _type_of(each) for name, each in tensors.items()}})
    inputs = list(tensors.values())
    for check in call.checks:
        _require(kernel, check, inputs)
    results = []
    counts: dict[int, Any] = {}
    for output in call.outputs:
        if output.dtype.bits < 8 or not hasattr(torch, output.dtype.name):
            raise SignatureError(f"{kernel.name}: torch has no {output.dtype} for {output.name!r}")
        shape = [_value(dim, inputs) for dim in output.dims]
        if output.count is not None:
            if output.count not in counts:
                counts[output.count] = _bounded(new_size(), shape[0])
            shape[0] = counts[output.count]
        updated = None if output.updates is None else inputs[output.updates]
        results.append(Result(getattr(torch, output.dtype.name), shape, updated, output.count))
    return results
