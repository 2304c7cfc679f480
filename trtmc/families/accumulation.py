"""Gives a family's fp16 matmuls a leading axis of 1, on TensorRT 8.6.

At rank 2 it is less exact, as if it accumulated in fp16, and no setting forbids that.
This comes after all swaps, whose patterns look for the matmuls as the family wrote them.
"""

from typing import Any

from trtmc._base.dtypes import FLOAT16
from trtmc._tensorrt.tracked_network import TrackedNetwork
from trtmc.graph.view import NetworkView


def lift_half_matmuls(tracked: TrackedNetwork) -> None:
    if not tracked.tensorrt.sums_plain_matrices_in_fp16:
        return
    network, view = tracked.network, NetworkView(tracked)
    gemms = [node for node in view.in_order(view.live_nodes()) if node.kind == "MATRIX_MULTIPLY"]
    halves = [node for node in gemms if view.known_type(node.outputs[0]).dtype == FLOAT16]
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
        (output,), old = node.outputs, view.typed(node)
        if len(left) != 2 or -1 in (left[1], *right) or len(right) != 2 or output.is_network_output:
            continue
        x, weight = reshaped(node.inputs[0], 1, *left), reshaped(node.inputs[1], 1, *right)
        layer = network.add_matrix_multiply(x, old.op0, weight, old.op1)
        layer.name = f"{node.name}/lifted/{network.num_layers}"
        new = reshaped(layer.get_output(0), *result)
        view.catch_up()
        for reader in view.consumers(output):
            view.rewire(reader, output, new)
