"""Adds the layer for a call, and the layers that bring its tensors to types that a plugin takes."""

import dataclasses
import functools
import itertools
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from trtmc._base import dtypes
from trtmc._base.dtypes import DType
from trtmc._base.log import warn
from trtmc._plugin.library import load_plugin
from trtmc._signature.call import Call, CallTensor, TensorType
from trtmc._signature.carriers import Carrier
from trtmc._signature.contract import shape_spec
from trtmc._signature.specs import call_from_specs
from trtmc._tensorrt.network_notes import Draft, Place
from trtmc._tensorrt.onnx_graft import PluginLayer
from trtmc._tensorrt.operands import CAST_BY_VALUE, Operand, constant_operand
from trtmc._tensorrt.runtime_sizes import add_marked_indices
from trtmc._tensorrt.size_checks import warn_of_static_fault
from trtmc._tensorrt.tracked_network import TrackedNetwork
from trtmc._tensorrt.unfinalized import check_when_built

Use = tuple[Call, Sequence[Operand]]
Constants = dict[str, np.ndarray]  # the inputs of a call that were given as arrays

# The plugin has these kernels built in.
PACK_BYTES, UNPACK_BYTES = "trtmc.pack_bytes", "trtmc.unpack_bytes"
_COPY, _MARK_ROWS = "trtmc.copy", "trtmc.mark_rows"
BUILT_IN_KERNELS = PACK_BYTES, UNPACK_BYTES, _COPY, _MARK_ROWS

_draft_numbers = itertools.count()


@functools.cache
def warn_of_default_config(kernel_name: str) -> None:
    warn(f"{kernel_name} runs its default config wherever it is not tuned; see trtmc tune")


def check_call(
    tracked: TrackedNetwork, kernel_name: str, call: Call, operands: Sequence[Operand]
) -> None:
    tensorrt = tracked.tensorrt
    for tensor, operand in zip(call.inputs, operands, strict=True):
        dtype = operand.type.dtype
        if isinstance(operand.value, np.ndarray) or operand.carrier or dtype in CAST_BY_VALUE:
            continue
        if not tensorrt.plugin_takes(operand.type, tracked.network):
            raise ValueError(
                f"{kernel_name}: {tensorrt} cannot hand a plugin {tensor.name!r}, its own tensor "
                f"of {dtype}; cast it, or make it with trtmc.byok.add_input"
            )
    for output in call.outputs:
        if (
            max(output.type.shape, default=0) > tensorrt.max_dimension
            or len(output.dims) > tensorrt.max_plugin_rank
        ):
            raise ValueError(
                f"{kernel_name}: {output.type} is too large, or of too high a rank, for {tensorrt}"
            )


def add_calls(
    tracked: TrackedNetwork, kernel_name: str, uses: Sequence[Use]
) -> list[tuple[int, list[Operand]]]:
    """Adds a layer for each use of a kernel, or none if one is refused.

    Returns each layer's index and outputs.
    """
    for call, operands in uses:
        check_call(tracked, kernel_name, call, operands)
    tracked.tensorrt.register(load_plugin())
    ready = [(call, [_to_plugin(tracked, each) for each in operands]) for call, operands in uses]
    constants = [_constants(call, operands) for call, operands in uses]
    added = _add_layers(tracked, kernel_name, ready, constants)
    for call in () if tracked.notes.has_builder else (call for call, _ in uses):
        warn_of_static_fault(kernel_name, call)
        if call.is_untuned:
            warn_of_default_config(kernel_name)
    return [
        (index, [_from_plugin(tracked, *each) for each in _counted(tracked, call, index, outputs)])
        for (index, outputs), (call, _) in zip(added, uses, strict=True)
    ]


def _counted(
    tracked: TrackedNetwork, call: Call, index: int, outputs: Sequence[Operand]
) -> Iterator[tuple[Operand, Place]]:
    """Yields a layer's outputs at their true sizes, each with its place.

    With no size tensors, a counted one is gathered from its padded rows. Those are the first bytes
    of a carrier too.
    """
    indices: dict[int, Any] = {}
    for position, (own, operand) in enumerate(zip(call.outputs, outputs, strict=True)):
        if own.count is None or tracked.tensorrt.has_size_tensors:
            yield dataclasses.replace(operand, type=own.counted_type), Place(index, position)
            continue
        if own.count not in indices:
            read = [outputs[own.count], operand]
            mask = {"dims": [{"input": 1, "axis": 0}], "dtype": dtypes.INT32}
            marking = call_from_specs([each.type for each in read], [mask], 0, None)
            ((_, (marks,)),) = _add_layers(tracked, _MARK_ROWS, [(marking, read)], [{}])
            indices[own.count] = add_marked_indices(tracked, marks.value)
        rows = tracked.network.add_gather(operand.value, indices[own.count], 0).get_output(0)
        place = Place(last := tracked.network.num_layers - 1, 0)
        tracked.notes.add_mover(last)
        tracked.notes.add_plugin_output(place, own.dtype, operand.carrier)
        yield Operand(rows, own.counted_type, operand.carrier), place


def _constants(call: Call, operands: Sequence[Operand]) -> Constants:
    pairs = zip(call.inputs, operands, strict=True)
    return {own.name: each.value for own, each in pairs if isinstance(each.value, np.ndarray)}


def add_call(
    tracked: TrackedNetwork, kernel_name: str, call: Call, operands: Sequence[Operand]
) -> list[Any]:
    """Adds the layer for one use of a kernel, and returns its output tensors."""
    ((_, outputs),) = add_calls(tracked, kernel_name, [(call, operands)])
    return [each.value for each in outputs]


def check_cast(tracked: TrackedNetwork, operand: Operand, dtype: DType) -> Operand:
    """Returns the operand as if it had been cast."""
    tensorrt = tracked.tensorrt
    if dtype == operand.type.dtype:
        return operand
    known = tensorrt.dtype(dtype) is not None and tensorrt.dtype(operand.type.dtype) is not None
    opaque = operand.carrier and operand.type.dtype not in CAST_BY_VALUE
    if not isinstance(operand.value, np.ndarray) and (opaque or not known):
        raise ValueError(f"{tensorrt} cannot cast {operand.type} to {dtype}")
    return Operand(operand.value, TensorType(dtype, operand.type.shape))


def cast_operand(tracked: TrackedNetwork, operand: Operand, dtype: DType) -> Operand:
    """Converts the values, to a tensor of TensorRT's own."""
    cast = TensorType(dtype, operand.type.shape)
    if isinstance(operand.value, np.ndarray):
        return Operand(operand.value.astype(dtype.numpy), cast)
    check_cast(tracked, operand, dtype)
    if operand.carrier:
        operand = _convert(tracked, UNPACK_BYTES, operand, dtypes.INT32)
    both = (dtype, operand.type.dtype)
    # TensorRT converts uint8 only to and from floats.
    if dtypes.UINT8 in both and not any(each.is_float for each in both):
        operand = cast_operand(tracked, operand, dtypes.FLOAT32)
    return Operand(tracked.tensorrt.cast(tracked.network, operand.value, dtype).get_output(0), cast)


def output_carrier(
    tracked: TrackedNetwork, output: CallTensor, operands: Sequence[Operand]
) -> Carrier | None:
    if output.updates is not None:
        return operands[output.updates].carrier
    return (
        None
        if tracked.tensorrt.plugin_takes(output.counted_type, tracked.network)
        else Carrier.of(output.counted_type)
    )


def _plugin_layer(
    tracked: TrackedNetwork, kernel_name: str, use: Use, constants: Constants
) -> tuple[PluginLayer, Draft | None]:
    call, operands = use
    carriers = [output_carrier(tracked, output, operands) for output in call.outputs]
    ranks = [len(each.type.shape) for each in operands]
    input_carriers, notes = [each.carrier for each in operands], tracked.notes

    def spec_of(own: Call) -> str:
        return shape_spec(own, ranks, input_carriers, carriers, notes.engine_id)

    spec, draft = spec_of(call), None
    load_plugin().check_layer(kernel_name, spec)
    if call.table or not notes.has_builder:
        draft = Draft(next(_draft_numbers), call, spec_of, constants)
        spec = f"draft {draft.number}\n{spec}"
    inputs = [
        (each.value, each.carrier.carrying_type(each.type) if each.carrier else each.type)
        for each in operands
    ]
    fields = {"kernel_name": kernel_name, "shape_spec": spec}
    return PluginLayer(fields, inputs, len(call.outputs)), draft


def _add_layers(
    tracked: TrackedNetwork, kernel_name: str, uses: Sequence[Use], constants: Sequence[Constants]
) -> list[tuple[int, list[Operand]]]:
    notes = tracked.notes
    wanted = [
        _plugin_layer(tracked, kernel_name, *each) for each in zip(uses, constants, strict=True)
    ]
    added = []
    indices = tracked.tensorrt.add_plugins(tracked.network, notes, [each for each, _ in wanted])
    for index, (_, draft), (call, operands) in zip(indices, wanted, uses, strict=True):
        layer = tracked.network.get_layer(index)
        layer.name = f"{kernel_name}/{index}"
        notes.add_kernel_layer(index, kernel_name, call, draft)
        results = []
        for i, output in enumerate(call.outputs):
            carrier = output_carrier(tracked, output, operands)
            results.append(Operand(layer.get_output(i), output.type, carrier))
            results[-1].value.name = f"{layer.name}:{i}"
            notes.add_plugin_output(Place(index, i), output.dtype, carrier, output.updates)
        added.append((index, results))
    check_when_built(tracked, [draft.number for _, draft in wanted if draft])
    return added


def rewrite_contracts(tracked: TrackedNetwork) -> None:
    """Gives the drafts the id that their engine has got since they were added."""
    for index, draft in tracked.live_drafts().items():
        name = tracked.notes.kernel_layers[index]
        load_plugin().revise_draft(name, draft.number, draft.spec_of(draft.call))


def _convert(tracked: TrackedNetwork, kernel_name: str, operand: Operand, dtype: DType) -> Operand:
    call = call_from_specs([operand.type], [{"dims": "same_as_input_0", "dtype": dtype}], 0, None)
    ((_, (result,)),) = _add_layers(tracked, kernel_name, [(call, [operand])], [{}])
    return result


def _to_plugin(tracked: TrackedNetwork, operand: Operand) -> Operand:
    if isinstance(operand.value, np.ndarray):
        return constant_operand(tracked, operand)
    if operand.carrier or operand.type.dtype not in CAST_BY_VALUE:
        return operand
    notes = tracked.notes
    if place := tracked.look_up(notes.unpacked, operand.value):
        return Operand(place.tensor(tracked.network), operand.type, notes.carriers[place])
    return _convert(
        tracked, PACK_BYTES, cast_operand(tracked, operand, dtypes.INT32), operand.type.dtype
    )


def _from_plugin(tracked: TrackedNetwork, operand: Operand, place: Place) -> Operand:
    """Casts a carried bool to TensorRT's own. If only kernels read it, the builder drops that.

    A uint8 stays carried: TensorRT has its own only at an engine's edges.
    """
    if operand.type.dtype != dtypes.BOOL:
        return operand
    result = cast_operand(tracked, operand, dtypes.BOOL)
    tracked.notes.add_unpacked(Place(tracked.network.num_layers - 1, 0), place)
    return result


def add_copy(tracked: TrackedNetwork, operand: Operand) -> Any:
    """Returns a copy of a tensor, which the plugin makes."""
    tracked.tensorrt.register(load_plugin())
    return _convert(tracked, _COPY, operand, operand.type.dtype).value
