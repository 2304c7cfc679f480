"""Binds nodes to the kernels that have their operators' names.

The parser needs a layer with the right output shapes to go on. A stand-in gives it one, and is then
replaced like any other region, which takes care of types that a plugin cannot have.
"""

import collections
import dataclasses
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import onnx
from onnx import NodeProto, TensorProto, helper

from trtmc._base import dtypes
from trtmc._onnx.dataflow import SHAPE_READERS, name_of, set_nodes
from trtmc._onnx.inference import Types, infer_types, type_proto
from trtmc._onnx.operator_calls import Casts, OperatorCall, OperatorCalls
from trtmc._onnx.runtime_sizes import sized_by_last_input
from trtmc._signature.call import Call, CallTensor, TensorType
from trtmc._signature.carriers import Carrier
from trtmc._signature.contract import shape_spec
from trtmc._tensorrt.adapter import PLUGIN_NAME
from trtmc._tensorrt.network_notes import Place
from trtmc._tensorrt.operands import CAST_BY_VALUE
from trtmc._tensorrt.tracked_network import TrackedNetwork
from trtmc.byok.kernel import Kernel
from trtmc.errors import GraphError
from trtmc.graph.swaps import make_swaps, plan_swap
from trtmc.graph.view import NetworkView

_PLAIN = (dtypes.FLOAT32, dtypes.FLOAT16, dtypes.INT32)


@dataclass(frozen=True)
class StandIn:
    """A layer that the parser adds in a kernel's place, until the kernel replaces it.

    `call` has the types of the model's values, and None marks a tensor that has no carrier.
    """

    layer: str
    kernel: Kernel
    scalars: dict[str, Any]
    call: Call
    input_carriers: list[Carrier | None]
    output_carriers: list[Carrier | None]


def _is_cast(tensor: CallTensor, carrier: Carrier | None) -> bool:
    """Whether a stand-in has fp32 in the tensor's place, with a cast between the two."""
    return carrier is None and tensor.dtype not in _PLAIN


class _Binder:
    """Binds each node as type inference reaches it, and gives inference its outputs' types."""

    def __init__(
        self,
        model: onnx.ModelProto,
        kernels: Sequence[Kernel],
        tracked: TrackedNetwork,
        casts: Casts,
    ) -> None:
        self._graph, self._network, self._tensorrt = model.graph, tracked.network, tracked.tensorrt
        self.calls = OperatorCalls(model, kernels, casts, self._tensorrt.onnx_dtype)
        self.stand_ins: list[StandIn] = []
        self.nodes: list[NodeProto] = []
        self.declared: dict[str, onnx.TypeProto] = {}
        self._carried: dict[str, tuple[str, Carrier]] = {}  # with the name that a kernel wrote

    def visit(self, node: NodeProto, types: Types) -> Types | None:
        layer = f"{node.name or node.op_type}#{len(self.stand_ins)}"
        if found := self.calls.read(node, types, layer, self._carried):
            return self._bind(node, layer, found)
        for name in filter(self._carried.__contains__, node.input):
            if node.op_type != "Identity" or node.output[0] in (o.name for o in self._graph.output):
                reads = "the shape of " * (node.op_type in SHAPE_READERS) + repr(name)
                raise GraphError(
                    f"the node {name_of(node)!r} reads {reads}, but on {self._tensorrt} only "
                    f"kernels can read a kernel's {self._carried[name][1].dtype}; let the kernel "
                    "write int32 or a float"
                )
            self._carried[node.output[0]] = self._carried[name]
            return {node.output[0]: types[name]}
        self.nodes.append(node)
        return None

    def _output_carrier(self, output: CallTensor) -> Carrier | None:
        is_native = self._tensorrt.plugin_takes(own := output.counted_type, self._network)
        return None if is_native or output.dtype in CAST_BY_VALUE else Carrier.of(own)

    def _bind(self, node: NodeProto, layer: str, found: OperatorCall) -> Types:
        call = found.call
        self.nodes += found.extent_nodes
        self.declared |= {name: type_proto(each) for name, each in found.extents.items()}
        sources = [self._carried.get(name, (name, None)) for name in found.values.values()]
        stand_in = StandIn(
            layer,
            found.kernel,
            found.scalars,
            call,
            [carrier for _, carrier in sources],
            list(map(self._output_carrier, call.outputs)),
        )
        self.stand_ins.append(stand_in)
        named = [*node.output, *[""] * (len(call.outputs) - len(node.output))]
        outputs = [name or f"{stand_in.layer}/unused{i}" for i, name in enumerate(named)]
        ranks = [len(each.shape) for each in found.types.values()]
        self._write(stand_in, [name for name, _ in sources], ranks, outputs)
        pairs_out = zip(outputs, call.outputs, strict=True)
        return {name: type_proto(output.counted_type).tensor_type for name, output in pairs_out}

    def _write(
        self, stand_in: StandIn, inputs: list[str], ranks: list[int], results: list[str]
    ) -> None:
        call, name = stand_in.call, stand_in.layer
        carriers = stand_in.input_carriers, stand_in.output_carriers
        for i in [i for i, x in enumerate(call.inputs) if _is_cast(x, carriers[0][i])]:
            cast = helper.make_node("Cast", [inputs[i]], [f"{name}/in{i}"], to=TensorProto.FLOAT)
            self.nodes.append(cast)
            inputs[i] = cast.output[0]
        outputs, casts = list(results), []
        for i, (own, carrier) in enumerate(zip(call.outputs, carriers[1], strict=True)):
            written = true = own.counted_type
            if carrier:
                self._carried[results[i]] = results[i], carrier
                written = carrier.carrying_type(true)
            elif _is_cast(own, carrier):
                outputs[i], written = f"{name}/out{i}", TensorType(dtypes.FLOAT32, true.shape)
                self.declared[results[i]] = type_proto(true)
                elem_type = self.declared[results[i]].tensor_type.elem_type
                casts.append(helper.make_node("Cast", [outputs[i]], [results[i]], to=elem_type))
            self.declared[outputs[i]] = type_proto(written)
            for edge in self._graph.output if carrier else ():
                if edge.name == results[i]:
                    edge.type.CopyFrom(self.declared[results[i]])
        plain_inputs, plain_outputs = (
            tuple(
                dataclasses.replace(
                    each, dtype=dtypes.FLOAT32 if _is_cast(each, c) else each.dtype, updates=None
                )
                for each, c in zip(side, own, strict=True)
            )
            for side, own in zip((call.inputs, call.outputs), carriers, strict=True)
        )
        plain = Call(plain_inputs, plain_outputs, (), ())
        if any(y.count is not None for y in call.outputs) and not self._tensorrt.has_size_tensors:
            # All that the parser needs is a size that it cannot know.
            self.nodes.append(helper.make_node("NonZero", inputs[:1], [f"{name}/count"]))
            plain, inputs, ranks = (
                sized_by_last_input(plain),
                [*inputs, f"{name}/count"],
                [*ranks, 2],
            )
            carriers = [*carriers[0], None], carriers[1]
        spec = shape_spec(plain, ranks, *carriers)
        fields = {"kernel_name": "trtmc.stand_in", "shape_spec": spec}
        plugin = helper.make_node(PLUGIN_NAME, inputs, outputs, name, domain="trtmc", **fields)
        self.nodes += [plugin, *casts]


def put_stand_ins(
    model: onnx.ModelProto, kernels: Sequence[Kernel], tracked: TrackedNetwork, casts: Casts
) -> list[StandIn]:
    """Changes a model in place. `casts` says where a kernel may have other types than its node."""
    if not kernels:
        return []
    graph, binder = model.graph, _Binder(model, kernels, tracked, casts)
    infer_types(model, binder.visit)
    set_nodes(graph, binder.nodes)
    binder.calls.check_bodies()
    others = [each for each in graph.value_info if each.name not in binder.declared]
    graph.ClearField("value_info")
    graph.value_info.extend(others)
    graph.value_info.extend(helper.make_value_info(*each) for each in binder.declared.items())
    if all(each.domain != "trtmc" for each in model.opset_import):
        model.opset_import.append(helper.make_opsetid("trtmc", 1))
    return binder.stand_ins


def replace_stand_ins(tracked: TrackedNetwork, stand_ins: Sequence[StandIn], cast: bool) -> None:
    """Replaces each kernel's stand-ins in one step, so that TensorRT infers shapes only once."""
    if not stand_ins:
        return
    view = NetworkView(tracked)
    nodes = {node.name: node for node in view.nodes}
    requests = collections.defaultdict(list)
    for stand_in in stand_ins:
        node, call = nodes[stand_in.layer], stand_in.call
        inputs, outputs = {}, []
        for own, carrier, x in zip(call.inputs, stand_in.input_carriers, node.inputs, strict=False):
            maker = view.producer(x) if _is_cast(own, carrier) else None
            inputs[own.name] = maker.inputs[0] if maker else x
        for i, (own, carrier) in enumerate(
            zip(call.outputs, stand_in.output_carriers, strict=True)
        ):
            y = node.outputs[i]
            outputs.append(view.consumers(y)[0].outputs[0] if _is_cast(own, carrier) else y)
            tracked.notes.add_plugin_output(Place(node.index, i), own.dtype, carrier)
        requests[stand_in.kernel].append((inputs, outputs, stand_in.scalars))
    view.read_types()
    first = len(view.swap_log.records)
    for kernel, own_requests in requests.items():
        plans = [
            plan_swap(view, kernel, view.current(inputs), outputs, scalars, cast, False)
            for inputs, outputs, scalars in own_requests
        ]
        make_swaps(view, plans)
    for position in range(first, len(view.swap_log.records)):
        view.swap_log.amend(position, has_reference=False)
