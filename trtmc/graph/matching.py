"""Finds a pattern's instances in a graph."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any

from trtmc._tensorrt.network_index import Node
from trtmc.errors import GraphError
from trtmc.graph.algebra import Algebra, Casts
from trtmc.graph.attention.finding import Attention, find_attentions
from trtmc.graph.graph_view import GraphView
from trtmc.graph.named_patterns import NamedPattern, named_instances
from trtmc.graph.near_misses import nearest_miss
from trtmc.graph.patterns import ATTENTION, Pattern, Term, Variable, parse_pattern
from trtmc.graph.regions import region_between, replaced_layers
from trtmc.graph.terms import Bindings, TermMatcher

_SIBLING_STEPS = 8  # how much deeper than the first output another may lie


@dataclass(frozen=True)
class Match:
    """An instance of a pattern.

    Attributes:
        inputs: Its tensors, by the pattern's names and in its order.
        outputs: The tensors that it makes.
        scalars: The numbers that were found for the pattern's floats.
        layers: The names of the layers that a kernel would replace.
        layouts: For an attention, the order of the axes of q, k and v, such as `"B S H D"`.
    """

    inputs: dict[str, Any]
    outputs: list[Any]
    scalars: dict[str, float]
    layers: list[str]
    layouts: dict[str, str] = field(default_factory=dict)

    def __str__(self) -> str:
        scalars = "".join(f", {name} = {value}" for name, value in self.scalars.items())
        inputs = ", ".join(f"{name} = {tensor.name!r}" for name, tensor in self.inputs.items())
        return f"{', '.join(self.layers)}: {inputs}{scalars}"


def _cast_back(view: GraphView, output: Any, first_input: Any) -> Any:
    """Extends a result over its cast, if it is only ever cast back to the input's type."""
    readers = view.readers(output)
    if len(readers) == 1 and view.is_cast(readers[0]) and not output.is_network_output:
        types = [view.type_of(each) for each in (first_input, readers[0].outputs[0], output)]
        wanted, after, before = (each and each.dtype for each in types)
        if wanted == after != before:
            return readers[0].outputs[0]
    return output


def _downstream(view: GraphView, tensors: Sequence[Any], deepest: float) -> list[Any]:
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
    return [n.outputs[0] for n in sorted(seen, key=lambda n: n.index) if not view.is_cast(n)]


def _with_siblings(
    matcher: TermMatcher, terms: Sequence[Term], roots: list[Any], known: Bindings
) -> Iterator[Bindings]:
    """Matches a pattern's further outputs.

    Outputs that share inputs with the first take distinct tensors, in the layers' order.
    """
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


def _instances(algebra: Algebra, pattern: Pattern, root: Any) -> Iterator[Bindings]:
    """Yields the instances at a root, first those whose inputs have one type, as kernels want."""
    siblings = [t for t, inner in zip(pattern.outputs, pattern.inner, strict=True) if not inner][1:]
    view = algebra.view
    mixed: list[Bindings] = []
    choices: tuple[Casts, ...] = ("widening", "none")
    for casts in choices:
        matcher = TermMatcher(algebra, casts)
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


def _read(view: GraphView, pattern: Pattern, root: Any, found: Bindings) -> _Found:
    inputs = {each.name: found[each] for each in pattern.variables if each.kind != "float"}
    scalars = {each.name: found[each] for each in pattern.variables if each.kind == "float"}
    first = _cast_back(view, root, next(iter(inputs.values())))
    return inputs, [first, *map(found.get, pattern.outputs[1:])], scalars


def _choices(
    view: GraphView, pattern: Pattern | NamedPattern, taken: set[Node]
) -> Iterator[Iterable[_Found]]:
    """Yields, for each place where a pattern may be, the ways to read it."""
    if isinstance(pattern, NamedPattern):
        yield from ([(inputs, outputs, {})] for inputs, outputs in named_instances(view, pattern))
        return
    algebra = Algebra(view)
    for node in view.in_order(view.nodes):
        if node not in taken and not view.is_cast(node) and len(node.outputs) == 1:
            if not view.is_constant(root := node.outputs[0]):
                found = _instances(algebra, pattern, root)
                yield (_read(view, pattern, root, each) for each in found)


def _formula_matches(
    view: GraphView, pattern: Pattern | NamedPattern, shared: bool
) -> tuple[list[Match], str]:
    """Returns the instances, and why the last whole one that was left out is none."""
    matches, cause = [], ""
    taken: set[Node] = set(view.replaced)
    for ways in _choices(view, pattern, taken):
        for inputs, outputs, scalars in ways:
            tensors = list(inputs.values())
            try:
                region = region_between(view, tensors, outputs, shared)
            except GraphError as error:
                cause = str(error)
                continue
            own = replaced_layers(view, region, tensors, outputs)
            if taken.isdisjoint(own):
                taken.update(own)
                matches.append(Match(inputs, outputs, scalars, [each.name for each in own]))
                break
    return matches, cause


def _attention_match(found: Attention) -> Match:
    inputs = {name: each.tensor for name, each in found.operands.items()}
    for i, term in enumerate(found.mask):
        inputs[f"mask_{i + 1}" if i else "mask"] = term.tensor
    layouts = {name: each.layout for name, each in found.operands.items()}
    layers = [node.name for node in found.nodes]
    return Match(inputs, [found.output], {"scale": found.scale}, layers, layouts)


def _matches(view: GraphView, text: str, shared: bool) -> tuple[list[Match], str]:
    if (pattern := parse_pattern(text)) is not None:
        return _formula_matches(view, pattern, shared)
    found, cause = find_attentions(view, shared)
    return list(map(_attention_match, found)), cause


def _no_instance(name: str, cause: str) -> GraphError:
    near = f": one is close, but {cause}" if cause else ""
    return GraphError(f"the network has no instance of the pattern {name!r}{near}")


def list_matches(view: GraphView, pattern: str, shared: bool = False) -> list[Match]:
    """Returns the instances, of which there may be none."""
    return _matches(view, pattern, shared)[0]


def find_matches(view: GraphView, text: str, shared: bool) -> list[Match]:
    """Returns at least one, in the graph's order. No two replace the same layer."""
    matches, cause = _matches(view, text, shared)
    if matches:
        return matches
    pattern = parse_pattern(text)
    if isinstance(pattern, NamedPattern) and not named_instances(view, pattern):
        raise GraphError(f"the network has no tensors with the names of {pattern.name!r}")
    if isinstance(pattern, Pattern) and not cause:
        cause = nearest_miss(view, pattern)
    raise _no_instance(text, cause)


def require_attentions(view: GraphView, shared: bool) -> list[Attention]:
    """Returns at least one, with all that replacing it needs."""
    found, cause = find_attentions(view, shared)
    if not found:
        raise _no_instance(ATTENTION, cause)
    return found
