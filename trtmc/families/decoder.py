"""What every decoder has: its inputs, attention over a cache of fixed capacity, and its logits."""

import functools
from dataclasses import dataclass
from typing import Any, Protocol

import numpy as np

from trtmc._base.dtypes import FLOAT32, INT32, DType, parse_dtype
from trtmc._tensorrt.engine_builder import EngineBuilder
from trtmc._tensorrt.profiles import ShapeRange
from trtmc.families.layers import Layers, Values
from trtmc.families.weights import WeightFile

_OPT_PROMPT_LENGTH = 128
_MASKED = -6e4  # a weakly typed builder may keep it in fp16


@dataclass(frozen=True)
class DecoderShape:
    """The sizes of a decoder that its inputs and its KV cache follow from.

    Attributes:
        heads: The number of query heads.
        head_size: The width of each.
        vocab_size: The number of tokens.
        max_positions: The longest sequence that the model takes.
        eos_token_ids: The tokens that end a text.
        is_half: Whether the weights are stored in 16 bits, which makes fp16 the default precision.
        kv_heads: The number of heads in the cache, if several query heads share each.
        usual_length: The default `max_sequence_length`, if that is to be less than `max_positions`.
        sliding_window: How many tokens each one sees, itself included, if not all before it.
    """

    heads: int
    head_size: int
    vocab_size: int
    max_positions: int
    eos_token_ids: list[int]
    is_half: bool
    kv_heads: int | None = None
    usual_length: int | None = None
    sliding_window: int | None = None


class Family(Protocol):
    shape: DecoderShape

    def logits(self, decoder: "Decoder") -> Any:
        """Adds the model's layers. Returns the logits of each sequence's last token, in fp32."""


def _sample_positions(
    capacity: int, is_decode: bool, name: str, shape: tuple[int, ...], dtype: Any
) -> np.ndarray | None:
    """Returns positions for trying a kernel: in a row, and for decode, well into the cache.

    A kernel that takes one for each sequence may take them as a vector.
    """
    if name != "positions":
        return None
    length = min(shape[1], capacity) if len(shape) == 2 else 1
    first = (capacity - length) * 3 // 4 if is_decode else 0
    return np.resize(first + np.arange(length), shape).astype(dtype)


class Decoder(Layers):
    """The network that a family adds its layers to: one for prefill, and one for decode.

    Activations have the shape `[tokens, width]`, with all the sequences of a batch one after
    another.

    Attributes:
        token_ids: The input tokens, of the shape `[tokens]`.
        positions: Each token's position in its sequence, of the same shape.
        capacity: The number of positions in the KV cache.
        network: TensorRT's `INetworkDefinition`, for layers that have no method here.
    """

    def __init__(
        self,
        builder: EngineBuilder,
        shape: DecoderShape,
        dtype: DType,
        capacity: int,
        batches: tuple[int, int],
        is_decode: bool,
        weights: WeightFile | None = None,
        prefill_length: int | None = None,
    ) -> None:
        super().__init__(builder.network, dtype, weights)
        self._builder, self._shape = builder, shape
        self.capacity, self.is_decode = capacity, is_decode
        self.caches: dict[str, str] = {}
        self._ranges: dict[str, ShapeRange] = {}
        self._batches, self._kv_heads = (*batches, batches[1]), shape.kv_heads or shape.heads
        self._turns: list[Any] = []
        # The mask then selects among the scores, and is not added to them.
        self._evades = (
            self._tensorrt.misbuilds_batched_attention
            and batches[1] > 1
            and self._kv_heads == shape.heads
        )
        self._tracked.notes.set_make_input(
            functools.partial(_sample_positions, capacity, is_decode)
        )
        longest = 1 if is_decode else prefill_length or capacity
        lengths = 1, min(_OPT_PROMPT_LENGTH, longest), longest
        tokens = list(zip(self._batches, lengths, strict=True))
        token_ids = self._input("token_ids", INT32, tokens)
        positions = self._input("positions", INT32, tokens)
        self.token_ids = self.reshape("token_ids.flat", token_ids, (-1,))
        self.positions = self.reshape("positions.flat", positions, (-1,))

        sizes = self.named("positions.shape", self.network.add_shape(positions))
        self._split_shapes = {}
        for heads in dict.fromkeys((shape.heads, self._kv_heads)):
            name = "heads.shape" if heads == shape.heads else "kv_heads.shape"
            own = self._fixed(f"{name}.tail", [heads, shape.head_size], parse_dtype(sizes.dtype))
            self._split_shapes[heads] = self.named(
                name, self.network.add_concatenation([sizes, own])
            )

        at = self.reshape("positions.spread", positions, (0, 0, 1, 1), after=(0, 2, 1, 3))
        zeros = self._fixed("slots.zeros", np.zeros((1, self._kv_heads, 1, shape.head_size)), INT32)
        self._slots = self.add("slots", at, zeros)
        keys = self._fixed("mask.keys", np.arange(capacity).reshape(1, 1, 1, -1), INT32)
        unseen = self.combine("mask.later", "GREATER", keys, at)
        if shape.sliding_window and shape.sliding_window < capacity:
            size = self._fixed("mask.window.size", [[[[shape.sliding_window]]]], INT32)
            before = self._fixed("mask.window.keys", [[[np.arange(capacity) - 1]]], INT32)
            ends = self.add("mask.window.ends", before, size)
            too_old = self.combine("mask.window", "GREATER", at, ends)
            unseen = self.combine("mask.unseen", "OR", unseen, too_old)
        hidden = self._fixed("mask.hidden", np.full((1, 1, 1, 1), _MASKED), FLOAT32)
        seen = self._fixed("mask.seen", np.zeros((1, 1, 1, 1)), FLOAT32)
        self._mask = self.named("mask", self.network.add_select(unseen, hidden, seen))
        self._unseen, self._hidden = unseen, hidden

    def _input(self, name: str, dtype: DType, shapes: ShapeRange) -> Any:
        self._ranges[name] = shapes
        declared = [a if a == b else -1 for a, b in zip(shapes[0], shapes[2], strict=True)]
        return self._builder.add_input(name, dtype, declared)

    def _split_heads(self, name: str, x: Any) -> Any:
        shape = self._split_shapes[x.shape[-1] // self._shape.head_size]
        return self.reshape(f"{name}.heads", x, shape, after=(0, 2, 1, 3))

    def _cached(self, name: str, new: Any) -> Any:
        source, target = f"{name}.cache", f"{name}.updated"
        sizes = self._kv_heads, self.capacity, self._shape.head_size
        cache = self._input(source, self.dtype, [(batch, *sizes) for batch in self._batches])
        update = self._split_heads(name, new)
        layer = self.network.add_scatter(cache, self._slots, update, self.trt.ScatterMode.ELEMENT)
        layer.axis = 2
        self._builder.add_output(target, self.named(target, layer))
        self.caches[source] = target
        return layer.get_output(0)

    def _add_turns(self, frequencies: np.ndarray) -> list[Any]:
        """Adds each token's cosines and signed sines, and the order that swaps a head's halves."""
        angles, size = np.arange(self.capacity)[:, None] * frequencies, self._shape.head_size
        cos, sin = (self._fixed(f"rotary.{n}", getattr(np, n)(angles)) for n in ("cos", "sin"))
        negated = self.network.add_unary(sin, self.trt.UnaryOperation.NEG)
        turns = []
        for name, halves in (
            ("cos", [cos, cos]),
            ("sin", [self.named("rotary.negated", negated), sin]),
        ):
            whole = self.network.add_concatenation(halves)
            whole.axis = 1
            table = self.named(f"rotary.{name}.whole", whole)
            rows = self.gather(f"rotary.{name}.rows", table, self.positions)
            turns.append(self.reshape(f"rotary.{name}.spread", rows, (-1, 1, size)))
        return [*turns, self._fixed("rotary.order", np.roll(np.arange(size), size // 2), INT32)]

    def rotary(self, name: str, x: Any, frequencies: np.ndarray) -> Any:
        """Applies rotary position embeddings. Value `i` of a head turns with value `i + D / 2`.

        Args:
            name: The name of the step's last layer, and of its result.
            x: Queries or keys, as `[tokens, heads * D]`.
            frequencies: An array of `D / 2` angles for each position. Every call must give the
                same.

        Returns:
            The rotated tensor.
        """
        cos, sin, order = self._turns = self._turns or self._add_turns(frequencies)
        width, size = x.shape[-1], self._shape.head_size
        x = self.reshape(f"{name}.split", x, (-1, width // size, size))
        swapped = self.gather(f"{name}.swapped", x, order, axis=2)
        parts = self.multiply(f"{name}.own", x, cos), self.multiply(f"{name}.other", swapped, sin)
        return self.reshape(name, self.add(f"{name}.sum", *parts), (-1, width))

    def _regroup(self, name: str, x: Any, heads: int, last: int) -> Any:
        """Makes query heads that share a head of the cache rows of one matmul, to spare a copy."""
        if self._kv_heads == self._shape.heads:
            return x
        return self.reshape(name, x, (0, heads, -1, last))

    def attention(self, name: str, q: Any, k: Any, v: Any) -> Any:
        """Writes keys and values to a new KV cache, and adds causal attention over that cache.

        Args:
            name: The name of the step's last layer, and of its result.
            q: The queries, scaled already, as `[tokens, heads * head_size]`.
            k: The keys, as `[tokens, kv_heads * head_size]`.
            v: The values, of the same shape.

        Returns:
            The context, of the shape of `q`. It is called `NAME.context`.
        """
        size = self._shape.head_size
        keys, values = self._cached(f"{name}.k", k), self._cached(f"{name}.v", v)
        q = self._regroup(
            f"{name}.q.grouped", self._split_heads(f"{name}.q", q), self._kv_heads, size
        )
        scores = self.matmul(f"{name}.scores", q, keys, transpose=True)
        scores = self._regroup(f"{name}.scores.heads", scores, self._shape.heads, self.capacity)
        scores = self.cast(f"{name}.scores.fp32", scores, self.dtype, FLOAT32)
        if self._evades:
            chosen = self.network.add_select(self._unseen, self._hidden, scores)
            masked = self.named(f"{name}.masked", chosen)
        else:
            masked = self.add(f"{name}.masked", scores, self._mask)
        softmax = self.network.add_softmax(masked)
        softmax.axes = 1 << 3
        weights = self.named(f"{name}.softmax", softmax)
        weights = self.cast(f"{name}.weights", weights, FLOAT32, self.dtype)
        weights = self._regroup(f"{name}.weights.grouped", weights, self._kv_heads, self.capacity)
        mixed = self.matmul(f"{name}.mixed", weights, values)
        mixed = self._regroup(f"{name}.mixed.heads", mixed, self._shape.heads, size)
        width = self._shape.heads * self._shape.head_size
        return self.reshape(f"{name}.context", mixed, (-1, width), before=(0, 2, 1, 3))

    def last_tokens(self, x: Any) -> Any:
        """Picks each sequence's last token, the only one whose logits are needed.

        Args:
            x: Activations, as `[tokens, width]`.

        Returns:
            A row for each sequence.
        """
        if self.is_decode:
            return x
        rows = self._input("last_token", INT32, [(batch,) for batch in self._batches])
        return self.gather("last_hidden", x, rows)

    def head(self, name: str, x: Any, weight: Values) -> Any:
        """Adds the language model's head.

        Args:
            name: The name of the step's last layer, and of its result.
            x: From `last_tokens`.
            weight: An array of the shape `[vocabulary, width]`.

        Returns:
            The logits, in fp32.
        """
        logits = self.matmul(name, x, self.constant(f"{name}.weight", weight), transpose=True)
        return self.cast(f"{name}.fp32", logits, self.dtype, FLOAT32)

    def finish(self, logits: Any) -> None:
        self._builder.add_output("logits", logits)
        self._builder.add_profile(self._ranges)
