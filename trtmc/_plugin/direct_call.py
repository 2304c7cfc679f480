"""Calls a kernel outside any engine, through the code that an engine's layer runs."""

import dataclasses
from collections.abc import Sequence
from typing import Any

from trtmc._base.dtypes import UINT8
from trtmc._cuda import device
from trtmc._cuda.device import DeviceArray
from trtmc._cuda.frameworks import Framework
from trtmc._plugin.library import StandaloneLayer, load_plugin
from trtmc._signature.call import Call, TensorType
from trtmc._signature.contract import shape_spec


def standalone_layer(kernel_name: str, call: Call, inputs: Sequence[TensorType]) -> StandaloneLayer:
    spec = shape_spec(call, [len(each.shape) for each in inputs])
    return load_plugin().create_layer(kernel_name, spec)


def _check_alignments(call: Call, arrays: Sequence[DeviceArray]) -> None:
    alignments = dict(call.alignments)
    for tensor, array in zip((*call.inputs, *call.outputs), arrays, strict=True):
        if array.nbytes and array.pointer % (size := alignments.get(tensor.name, 1)):
            raise ValueError(f"{tensor.name!r} is not aligned to {size} bytes; copy it first")


def _first_rows(tensor: Any, rows: int) -> Any:
    if isinstance(tensor, DeviceArray):
        return dataclasses.replace(tensor, shape=(rows, *tensor.shape[1:]))
    return tensor[:rows]


def run_call(
    layer: StandaloneLayer,
    call: Call,
    given: Sequence[Any],
    inputs: Sequence[DeviceArray],
    out: Sequence[Any] | None,
    framework: Framework,
    stream: int,
) -> list[Any]:
    """Runs a call, and returns its outputs.

    `given` are the inputs as the caller has them, and `out` tensors for the new outputs.
    """
    gpu = inputs[0].device
    remaining = iter(out or ())
    results, outputs = [], []
    for tensor in call.outputs:
        if tensor.updates is not None:
            original = given[tensor.updates]
            outputs.append(inputs[tensor.updates])
            results.append(original if device.is_on_gpu(original) else outputs[-1])
            continue
        results.append(framework.empty(tensor.type, gpu) if out is None else next(remaining))
        outputs.append(device.view_of(results[-1], f"the output {tensor.name!r}", stream))
        found = TensorType(outputs[-1].dtype, outputs[-1].shape)
        if found != tensor.type:
            raise ValueError(f"the output {tensor.name!r} must be {tensor.type}, not {found}")
    if len({each.device for each in (*inputs, *outputs)}) > 1:
        raise ValueError("its tensors are on different GPUs; move them to one")
    if call.alignments:
        _check_alignments(call, (*inputs, *outputs))
    size = layer.workspace_bytes(inputs)
    scratch = framework.empty(TensorType(UINT8, (size,)), gpu) if size else None
    workspace = device.view_of(scratch, "the workspace", stream).pointer if size else 0
    layer.run(inputs, outputs, workspace, stream)
    if any(each.count is not None for each in call.outputs):
        device.call("cuStreamSynchronize", stream)
        for i, tensor in enumerate(call.outputs):
            if tensor.count is not None:
                results[i] = _first_rows(results[i], int(outputs[tensor.count].numpy()))
    results = [framework.result(each, stream) for each in results]
    if call.has_counts:
        load_plugin().check_counts()
    return results
