"""One use of a kernel, with every type known and every size an expression of its inputs' axes."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from trtmc._base.dtypes import DType
from trtmc._signature.expressions import Axis, Expr
from trtmc._signature.limits import LaunchLimits


@dataclass(frozen=True)
class TensorType:
    dtype: DType
    shape: tuple[int, ...]  # -1 where it is dynamic

    def __str__(self) -> str:
        return f"{self.dtype}[{', '.join(str(size) if size >= 0 else '?' for size in self.shape)}]"

    def admits(self, shape: Sequence[int]) -> bool:
        pairs = zip(self.shape, shape, strict=False)
        return len(shape) == len(self.shape) and all(own in (-1, size) for own, size in pairs)

    def dims(self, index: int) -> tuple[Expr, ...]:
        """Returns its sizes as expressions, when it is input `index`."""
        return tuple(
            size if size >= 0 else Axis(index, axis) for axis, size in enumerate(self.shape)
        )


@dataclass(frozen=True)
class CallTensor:
    name: str
    dtype: DType
    dims: tuple[Expr, ...]
    updates: int | None = None  # for an output: the input that it updates in place
    is_zeroed: bool = False
    count: int | None = None  # the output that holds the true size of its first axis
    at_most: Expr | None = None  # for such a count: its bound

    @property
    def type(self) -> TensorType:
        """Its type as the kernel sees it, with the bound in place of a count."""
        return TensorType(
            self.dtype, tuple(dim if isinstance(dim, int) else -1 for dim in self.dims)
        )

    @property
    def counted_type(self) -> TensorType:
        """Its type as a network sees it, where a counted axis is dynamic."""
        own = self.type
        return own if self.count is None else TensorType(own.dtype, (-1, *own.shape[1:]))


@dataclass(frozen=True)
class Check:
    """A condition on sizes. Its message is: SUBJECT is ACTUAL, but must be EXPECTED: REASON."""

    actual: Expr
    expected: Expr
    subject: str
    reason: str
    is_where: bool = False  # whether it is one of the signature's own conditions


@dataclass(frozen=True)
class TensorArgument:
    role: str  # input, output or workspace
    index: int
    dims: tuple[Expr, ...]  # as the kernel sees it
    as_object: bool = False


@dataclass(frozen=True)
class ScalarArgument:
    kind: str  # int, ints, float, floats, bool, str, none or ptr
    value: Any = None


@dataclass(frozen=True)
class TableConfig:
    name: str  # such as "tile=8 stages=2"
    variant: str  # what it adds to the function's name
    call: "Call"


@dataclass(frozen=True)
class Row:
    config: int
    ranges: tuple[tuple[int, int], ...] | None  # of the table's sizes, if it is tuned
    when: Expr = 1
    microseconds: float | None = None


@dataclass(frozen=True)
class Table:
    """The first row that fits a call's sizes gives its config."""

    sizes: tuple[tuple[str, Expr], ...]
    configs: tuple[TableConfig, ...]
    rows: tuple[Row, ...]
    is_pinned: bool = False  # whether the caller has fixed a part of the config


@dataclass(frozen=True)
class Call:
    inputs: tuple[CallTensor, ...]
    outputs: tuple[CallTensor, ...]
    workspaces: tuple[CallTensor, ...]
    arguments: tuple[TensorArgument | ScalarArgument, ...]
    checks: tuple[Check, ...] = ()
    allocates: Expr = 0
    sizes: tuple[tuple[str, Expr], ...] = ()  # of the signature's dimensions
    types: tuple[tuple[str, DType], ...] = ()  # of its type variables
    table: Table | None = None
    alignments: tuple[tuple[str, int], ...] = ()
    launches: tuple[LaunchLimits, ...] = ()  # for its types, with its scalars filled in

    @property
    def is_untuned(self) -> bool:
        """Whether it runs the default config at every size, though nobody asked for that."""
        return bool(self.table and self.table.rows[0].ranges is None and not self.table.is_pinned)

    @property
    def has_counts(self) -> bool:
        return any(each.at_most is not None for each in self.outputs)

    def tensor(self, argument: TensorArgument) -> CallTensor:
        roles = {"input": self.inputs, "output": self.outputs, "workspace": self.workspaces}
        return roles[argument.role][argument.index]
