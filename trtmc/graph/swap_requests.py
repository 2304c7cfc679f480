"""Gives a kernel its arguments from each instance of a pattern."""

import dataclasses
from collections.abc import Mapping
from typing import Any

import numpy as np

from trtmc._base.log import warn
from trtmc.byok.kernel import Kernel, signature_of
from trtmc.errors import GraphError
from trtmc.graph.algebra import Algebra
from trtmc.graph.graph_view import GraphView
from trtmc.graph.matching import Match, find_matches, list_matches

_LAYER_NORM = "layer_norm"
_LAYER_NORM_WITHOUT_BIAS = """x, weight: vector, eps: float ->
    (x - mean(x)) / sqrt(mean((x - mean(x)) ** 2) + eps) * weight"""


def _with_whole_vectors(view: GraphView, match: Match, takes_bias: bool) -> Match:
    """Gives a LayerNorm a weight and a bias of full length, where it has one number or none."""
    inputs, row = dict(match.inputs), view.known_type(match.inputs["x"])
    for name in ("weight", "bias"):
        number = Algebra(view).number(inputs[name]) if name in inputs else 0
        if name == "bias" and number == 0 and not takes_bias:
            inputs.pop(name, None)
        elif number is not None and row.shape[-1] > 0:
            weight = match.inputs["weight"]
            inputs[name] = np.full(row.shape[-1], number, view.known_type(weight).dtype.numpy)
    return dataclasses.replace(match, inputs=inputs)


def _layer_norms(view: GraphView, kernel: Kernel, shared: bool) -> list[Match]:
    whole = list_matches(view, _LAYER_NORM, shared)
    taken = {name for each in whole for name in each.layers}
    others = list_matches(view, _LAYER_NORM_WITHOUT_BIAS, shared)
    matches = whole + [each for each in others if taken.isdisjoint(each.layers)]
    takes_bias = len(signature_of(kernel).inputs) > 2
    matches = matches or find_matches(view, _LAYER_NORM, shared)  # which names the nearest miss
    return [_with_whole_vectors(view, each, takes_bias) for each in matches]


def _inputs_for(kernel: Kernel, match: Match) -> Any:
    """Gives each of a match's inputs to the kernel's of its name, and the others in order."""
    names = [spec.name for spec in signature_of(kernel).inputs]
    spare = [name for name in names if name not in match.inputs]
    if len(match.inputs) > len(names):
        return list(match.inputs.values())  # which is refused, with the count
    targets = [name if name in names else spare.pop(0) for name in match.inputs]
    return dict(zip(targets, match.inputs.values(), strict=True))


def _scalar_targets(kernel: Kernel, match: Match, given: Mapping[str, Any]) -> dict[str, str]:
    """Pairs each of a match's scalars with the float of its name, or the kernel's only other."""
    floats = [spec.name for spec in signature_of(kernel).scalars if spec.kind == "float"]
    spare = [name for name in floats if name not in given and name not in match.scalars]
    targets = {}
    for name, value in match.scalars.items():
        if name not in floats and len(spare) != 1:
            raise GraphError(
                f"the pattern found {name} = {value}, but {kernel.name} has no float {name!r}; "
                "declare one, or use find and replace"
            )
        targets[name] = own = name if name in floats else spare.pop()
        if name.lower() not in own.lower():  # eps may well be epsilon
            warn(
                f"{kernel.name} has no float {name!r}, so the pattern's {name} goes to {own!r}; "
                "if that is meant, give the two one name"
            )
    return targets


def swap_requests(
    view: GraphView, pattern: str, kernel: Kernel, given: Mapping[str, Any], shared: bool
) -> list[tuple[Any, list[Any], dict[str, Any]]]:
    """Returns the kernel's inputs, outputs and scalars for each instance. There is at least one."""
    if pattern == _LAYER_NORM:
        matches = _layer_norms(view, kernel, shared)
    else:
        matches = find_matches(view, pattern, shared)
    targets = _scalar_targets(kernel, matches[0], given)
    return [
        (
            _inputs_for(kernel, match),
            match.outputs,
            {**{targets[name]: value for name, value in match.scalars.items()}, **given},
        )
        for match in matches
    ]
