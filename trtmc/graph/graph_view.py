"""What the matcher asks of a graph. A TensorRT network and an ONNX graph each answer it."""

import abc
from collections.abc import Iterable
from typing import Any

import numpy as np

from trtmc._signature.call import TensorType
from trtmc._tensorrt.network_index import GraphIndex, Node
from trtmc.graph.operations import Operation

Shape = tuple[int, ...]

# With no profile, the sizes that a dynamic first axis, and any other, is tried at.
TRIAL_SIZES = ((2, 32), (3, 64))
# Of a tensor that is computed on the host, to learn what a graph does.
MAX_EVALUATED_ELEMENTS = 1 << 26


class GraphView(GraphIndex, abc.ABC):
    """A tensor is any object with a `name` and `is_network_output`.

    What a graph does with dynamic shapes is read at a few *probes*: fixed shapes of its inputs.
    """

    def __init__(self) -> None:
        super().__init__()
        self.replaced: set[Node] = set()
        self._depths: dict[Node, float] = {}
        self._seen: set[Node] = set()
        self._constants: set[Node] = set()
        self._operations: dict[Node, Operation] = {}

    @property
    @abc.abstractmethod
    def knows_its_range(self) -> bool:
        """Whether the probes include the largest shapes that the engine will take."""

    @abc.abstractmethod
    def known_type(self, tensor: Any) -> TensorType:
        """As `type_of`, but raises an error that names a tensor whose type is unknown."""

    @abc.abstractmethod
    def inputs(self) -> list[Any]:
        """Returns the graph's inputs."""

    @abc.abstractmethod
    def type_of(self, tensor: Any) -> TensorType | None:
        """Returns a tensor's type and shape, if they are known."""

    @abc.abstractmethod
    def weights(self, node: Node) -> np.ndarray | None:
        """Returns the values of a constant node, if NumPy can hold them."""

    @abc.abstractmethod
    def sizes(self, tensor: Any) -> list[Shape] | None:
        """Returns a tensor's shape at each probe, if it is known at all of them."""

    @abc.abstractmethod
    def values(self, tensor: Any) -> list[np.ndarray] | None:
        """Returns a tensor's values at each probe, if constants and shapes alone give them."""

    @abc.abstractmethod
    def is_broadcast(self, node: Node) -> bool:
        """Whether a node only repeats its first input along axes of size 1."""

    @abc.abstractmethod
    def _read_operation(self, node: Node) -> Operation: ...

    def operation(self, node: Node) -> Operation:
        if node not in self._operations:
            self._operations[node] = self._read_operation(node)
        return self._operations[node]

    def made_by(self, tensor: Any, *names: str) -> Node | None:
        """Returns a tensor's producer, if that is one of the named operations."""
        node = self.producer(tensor)
        return node if node and self.operation(node).name in names else None

    def is_cast(self, node: Node) -> bool:
        return node.kind in ("CAST", "IDENTITY")

    def current(self, value: Any) -> Any:
        """Returns the tensor that stands for one that may have been replaced."""
        return value

    def _place(self, added: Iterable[Node], step: float) -> None:
        """Gives new nodes their depths, and finds those that are constant."""
        for node in self.producers_first(added, self._seen):
            sources = [self.producer(each) for each in node.inputs if each is not None]
            self._depths[node] = step + max(map(self._depth, sources), default=0)
            has_no_source = node.kind == "CONSTANT" or (sources and node.kind != "FILL")
            if has_no_source and self._constants.issuperset(sources):
                self._constants.add(node)

    def _depth(self, node: Node | None) -> float:
        return self._depths.get(node, 0) if node else 0

    def depth(self, tensor: Any) -> float:
        """Returns a number that, outside loops, is above that of each tensor that it comes from."""
        return self._depth(self.producer(tensor))

    def in_order(self, nodes: Iterable[Node]) -> list[Node]:
        return sorted(nodes, key=lambda node: (self._depths[node], node.index))

    def readers(self, tensor: Any) -> list[Node]:
        """Returns the nodes that still need a tensor's values."""
        nodes = self.consumers(tensor)
        return [node for node in nodes if node not in self.replaced and node.kind != "SHAPE"]

    def is_constant(self, tensor: Any) -> bool:
        return self.producer(tensor) in self._constants

    def keeps_order(self, node: Node) -> bool:
        """Whether a node is a reshape with no transposition."""
        operation = self.operation(node)
        return operation.name == "reshape" and not (operation.before or operation.after)
