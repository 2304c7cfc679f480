"""An ONNX graph as a GraphView, so that patterns are found with no TensorRT."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np
import onnx
from onnx import NodeProto, helper, numpy_helper

from trtmc._onnx.dataflow import attributes, constant_of, is_standard, name_of
from trtmc._onnx.evaluation import OperatorShapes, Probe
from trtmc._onnx.inference import infer_types, opset_of, tensor_type
from trtmc._signature.call import TensorType
from trtmc._tensorrt.network_index import Node
from trtmc._tensorrt.profiles import ShapeRange
from trtmc.errors import GraphError
from trtmc.graph.graph_view import TRIAL_SIZES, GraphView, Shape
from trtmc.graph.operations import BINARY, UNARY, Operation, permutation, shortest

# The kinds that GraphView tells apart. Any other node's is its operator, in capitals.
_KINDS = {"Dropout": "IDENTITY", "Size": "SHAPE", "RandomNormal": "FILL", "RandomUniform": "FILL"}
_NAMES = {
    **{name.replace("_", "").upper(): name for name in UNARY | BINARY},
    **{kind: kind.lower() for kind in ("CAST", "CONSTANT", "EXPAND", "SHAPE", "SLICE")},
    **dict.fromkeys(("FLATTEN", "RESHAPE", "SQUEEZE", "UNSQUEEZE"), "reshape"),
    **dict.fromkeys(("CONV", "CONVTRANSPOSE"), "convolution"),
    **{"IDENTITY": "cast", "WHERE": "select", "RECIPROCAL": "recip", "MATMUL": "matmul"},
    **{"LESSOREQUAL": "less_equal", "GREATEROREQUAL": "greater_equal", "SUM": "add"},
}
_REDUCTIONS = {"ReduceMean": "mean", "ReduceSum": "sum", "ReduceMax": "reduce_max"}
# In elements. Only to count instances, a mask at the trial sizes suffices.
_LARGEST_TRIAL_VALUE, _LARGEST_VALUE = 1 << 16, 1 << 22


@dataclass(eq=False)
class Value:
    name: str
    is_network_output: bool = False


class OnnxView(GraphView):
    """The main graph of a model whose functions are inlined, and its composites expanded."""

    def __init__(
        self,
        model: onnx.ModelProto,
        ranges: Mapping[str, ShapeRange] | None = None,
        operator_shapes: OperatorShapes | None = None,
    ) -> None:
        """The probes are the inputs' min, opt and max shapes, if `ranges` has each dynamic one."""
        super().__init__()
        self._ranges, self._operator_shapes = ranges, operator_shapes
        self.implied_nodes: list[NodeProto] = []  # the constants that the model leaves unsaid
        self._model, self._types, graph = model, infer_types(model), model.graph
        self._by_name: dict[str, Value] = {}
        self._weights = {each.name: each for each in graph.initializer}
        self._probes: list[Probe] = []
        for name in self._weights:
            self._add(NodeProto(name=name), "CONSTANT", [], [self._value(name)])
        for node in graph.node:
            self._add_node(node)
        for each in graph.output:
            self._value(each.name).is_network_output = True
        self._place(self.nodes, 1)

    def _value(self, name: str) -> Value:
        return self._by_name.setdefault(name, Value(name))

    def _add_node(self, node: NodeProto) -> None:
        node.name = name_of(node)
        inputs = [self._value(name) if name else None for name in node.input]
        outputs = [self._value(name) for name in node.output if name]
        if (constant := constant_of(node)) is not None:
            self._weights[node.output[0]] = constant
        kind = _KINDS.get(node.op_type, node.op_type.upper()) if is_standard(node) else "PLUGIN"
        if kind == "LAYERNORMALIZATION" and not any(inputs[2:]):  # as TensorRT's parser reads it
            zeros = self._implied_bias(node)
            inputs[2:] = [zeros]
        self._add(node, kind, inputs[:1] if kind == "IDENTITY" else inputs, outputs)

    def _implied_bias(self, node: NodeProto) -> Value:
        zeros = Value(f"{node.output[0]}/bias")
        self._add(NodeProto(name=zeros.name), "CONSTANT", [], [zeros])
        if (own := self.type_of(self._value(node.input[1]))) and -1 not in own.shape:
            self._types[zeros.name] = self._types[node.input[1]]
            values = numpy_helper.from_array(np.zeros(own.shape, own.dtype.numpy))
            self.implied_nodes.append(helper.make_node("Constant", [], [zeros.name], value=values))
        return zeros

    def inputs(self) -> list[Value]:
        names = (each.name for each in self._model.graph.input)
        return [self._value(name) for name in names if name not in self._weights]

    def type_of(self, tensor: Value) -> TensorType | None:
        return tensor_type(self._types[tensor.name]) if tensor.name in self._types else None

    def known_type(self, tensor: Value) -> TensorType:
        if found := self.type_of(tensor):
            return found
        if found := self._probed()[0].type_of(tensor.name):
            return TensorType(found.dtype, (-1,) * len(found.shape))
        raise GraphError(
            f"the type or rank of {tensor.name!r} cannot be inferred; give it a value_info"
        )

    def weights(self, node: Node) -> np.ndarray | None:
        stored = self._weights.get(node.outputs[0].name)
        if stored is None or stored.data_location == onnx.TensorProto.EXTERNAL:
            return None
        return numpy_helper.to_array(stored)

    def _input_shapes(self) -> dict[str, Shape]:
        types = {each.name: self.type_of(each) for each in self.inputs()}
        return {name: each.shape for name, each in types.items() if each}

    @property
    def knows_its_range(self) -> bool:
        ranges = self._ranges or {}
        return all(name in ranges or -1 not in s for name, s in self._input_shapes().items())

    def _points(self) -> list[dict[str, Shape]]:
        declared, ranges = self._input_shapes(), self._ranges or {}
        if self.knows_its_range:
            points = range(3 if ranges else 1)
            return [declared | {n: tuple(own[i]) for n, own in ranges.items()} for i in points]
        return [
            {
                n: tuple(trial[a > 0] if s < 0 else s for a, s in enumerate(own))
                for n, own in declared.items()
            }
            for trial in TRIAL_SIZES
        ]

    def _probed(self) -> list[Probe]:
        if not self._probes:
            largest = _LARGEST_TRIAL_VALUE if self._ranges is None else _LARGEST_VALUE
            self._probes = [
                Probe(self._model, each, largest, self._types, self._operator_shapes)
                for each in self._points()
            ]
        return self._probes

    def sizes(self, tensor: Value) -> list[Shape] | None:
        found = [probe.shape(tensor.name) for probe in self._probed()]
        return None if None in found else [each or () for each in found]

    def values(self, tensor: Value) -> list[np.ndarray] | None:
        found = [probe.values(tensor.name) for probe in self._probed()]
        return None if any(each is None for each in found) else list(map(np.asarray, found))

    def is_broadcast(self, node: Node) -> bool:
        if node.kind != "TILE":
            return node.kind == "EXPAND"
        before, after = self.sizes(node.inputs[0]), self.sizes(node.outputs[0])
        pairs = zip(before or (), after or (), strict=False)
        sizes = [each for x, y in pairs for each in zip(x, y, strict=True)]
        return bool(sizes) and all(own in (1, size) for own, size in sizes)

    def _read_operation(self, node: Node) -> Operation:
        if node.kind == "PLUGIN":
            return Operation("kernel")
        if name := _NAMES.get(node.kind):
            return Operation(node.kind if name in BINARY and len(node.inputs) != 2 else name)
        found = self.type_of(node.inputs[0]) if node.inputs and node.inputs[0] else None
        if found is None or not (rank := len(found.shape)):
            return Operation(node.kind)
        op_type, settings = node.layer.op_type, attributes(node.layer)
        if op_type in _REDUCTIONS:
            given = self.values(node.inputs[1]) if any(node.inputs[1:]) else [settings.get("axes")]
            if given is not None:
                axes = range(rank) if given[0] is None else given[0]
                own = tuple(sorted(int(axis) % rank for axis in axes))
                return Operation(_REDUCTIONS[op_type], own, bool(settings.get("keepdims", 1)))
        match op_type:
            case "Softmax" if opset_of(self._model) < 13:
                return Operation("softmax", tuple(range(settings.get("axis", 1) % rank, rank)))
            case "Softmax":
                return Operation("softmax", (settings.get("axis", -1) % rank,))
            case "LayerNormalization":
                axes = tuple(range(settings.get("axis", -1) % rank, rank))
                epsilon = shortest(settings.get("epsilon", 1e-5))
                return Operation("normalization", axes, epsilon=epsilon)
            case "Transpose":
                order = settings.get("perm", range(rank)[::-1])
                return Operation("reshape", before=permutation(order))
            case "Einsum":
                return Operation("einsum", equation=settings["equation"].decode(errors="replace"))
            case "Concat" | "Gather":
                return Operation(op_type.lower(), (settings.get("axis", 0) % rank,))
            case "GatherND" if not settings.get("batch_dims"):
                return Operation("gather_nd")
        return Operation(node.kind)
