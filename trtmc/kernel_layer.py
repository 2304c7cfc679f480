"""Adds the layer for a call, and the layers that bring its tensors to types that a plugin takes."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from trtmc import dtypes
from trtmc.carriers import Carrier
from trtmc.contract import shape_spec
from trtmc.dtypes import DType
from trtmc.network_notes import Place, look_up, notes_of
from trtmc.operands import CAST_BY_VALUE, Operand, constant_operand
from trtmc.plugin import load_plugin
from trtmc.signature.call import Call, CallTensor, TensorType
from trtmc.signature.specs import call_from_specs
from trtmc.tensorrt_adapter import tensorrt_of

# The plugin has these two kernels built in.
_PACK, _UNPACK = "trtmc.pack_bytes", "trtmc.unpack_bytes"


def add_call(
    network: Any, kernel_name: str, call: Call, operands: Sequence[Operand]
) -> list[Operand]:
    """Returns the outputs. The network is as it was if an argument is refused."""
    tensorrt = tensorrt_of(network)
    for tensor, operand in zip(call.inputs, operands, strict=True):
        dtype = operand.type.dtype
        if isinstance(operand.value, np.ndarray) or operand.carrier or dtype in CAST_BY_VALUE:
            continue
        if not tensorrt.plugin_takes(operand.type, network):
            raise ValueError(
                f"{kernel_name}: {tensorrt} cannot hand a plugin {tensor.name!r}, its own tensor "
                f"of {dtype}; cast it, or make it with trtmc.byok.add_input"
            )
    for output in call.outputs:
        if max(output.type.shape, default=0) > tensorrt.max_dimension:
            raise ValueError(f"{kernel_name}: {output.type} is too large for {tensorrt}")
    tensorrt.register(load_plugin())
    outputs = _add_layer(
        network, kernel_name, call, [_to_plugin(network, each) for each in operands]
    )
    index = network.num_layers - 1
    notes_of(network).kernel_layers[index] = kernel_name
    return [_from_plugin(network, each, Place(index, i)) for i, each in enumerate(outputs)]


def cast_operand(network: Any, operand: Operand, dtype: DType) -> Operand:
    """Converts the values."""
    cast = TensorType(dtype, operand.type.shape)
    if isinstance(operand.value, np.ndarray):
        return Operand(operand.value.astype(dtype.numpy), cast)
    tensorrt = tensorrt_of(network)
    if operand.carrier or tensorrt.dtype(dtype) is None:
        raise ValueError(f"{tensorrt} cannot cast {operand.type} to {dtype}")
    # TensorRT converts uint8 only to and from floats.
    if dtypes.UINT8 in (dtype, operand.type.dtype) and not (
        dtype.is_float or operand.type.dtype.is_float
    ):
        operand = cast_operand(network, operand, dtypes.FLOAT32)
    return Operand(tensorrt.cast(network, operand.value, dtype).get_output(0), cast)


def _output_carrier(
    network: Any, output: CallTensor, operands: Sequence[Operand]
) -> Carrier | None:
    if output.updates is not None:
        return operands[output.updates].carrier
    return (
        None if tensorrt_of(network).plugin_takes(output.type, network) else Carrier.of(output.type)
    )


def _add_layer(
    network: Any, kernel_name: str, call: Call, operands: Sequence[Operand]
) -> list[Operand]:
    carriers = [_output_carrier(network, output, operands) for output in call.outputs]
    ranks = [len(each.type.shape) for each in operands]
    spec = shape_spec(call, ranks, [each.carrier for each in operands], carriers)
    load_plugin().check_layer(kernel_name, spec)
    hosts = [
        TensorType(dtypes.INT32, each.carrier.carrying_shape(each.type.shape))
        if each.carrier
        else each.type
        for each in operands
    ]
    layer = tensorrt_of(network).add_plugin(
        network,
        [(operand.value, host) for operand, host in zip(operands, hosts, strict=True)],
        {"kernel_name": kernel_name, "shape_spec": spec},
        len(call.outputs),
    )
    index = network.num_layers - 1
    layer.name = f"{kernel_name}/{index}"
    results = []
    for i, (output, carrier) in enumerate(zip(call.outputs, carriers, strict=True)):
        results.append(Operand(layer.get_output(i), output.type, carrier))
        results[-1].value.name = f"{layer.name}:{i}"
        if carrier:
            notes_of(network).carriers[Place(index, i)] = carrier
    return results


def _convert(network: Any, kernel_name: str, operand: Operand, dtype: DType) -> Operand:
    call = call_from_specs([operand.type], [{"dims": "same_as_input_0", "dtype": dtype}], 0, None)
    return _add_layer(network, kernel_name, call, [operand])[0]


def _to_plugin(network: Any, operand: Operand) -> Operand:
    if isinstance(operand.value, np.ndarray):
        return constant_operand(network, operand)
    if operand.carrier or operand.type.dtype not in CAST_BY_VALUE:
        return operand
    notes = notes_of(network)
    if place := look_up(network, notes.unpacked, operand.value):
        return Operand(place.tensor(network), operand.type, notes.carriers[place])
    return _convert(
        network, _PACK, cast_operand(network, operand, dtypes.INT32), operand.type.dtype
    )


def _from_plugin(network: Any, operand: Operand, place: Place) -> Operand:
    """A bool or uint8 becomes TensorRT's own. If only kernels read it, the builder drops that."""
    if operand.type.dtype not in CAST_BY_VALUE:
        return operand
    result = cast_operand(
        network, _convert(network, _UNPACK, operand, dtypes.INT32), operand.type.dtype
    )
    notes_of(network).unpacked[Place(network.num_layers - 1, 0)] = place
    return result
