"""Makes of an attention's mask terms the one mask that a kernel takes, or says why it cannot."""

import functools
import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from trtmc._base import dtypes
from trtmc._base.dtypes import DType
from trtmc.byok.kernel import Kernel, signature_of
from trtmc.errors import GraphError
from trtmc.graph.algebra import Algebra
from trtmc.graph.attention.adapters import Adapters, Size, Typed
from trtmc.graph.attention.finding import Attention
from trtmc.graph.attention.layouts import MASK_AXES, KernelLayouts
from trtmc.graph.attention.masks import MASKED, MaskFacts, MaskTerm
from trtmc.graph.graph_view import GraphView

_AXIS_NAMES = {"B": "the batch", "H": "the heads", "Q": "the queries", "K": "the keys"}


def fixed_sizes(view: GraphView, tensor: Any) -> list[int]:
    """Returns a tensor's shape, with the sizes that are the same at all probes, and else -1."""
    declared, sizes = view.known_type(tensor).shape, view.sizes(tensor)
    if sizes is None:
        return list(declared)
    return [each[0] if len(set(each)) == 1 else -1 for each in zip(*sizes, strict=True)]


class KernelMasks:
    """Serves the instances of one replacement. Those that have one mask share its layers."""

    def __init__(
        self, view: GraphView, adapters: Adapters, kernel: Kernel, layouts: KernelLayouts
    ) -> None:
        self._view, self._adapters, self._kernel, self._layouts = view, adapters, kernel, layouts
        self._facts = MaskFacts(Algebra(view), view.knows_its_range)
        self._made: dict[Any, Typed] = {}

    def dtype(self, query_type: DType) -> DType:
        own = self._layouts.specs["mask"].dtype
        if isinstance(own, DType):
            return own
        choices = dict(signature_of(self._kernel).type_choices).get(own, (query_type,))
        is_shared = own == self._layouts.specs["q"].dtype
        return query_type if is_shared or query_type in choices else choices[0]

    def terms_for(
        self, attention: Attention, may_be_causal: bool, query_type: DType
    ) -> tuple[list[MaskTerm], bool]:
        """Returns the terms that the kernel's mask must hold, and whether it is causal too."""
        terms, is_causal = [], False
        for term in attention.mask:
            biases = self._facts.fixed_bias(term)
            if biases and may_be_causal and all(map(_is_causal, biases, attention.shapes)):
                is_causal = is_causal or any(each.any() for each in biases)
            elif biases is None or any(each.any() for each in biases):
                terms.append(term)
                self._check(attention, term, query_type)
        return terms, is_causal

    def _check(self, attention: Attention, term: MaskTerm, query_type: DType) -> None:
        name, spec = self._kernel.name, self._layouts.specs.get("mask")
        what = f"{term.tensor.name!r}, the mask of the attention at {attention.nodes[-1].name!r}"
        hint = "" if self._view.knows_its_range else ", or give the inputs' ranges first"
        if spec is None:
            raise GraphError(f"{name} takes no mask, and so would drop {what}; give it one{hint}")
        if not self.dtype(query_type).is_float and not self._facts.only_hides(term):
            raise GraphError(
                f"{name} takes a mask of {self.dtype(query_type)}, but {what}, may add other "
                f"numbers than those that hide a key; give it a mask of floats{hint}"
            )
        taken = "".join(axis.roles for axis in self._layouts.mask_axes if axis.size != "one")
        for role in self._varying_roles(attention, term):
            if role not in taken:
                raise GraphError(
                    f"{name} takes the mask {spec}, but {what}, may vary along "
                    f"{_AXIS_NAMES[role]}; give it that axis{hint}"
                )

    def _has_own_axes(self, attention: Attention, term: MaskTerm) -> bool:
        """Whether a term is applied to scores of the shape [batch, heads, queries, keys]."""
        return self._view.sizes(term.scores) == attention.shapes

    def _varying_roles(self, attention: Attention, term: MaskTerm) -> list[str]:
        axes = self._facts.varying_axes(term.tensor)
        if not self._has_own_axes(attention, term) and min(axes, default=0) < -2:
            axes = axes | {-4, -3}
        long = [a for a in range(-4, 0) if any(shape[a] > 1 for shape in attention.shapes)]
        return [MASK_AXES[axis] for axis in long if axis in axes]

    def _bias(
        self, attention: Attention, term: MaskTerm, full: Sequence[Size], dtype: DType
    ) -> Typed:
        """Returns what a term adds, with four axes, of size 1 where it does not vary."""
        view, adapters = self._view, self._adapters
        shape, varying = fixed_sizes(view, term.tensor), self._facts.varying_axes(term.tensor)
        x = adapters.typed(term.tensor, view.known_type(term.tensor).dtype, shape)
        if term.kind == "add":
            x = x if term.factor == 1 else adapters.combine("PROD", x, term.factor)
            x = adapters.cast(adapters.combine("MAX", x, -MASKED), dtype)
        else:
            if_true, if_false = (0, -MASKED) if term.kind == "keep" else (-MASKED, 0)
            x = adapters.select(x, if_true, if_false, dtype)
        x = adapters.resize(
            x, [s if a - len(shape) in varying else 1 for a, s in enumerate(x.sizes)]
        )
        rows = (1, 1, *x.sizes)[-2:]
        if self._has_own_axes(attention, term):
            return adapters.reshape(x, (1, 1, 1, 1, *x.sizes)[-4:])
        if min(varying, default=0) >= -2:
            return adapters.reshape(x, (1, 1, *rows))
        # The scores have other leading axes there, of which only the first can be dynamic.
        inner = fixed_sizes(view, term.scores)[1:-2]
        if -1 in inner:
            raise GraphError(f"{term.scores.name!r} splits the batch and heads by a dynamic size")
        outer = adapters.quotient(adapters.product(full[:2]), math.prod(inner))
        x = adapters.reshape(x, ((1,) * (len(inner) + 3) + x.sizes)[-len(inner) - 3 :])
        return adapters.reshape(adapters.resize(x, (outer, *inner, *rows)), (*full[:2], *rows))

    def make(
        self, attention: Attention, terms: Sequence[MaskTerm], full: Sequence[Size], dtype: DType
    ) -> Typed:
        """Returns the kernel's mask. `full` is the shape of the scores."""
        key = repr(([(t.kind, id(t.tensor), t.factor) for t in terms], attention.shapes, dtype))
        if key in self._made and terms:
            return self._made[key]
        adapters, axes = self._adapters, self._layouts.mask_axes
        floats = dtype if dtype.is_float else dtypes.FLOAT32
        biases = [self._bias(attention, term, full, floats) for term in terms]
        x = functools.reduce(
            lambda a, b: adapters.combine("MAX", adapters.combine("SUM", a, b), -MASKED),
            biases or [adapters.number(0, floats, 4)],
        )
        whole = "".join(axis.roles for axis in axes if axis.size == "full")
        sizes = [full[i] if role in whole else x.sizes[i] for i, role in enumerate(MASK_AXES)]
        x = adapters.to_layout(adapters.resize(x, sizes), tuple(a.roles for a in axes), MASK_AXES)
        if not dtype.is_float:
            x = adapters.combine("GREATER", x, -1)
        self._made[key] = x
        return x


def _is_causal(bias: np.ndarray, shape: Sequence[int]) -> bool:
    """Whether a mask is causal.

    Only with as many queries as keys do all kernels mean the same by `causal`.
    """
    queries, keys = shape[-2:]
    later = np.triu(np.full((queries, keys), -np.inf), 1) if queries == keys else None
    return later is not None and bool((bias == later).all())
