"""Cuts a network short where it only repeats itself, so that a trial of it builds quickly."""

import collections
from collections.abc import Sequence
from typing import Any

import numpy as np

from trtmc._tensorrt.network_index import network_outputs
from trtmc._tensorrt.network_notes import Place
from trtmc.graph.swap_log import SwapRecord
from trtmc.graph.view import NetworkView

# With two, a trial has what TensorRT would fuse across the border of a block.
BLOCKS = 2


def kind_of(view: NetworkView, record: SwapRecord) -> str:
    """Returns what a swap has in common with its like in the other blocks."""

    def described(value: Any) -> Any:
        if isinstance(value, Place):
            return view.type_of(value.tensor(view.network))
        return value.shape if isinstance(value, np.ndarray) else value

    return repr((record.kernel.name, {n: described(each) for n, each in record.arguments.items()}))


def ends_of_first_blocks(
    plain: NetworkView, changed: NetworkView, records: Sequence[SwapRecord]
) -> list[Any]:
    """Returns the plain network's tensors by which each kind of swap has had its first turns.

    There are none if no swap repeats more often than that.
    """
    by_kind = collections.defaultdict(list)
    for record in records:
        outputs = [each.tensor(plain.network) for each in record.outputs if each]
        if all(map(plain.producer, outputs)):
            by_kind[kind_of(changed, record)].append(outputs)

    def depth(tensors: Sequence[Any]) -> float:
        return max(map(plain.depth, tensors))

    turns = (sorted(own, key=depth)[BLOCKS - 1] for own in by_kind.values() if len(own) > BLOCKS)
    return max(turns, key=depth, default=[])


def _standing_for(view: NetworkView, name: str, tensor: Any) -> Any:
    while (place := view.swap_log.successors.get(name)) and place.tensor(
        view.network
    ) is not tensor:
        tensor = place.tensor(view.network)
        name = tensor.name
    return tensor


def end_at(view: NetworkView, ends: Sequence[tuple[str, Any]]) -> list[str]:
    """Makes a network end at some tensors, given with their names from before any swap.

    The outputs on the way there, such as a KV cache, stay. Returns the new outputs' names.
    """
    network = view.network
    tensors = [_standing_for(view, *each) for each in ends]
    types = [view.known_type(each).dtype for each in tensors]
    needed = view.upstream(tensors)
    for output in network_outputs(network):
        if view.producer(output) not in needed:
            network.unmark_output(output)
    names = []
    for tensor, dtype in zip(tensors, types, strict=True):
        if not tensor.is_network_output:  # a tensor that is marked would keep the type it is given
            tensor = network.add_identity(tensor).get_output(0)
            network.mark_output(tensor)
            view.tensorrt.set_output_type(network, tensor, dtype)
        names.append(tensor.name)
    return names
