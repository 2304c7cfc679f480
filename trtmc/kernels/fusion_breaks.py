"""What a swap would cost TensorRT beyond its own region: a fused graph in two, or a lost fusion."""

from collections.abc import Iterable
from typing import Any

from trtmc.graph import Graph, Match
from trtmc.kernels.walks import inputs_of, live_layers, upstream

# Ranks of layers. Kernels are tried from the highest down, so what ranks above a region stays.
_OTHER, _GEMM_WITH_WEIGHTS, _ATTENTION = range(3)


class FusionBreaks:
    """Judges regions of a network as it is now."""

    def __init__(self, graph: Graph, network: Any) -> None:
        self._graph, self._kernels = graph, set(graph.kernel_layers())
        self._live = live_layers(graph, network)
        self._gemms = self._live.intersection(graph.layers(type="MATRIX_MULTIPLY"))
        self._before_higher = {
            rank: self._layers_before_gemms_above(rank)
            for rank in (_OTHER, _GEMM_WITH_WEIGHTS, _ATTENTION)
        }

    def _rank(self, layers: Iterable[Any]) -> int:
        gemms = self._gemms.intersection(layers)
        if not all(any(map(self._graph.is_constant, inputs_of(each))) for each in gemms):
            return _ATTENTION
        return _GEMM_WITH_WEIGHTS if gemms else _OTHER

    def _layers_before_gemms_above(self, rank: int) -> set[Any]:
        higher = (each for each in self._gemms if self._rank([each]) > rank)
        return self._layers_before(tensor for each in higher for tensor in inputs_of(each))

    def _layers_before(self, tensors: Iterable[Any]) -> set[Any]:
        """Returns TensorRT's layers that lead to the tensors with no kernel between."""
        graph = self._graph
        return upstream(graph, tensors, lambda each: graph.producer(each) in self._kernels)

    def _region(self, match: Match) -> set[Any]:
        edge = set(map(id, match.inputs.values()))
        return upstream(self._graph, match.outputs, lambda each: id(each) in edge)

    def would_break(self, match: Match) -> bool:
        """Whether a region lies between two of TensorRT's GEMMs of a higher rank than its own."""
        rank = self._rank(self._region(match))
        last_layers = map(self._graph.producer, match.outputs)
        feeds_higher = not self._before_higher[rank].isdisjoint(last_layers)
        return feeds_higher and self._rank(self._layers_before(match.inputs.values())) > rank

    def is_alone(self, match: Match) -> bool:
        """Whether no other layer of TensorRT's reads a region's inputs or outputs."""
        graph, edges = self._graph, (*match.inputs.values(), *match.outputs)
        activations = (each for each in edges if not graph.is_constant(each))
        readers = {layer for each in activations for layer in graph.readers(each)}
        return (readers & self._live) - self._region(match) <= self._kernels
