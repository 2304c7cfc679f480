"""The shapes of an ONNX graph's values at fixed input shapes, and the values that follow from them.

ONNX's own inference stops at a shape that is computed by more than a few operators.
"""

import math
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np
import onnx
from onnx import NodeProto, helper, numpy_helper
from onnx.reference import ReferenceEvaluator

from trtmc._onnx.dataflow import SHAPE_READERS, bodies, constants_of, is_standard
from trtmc._onnx.inference import Types, dims_of, has_rank, infer_node, opset_of, tensor_type
from trtmc._signature.call import TensorType

Shape = tuple[int, ...]
# Gives the shapes of a custom operator's outputs, from those of its inputs that are known.
OperatorShapes = Callable[[NodeProto, Mapping[str, Shape]], Mapping[str, Shape]]


class Probe:
    def __init__(
        self,
        model: onnx.ModelProto,
        inputs: Mapping[str, Shape],
        largest_value: int,
        declared: Types,
        operator_shapes: OperatorShapes | None,
    ) -> None:
        """Computes no value of over `largest_value` elements. `declared` has the element types."""
        self._opset, self._largest, graph = opset_of(model), largest_value, model.graph
        self._types: Types = {}
        self._values: dict[str, onnx.TensorProto] = {}
        for name, shape in inputs.items():
            self._set_type(name, declared[name].elem_type, shape)
        for name, constant in constants_of(graph).items():
            self._set_value(name, constant)
        for node in graph.node:
            if is_standard(node) and not all(name in self._types for name in node.output):
                self._types.update(infer_node(model, node, self._types, self._values))
                self._evaluate(node)
            if operator_shapes:
                known = {name: own for name in node.input if (own := self.shape(name)) is not None}
                for name, shape in operator_shapes(node, known).items():
                    if name in declared and -1 not in shape:
                        self._set_type(name, declared[name].elem_type, shape)

    def _set_type(self, name: str, elem_type: int, shape: Any) -> None:
        self._types[name] = helper.make_tensor_type_proto(elem_type, shape).tensor_type

    def _set_value(self, name: str, tensor: onnx.TensorProto) -> None:
        self._set_type(name, tensor.data_type, tensor.dims)
        if math.prod(tensor.dims) <= self._largest and not tensor.external_data:
            self._values[name] = tensor

    def shape(self, name: str) -> tuple[int, ...] | None:
        shape = dims_of(self._types[name]) if has_rank(self._types, name) else None
        return None if shape is None or -1 in shape else shape

    def type_of(self, name: str) -> TensorType | None:
        return tensor_type(self._types[name]) if name in self._types else None

    def values(self, name: str) -> np.ndarray | None:
        return numpy_helper.to_array(self._values[name]) if name in self._values else None

    def _evaluate(self, node: NodeProto) -> None:
        inputs = {name: self.values(name) for name in node.input if name}
        if node.op_type in SHAPE_READERS and (shape := self.shape(node.input[0])) is not None:
            inputs = {node.input[0]: np.broadcast_to(np.float32(0), shape)}
        sizes = (math.prod(self.shape(name) or ()) for name in node.output)
        if any(x is None for x in inputs.values()) or max(sizes, default=0) > self._largest:
            return
        if not inputs or bodies(node):
            return
        # Given a bare node, the evaluator would ignore the operator set, and take the newest.
        reads, writes = (
            [onnx.ValueInfoProto(name=name) for name in side] for side in (inputs, node.output)
        )
        graph = helper.make_graph([node], "", reads, writes)
        try:
            with np.errstate(all="ignore"):
                results: Any = ReferenceEvaluator(graph, opsets={"": self._opset}).run(None, inputs)
            for name, result in zip(node.output, results, strict=True):
                self._set_value(name, numpy_helper.from_array(np.asarray(result)))
        except Exception:  # its operators raise nearly anything, and the value stays unknown
            return
