"""Fits arguments to a signature: finds its dimensions and types, and refuses what does not fit."""

import contextlib
import dataclasses
import functools
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from trtmc._base.dtypes import DType, parse_dtype
from trtmc._signature.call import (
    Call,
    CallTensor,
    Check,
    ScalarArgument,
    TensorArgument,
    TensorType,
)
from trtmc._signature.expressions import Axis, Expr, Name, combine, names_in, product, substitute
from trtmc._signature.float_expressions import FloatExpr, substitute_floats
from trtmc._signature.limits import LaunchLimits
from trtmc._signature.model import (
    LISTS,
    MAX_RANK,
    REQUIRED,
    ByValue,
    CallArgument,
    Dims,
    Literal,
    ScalarSpec,
    Signature,
    Star,
    TensorSpec,
    TensorUse,
    element_name,
    length_name,
    solve,
)
from trtmc._signature.scalars import checked_scalar
from trtmc.errors import SignatureError

_KINDS = {type(None): "none", bool: "bool", int: "int", float: "float", str: "str"}


def name_arguments(
    signature: Signature, positional: Sequence[Any], keywords: Mapping[str, Any]
) -> dict[str, Any]:
    """Gives every parameter its value, as Python would. A type variable can be a keyword too."""
    names = [each.name for each in signature.parameters]
    if len(positional) > len(names):
        raise SignatureError(f"it takes {', '.join(names)}, but got {len(positional)} arguments")
    named = dict(zip(names, positional, strict=False))
    for name, value in keywords.items():
        if name in named:
            raise SignatureError(f"it got {name!r} twice")
        if name not in names and name not in dict(signature.type_choices):
            raise SignatureError(f"it has no parameter {name!r}; it takes {', '.join(names)}")
        named[name] = value
    for spec in signature.parameters:
        if spec.name not in named and getattr(spec, "default", REQUIRED) is not REQUIRED:
            named[spec.name] = spec.default  # type: ignore[union-attr]
        elif named.setdefault(spec.name, None) is None and not spec.optional:
            raise SignatureError(f"it needs {spec.name!r}")
        if isinstance(spec, ScalarSpec):
            named[spec.name] = checked_scalar(spec, named[spec.name])
    return named


class _Binder:
    def __init__(self, signature: Signature, arguments: Mapping[str, Any]) -> None:
        self.signature = signature
        self.arguments = arguments
        self.present = [each for each in signature.inputs if arguments[each.name] is not None]
        self.types: dict[str, DType] = {}
        self.sizes: dict[str, Expr] = {}
        self.stars: dict[str, tuple[Expr, ...]] = {}
        self.floats: dict[str, float] = {}
        self.sources: dict[str, str] = {}
        self.checks: list[Check] = []

    def call(self) -> Call:
        signature = self.signature
        for scalar in signature.scalars:
            if scalar.kind == "int" and self.arguments[scalar.name] is not None:
                self.sizes[scalar.name] = self.arguments[scalar.name]
                self.sources[scalar.name] = "the arguments"
            elif scalar.kind == "float" and self.arguments[scalar.name] is not None:
                self.floats[scalar.name] = self.arguments[scalar.name]
        self._bind_lists()
        scalars = set(self.sizes)
        self._bind_types()
        shapes = [self._own_dims(index, spec) for index, spec in enumerate(self.present)]
        self._bind_sizes(shapes)
        for index, spec in enumerate(self.present):
            self._check_shape(index, spec, shapes[index])
        self._check_conditions()
        inputs = [
            CallTensor(spec.name, self.arguments[spec.name].dtype, shapes[index])
            for index, spec in enumerate(self.present)
        ]
        call = Call(
            tuple(inputs),
            tuple(map(self._produced, signature.outputs)),
            tuple(map(self._produced, signature.workspaces)),
            (),
        )
        arguments = tuple(self._argument(each, call) for each in signature.call)
        allocates = self._size(signature.allocates, "what it allocates")
        return dataclasses.replace(
            call,
            arguments=arguments,
            checks=tuple(self.checks),
            allocates=allocates,
            sizes=tuple(sorted((n, s) for n, s in self.sizes.items() if n not in scalars)),
            types=tuple(sorted(self.types.items())),
            alignments=signature.alignments,
            launches=tuple(self._launches()),
        )

    def _bind_lists(self) -> None:
        lengths = dict(self.signature.shape_lists)
        for spec in (each for each in self.signature.scalars if each.kind in LISTS):
            if (values := self.arguments[spec.name]) is not None:
                lengths[spec.name] = len(values)
                elements = {element_name(spec.name, i): each for i, each in enumerate(values)}
                (self.sizes if spec.kind == "ints" else self.floats).update(elements)
        self.sizes |= {length_name(name): length for name, length in lengths.items()}
        self.sources |= dict.fromkeys(self.sizes, "the arguments")
        for name, least in self.signature.lengths:
            if lengths.get(name, least) < least:
                raise SignatureError(f"{name!r} has {lengths[name]} elements, but needs {least}")

    def _launches(self) -> Iterator[LaunchLimits]:
        def filled(size: Expr) -> Expr:
            return substitute(size, lambda leaf: self.sizes.get(leaf.name, 0))  # as the launcher

        types = {name: dtype.name for name, dtype in self.types.items()}
        for each in self.signature.launches:
            if dict(each.types).items() <= types.items():
                with contextlib.suppress(SignatureError):  # the launcher reports a bad divisor
                    yield dataclasses.replace(
                        each,
                        grid=tuple(map(filled, each.grid)),
                        block=tuple(map(filled, each.block)),
                        shared_memory=filled(each.shared_memory),
                    )

    def _title(self, spec: TensorSpec) -> str:
        return f"input {self.signature.inputs.index(spec)} {spec.name!r}"

    def _mismatch(self, spec: TensorSpec, reason: str) -> SignatureError:
        return SignatureError(f"{self._title(spec)} is {self.arguments[spec.name]}, but {reason}")

    def _bind_types(self) -> None:
        choices = dict(self.signature.type_choices)
        for variable in choices:
            if self.arguments.get(variable) is not None:
                self.types[variable] = parse_dtype(self.arguments[variable])
                self.sources[variable] = "the arguments"
        for spec in self.present:
            given = self.arguments[spec.name].dtype
            if isinstance(spec.dtype, DType):
                if given != spec.dtype:
                    raise self._mismatch(spec, f"it is declared {spec}")
            elif self.types.setdefault(spec.dtype, given) != given:
                known = f"{spec.dtype} = {self.types[spec.dtype]}"
                raise self._mismatch(spec, f"{known} from {self.sources[spec.dtype]}")
            else:
                self.sources.setdefault(spec.dtype, self._title(spec))
        for variable, allowed in choices.items():
            if self.types.setdefault(variable, allowed[0]) not in allowed:
                raise SignatureError(
                    f"{variable} = {self.types[variable]} from {self.sources[variable]}, but it "
                    f"must be {' or '.join(map(str, allowed))}"
                )

    def _own_dims(self, index: int, spec: TensorSpec) -> tuple[Expr, ...]:
        dims: tuple[Expr, ...] = self.arguments[spec.name].dims(index)
        starred = any(isinstance(dim, Star) for dim in spec.dims)
        # TensorRT gives a vector leading ones, to broadcast it. The kernel need not see them.
        while not starred and len(dims) > len(spec.dims) and dims[0] == 1:
            dims = dims[1:]
        if len(dims) < len(spec.dims) - starred or (not starred and len(dims) > len(spec.dims)):
            raise self._mismatch(spec, f"it is declared {spec}")
        return dims

    def _pairs(self, spec: TensorSpec, dims: tuple[Expr, ...]) -> list[tuple[Any, Any]]:
        """Pairs each declared dimension with its size. A star's is a tuple."""
        extra = len(dims) - len(spec.dims)
        pairs: list[tuple[Any, Any]] = []
        rest = list(dims)
        for dim in spec.dims:
            taken = [rest.pop(0) for _ in range(extra + 1 if isinstance(dim, Star) else 1)]
            pairs.append((dim, tuple(taken) if isinstance(dim, Star) else taken[0]))
        return pairs

    def _bind_sizes(self, shapes: list[tuple[Expr, ...]]) -> None:
        pairs = [
            (spec, dim, size)
            for spec, dims in zip(self.present, shapes, strict=True)
            for dim, size in self._pairs(spec, dims)
        ]
        for spec, dim, sizes in pairs:
            if isinstance(dim, Star) and dim.name not in self.stars:
                self.stars[dim.name] = sizes
                self.sizes[dim.name] = product(sizes)
                self.sources[dim.name] = self._title(spec)
        # Known sizes go first, so that outputs are as static as they can be; then plain names.
        plain = [each for each in pairs if not isinstance(each[1], Star)]
        plain.sort(key=lambda each: (not isinstance(each[2], int), not isinstance(each[1], Name)))
        for spec, dim, size in plain:
            for name, value in solve(dim, size):
                if name not in self.sizes:
                    self.sizes[name] = value
                    self.sources[name] = self._title(spec)

    def _reason(self, dim: Expr | Star, spec: TensorSpec) -> str:
        if isinstance(dim, Star):
            sizes = ", ".join(str(s) if isinstance(s, int) else "?" for s in self.stars[dim.name])
            return f"{dim} = [{sizes}] from {self.sources[dim.name]}"
        facts = [] if isinstance(dim, Name) else [f"it is declared {spec}"]
        for name in dict.fromkeys(names_in(dim)):
            value = f" = {self.sizes[name]}" if isinstance(self.sizes[name], int) else " comes"
            facts.append(f"{name}{value} from {self.sources[name]}")
        return ", and ".join(facts)

    def _check_shape(self, index: int, spec: TensorSpec, dims: tuple[Expr, ...]) -> None:
        axis = len(self.arguments[spec.name].shape) - len(dims)
        for dim, size in self._pairs(spec, dims):
            sizes = size if isinstance(dim, Star) else (size,)
            expected = self._dims((dim,), self._title(spec))
            reason = self._reason(dim, spec)
            if len(sizes) != len(expected):
                raise self._mismatch(spec, reason)
            for actual, wanted in zip(sizes, expected, strict=True):
                if isinstance(actual, int) and isinstance(wanted, int) and actual != wanted:
                    raise self._mismatch(spec, reason)
                # A static size is checked again too: the network can change before it is built.
                if wanted != Axis(index, axis):
                    subject = f"axis {axis} of {self._title(spec)}"
                    self.checks.append(Check(Axis(index, axis), wanted, subject, reason))
                axis += 1

    def _require(self, check: Check) -> None:
        if check.actual == check.expected:
            return
        if isinstance(check.actual, int) and isinstance(check.expected, int):
            raise SignatureError(
                f"{check.subject} is {check.actual}, but must be {check.expected}: {check.reason}"
            )
        self.checks.append(check)

    def _check_conditions(self) -> None:
        for condition in self.signature.conditions:
            used = {*names_in(condition.left), *names_in(condition.right)}
            if used <= set(self.sizes):  # otherwise it is about an absent input
                left, right = self._value(condition.left), self._value(condition.right)
                if condition.relation != "==":
                    right = combine("min" if condition.relation == "<=" else "max", left, right)
                reason = f"it needs {condition.text}"
                self._require(Check(left, right, str(condition.left), reason, is_where=True))

    def _known(self, table: Mapping[str, Any], name: str) -> Any:
        if name not in table:
            raise SignatureError(f"{name} comes from an argument that is None; pass that argument")
        return table[name]

    def _value(self, expr: Expr) -> Expr:
        return substitute(expr, lambda leaf: self._known(self.sizes, leaf.name))

    def _size(self, expr: Expr, what: str) -> Expr:
        value = self._value(expr)
        if isinstance(value, int) and value < 0:
            raise SignatureError(f"{expr} comes to {value} in {what}, and cannot be negative")
        return value

    def _dims(self, dims: Dims, what: str) -> tuple[Expr, ...]:
        result: list[Expr] = []
        for dim in dims:
            result += (
                self._known(self.stars, dim.name)
                if isinstance(dim, Star)
                else [self._size(dim, what)]
            )
        if len(result) > MAX_RANK:
            raise SignatureError(f"{what} would have rank {len(result)}; the limit is {MAX_RANK}")
        return tuple(result)

    def _produced(self, spec: TensorSpec) -> CallTensor:
        if spec in self.present:
            index = self.present.index(spec)
            given = self.arguments[spec.name]
            return CallTensor(spec.name, given.dtype, given.dims(index), updates=index)
        dtype = spec.dtype if isinstance(spec.dtype, DType) else self._known(self.types, spec.dtype)
        signature, what = self.signature, repr(spec.name)
        dims = self._dims(signature.padded(spec).dims, what)
        product([dtype.bits, *dims])  # refuses a size that overflows
        tensor = CallTensor(spec.name, dtype, dims, is_zeroed=spec.name in signature.zeroed)
        if (bound := dict(signature.counts).get(spec.name)) is not None:
            return dataclasses.replace(tensor, is_zeroed=True, at_most=self._size(bound, what))
        if (count := signature.count_of(spec)) is None:
            return tensor
        if signature.is_padded:
            return dataclasses.replace(tensor, is_zeroed=True)
        return dataclasses.replace(tensor, count=[y.name for y in signature.outputs].index(count))

    def _argument(self, argument: CallArgument, call: Call) -> TensorArgument | ScalarArgument:
        if isinstance(argument, TensorUse):
            return self._tensor_argument(argument, call)
        if isinstance(argument, ByValue):
            raise SignatureError(
                f"only a plain kernel takes {argument.type}(...), as it is compiled; pass host "
                "code the numbers themselves"
            )
        if isinstance(argument, Literal):
            return ScalarArgument(_KINDS[type(argument.value)], argument.value)
        if isinstance(argument, Name) and argument.name in self.arguments:
            value = self.arguments[argument.name]
            kind = next(each.kind for each in self.signature.scalars if each.name == argument.name)
            return ScalarArgument("none" if value is None else kind, value)
        if isinstance(argument, FloatExpr):
            named = functools.partial(self._known, self.floats)
            return ScalarArgument("float", substitute_floats(argument, named, self._value))
        if isinstance(argument, tuple):
            items = (
                self._known(self.stars, each.name)
                if isinstance(each, Star)
                else [self._value(each)]
                for each in argument
            )
            return ScalarArgument("ints", tuple(item for group in items for item in group))
        return ScalarArgument("int", self._value(argument))

    def _tensor_argument(self, use: TensorUse, call: Call) -> TensorArgument | ScalarArgument:
        # Outputs come first: a kernel gets the output for an input that it updates.
        roles = {"output": call.outputs, "input": call.inputs, "workspace": call.workspaces}
        for role, tensors in roles.items():
            for index, tensor in enumerate(tensors):
                if tensor.name != use.name:
                    continue
                dims = tensor.dims if tensor.updates is None else call.inputs[tensor.updates].dims
                if use.dims is not None:
                    dims = self._dims(use.dims, f"the view of {use.name!r}")
                    subject = f"the number of elements in the view of {use.name!r}"
                    self._require(
                        Check(product(dims), product(tensor.dims), subject, "it has that many")
                    )
                return TensorArgument(role, index, dims, use.as_object)
        return ScalarArgument("none")


def bind(signature: Signature, arguments: Mapping[str, Any]) -> Call:
    """Checks arguments against a signature, and returns their call.

    `arguments` are those of name_arguments, with a TensorType for each tensor.
    """
    if not any(isinstance(each, TensorType) for each in arguments.values()):
        raise SignatureError("it needs at least one input")
    return _Binder(signature, arguments).call()
