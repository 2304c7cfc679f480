"""An index of a network, with what surgery asks again and again: types, order and constants."""

from collections.abc import Iterable, Mapping
from typing import Any

from trtmc.errors import GraphError
from trtmc.network_index import NetworkIndex, Node, downcast, network_inputs
from trtmc.network_notes import Place, notes_of
from trtmc.operands import Operand, operand_of
from trtmc.signature.call import TensorType
from trtmc.tensorrt_adapter import tensorrt_of
from trtmc.weak_types import WeakTypes

CASTS = ("CAST", "IDENTITY")
# A new layer fits between two old ones, so the layers after it keep their depth.
_SMALL_STEP = 2**-8


class NetworkView(NetworkIndex):
    def __init__(self, network: Any) -> None:
        self.tensorrt = tensorrt_of(network)
        self._operands: dict[int, Operand] = {}
        self._depths: dict[Node, float] = {}
        self._seen: set[Node] = set()
        self._weak = WeakTypes(self)
        self._constants: set[Node] = set()
        self._types_are_read = False
        self.successors: dict[int, Any] = {}  # of the tensors that were replaced
        super().__init__(network)
        swaps = notes_of(network).swaps
        self.replaced = {self.nodes[index] for swap in swaps for index in swap.replaced}

    def catch_up(self) -> list[Node]:
        step = _SMALL_STEP if self.nodes else 1
        added = super().catch_up()
        for node in self.producers_first(added, self._seen):
            sources = [self.producer(each) for each in node.inputs if each is not None]
            self._depths[node] = step + max(map(self._depth, sources), default=0)
            has_no_source = node.kind == "CONSTANT" or (sources and node.kind != "FILL")
            if has_no_source and self._constants.issuperset(sources):
                self._constants.add(node)
        return added

    def _depth(self, node: Node | None) -> float:
        return self._depths.get(node, 0) if node else 0

    def depth(self, tensor: Any) -> float:
        """Outside loops, it is greater than that of every tensor that it comes from."""
        return self._depth(self.producer(tensor))

    def in_order(self, nodes: Iterable[Node]) -> list[Node]:
        return sorted(nodes, key=lambda node: (self._depths[node], node.index))

    def rewire(self, node: Node, old: Any, new: Any) -> None:
        super().rewire(node, old, new)
        pending = [(node, self.depth(new))]
        while pending:
            node, least = pending.pop()
            if self._depths[node] <= least and node.kind != "RECURRENCE":
                if node is self.producer(new):
                    raise GraphError(f"{node.layer.name} now reads its own output; replace less")
                self._depths[node] = least + _SMALL_STEP
                after = (each for tensor in node.outputs for each in self.consumers(tensor))
                pending += [(each, self._depths[node]) for each in after]

    def readers(self, tensor: Any) -> list[Node]:
        """The layers that still need its values."""
        nodes = self.consumers(tensor)
        return [node for node in nodes if node not in self.replaced and node.kind != "SHAPE"]

    def current(self, value: Any) -> Any:
        """A match may hold a tensor that has been replaced since it was found."""
        if isinstance(value, Mapping):
            return {name: self.current(each) for name, each in value.items()}
        if isinstance(value, list | tuple):
            return list(map(self.current, value))
        while id(value) in self.successors:
            value = self.successors[id(value)]
        return value

    def is_constant(self, tensor: Any) -> bool:
        return self.producer(tensor) in self._constants

    def operand(self, value: Any, what: str = "a tensor") -> Operand:
        if id(value) in self._operands:
            return self._operands[id(value)]
        operand = operand_of(self.network, value, what, self._weak)
        if isinstance(value, self.tensorrt.module.ITensor):
            self.remember(operand)
        return operand

    def remember(self, operand: Operand) -> None:
        self._operands[id(operand.value)] = operand

    def type_of(self, tensor: Any) -> TensorType | None:
        try:
            return self.operand(tensor).type
        except ValueError:
            return None

    def read_types(self) -> None:
        """After each change, TensorRT infers every shape again when it is asked for one."""
        if not self._types_are_read:
            made = (tensor for node in self.nodes for tensor in node.outputs)
            for tensor in (*network_inputs(self.network), *made):
                self.type_of(tensor)
            self._types_are_read = True

    def place_of(self, tensor: Any) -> Place | None:
        """None for a tensor of another network."""
        node = self.producer(tensor)
        tensors = node.outputs if node else network_inputs(self.network)
        index = next((i for i, each in enumerate(tensors) if each is tensor), None)
        return None if index is None else Place(node.index if node else None, index)

    def typed(self, node: Node) -> Any:
        return downcast(node.layer)
