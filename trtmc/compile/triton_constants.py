"""Finds a Triton kernel's constants, some of which follow from sizes. It runs in the worker."""

import ast
import contextlib
import functools
import math
import re
import sys
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any

import triton

from trtmc._base.dtypes import DType
from trtmc._signature.dispatch_table import truth_of
from trtmc._signature.expressions import Expr, Name, names_in
from trtmc._signature.model import Star, TensorSpec
from trtmc.compile.launch_plan import Planner
from trtmc.compile.parameters import Parameter, Types
from trtmc.compile.symbolic_sizes import Explorer, Size, ceil_div, needs_range, next_power_of_2
from trtmc.compile.triton_decorators import OPTIONS, Decorated
from trtmc.errors import CompileError

_MAX_SIZE = 2**31 - 1
_MAX_BLOCK = 1 << 20  # Triton's limit for the elements of a tensor
_FUNCTIONS: dict[str, Any] = {"next_power_of_2": next_power_of_2, "cdiv": ceil_div}
_FUNCTIONS |= {"ceil_div": ceil_div, "min": min, "max": max, "abs": abs, "int": int, "bool": bool}


class _Float:
    """A float that is known only at run time, so that all one can ask is whether it is None."""

    def __init__(self, name: str) -> None:
        self._name = name

    def _refuse(self, *_: Any) -> Any:
        raise TypeError(f"the value of {self._name} is known only at run time")

    __bool__ = __float__ = __eq__ = __ne__ = __lt__ = __le__ = __gt__ = __ge__ = _refuse
    __hash__ = _refuse


class _Tensor:
    """What a heuristic can ask of a torch tensor. A star is one axis."""

    def __init__(self, shape: Sequence[Any], dtype: DType) -> None:
        self.shape, self.ndim, self._bits = tuple(shape), len(shape), dtype.bits
        self.dtype = getattr(sys.modules.get("torch"), dtype.name, dtype.name)

    def size(self, axis: int | None = None) -> Any:
        return self.shape if axis is None else self.shape[axis]

    def stride(self, axis: int | None = None) -> Any:
        strides = tuple(math.prod(self.shape[i + 1 :]) for i in range(self.ndim))
        return strides if axis is None else strides[axis]

    def dim(self) -> int:
        return self.ndim

    def numel(self) -> Any:
        return math.prod(self.shape)

    def element_size(self) -> int:
        return self._bits // 8

    def is_contiguous(self) -> bool:
        return True


def _type_if_named(value: Any) -> Any:
    named = isinstance(value, str) and re.fullmatch(r"(?:tl|triton\.language)\.(\w+)", value)
    found = getattr(triton.language, named[1], None) if named else None
    return found if isinstance(found, triton.language.dtype) else value


def _formula(value: Any, known: set[str]) -> ast.Expression | None:
    """Parses a constant such as `next_power_of_2(N)`. Other text, a bare name too, is a string."""
    try:
        tree = ast.parse(re.sub(r"\btriton\.(?=\w+\()", "", value.strip()), mode="eval")
    except (AttributeError, SyntaxError, ValueError, RecursionError):
        return None
    nodes = list(ast.walk(tree))
    names = {each.id for each in nodes if isinstance(each, ast.Name)}
    called = {getattr(each.func, "id", "") for each in nodes if isinstance(each, ast.Call)}
    if isinstance(tree.body, ast.Name) or not (
        called & _FUNCTIONS.keys() or (names and names <= known)
    ):
        return None
    if any(isinstance(each, ast.Attribute) and each.attr.startswith("_") for each in nodes):
        raise CompileError(f"the formula {value!r} cannot use a private attribute")
    return tree


@contextlib.contextmanager
def _on_symbols(function: Callable[..., Any]) -> Iterator[None]:
    """Gives a heuristic our versions of Triton's helpers, whose own need a value's bits."""
    ours = {id(triton.next_power_of_2): next_power_of_2, id(triton.cdiv): ceil_div}
    spaces = vars(triton), getattr(function, "__globals__", {})
    replaced = [(own, n, value) for own in spaces for n, value in own.items() if id(value) in ours]
    for space, name, value in replaced:
        space[name] = ours[id(value)]
    try:
        yield
    finally:
        for space, name, value in replaced:
            space[name] = value


class Constants:
    """A kernel's constants and options, but for those of a config.

    Attributes:
        fixed: Those that have one value.
        free: The kernel's other parameters, which the signature passes.
    """

    def __init__(
        self, kernel: Decorated, planner: Planner, given: Mapping[str, Any], parts: Sequence[str]
    ) -> None:
        self._planner, function = planner, kernel.function
        if unknown := set(given) - {*function.arg_names, *OPTIONS}:
            raise CompileError(f"{function.__name__} has no parameter {min(unknown)!r}")
        self._flags = [each.name for each in planner.signature.scalars if each.kind == "bool"]
        self._sizes = [*planner.size_names(), *self._flags]
        known = {*self._sizes, *(each.name for each in planner.tensors), *parts, *given}
        trees = {name: _formula(value, known) for name, value in given.items() if name not in parts}
        self._formulas = {name: tree for name, tree in trees.items() if tree}
        self._heuristics = {n: f for n, f in kernel.heuristics.items() if n not in (*given, *parts)}
        self.fixed = {name: _type_if_named(given[name]) for name in trees if not trees[name]}
        named = {*given, *parts, *self._heuristics}
        for each in (p for p in function.params if p.is_constexpr and p.name not in named):
            if each.has_default:
                self.fixed[each.name] = each.default
            elif each.name in self._sizes:
                self._formulas[each.name] = ast.parse(each.name, mode="eval")
            else:
                raise CompileError(
                    f"give the constant {each.name}, with --define {each.name}=VALUE"
                )
        self.free = [p for p in function.params if not p.is_constexpr and p.name not in named]
        if len(self.free) != len(planner.parameters):
            raise CompileError(
                f"{function.__name__} takes {', '.join(each.name for each in self.free)}, but the "
                f"signature passes {len(planner.parameters)} arguments; list them in its call(...)"
            )

    def fixed_sizes(self) -> dict[str, int]:
        """Returns the dimensions and `int` scalars that a constant of their name fixes."""
        names = self._planner.size_names()
        return {n: value for n, value in self.fixed.items() if n in names and type(value) is int}

    def dimensions_behind(self, name: str) -> set[str]:
        """Returns the signature's names that a parameter of the kernel follows from."""
        for own, parameter in zip(self.free, self._planner.parameters, strict=True):
            if own.name == name:
                return set() if parameter.value is None else set(names_in(parameter.value))
        if name in self._formulas:
            names = {n.id for n in ast.walk(self._formulas[name]) if isinstance(n, ast.Name)}
            return names.intersection(self._sizes)
        return set()

    @functools.cached_property
    def _explorer(self) -> Explorer:
        signature, fixed = self._planner.signature, self.fixed_sizes()
        scalars = tuple(each.name for each in signature.scalars)
        box = {n: (-_MAX_SIZE * (n.partition("[")[0] in scalars), _MAX_SIZE) for n in self._sizes}
        box |= dict.fromkeys(self._flags, (0, 1)) | {n: (size, size) for n, size in fixed.items()}
        symbols = {name: Name(name) for name in box}
        return Explorer(box, [truth_of([each], symbols) for each in signature.conditions])

    def _tensor(self, spec: TensorSpec, types: Types, absent: Sequence[int]) -> _Tensor | None:
        if self._planner.tensors.index(spec) in absent:
            return None
        dims = (Name(dim.name) if isinstance(dim, Star) else dim for dim in spec.dims)
        dtype = spec.dtype if isinstance(spec.dtype, DType) else types[spec.dtype]
        return _Tensor(list(map(self._explorer.size, dims)), dtype)

    def _argument(self, parameter: Parameter, types: Types, absent: Sequence[int]) -> Any:
        if parameter.tensor:
            return self._tensor(parameter.tensor, types, absent)
        if parameter.kind == "float":
            value = parameter.record["float"]
            return value if isinstance(value, float) else _Float(parameter.name)
        return None if parameter.value is None else self._explorer.size(parameter.value)

    def _computed(self, name: str, compute: Callable[[], Any]) -> Any:
        self._explorer.what = name
        try:
            value = compute()
            if isinstance(value, _Float | _Tensor):
                raise TypeError("its value is known only at run time")
        except CompileError:
            raise
        except Exception as error:  # the user's code can raise anything
            raise CompileError(
                f"{name} cannot be computed ahead of time: {error!r}; give it with --define"
            ) from None
        if isinstance(value, Size):
            return bool(value) if str(value.expr) in self._flags else int(value)
        return value

    def _evaluate(self, config: Mapping[str, Any], types: Types, absent: Sequence[int]) -> Any:
        values = self.fixed | {name: _type_if_named(each) for name, each in config.items()}
        own = {name: self._explorer.size(Name(name)) for name in self._sizes}
        tensors = {each.name: self._tensor(each, types, absent) for each in self._planner.tensors}
        for name, tree in self._formulas.items():
            scope = {"__builtins__": _FUNCTIONS} | values | tensors | own
            code = compile(tree, name, "eval")
            values[name] = self._computed(name, functools.partial(eval, code, scope))
        pairs = zip(self.free, self._planner.parameters, strict=True)
        arguments = {each.name: self._argument(given, types, absent) for each, given in pairs}
        for name, heuristic in self._heuristics.items():
            with _on_symbols(heuristic):
                values[name] = self._computed(
                    name, functools.partial(heuristic, arguments | values)
                )
        return values

    def outcomes(
        self, config: Mapping[str, Any], types: Types, absent: Sequence[int]
    ) -> list[tuple[dict[str, Any], Expr]]:
        """Returns each set of constants that some sizes need, with what is 1 at those sizes."""
        found = self._explorer.outcomes(lambda: self._evaluate(config, types, absent))
        for name in (*self._formulas, *self._heuristics):
            sizes = {own[name]: truth for own, truth in found if type(own[name]) is int}
            if len(sizes) > 1 and max(sizes) > _MAX_BLOCK:
                raise needs_range(names_in(sizes[max(sizes)]), name)
        return found
