"""From a model's networks to its engines, and from those to a bundle."""

import dataclasses
import os
from collections.abc import Mapping, Sequence
from typing import Any

from trtmc._base.dtypes import (
    PRECISIONS,
)
from trtmc._base.files import PathLike, check_writable
from trtmc._base.log import say, stage, warn, with_progress
from trtmc._base.overwrites import note_input, operation, outside_operation
from trtmc._build import onnx_refitting
from trtmc._build.carried_bf16 import carry_bf16
from trtmc._build.engine_facts import describe_engine
from trtmc._build.reading import Model, accumulation_step, carries_bf16, new_builder, read_model
from trtmc._build.request import BuildRequest, names_onnx
from trtmc._bundle.bundle import (
    WEIGHTS,
    EngineFacts,
    Manifest,
    write_bundle,
)
from trtmc._bundle.kernel_files import kernel_members, loaded_libraries
from trtmc._bundle.library_fit import warn_of_misfits
from trtmc._bundle.ports import read_ports
from trtmc._cuda import device
from trtmc._onnx.precision.parsed_layers import has_fp32_gemms, isolate_fp32_layers
from trtmc._onnx.scalar_ports import make_scalars_vectors
from trtmc._plugin.library import load_plugin
from trtmc._tensorrt.adapter import TensorRT, load_tensorrt
from trtmc._tensorrt.builder_settings import timing_cache
from trtmc._tensorrt.engine_builder import EngineBuilder
from trtmc._tensorrt.kernel_layer import BUILT_IN_KERNELS
from trtmc._tensorrt.network_index import NetworkIndex
from trtmc._tensorrt.tracked_network import TrackedNetwork, track
from trtmc.autotune import Tuner
from trtmc.errors import GraphError, TrtmcError
from trtmc.families.accumulation import accumulate_in_fp32
from trtmc.graph.swap_log import SwapLog
from trtmc.graph.verification import verify_once
from trtmc.kernels import optimize


def _transform(request: BuildRequest, network: Any, engine_index: int) -> None:
    try:
        if request.graph_transform is not None:
            with outside_operation():
                request.graph_transform(network, engine_index)
    except TrtmcError:
        raise
    except Exception as error:
        raise TrtmcError(
            f"graph_transform raised {type(error).__name__}: {error}; mend it, and build again"
        ) from error


def _verify(tracked: TrackedNetwork, verified: dict[str, Any], level: int | None) -> None:
    layers = describe_engine(tracked, "").kernel_layers
    if unchecked := [each.layer for each in layers if not each.replaces]:
        warn(f"{unchecked[0]} was not added by trtmc.graph, so nothing says what it should compute")
    if tracked.notes.section(SwapLog).records:
        with stage("Verifying the kernels"):
            for report in verify_once(tracked, verified, optimization_level=level):
                say(str(report))


def _warn_of_unread_kernels(tracked: TrackedNetwork, facts: EngineFacts) -> None:
    kept = {each.layer for each in facts.kernel_layers}
    replaced = tracked.notes.section(SwapLog).dead_layers()
    for index, kernel_name in tracked.notes.kernel_layers.items():
        name = tracked.network.get_layer(index).name
        if kernel_name not in BUILT_IN_KERNELS and index not in replaced and name not in kept:
            warn(f"Nothing reads {name}, so the engine leaves it out")


def _gpu_of(tensorrt: TensorRT) -> device.Gpu | None:
    """Returns the GPU that the engines are tied to, if they are to one."""
    return None if tensorrt.builds_without_gpu else device.describe_gpu()


def _optimize(request: BuildRequest, builder: EngineBuilder, model: Model) -> EngineBuilder:
    """Returns the builder whose network has the kernels."""
    level, is_timed = request.optimization_level, not model.weights
    if carries_bf16(request):
        stand_in, builder = builder, new_builder(request)
        with request.tuner or Tuner() as tuner:
            carry_bf16(stand_in, builder, tuner)
    else:
        optimize(builder.network, tuner=request.tuner, optimization_level=level, timed=is_timed)
    if model.weights and level is None:
        live = NetworkIndex(builder.network).live_nodes()
        if all(node.kind != "MATRIX_MULTIPLY" for node in live):  # it has no tactics to search
            builder.config.builder_optimization_level = 0
    return builder


def _set_accumulation(request: BuildRequest, builder: EngineBuilder) -> None:
    tracked, step = track(builder.network), accumulation_step(request)
    if step is accumulate_in_fp32 and not has_fp32_gemms(tracked):
        builder.config.set_flag(builder.trt.BuilderFlag.TF32)  # it has all of fp16's digits
    step(tracked)


def build_engine(
    request: BuildRequest,
    model: Model,
    builder: EngineBuilder,
    index: int,
    verified: dict[str, Any],
) -> tuple[EngineFacts, memoryview]:
    """Transforms, tunes and builds one network. `verified` serves all those of a model."""
    network, level = builder.network, request.optimization_level
    tracked = track(network)
    if model.weights and not tracked.tensorrt.builds_without_gpu:
        device.require_free_memory(model.weights.size, f"the weights of {request.model_dir}")
    _transform(request, network, index)
    if request.tuner is not None:
        request.tuner.apply(network)
    if request.verify:
        _verify(tracked, verified, level)
    if request.optimize:
        with stage(f"Trying trtmc's kernels in engine {index}"):
            builder = _optimize(request, builder, model)
        tracked = track(builder.network)
    if request.scalars_as_vectors:
        make_scalars_vectors(tracked)
    facts = describe_engine(tracked, f"engine_{index}.plan")
    _warn_of_unread_kernels(tracked, facts)
    for name in load_plugin().bound.keys() & tracked.notes.kernel_layers.values():
        note_input(load_plugin().bound[name][0], "kernel library")
    if request.embed_kernels:  # this fails or warns before the wait
        libraries = loaded_libraries(each.kernel for each in facts.kernel_layers)
        warn_of_misfits(libraries, [facts], _gpu_of(tracked.tensorrt))
    count, tensorrt = len(facts.kernel_layers), tracked.tensorrt
    if names_onnx(request):
        isolate_fp32_layers(tracked)
    else:
        _set_accumulation(request, builder)
    if request.refittable:
        model.files[onnx_refitting.MEMBER] = onnx_refitting.RefitRecord.of(request, tracked).text()
    with (
        stage(f"Building engine {index} with {tensorrt}, with {count} kernel layers"),
        timing_cache(tensorrt, builder.config, request.timing_cache_file),
    ):
        plan = builder.build()
    return dataclasses.replace(facts, ports=read_ports(tensorrt, plan)), plan


def write_model(
    request: BuildRequest, model: Model, built: Sequence[tuple[EngineFacts, Any]]
) -> None:
    tensorrt, engines = load_tensorrt(request.backend), [facts for facts, _ in built]
    manifest = Manifest(
        family=model.family,
        task=model.task,
        precision=PRECISIONS[model.precision] if model.precision else "model",
        backend=tensorrt.backend,
        tensorrt_version=tensorrt.version,
        gpu=_gpu_of(tensorrt),
        kernels=sorted({each.kernel for engine in engines for each in engine.kernel_layers}),
        engines=engines,
        decoder=model.decoder,
        weights=model.weight_facts(),
    )
    members: dict[str, Any] = {facts.file: plan for facts, plan in built}
    if request.embed_kernels:
        members |= kernel_members(manifest, loaded_libraries(manifest.kernels))
    write_and_report(request.output_path, manifest, model, members)


def write_and_report(
    path: PathLike, manifest: Manifest, model: Model, members: Mapping[str, Any]
) -> None:
    """Writes a bundle with those members, and with a model's tokenizer and external weights."""
    members = model.files | dict(members)
    if weights := model.weights:
        members[WEIGHTS] = with_progress("Writing the weights", weights.blocks(), weights.size)
    write_bundle(path, manifest, members)
    say(f"Wrote {path}, {os.path.getsize(path) / 1e6:.1f} MB")


@operation()
def build(request: BuildRequest) -> None:
    """Builds a checkpoint or an ONNX model into a bundle.

    If anything fails, a file at the request's `output_path` stays as it was.

    Args:
        request: The model, the output and the settings.

    Raises:
        CheckpointError: If the model is damaged, or of a kind that trtmc does not build.
        GraphError: If a kernel cannot be bound or put in place.
        VerificationError: If `verify` or `check` finds a wrong value.
        TrtmcError: If TensorRT cannot build the network.
    """
    check_writable(request.output_path)
    if (cache := request.timing_cache_file) is not None:
        check_writable(cache, "timing cache")
    model = read_model(request)
    verified: dict[str, Any] = {}
    built = [
        build_engine(request, model, each, i, verified) for i, each in enumerate(model.networks)
    ]
    if request.verify and not (verified or request.optimize):
        raise GraphError("there is nothing to verify; replace layers with trtmc.graph")
    if model.check:
        model.check(built[0][1])
    write_model(request, model, built)
