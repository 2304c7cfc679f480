"""The types and shapes that ONNX can infer."""

import math
from collections.abc import Callable, Mapping

import onnx
from onnx import NodeProto, helper

from trtmc._base.dtypes import DType, find_dtype
from trtmc._onnx.dataflow import all_graphs, all_nodes, bodies, constants_of, is_standard
from trtmc._signature.call import TensorType
from trtmc.errors import CheckpointError

Types = dict[str, onnx.TypeProto.Tensor]
# Given a node and the types so far, it returns those of the node's outputs, or None to leave them.
InferNode = Callable[[NodeProto, Types], Mapping[str, onnx.TypeProto.Tensor] | None]

# Only a small initializer can be a shape. Leaving the others out keeps the model below 2 GB.
_SMALL = 1024
_ERRORS = (onnx.shape_inference.InferenceError, onnx.checker.ValidationError)


def opset_of(model: onnx.ModelProto) -> int:
    standard = (each.version for each in model.opset_import if each.domain in ("", "ai.onnx"))
    return next(standard, onnx.defs.onnx_opset_version())


def has_rank(types: Types, name: str) -> bool:
    return name in types and types[name].HasField("shape")


def dims_of(tensor: onnx.TypeProto.Tensor) -> tuple[int, ...]:
    """Returns a shape, with -1 for a size that is not fixed."""
    return tuple(dim.dim_value if dim.HasField("dim_value") else -1 for dim in tensor.shape.dim)


def tensor_type(tensor: onnx.TypeProto.Tensor) -> TensorType | None:
    """Returns trtmc's form of a type, if it has a rank and an element type that trtmc knows."""
    if not tensor.HasField("shape") or tensor.elem_type not in helper.get_all_tensor_dtypes():
        return None
    dtype = find_dtype(helper.tensor_dtype_to_np_dtype(tensor.elem_type))
    return None if dtype is None else TensorType(dtype, dims_of(tensor))


def elem_type_of(dtype: DType) -> int:
    return int(helper.np_dtype_to_tensor_dtype(dtype.numpy))


def type_proto(tensor: TensorType) -> onnx.TypeProto:
    sizes = [size if size >= 0 else None for size in tensor.shape]
    return helper.make_tensor_type_proto(elem_type_of(tensor.dtype), sizes)


def infer_types(model: onnx.ModelProto, bind: InferNode | None = None) -> Types:
    """Returns the type of each value that has one, in time proportional to the model.

    One pass of ONNX's inference stops at a custom operator, and in older operator sets it loses the
    rank at a computed Reshape. So a second pass goes node by node.
    """
    types = _infer_whole(model)
    constants = constants_of(model.graph)
    small = {name: each for name, each in constants.items() if math.prod(each.dims) <= _SMALL}
    for node in model.graph.node:
        if bind and (given := bind(node, types)) is not None:
            types.update(given)
        elif is_standard(node) and not all(has_rank(types, name) for name in node.output if name):
            types.update(infer_node(model, node, types, small))
    return types


def _infer_whole(model: onnx.ModelProto) -> Types:
    graph = model.graph
    large = [each for each in graph.initializer if math.prod(each.dims) > _SMALL]
    small = [each for each in graph.initializer if math.prod(each.dims) <= _SMALL]
    weights = {
        each.name: helper.make_tensor_value_info(each.name, each.data_type, each.dims)
        for body in all_graphs(graph)
        for each in body.initializer
    }
    inputs = [each for each in graph.input if each.name not in weights]
    inputs += [weights[each.name] for each in large]
    skeleton = helper.make_model(
        helper.make_graph(graph.node, "", inputs, graph.output, small, None, graph.value_info),
        opset_imports=model.opset_import,
        functions=model.functions,
    )
    try:
        inferred = onnx.shape_inference.infer_shapes(skeleton, data_prop=True).graph
    except _ERRORS as error:
        raise CheckpointError(f"the ONNX model is not valid: {error}") from None
    found = [
        v for body in all_graphs(inferred) for v in (*body.value_info, *body.output, *body.input)
    ]
    return {
        each.name: each.type.tensor_type
        for each in (*found, *weights.values())
        if each.type.tensor_type.elem_type
    }


def infer_node(
    model: onnx.ModelProto, node: NodeProto, types: Types, constants: Mapping[str, onnx.TensorProto]
) -> Types:
    """Returns the types of one node's outputs, as far as those of its inputs give them."""
    if not all(name in types for name in node.input if name):
        return {}
    read = [*node.input, *(n for b in bodies(node) for each in all_nodes(b) for n in each.input)]
    own = {name for body in bodies(node) for each in all_nodes(body) for name in each.output}
    given = {n: onnx.TypeProto(tensor_type=types[n]) for n in read if n in types and n not in own}
    try:
        found = onnx.shape_inference.infer_node_outputs(
            onnx.defs.get_schema(node.op_type, opset_of(model)),
            node,
            given,
            {name: constants[name] for name in node.input if name in constants},
            opset_imports=list(model.opset_import),
        )
    except (*_ERRORS, onnx.defs.SchemaError):
        return {}  # TensorRT says what is wrong with the node, if anything is
    inferred = {
        name: each.tensor_type for name, each in found.items() if each.tensor_type.elem_type
    }
    if node.op_type == "Reshape" and inferred and not has_rank(inferred, node.output[0]):
        length = dims_of(types[node.input[-1]])
        if len(length) == 1 and length[0] > 0:
            inferred[node.output[0]].shape.dim.extend(
                [onnx.TensorShapeProto.Dimension()] * length[0]
            )
    return inferred
