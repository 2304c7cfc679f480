"""Calls a kernel outside any engine, through the code that an engine's layer runs."""

import sys
from collections.abc import Sequence
from typing import Any

import numpy as np

from trtmc import device
from trtmc.contract import shape_spec
from trtmc.device import DeviceArray
from trtmc.dtypes import UINT8
from trtmc.plugin import StandaloneLayer, load_plugin
from trtmc.signature.call import Call, TensorType


def standalone_layer(kernel_name: str, call: Call, inputs: Sequence[TensorType]) -> StandaloneLayer:
    spec = shape_spec(call, [len(each.shape) for each in inputs])
    return load_plugin().create_layer(kernel_name, spec)


class Framework:
    """The library that a call's tensors came from. Its results are made there, on its stream."""

    def __init__(self, tensors: Sequence[Any]) -> None:
        foreign = [each for each in tensors if not isinstance(each, np.ndarray | np.generic)]
        self._example: Any = foreign[0] if foreign else None
        classes = type(self._example).__mro__
        packages = {each.__module__.split(".")[0] for each in classes} & {"torch", "cupy"}
        self._name = next(iter(packages), "" if foreign else "numpy")
        self._module: Any = sys.modules.get(self._name)

    def current_stream(self) -> int:
        if self._name == "torch" and self._example.is_cuda:
            return int(self._module.cuda.current_stream(self._example.device).cuda_stream)
        return int(self._module.cuda.get_current_stream().ptr) if self._name == "cupy" else 0

    def empty(self, type_: TensorType, gpu: int) -> Any:
        dtype = getattr(self._module, type_.dtype.name, None) if type_.dtype.bits >= 8 else None
        if self._name == "torch" and dtype is not None:
            return self._module.empty(type_.shape, dtype=dtype, device=f"cuda:{gpu}")
        if self._name == "cupy" and dtype is not None:
            return self._module.empty(type_.shape, dtype)
        return DeviceArray.empty(type_.shape, type_.dtype)

    def result(self, tensor: Any, stream: int) -> Any:
        if self._name != "numpy" or not isinstance(tensor, DeviceArray):
            return tensor
        device.call("cuStreamSynchronize", stream)
        return tensor.numpy()


def run_call(
    layer: StandaloneLayer,
    call: Call,
    given: Sequence[Any],
    inputs: Sequence[DeviceArray],
    out: Sequence[Any] | None,
    framework: Framework,
    stream: int,
) -> list[Any]:
    """`given` are the inputs as the caller has them, and `out` tensors for the new outputs."""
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
    size = layer.workspace_bytes(inputs)
    scratch = framework.empty(TensorType(UINT8, (size,)), gpu) if size else None
    workspace = device.view_of(scratch, "the workspace", stream).pointer if size else 0
    layer.run(inputs, outputs, workspace, stream)
    return [framework.result(each, stream) for each in results]
