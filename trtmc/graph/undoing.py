"""Puts a network back as it was. TensorRT removes no layer, so new ones are left with no reader."""

import contextlib
from collections.abc import Iterator, Sequence
from typing import Any

from trtmc._tensorrt.network_index import NetworkIndex, network_outputs
from trtmc._tensorrt.tracked_network import TrackedNetwork
from trtmc.graph.swap_log import SwapLog


def _restore_wiring(index: NetworkIndex) -> None:
    for node in index.nodes:
        for position, tensor in enumerate(node.inputs):
            if node.layer.get_input(position) is not tensor:
                node.layer.set_input(position, tensor)


def _restore_outputs(tracked: TrackedNetwork, outputs: Sequence[tuple[Any, str, Any]]) -> None:
    network, kept = tracked.network, {name: tensor for tensor, name, _ in outputs}
    for tensor in network_outputs(network):
        network.unmark_output(tensor)
    for tensor in (each for node in NetworkIndex(network).nodes for each in node.outputs):
        if kept.get(tensor.name, tensor) is not tensor:  # it has taken over an output's name
            tensor.name = f"{tensor.name}/undone/{network.num_layers}"
    for tensor, name, dtype in outputs:
        tensor.name = name
        network.mark_output(tensor)
        if not tracked.is_strongly_typed:
            tensor.dtype = dtype


@contextlib.contextmanager
def undone_after(tracked: TrackedNetwork) -> Iterator[None]:
    """Undoes the block's swaps, rewiring, choice of outputs and precision constraints."""
    network, log = tracked.network, tracked.notes.section(SwapLog)
    index, engine_name, saved_log = NetworkIndex(network), network.name, log.copy()
    outputs = [(each, each.name, each.dtype) for each in network_outputs(network)]
    weak = [] if tracked.is_strongly_typed else [node.layer for node in index.nodes]
    unconstrained = [layer for layer in weak if not layer.precision_is_set]
    try:
        yield
    finally:
        _restore_wiring(index)
        _restore_outputs(tracked, outputs)
        for layer in unconstrained:
            if layer.precision_is_set:
                layer.reset_precision()
                layer.reset_output_type(0)
        network.name = engine_name
        log.restore(saved_log)
        log.add_scaffolding(range(len(index.nodes), network.num_layers))
