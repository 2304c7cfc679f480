"""Keeps a residual stream in fp32, wherever it passes only between trtmc's kernels."""

import collections
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from trtmc.graph import Graph, Proposal, Swap
from trtmc.kernels.rewrites import Fp32Residual, Rewrite, load_once
from trtmc.kernels.walks import live_layers


@dataclass(frozen=True, eq=False)
class Placement:
    """A shipped kernel that has been put into the network."""

    rewrite: Rewrite
    proposal: Proposal
    swap: Swap

    @property
    def inputs(self) -> dict[str, Any]:
        return dict(self.proposal.inputs)

    @property
    def variant(self) -> Fp32Residual:
        assert self.rewrite.fp32_residual
        return self.rewrite.fp32_residual


def _fp32_readers(
    graph: Graph, network: Any, placed: Sequence[Placement]
) -> dict[Placement, list[Placement]]:
    """Returns each kernel whose residual could be fp32 for all its readers, with those readers."""
    capable = [each for each in placed if each.rewrite.fp32_residual]
    writers = {
        id(tensor): each
        for each in capable
        if each.variant.is_passed_on
        for tensor in (*each.proposal.outputs, *each.swap.outputs)
    }
    readers = collections.defaultdict(list)
    for each in capable:
        if writer := writers.get(id(each.inputs.get(each.variant.input))):
            readers[writer].append(each)
    live = live_layers(graph, network)

    def has_no_other_reader(writer: Placement) -> bool:
        residual = writer.swap.outputs[0]
        found = {layer.name for layer in graph.readers(residual) if layer in live}
        own = {each.swap.layer for each in readers[writer]}
        return not residual.is_network_output and found == own

    return {writer: own for writer, own in readers.items() if has_no_other_reader(writer)}


def keep_residuals_in_fp32(graph: Graph, network: Any, placed: Sequence[Placement]) -> None:
    """Replaces the kernels along each such stream with their fp32-residual variants."""
    readers = _fp32_readers(graph, network, placed)
    continuing = {each for own in readers.values() for each in own}
    # Each kernel, with the fp32 tensor that it is to read. The first of a stream has none.
    pending: list[tuple[Placement, dict[str, Any]]] = [
        (each, {}) for each in readers if each not in continuing
    ]
    while pending:
        each, fp32_input = pending.pop()
        scalars = dict(each.proposal.scalars)
        if output_type := each.variant.output_type:
            scalars[output_type] = "fp32" if each in readers else graph.dtype(each.swap.outputs[0])
        # The cast that this adds after an fp32 residual is left with no reader.
        swap = graph.replace(
            kernel=load_once(each.rewrite.library, each.variant.function),
            inputs=each.inputs | fp32_input,
            outputs=each.swap.outputs,
            scalars=scalars,
            cast=True,
            shared=True,
        )
        if each in readers:
            residual = graph.layer(swap.layer).get_output(0)
            pending += [(reader, {reader.variant.input: residual}) for reader in readers[each]]
