"""Whether a swap would cut in two a graph that TensorRT compiles as one."""

from collections.abc import Iterable, Sequence
from typing import Any

from trtmc.network_index import NetworkIndex, Node
from trtmc.network_notes import notes_of

# What a cut adds to a run, in launches and lost fusions. A trial of the region alone misses it.
CUT_MICROSECONDS = 15


def _has_product(nodes: Iterable[Node]) -> bool:
    return any(each.kind == "MATRIX_MULTIPLY" for each in nodes)


class Cuts:
    """Of the network as it is now."""

    def __init__(self, network: Any) -> None:
        self._index, self._kernels = NetworkIndex(network), notes_of(network).kernel_layers
        products = [each for each in self._index.live_nodes() if _has_product([each])]
        self._before_products = self._behind(t for each in products for t in each.inputs)

    def _behind(self, tensors: Iterable[Any]) -> set[Node]:
        """TensorRT's layers that lead to them with no kernel between."""

        def is_from_kernel(tensor: Any) -> bool:
            node = self._index.producer(tensor)
            return node is not None and node.index in self._kernels

        return self._index.upstream(tensors, is_from_kernel)

    def is_cut_by(self, inputs: Sequence[Any], outputs: Sequence[Any]) -> bool:
        """So it is by a region that has no matrix product, and lies between two of TensorRT's."""
        edge = set(map(id, inputs))
        return (
            any(self._index.producer(each) in self._before_products for each in outputs)
            and _has_product(self._behind(inputs))
            and not _has_product(self._index.upstream(outputs, lambda each: id(each) in edge))
        )
