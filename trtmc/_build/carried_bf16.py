"""A checkpoint in bf16 on a TensorRT that has no such type, where only kernels can compute in it.

The family makes its network in fp16, as a stand-in. Kernels take the place of all its arithmetic,
and what is then left is made again with carriers, of bf16, in place of its fp16 tensors.
"""

from typing import Any

from trtmc._base.dtypes import BFLOAT16, FLOAT16, DType, find_dtype
from trtmc._base.log import list_names
from trtmc._signature.call import TensorType
from trtmc._signature.carriers import Carrier
from trtmc._tensorrt.engine_builder import EngineBuilder
from trtmc._tensorrt.network_index import Node, network_outputs
from trtmc._tensorrt.network_notes import Place
from trtmc._tensorrt.operands import Operand, constant_operand
from trtmc._tensorrt.tracked_network import track
from trtmc.autotune import Tuner
from trtmc.errors import GraphError
from trtmc.graph.cloning import clone_layer
from trtmc.graph.view import NetworkView
from trtmc.kernels.placing import UntimedPlacer


def _true_type(dtype: DType) -> DType:
    return BFLOAT16 if dtype == FLOAT16 else dtype


def _true_scalar(value: Any) -> Any:
    """A scalar may name an output's type."""
    return "bf16" if isinstance(value, str) and find_dtype(value) == FLOAT16 else value


class _Copier:
    def __init__(self, view: NetworkView, builder: EngineBuilder) -> None:
        self._view, self._builder, self._tracked = view, builder, track(builder.network)
        self._records = {each.layer: each for each in view.swap_log.records}
        self._copies: dict[int, Any] = {}  # by the identity of the stand-in's tensor

    def copy_network(self) -> None:
        view, builder = self._view, self._builder
        view.read_types()
        nodes = view.in_order(view.live_nodes())
        if names := [node.name for node in nodes if not self._can_copy(node)]:
            raise GraphError(
                f"{view.tensorrt} has no bf16, and no kernel takes the place of "
                f"{list_names(names)}; use fp16, or TensorRT 10 or later"
            )
        for old in view.inputs():
            own = view.known_type(old)
            self._copies[id(old)] = builder.add_input(old.name, _true_type(own.dtype), own.shape)
        for node in nodes:
            made = self._copy(node, [each and self._copies[id(each)] for each in node.inputs])
            self._copies.update(zip(map(id, node.outputs), made, strict=True))
        for old in network_outputs(view.network):
            builder.add_output(old.name, self._copies[id(old)])
        for profile in view.notes.profiles:
            builder.add_profile(profile)
        self._tracked.notes.set_make_input(view.notes.make_input)

    def _has_floats(self, node: Node) -> bool:
        tensors = filter(None, (*node.inputs, *node.outputs))
        return any(self._view.known_type(each).dtype.is_float for each in tensors)

    def _moves_whole_rows(self, node: Node) -> bool:
        layer = self._view.typed(node)
        source, result = (self._view.known_type(x[0]) for x in (node.inputs, node.outputs))
        if source.dtype != FLOAT16 or source.shape[-1] != result.shape[-1]:
            return False
        if node.kind == "GATHER":
            return bool(layer.axis == 0 and len(source.shape) > 1)
        is_vector = all(size == 1 for size in (*source.shape[:-1], *result.shape[:-1]))
        return node.kind == "SHUFFLE" and is_vector

    def _can_copy(self, node: Node) -> bool:
        if node.index in self._records or node.kind == "CONSTANT" or not self._has_floats(node):
            return True
        return self._moves_whole_rows(node)

    def _copy(self, node: Node, inputs: list[Any]) -> list[Any]:
        if node.index in self._records:
            return self._copy_kernel(node, inputs)
        view, network = self._view, self._builder.network
        if (result := view.known_type(node.outputs[0])).dtype != FLOAT16:
            layer = clone_layer(network, view.typed(node), node.kind, inputs, None)
            return list(map(layer.get_output, range(layer.num_outputs)))
        true = TensorType(BFLOAT16, result.shape)
        carrier = Carrier.of(true)
        if node.kind == "CONSTANT":
            values = view.weights(node).astype(BFLOAT16.numpy)  # type: ignore[union-attr]
            constant_operand(self._tracked, Operand(values, true))
        elif node.kind == "GATHER":
            network.add_gather(*inputs, 0)
        else:
            network.add_shuffle(inputs[0]).reshape_dims = carrier.carrying_shape(true.shape)
        place = Place(index := network.num_layers - 1, 0)
        self._tracked.notes.add_mover(index)
        self._tracked.notes.add_carrier(place, carrier)
        return [place.tensor(network)]

    def _copy_kernel(self, node: Node, inputs: list[Any]) -> list[Any]:
        record, call = self._records[node.index], self._view.notes.calls[node.index]
        arguments = {name: _true_scalar(each) for name, each in record.arguments.items()}
        arguments |= zip((each.name for each in call.inputs), inputs, strict=True)
        made = record.kernel.add_to(self._builder.network, **arguments)
        return list(made) if isinstance(made, tuple) else [made]


def carry_bf16(stand_in: EngineBuilder, builder: EngineBuilder, tuner: Tuner) -> None:
    """Fills an empty builder with a stand-in's network in bf16, as trtmc's kernels, and tunes them.

    Raises GraphError if one of TensorRT's layers would have to compute.
    """
    UntimedPlacer(tuner)(stand_in.network)
    _Copier(NetworkView(track(stand_in.network)), builder).copy_network()
    track(builder.network).notes.keep_alive(stand_in)  # its integer constants are only borrowed
    tuner.apply(builder.network)
