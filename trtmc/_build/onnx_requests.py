"""Reads a request's ONNX model into a builder, with its precision, its profiles and its check."""

from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any

from trtmc._base.dtypes import FLOAT32, parse_dtype
from trtmc._base.extras import require
from trtmc._base.log import stage
from trtmc._base.tensor_files import read_tensors
from trtmc._build.request import BuildRequest, profiles_of
from trtmc._onnx.parsing import composites_to_expand, parse_model
from trtmc._onnx.precision.policy import Policy
from trtmc._onnx.shape_ranges import shape_ranges
from trtmc._tensorrt.engine_builder import EngineBuilder
from trtmc._tensorrt.network_index import network_inputs
from trtmc._tensorrt.tracked_network import TrackedNetwork
from trtmc.graph.view import NetworkView


def _add_profiles(request: BuildRequest, builder: EngineBuilder) -> None:
    inputs, profiles = [each.name for each in network_inputs(builder.network)], profiles_of(request)
    for i, own in enumerate(profiles):
        try:
            builder.add_profile(
                shape_ranges(own.min_shapes, own.opt_shapes, own.max_shapes, inputs)
            )
        except ValueError as error:
            where = f" of profile {i}" * (len(profiles) > 1)
            raise ValueError(f"{error} (--min-shapes, --opt-shapes, --max-shapes{where})") from None


def _check_in_range(tracked: TrackedNetwork, samples: Sequence[Mapping[str, Any]]) -> None:
    """Fails now, instead of after the build."""
    sized = [each.name for each in network_inputs(tracked.network) if not each.is_shape_tensor]

    def admits(profile: Mapping[str, Any], sample: Mapping[str, Any]) -> bool:
        ranges = ((profile[name], sample[name].shape) for name in sized if name in profile)
        sizes = (each for own, shape in ranges for each in zip(own[0], shape, own[2], strict=True))
        return all(low <= size <= high for low, size, high in sizes)

    for sample in samples:
        if not any(admits(profile, sample) for profile in tracked.notes.profiles):
            shapes = ", ".join(f"{name}{list(each.shape)}" for name, each in sample.items())
            raise ValueError(f"no profile admits the sample {shapes}; widen one, or cut the sample")


def _coarsest_type(request: BuildRequest, tracked: TrackedNetwork) -> str:
    view = NetworkView(tracked)
    types = (view.type_of(tensor) for node in view.nodes for tensor in node.outputs)
    names = {each.dtype.name for each in types if each}
    if "bfloat16" in names or "float16" in names:
        return "bf16" if "bfloat16" in names else "fp16"
    return "tf32" if request.tf32 else "fp32"


def read_onnx(
    request: BuildRequest, builder: EngineBuilder, tracked: TrackedNetwork
) -> Callable[[Any], None] | None:
    """Fills the builder's network. Returns the check of a plan, if the request asks for one."""
    path = Path(request.model_dir)
    precision = None if request.precision is None else parse_dtype(request.precision)
    for_patterns = request.graph_transform is not None or request.optimize
    reference, samples, magnitudes = None, [], {}
    if request.check or request.sample_inputs:
        require("onnx", extra="check")
        from trtmc._onnx.reference import Reference

        given = [s if isinstance(s, Mapping) else read_tensors(s) for s in request.sample_inputs]
        reference = Reference(path, composites_to_expand(tracked, for_patterns))
        samples = list(map(reference.checked_inputs, given))
        if samples and precision not in (None, FLOAT32):
            with stage("Measuring the model's ranges on the sample inputs"):
                magnitudes = reference.magnitudes(samples)
    policy = precision and Policy(precision, request.keep_fp32, request.force_precision, magnitudes)
    parse_model(tracked, path, policy, request.kernels, for_patterns, request.cast)
    _add_profiles(request, builder)
    if reference is None or not request.check:
        return None
    from trtmc._build.model_check import TOLERANCES, ModelCheck, random_sample

    _check_in_range(tracked, samples)
    samples = samples or [random_sample(reference, each) for each in tracked.notes.profiles]

    def check(plan: Any) -> None:
        tolerance = request.check_tolerance
        if tolerance is None:  # by now, a transform may have added narrower types
            tolerance = TOLERANCES[_coarsest_type(request, tracked)]
        ModelCheck(builder, tracked, reference, samples, tolerance).run(plan)

    return check
