"""Keeps a residual stream in fp32, wherever it passes only between trtmc's kernels."""

from collections.abc import Sequence
from typing import Any

from trtmc.graph import Graph
from trtmc.kernels.variants import (
    Output,
    Placement,
    Variant,
    has_no_other_reader,
    readers_by_writer,
)


def fp32_variants(
    graph: Graph, live: set[Any], placed: Sequence[Placement]
) -> dict[Placement, Variant]:
    """Returns the fp32-residual variants of the kernels along each such stream."""
    capable = {each: own for each in placed if (own := each.rewrite.fp32_residual)}
    readers = readers_by_writer(
        [each for each, own in capable.items() if own.is_passed_on],
        [(each, each.inputs.get(own.input)) for each, own in capable.items()],
    )
    writers = [each for each, own in readers.items() if has_no_other_reader(graph, live, each, own)]
    sources = {reader: writer for writer in writers for reader in readers[writer]}
    variants = {}
    for each in dict.fromkeys([*writers, *sources]):
        own, inputs, scalars = capable[each], each.inputs, dict(each.proposal.scalars)
        if each in sources:
            inputs[own.input] = Output(sources[each], 0)
        if own.output_type:
            is_wide = each in writers
            scalars[own.output_type] = "fp32" if is_wide else graph.dtype(each.swap.outputs[0])
        variants[each] = Variant(own.function, inputs, scalars)
    return variants
