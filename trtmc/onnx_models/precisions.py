"""Changes the precision that a model computes in. Its inputs and outputs keep their types.

A strongly typed TensorRT has no flag for this, so the casts are written into the model.
"""

import numpy as np
import onnx
from onnx import TensorProto, helper, numpy_helper

from trtmc.dtypes import FLOAT16, DType
from trtmc.onnx_models.inference import all_nodes, bodies, infer_types, set_nodes

# These gain from fp16.
_HEAVY = {"Attention", "Conv", "ConvTranspose", "Einsum", "Gemm", "MatMul"}
# These are as good in either, so they stay in fp16 when their inputs are.
_NEUTRAL = {
    *("Abs", "Add", "AveragePool", "Clip", "Concat", "Div", "Erf", "Expand", "Flatten", "Gather"),
    *("Gelu", "HardSigmoid", "HardSwish", "Identity", "LeakyRelu", "Max", "MaxPool", "Min", "Mul"),
    *("Neg", "Pad", "Relu", "Reshape", "Shape", "Sigmoid", "Slice", "Split", "Squeeze", "Sub"),
    *("Tanh", "Tile", "Transpose", "Unsqueeze", "Where"),
}
# These can overflow or lose digits in fp16.
_DELICATE = {
    *("BatchNormalization", "Cos", "CumSum", "Exp", "GlobalAveragePool", "GroupNormalization"),
    *("InstanceNormalization", "LayerNormalization", "Log", "LogSoftmax", "Pow", "Reciprocal"),
    *("ReduceL2", "ReduceMean", "ReduceSum", "RMSNormalization", "Sin", "Softmax", "Sqrt"),
}
_FP16 = np.finfo(np.float16)


def _fits_fp16(values: np.ndarray) -> bool:
    largest = np.abs(values[np.isfinite(values)]).max(initial=0)
    return bool(largest == 0 or _FP16.smallest_normal <= largest <= _FP16.max)


class _Converter:
    """A converted node writes NAME/fp16, and a cast gives NAME to whatever still wants it."""

    def __init__(self, model: onnx.ModelProto, precision: DType) -> None:
        self.graph = model.graph
        self.to_half = precision == FLOAT16
        pair = (TensorProto.FLOAT, TensorProto.FLOAT16)
        self.source, self.target = pair if self.to_half else pair[::-1]
        self.precision = precision
        self.types = {name: each.elem_type for name, each in infer_types(model).items()}
        self.constants = {each.name: each for each in self.graph.initializer}
        self.nodes: list[onnx.NodeProto] = []
        self.born: set[str] = set()  # what converted nodes wrote
        self.converted: set[str] = set()

    def twin(self, name: str) -> str:
        return f"{name}/{self.precision}"

    def _wants(self, node: onnx.NodeProto) -> bool:
        floats = [name for name in node.input if self.types.get(name) == self.source]
        known = all(name in self.types for name in (*node.input, *node.output) if name)
        if node.domain not in ("", "ai.onnx") or not floats or not known:
            return False
        if not self.to_half:
            return node.op_type in _HEAVY | _NEUTRAL | _DELICATE
        variable = [name for name in floats if name not in self.constants]
        follows = node.op_type in _NEUTRAL and variable and self.born.issuperset(variable)
        constants = (self.constants[name] for name in floats if name in self.constants)
        return bool(node.op_type in _HEAVY or follows) and all(
            _fits_fp16(numpy_helper.to_array(each)) for each in constants
        )

    def _input(self, name: str) -> str:
        if self.types.get(name) != self.source:
            return name
        if name in self.constants and name not in self.converted:
            values = numpy_helper.to_array(self.constants[name]).astype(self.precision.numpy)
            self.graph.initializer.append(numpy_helper.from_array(values, self.twin(name)))
        elif name not in self.converted:
            self.nodes.append(self._cast(name, self.twin(name), self.target))
        self.converted.add(name)
        return self.twin(name)

    def _cast(self, source: str, target: str, to: int) -> onnx.NodeProto:
        return helper.make_node("Cast", [source], [target], f"{target}/cast", to=to)

    def run(self) -> None:
        for node in self.graph.node:
            if node.op_type == "Constant" and node.attribute[0].name == "value":
                self.constants[node.output[0]] = node.attribute[0].t
            elif node.op_type == "Identity" and node.input[0] in self.constants:
                self.constants[node.output[0]] = self.constants[node.input[0]]
            if any(name in self.constants for name in node.output) or not self._wants(node):
                self.nodes.append(node)
                continue
            node.input[:] = list(map(self._input, node.input))
            floats = [name for name in node.output if self.types.get(name) == self.source]
            node.output[:] = [self.twin(name) if name in floats else name for name in node.output]
            self.nodes += [
                node,
                *(self._cast(self.twin(name), name, self.source) for name in floats),
            ]
            self.born.update(floats)
            self.converted.update(floats)
        self._drop_unused()

    def _drop_unused(self) -> None:
        graph = self.graph
        set_nodes(graph, self.nodes)
        graphs = [graph, *(body for node in all_nodes(graph) for body in bodies(node))]
        used = {name for node in all_nodes(graph) for name in node.input}
        used |= {output.name for each in graphs for output in each.output}
        unused = self.converted - used
        set_nodes(graph, [node for node in graph.node if unused.isdisjoint(node.output)])
        for table in (graph.initializer, graph.input, graph.value_info):
            for i in reversed(range(len(table))):
                if table[i].name in unused:
                    del table[i]


def convert(model: onnx.ModelProto, precision: DType) -> None:
    _Converter(model, precision).run()
