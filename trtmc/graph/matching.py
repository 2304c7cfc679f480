"""Finds a pattern's instances, however their sums and products are ordered and grouped."""

import math
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

from trtmc.errors import GraphError
from trtmc.graph.algebra import Algebra, Casts, Operands
from trtmc.graph.named_patterns import NamedPattern, named_instances
from trtmc.graph.patterns import Chain, Either, Function, Pattern, Term, Variable
from trtmc.graph.regions import region_between, replaced_layers
from trtmc.graph.view import CASTS, NetworkView
from trtmc.network_index import Node

# A tensor or a number for each variable, and the tensor that each other term matched.
_Bindings = dict[Term, Any]
_TOLERANCE = 1e-3  # a constant may have been rounded to fp16
_SIBLING_STEPS = 8  # how much deeper than the first output another may lie


@dataclass(frozen=True)
class Match:
    inputs: dict[str, Any]  # in the pattern's order
    outputs: list[Any]
    scalars: dict[str, float]
    layers: list[str]

    def __str__(self) -> str:
        scalars = "".join(f", {name} = {value}" for name, value in self.scalars.items())
        inputs = ", ".join(f"{name} = {tensor.name!r}" for name, tensor in self.inputs.items())
        return f"{', '.join(self.layers)}: {inputs}{scalars}"


class _Matcher:
    def __init__(self, view: NetworkView, casts: Casts) -> None:
        """`casts` are those between an input and its use that the instance includes."""
        self.algebra = Algebra(view)
        self.casts = casts

    def match(self, term: Term, value: Any, known: _Bindings) -> Iterator[_Bindings]:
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
        self, term: Chain | Function | Either, tensor: Any, known: _Bindings
    ) -> Iterator[_Bindings]:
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
        self, terms: Sequence[Term], values: Sequence[Any], known: _Bindings
    ) -> Iterator[_Bindings]:
        if not terms:
            yield known
            return
        for found in self.match(terms[0], values[0], known):
            yield from self._match_each(terms[1:], values[1:], found)

    def _match_any_order(
        self, terms: Sequence[tuple[Term, float]], operands: Operands, known: _Bindings
    ) -> Iterator[_Bindings]:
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
        """Each way to read the operands as some numbers and `count` tensors, the plainest first."""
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


def _cast_back(view: NetworkView, output: Any, first_input: Any) -> Any:
    """A result that is only ever cast back to the input's type ends after that cast."""
    readers = view.readers(output)
    if len(readers) == 1 and readers[0].kind in CASTS and not output.is_network_output:
        types = [view.type_of(each) for each in (first_input, readers[0].outputs[0], output)]
        wanted, after, before = (each and each.dtype for each in types)
        if wanted == after != before:
            return readers[0].outputs[0]
    return output


def _downstream(view: NetworkView, tensors: Sequence[Any], deepest: float) -> list[Any]:
    seen: set[Node] = set()
    pending = list(tensors)
    while pending:
        for node in view.readers(pending.pop()):
            if (
                node not in seen
                and len(node.outputs) == 1
                and view.depth(node.outputs[0]) <= deepest
            ):
                seen.add(node)
                pending += node.outputs
    return [n.outputs[0] for n in sorted(seen, key=lambda n: n.index) if n.kind not in CASTS]


def _with_siblings(
    matcher: _Matcher, terms: Sequence[Term], roots: list[Any], known: _Bindings
) -> Iterator[_Bindings]:
    """Outputs that share inputs with the first take distinct tensors, in the layers' order."""
    if not terms:
        yield known
        return
    view = matcher.algebra.view
    bound = (v for t, v in known.items() if isinstance(t, Variable) and t.kind != "float")
    for tensor in _downstream(view, list(bound), view.depth(roots[0]) + _SIBLING_STEPS):
        if not any(tensor is each for each in roots):
            for found in matcher.match(terms[0], tensor, known):
                yield from _with_siblings(
                    matcher, terms[1:], [*roots, tensor], found | {terms[0]: tensor}
                )


def _instances(view: NetworkView, pattern: Pattern, root: Any) -> Iterator[_Bindings]:
    """Those whose inputs have one type come first, as a kernel most likely wants that."""
    siblings = [t for t, inner in zip(pattern.outputs, pattern.inner, strict=True) if not inner][1:]
    mixed: list[_Bindings] = []
    choices: tuple[Casts, ...] = ("widening", "none")
    for casts in choices:
        matcher = _Matcher(view, casts)
        firsts = matcher.match(pattern.outputs[0], root, {})
        for found in (
            f for each in firsts for f in _with_siblings(matcher, siblings, [root], each)
        ):
            types = (
                view.type_of(found[each]) for each in pattern.variables if each.kind != "float"
            )
            if len({each.dtype for each in types if each and each.dtype.is_float}) <= 1:
                yield found
            else:
                mixed.append(found)
        if not mixed:
            return
    yield from mixed


_Found = tuple[dict[str, Any], list[Any], dict[str, float]]  # the inputs, outputs and scalars


def _read(view: NetworkView, pattern: Pattern, root: Any, found: _Bindings) -> _Found:
    inputs = {each.name: found[each] for each in pattern.variables if each.kind != "float"}
    scalars = {each.name: found[each] for each in pattern.variables if each.kind == "float"}
    first = _cast_back(view, root, next(iter(inputs.values())))
    return inputs, [first, *map(found.get, pattern.outputs[1:])], scalars


def _choices(
    view: NetworkView, pattern: Pattern | NamedPattern, taken: set[Node]
) -> Iterator[Iterable[_Found]]:
    """For each place, the ways to read it."""
    if isinstance(pattern, NamedPattern):
        yield from ([(inputs, outputs, {})] for inputs, outputs in named_instances(view, pattern))
        return
    for node in view.in_order(view.nodes):
        if node not in taken and node.kind not in CASTS and len(node.outputs) == 1:
            if not view.is_constant(root := node.outputs[0]):
                yield (_read(view, pattern, root, each) for each in _instances(view, pattern, root))


def find_matches(view: NetworkView, pattern: Pattern | NamedPattern, shared: bool) -> list[Match]:
    """In the network's order. No two replace the same layer."""
    matches = []
    taken: set[Node] = set(view.replaced)
    near_miss = ""
    for ways in _choices(view, pattern, taken):
        for inputs, outputs, scalars in ways:
            tensors = list(inputs.values())
            try:
                region = region_between(view, tensors, outputs, shared)
            except GraphError as error:
                near_miss = f": one is close, but {error}"
                continue
            own = replaced_layers(view, region, tensors, outputs)
            if taken.isdisjoint(own):
                taken.update(own)
                matches.append(Match(inputs, outputs, scalars, [each.layer.name for each in own]))
                break
    if not matches:
        raise GraphError(f"the network has no instance of the pattern {pattern.name!r}{near_miss}")
    return matches
