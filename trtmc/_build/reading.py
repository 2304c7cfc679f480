"""From a checkpoint or an ONNX model to its networks, each in a builder of its own."""

import os
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from trtmc._base.dtypes import (
    BFLOAT16,
    FLOAT16,
    FLOAT32,
    DType,
    find_dtype,
    parse_dtype,
)
from trtmc._base.log import say, stage
from trtmc._base.overwrites import note_input
from trtmc._build.network_digest import network_digest
from trtmc._build.onnx_requests import read_onnx
from trtmc._build.request import INFERENCE, TEXT_GENERATION, BuildRequest, names_onnx
from trtmc._bundle.bundle import (
    DecoderFacts,
    WeightFacts,
)
from trtmc._onnx.parsing import note_external_weights
from trtmc._onnx.precision.parsed_layers import has_fp32_gemms
from trtmc._tensorrt.adapter import load_tensorrt
from trtmc._tensorrt.builder_settings import set_pool_sizes
from trtmc._tensorrt.engine_builder import EngineBuilder
from trtmc._tensorrt.tracked_network import TrackedNetwork, track
from trtmc.families import family_of
from trtmc.families.accumulation import accumulate_in_fp32, lift_half_matmuls
from trtmc.families.checkpoint import Checkpoint
from trtmc.families.decoder import Decoder, DecoderShape
from trtmc.families.weights import WeightFile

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


def new_builder(request: BuildRequest) -> EngineBuilder:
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


def carries_bf16(request: BuildRequest) -> bool:
    """Whether it asks for bf16 from a TensorRT that has none."""
    return find_dtype(request.precision) == BFLOAT16 and not load_tensorrt(request.backend).has_bf16


def _has_external_weights(request: BuildRequest, checkpoint: Checkpoint) -> bool:
    if request.external_weights is not None:
        return request.external_weights
    if carries_bf16(request):
        return True
    # A transform may want to read the weights, as constants.
    is_free = request.optimize and request.graph_transform is None
    return is_free and checkpoint.count_values() > _MAX_WEIGHTS_IN_ENGINES


def accumulation_step(request: BuildRequest) -> Callable[[TrackedNetwork], None]:
    is_wanted = request.fp32_accumulation
    if is_wanted is None:  # where it has a price, --optimize leaves accuracy to its kernels
        is_wanted = load_tensorrt(request.backend).fuses_casts_into_gemms or not request.optimize
    return accumulate_in_fp32 if is_wanted else lift_half_matmuls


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
    own_type = FLOAT16 if carries_bf16(request) else dtype

    def networks() -> Iterator[EngineBuilder]:
        for is_decode in (False, True):
            builder, batches = new_builder(request), (min_batch if is_decode else 1, max_batch)
            decoder = Decoder(
                builder, shape, own_type, capacity, batches, is_decode, weights, chunk
            )
            decoder.finish(family.logits(decoder))
            track(builder.network).notes.add_last_steps(accumulation_step(request))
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
    builder = new_builder(request)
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


def read_model(request: BuildRequest) -> Model:
    if carries_bf16(request):
        lack, advice = f"{load_tensorrt(request.backend)} has no bf16", "TensorRT 10 or later"
        if names_onnx(request):
            raise ValueError(f"{lack}; use fp16, or {advice}")
        if not request.optimize or request.graph_transform or request.external_weights is False:
            raise ValueError(
                f"{lack}, except for a checkpoint with --optimize, external weights and no "
                f"transform; use fp16, or {advice}"
            )
    with stage(f"Reading {request.model_dir}"):
        return _from_onnx(request) if names_onnx(request) else _from_checkpoint(request)
