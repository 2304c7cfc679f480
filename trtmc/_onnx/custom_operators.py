"""Binds nodes to the kernels that have their operators' names.

The parser needs a layer with the right output shapes to go on. A stand-in gives it one, and is then
replaced like any other region, which takes care of types that a plugin cannot have.
"""

import collections
import dataclasses
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Literal

import onnx
from onnx import NodeProto, TensorProto, helper

from trtmc._base import dtypes
from trtmc._base.dtypes import DType, find_dtype
from trtmc._base.log import warn
from trtmc._onnx.dataflow import SHAPE_READERS, all_nodes, is_standard, name_of, set_nodes
from trtmc._onnx.inference import Types, dims_of, has_rank, infer_types, opset_of
from trtmc._onnx.runtime_sizes import extent_nodes, shape_length, sized_by_last_input
from trtmc._signature.call import Call, CallTensor, TensorType
from trtmc._signature.carriers import Carrier
from trtmc._signature.contract import shape_spec
from trtmc._signature.shape_tensors import extent_name
from trtmc._tensorrt.adapter import PLUGIN_NAME
from trtmc._tensorrt.network_notes import Place
from trtmc._tensorrt.operands import CAST_BY_VALUE, Operand
from trtmc._tensorrt.tracked_network import TrackedNetwork
from trtmc.byok.kernel import Kernel, fed_by_shape_tensors, named_arguments, signature_of
from trtmc.errors import GraphError
from trtmc.graph.operations import shortest
from trtmc.graph.swaps import bound_call, make_swaps, plan_swap
from trtmc.graph.view import NetworkView

Casts = Literal["none", "floats", "all"]

_PLAIN = (dtypes.FLOAT32, dtypes.FLOAT16, dtypes.INT32)
# With these, TensorRT's parser chooses among plugins.
_PARSER_ATTRIBUTES = ("plugin_namespace", "plugin_version")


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


def _kernels_by_operator(
    graph: onnx.GraphProto, kernels: Sequence[Kernel]
) -> dict[tuple[str, str], Kernel]:
    """Finds the kernel for each of a graph's operators that has one.

    A kernel stands in for a standard operator only if no custom one has its name.
    """
    by_name = {kernel.name: kernel for kernel in kernels}
    bound: dict[tuple[str, str], Kernel] = {}
    for standard in (False, True):
        taken = {kernel.name for kernel in bound.values()}
        for node in all_nodes(graph):
            qualified = f"{node.domain or 'ai.onnx'}.{node.op_type}"
            kernel = by_name.get(qualified) or by_name.get(node.op_type)
            if kernel and kernel.name not in taken and is_standard(node) == standard:
                bound[node.domain, node.op_type] = kernel
    if unused := by_name.keys() - {kernel.name for kernel in bound.values()}:
        raise GraphError(
            f"the model has no custom operator named {min(unused)!r}, and no standard one"
        )
    return bound


def _attributes(node: NodeProto, declared: Mapping[str, str], opset: int) -> dict[str, Any]:
    """Returns the attributes of a node that its kernel is to get.

    A standard operator's default needs no scalar, and goes to one that has its name.
    """
    given = {
        each.name: helper.get_attribute_value(each)
        for each in node.attribute
        if each.name in declared or each.name not in _PARSER_ATTRIBUTES
    }
    if not is_standard(node) or not onnx.defs.has(node.op_type, opset):
        return given
    defaults = {
        name: helper.get_attribute_value(each.default_value)
        for name, each in onnx.defs.get_schema(node.op_type, opset).attributes.items()
        if each.default_value.type
    }
    return {
        name: value
        for name, value in (defaults | given).items()
        if name in declared or value != defaults.get(name)
    }


def _scalars(node: NodeProto, kernel: Kernel, opset: int) -> dict[str, Any]:
    kinds = {each.name: each.kind for each in signature_of(kernel).scalars}
    scalars: dict[str, Any] = {}
    for name, value in _attributes(node, kinds, opset).items():
        if isinstance(value, bytes) and kinds.get(name) == "float":
            value = float(value)  # a float attribute has only 32 bits
        elif isinstance(value, bytes):
            value = value.decode(errors="surrogateescape")
        elif kinds.get(name) == "floats" and isinstance(value, list):
            value = [float(v) if isinstance(v, bytes) else shortest(v) for v in value]
        elif isinstance(value, float):
            value = shortest(value)
        elif kinds.get(name) == "bool" and value in (0, 1):  # ONNX has no such attribute
            value = bool(value)
        scalars[name] = value
    return scalars


def _onnx_type(tensor: TensorType) -> onnx.TypeProto:
    elem_type = helper.np_dtype_to_tensor_dtype(tensor.dtype.numpy)
    return helper.make_tensor_type_proto(elem_type, [s if s >= 0 else None for s in tensor.shape])


def _stated_type(value: onnx.ValueInfoProto) -> tuple[DType | None, tuple[int, ...] | None]:
    """Returns the type and the shape that a model declares for a value, as far as it does."""
    tensor = value.type.tensor_type
    is_known = tensor.elem_type in helper.get_all_tensor_dtypes()
    dtype = find_dtype(helper.tensor_dtype_to_np_dtype(tensor.elem_type)) if is_known else None
    return dtype, dims_of(tensor) if tensor.HasField("shape") else None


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
        self._graph, self._opset = model.graph, opset_of(model)
        self._network, self._tensorrt, self._casts = tracked.network, tracked.tensorrt, casts
        values = *model.graph.value_info, *model.graph.output
        self._stated = {each.name: _stated_type(each) for each in values}
        self.kernels = _kernels_by_operator(model.graph, kernels)
        self.stand_ins: list[StandIn] = []
        self.nodes: list[NodeProto] = []
        self.declared: dict[str, onnx.TypeProto] = {}
        self._carried: dict[str, tuple[str, Carrier]] = {}  # with the name that a kernel wrote

    def visit(self, node: NodeProto, types: Types) -> Types | None:
        if kernel := self.kernels.get((node.domain, node.op_type)):
            try:
                return self._bind(node, kernel, types)
            except ValueError as error:
                raise GraphError(f"the node {node.name or node.op_type!r}: {error}") from None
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

    def _input_type(self, name: str, types: Types) -> TensorType:
        if not has_rank(types, name):
            raise GraphError(
                f"the type or rank of {name!r} cannot be inferred; give it a value_info"
            )
        dtype = dtypes.parse_dtype(helper.tensor_dtype_to_np_dtype(types[name].elem_type))
        parsed = dtype if name in self._carried else self._tensorrt.onnx_dtype(dtype)
        return TensorType(parsed, dims_of(types[name]))

    def _call(self, node: NodeProto, kernel: Kernel, arguments: dict[str, Any]) -> Call:
        """Binds a call in the model's types, where casts may lead to others for the kernel."""
        named = named_arguments(kernel, (), arguments)
        given = {n: Operand(None, t) for n, t in named.items() if isinstance(t, TensorType)}
        call = bound_call(kernel, named | given, self._casts == "all", self._casts == "floats")
        inputs = [dataclasses.replace(x, dtype=named[x.name].dtype) for x in call.inputs]
        model_types = {x.dtype: own.dtype for x, own in zip(call.inputs, inputs, strict=True)}
        outputs = [
            dataclasses.replace(y, dtype=model_types.get(y.dtype, y.dtype)) for y in call.outputs
        ]
        for i, name in enumerate(node.output):
            outputs[i] = self._as_stated(outputs[i], name, kernel)
        return dataclasses.replace(call, inputs=tuple(inputs), outputs=tuple(outputs))

    def _as_stated(self, output: CallTensor, name: str, kernel: Kernel) -> CallTensor:
        """Casts an output to the type that the model declares if asked to, and else warns."""
        dtype, shape = self._stated.get(name, (None, None))
        if dtype is None or self._tensorrt.onnx_dtype(dtype) == output.dtype:
            dtype = output.dtype
        elif self._casts == "all":
            output = dataclasses.replace(output, dtype=(dtype := self._tensorrt.onnx_dtype(dtype)))
        own = output.counted_type
        shape = own.shape if shape is None else shape
        pairs = zip(own.shape, shape, strict=False)
        fits = len(shape) == len(own.shape) and all(a == b or -1 in (a, b) for a, b in pairs)
        if dtype != own.dtype or not fits:
            advice = "; --cast converts it" if fits else ""
            warn(
                f"the model declares {name!r} as {TensorType(dtype, shape)}, but {kernel.name} "
                f"makes it {own}, and the engine follows the kernel{advice}"
            )
            for edge in (each for each in self._graph.output if each.name == name):
                edge.type.CopyFrom(_onnx_type(own))  # a weakly typed parser would cast to the other
        return output

    def _output_carrier(self, output: CallTensor) -> Carrier | None:
        is_native = self._tensorrt.plugin_takes(own := output.counted_type, self._network)
        return None if is_native or output.dtype in CAST_BY_VALUE else Carrier.of(own)

    def _bind(self, node: NodeProto, kernel: Kernel, types: Types) -> Types:
        signature = signature_of(kernel)
        scalars = _scalars(node, kernel, self._opset)
        # After the tensors, a node's inputs give the integers that its attributes do not.
        integers = [
            s.name for s in signature.scalars if s.kind in ("int", "ints") and s.name not in scalars
        ]
        roles = [*(each.name for each in signature.inputs), *integers]
        if len(node.input) > len(roles) or len(node.output) > len(signature.outputs):
            raise GraphError(f"it has more inputs or outputs than {kernel.name}: {signature}")
        values = {role: name for role, name in zip(roles, node.input, strict=False) if name}
        tensors = {role: self._input_type(name, types) for role, name in values.items()}
        layer = f"{node.name or node.op_type}#{len(self.stand_ins)}"
        lengths = {
            role: shape_length(role, tensors.pop(role)) for role in integers if role in values
        }
        for role, length in lengths.items():
            self.nodes += extent_nodes(values.pop(role), extent := f"{layer}/{role}")
            own = TensorType(dtypes.INT32, (0, *[-1] * length))
            values[extent_name(role)], tensors[extent_name(role)] = extent, own
            self.declared[extent] = _onnx_type(own)
        kernel = fed_by_shape_tensors(kernel, lengths) if lengths else kernel
        call = self._call(node, kernel, scalars | tensors)
        sources = [self._carried.get(name, (name, None)) for name in values.values()]
        stand_in = StandIn(
            layer,
            kernel,
            scalars,
            call,
            [carrier for _, carrier in sources],
            list(map(self._output_carrier, call.outputs)),
        )
        self.stand_ins.append(stand_in)
        named = [*node.output, *[""] * (len(call.outputs) - len(node.output))]
        outputs = [name or f"{stand_in.layer}/unused{i}" for i, name in enumerate(named)]
        ranks = [len(each.shape) for each in tensors.values()]
        self._write(stand_in, [name for name, _ in sources], ranks, outputs)
        pairs_out = zip(outputs, call.outputs, strict=True)
        return {name: _onnx_type(output.counted_type).tensor_type for name, output in pairs_out}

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
                self.declared[results[i]] = _onnx_type(true)
                elem_type = self.declared[results[i]].tensor_type.elem_type
                casts.append(helper.make_node("Cast", [outputs[i]], [results[i]], to=elem_type))
            self.declared[outputs[i]] = _onnx_type(written)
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
    for node in all_nodes(graph):
        if (node.domain, node.op_type) in binder.kernels:
            raise GraphError(
                f"{node.op_type} is in a loop or a branch, where no kernel can be bound"
            )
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
