"""Gives a model's custom operators and its patterns' instances to kernels, with no TensorRT."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import onnx
from onnx import NodeProto, helper

from trtmc._base.dtypes import parse_dtype
from trtmc._base.log import say
from trtmc._onnx.dataflow import name_of
from trtmc._onnx.evaluation import Shape
from trtmc._onnx.inference import Types, infer_types, type_proto
from trtmc._onnx.operator_calls import OperatorCall, OperatorCalls
from trtmc._onnx.rewriting.kernel_nodes import KernelNodes
from trtmc._onnx.rewriting.new_nodes import NewNodes
from trtmc._onnx.view import OnnxView, Value
from trtmc._signature.call import TensorType
from trtmc._signature.expressions import Axis, Expr, substitute
from trtmc._tensorrt.network_index import Node
from trtmc._tensorrt.operands import Operand
from trtmc.byok.kernel import Kernel, input_names, named_arguments, signature_of
from trtmc.graph.attention.kernel_inputs import KernelInputs
from trtmc.graph.matching import require_attentions
from trtmc.graph.patterns import ATTENTION
from trtmc.graph.regions import region_between, replaced_layers
from trtmc.graph.swap_requests import swap_requests
from trtmc.graph.swaps import bound_call, check_outputs, inputs_by_name


class Replacer:
    """Collects new nodes. The model keeps its own, so that each pattern sees their shapes."""

    def __init__(self, model: onnx.ModelProto, engine_id: str, cast: bool) -> None:
        self._model, self._cast = model, cast
        self.new = NewNodes(model)
        self.kernel_nodes = KernelNodes(self.new, engine_id)
        self._operators: dict[tuple[str, ...], OperatorCall] = {}  # by their nodes' outputs

    def bind(self, kernels: Sequence[Kernel]) -> None:
        calls = OperatorCalls(self._model, kernels, "all" if self._cast else "none", lambda t: t)
        graph, declared = self._model.graph, dict[str, onnx.TypeProto]()

        def visit(node: NodeProto, types: Types) -> Types | None:
            if (found := calls.read(node, types, self.new.new_name(name_of(node)))) is None:
                return None
            self._add_operator(node, found)
            made = zip(node.output, found.call.outputs, strict=False)
            declared.update(own := {name: type_proto(y.type) for name, y in made if name})
            return {name: each.tensor_type for name, each in own.items()}

        infer_types(self._model, visit)
        calls.check_bodies()
        others = [each for each in graph.value_info if each.name not in declared]
        graph.ClearField("value_info")
        graph.value_info.extend([*others, *(helper.make_value_info(*x) for x in declared.items())])

    def _add_operator(self, node: NodeProto, found: OperatorCall) -> None:
        self._operators[tuple(node.output)] = found
        self.new.nodes += found.extent_nodes
        inputs = {role: Operand(name, found.types[role]) for role, name in found.values.items()}
        names = [*node.output, *[""] * (len(found.call.outputs) - len(node.output))]
        outputs = [
            (n, y.dtype) if n else None for n, y in zip(names, found.call.outputs, strict=True)
        ]
        self.kernel_nodes.add(found.kernel.name, found.kernel_call, inputs, outputs, node.name)

    def operator_shapes(self, node: NodeProto, known: Mapping[str, Shape]) -> dict[str, Shape]:
        """Returns the shapes of a bound operator's outputs, as far as its inputs' tell them."""
        if (found := self._operators.get(tuple(node.output))) is None:
            return {}

        def size(axis: Axis) -> Expr:
            shape = known.get(found.values[found.call.inputs[axis.input].name])
            return axis if shape is None else shape[axis.axis]

        shapes = {}
        for name, output in zip(node.output, found.call.outputs, strict=False):
            sizes = [substitute(dim, size) for dim in output.dims]
            shapes[name] = tuple(each if isinstance(each, int) else -1 for each in sizes)
        return shapes

    def replace_all(self, view: OnnxView, pattern: str, kernel: Kernel) -> None:
        if pattern == ATTENTION:
            self._replace_attentions(view, kernel)
            return
        for inputs, outputs, scalars in swap_requests(view, pattern, kernel, {}, False):
            given = inputs_by_name(kernel, inputs)
            tensors = [each for each in given.values() if not isinstance(each, np.ndarray)]
            region = region_between(view, tensors, outputs)
            operands = {name: _operand(view, each) for name, each in given.items()}
            olds = [_operand(view, each) for each in outputs]
            name = self._add_kernel(kernel, operands, scalars, olds)
            _note(view, name, replaced_layers(view, region, tensors, outputs))

    def _add_kernel(
        self,
        kernel: Kernel,
        inputs: Mapping[str, Operand],
        scalars: Mapping[str, Any],
        outputs: Sequence[Operand | None],
    ) -> str:
        named = named_arguments(kernel, (), {**inputs, **scalars})
        call = bound_call(kernel, named, self._cast, False)
        check_outputs(kernel.name, call, outputs, self._cast, False)
        wanted = [(each.value.name, each.type.dtype) if each else None for each in outputs]
        operands = {name: named[name] for name in input_names(kernel, named)}
        return self.kernel_nodes.add(kernel.name, call, operands, wanted)

    def _replace_attentions(self, view: OnnxView, kernel: Kernel) -> None:
        adapted = KernelInputs(view, self.new, kernel, {})
        unused = [None] * (len(signature_of(kernel).outputs) - 1)
        for attention in require_attentions(view, False):
            given = adapted.of(attention, *adapted.terms_for(attention))
            operands = {n: Operand(x.tensor, x.type) for n, x in given.by_name.items()}
            result = Operand(
                Value(self.new.new_name(f"{kernel.name}:0")), adapted.result_type(attention, given)
            )
            name = self._add_kernel(kernel, operands, given.scalars, [result, *unused])
            output = adapted.in_model_layout(attention, result.value, result.type)
            self.new.add("Identity", output.tensor, output=attention.output.name)
            _note(view, name, attention.nodes)


def _operand(view: OnnxView, value: Any) -> Operand:
    if not isinstance(value, np.ndarray):
        return Operand(value, view.known_type(value))
    return Operand(value, TensorType(parse_dtype(value.dtype), value.shape))


def _note(view: OnnxView, name: str, replaced: Sequence[Node]) -> None:
    view.replaced.update(replaced)
    say(f"{name} replaces {', '.join(node.name for node in replaced)}")
