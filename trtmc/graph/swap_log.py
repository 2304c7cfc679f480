"""What trtmc.graph remembers about the swaps in a network, in a section of its notes."""

import dataclasses
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from trtmc._base.dtypes import DType
from trtmc._base.samples import MakeInput
from trtmc._tensorrt.network_notes import Place
from trtmc.byok.kernel import Kernel


@dataclass(frozen=True)
class SwapRecord:
    """All that it takes to verify a swap, and to list it in a bundle."""

    kernel: Kernel
    layer: int
    replaced: list[int]
    arguments: dict[str, Any]  # with a Place for each of the network's tensors
    types: dict[str, DType]  # of the inputs, as the kernel gets them
    outputs: list[Place | None]
    # The inputs of each layer of the region and of its constants, in order.
    wiring: dict[int, list[Place | None]]
    cast: bool
    has_reference: bool = True  # whether the replaced layers compute the same from these inputs
    make_input: MakeInput | None = None  # for inputs that random values do not suit


class SwapLog:
    """A network's swaps. Change them only through the methods.

    Attributes:
        records: One for each swap, in the order that they were made in.
        successors: By the name of a tensor that was replaced, the one that stands for it.
    """

    def __init__(self) -> None:
        self._records: list[SwapRecord] = []
        self._successors: dict[str, Place] = {}
        self._scaffolding: set[int] = set()
        self.records: Sequence[SwapRecord] = self._records
        self.successors: Mapping[str, Place] = self._successors

    def dead_layers(self) -> set[int]:
        """Returns the indices of the layers that were replaced, or were only scaffolding."""
        return self._scaffolding.union(*(each.replaced for each in self._records))

    def copy(self) -> "SwapLog":
        other = SwapLog()
        other.restore(self)
        return other

    def restore(self, saved: "SwapLog") -> None:
        self._records[:] = saved._records
        self._successors.clear()
        self._successors.update(saved._successors)
        self._scaffolding = set(saved._scaffolding)

    def add(self, record: SwapRecord) -> None:
        self._records.append(record)

    def amend(self, position: int, **changes: Any) -> None:
        """Changes fields of the record at a position in `records`."""
        self._records[position] = dataclasses.replace(self._records[position], **changes)

    def add_successor(self, name: str, place: Place) -> None:
        self._successors[name] = place

    def add_scaffolding(self, layers: Iterable[int]) -> None:
        """Marks layers that trtmc.graph added, and that the engine will not have."""
        self._scaffolding.update(layers)
