"""The steps that every network with kernel layers needs before TensorRT builds it."""

from typing import Any, Protocol

from trtmc._tensorrt.engine_edges import Edges
from trtmc._tensorrt.in_place import unprotected_updates
from trtmc._tensorrt.kernel_layer import add_copy, warn_of_default_config
from trtmc._tensorrt.network_index import NetworkIndex, downcast, network_inputs, network_outputs
from trtmc._tensorrt.operands import Operand, operand_of
from trtmc._tensorrt.plugin_in_plan import embed_plugin_in_plan
from trtmc._tensorrt.precision_constraints import constrain_types
from trtmc._tensorrt.profiles import checked_profile
from trtmc._tensorrt.size_checks import check_sizes
from trtmc._tensorrt.tracked_network import TrackedNetwork


class NetworkTuner(Protocol):
    """What a build needs of trtmc.autotune.Tuner."""

    def apply(self, network: Any) -> None: ...


def finalize_network(
    tracked: TrackedNetwork,
    config: Any,
    tuner: NetworkTuner | None,
    embed_plugin: bool = False,
    keeps_precision: bool = False,
) -> None:
    """Checks and completes a network and its builder config. It can be called again.

    With `keeps_precision`, a weakly typed builder goes on choosing each layer's type.
    """
    if not config.num_optimization_profiles:
        checked_profile(tracked, {})  # names an input that needs one
    if tuner is not None:
        tuner.apply(tracked.network)
    for index, draft in tracked.live_drafts().items():
        if draft.call.is_untuned:
            warn_of_default_config(tracked.notes.kernel_layers[index])
    check_sizes(tracked)
    _copy_shared_inputs(tracked)
    _record_edges(tracked)
    if not keeps_precision:
        constrain_types(tracked, config)
    others = _other_plugin_layers(tracked)
    if tracked.notes.has_builder:
        tracked.tensorrt.serve_other_plugins(config, others)
    elif not others:
        tracked.tensorrt.spare_libraries(config)
    if embed_plugin:
        embed_plugin_in_plan(tracked, config)


def _copy_shared_inputs(tracked: TrackedNetwork) -> None:
    for node, position in unprotected_updates(tracked):
        found = operand_of(tracked, source := node.inputs[position], "an input")
        own = found.carrier.carrying_type(found.type) if found.carrier else found.type
        node.layer.set_input(position, add_copy(tracked, Operand(source, own)))


def _record_edges(tracked: TrackedNetwork) -> None:
    network = tracked.network
    names = [each.name for each in (*network_inputs(network), *network_outputs(network))]
    network.name = Edges.of(tracked).added_to(network.name, names)


def _other_plugin_layers(tracked: TrackedNetwork) -> list[Any]:
    return [
        downcast(node.layer)
        for node in NetworkIndex(tracked.network).nodes
        if node.kind == "PLUGIN_V2" and node.index not in tracked.notes.kernel_layers
    ]
