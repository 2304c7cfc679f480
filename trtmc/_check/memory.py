"""Runs a kernel between guard bands, on poisoned outputs, to see which bytes it touches."""

import dataclasses
from collections.abc import Sequence

import numpy as np

from trtmc._base import dtypes
from trtmc._check.values import describe_elements
from trtmc._cuda import device
from trtmc._cuda.device import DeviceArray
from trtmc._plugin.direct_call import standalone_layer
from trtmc._plugin.library import load_plugin
from trtmc._signature.call import Call, TensorType
from trtmc.errors import TrtmcError, VerificationError

_GUARD_BYTES = 1 << 20
# No element can hold both, so one that does was never written. The first is a NaN in any float.
_POISONS = (0xFF, 0x3C)


class _Guarded:
    def __init__(self, what: str, type_: TensorType, poison: int) -> None:
        self.what, self.poison = what, poison
        size = device.byte_size(type_.shape, type_.dtype)
        self._whole = DeviceArray.empty((size + 2 * _GUARD_BYTES,), dtypes.UINT8)
        self._whole.fill(poison)
        self.array = self._part(_GUARD_BYTES, type_)

    def _part(self, offset: int, type_: TensorType) -> DeviceArray:
        pointer = self._whole.pointer + offset
        return dataclasses.replace(
            self._whole, pointer=pointer, shape=type_.shape, dtype=type_.dtype
        )

    def check_guards(self) -> None:
        band = TensorType(dtypes.UINT8, (_GUARD_BYTES,))
        sides = {"before the start": 0, "past the end": _GUARD_BYTES + self.array.nbytes}
        for side, offset in sides.items():
            if count := np.count_nonzero(self._part(offset, band).numpy() != self.poison):
                raise VerificationError(f"it writes {count} bytes {side} of {self.what}")

    def still_poisoned(self, values: np.ndarray) -> np.ndarray:
        mask = (1 << min(self.array.dtype.bits, 8)) - 1
        raw = values.reshape(-1, 1).view(np.uint8)
        return (raw == self.poison & mask).all(axis=1).reshape(values.shape)


def _run(
    kernel_name: str, call: Call, values: Sequence[np.ndarray], poison: int
) -> list[tuple[np.ndarray, np.ndarray]]:
    """Returns each output, and which of its elements are still poisoned."""
    inputs = []
    for tensor, value in zip(call.inputs, values, strict=True):
        inputs.append(
            _Guarded(f"the input {tensor.name!r}", TensorType(tensor.dtype, value.shape), poison)
        )
        inputs[-1].array.upload(value)
    outputs = [
        _Guarded(f"the output {each.name!r}", each.type, poison)
        if each.updates is None
        else inputs[each.updates]
        for each in call.outputs
    ]
    arrays = [each.array for each in inputs]
    layer = standalone_layer(kernel_name, call, [TensorType(a.dtype, a.shape) for a in arrays])
    size = layer.workspace_bytes(arrays)
    workspace = _Guarded("its workspace", TensorType(dtypes.UINT8, (size,)), poison)
    try:
        layer.run(arrays, [each.array for each in outputs], workspace.array.pointer, 0)
        device.call("cuCtxSynchronize")
        load_plugin().check_counts()
    except TrtmcError as error:
        raise VerificationError(f"it fails: {error}") from None
    for each in (*outputs, workspace, *inputs):
        each.check_guards()
    for each, value in zip(inputs, values, strict=True):
        before, after = (a.reshape(-1, 1).view(np.uint8) for a in (value, each.array.numpy()))
        if each not in outputs and (changed := (before != after).any(axis=1)).any():
            where = describe_elements(changed.reshape(value.shape), each.what)
            raise VerificationError(f"it changes {where}")
    results = [each.array.numpy() for each in outputs]
    poisoned = [each.still_poisoned(value) for each, value in zip(outputs, results, strict=True)]
    for tensor, mask in zip(call.outputs, poisoned, strict=True):
        if tensor.count is not None:
            mask[int(results[tensor.count]) :] = False
    return list(zip(results, poisoned, strict=True))


def check_memory(kernel_name: str, call: Call, values: Sequence[np.ndarray]) -> list[np.ndarray]:
    """Raises VerificationError if a kernel touches memory that it must not, or leaves some out.

    `call` is bound to the shapes and types of `values`. Returns the outputs, with any padding.
    """
    runs = [_run(kernel_name, call, values, poison) for poison in _POISONS]
    results = [value for value, _ in runs[1]]
    for tensor, (first, untouched), (second, again) in zip(call.outputs, *runs, strict=True):
        what = f"the output {tensor.name!r}"
        if tensor.updates is not None:
            continue
        if (unwritten := untouched & again).any():
            raise VerificationError(f"it leaves unwritten {describe_elements(unwritten, what)}")
        if tensor.count is not None:
            first, second = (each[: int(results[tensor.count])] for each in (first, second))
        if tensor.dtype.is_float and (tainted := np.isnan(first) & ~np.isnan(second)).any():
            raise VerificationError(
                "it reads outside its inputs, or memory that it has not written; that reaches "
                + describe_elements(tainted, what)
            )
    return results
