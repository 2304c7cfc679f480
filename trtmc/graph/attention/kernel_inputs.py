"""Brings an attention's tensors to the layouts that a kernel's signature asks for, and back."""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from trtmc._signature.call import TensorType
from trtmc.byok.kernel import Kernel, signature_of
from trtmc.errors import GraphError
from trtmc.graph.attention.adapters import Adapters, Typed
from trtmc.graph.attention.finding import Attention
from trtmc.graph.attention.kernel_masks import KernelMasks, fixed_sizes
from trtmc.graph.attention.layouts import read_layouts
from trtmc.graph.attention.masks import MaskTerm
from trtmc.graph.attention.operands import HeadOperand
from trtmc.graph.graph_view import GraphView

_CAUSAL_NAMES = ("causal", "is_causal")


@dataclass(frozen=True)
class Inputs:
    """What a kernel gets for one attention.

    Attributes:
        by_role: Its tensors, as q, k, v and mask.
        by_name: The same, by the kernel's names.
        heads: How many each of the first three has.
        result_sizes: Those of the result's B, H, S and D, with -1 for a dynamic one.
    """

    by_role: dict[str, Typed]
    by_name: dict[str, Typed]
    heads: dict[str, int]
    scalars: dict[str, Any]
    result_sizes: dict[str, int]


class KernelInputs:
    """Serves the instances of one replacement."""

    def __init__(
        self, view: GraphView, adapters: Adapters, kernel: Kernel, given: Mapping[str, Any]
    ) -> None:
        self._view, self._kernel, self._given = view, kernel, given
        self._adapters, self.layouts = adapters, read_layouts(kernel)
        self._masks = KernelMasks(view, self._adapters, kernel, self.layouts)
        scalars = signature_of(kernel).scalars
        self._causal = next((s.name for s in scalars if s.name.lower() in _CAUSAL_NAMES), None)
        floats = [each.name for each in scalars if each.kind == "float"]
        scales = [name for name in floats if "scale" in name.lower()]
        others = [name for name in floats if name not in given]
        self._scale = next((each[0] for each in (scales, others) if len(each) == 1), None)

    def terms_for(self, attention: Attention) -> tuple[list[MaskTerm], bool]:
        """Raises GraphError if the kernel cannot honour the attention's scale or its mask."""
        if self._scale is None and attention.scale != 1:
            raise GraphError(
                f"the pattern found scale = {attention.scale}, but {self._kernel.name} has no "
                "float 'scale'; declare one"
            )
        if len({shape[1] for shape in attention.shapes}) > 1:
            raise GraphError(f"the number of heads at {attention.nodes[-1].name!r} is dynamic")
        query_type = self._view.known_type(attention.operands["q"].tensor).dtype
        may_be_causal = self._causal is not None and self._given.get(self._causal, True)
        return self._masks.terms_for(attention, may_be_causal, query_type)

    def _by_heads(self, operand: HeadOperand, heads: int) -> Typed:
        """Returns an operand as [batch, its own heads, sequence, features]."""
        view, adapters, own_heads = self._view, self._adapters, heads // operand.repeats
        shape = fixed_sizes(view, operand.tensor)
        x = adapters.typed(operand.tensor, view.known_type(operand.tensor).dtype, shape)
        x = adapters.transpose(x, operand.order)
        if len(shape) == 4:
            return x
        batch = adapters.quotient(adapters.product(x.sizes[:-2]), own_heads)
        return adapters.reshape(x, (batch, own_heads, *x.sizes[-2:]))

    def of(self, attention: Attention, terms: list[MaskTerm], is_causal: bool) -> Inputs:
        adapters, layouts, all_heads = self._adapters, self.layouts, attention.shapes[0][1]
        operands = {r: self._by_heads(each, all_heads) for r, each in attention.operands.items()}
        heads, inputs = {}, {}
        for role, x in operands.items():
            repeats = attention.operands[role].repeats
            heads[role] = all_heads // repeats if layouts.takes_groups else all_heads
            x = adapters.repeat_heads(x, 1 if layouts.takes_groups else repeats)
            inputs[role] = adapters.to_layout(x, layouts.layouts[role])
        if terms or ("mask" in layouts.specs and not layouts.specs["mask"].optional):
            full = (*operands["q"].sizes[:3], operands["k"].sizes[2])
            dtype = self._masks.dtype(operands["q"].dtype)
            mask = self._masks.make(attention, terms, full, dtype)
            inputs["mask"] = adapters.cast(mask, dtype)
        scalars: dict[str, Any] = {n: heads[role] for n, role in layouts.head_scalars.items()}
        if self._scale:
            scalars[self._scale] = attention.scale
        if self._causal:
            scalars[self._causal] = is_causal
        by_name = {layouts.specs[role].name: x for role, x in inputs.items()}
        sizes = (*operands["q"].type.shape[:3], operands["v"].type.shape[3])
        result_sizes = dict(zip("BHSD", sizes, strict=True))
        return Inputs(inputs, by_name, heads, scalars | dict(self._given), result_sizes)

    def result_type(self, attention: Attention, given: Inputs) -> TensorType:
        """Returns the attention's result in the kernel's layout, and in the model's type."""
        axes = (
            [given.result_sizes[role] for role in axis] for axis in self.layouts.layouts["output"]
        )
        shape = tuple(-1 if -1 in sizes else math.prod(sizes) for sizes in axes)
        return TensorType(self._view.known_type(attention.output).dtype, shape)

    def in_model_layout(self, attention: Attention, tensor: Any, given: TensorType) -> Typed:
        """Brings the kernel's result to the layout of the attention's own."""
        adapters, order = self._adapters, attention.output_order
        result = adapters.typed(tensor, given.dtype, given.shape)
        x = adapters.from_layout(result, self.layouts.layouts["output"], attention.shapes[0][1])
        shape = fixed_sizes(self._view, attention.output)
        inner = [shape[axis] for axis in order[1:-2]]
        if len(order) != 4 or inner != [x.sizes[1]]:
            outer = adapters.quotient(adapters.product(x.sizes[:2]), int(np.prod(inner)))
            x = adapters.reshape(x, (outer, *inner, *x.sizes[2:])[-len(order) :])
        return adapters.transpose(x, list(np.argsort(order)))
