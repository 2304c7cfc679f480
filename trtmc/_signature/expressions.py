"""Integer expressions of dimensions. plugin/core/shape_expr.cc computes them at enqueue."""

import operator
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from typing import Any

from trtmc.errors import SignatureError

INT64 = range(-(2**63), 2**63)


@dataclass(frozen=True)
class Name:
    name: str

    def __str__(self) -> str:
        return self.name


@dataclass(frozen=True)
class Axis:
    """A dimension that is known only when the engine runs."""

    input: int
    axis: int

    def __str__(self) -> str:
        return f"input_{self.input}[{self.axis}]"


@dataclass(frozen=True)
class Operation:
    op: str
    left: "Expr"
    right: "Expr"

    def __str__(self) -> str:
        if self.op not in SYMBOLS:
            return f"{self.op}({self.left}, {self.right})"
        left, right = (
            f"({each})" if isinstance(each, Operation) and each.op in SYMBOLS else str(each)
            for each in (self.left, self.right)
        )
        return f"{left} {SYMBOLS[self.op]} {right}"


Expr = int | Name | Axis | Operation

SYMBOLS = {"add": "+", "sub": "-", "mul": "*", "floor_div": "//", "mod": "%"}
OPERATIONS: dict[str, Callable[[int, int], int]] = {
    "add": operator.add,
    "sub": operator.sub,
    "mul": operator.mul,
    "floor_div": operator.floordiv,
    "ceil_div": lambda a, b: -(-a // b),
    "mod": operator.mod,
    "min": min,
    "max": max,
}


def combine(op: str, left: Expr, right: Expr) -> Expr:
    """Computes what is known already."""
    whole = Operation(op, left, right)
    if op in ("floor_div", "ceil_div", "mod") and isinstance(right, int) and right < 1:
        raise SignatureError(f"{whole} divides by {right}; a divisor must be positive")
    if not (isinstance(left, int) and isinstance(right, int)):
        return right if (op, left) == ("mul", 1) else whole
    result = OPERATIONS[op](left, right)
    if result not in INT64:
        raise SignatureError(f"{whole} overflows 64 bits")
    return result


def product(factors: Iterable[Expr]) -> Expr:
    result: Expr = 1
    for factor in factors:
        result = combine("mul", result, factor)
    return result


def substitute(expr: Expr, value_of: Callable[[Any], Expr]) -> Expr:
    """Replaces each Name and Axis."""
    if isinstance(expr, Operation):
        return combine(expr.op, substitute(expr.left, value_of), substitute(expr.right, value_of))
    return expr if isinstance(expr, int) else value_of(expr)


def names_in(expr: Expr) -> Iterator[str]:
    if isinstance(expr, Name):
        yield expr.name
    elif isinstance(expr, Operation):
        yield from names_in(expr.left)
        yield from names_in(expr.right)


def to_json(expr: Expr) -> Any:
    if isinstance(expr, int):
        return expr
    if isinstance(expr, Axis):
        return {"input": expr.input, "axis": expr.axis}
    assert isinstance(expr, Operation)
    return {"op": expr.op, "args": [to_json(expr.left), to_json(expr.right)]}


def to_record(expr: Expr) -> Any:
    """Returns an expression of names as JSON holds it."""
    if isinstance(expr, Operation):
        return [expr.op, to_record(expr.left), to_record(expr.right)]
    return expr.name if isinstance(expr, Name) else expr


def from_record(record: Any) -> Expr:
    if isinstance(record, list) and record[:1] and record[0] in OPERATIONS:
        op, left, right = record
        return Operation(op, from_record(left), from_record(right))
    return Name(record) if isinstance(record, str) else int(record)
