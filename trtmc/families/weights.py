"""Weights that are read when they are needed, and the file that holds them outside the engines."""

import concurrent.futures
import dataclasses
import functools
import hashlib
import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from trtmc._base.dtypes import DType
from trtmc._tensorrt.weight_inputs import ALIGNMENT
from trtmc.errors import CheckpointError

_BLOCK_VALUES = 1 << 20


@dataclass(frozen=True)
class Weight:
    """A checkpoint's tensor, perhaps transposed or scaled. NumPy reads it as it would an array."""

    name: str
    shape: tuple[int, ...]
    read: Callable[[], np.ndarray] = field(compare=False)  # in the type that it is stored in
    is_transposed: bool = False
    scale: float = 1

    @property
    def T(self) -> "Weight":
        return dataclasses.replace(
            self, shape=self.shape[::-1], is_transposed=not self.is_transposed
        )

    def __mul__(self, scale: float) -> "Weight":
        return dataclasses.replace(self, scale=self.scale * scale)

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> np.ndarray:
        values = self.read().T if self.is_transposed else self.read()
        return np.asarray(values if self.scale == 1 else values.astype("f") * self.scale, dtype)


def converted(name: str, values: Any, dtype: DType) -> np.ndarray:
    """Returns a dense array of a type. Raises CheckpointError if a value is not finite in it."""
    with np.errstate(over="ignore"):
        array = np.asarray(values).astype(dtype.numpy, order="C")
    if not np.isfinite(array).all():
        raise CheckpointError(f"{name} is not finite in {dtype}; build in bf16 or fp32, or mend it")
    return array


class WeightFile:
    """Gives each weight of a model's networks one place in a file, which is made block by block."""

    def __init__(self, dtype: DType) -> None:
        self._dtype = dtype
        self._offsets: dict[tuple[str, object], int] = {}
        self._contents: list[tuple[str, Weight | np.ndarray]] = []
        self.size = 0

    def _bytes_of(self, values: Weight | np.ndarray) -> int:
        return math.prod(values.shape) * self._dtype.bits // 8

    def place(self, name: str, values: Weight | np.ndarray) -> int:
        """Returns a weight's offset. Another network's weight of that name and value shares it."""
        key: tuple[str, object] = name, values
        if isinstance(values, np.ndarray):
            values = converted(name, values, self._dtype)
            key = name, (values.shape, hashlib.sha256(values.view(np.uint8).data).digest())
        if key not in self._offsets:
            self._offsets[key] = self.size
            self._contents.append((name, values))
            self.size += -(-self._bytes_of(values) // ALIGNMENT) * ALIGNMENT
        return self._offsets[key]

    def blocks(self) -> Iterator[memoryview]:
        """Yields the file's bytes. It holds one tensor at a time."""
        with concurrent.futures.ThreadPoolExecutor() as pool:
            for name, values in self._contents:
                flat = np.asarray(values).reshape(-1)
                parts = np.split(flat, range(_BLOCK_VALUES, flat.size, _BLOCK_VALUES))
                convert = functools.partial(converted, name, dtype=self._dtype)
                yield from (each.view(np.uint8).data for each in pool.map(convert, parts))
                yield memoryview(bytes(-self._bytes_of(values) % ALIGNMENT))
