"""A TensorRT network as a GraphView, with what changing it needs: places, operands and rewiring."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from trtmc._signature.call import TensorType
from trtmc._tensorrt.network_index import NetworkIndex, Node, downcast, network_inputs
from trtmc._tensorrt.network_notes import Place
from trtmc._tensorrt.operands import Operand, operand_of
from trtmc._tensorrt.profiles import checked_profile, with_input_shapes
from trtmc._tensorrt.tracked_network import TrackedNetwork
from trtmc._tensorrt.weak_types import WeakTypes
from trtmc.errors import GraphError
from trtmc.graph.graph_view import TRIAL_SIZES, GraphView, Shape
from trtmc.graph.layer_operations import read_operation
from trtmc.graph.layer_values import LayerValues
from trtmc.graph.operations import Operation
from trtmc.graph.swap_log import SwapLog

# A new layer fits between two old ones, so the layers after it keep their depth.
_SMALL_STEP = 2**-8


def _fixed_shape(tensor: Any) -> Shape | None:
    try:
        dims = tensor.shape
    except RuntimeError:  # the network cannot take the shapes that its inputs have been given
        return None
    return None if dims.__len__() < 0 or -1 in (shape := tuple(dims)) else shape


class NetworkView(NetworkIndex, GraphView):
    """A TensorRT network, for the matcher and for rewiring.

    Its probes are the min, opt and max shapes of the profiles that EngineBuilder was given.
    """

    def __init__(self, tracked: TrackedNetwork) -> None:
        self.tracked, self.tensorrt, self.notes = tracked, tracked.tensorrt, tracked.notes
        self.swap_log = tracked.notes.section(SwapLog)
        self._operands: dict[int, Operand] = {}
        self._weak = WeakTypes(self, tracked.notes)
        self._types_are_read = False
        self._sizes: dict[int, list[Shape] | None] = {}
        self._values = LayerValues(self)
        self._probes: list[list[tuple[Any, Shape]]] = []
        self.successors: dict[int, Any] = {}  # of the tensors that were replaced
        super().__init__(tracked.network)
        self.replaced = {self.nodes[index] for index in self.swap_log.dead_layers()}

    def catch_up(self) -> list[Node]:
        step = _SMALL_STEP if self.nodes else 1
        added = super().catch_up()
        self._place(added, step)
        if self._probes and (added or self._probes != self._wanted_probes()):
            self._probes, self._sizes, self._values = [], {}, LayerValues(self)
        return added

    def catch_up_wiring(self) -> None:
        """Catches up for a question that needs no shapes. With no new layer, that costs nothing."""
        if self.network.num_layers > len(self.nodes):
            self.catch_up()

    def rewire(self, node: Node, old: Any, new: Any) -> None:
        super().rewire(node, old, new)
        pending = [(node, self.depth(new))]
        while pending:
            node, source_depth = pending.pop()
            if self._depths[node] <= source_depth and node.kind != "RECURRENCE":
                if node is self.producer(new):
                    raise GraphError(f"{node.name} now reads its own output; replace less")
                self._depths[node] = source_depth + _SMALL_STEP
                after = (each for tensor in node.outputs for each in self.consumers(tensor))
                pending += [(each, self._depths[node]) for each in after]

    def current(self, value: Any) -> Any:
        """Returns the tensors that now stand for some that may have been replaced."""
        if isinstance(value, Mapping):
            return {name: self.current(each) for name, each in value.items()}
        if isinstance(value, list | tuple):
            return list(map(self.current, value))
        while id(value) in self.successors:
            value = self.successors[id(value)]
        return value

    def inputs(self) -> list[Any]:
        return network_inputs(self.network)

    def operand(self, value: Any, what: str = "a tensor") -> Operand:
        if id(value) in self._operands:
            return self._operands[id(value)]
        operand = operand_of(self.tracked, value, what, self._weak)
        if isinstance(value, self.tensorrt.module.ITensor):
            self.remember(operand)
        return operand

    def remember(self, operand: Operand) -> None:
        self._operands[id(operand.value)] = operand

    def known_type(self, tensor: Any) -> TensorType:
        return self.operand(tensor).type

    def type_of(self, tensor: Any) -> TensorType | None:
        try:
            return self.operand(tensor).type
        except ValueError:
            return None

    def _tensors(self) -> list[Any]:
        return [*self.inputs(), *(tensor for node in self.nodes for tensor in node.outputs)]

    def read_types(self) -> None:
        """Reads all types at once. After each change, TensorRT would infer every shape again."""
        if not self._types_are_read:
            for tensor in self._tensors():
                self.type_of(tensor)
            self._types_are_read = True

    def place_of(self, tensor: Any) -> Place | None:
        """Returns where a tensor is, or None for one of another network."""
        node = self.producer(tensor)
        tensors = node.outputs if node else self.inputs()
        index = next((i for i, each in enumerate(tensors) if each is tensor), None)
        return None if index is None else Place(node.index if node else None, index)

    def typed(self, node: Node) -> Any:
        return downcast(node.layer)

    def _read_operation(self, node: Node) -> Operation:
        return read_operation(node)

    def weights(self, node: Node) -> np.ndarray | None:
        weights = self.tensorrt.read_weights(self.typed(node).weights)
        found = self.type_of(node.outputs[0])
        return weights.reshape(found.shape) if found and isinstance(weights, np.ndarray) else None

    @property
    def knows_its_range(self) -> bool:
        return bool(self.notes.profiles) or all(map(_fixed_shape, self.inputs()))

    def _wanted_probes(self) -> list[list[tuple[Any, Shape]]]:
        dynamic = [each for each in self.inputs() if -1 in tuple(each.shape)]
        if not dynamic:
            return [[]]
        if profiles := self.notes.profiles:
            ranges = [checked_profile(self.tracked, each) for each in profiles]
            return [
                [(x, tuple(sizes[point])) for x, sizes in own if not x.is_shape_tensor]
                for own in ranges
                for point in range(3)
            ]
        return [
            [
                (x, tuple(trial[axis > 0] if s < 0 else s for axis, s in enumerate(x.shape)))
                for x in dynamic
            ]
            for trial in TRIAL_SIZES
        ]

    def sizes(self, tensor: Any) -> list[Shape] | None:
        if not self._probes:
            self._probes, tensors, found = self._wanted_probes(), self._tensors(), []
            for probe in self._probes:
                with with_input_shapes(probe):
                    found.append(list(map(_fixed_shape, tensors)))
            for each, *shapes in zip(tensors, *found, strict=True):
                self._sizes[id(each)] = None if None in shapes else shapes
        return self._sizes.get(id(tensor))

    def values(self, tensor: Any) -> list[np.ndarray] | None:
        return self._values.of(tensor)

    def is_broadcast(self, node: Node) -> bool:
        sources = self.sizes(node.inputs[0]) if node.kind == "SLICE" else None
        if sources is None or (read := self._values.slice_indices(node)) is None:
            return False
        return all(
            size == 1 or np.array_equal(indices, np.arange(size))
            for shape, axes in zip(sources, read, strict=True)
            for size, indices in zip(shape, axes, strict=True)
        )
