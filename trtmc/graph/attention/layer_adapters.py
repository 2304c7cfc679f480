"""Adapters in TensorRT's layers, with the further steps of an attention in plain layers."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from trtmc._base import dtypes
from trtmc._base.dtypes import DType
from trtmc._tensorrt.operands import add_constant
from trtmc.graph.attention.adapters import Adapters, Size, Typed, is_same
from trtmc.graph.view import NetworkView


class LayerAdapters(Adapters):
    def __init__(self, view: NetworkView) -> None:
        super().__init__(view.tensorrt.onnx_dtype(dtypes.INT64))
        self._view, self._network, self._trt = view, view.network, view.tensorrt.module

    def _output(self, layer: Any) -> Any:
        if layer is None:
            raise self._view.tensorrt.failure("could not add a layer around an attention kernel")
        return layer.get_output(0)

    def _constant(self, values: Any, dtype: DType) -> Any:
        array = np.asarray(values).astype(dtype.numpy)
        return self._output(add_constant(self._view.tracked, array, dtype, array.shape))

    def _elementwise(self, operation: str, a: Any, b: Any) -> Any:
        op = getattr(self._trt.ElementWiseOperation, operation)
        return self._output(self._network.add_elementwise(a, b, op))

    def _shape(self, tensor: Any) -> Any:
        return self._output(self._network.add_shape(tensor))

    def _size_at(self, shape: Any, axis: int) -> Any:
        return self._output(self._network.add_slice(shape, [axis], [1], [1]))

    def _set_shape(self, layer: Any, setting: str, position: int, sizes: Sequence[Size]) -> None:
        if all(isinstance(each, int) for each in sizes):
            setattr(layer, setting, tuple(sizes))
        else:
            whole = self._network.add_concatenation(list(map(self._size_tensor, sizes)))
            layer.set_input(position, self._output(whole))

    def _transposed(self, tensor: Any, order: list[int]) -> Any:
        layer = self._network.add_shuffle(tensor)
        layer.first_transpose = order
        return self._output(layer)

    def _reshaped(self, tensor: Any, sizes: Sequence[Size]) -> Any:
        layer = self._network.add_shuffle(tensor)
        layer.zero_is_placeholder = False
        self._set_shape(layer, "reshape_dims", 1, sizes)
        return self._output(layer)

    def _resized(self, x: Typed, sizes: Sequence[Size]) -> Any:
        strides = [int(not is_same(each, 1)) for each in x.sizes]
        layer = self._network.add_slice(x.tensor, [0] * len(sizes), [1] * len(sizes), strides)
        self._set_shape(layer, "shape", 2, sizes)
        return self._output(layer)

    def _cast(self, tensor: Any, dtype: DType) -> Any:
        return self._output(self._view.tensorrt.cast(self._network, tensor, dtype))

    def _select(self, condition: Any, yes: Any, no: Any) -> Any:
        return self._output(self._network.add_select(condition, yes, no))

    def matmul(self, a: Typed, b: Typed, transposes_b: bool) -> Typed:
        how = self._trt.MatrixOperation
        second = how.TRANSPOSE if transposes_b else how.NONE
        layer = self._network.add_matrix_multiply(a.tensor, how.NONE, b.tensor, second)
        return Typed(self._output(layer), a.dtype, (*a.sizes[:-1], b.sizes[-1 - transposes_b]))

    def softmax(self, x: Typed) -> Typed:
        layer = self._network.add_softmax(x.tensor)
        layer.axes = 1 << (len(x.sizes) - 1)
        return Typed(self._output(layer), x.dtype, x.sizes)

    def positions(self, sizes: Sequence[Size], axis: int) -> Typed:
        """Returns 0, 1, 2 and so on along one axis, with a size of 1 along the others."""
        if isinstance(length := sizes[axis], int):
            values = self._constant(np.arange(length), dtypes.INT32)
        else:
            layer = self._view.tensorrt.fill(self._network, self._trt.FillOperation.LINSPACE)
            layer.set_input(0, length)
            layer.set_input(1, self._constant(0, dtypes.INT32))
            layer.set_input(2, self._constant([1], dtypes.INT32))
            values = self._output(layer)
        line = Typed(values, dtypes.INT32, (length,))
        return self.reshape(line, [size if i == axis else 1 for i, size in enumerate(sizes)])
