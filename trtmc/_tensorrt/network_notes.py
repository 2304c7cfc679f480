"""What trtmc remembers about a network, for as long as the network lives."""

import dataclasses
from collections.abc import Callable, Container, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, TypeVar

import numpy as np

from trtmc._base.dtypes import FLOAT16, DType
from trtmc._base.samples import MakeInput
from trtmc._signature.call import Call
from trtmc._signature.carriers import Carrier

ProfileShapes = Mapping[str, Sequence[Sequence[int]]]  # each input's min, opt and max shape
_Section = TypeVar("_Section")


@dataclass(frozen=True)
class Place:
    """Where a tensor is: an output of a layer, or with no layer, an input of the network."""

    layer: int | None
    index: int

    def tensor(self, network: Any) -> Any:
        if self.layer is None:
            return network.get_input(self.index)
        return network.get_layer(self.layer).get_output(self.index)


@dataclass(frozen=True)
class Draft:
    """A kernel layer whose contract can still be revised. plugin/core/drafts.h says how."""

    number: int
    call: Call
    spec_of: Callable[[Call], str]  # writes a call's contract, with this layer's carriers
    constants: Mapping[str, np.ndarray]  # the inputs that were given as arrays


@dataclass(frozen=True)
class Fp32Node:
    """A node of a model that must compute in fp32, whatever the builder would prefer."""

    name: str
    reason: str


class NetworkNotes:
    """The facts that TensorRT's network has no room for. Change them only through the methods.

    They hold no layer and no tensor, since each of those keeps its network alive. A layer is known
    by its index, and a tensor by its Place.

    Attributes:
        kernel_layers: The name of each kernel layer's kernel.
        calls: The call of each, with its table as it was last revised.
        drafts: The kernel layers whose kernels have a search, or in a user's own network, all.
        plugin_halves: Whether each output of a plugin is fp16. A weakly typed network does not say.
        carriers: The true type of each tensor that travels as int32.
        unpacked: For a bool tensor that was made from a kernel's carried output, that output.
        updates: For an output that updates an input in place, that input's position in its layer.
        movers: TensorRT's layers that may read a carrier, since they only move its rows.
        profiles: The optimization profiles that EngineBuilder or finalize was given.
        last_steps: What will be done to the TrackedNetwork after all swaps, and so to its trials.
        borrowed: What `keep_alive` holds.
    """

    def __init__(self) -> None:
        self._kernel_layers: dict[int, str] = {}
        self._calls: dict[int, Call] = {}
        self._drafts: dict[int, Draft] = {}
        self._plugin_halves: dict[Place, bool] = {}
        self._carriers: dict[Place, Carrier] = {}
        self._unpacked: dict[Place, Place] = {}
        self._updates: dict[Place, int] = {}
        self._movers: set[int] = set()
        self._profiles: list[ProfileShapes] = []
        self._last_steps: list[Callable[[Any], object]] = []
        self._borrowed: list[object] = []
        self._sections: dict[type, Any] = {}
        self._fp32_layers: Mapping[int, Fp32Node] | None = None
        self._has_builder = self._is_trial = False
        self._engine_id = ""
        self._make_input: MakeInput | None = None

        self.kernel_layers: Mapping[int, str] = self._kernel_layers
        self.calls: Mapping[int, Call] = self._calls
        self.drafts: Mapping[int, Draft] = self._drafts
        self.plugin_halves: Mapping[Place, bool] = self._plugin_halves
        self.carriers: Mapping[Place, Carrier] = self._carriers
        self.unpacked: Mapping[Place, Place] = self._unpacked
        self.updates: Mapping[Place, int] = self._updates
        self.movers: Container[int] = self._movers
        self.profiles: Sequence[ProfileShapes] = self._profiles
        self.last_steps: Sequence[Callable[[Any], object]] = self._last_steps
        self.borrowed: Sequence[object] = self._borrowed

    @property
    def fp32_layers(self) -> Mapping[int, Fp32Node] | None:
        """The only layers of a converted model that must stay in fp32; None for other networks."""
        return self._fp32_layers

    @property
    def has_builder(self) -> bool:
        """Whether an EngineBuilder made the network, and so will finalize it."""
        return self._has_builder

    @property
    def is_trial(self) -> bool:
        """Whether its engine only serves to verify a kernel, which finds its faults by running."""
        return self._is_trial

    @property
    def engine_id(self) -> str:
        """The id by which a server tells which version of a kernel is this engine's."""
        return self._engine_id

    @property
    def make_input(self) -> MakeInput | None:
        """Gives realistic inputs for verifying and tuning, where the caller gives none."""
        return self._make_input

    def section(self, kind: type[_Section]) -> _Section:
        """Returns this network's one instance of a class, in which a higher package keeps notes."""
        if kind not in self._sections:
            self._sections[kind] = kind()
        return self._sections[kind]

    def keep_alive(self, borrowed: object) -> None:
        """Holds a plugin or weights, which TensorRT only borrows until the engine is built."""
        self._borrowed.append(borrowed)

    def add_kernel_layer(
        self, index: int, kernel_name: str, call: Call, draft: Draft | None
    ) -> None:
        self._kernel_layers[index], self._calls[index] = kernel_name, call
        if draft:
            self._drafts[index] = draft

    def revise_draft(self, index: int, call: Call) -> None:
        self._calls[index] = call
        self._drafts[index] = dataclasses.replace(self._drafts[index], call=call)

    def add_plugin_output(
        self, place: Place, dtype: DType, carrier: Carrier | None, updates: int | None = None
    ) -> None:
        self._plugin_halves[place] = dtype == FLOAT16
        if carrier:
            self.add_carrier(place, carrier)
        if updates is not None:
            self._updates[place] = updates

    def add_carrier(self, place: Place, carrier: Carrier) -> None:
        self._carriers[place] = carrier

    def add_unpacked(self, place: Place, carried: Place) -> None:
        self._unpacked[place] = carried

    def add_mover(self, index: int) -> None:
        self._movers.add(index)

    def add_profile(self, shapes: ProfileShapes) -> None:
        self._profiles.append(dict(shapes))

    def add_last_steps(self, *steps: Callable[[Any], object]) -> None:
        self._last_steps += steps

    def set_profiles(self, profiles: Sequence[ProfileShapes]) -> None:
        self._profiles[:] = map(dict, profiles)

    def set_fp32_layers(self, layers: Mapping[int, Fp32Node]) -> None:
        self._fp32_layers = layers

    def set_has_builder(self) -> None:
        self._has_builder = True

    def set_is_trial(self) -> None:
        self._is_trial = True

    def set_engine_id(self, engine_id: str) -> None:
        self._engine_id = engine_id

    def set_make_input(self, make_input: MakeInput | None) -> None:
        self._make_input = make_input
