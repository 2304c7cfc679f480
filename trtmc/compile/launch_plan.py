"""From a signature and a launch's sizes to the plan that plugin/launcher/launch_plan.h reads.

A plain kernel's TVM-FFI function takes the default argument list. The signature's `call(...)` lists
the parameters of the `__global__` function, so the library carries the signature without it.
"""

import copy
import functools
import itertools
import math
from collections.abc import Container, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from trtmc._base.dtypes import find_dtype
from trtmc._base.log import warn
from trtmc._signature.expression_parser import ExpressionParser
from trtmc._signature.expressions import (
    Axis,
    Expr,
    Name,
    combine,
    names_in,
    product,
    substitute,
    to_json,
)
from trtmc._signature.float_expressions import FloatExpr, FloatName, float_to_json
from trtmc._signature.limits import LaunchLimits
from trtmc._signature.model import (
    LISTS,
    MAX_LIST_LENGTH,
    ByValue,
    CallArgument,
    Literal,
    Signature,
    Star,
    TensorSpec,
    TensorUse,
    element_name,
    length_name,
    solve,
)
from trtmc._signature.parser import parse_signature
from trtmc._signature.search import Config, Search, checked_search
from trtmc._signature.tokens import Token, Tokens
from trtmc.compile.options import listed
from trtmc.compile.parameters import Parameter, Record, Types
from trtmc.errors import SignatureError

Sizes = int | str | Sequence[int | str]

MAX_ARGUMENTS = 256
MAX_TYPE_COMBINATIONS = 64

_NUMBERS = {"int": "an int", "float": "a float", "bool": "a bool"}


class _SizeParser(ExpressionParser):
    def __init__(
        self, text: str, known: Mapping[str, Expr], lists: Container[str], types: Types
    ) -> None:
        super().__init__(Tokens(text))
        self._known, self._lists, self._types = known, lists, types

    def named(self, token: Token) -> Expr:
        if token.text in self._lists:
            self.tokens.expect("[")
            if (index := self.expression()) not in range(MAX_LIST_LENGTH):
                self.tokens.fail(f"an index is a whole number below {MAX_LIST_LENGTH}", token)
            self.tokens.expect("]")
            return Name(element_name(token.text, int(str(index))))
        if token.text not in self._known:
            self.tokens.fail(f"{token.text!r} is none of {', '.join(self._known)}", token)
        return self._known[token.text]

    def primary(self) -> Expr:
        if not self.tokens.accept("sizeof"):
            return super().primary()
        self.tokens.expect("(")
        token = self.tokens.name("a type")
        dtype = self._types.get(token.text) or find_dtype(token.text)
        if dtype is None or dtype.bits < 8:
            self.tokens.fail(f"{token.text!r} is no type of whole bytes", token)
        self.tokens.expect(")")
        return dtype.bits // 8

    def sizes(self) -> list[Expr]:
        sizes = [self.expression()]
        while self.tokens.accept(",") and self.tokens.peek().kind != "end":
            sizes.append(self.expression())
        if self.tokens.peek().kind != "end":
            self.tokens.expected("an operator or ','")
        return sizes


class Planner:
    """Writes the plan of one signature. Its `parameters` are those of `call`, or of its own."""

    def __init__(
        self, text: str, is_one_of_several: bool = False, call: Sequence[CallArgument] | None = None
    ) -> None:
        self.signature = signature = parse_signature(text, is_one_of_several=is_one_of_several)
        self.is_one_of_several, inputs = is_one_of_several, signature.inputs
        new = [signature.padded(each) for each in signature.outputs if each not in inputs]
        self.tensors = [*inputs, *signature.workspaces, *new]
        self._indices = {each.name: i for i, each in enumerate(self.tensors)}
        self._indices |= {s.name: len(self.tensors) + i for i, s in enumerate(signature.scalars)}
        if max(len(self._indices), len(signature.call)) > MAX_ARGUMENTS:
            raise SignatureError(f"a plain kernel has at most {MAX_ARGUMENTS} arguments")
        self._kinds = {each.name: each.kind for each in signature.scalars}
        # A signature may declare these, as for an ONNX node's attributes, if nothing uses them.
        self._ignored = {
            each.name for each in signature.scalars if each.kind == "str" or each.optional
        }
        self._elements: dict[str, Record] = {}  # of lists, in the order that they were first used
        self._sizes, self._sources = self._find_sizes()
        self.parameters = list(map(self._parameter, signature.call if call is None else call))

    def with_call(self, call: Sequence[CallArgument]) -> "Planner":
        """Returns a planner for one of the plan's launches. Both number lists' elements alike."""
        other = copy.copy(self)
        other.parameters = list(map(self._parameter, call))
        return other

    def _find_sizes(self) -> tuple[dict[str, Expr], dict[str, list[int]]]:
        """Finds each name's value, and the optional inputs that alone give it, if so."""
        scalars = (each.name for each in self.signature.scalars if each.kind == "int")
        sizes: dict[str, Expr] = {name: Axis(self._indices[name], 0) for name in scalars}
        sources: dict[str, list[int]] = {}
        for spec in sorted(self.signature.inputs, key=lambda each: each.optional):
            index = self._indices[spec.name]
            for axis, dim in enumerate(spec.dims):
                plain = Name(dim.name) if isinstance(dim, Star) else dim
                for name, value in solve(plain, Axis(index, axis)):
                    if name not in sizes:
                        sizes[name] = value
                        sources |= {name: [index]} if spec.optional else {}
                    elif name in sources:  # an absent input's sizes are 0
                        sizes[name] = combine("max", sizes[name], value)
                        sources[name].append(index)
        return sizes, sources

    def size_names(self) -> list[str]:
        """Lists the dimensions, the `int` scalars, and each `list[int]`'s used elements."""
        lists = (each for each in self.signature.lengths if self._kinds[each[0]] == "ints")
        elements = (element_name(name, i) for name, length in lists for i in range(length))
        return [name for name in (*self._sizes, *elements) if name not in self._ignored]

    def _slot(self, name: str) -> int:
        """Returns the launcher's number for a scalar, or for an element such as `voxel[0]`."""
        scalar, _, index = name.removesuffix("]").partition("[")
        if (
            scalar in self._ignored
            or scalar not in self._kinds
            or (self._kinds[scalar] in LISTS) != bool(index)
        ):
            raise SignatureError(
                f"a plain kernel is passed only numbers, and never None; leave {name!r} out of "
                "call(...), pass the elements of a list, or write host code"
            )
        if not index:
            return self._indices[scalar]
        record = {"name": name, "argument": self._indices[scalar], "index": int(index)}
        self._elements.setdefault(name, record | {"float": self._kinds[scalar] == "floats"})
        if len(self._indices) + len(self._elements) > MAX_ARGUMENTS:
            raise SignatureError(f"a plain kernel has at most {MAX_ARGUMENTS} arguments")
        return len(self._indices) + list(self._elements).index(name)

    def _size(self, leaf: Name) -> Expr:
        is_known = leaf.name in self._sizes and leaf.name not in self._ignored
        return self._sizes[leaf.name] if is_known else Axis(self._slot(leaf.name), 0)

    def expression(self, expr: Expr) -> Any:
        return to_json(substitute(expr, self._size))

    def _parameter(self, argument: CallArgument) -> Parameter:
        if isinstance(argument, TensorUse):
            index = self._indices[argument.name]
            return Parameter(
                repr(argument.name), "pointer", {"pointer": index}, self.tensors[index]
            )
        if isinstance(argument, ByValue):
            fields = tuple(map(self._parameter, argument.fields))
            name = f"{argument.type}({', '.join(each.name for each in fields)})"
            return Parameter(name, argument.type, {}, fields=fields)
        if isinstance(argument, Name) and (kind := self._kinds.get(argument.name)) == "float":
            record = {"float": float_to_json(FloatName(argument.name), self.expression, self._slot)}
            return Parameter(repr(argument.name), kind, record)
        if isinstance(argument, FloatExpr):
            record = {"float": float_to_json(argument, self.expression, self._slot)}
            return Parameter(str(argument), "float", record)
        if not isinstance(argument, Literal | tuple):
            record = {"integer": self.expression(argument)}
            if self._kinds.get(str(argument)) == "bool":
                return Parameter(repr(str(argument)), "bool", record, value=argument)
            return Parameter(str(argument), "int", record, value=argument)
        if isinstance(argument, tuple) or isinstance(argument.value, str):
            raise SignatureError("a plain kernel takes no list or string; write host code for it")
        if isinstance(value := argument.value, float):
            return Parameter(str(value), "float", {"float": value})
        if value is None:
            return Parameter("None", "null", {"integer": 0})
        return Parameter(str(value), "bool", {"integer": int(value)}, value=int(value))

    def warn_of_swapped(self, kernel: str, own_names: Sequence[str]) -> None:
        """Warns if two arguments bear the names of the kernel's parameters, in other places."""
        passed = [each.name.strip("'") for each in self.parameters]
        if len(passed) != len(own_names):
            return
        pairs = [(a.lower(), b.lower()) for a, b in zip(passed, own_names, strict=True)]
        misplaced = [pair for pair in pairs if pair[0] != pair[1]]
        arguments, parameters = ({pair[side] for pair in misplaced} for side in (0, 1))
        if len(arguments & parameters) > 1:
            warn(
                f"{kernel} takes {', '.join(own_names)}, but the signature passes "
                f"{', '.join(passed)}; if that order is wrong, give the right one in its call(...)"
            )

    def type_combinations(self) -> list[Types]:
        choices = dict(self.signature.type_choices)
        variables = list(dict.fromkeys(t.dtype for t in self.tensors if isinstance(t.dtype, str)))
        for variable in variables:
            if variable not in choices:
                raise SignatureError(
                    f"a plain kernel is compiled for each of its types; list them, like: where "
                    f"{variable} in (fp16, fp32)"
                )
        options = [list(dict.fromkeys(choices[variable])) for variable in variables]
        if math.prod(map(len, options)) > MAX_TYPE_COMBINATIONS:
            raise SignatureError(f"its types have over {MAX_TYPE_COMBINATIONS} combinations")
        return [dict(zip(variables, each, strict=True)) for each in itertools.product(*options)]

    def sizes(
        self, what: str, given: Sizes, types: Types, constants: Mapping[str, int] | None = None
    ) -> list[Expr]:
        """Parses a grid, a block, a cluster or the shared memory, in the signature's names."""
        known: dict[str, Expr] = {**(constants or {}), **{name: Name(name) for name in self._sizes}}
        lists = [name for name, kind in self._kinds.items() if kind == "ints"]
        try:
            sizes = _SizeParser(", ".join(map(str, listed(given))), known, lists, types).sizes()
        except SignatureError as error:
            raise SignatureError(f"the {what}{str(error).removeprefix('signature')}") from None
        max_count, min_size = (1, 0) if what == "shared memory" else (3, 1)
        if len(sizes) > max_count or any(
            isinstance(each, int) and each < min_size for each in sizes
        ):
            raise SignatureError(
                f"the {what} is {given!r}; give at most {max_count}, from {min_size} up"
            )
        if what == "block" and all(isinstance(each, int) for each in sizes):
            if combine("max", product(sizes), 1024) != 1024:
                raise SignatureError(f"the block is {given!r}; it has at most 1024 threads")
        return sizes

    def variant(
        self,
        types: Types,
        grid: Sequence[Expr],
        block: Sequence[Expr],
        cluster: Sequence[Expr],
        shared_memory: Expr,
    ) -> Record:
        """Returns the record of a variant, but for its `code` and its `kernel`.

        Its `limits` are for the library's manifest, and not for the launcher.
        """
        named_types = tuple((name, dtype.name) for name, dtype in types.items())
        extents = {"grid": grid, "block": block, "cluster": cluster}
        return {what: list(map(self.expression, sizes)) for what, sizes in extents.items()} | {
            "types": [str(types.get(str(each.dtype), each.dtype)) for each in self.tensors],
            "parameters": [each.record_for(types) for each in self.parameters],
            "shared_memory": self.expression(shared_memory),
            "limits": LaunchLimits("", named_types, tuple(grid), tuple(block), shared_memory),
        }

    def _check(
        self, actual: Any, expected: Expr, subject: str, reason: str, needs: list[int]
    ) -> Record:
        record = {"actual": actual, "expected": self.expression(expected)}
        return record | {"subject": subject, "reason": reason, "needs": needs}

    def _checks(self) -> list[Record]:
        checks = []
        for index, spec in enumerate(self.tensors):
            for axis, dim in enumerate(_collapsed(spec)):
                size = product(Name(d.name) if isinstance(d, Star) else d for d in dim)
                subject = f"the size {', '.join(map(str, dim))} of {spec.name!r}"
                own = to_json(Axis(index, axis))
                checks.append(self._check(own, size, subject, f"it is declared {spec}", [index]))
        for each in self.signature.conditions:
            used = [*names_in(each.left), *names_in(each.right)]
            if any(length_name(name) in used for name in self._kinds):
                continue  # the launcher checks that each element which it reads is there
            bound = {"<=": "min", ">=": "max"}.get(each.relation)
            right = combine(bound, each.left, each.right) if bound else each.right
            needs = sorted({index for name in used for index in self._sources.get(name, ())})
            reason = f"it needs {each.text}"
            checks.append(
                self._check(self.expression(each.left), right, str(each.left), reason, needs)
            )
        return [each for each in checks if each["actual"] != each["expected"]]

    def library_signature(self) -> str:
        """Returns the signature of the library's function, once its plan is written."""
        scalars = {index: name for name, index in self._indices.items()}
        elements = sorted(self._elements.values(), key=lambda each: each["index"])
        lengths = {scalars[each["argument"]]: each["index"] + 1 for each in elements}
        needs = [f"\nwhere {length_name(name)} >= {least}" for name, least in lengths.items()]
        return self.signature.without_call + "".join(needs)

    def plan(self, launches: Sequence[Sequence[Record]]) -> Record:
        """Returns the plan of a function, from each of its launches' variants."""
        alignments = dict(self.signature.alignments)
        arguments = [
            _tensor_record(each) | {"alignment": alignments.get(each.name, 1)}
            for each in self.tensors
        ]
        for scalar in self.signature.scalars:
            kind = (
                "ignored" if scalar.name in self._ignored or scalar.kind in LISTS else scalar.kind
            )
            arguments.append(
                {"name": scalar.name, "kind": kind, "declared": _NUMBERS.get(kind, "")}
            )
        plan = {"arguments": arguments, "checks": self._checks(), "launches": list(launches)}
        return plan | {"elements": list(self._elements.values())}


@functools.lru_cache(maxsize=256)
def _collapsed(spec: TensorSpec) -> list[tuple[Expr | Star, ...]]:
    """Returns a tensor's dimensions, with all from the first star to the last as one."""
    stars = [axis for axis, dim in enumerate(spec.dims) if isinstance(dim, Star)]
    groups: list[tuple[Expr | Star, ...]] = [(dim,) for dim in spec.dims]
    if stars:
        groups[stars[0] : stars[-1] + 1] = [spec.dims[stars[0] : stars[-1] + 1]]
    return groups


def _tensor_record(spec: TensorSpec) -> Record:
    groups = _collapsed(spec)
    star = next((i for i, group in enumerate(groups) if isinstance(group[0], Star)), None)
    return {
        "name": spec.name,
        "kind": "tensor",
        "declared": str(spec),
        "optional": spec.optional,
        "starred": star is not None,
        "leading": len(groups) if star is None else star,
        "trailing": 0 if star is None else len(groups) - star - 1,
    }


@dataclass(frozen=True)
class Launch:
    """A CUDA kernel's launch, as the user wrote it."""

    grid: Sizes
    block: Sizes
    cluster: Sizes | None = None
    shared_memory: int | str = 0
    dependent_launch: bool = False

    def variant(self, planner: Planner, types: Types, parts: Config) -> Record:
        known = {name: int(value) for name, value in parts.items() if isinstance(value, int)}
        return planner.variant(
            types,
            planner.sizes("grid", self.grid, types, known),
            planner.sizes("block", self.block, types, known),
            [] if self.cluster is None else planner.sizes("cluster", self.cluster, types, known),
            planner.sizes("shared memory", self.shared_memory, types, known)[0],
        ) | {"dependent_launch": bool(self.dependent_launch)}


def kernel_for(kernel: str, types: Types, parts: Config) -> str:
    """Fills in a kernel's name, so that `scale_{T}_{tile}` becomes `scale_float16_8`."""
    for name, value in (types | parts).items():
        kernel = kernel.replace(f"{{{name}}}", str(int(value) if type(value) is bool else value))
    return kernel


def variants_of(
    search: Search | None, signature: Signature
) -> tuple[Search | None, dict[str, Config]]:
    """Returns the search as a plain kernel carries it, and each function's compiled parts."""
    if search is None:
        return None, {"": {}}
    search = checked_search(search).compiled_for(signature).fitted(signature)
    return search, search.variants
