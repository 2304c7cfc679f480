"""Reads a node of a custom operator as a call of the kernel that has the operator's name."""

import dataclasses
from collections.abc import Callable, Container, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Literal

import onnx
from onnx import NodeProto, helper

from trtmc._base import dtypes
from trtmc._base.dtypes import DType, find_dtype
from trtmc._base.log import warn
from trtmc._onnx.dataflow import all_nodes, bodies, is_standard
from trtmc._onnx.inference import Types, dims_of, has_rank, opset_of, type_proto
from trtmc._onnx.runtime_sizes import extent_nodes, shape_length
from trtmc._signature.call import Call, CallTensor, TensorType
from trtmc._signature.shape_tensors import extent_name
from trtmc._tensorrt.operands import Operand
from trtmc.byok.kernel import Kernel, fed_by_shape_tensors, named_arguments, signature_of
from trtmc.errors import GraphError
from trtmc.graph.operations import shortest
from trtmc.graph.swaps import bound_call

Casts = Literal["none", "floats", "all"]

# With these, TensorRT's parser chooses among plugins.
_PARSER_ATTRIBUTES = ("plugin_namespace", "plugin_version")


@dataclass(frozen=True)
class OperatorCall:
    """One node's call.

    Attributes:
        values: The name of the value that each of the kernel's inputs is.
        types: Their types.
        call: The call in the types of the model's values.
        kernel_call: The same in the kernel's own.
        extent_nodes: They make the `extents`, the inputs that bring it sizes.
    """

    kernel: Kernel
    scalars: dict[str, Any]
    values: dict[str, str]
    types: dict[str, TensorType]
    call: Call
    kernel_call: Call
    extent_nodes: list[NodeProto]
    extents: dict[str, TensorType]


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


def _stated_type(value: onnx.ValueInfoProto) -> tuple[DType | None, tuple[int, ...] | None]:
    """Returns the type and the shape that a model declares for a value, as far as it does."""
    tensor = value.type.tensor_type
    is_known = tensor.elem_type in helper.get_all_tensor_dtypes()
    dtype = find_dtype(helper.tensor_dtype_to_np_dtype(tensor.elem_type)) if is_known else None
    return dtype, dims_of(tensor) if tensor.HasField("shape") else None


class OperatorCalls:
    def __init__(
        self,
        model: onnx.ModelProto,
        kernels: Sequence[Kernel],
        casts: Casts,
        parsed_type: Callable[[DType], DType],
    ) -> None:
        """`casts` says where a kernel may have other types than its node.

        `parsed_type` gives the type that a value will have once the model is parsed.
        """
        self._graph, self._opset = model.graph, opset_of(model)
        self._casts, self._parsed_type = casts, parsed_type
        values = *model.graph.value_info, *model.graph.output
        self._stated = {each.name: _stated_type(each) for each in values}
        self._kernels = _kernels_by_operator(model.graph, kernels)

    def read(
        self, node: NodeProto, types: Types, stem: str, kept: Container[str] = ()
    ) -> OperatorCall | None:
        """Returns None for a node with no kernel.

        The names of new values start with `stem`. The values in `kept` keep their own types.
        """
        if (kernel := self._kernels.get((node.domain, node.op_type))) is None:
            return None
        try:
            return self._read(node, kernel, types, stem, kept)
        except ValueError as error:
            raise GraphError(f"the node {node.name or node.op_type!r}: {error}") from None

    def check_bodies(self) -> None:
        inner = (n for node in self._graph.node for body in bodies(node) for n in all_nodes(body))
        for node in inner:
            if (node.domain, node.op_type) in self._kernels:
                raise GraphError(
                    f"{node.op_type} is in a loop or a branch, where no kernel can be bound"
                )

    def _input_type(self, name: str, types: Types, is_kept: bool) -> TensorType:
        if not has_rank(types, name):
            raise GraphError(
                f"the type or rank of {name!r} cannot be inferred; give it a value_info"
            )
        dtype = dtypes.parse_dtype(helper.tensor_dtype_to_np_dtype(types[name].elem_type))
        parsed = dtype if is_kept else self._parsed_type(dtype)
        return TensorType(parsed, dims_of(types[name]))

    def _call(
        self, node: NodeProto, kernel: Kernel, arguments: dict[str, Any]
    ) -> tuple[Call, Call]:
        """Returns the call in the model's types, and in the kernel's, which casts may lead to."""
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
        return dataclasses.replace(call, inputs=tuple(inputs), outputs=tuple(outputs)), call

    def _as_stated(self, output: CallTensor, name: str, kernel: Kernel) -> CallTensor:
        """Casts an output to the type that the model declares if asked to, and else warns."""
        dtype, shape = self._stated.get(name, (None, None))
        if dtype is None or self._parsed_type(dtype) == output.dtype:
            dtype = output.dtype
        elif self._casts == "all":
            output = dataclasses.replace(output, dtype=(dtype := self._parsed_type(dtype)))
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
                edge.type.CopyFrom(type_proto(own))  # a weakly typed parser would cast to the other
        return output

    def _read(
        self, node: NodeProto, kernel: Kernel, types: Types, stem: str, kept: Container[str]
    ) -> OperatorCall:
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
        tensors = {
            role: self._input_type(name, types, name in kept) for role, name in values.items()
        }
        lengths = {
            role: shape_length(role, tensors.pop(role)) for role in integers if role in values
        }
        nodes, extents = [], {}
        for role, length in lengths.items():
            nodes += extent_nodes(values.pop(role), extent := f"{stem}/{role}")
            extents[extent] = TensorType(dtypes.INT32, (0, *[-1] * length))
            values[extent_name(role)], tensors[extent_name(role)] = extent, extents[extent]
        kernel = fed_by_shape_tensors(kernel, lengths) if lengths else kernel
        calls = self._call(node, kernel, scalars | tensors)
        return OperatorCall(kernel, scalars, values, tensors, *calls, nodes, extents)
