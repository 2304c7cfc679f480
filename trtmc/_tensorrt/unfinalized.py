"""Fails the build of a user's own network that is wrong until it is finalized.

The plugin asks as TensorRT builds it. plugin/core/drafts.h has that side.
"""

import weakref
from collections.abc import Callable, Iterable
from typing import Any

from trtmc._plugin.library import load_plugin
from trtmc._tensorrt.engine_edges import Edges
from trtmc._tensorrt.in_place import unprotected_updates
from trtmc._tensorrt.tracked_network import TrackedNetwork, track
from trtmc.errors import GraphError

_ADVICE = "call trtmc.finalize(network, config) just before you build"


def _fault_in(tracked: TrackedNetwork) -> str | None:
    if not (tracked.notes.carriers or tracked.notes.updates):
        return None
    try:
        Edges.of(tracked)
    except GraphError as error:
        return f"{error}. To learn that sooner, {_ADVICE}"
    for node, position in unprotected_updates(tracked, may_overwrite_inputs=True):
        name = node.inputs[position].name
        return f"it would overwrite {name!r}, which is a constant or is read elsewhere; {_ADVICE}"
    return None


class _Check:
    """One network's check. All its layers ask, so the answer lasts while it does not grow."""

    def __init__(self) -> None:
        self.network: Callable[[], Any] = lambda: None
        self._sound_at: tuple[int, int] | None = None

    def __call__(self) -> str | None:
        if (network := self.network()) is None:
            return None
        if (size := (network.num_layers, network.num_outputs)) == self._sound_at:
            return None
        fault = _fault_in(track(network))
        self._sound_at = None if fault else size
        return fault


def check_when_built(tracked: TrackedNetwork, drafts: Iterable[int]) -> None:
    """Lets the layers with these numbers ask. An EngineBuilder's network needs no such check."""
    if not tracked.notes.has_builder:
        check = tracked.notes.section(_Check)
        check.network = weakref.ref(tracked.network)
        load_plugin().network_checks.update(dict.fromkeys(drafts, check))
