"""Writes a kernel's call as a TvmFfiKernel node, in types that a stock builder takes."""

import functools
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import onnx
from onnx import helper

from trtmc._base import dtypes
from trtmc._base.dtypes import DType
from trtmc._base.log import warn
from trtmc._onnx.inference import type_proto
from trtmc._onnx.rewriting.new_nodes import NewNodes
from trtmc._plugin.library import load_plugin
from trtmc._signature.call import Call, CallTensor, TensorType
from trtmc._signature.carriers import Carrier
from trtmc._signature.contract import shape_spec
from trtmc._signature.specs import call_from_specs
from trtmc._tensorrt.adapter import PLUGIN_NAME
from trtmc._tensorrt.kernel_layer import PACK_BYTES, UNPACK_BYTES, warn_of_default_config
from trtmc._tensorrt.operands import CAST_BY_VALUE, Operand
from trtmc.errors import GraphError

DOMAIN = "trtmc"
_ON_EVERY_BUILDER = (dtypes.FLOAT32, dtypes.FLOAT16, dtypes.INT32)


class KernelNodes:
    """An operand's value is a name, or an array.

    Attributes:
        types: The type of each value that a kernel's node writes.
        as_floats: For each uint8 that a kernel gives, the same numbers in fp32.
        edge_types: All that the kernels' nodes read and write.
    """

    def __init__(self, new: NewNodes, engine_id: str) -> None:
        self._new, self._engine_id = new, engine_id
        self._carried: dict[str, Operand] = {}  # by the name of the bool or uint8 that each holds
        self._warn_once = functools.cache(warn)
        self.types: dict[str, onnx.TypeProto] = {}
        self.as_floats: dict[str, str] = {}
        self.edge_types: set[DType] = set()

    def _check(self, kernel_name: str, tensor: CallTensor) -> None:
        dtype, what = tensor.dtype, f"{kernel_name}: {tensor.name!r}"
        if tensor.count is not None:
            raise GraphError(
                f"{what} has a size that depends on the data, which not every builder can give a "
                "plugin; keep it at its bound with --padded or padded(), or use trtmc build"
            )
        if dtype.tensorrt is None or dtype.bits < 8:
            raise GraphError(
                f"{what} is {dtype}, which a stock builder cannot give a plugin; use trtmc build"
            )
        if dtype not in (*_ON_EVERY_BUILDER, *CAST_BY_VALUE):
            self._warn_once(
                f"{kernel_name} has a tensor of {dtype}, so the model needs TensorRT 10 or later, "
                "and a strongly typed network"
            )

    def _write(
        self,
        kernel_name: str,
        call: Call,
        inputs: Sequence[Operand],
        names: Sequence[str],
        node_name: str = "",
    ) -> list[Operand]:
        """Adds the node alone. An output whose name is empty gets a new one."""
        node_name = node_name or self._new.new_name(kernel_name)
        outputs = []
        for i, (own, name) in enumerate(zip(call.outputs, names, strict=True)):
            carrier = Carrier.of(own.type) if own.dtype in CAST_BY_VALUE else None
            carrier = carrier if own.updates is None else inputs[own.updates].carrier
            outputs.append(
                Operand(name or self._new.new_name(f"{kernel_name}:{i}"), own.type, carrier)
            )
            written = carrier.carrying_type(own.type) if carrier else own.type
            self.types[outputs[-1].value] = type_proto(written)
        carriers = ([each.carrier for each in side] for side in (inputs, outputs))
        ranks = [len(each.type.shape) for each in inputs]
        # Aliasing needs a flag that stock builders leave off, so an update gets a copy.
        spec = shape_spec(
            call, ranks, next(carriers), next(carriers), self._engine_id, may_alias=False
        )
        load_plugin().check_layer(kernel_name, spec)
        fields: dict[str, Any] = {"domain": DOMAIN, "kernel_name": kernel_name, "shape_spec": spec}
        reads, writes = ([each.value for each in side] for side in (inputs, outputs))
        self._new.nodes.append(helper.make_node(PLUGIN_NAME, reads, writes, node_name, **fields))
        self.edge_types.update(each.type.dtype for each in (*inputs, *outputs))
        return outputs

    def _bytes_converted(self, kernel_name: str, operand: Operand, dtype: DType) -> Operand:
        specs = [{"dims": "same_as_input_0", "dtype": dtype}]
        call = call_from_specs([operand.type], specs, 0, None)
        return self._write(kernel_name, call, [operand], [""])[0]

    def _cast(self, name: str, source: DType, target: DType, output: str = "") -> str:
        if source == target:
            return name
        if source == dtypes.UINT8 and name in self.as_floats:
            return self._new.converted(self.as_floats[name], target, output)
        # TensorRT converts uint8 only to and from floats.
        if dtypes.UINT8 in (source, target) and not (source.is_float or target.is_float):
            name = self._new.converted(name, dtypes.FLOAT32)
        if target == dtypes.UINT8 and output:
            self.as_floats[output] = self._new.converted(name, dtypes.FLOAT32)
        return self._new.converted(name, target, output)

    def _input(self, operand: Operand, dtype: DType) -> Operand:
        source, shape = operand.type.dtype, operand.type.shape
        name = getattr(operand.value, "name", operand.value)
        if isinstance(name, np.ndarray):
            name = self._new.constant(name)
        if dtype not in CAST_BY_VALUE:
            return Operand(self._cast(name, source, dtype), TensorType(dtype, shape))
        if source == dtype and name in self._carried:
            return self._carried[name]
        if dtype == dtypes.BOOL:
            name, source = self._cast(name, source, dtype), dtype
        words = Operand(self._cast(name, source, dtypes.INT32), TensorType(dtypes.INT32, shape))
        return self._bytes_converted(PACK_BYTES, words, dtype)

    def add(
        self,
        kernel_name: str,
        call: Call,
        inputs: Mapping[str, Operand],
        outputs: Sequence[tuple[str, DType] | None],
        node_name: str = "",
    ) -> str:
        """Adds a call with its casts, and returns its node's name.

        `outputs` has the name and the type of the value that each output is to be, if any.
        """
        for tensor in (*call.inputs, *call.outputs):
            self._check(kernel_name, tensor)
        if call.is_untuned:
            warn_of_default_config(kernel_name)
        operands = [self._input(inputs[each.name], each.dtype) for each in call.inputs]
        direct = [
            wanted[0]
            if wanted and wanted[1] == own.dtype and own.dtype not in CAST_BY_VALUE
            else ""
            for own, wanted in zip(call.outputs, outputs, strict=True)
        ]
        made = self._write(kernel_name, call, operands, direct, node_name)
        node_name = self._new.nodes[-1].name
        for result, wanted in zip(made, outputs, strict=True):
            if wanted and wanted[0] != result.value:
                self._output(result, *wanted)
        return node_name

    def _output(self, result: Operand, name: str, dtype: DType) -> None:
        if result.carrier:
            if dtype == result.type.dtype:
                self._carried[name] = result
            result = self._bytes_converted(UNPACK_BYTES, result, dtypes.INT32)
        if result.type.dtype == dtype:
            self._new.add("Identity", result.value, output=name)
        else:
            self._cast(result.value, result.type.dtype, dtype, name)
