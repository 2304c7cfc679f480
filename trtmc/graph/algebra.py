"""A network's layers, read as arithmetic: sums, products, functions and numbers."""

import math
from collections.abc import Iterator
from typing import Any, Literal

import numpy as np

from trtmc.graph.patterns import FUNCTIONS, repeated
from trtmc.graph.view import CASTS, NetworkView
from trtmc.network_index import Node

Casts = Literal["any", "widening", "none"]
Operands = list[tuple[Any, float]]  # tensors or numbers, each with its sign or its power

_SIGNS = {"SUM": (1, 1), "SUB": (1, -1), "NEG": (-1,)}
_POWERS = {"PROD": (1, 1), "DIV": (1, -1), "RECIP": (-1,), "SQRT": (0.5,)}
_HEAVY = ("MATRIX_MULTIPLY", "CONVOLUTION", "DECONVOLUTION", "EINSUM", "PLUGIN_V2", "PLUGIN_V3")
_LONGEST_BRANCH = 4096  # in layers


def _without_leading_ones(shape: tuple[int, ...]) -> tuple[int, ...]:
    return shape[next((i for i, size in enumerate(shape) if size != 1), len(shape)) :]


def shortest(value: Any) -> float:
    """A float32's 1e-05 is 1e-05, and not 9.99999974e-06."""
    return float(str(np.float32(value)))


class Algebra:
    def __init__(self, view: NetworkView) -> None:
        self.view = view

    def source(self, tensor: Any, casts: Casts = "any", vector: bool = False) -> Any:
        """Looks through casts between floats, and through what broadcasts a constant or vector."""
        view = self.view
        while (node := view.producer(tensor)) and node.kind in (*CASTS, "SHUFFLE", "UNSQUEEZE"):
            before, after = view.type_of(node.inputs[0]), view.type_of(tensor)
            if before is None or after is None:
                break
            if node.kind in CASTS:
                floats = before.dtype.is_float and after.dtype.is_float
                widens = casts == "widening" and before.dtype.bits < after.dtype.bits
                if before.dtype != after.dtype and not (floats and (widens or casts == "any")):
                    break
            elif not (vector or view.is_constant(tensor)) or not self._only_broadcasts(node):
                break
            tensor = node.inputs[0]
        return tensor

    def _only_broadcasts(self, node: Node) -> bool:
        before, after = (self.view.operand(each).type for each in (node.inputs[0], node.outputs[0]))
        core = _without_leading_ones(before.shape)
        if core != _without_leading_ones(after.shape) or core.count(-1) > 1:
            return False
        if node.kind == "UNSQUEEZE" or len(core) < 2:
            return True
        layer = self.view.typed(node)
        orders = ((layer.first_transpose, before.shape), (layer.second_transpose, after.shape))
        return all(order[i] == i for order, shape in orders for i in range(len(shape)))

    def is_vector(self, tensor: Any) -> bool:
        found = self.view.type_of(tensor)
        return found is not None and len(_without_leading_ones(found.shape)) <= 1

    def number(self, tensor: Any) -> float | None:
        """The value of a constant with one element."""
        view = self.view
        if not view.is_constant(tensor):
            return None
        while (node := view.producer(tensor)) and node.kind != "CONSTANT":
            found = view.type_of(tensor)
            if node.kind not in (*CASTS, "SHUFFLE", "UNSQUEEZE") or not (
                found and found.dtype.is_float
            ):
                return None
            tensor = node.inputs[0]
        found = view.type_of(tensor)
        if node is None or found is None or math.prod(found.shape) != 1:
            return None
        weights = view.typed(node).weights
        return shortest(weights.reshape(-1)[0]) if isinstance(weights, np.ndarray) else None

    def _operation(self, tensor: Any) -> tuple[Node | None, str]:
        node = self.view.producer(self.source(tensor))
        if node is None or node.kind not in ("ELEMENTWISE", "UNARY"):
            return None, ""
        return node, self.view.typed(node).op.name

    def split(self, tensor: Any, weight: float, is_sum: bool) -> Operands | None:
        """What a tensor is the sum or the product of."""
        node, op = self._operation(tensor)
        if node is None or not float(weight).is_integer():
            return None
        if is_sum:
            own: Any = _SIGNS.get(op)
        elif op == "NEG":
            return [(-1.0, weight), (node.inputs[0], weight)]
        elif op == "POW" and (power := self.number(node.inputs[1])) is not None:
            return repeated(node.inputs[0], weight * power)
        else:
            found = self.view.type_of(node.outputs[0])
            own = _POWERS.get(op) if op != "DIV" or (found and found.dtype.is_float) else None
        return own and [(each, weight * w) for each, w in zip(node.inputs, own, strict=True)]

    def arguments(self, tensor: Any, function: str) -> Iterator[list[Any]]:
        """Each list of tensors and numbers that the tensor is that function of."""
        view = self.view
        node = view.producer(self.source(tensor))
        kind, member, value = FUNCTIONS[function]
        if node is None or node.kind != kind:
            return
        layer, found = view.typed(node), view.type_of(node.inputs[0])
        if found is None or (member and getattr(layer, member).name != value):
            return
        if kind in ("REDUCE", "SOFTMAX", "NORMALIZATION"):
            if not found.shape or layer.axes != 1 << (len(found.shape) - 1):
                return
            if not getattr(layer, "keep_dims", True) or getattr(layer, "num_groups", 1) != 1:
                return
        second = "TRANSPOSE" if function == "linear" else "NONE"
        if kind == "MATRIX_MULTIPLY" and (layer.op0.name, layer.op1.name) != ("NONE", second):
            return
        if kind == "NORMALIZATION":
            yield [*node.inputs, shortest(layer.epsilon)]
        for operands in (node.inputs, node.inputs[::-1])[: 1 + (kind == "ELEMENTWISE")]:
            if kind != "NORMALIZATION" and (function != "residual" or self._skips(*operands)):
                yield operands

    def _skips(self, x: Any, y: Any) -> bool:
        """Whether y is a branch off x, of the same shape, that goes through weights."""
        view = self.view
        types = view.type_of(x), view.type_of(y)
        if types[0] is None or types[1] is None or types[0].shape != types[1].shape:
            return False
        x = self.source(x)
        pending = [(y, False)]
        seen: set[tuple[Node, bool]] = set()
        while pending and len(seen) < _LONGEST_BRANCH:
            tensor, heavy = pending.pop()
            if tensor is x and heavy:
                return True
            node = view.producer(tensor)
            if node is None or node.kind == "SHAPE" or view.depth(tensor) <= view.depth(x):
                continue
            if (node, heavy) not in seen:
                seen.add((node, heavy))
                pending += [(each, heavy or node.kind in _HEAVY) for each in node.inputs]
        return False
