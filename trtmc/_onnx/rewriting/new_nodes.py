"""The nodes that a rewrite adds. One that takes a node's place writes that node's value."""

import itertools
from collections.abc import Sequence
from typing import Any

import numpy as np
import onnx
from onnx import NodeProto, helper, numpy_helper

from trtmc._base import dtypes
from trtmc._base.dtypes import DType
from trtmc._onnx.dataflow import all_graphs, all_nodes
from trtmc._onnx.inference import elem_type_of, opset_of
from trtmc.errors import GraphError
from trtmc.graph.attention.adapters import Adapters, Size, Typed, is_same

_OPERATORS = {"SUM": "Add", "SUB": "Sub", "PROD": "Mul", "FLOOR_DIV": "Div"}
_OPERATORS |= {"MAX": "Max", "GREATER": "Greater"}
_OLDEST_OPSET = 10  # the first in which Slice takes computed ends


class NewNodes(Adapters):
    """Its tensors are values' names."""

    def __init__(self, model: onnx.ModelProto) -> None:
        super().__init__(dtypes.INT64)
        self.nodes: list[NodeProto] = []
        self._opset, graph = opset_of(model), model.graph
        self._in_use = {name for node in all_nodes(graph) for name in (node.name, *node.output)}
        self._in_use |= {x.name for g in all_graphs(graph) for x in (*g.input, *g.initializer)}
        self._numbers = itertools.count()

    def new_name(self, stem: str) -> str:
        names = (f"{stem}/{number}" for number in self._numbers)
        return next(name for name in names if name not in self._in_use)

    def add(self, op_type: str, *inputs: Any, output: str = "", **settings: Any) -> str:
        """Adds a node with one output, and returns that. An input is a name, or a view's value."""
        name = self.new_name(f"trtmc/{op_type}")
        names = [getattr(each, "name", each) for each in inputs]
        self.nodes.append(helper.make_node(op_type, names, [output or name], name, **settings))
        return output or name

    def constant(self, values: np.ndarray) -> str:
        return self.add("Constant", value=numpy_helper.from_array(values))

    def converted(self, name: Any, dtype: DType, output: str = "") -> str:
        return self.add("Cast", name, output=output, to=elem_type_of(dtype))

    def _constant(self, values: Any, dtype: DType) -> str:
        return self.constant(np.asarray(values).astype(dtype.numpy))

    def _elementwise(self, operation: str, a: Any, b: Any) -> str:
        return self.add(_OPERATORS[operation], a, b)

    def _shape(self, tensor: Any) -> str:
        return self.add("Shape", tensor)

    def _size_at(self, shape: Any, axis: int) -> str:
        return self.add("Gather", shape, self._size_tensor(axis))

    def _vector(self, sizes: Sequence[Size]) -> str:
        if all(isinstance(each, int) for each in sizes):
            return self._constant(sizes, dtypes.INT64)
        return self.add("Concat", *map(self._size_tensor, sizes), axis=0)

    def _transposed(self, tensor: Any, order: list[int]) -> str:
        return self.add("Transpose", tensor, perm=order)

    def _reshaped(self, tensor: Any, sizes: Sequence[Size]) -> str:
        return self.add("Reshape", tensor, self._vector(sizes))

    def _resized(self, x: Typed, sizes: Sequence[Size]) -> str:
        changed = [axis for axis, size in enumerate(sizes) if not is_same(size, x.sizes[axis])]
        tensor = x.tensor
        if cut := [axis for axis in changed if not is_same(x.sizes[axis], 1)]:
            if self._opset < _OLDEST_OPSET:
                raise GraphError(f"its mask needs operator set {_OLDEST_OPSET}; export it again")
            bounds = [0] * len(cut), [sizes[axis] for axis in cut], cut
            tensor = self.add("Slice", tensor, *map(self._vector, bounds))
        return tensor if cut == changed else self.add("Expand", tensor, self._vector(sizes))

    def _cast(self, tensor: Any, dtype: DType) -> str:
        return self.converted(tensor, dtype)

    def _select(self, condition: Any, yes: Any, no: Any) -> str:
        return self.add("Where", condition, yes, no)
