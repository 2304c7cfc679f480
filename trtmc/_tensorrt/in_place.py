"""What a kernel that updates a tensor in place may overwrite, and what it needs a copy of."""

from typing import Any

from trtmc._tensorrt.network_index import NetworkIndex, Node
from trtmc._tensorrt.network_notes import Place
from trtmc._tensorrt.tracked_network import TrackedNetwork

_VIEWS = ("SHUFFLE", "IDENTITY", "SQUEEZE", "UNSQUEEZE", "SLICE")  # may share their input's memory


def update_chains(tracked: TrackedNetwork, index: NetworkIndex) -> list[list[Place]]:
    """Returns each series of updates that leads from a network's input to one of its outputs.

    Nothing else reads a tensor along it, so that one buffer serves them all.
    """
    live, updates = index.live_nodes(), tracked.notes.updates
    by_tensor = {id(index.nodes[at.layer or 0].outputs[at.index]): at for at in updates}
    chains = []
    for last in (at for at in updates if at.tensor(tracked.network).is_network_output):
        chain = [last]
        while index.count_reads(source := updated_by(tracked, chain[0]), live) == 1:
            if source.is_network_input:
                chains.append(chain)
            if source.is_network_output or id(source) not in by_tensor:
                break
            chain.insert(0, by_tensor[id(source)])
    return chains


def updated_by(tracked: TrackedNetwork, output: Place) -> Any:
    """Returns the tensor that a kernel's output updates."""
    return tracked.network.get_layer(output.layer).get_input(tracked.notes.updates[output])


def _must_last(
    index: NetworkIndex, tensor: Any, live: set[Node], may_overwrite_inputs: bool
) -> bool:
    """Whether a tensor's memory may be the caller's or a constant's, or is read elsewhere."""
    while (maker := index.producer(tensor)) is not None and maker.kind != "CONSTANT":
        if tensor.is_network_output or index.count_reads(tensor, live) > 1:
            return True
        if maker.kind not in _VIEWS:
            return False
        tensor = maker.inputs[0]
    return not (may_overwrite_inputs and maker is None and index.count_reads(tensor, live) == 1)


def unprotected_updates(
    tracked: TrackedNetwork, may_overwrite_inputs: bool = False
) -> list[tuple[Node, int]]:
    """Returns each layer with the input that it would overwrite, and must not."""
    if not (tracked.notes.updates and tracked.tensorrt.has_aliasing):
        return []
    index = NetworkIndex(tracked.network)
    live = index.live_nodes()
    recorded = {place for chain in update_chains(tracked, index) for place in chain}
    updates = tracked.notes.updates.items()
    return [
        (node, position)
        for node, position in (
            (index.nodes[at.layer or 0], i) for at, i in updates if at not in recorded
        )
        if node in live and _must_last(index, node.inputs[position], live, may_overwrite_inputs)
    ]
