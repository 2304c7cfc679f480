"""Finds the place that comes nearest to a formula that has no instance, and says what differs."""

import dataclasses
from collections.abc import Iterator
from typing import Any

from trtmc.graph.algebra import Algebra
from trtmc.graph.graph_view import GraphView
from trtmc.graph.operations import REDUCTIONS, UNARY
from trtmc.graph.patterns import Chain, Function, Pattern, Term, Variable, describe, size_of
from trtmc.graph.terms import Bindings, TermMatcher

_MAX_DIFFERENCES = 2
_MAX_STEPS = 100_000  # about a second; a model's layers repeat, so its first ones suffice
_SHOWN_CHARACTERS = 80
# What a difference costs, in terms of the formula that are left unmatched.
_OTHER_NUMBER, _OTHER_TENSOR, _OTHER_FUNCTION, _MISSING_OPERAND, _EXTRA_NODE = 0.5, 1.5, 1, 1, 1.25
_OF_ONE_TENSOR = UNARY | REDUCTIONS | {"softmax"}
# Keys of the bindings: the differences so far with their costs, and the node last entered.
_DIFFERENCES, _NODE = "differences", "node"


def _cost(known: Bindings) -> float:
    return sum(cost for cost, _ in known[_DIFFERENCES])


class _TolerantMatcher(TermMatcher):
    """Also yields the bindings that a few differences would give, if they cost below `limit`."""

    def __init__(self, algebra: Algebra, limit: float) -> None:
        super().__init__(algebra, "any")
        self.limit, self._steps = limit, 0

    def match(self, term: Term, value: Any, known: Bindings) -> Iterator[Bindings]:
        self._steps += 1
        if self._steps > _MAX_STEPS or _cost(known) >= self.limit:
            return
        if isinstance(term, Chain | Function) and not isinstance(value, float):
            known = {**known, _NODE: self.algebra.origin(value) or known[_NODE]}
        is_exact = False
        for found in super().match(term, value, known):
            is_exact = is_exact or _cost(found) == _cost(known)
            yield found
        if not is_exact and len(known[_DIFFERENCES]) < _MAX_DIFFERENCES:
            for found in self._with_difference(term, value, known):
                if _cost(found) < self.limit:
                    yield found

    def _with_difference(self, term: Term, value: Any, known: Bindings) -> Iterator[Bindings]:
        def noting(cost: float, text: str) -> Bindings:
            return {**known, _DIFFERENCES: (*known[_DIFFERENCES], (cost, text))}

        number = value if isinstance(value, float) else self.algebra.number(value)
        if number is not None:
            if isinstance(term, float):
                text = f"{known[_NODE].name!r} has the number {number:.6g}, where the pattern has"
                yield noting(_OTHER_NUMBER, f"{text} {describe(term)}")
        elif isinstance(term, Variable) and term in known and term.kind != "float":
            text = f"{value.name!r} is read where the pattern has {term.name} again"
            yield noting(_OTHER_TENSOR, f"{text}, which is {known[term].name!r}")
        elif isinstance(term, Variable | float):
            kind = "vector" if isinstance(term, Variable) and term.kind == "vector" else "number"
            text = f"{value.name!r} is no {kind}, as the pattern's {describe(term)} is"
            yield noting(_OTHER_TENSOR, text)
        elif isinstance(term, Chain | Function) and (node := self.algebra.origin(value)):
            name = self.algebra.view.operation(node).name
            if isinstance(term, Chain):
                for operand, shorter in _without_one_variable(term):
                    text = f"{node.name!r} is not followed by the pattern's {operand.name}"
                    yield from self.match(shorter, value, noting(_MISSING_OPERAND, text))
            elif cause := self.algebra.why_not(node, term.name):
                is_alike = len(node.inputs) == len(term.arguments) and None not in node.inputs
                if is_alike and name != "constant":
                    found = noting(_OTHER_FUNCTION, f"{node.name!r} {cause}")
                    yield from self._match_each(term.arguments, node.inputs, found)
            if name in _OF_ONE_TENSOR and len(known) > 2:
                text = f"{node.name!r} is {name}, which the pattern lacks"
                yield from self.match(term, node.inputs[0], noting(_EXTRA_NODE, text))
            wanted = describe(term)[:_SHOWN_CHARACTERS]
            yield noting(size_of(term), f"{node.name!r} is {name}, where the pattern has {wanted}")


def _without_one_variable(chain: Chain) -> Iterator[tuple[Variable, Term]]:
    """Yields a sum or product as it would be without a weight or a bias."""
    for i, (operand, _) in enumerate(chain.operands):
        if isinstance(operand, Variable) and operand.kind == "vector":
            rest = chain.operands[:i] + chain.operands[i + 1 :]
            is_plain = not chain.scalar and chain.constant == float(not chain.is_sum)
            if is_plain and len(rest) == 1 and rest[0][1] == 1:
                yield operand, rest[0][0]
            elif rest:
                yield operand, dataclasses.replace(chain, operands=rest)


def nearest_miss(view: GraphView, pattern: Pattern) -> str:
    """Returns where and how the nearest place differs, or nothing if no place is near."""
    first = pattern.outputs[0]
    matcher, nearest = _TolerantMatcher(Algebra(view), limit=size_of(first)), ""
    for node in view.in_order(view.nodes):
        if node in view.replaced or view.is_cast(node) or len(node.outputs) != 1:
            continue
        if view.is_constant(root := node.outputs[0]):
            continue
        for found in matcher.match(first, root, {_DIFFERENCES: (), _NODE: node}):
            if _cost(found) < matcher.limit:
                matcher.limit = _cost(found)
                differences = ", and ".join(text for _, text in found[_DIFFERENCES])
                others = "it is replaced in part, or the pattern's other outputs are missing"
                nearest = f"{differences or others} (it ends at {node.name!r})"
    return nearest
