"""What every decoder has: its inputs, attention over a cache of fixed capacity, and its logits."""

from dataclasses import dataclass
from typing import Any, Protocol

import numpy as np

from trtmc.dtypes import FLOAT32, INT32, DType, parse_dtype
from trtmc.engine_builder import EngineBuilder
from trtmc.families.layers import Layers
from trtmc.profiles import ShapeRange

_USUAL_PROMPT = 128
_MASKED = -6e4  # a weakly typed builder may keep it in fp16


@dataclass(frozen=True)
class DecoderShape:
    heads: int
    head_size: int
    vocab_size: int
    max_positions: int
    eos_token_ids: list[int]
    is_half: bool  # whether the weights are stored in 16 bits


class Family(Protocol):
    shape: DecoderShape

    def logits(self, decoder: "Decoder") -> Any:
        """Adds the model's layers. Returns the logits of each sequence's last token, in fp32."""


class Decoder(Layers):
    """The network for a prompt of any length, or if `stepping`, for one token of each sequence."""

    def __init__(
        self,
        builder: EngineBuilder,
        shape: DecoderShape,
        dtype: DType,
        capacity: int,
        batch: int,
        stepping: bool,
    ) -> None:
        super().__init__(builder.network, dtype)
        self._builder, self._shape = builder, shape
        self.capacity, self.stepping = capacity, stepping
        self.caches: dict[str, str] = {}
        self._ranges: dict[str, ShapeRange] = {}
        self._batches = (1, 1, batch)
        lengths = (1, 1, 1) if stepping else (1, min(_USUAL_PROMPT, capacity), capacity)
        tokens = list(zip(self._batches, lengths, strict=True))
        token_ids = self._input("token_ids", INT32, tokens)
        positions = self._input("positions", INT32, tokens)
        self.token_ids = self.reshape("token_ids.flat", token_ids, (-1,))
        self.positions = self.reshape("positions.flat", positions, (-1,))

        sizes = self.named("token_ids.shape", self.network.add_shape(token_ids))
        head = self.constant("head.shape", [shape.heads, shape.head_size], parse_dtype(sizes.dtype))
        self._split_shape = self.named("heads.shape", self.network.add_concatenation([sizes, head]))

        at = self.reshape("positions.spread", positions, (0, 0, 1, 1), after=(0, 2, 1, 3))
        zeros = self.constant("slots.zeros", np.zeros((1, shape.heads, 1, shape.head_size)), INT32)
        self._slots = self.add("slots", at, zeros)
        keys = self.constant("mask.keys", np.arange(capacity).reshape(1, 1, 1, -1), INT32)
        later = self.combine("mask.later", "GREATER", keys, at)
        hidden = self.constant("mask.hidden", np.full((1, 1, 1, 1), _MASKED), FLOAT32)
        seen = self.constant("mask.seen", np.zeros((1, 1, 1, 1)), FLOAT32)
        self._mask = self.named("mask", self.network.add_select(later, hidden, seen))

    def _input(self, name: str, dtype: DType, shapes: ShapeRange) -> Any:
        self._ranges[name] = shapes
        declared = [a if a == b else -1 for a, b in zip(shapes[0], shapes[2], strict=True)]
        return self._builder.add_input(name, dtype, declared)

    def _split_heads(self, name: str, x: Any) -> Any:
        return self.reshape(f"{name}.heads", x, self._split_shape, after=(0, 2, 1, 3))

    def _cached(self, name: str, new: Any) -> Any:
        source, target = f"{name}.cache", f"{name}.updated"
        sizes = self._shape.heads, self.capacity, self._shape.head_size
        cache = self._input(source, self.dtype, [(batch, *sizes) for batch in self._batches])
        update = self._split_heads(name, new)
        layer = self.network.add_scatter(cache, self._slots, update, self.trt.ScatterMode.ELEMENT)
        layer.axis = 2
        self._builder.add_output(target, self.named(target, layer))
        self.caches[source] = target
        return layer.get_output(0)

    def attention(self, name: str, q: Any, k: Any, v: Any) -> Any:
        """`q` is scaled already."""
        keys, values = self._cached(f"{name}.k", k), self._cached(f"{name}.v", v)
        scores = self.matmul(
            f"{name}.scores", self._split_heads(f"{name}.q", q), keys, transpose=True
        )
        scores = self.cast(f"{name}.scores.fp32", scores, self.dtype, FLOAT32)
        softmax = self.network.add_softmax(self.add(f"{name}.masked", scores, self._mask))
        softmax.axes = 1 << 3
        weights = self.named(f"{name}.softmax", softmax)
        weights = self.cast(f"{name}.weights", weights, FLOAT32, self.dtype)
        mixed = self.matmul(f"{name}.mixed", weights, values)
        width = self._shape.heads * self._shape.head_size
        return self.reshape(f"{name}.context", mixed, (-1, width), before=(0, 2, 1, 3))

    def last_tokens(self, x: Any) -> Any:
        if self.stepping:
            return x
        rows = self._input("last_token", INT32, [(batch,) for batch in self._batches])
        return self.gather("last_hidden", x, rows)

    def head(self, name: str, x: Any, weight: np.ndarray) -> Any:
        """`weight` is [vocabulary, hidden]."""
        logits = self.matmul(name, x, self.constant(f"{name}.weight", weight), transpose=True)
        return self.cast(f"{name}.fp32", logits, self.dtype, FLOAT32)

    def finish(self, logits: Any) -> None:
        self._builder.add_output("logits", logits)
        self._builder.add_profile(self._ranges)
