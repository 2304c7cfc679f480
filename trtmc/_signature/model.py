"""A parsed signature. docs/signatures.md has the notation."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from typing import Any

from trtmc._base.dtypes import DType
from trtmc._signature.expressions import Expr, Name, Operation, combine, names_in
from trtmc._signature.float_expressions import FloatExpr
from trtmc._signature.limits import LaunchLimits

MAX_RANK = 8
MAX_TENSORS = 64
MAX_LIST_LENGTH = 64
MAX_ALIGNMENT = 256  # which TensorRT gives to every tensor

REQUIRED: Any = object()
LISTS = ("ints", "floats")


@dataclass(frozen=True)
class Star:
    """Any number of dimensions. Without the star, the name stands for their product."""

    name: str

    def __str__(self) -> str:
        return f"*{self.name}"


Dims = tuple[Expr | Star, ...]


@dataclass(frozen=True)
class TensorSpec:
    name: str
    dtype: DType | str  # a string names a type variable
    dims: Dims
    optional: bool = False

    def __str__(self) -> str:
        return f"{self.dtype}[{', '.join(map(str, self.dims))}]"


@dataclass(frozen=True)
class ScalarSpec:
    name: str
    kind: str  # int, float, bool, str, ints or floats
    default: Any = REQUIRED
    optional: bool = False


@dataclass(frozen=True)
class Condition:
    left: Expr
    relation: str  # ==, <= or >=
    right: Expr
    text: str


@dataclass(frozen=True)
class TensorUse:
    """A tensor in the call, in its declared shape or in another."""

    name: str
    dims: Dims | None = None
    as_object: bool = False


@dataclass(frozen=True)
class Literal:
    value: float | bool | str | None


@dataclass(frozen=True)
class ByValue:
    """A number of a stated type, a vector or a struct, as a plain kernel's parameter."""

    type: str  # such as half, float3, struct, or a type variable
    fields: tuple["CallArgument", ...]


# A Name may be a scalar parameter; a tuple is a list of integers.
CallArgument = TensorUse | Literal | Expr | FloatExpr | Dims | ByValue


@dataclass(frozen=True)
class Signature:
    text: str
    parameters: tuple[TensorSpec | ScalarSpec, ...]
    outputs: tuple[TensorSpec, ...]  # one that is also a parameter updates it in place
    workspaces: tuple[TensorSpec, ...]
    allocates: Expr
    type_choices: tuple[tuple[str, tuple[DType, ...]], ...]
    conditions: tuple[Condition, ...]
    call: tuple[CallArgument, ...]
    without_call: str  # the text, less its call(...)
    alignments: tuple[tuple[str, int], ...] = ()  # of the tensors that need one, in bytes
    zeroed: tuple[str, ...] = ()  # the outputs and workspaces that start as zeros
    counts: tuple[tuple[str, Expr], ...] = ()  # each output that sizes others, with its bound
    lengths: tuple[tuple[str, int], ...] = ()  # the least of each list whose elements are used
    # The rest is not from the text.
    launches: tuple[LaunchLimits, ...] = ()  # from a plain kernel's library
    is_padded: bool = False  # whether counted outputs keep the size of their bounds
    shape_lists: tuple[tuple[str, int], ...] = ()  # the length of each list that is a shape tensor

    def __str__(self) -> str:
        return self.text

    @property
    def inputs(self) -> list[TensorSpec]:
        return [each for each in self.parameters if isinstance(each, TensorSpec)]

    def count_of(self, spec: TensorSpec) -> str | None:
        """Returns the output that holds the true size of a tensor's first axis, if one does."""
        return next((name for name, _ in self.counts if spec.dims[:1] == (Name(name),)), None)

    def padded(self, spec: TensorSpec) -> TensorSpec:
        """Returns a tensor as the kernel sees it, with its bound in place of any count."""
        if (count := self.count_of(spec)) is None:
            return spec
        return replace(spec, dims=(dict(self.counts)[count], *spec.dims[1:]))

    @property
    def scalars(self) -> list[ScalarSpec]:
        return [each for each in self.parameters if isinstance(each, ScalarSpec)]


def tensors_in(arguments: Iterable[CallArgument]) -> Iterator[str]:
    """Yields the names of the tensors that a call passes, also inside a struct."""
    for each in arguments:
        if isinstance(each, TensorUse):
            yield each.name
        elif isinstance(each, ByValue):
            yield from tensors_in(each.fields)


def element_name(name: str, index: int) -> str:
    return f"{name}[{index}]"


def length_name(name: str) -> str:
    return f"len({name})"


def solve(dim: Expr, size: Expr) -> Iterator[tuple[str, Expr]]:
    """Returns the name that a dimension such as `H`, `2 * H` or `H + 1` defines, with its value."""
    if isinstance(dim, Name):
        yield dim.name, size
    elif isinstance(dim, Operation) and len(list(names_in(dim))) == 1:
        inverse = {"mul": "floor_div", "add": "sub", "sub": "add"}.get(dim.op)
        if inverse and isinstance(dim.right, int):
            yield from solve(dim.left, combine(inverse, size, dim.right))
        elif inverse and isinstance(dim.left, int) and dim.op != "sub":
            yield from solve(dim.right, combine(inverse, size, dim.left))
