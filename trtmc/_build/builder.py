"""From a checkpoint or an ONNX model to a bundle."""

import dataclasses
import os
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from trtmc._base.dtypes import (
    BFLOAT16,
    FLOAT16,
    FLOAT32,
    PRECISIONS,
    DType,
    find_dtype,
    parse_dtype,
)
from trtmc._base.files import PathLike, check_writable
from trtmc._base.log import say, stage, warn, with_progress
from trtmc._base.overwrites import note_input, operation, outside_operation
from trtmc._build import onnx_refitting
from trtmc._build.carried_bf16 import carry_bf16
from trtmc._build.engine_facts import describe_engine
from trtmc._build.network_digest import network_digest
from trtmc._build.onnx_requests import read_onnx
from trtmc._build.request import INFERENCE, TEXT_GENERATION, BuildRequest, names_onnx
from trtmc._bundle.bundle import (
    WEIGHTS,
    DecoderFacts,
    EngineFacts,
    Manifest,
    WeightFacts,
    write_bundle,
)
from trtmc._bundle.kernel_files import kernel_members, loaded_libraries
from trtmc._bundle.library_fit import warn_of_misfits
from trtmc._bundle.ports import read_ports
from trtmc._cuda import device
from trtmc._onnx.parsing import note_external_weights
from trtmc._onnx.precision.parsed_layers import has_fp32_gemms, isolate_fp32_layers
from trtmc._onnx.scalar_ports import make_scalars_vectors
from trtmc._plugin.library import load_plugin
from trtmc._tensorrt.adapter import TensorRT, load_tensorrt
from trtmc._tensorrt.builder_settings import set_pool_sizes, timing_cache
from trtmc._tensorrt.engine_builder import EngineBuilder
from trtmc._tensorrt.kernel_layer import BUILT_IN_KERNELS
from trtmc._tensorrt.network_index import NetworkIndex
from trtmc._tensorrt.tracked_network import TrackedNetwork, track
from trtmc.autotune import Tuner
from trtmc.errors import GraphError, TrtmcError
from trtmc.families import family_of
from trtmc.families.accumulation import accumulate_in_fp32, lift_half_matmuls
from trtmc.families.checkpoint import Checkpoint
from trtmc.families.decoder import Decoder, DecoderShape
from trtmc.families.weights import WeightFile
from trtmc.graph.swap_log import SwapLog
from trtmc.graph.verification import verify_once
from trtmc.kernels import optimize

# Above this many, TensorRT's builder takes many minutes over weights that are constants.
_MAX_WEIGHTS_IN_ENGINES = 500_000_000
_PREFILL_LENGTH = 2048  # with external weights


@dataclass
class Model:
    """A model that has been read, and whose engines are yet to be built."""

    family: str
    task: str
    precision: DType | None  # none for an ONNX model's own
    # Each network is made only when the one before has been built.
    networks: Iterator[EngineBuilder]
    decoder: DecoderFacts | None = None
    files: dict[str, Any] = field(default_factory=dict)
    check: Callable[[Any], None] | None = None  # it raises if a plan is wrong
    weights: WeightFile | None = None  # if they are external. It fills as the networks are made.
    digests: list[str] = field(default_factory=list)  # of those networks

    def weight_facts(self) -> WeightFacts | None:
        return WeightFacts(self.weights.size, self.digests) if self.weights else None


def _new_builder(request: BuildRequest) -> EngineBuilder:
    # Even TensorRT-RTX needs a GPU for an engine that is refittable.
    if request.verify or request.optimize or request.check or request.refittable:
        load_tensorrt(request.backend).require_gpu()
    builder = EngineBuilder(
        backend=request.backend,
        optimization_level=request.optimization_level,
        verbose=request.verbose,
        embed_plugin=request.embed_plugin,
    )
    tracked = track(builder.network)
    tracked.notes.set_engine_id(os.urandom(8).hex())
    if request.tf32:
        builder.config.set_flag(builder.trt.BuilderFlag.TF32)
    if request.refittable:
        builder.config.set_flag(builder.trt.BuilderFlag.REFIT)
    set_pool_sizes(tracked.tensorrt, builder.config, request.mem_pool_size)
    return builder


def _carries_bf16(request: BuildRequest) -> bool:
    """Whether it asks for bf16 from a TensorRT that has none."""
    return find_dtype(request.precision) == BFLOAT16 and not load_tensorrt(request.backend).has_bf16


def _has_external_weights(request: BuildRequest, checkpoint: Checkpoint) -> bool:
    if request.external_weights is not None:
        return request.external_weights
    if _carries_bf16(request):
        return True
    # A transform may want to read the weights, as constants.
    is_free = request.optimize and request.graph_transform is None
    return is_free and checkpoint.count_values() > _MAX_WEIGHTS_IN_ENGINES


def _accumulation_step(request: BuildRequest) -> Callable[[TrackedNetwork], None]:
    is_free = load_tensorrt(request.backend).fuses_casts_into_gemms
    is_wanted = is_free if request.fp32_accumulation is None else request.fp32_accumulation
    return accumulate_in_fp32 if is_wanted else lift_half_matmuls


def _set_accumulation(request: BuildRequest, builder: EngineBuilder) -> None:
    tracked, step = track(builder.network), _accumulation_step(request)
    if step is accumulate_in_fp32 and not has_fp32_gemms(tracked):
        builder.config.set_flag(builder.trt.BuilderFlag.TF32)  # it has all of fp16's digits
    step(tracked)


def _capacity(request: BuildRequest, checkpoint: Checkpoint, shape: DecoderShape) -> int:
    capacity = request.max_sequence_length or min(
        shape.usual_length or shape.max_positions, shape.max_positions
    )
    if capacity > shape.max_positions:
        raise ValueError(
            f"max_sequence_length is {capacity}, but {checkpoint} has {shape.max_positions} "
            "positions; use that many or fewer"
        )
    return capacity


def _from_checkpoint(request: BuildRequest) -> Model:
    checkpoint = Checkpoint(request.model_dir)
    name, family = family_of(checkpoint, request.family)
    shape, min_batch, max_batch = family.shape, request.min_batch_size, request.max_batch_size
    capacity = _capacity(request, checkpoint, shape)
    dtype = parse_dtype(request.precision or (FLOAT16 if shape.is_half else FLOAT32))
    if dtype == FLOAT32:
        _report_tf32(request)
    weights = WeightFile(dtype) if _has_external_weights(request, checkpoint) else None
    length = request.max_prefill_length or (_PREFILL_LENGTH if weights else capacity)
    chunk = length if length < capacity else None
    facts = DecoderFacts(
        capacity, max_batch, shape.vocab_size, shape.eos_token_ids, {}, min_batch, chunk
    )
    digests: list[str] = []
    own_type = FLOAT16 if _carries_bf16(request) else dtype

    def networks() -> Iterator[EngineBuilder]:
        for is_decode in (False, True):
            builder, batches = _new_builder(request), (min_batch if is_decode else 1, max_batch)
            decoder = Decoder(
                builder, shape, own_type, capacity, batches, is_decode, weights, chunk
            )
            decoder.finish(family.logits(decoder))
            track(builder.network).notes.add_last_steps(_accumulation_step(request))
            facts.caches.update(decoder.caches)
            if weights:
                digests.append(network_digest(track(builder.network)))
            if not is_decode:
                checkpoint.warn_of_unread_tensors()
            yield builder

    files = checkpoint.tokenizer_files()
    return Model(name, TEXT_GENERATION, dtype, networks(), facts, files, None, weights, digests)


def _has_outputs_already(request: BuildRequest) -> bool:
    return any(map(os.path.exists, filter(None, (request.output_path, request.timing_cache_file))))


def _from_onnx(request: BuildRequest) -> Model:
    path = Path(request.model_dir)
    if not path.is_file():
        raise FileNotFoundError(f"the ONNX model {path} does not exist; check the path")
    note_input(path, "model")
    if _has_outputs_already(request):
        note_external_weights(path)
    builder = _new_builder(request)
    tracked = track(builder.network)
    check = read_onnx(request, builder, tracked)
    precision = None if request.precision is None else parse_dtype(request.precision)
    if precision == FLOAT32 or (precision is None and has_fp32_gemms(tracked)):
        _report_tf32(request)
    return Model("onnx", INFERENCE, precision, iter([builder]), check=check)


def _report_tf32(request: BuildRequest) -> None:
    if request.tf32:
        say("fp32 matmuls and convolutions may use TF32, which keeps 10 bits of each factor")
    else:
        say("fp32 layers compute in full fp32, without TF32; --tf32 or --precision fp16 is faster")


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


def read_model(request: BuildRequest) -> Model:
    if _carries_bf16(request):
        is_free = request.graph_transform is None and request.external_weights is not False
        if names_onnx(request) or not (request.optimize and is_free):
            raise ValueError(
                f"{load_tensorrt(request.backend)} has no bf16, but for a checkpoint with "
                "--optimize, external weights and no transform; use fp16, or TensorRT 10 or later"
            )
    with stage(f"Reading {request.model_dir}"):
        return _from_onnx(request) if names_onnx(request) else _from_checkpoint(request)


def _optimize(request: BuildRequest, builder: EngineBuilder, model: Model) -> EngineBuilder:
    """Returns the builder whose network has the kernels."""
    level, is_timed = request.optimization_level, not model.weights
    if _carries_bf16(request):
        stand_in, builder = builder, _new_builder(request)
        with request.tuner or Tuner() as tuner:
            carry_bf16(stand_in, builder, tuner)
    else:
        optimize(builder.network, tuner=request.tuner, optimization_level=level, timed=is_timed)
    if model.weights and level is None:
        live = NetworkIndex(builder.network).live_nodes()
        if all(node.kind != "MATRIX_MULTIPLY" for node in live):  # it has no tactics to search
            builder.config.builder_optimization_level = 0
    return builder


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
