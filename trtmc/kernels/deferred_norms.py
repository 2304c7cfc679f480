"""Takes the launch away from each norm that lies between two of trtmc's GEMMs.

The GEMM before it writes the moments of its rows, and those after it scale their sums. A
LayerNorm's weight, bias and centring are folded into their weights, which must so be constants.
"""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from trtmc.graph import Graph
from trtmc.kernels.rewrites import NormReader, NormWriter
from trtmc.kernels.variants import (
    Output,
    Placement,
    Variant,
    has_no_other_reader,
    readers_by_writer,
)

# A writer's outputs.
_Y, _MOMENTS, _SCALED = range(3)


def _reader(each: Placement) -> NormReader:
    assert each.rewrite.norm_reader
    return each.rewrite.norm_reader


def _writer(each: Placement) -> NormWriter:
    assert each.rewrite.norm_writer
    return each.rewrite.norm_writer


def _without(named: Mapping[str, Any], *names: str) -> dict[str, Any]:
    return {name: value for name, value in named.items() if name not in names}


def _norm_of(reader: Placement) -> tuple[Any, ...]:
    """Returns what readers must share to have one writer, which applies an RMSNorm's weight."""
    inputs = reader.inputs
    return reader.proposal.scalars["eps"], "norm_bias" in inputs or id(inputs["norm_weight"])


class _Planner:
    def __init__(self, graph: Graph, variants: Mapping[Placement, Variant]) -> None:
        self._graph, self.variants = graph, dict(variants)

    def _values(self, value: Any) -> np.ndarray | None:
        return value if isinstance(value, np.ndarray) else self._graph.values(value)

    def _are_constants(self, *values: Any) -> bool:
        return all(each is None or self._values(each) is not None for each in values)

    def _vector(self, value: Any) -> Any:
        """Returns a constant in fp32, and 0 for one that is absent."""
        return 0 if value is None else np.asarray(self._values(value), np.float32).reshape(-1)

    def _can_fold(self, reader: Placement) -> bool:
        inputs, biases = reader.inputs, _reader(reader).biases
        gemms = [(weight, bias) for weight, bias in biases.items() if weight in inputs]
        return all(b and self._are_constants(inputs[w], inputs.get(b)) for w, b in gemms)

    def _folded(self, reader: Placement, norm_weight: Any, norm_bias: Any) -> dict[str, Any]:
        """Returns weights and biases that give the same from the rows before the LayerNorm."""
        inputs = reader.inputs
        found: dict[str, Any] = {}
        for weight, bias in _reader(reader).biases.items():
            if bias and weight in inputs:
                narrow = np.asarray(self._values(inputs[weight]))
                wide = narrow.astype(np.float32)
                shift = wide @ self._vector(norm_bias) + self._vector(inputs.get(bias))
                wide *= self._vector(norm_weight)
                wide -= wide.mean(axis=-1, keepdims=True)  # so that a row's mean adds nothing
                found |= {weight: wide.astype(narrow.dtype), bias: shift.astype(narrow.dtype)}
        return found

    def _read(self, reader: Placement, x: Output, folded: Any, instead_of: list[Any]) -> None:
        inputs = _without(reader.inputs, "norm_weight", "norm_bias") | folded
        self.variants[reader] = Variant(
            _reader(reader).function,
            inputs | {"x": x, "moments": Output(x.writer, _MOMENTS)},
            _without(reader.proposal.scalars, "eps"),
            instead_of=instead_of,
        )

    def _so_far(self, each: Placement, function: str) -> Variant:
        return self.variants.get(each) or Variant(function, each.inputs, {})

    def pre_norm(self, writer: Placement, readers: Sequence[Placement]) -> None:
        """For readers that have the norm in them, and whose stream goes on without it."""

        def is_able(each: Placement) -> bool:
            norm = each.inputs["norm_weight"], each.inputs.get("norm_bias")
            return norm[1] is None or (self._are_constants(*norm) and self._can_fold(each))

        function, able = _writer(writer).pre_norm, list(filter(is_able, readers))
        so_far = self._so_far(writer, function)
        if not able or so_far.further_outputs:
            return
        first, is_centred = able[0], "norm_bias" in able[0].inputs
        inputs = {} if is_centred else {"norm_weight": first.inputs["norm_weight"]}
        scalars = {"Y": self._graph.dtype(writer.swap.outputs[0]), **so_far.scalars}
        scalars |= {"eps": first.proposal.scalars["eps"], "count": 1 + is_centred}
        self.variants[writer] = Variant(function, {**so_far.inputs, **inputs}, scalars, 2)
        for each in able:
            if _norm_of(each) == _norm_of(first):
                x, weight, bias = map(each.inputs.get, ("x", "norm_weight", "norm_bias"))
                folded = self._folded(each, weight, bias) if is_centred else {}
                self._read(each, Output(writer, _SCALED), folded, [x, weight])

    def post_norm(
        self,
        writer: Placement,
        norm: Placement,
        readers: Sequence[Placement],
        adders: Sequence[Placement],
    ) -> None:
        """For a LayerNorm kernel, which `readers` multiply and `adders` take as their residual."""
        x, weight, bias = map(norm.inputs.get, ("x", "weight", "bias"))
        biases = [each.inputs.get("bias") for each in adders]
        if not (self._are_constants(weight, bias, *biases) and all(map(self._can_fold, readers))):
            return
        function, y = _writer(writer).post_norm, Output(writer, _Y)
        so_far, eps = self._so_far(writer, function), {"eps": norm.proposal.scalars["eps"]}
        self.variants[writer] = Variant(function, so_far.inputs, eps, 1, so_far.instead_of)
        for each in readers:
            self._read(each, y, self._folded(each, weight, bias), [x])
        for each, own_bias in zip(adders, biases, strict=True):
            so_far = self._so_far(each, function)
            shift = self._vector(bias) + self._vector(own_bias)
            inputs: dict[str, Any] = {"residual": y, "residual_moments": Output(writer, _MOMENTS)}
            inputs |= {"residual_weight": weight, "bias": shift}
            self.variants[each] = Variant(
                function, {**so_far.inputs, **inputs}, so_far.scalars, 1, [x]
            )


def defer_norms(
    graph: Graph, live: set[Any], placed: Sequence[Placement], variants: Mapping[Placement, Variant]
) -> dict[Placement, Variant]:
    """Returns `variants`, with those that defer the norms added or put in their place."""
    planner = _Planner(graph, variants)
    writers = [
        each
        for each in placed
        if (own := each.rewrite.norm_writer) and each.inputs["weight"].shape[0] % own.step == 0
    ]
    gemms = [(each, each.inputs["x"]) for each in placed if each.rewrite.norm_reader]
    norms = [each for each in placed if each.rewrite.is_layer_norm]

    free = [each for each in writers if each not in variants]
    bare = [(each, x) for each, x in gemms if "norm_weight" not in each.inputs]
    readers = readers_by_writer(norms, bare)
    adders = readers_by_writer(norms, [(each, each.inputs["residual"]) for each in free])
    for writer, (norm, *_) in readers_by_writer(free, [(n, n.inputs["x"]) for n in norms]).items():
        multiplying, adding = readers.get(norm, []), adders.get(norm, [])
        if has_no_other_reader(graph, live, norm, [*multiplying, *adding]):
            planner.post_norm(writer, norm, multiplying, adding)

    normed = [(each, x) for each, x in gemms if "norm_weight" in each.inputs]
    for writer, own_readers in readers_by_writer(writers, normed).items():
        planner.pre_norm(writer, own_readers)
    return planner.variants


def bypass_shape_readers(graph: Graph, placed: Sequence[Placement]) -> None:
    """Lets what reads only a LayerNorm's shape read that of its input, so as not to keep it alive.

    `graph` does not follow this rewiring, so it comes after all swaps.
    """
    norms = {id(each.swap.outputs[0]) for each in placed if each.rewrite.is_layer_norm}
    for layer in graph.layers(type="SHAPE"):
        if id(tensor := layer.get_input(0)) in norms and (norm := graph.producer(tensor)):
            layer.set_input(0, norm.get_input(0))
