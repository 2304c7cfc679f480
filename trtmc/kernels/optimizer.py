"""Tries each shipped kernel on a network, through trtmc.graph, and keeps those that are faster."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from trtmc._base.log import say, warn
from trtmc.autotune import Tuner
from trtmc.byok import shipped
from trtmc.errors import GraphError
from trtmc.graph import Graph, Match, Proposal, Verification
from trtmc.kernels.fp32_residual import Placement, keep_residuals_in_fp32
from trtmc.kernels.fusion_breaks import BREAK_MICROSECONDS, FusionBreaks
from trtmc.kernels.rewrites import Rewrite, read_rewrites

# TensorRT's fastest GEMMs accumulate in fp16, so its own layers are the less exact side.
_TOLERANCE = 2**-4


@dataclass(frozen=True)
class Decision:
    """What `optimize` found for one kernel, in all the places that are alike.

    Attributes:
        title: What the printed table calls the swap.
        verification: Its error and times. Its `layers` are the last one of each place.
        kept: Whether the kernel is now in the network.
    """

    title: str
    verification: Verification
    kept: bool


def _proposal(graph: Graph, rewrite: Rewrite, match: Match) -> Proposal | None:
    inputs, outputs = dict(match.inputs), list(match.outputs)
    for name in rewrite.transposed:
        if (values := graph.values(inputs[name])) is None or values.ndim < 2:
            return None
        inputs[name] = np.ascontiguousarray(values.swapaxes(-1, -2))
    if rewrite.includes_fp32_cast:
        readers = graph.readers(outputs[0])
        if len(readers) != 1 or not hasattr(readers[0], "to_type"):
            return None
        outputs[0] = readers[0].get_output(0)
    kernel = shipped.load(rewrite.library, rewrite.function)
    return Proposal(kernel, inputs, outputs, match.scalars | rewrite.scalars)


def _is_faster(result: Verification, breaks_fusion: bool = False) -> bool:
    """Whether a kernel wins at every shape, and at the opt shape by more than a break costs."""
    gains = [(each.layers_us or 0) - (each.kernel_us or 0) for each in result.measurements]
    if not gains or min(gains) <= 0:
        return False
    # The measurements are at the distinct ones of the min, opt and max shapes.
    gain_at_opt = gains[1] if len(gains) > 1 else gains[0]
    return not breaks_fusion or gain_at_opt > BREAK_MICROSECONDS


def _apply(
    graph: Graph,
    network: Any,
    rewrite: Rewrite,
    tuner: Tuner,
    level: int | None,
    placed: list[Placement],
) -> list[Decision]:
    """Tries one rewrite wherever it fits, and adds the swaps that it makes to `placed`."""
    if any(map(graph.layers, rewrite.unless)):
        return []
    try:
        matches = graph.find(rewrite.pattern, shared=True)
    except GraphError:
        return []
    breaks = FusionBreaks(graph, network)
    if rewrite.alone:
        matches = [m for m in matches if breaks.is_alone(m)]
    fitting = [(each, own) for each in matches if (own := _proposal(graph, rewrite, each))]
    proposals = [own for _, own in fitting]
    try:
        results = graph.measure(
            proposals, tolerance=_TOLERANCE, tuner=tuner, optimization_level=level
        )
    except GraphError as error:
        warn(f"{rewrite.title} is not tried: {error}")
        return []
    tried = [(*pair, result) for pair, result in zip(fitting, results, strict=True) if result]
    breaking = {id(result) for match, _, result in tried if breaks.would_break(match)}
    decisions = {
        id(result): Decision(rewrite.title, result, _is_faster(result, id(result) in breaking))
        for _, _, result in tried
    }
    for _, proposal, result in tried:
        if decisions[id(result)].kept:
            swap = graph.replace(**vars(proposal), shared=True)
            placed.append(Placement(rewrite, proposal, swap))
    return list(decisions.values())


def _verdict(decision: Decision) -> str:
    if decision.kept:
        return "kept"
    return "not worth a fusion break" if _is_faster(decision.verification) else "slower"


def table_of(decisions: Sequence[Decision]) -> Iterator[str]:
    rows = [("Swap", "Places", "First input", "TensorRT", "Kernel", "")]
    for each in decisions:
        lead = each.title, str(len(each.verification.layers))
        for own in each.verification.measurements:
            shape = str(list(next(iter(own.shapes.values()))))
            times = f"{own.layers_us:.1f} us", f"{own.kernel_us:.1f} us"
            rows.append((*lead, shape, *times, _verdict(each) if lead[0] else ""))
            lead = "", ""
        if each.verification.failure:
            rows.append((*lead, "", "", "", f"not kept: {each.verification.failure}"))
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    for row in rows:
        yield "  ".join(map(str.ljust, row, widths)).rstrip()


def optimize(
    network: Any, *, tuner: Tuner | None = None, optimization_level: int | None = None
) -> list[Decision]:
    """Puts trtmc's own kernels into a network, wherever they are faster than its layers.

    It times each kernel beside the layers that it would replace, so it needs a GPU, and logs a
    table of what it found. This is what `--optimize` does.

    Args:
        network: The fp16 or bf16 network of an `EngineBuilder`, with its profiles added.
        tuner: Tunes the kernels. By default, a new one with no cache.
        optimization_level: TensorRT's, for the engines that are timed.

    Returns:
        A decision for each distinct region that a kernel fits.

    Raises:
        TrtmcError: If a kernel fits, and there is no GPU.
    """
    graph = Graph(network)
    decisions: list[Decision] = []
    placed: list[Placement] = []
    with tuner or Tuner() as own:
        for rewrite in read_rewrites():
            decisions += _apply(graph, network, rewrite, own, optimization_level, placed)
        keep_residuals_in_fp32(graph, network, placed)
        own.apply(network)
    for line in table_of(decisions) if decisions else ["No kernel fits; they take fp16 and bf16"]:
        say(line)
    return decisions
