"""Binds the nodes of custom operators to the kernels that have their names.

The parser needs a layer with the right output shapes to go on. A stand-in gives it one, and is then
replaced like any other region, which takes care of types that a plugin cannot have.
"""

import dataclasses
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import onnx
from onnx import TensorProto, helper

from trtmc import dtypes
from trtmc.contract import shape_spec
from trtmc.errors import GraphError
from trtmc.graph import Graph
from trtmc.graph.algebra import shortest
from trtmc.kernel import Kernel, call_of, named_arguments, signature_of
from trtmc.network_index import NetworkIndex
from trtmc.network_notes import notes_of
from trtmc.onnx_models.inference import all_nodes, infer_types, set_nodes
from trtmc.signature.call import Call, TensorType
from trtmc.tensorrt_adapter import PLUGIN_NAME, TensorRT

_PLAIN = (dtypes.FLOAT32, dtypes.FLOAT16, dtypes.INT32)


@dataclass(frozen=True)
class StandIn:
    layer: str
    kernel: Kernel
    scalars: dict[str, Any]
    call: Call


def _kernel_for(node: onnx.NodeProto, kernels: Sequence[Kernel]) -> Kernel | None:
    if node.domain in ("", "ai.onnx") and onnx.defs.has(node.op_type):
        return None
    by_name = {kernel.name: kernel for kernel in kernels}
    return by_name.get(f"{node.domain}.{node.op_type}") or by_name.get(node.op_type)


def _scalars(node: onnx.NodeProto, kernel: Kernel) -> dict[str, Any]:
    kinds = {each.name: each.kind for each in signature_of(kernel).scalars}
    scalars: dict[str, Any] = {}
    for attribute in node.attribute:
        value = helper.get_attribute_value(attribute)
        if isinstance(value, bytes) and kinds.get(attribute.name) == "float":
            value = float(value)  # a float attribute has only 32 bits
        elif isinstance(value, bytes):
            value = value.decode(errors="surrogateescape")
        elif isinstance(value, float):
            value = shortest(value)
        elif kinds.get(attribute.name) == "bool" and value in (0, 1):  # ONNX has no such attribute
            value = bool(value)
        scalars[attribute.name] = value
    return scalars


def _tensor_type(name: str, known: dict[str, Any], tensorrt: TensorRT) -> TensorType:
    if name not in known or not known[name].HasField("shape"):
        raise GraphError(f"the type or rank of {name!r} cannot be inferred; give it a value_info")
    dtype = dtypes.parse_dtype(helper.tensor_dtype_to_np_dtype(known[name].elem_type))
    shape = tuple(
        dim.dim_value if dim.HasField("dim_value") else -1 for dim in known[name].shape.dim
    )
    return TensorType(tensorrt.onnx_dtype(dtype), shape)


def _bind(
    node: onnx.NodeProto, kernel: Kernel, known: dict[str, Any], tensorrt: TensorRT
) -> tuple[dict[str, Any], Call]:
    names = [each.name for each in signature_of(kernel).inputs]
    if len(node.input) > len(names) or len(node.output) > len(signature_of(kernel).outputs):
        raise GraphError(f"it has more inputs or outputs than {kernel.name}: {kernel.signature}")
    tensors = {
        parameter: _tensor_type(name, known, tensorrt)
        for parameter, name in zip(names, node.input, strict=False)
        if name
    }
    scalars = _scalars(node, kernel)
    return scalars, call_of(kernel, named_arguments(kernel, (), scalars | tensors))


def _nodes_for(
    node: onnx.NodeProto, stand_in: StandIn, ranks: list[int], graph: onnx.GraphProto
) -> list[onnx.NodeProto]:
    call, name = stand_in.call, stand_in.layer
    before, after = [], []
    inputs = [each for each in node.input if each]
    for i, tensor in enumerate(call.inputs):
        if tensor.dtype not in _PLAIN:
            before.append(
                helper.make_node("Cast", [inputs[i]], [f"{name}/in{i}"], to=TensorProto.FLOAT)
            )
            inputs[i] = f"{name}/in{i}"
    outputs = []
    for i, tensor in enumerate(call.outputs):
        own = node.output[i] if i < len(node.output) and node.output[i] else f"{name}/unused{i}"
        code = helper.np_dtype_to_tensor_dtype(tensor.dtype.numpy)
        outputs.append(own if tensor.dtype in _PLAIN else f"{name}/out{i}")
        if tensor.dtype not in _PLAIN:
            after.append(helper.make_node("Cast", outputs[-1:], [own], to=code))
        shape = [size if size >= 0 else None for size in tensor.type.shape]
        for each in [each for each in graph.value_info if each.name == own]:
            graph.value_info.remove(each)
        graph.value_info.append(
            helper.make_tensor_value_info(
                outputs[-1], TensorProto.FLOAT if after and outputs[-1] != own else code, shape
            )
        )

    def plain(tensors: Any) -> Any:
        return tuple(
            dataclasses.replace(
                each, dtype=each.dtype if each.dtype in _PLAIN else dtypes.FLOAT32, updates=None
            )
            for each in tensors
        )

    spec = shape_spec(Call(plain(call.inputs), plain(call.outputs), (), ()), ranks)
    fields = {"kernel_name": "trtmc.stand_in", "shape_spec": spec}
    return [
        *before,
        helper.make_node(PLUGIN_NAME, inputs, outputs, name, domain=node.domain, **fields),
        *after,
    ]


def put_stand_ins(
    model: onnx.ModelProto, kernels: Sequence[Kernel], tensorrt: TensorRT
) -> list[StandIn]:
    graph = model.graph
    bound = {id(kernel) for node in all_nodes(graph) if (kernel := _kernel_for(node, kernels))}
    for kernel in kernels:
        if id(kernel) not in bound:
            raise GraphError(f"the model has no custom operator named {kernel.name!r}")
    stand_ins: list[StandIn] = []
    nodes: list[onnx.NodeProto] = []
    for node in graph.node:
        if (found := _kernel_for(node, kernels)) is None:
            nodes.append(node)
            continue
        known = infer_types(model)
        try:
            scalars, call = _bind(node, found, known, tensorrt)
        except ValueError as error:
            raise GraphError(f"the node {node.name or node.op_type!r}: {error}") from None
        name = f"{node.name or node.op_type}#{len(stand_ins)}"
        stand_ins.append(StandIn(name, found, scalars, call))
        ranks = [len(known[each].shape.dim) for each in node.input if each]
        nodes += _nodes_for(node, stand_ins[-1], ranks, graph)
    set_nodes(graph, nodes)
    for node in all_nodes(graph):
        if _kernel_for(node, kernels):
            raise GraphError(
                f"{node.op_type} is in a loop or a branch, where no kernel can be bound"
            )
    return stand_ins


def replace_stand_ins(network: Any, stand_ins: Sequence[StandIn]) -> None:
    if not stand_ins:
        return
    graph, index = Graph(network), NetworkIndex(network)
    nodes = {node.layer.name: node for node in index.nodes}
    for stand_in in stand_ins:
        node, call = nodes[stand_in.layer], stand_in.call
        inputs = {}
        for own, tensor in zip(call.inputs, node.inputs, strict=True):
            cast = index.producer(tensor)
            inputs[own.name] = cast.inputs[0] if cast and own.dtype not in _PLAIN else tensor
        outputs = [
            tensor if own.dtype in _PLAIN else index.consumers(tensor)[0].outputs[0]
            for own, tensor in zip(call.outputs, node.outputs, strict=True)
        ]
        graph.replace(
            inputs=inputs, outputs=outputs, kernel=stand_in.kernel, scalars=stand_in.scalars
        )
        swaps = notes_of(network).swaps
        swaps[-1] = dataclasses.replace(swaps[-1], has_reference=False)
