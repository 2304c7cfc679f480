"""Puts a kernel in place of attentions, in the layouts that its signature asks for.

An attention is first written anew in plain layers, from tensors in the kernel's layouts. The kernel
then replaces those like any other region, and `verify` compares it with them.
"""

import dataclasses
import functools
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from trtmc._base import dtypes
from trtmc.byok.kernel import Kernel, signature_of
from trtmc.graph.attention.adapters import Typed
from trtmc.graph.attention.finding import Attention
from trtmc.graph.attention.kernel_inputs import Inputs, KernelInputs
from trtmc.graph.attention.layer_adapters import LayerAdapters
from trtmc.graph.attention.layouts import MASK_AXES, KernelLayouts
from trtmc.graph.attention.masks import MASKED, MaskTerm
from trtmc.graph.swaps import Plan, Swap, make_swaps, plan_swap, redirect
from trtmc.graph.view import NetworkView


@dataclass(frozen=True)
class _Rewritten:
    """An attention in a kernel's layouts."""

    inputs: dict[str, Any]  # by the kernel's names
    scalars: dict[str, Any]
    result: Any  # what the kernel's output stands for
    output: Any  # the same, in the model's layout


def _sample_mask(mask_name: str, name: str, shape: tuple[int, ...], dtype: Any) -> Any:
    """Hides keys at random, but never all of a query's, which has no right result."""
    if name != mask_name:
        return None
    keep = np.random.default_rng(0).random(shape) < 0.7
    keep[..., 0] = True
    return np.where(keep, 0, -MASKED) if dtypes.parse_dtype(dtype).is_float else keep


def _reference(
    adapters: LayerAdapters, layouts: KernelLayouts, given: Inputs, scale: float, is_causal: bool
) -> Typed:
    """Returns the attention of the kernel's inputs in fp32. It reads no other tensor."""
    inputs, heads = given.by_role, given.heads

    def own(x: Typed) -> Typed:
        return adapters.typed(x.tensor, x.dtype, x.type.shape)

    def by_heads(role: str) -> Typed:
        x = adapters.cast(own(inputs[role]), dtypes.FLOAT32)
        x = adapters.from_layout(x, layouts.layouts[role], heads[role])
        return adapters.repeat_heads(x, heads["q"] // heads[role])

    q, k, v = map(by_heads, "qkv")
    scores = adapters.combine("PROD", adapters.matmul(q, k, transposes_b=True), scale)
    if "mask" in inputs:
        mask = adapters.cast(own(inputs["mask"]), dtypes.FLOAT32)
        if not inputs["mask"].dtype.is_float:
            mask = adapters.combine("PROD", adapters.combine("SUB", mask, 1), MASKED)
        axes = tuple(each.roles for each in layouts.mask_axes)
        mask = adapters.from_layout(mask, axes, heads["q"], MASK_AXES)
        scores = adapters.combine("SUM", scores, mask)
    if is_causal:
        queries, keys = (adapters.positions(scores.sizes, axis) for axis in (2, 3))
        is_later = adapters.combine("GREATER", keys, queries)
        later = adapters.select(is_later, -MASKED, 0, dtypes.FLOAT32)
        scores = adapters.combine("SUM", scores, later)
    result = adapters.matmul(adapters.softmax(scores), v, transposes_b=False)
    return adapters.to_layout(result, layouts.layouts["output"])


def _rewrite(
    view: NetworkView,
    adapters: LayerAdapters,
    adapted: KernelInputs,
    attention: Attention,
    mask: tuple[list[MaskTerm], bool],
) -> _Rewritten:
    terms, is_causal = mask
    given = adapted.of(attention, terms, is_causal)
    result = _reference(adapters, adapted.layouts, given, attention.scale, is_causal)
    result = adapters.cast(result, view.known_type(attention.output).dtype)
    # Its sizes are read anew, or the plain layers would stay for their shapes' sake.
    output = adapted.in_model_layout(attention, result.tensor, result.type)
    named = {name: x.tensor for name, x in given.by_name.items()}
    return _Rewritten(named, given.scalars, result.tensor, output.tensor)


def _plans(
    view: NetworkView, kernel: Kernel, rewritten: Sequence[_Rewritten], cast: bool
) -> list[Plan]:
    view.catch_up()
    unused = [None] * (len(signature_of(kernel).outputs) - 1)
    return [
        plan_swap(view, kernel, each.inputs, [each.result, *unused], each.scalars, cast, True)
        for each in rewritten
    ]


def replace_attentions(
    view: NetworkView,
    attentions: Sequence[Attention],
    kernel: Kernel,
    scalars: Mapping[str, Any],
    cast: bool,
) -> list[Swap]:
    """Replaces all of them. If one does not fit the kernel, the engine stays as it was."""
    view.read_types()
    log, first_added = view.swap_log, len(view.nodes)
    adapters = LayerAdapters(view)
    adapted = KernelInputs(view, adapters, kernel, scalars)
    masks = list(map(adapted.terms_for, attentions))
    try:
        rewritten = [
            _rewrite(view, adapters, adapted, *each) for each in zip(attentions, masks, strict=True)
        ]
        plans = _plans(view, kernel, rewritten, cast)
    except Exception:
        view.catch_up()
        log.add_scaffolding(range(first_added, len(view.nodes)))
        view.replaced.update(view.nodes[first_added:])
        raise
    olds = [view.operand(each.output) for each in attentions]
    swaps = make_swaps(view, plans)
    mask = adapted.layouts.specs.get("mask")
    make_input = functools.partial(_sample_mask, mask.name) if mask else None
    for i, (attention, new) in enumerate(zip(attentions, rewritten, strict=True)):
        output, at = view.current(new.output), i - len(swaps)
        redirect(view, olds[i], output, attention.nodes)
        view.replaced.update(attention.nodes)
        log.add_scaffolding(log.records[at].replaced)
        log.amend(at, replaced=[node.index for node in attention.nodes], make_input=make_input)
        names = [node.name for node in attention.nodes]
        swaps[i] = dataclasses.replace(swaps[i], replaced=names, outputs=[output])
    return swaps
