"""What a custom operator needs for a size that is known only as the engine runs."""

import dataclasses

from onnx import NodeProto, TensorProto, helper

from trtmc._base.dtypes import INT32, INT64
from trtmc._signature.call import Call, CallTensor, TensorType
from trtmc._signature.expressions import Axis
from trtmc.errors import GraphError


def shape_length(name: str, tensor: TensorType) -> int:
    if tensor.dtype not in (INT32, INT64) or len(tensor.shape) > 1:
        raise GraphError(f"its input for {name!r} is {tensor}, and must be integers of rank 0 or 1")
    return tensor.shape[0] if tensor.shape else 1


def extent_nodes(sizes: str, name: str) -> list[NodeProto]:
    """Returns the nodes of an empty tensor whose other dimensions are a shape tensor's values."""

    def vector(value: int, elem_type: int = TensorProto.INT64) -> TensorProto:
        return helper.make_tensor("value", elem_type, [1], [value])

    wide, flat, zero, any_size, shape = (
        f"{name}/{n}" for n in ("wide", "flat", "0", "-1", "shape")
    )
    return [
        helper.make_node("Constant", [], [zero], value=vector(0)),
        helper.make_node("Constant", [], [any_size], value=vector(-1)),
        helper.make_node("Cast", [sizes], [wide], to=TensorProto.INT64),
        helper.make_node("Reshape", [wide, any_size], [flat]),
        helper.make_node("Concat", [zero, flat], [shape], axis=0),
        helper.make_node("ConstantOfShape", [shape], [name], value=vector(0, TensorProto.INT32)),
    ]


def sized_by_last_input(call: Call) -> Call:
    """Adds an input of rank 2, whose last axis takes the place of each count."""
    dims = Axis(len(call.inputs), 0), Axis(len(call.inputs), 1)
    outputs = (
        y if y.count is None else dataclasses.replace(y, dims=(dims[1], *y.dims[1:]), count=None)
        for y in call.outputs
    )
    return Call((*call.inputs, CallTensor("count", INT32, dims)), tuple(outputs), (), ())
