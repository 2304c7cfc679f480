"""Replaces kernels that are in the network with variants that hand each other further tensors."""

import graphlib
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from trtmc.graph import Graph, Proposal, Swap
from trtmc.kernels.rewrites import Rewrite, load_once


@dataclass(frozen=True, eq=False)
class Placement:
    """A shipped kernel that has been put into the network."""

    rewrite: Rewrite
    proposal: Proposal
    swap: Swap

    @property
    def inputs(self) -> dict[str, Any]:
        return dict(self.proposal.inputs)


@dataclass(frozen=True)
class Output:
    """One of the outputs that a kernel's variant will have."""

    writer: Placement
    index: int


@dataclass(frozen=True)
class Variant:
    """Another function of a kernel's library, and its arguments.

    Attributes:
        function: Its name.
        inputs: Tensors, arrays, or an `Output` of another variant.
        scalars: By name.
        further_outputs: How many it has after those of the kernel.
        instead_of: As for `Graph.replace`.
    """

    function: str
    inputs: Mapping[str, Any]
    scalars: Mapping[str, Any]
    further_outputs: int = 0
    instead_of: Sequence[Any] = ()


def readers_by_writer(
    writers: Sequence[Placement], reads: Sequence[tuple[Placement, Any]]
) -> dict[Placement, list[Placement]]:
    """Groups kernels, each given with one of its inputs, by the one of `writers` that makes it."""
    made = {id(t): each for each in writers for t in (*each.proposal.outputs, *each.swap.outputs)}
    found: dict[Placement, list[Placement]] = {}
    for reader, tensor in reads:
        if writer := made.get(id(tensor)):
            found.setdefault(writer, []).append(reader)
    return found


def has_no_other_reader(
    graph: Graph, live: set[Any], writer: Placement, readers: Sequence[Placement]
) -> bool:
    output = writer.swap.outputs[0]
    found = {layer.name for layer in graph.readers(output) if layer in live}
    return not output.is_network_output and found == {each.swap.layer for each in readers}


def make_variants(graph: Graph, variants: Mapping[Placement, Variant]) -> None:
    needs = {
        each: [value.writer for value in own.inputs.values() if isinstance(value, Output)]
        for each, own in variants.items()
    }
    layers: dict[Placement, Any] = {}

    def resolved(value: Any) -> Any:
        return layers[value.writer].get_output(value.index) if isinstance(value, Output) else value

    for each in graphlib.TopologicalSorter(needs).static_order():
        own = variants[each]
        # The cast that this adds after an fp32 residual is left with no reader.
        swap = graph.replace(
            kernel=load_once(each.rewrite.library, own.function),
            inputs={name: resolved(value) for name, value in own.inputs.items()},
            outputs=[*each.swap.outputs, *[None] * own.further_outputs],
            scalars=own.scalars,
            cast=True,
            shared=True,
            instead_of=own.instead_of,
        )
        layers[each] = graph.layer(swap.layer)
