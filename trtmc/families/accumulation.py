"""The type in which TensorRT sums the products of a family's fp16 matmuls.

Left free, it takes a GEMM that accumulates in fp16 wherever it times that as faster. These steps
come after all swaps, whose patterns look for the matmuls as the family wrote them.
"""

from typing import Any

from trtmc._base.dtypes import FLOAT16, FLOAT32
from trtmc._tensorrt.network_index import Node
from trtmc._tensorrt.tracked_network import TrackedNetwork
from trtmc.graph.view import NetworkView


def _half_matmuls(view: NetworkView) -> list[Node]:
    gemms = [node for node in view.in_order(view.live_nodes()) if node.kind == "MATRIX_MULTIPLY"]
    halves = [node for node in gemms if view.known_type(node.outputs[0]).dtype == FLOAT16]
    return [node for node in halves if not node.outputs[0].is_network_output]


def _redirect_readers(view: NetworkView, old: Any, new: Any) -> None:
    view.catch_up()
    for reader in view.consumers(old):
        view.rewire(reader, old, new)


def accumulate_in_fp32(tracked: TrackedNetwork) -> None:
    """Puts each matmul between casts to and from fp32.

    A strongly typed builder fuses those into a GEMM of fp16 operands that accumulates in fp32. 8.6
    takes them at their word, and stores the weights in fp32.
    """
    network, tensorrt, view = tracked.network, tracked.tensorrt, NetworkView(tracked)
    casts: dict[int, Any] = {}

    def widened(tensor: Any) -> Any:
        # A cast with two readers is not fused. Where none is, sharing keeps q, k and v one GEMM.
        if tensorrt.fuses_casts_into_gemms or id(tensor) not in casts:
            casts[id(tensor)] = tensorrt.cast(network, tensor, FLOAT32).get_output(0)
        return casts[id(tensor)]

    for node in _half_matmuls(view):
        old, (left, right) = view.typed(node), map(widened, node.inputs)
        layer = network.add_matrix_multiply(left, old.op0, right, old.op1)
        layer.name = f"{node.name}/fp32/{network.num_layers}"
        narrowed = tensorrt.cast(network, layer.get_output(0), FLOAT16).get_output(0)
        _redirect_readers(view, node.outputs[0], narrowed)


def lift_half_matmuls(tracked: TrackedNetwork) -> None:
    """Gives matmuls a leading axis of 1 on 8.6, which then takes fewer GEMMs that sum in fp16."""
    if not tracked.tensorrt.sums_plain_matrices_in_fp16:
        return
    network, view = tracked.network, NetworkView(tracked)
    halves = _half_matmuls(view)
    # TensorRT would infer all shapes again after each change.
    shapes = [[tuple(each.shape) for each in (*node.inputs, *node.outputs)] for node in halves]
    # They are shared, so that q, k and v can still be one GEMM. Holding a tensor keeps its id.
    reshapes: dict[int, tuple[Any, Any]] = {}

    def reshaped(tensor: Any, *shape: int) -> Any:
        if id(tensor) not in reshapes:
            layer = network.add_shuffle(tensor)
            layer.reshape_dims = shape
            reshapes[id(tensor)] = tensor, layer.get_output(0)
        return reshapes[id(tensor)][1]

    for node, (left, right, result) in zip(halves, shapes, strict=True):
        if len(left) != 2 or -1 in (left[1], *right) or len(right) != 2:
            continue
        old = view.typed(node)
        x, weight = reshaped(node.inputs[0], 1, *left), reshaped(node.inputs[1], 1, *right)
        layer = network.add_matrix_multiply(x, old.op0, weight, old.op1)
        layer.name = f"{node.name}/lifted/{network.num_layers}"
        _redirect_readers(view, node.outputs[0], reshaped(layer.get_output(0), *result))
