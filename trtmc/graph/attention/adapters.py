"""Brings tensors from one layout to another, with sizes that may be dynamic."""

import abc
import functools
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from trtmc._base import dtypes
from trtmc._base.dtypes import DType
from trtmc._signature.call import TensorType
from trtmc.graph.attention.layouts import BHSD, Layout

Size = Any  # an int, or a shape tensor with one element


@dataclass(frozen=True)
class Typed:
    """A tensor with its type and its sizes, which are slow to ask of a network that changes."""

    tensor: Any
    dtype: DType
    sizes: tuple[Size, ...]
    # What it is a transposition of, and in which order. A second one starts from there.
    origin: "tuple[Typed, Sequence[int]] | None" = None

    @property
    def type(self) -> TensorType:
        return TensorType(self.dtype, tuple(s if isinstance(s, int) else -1 for s in self.sizes))


def is_same(a: Size, b: Size) -> bool:
    return a is b or (isinstance(a, int) and isinstance(b, int) and a == b)


class Adapters(abc.ABC):
    """A TensorRT network and an ONNX graph each give the private steps, in their own terms."""

    def __init__(self, size_type: DType) -> None:
        self._size_type = size_type

    @abc.abstractmethod
    def _constant(self, values: Any, dtype: DType) -> Any: ...

    @abc.abstractmethod
    def _elementwise(self, operation: str, a: Any, b: Any) -> Any:
        """`operation` is named as in TensorRT."""

    @abc.abstractmethod
    def _shape(self, tensor: Any) -> Any: ...

    @abc.abstractmethod
    def _size_at(self, shape: Any, axis: int) -> Any: ...

    @abc.abstractmethod
    def _transposed(self, tensor: Any, order: list[int]) -> Any: ...

    @abc.abstractmethod
    def _reshaped(self, tensor: Any, sizes: Sequence[Size]) -> Any: ...

    @abc.abstractmethod
    def _resized(self, x: Typed, sizes: Sequence[Size]) -> Any: ...

    @abc.abstractmethod
    def _cast(self, tensor: Any, dtype: DType) -> Any: ...

    @abc.abstractmethod
    def _select(self, condition: Any, yes: Any, no: Any) -> Any: ...

    def _size_tensor(self, size: Size) -> Any:
        return self._constant([size], self._size_type) if isinstance(size, int) else size

    def typed(self, tensor: Any, dtype: DType, shape: Sequence[int]) -> Typed:
        """Reads from the tensor each size that is -1 in `shape`."""
        whole = self._shape(tensor) if -1 in shape else None
        sizes = (
            size if size >= 0 else self._size_at(whole, axis) for axis, size in enumerate(shape)
        )
        return Typed(tensor, dtype, tuple(sizes))

    def product(self, sizes: Sequence[Size]) -> Size:
        def multiply(a: Size, b: Size) -> Size:
            if isinstance(a, int) and isinstance(b, int):
                return a * b
            if is_same(a, 1):
                return b
            return self._elementwise("PROD", self._size_tensor(a), self._size_tensor(b))

        return functools.reduce(multiply, sizes, 1)

    def quotient(self, size: Size, divisor: int) -> Size:
        if isinstance(size, int):
            return size // divisor
        return self._elementwise("FLOOR_DIV", size, self._size_tensor(divisor))

    def transpose(self, x: Typed, order: Sequence[int]) -> Typed:
        if x.origin:
            x, first = x.origin
            order = [first[axis] for axis in order]
        if list(order) == sorted(order):
            return x
        moved = self._transposed(x.tensor, [int(axis) for axis in order])
        return Typed(moved, x.dtype, tuple(x.sizes[axis] for axis in order), (x, order))

    def reshape(self, x: Typed, sizes: Sequence[Size]) -> Typed:
        if len(sizes) == len(x.sizes) and all(map(is_same, sizes, x.sizes)):
            return x
        return Typed(self._reshaped(x.tensor, sizes), x.dtype, tuple(sizes))

    def resize(self, x: Typed, sizes: Sequence[Size]) -> Typed:
        """Keeps the start of each axis, and repeats an axis of size 1."""
        if all(map(is_same, sizes, x.sizes)):
            return x
        return Typed(self._resized(x, sizes), x.dtype, tuple(sizes))

    def cast(self, x: Typed, dtype: DType) -> Typed:
        return x if x.dtype == dtype else Typed(self._cast(x.tensor, dtype), dtype, x.sizes)

    def number(self, value: float, dtype: DType, rank: int) -> Typed:
        return Typed(self._constant(np.full([1] * rank, value), dtype), dtype, (1,) * rank)

    def combine(self, operation: str, a: Typed, b: Typed | float) -> Typed:
        b = b if isinstance(b, Typed) else self.number(b, a.dtype, len(a.sizes))
        sizes = tuple(y if is_same(x, 1) else x for x, y in zip(a.sizes, b.sizes, strict=True))
        dtype = dtypes.BOOL if operation == "GREATER" else a.dtype
        return Typed(self._elementwise(operation, a.tensor, b.tensor), dtype, sizes)

    def select(self, condition: Typed, yes: float, no: float, dtype: DType) -> Typed:
        numbers = (self.number(each, dtype, len(condition.sizes)).tensor for each in (yes, no))
        return Typed(self._select(condition.tensor, *numbers), dtype, condition.sizes)

    def repeat_heads(self, x: Typed, repeats: int) -> Typed:
        """Repeats each head of a tensor that has the layout BHSD."""
        if repeats == 1:
            return x
        batch, heads, *rest = x.sizes
        spread = self.resize(
            self.reshape(x, [batch, heads, 1, *rest]), [batch, heads, repeats, *rest]
        )
        return self.reshape(spread, [batch, self.product([heads, repeats]), *rest])

    def to_layout(self, x: Typed, layout: Layout, roles: Layout = BHSD) -> Typed:
        """Transposes and reshapes a tensor to a layout.

        `x` has an axis for each of `roles`. One that the layout leaves out has a size of 1.
        """
        sizes, order = dict(zip(roles, x.sizes, strict=True)), "".join(layout)
        absent = [role for role in roles if role not in order]
        if absent or len(layout) < len(roles):
            moves = list(order) != [role for role in roles if role in order]
            x = self.transpose(x, list(map(roles.index, [*absent, *order]))) if moves else x
            return self.reshape(
                x, [self.product([sizes[role] for role in axis]) for axis in layout]
            )
        return self.transpose(x, list(map(roles.index, layout)))

    def from_layout(self, x: Typed, layout: Layout, heads: int, roles: Layout = BHSD) -> Typed:
        """Undoes `to_layout`."""
        sizes = dict.fromkeys(roles, 1)
        for axis, size in zip(layout, x.sizes, strict=True):
            if len(axis) == 1:
                sizes[axis] = size
            else:
                sizes |= {"H": heads, axis.replace("H", ""): self.quotient(size, heads)}
        order = "".join(layout)
        if len(order) < len(roles):
            return self.reshape(x, list(sizes.values()))
        x = self.reshape(x, [sizes[role] for role in order])
        return self.transpose(x, list(map(order.index, roles)))
