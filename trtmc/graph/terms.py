"""Matches one term of a formula, however its sums and products are ordered and grouped."""

import math
from collections.abc import Iterator, Sequence
from typing import Any

from trtmc.graph.algebra import Algebra, Casts, Operands
from trtmc.graph.patterns import Chain, Either, Function, Term, Variable

# A tensor or a number for each variable, and the tensor that each other term matched.
Bindings = dict[Any, Any]

_TOLERANCE = 1e-3  # a constant may have been rounded to fp16


class TermMatcher:
    def __init__(self, algebra: Algebra, casts: Casts) -> None:
        """Takes the casts between an input and its use that an instance may include."""
        self.algebra = algebra
        self.casts = casts

    def match(self, term: Term, value: Any, known: Bindings) -> Iterator[Bindings]:
        algebra = self.algebra
        if isinstance(term, float) or (isinstance(term, Variable) and term.kind == "float"):
            number = value if isinstance(value, float) else algebra.number(value)
            if number is None:
                return
            if isinstance(term, Variable) and known.get(term, number) == number:
                yield {**known, term: number}
            elif isinstance(term, float) and math.isclose(term, number, rel_tol=_TOLERANCE):
                yield known
        elif isinstance(value, float):
            return
        elif isinstance(term, Variable):
            tensor = algebra.source(value, self.casts, vector=term.kind == "vector")
            if known.get(term, tensor) is tensor and (
                term.kind != "vector" or algebra.is_vector(tensor)
            ):
                yield {**known, term: tensor}
        else:
            for found in self._match_operation(term, value, known):
                yield {term: algebra.source(value, self.casts), **found}

    def _match_operation(
        self, term: Chain | Function | Either, tensor: Any, known: Bindings
    ) -> Iterator[Bindings]:
        if isinstance(term, Either):
            for form in term.forms:
                yield from self.match(form, tensor, known)
        elif isinstance(term, Function):
            for values in self.algebra.arguments(tensor, term.name):
                yield from self._match_each(term.arguments, values, known)
        elif operands := self.algebra.split(tensor, 1, term.is_sum):
            steps = 2 * len(term.operands) + 2
            for numbers, rest in self._flatten(term, operands, steps, len(term.operands)):
                try:
                    powers = (math.pow(number, weight) for number, weight in numbers)
                    constant = sum(a * b for a, b in numbers) if term.is_sum else math.prod(powers)
                except (ValueError, OverflowError):
                    continue
                if numbers or not term.scalar:
                    for found in self.match(term.scalar or term.constant, float(constant), known):
                        yield from self._match_any_order(term.operands, rest, found)

    def _match_each(
        self, terms: Sequence[Term], values: Sequence[Any], known: Bindings
    ) -> Iterator[Bindings]:
        if not terms:
            yield known
            return
        for found in self.match(terms[0], values[0], known):
            yield from self._match_each(terms[1:], values[1:], found)

    def _match_any_order(
        self, terms: Sequence[tuple[Term, float]], operands: Operands, known: Bindings
    ) -> Iterator[Bindings]:
        if not terms:
            yield known
        for i, (tensor, weight) in enumerate(operands):
            if weight == terms[0][1]:
                for found in self.match(terms[0][0], tensor, known):
                    yield from self._match_any_order(
                        terms[1:], operands[:i] + operands[i + 1 :], found
                    )

    def _flatten(
        self, chain: Chain, pending: Operands, steps: int, count: int
    ) -> Iterator[tuple[Operands, Operands]]:
        """Yields each way to read the operands as numbers and `count` tensors, plainest first."""
        if not pending:
            if count == 0:
                yield [], []
            return
        (value, weight), *rest = pending
        number = value if isinstance(value, float) else self.algebra.number(value)
        if number is not None:
            for numbers, tensors in self._flatten(chain, rest, steps, count):
                yield [(number, weight), *numbers], tensors
        elif count:
            for numbers, tensors in self._flatten(chain, rest, steps, count - 1):
                yield numbers, [(value, weight), *tensors]
            if steps and (parts := self.algebra.split(value, weight, chain.is_sum)):
                yield from self._flatten(chain, parts + rest, steps - 1, count)
