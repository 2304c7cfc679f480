"""For a network that a user's own `trt.Builder` is to build."""

import os
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any

from trtmc._tensorrt.builder_settings import check_tuner
from trtmc._tensorrt.finalize import finalize_network
from trtmc._tensorrt.kernel_layer import rewrite_contracts
from trtmc._tensorrt.profiles import ShapeRange, checked_profile, tensorrt_profile
from trtmc._tensorrt.tracked_network import track

if TYPE_CHECKING:
    from trtmc.autotune import Tuner


def finalize(
    network: Any,
    config: Any,
    *,
    tuner: "Tuner | None" = None,
    profiles: Sequence[Mapping[str, ShapeRange]] | None = None,
    embed_plugin: bool = False,
) -> None:
    """Completes a network with kernels, just before a builder of your own builds it.

    It tunes the kernels, checks their sizes and carried types, copies what a kernel must not
    overwrite, records the engine's edges, and sets the builder's flags that kernels need.

    Args:
        network: A TensorRT `INetworkDefinition`, with its outputs marked.
        config: Its `IBuilderConfig`.
        tuner: Tunes the kernels that have a search.
        profiles: For each optimization profile, the min, opt and max shape of each dynamic input.
            TensorRT does not tell those of a config, and a tuner needs them. A config that has no
            profile gets these.
        embed_plugin: Whether the plan is to carry the plugin and its kernels. It then loads only in
            a runtime that allows host code.

    Raises:
        ValueError: If an input is dynamic, and its range is needed and not given.
        GraphError: If one of TensorRT's own layers reads a carried tensor.
        SignatureError: If a kernel cannot be launched at the only sizes that it can meet.
    """
    check_tuner(tuner)
    tracked = track(network)
    tensorrt, notes = tracked.tensorrt, tracked.notes
    if not isinstance(config, tensorrt.module.IBuilderConfig):
        raise TypeError(f"config must be the network's IBuilderConfig, not {type(config)}")
    if profiles is not None:
        if not isinstance(profiles, Sequence) or not all(isinstance(p, Mapping) for p in profiles):
            raise TypeError("profiles must be a list, with a dict of ranges for each profile")
        for each in profiles:
            checked_profile(tracked, each)
        for each in () if config.num_optimization_profiles else profiles:
            config.add_optimization_profile(tensorrt_profile(tracked, network.builder, each))
        notes.set_profiles(profiles)
    if embed_plugin and not notes.engine_id:
        notes.set_engine_id(os.urandom(8).hex())
        rewrite_contracts(tracked)
    tensorrt.prepare_config(config)
    finalize_network(tracked, config, tuner, embed_plugin, tensorrt.chooses_fp16(config))
