"""Gives a network's inputs and outputs of rank 0 an axis, for a host that has no scalars."""

from trtmc._tensorrt.network_index import network_outputs
from trtmc._tensorrt.tracked_network import TrackedNetwork
from trtmc.graph.swaps import redirect
from trtmc.graph.view import NetworkView


def make_scalars_vectors(tracked: TrackedNetwork) -> None:
    view, network = NetworkView(tracked), tracked.network
    scalars = [each for each in (*view.inputs(), *network_outputs(network)) if not len(each.shape)]
    for old in list(map(view.operand, scalars)):
        layer = network.add_shuffle(old.value)
        layer.name = f"{old.value.name}/axis"
        layer.reshape_dims = () if old.value.is_network_input else (1,)
        if old.value.is_network_input:
            old.value.shape = (1,)
        added = view.catch_up()
        unchanged = added if old.value.is_network_input else view.consumers(old.value)
        redirect(view, old, layer.get_output(0), unchanged)
