"""Patterns that give a region's tensors by name, for what no formula can say."""

import ast
import re
from dataclasses import dataclass
from typing import Any

from trtmc._tensorrt.weight_inputs import weight_name
from trtmc.graph.graph_view import GraphView


@dataclass(frozen=True)
class NamedPattern:
    """A star stands for the same text in each name."""

    name: str
    inputs: tuple[tuple[str, str], ...]
    outputs: tuple[str, ...]


def is_named(text: str) -> bool:
    return bool(re.match(r"""\s*\w+\s*=\s*["']""", text))


def read_named(text: str) -> NamedPattern:
    found = re.fullmatch(r"""((?:"[^"]*"|'[^']*'|[^"'])*?)->(.*)""", text, re.DOTALL)
    if not found:
        raise ValueError("its quotes do not pair")
    call = ast.parse(f"f({found[1]}\n)", mode="eval").body
    if not isinstance(call, ast.Call):
        raise ValueError('write it like x = "*.in" -> "*.out"')
    inputs = {each.arg or "": ast.literal_eval(each.value) for each in call.keywords}
    outputs = ast.literal_eval(f"[{found[2]}\n]")
    names = [*inputs.values(), *outputs]
    if not outputs or not all(isinstance(each, str) and each.count("*") < 2 for each in names):
        raise ValueError("each tensor is a name in quotes, with at most one star")
    if "*" not in outputs[0] and any("*" in each for each in names):
        raise ValueError("its first output must have the star")
    return NamedPattern(text, tuple(inputs.items()), tuple(outputs))


def named_instances(
    view: GraphView, pattern: NamedPattern
) -> list[tuple[dict[str, Any], list[Any]]]:
    """Returns each instance's inputs and outputs. A replaced input gives way to its successor."""
    made = (tensor for node in view.in_order(view.nodes) for tensor in node.outputs)
    tensors = {weight_name(each.name): each for each in view.inputs()}
    tensors |= {each.name: each for each in (*view.inputs(), *made)}
    first = re.compile("(.*)".join(map(re.escape, pattern.outputs[0].split("*"))), re.DOTALL)
    instances = []
    for found in filter(None, map(first.fullmatch, tensors)):
        star = "".join(found.groups())
        inputs = {own: tensors.get(name.replace("*", star)) for own, name in pattern.inputs}
        outputs = [tensors.get(name.replace("*", star)) for name in pattern.outputs]
        if all(each is not None for each in (*inputs.values(), *outputs)):
            instances.append(({own: view.current(t) for own, t in inputs.items()}, outputs))
    return instances
