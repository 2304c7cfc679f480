"""Floats that are computed from sizes and scalars. plugin/core/float_expr.cc does so at enqueue."""

import math
import operator
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any

from trtmc._signature.expressions import Expr, names_in
from trtmc.errors import SignatureError

SYMBOLS = {"add": "+", "sub": "-", "mul": "*", "div": "/", "pow": "**"}
UNARY: dict[str, Callable[..., float]] = {
    "sqrt": math.sqrt,
    "rsqrt": lambda x: 1 / math.sqrt(x),
    "exp": math.exp,
    "log": math.log,
    "log2": math.log2,
}
_OPERATIONS: dict[str, Callable[..., float]] = UNARY | {
    "add": operator.add,
    "sub": operator.sub,
    "mul": operator.mul,
    "div": operator.truediv,
    "pow": math.pow,
    "min": min,
    "max": max,
}


@dataclass(frozen=True)
class FloatName:
    """A `float` scalar, or an element of a `list[float]`, such as `voxel[0]`."""

    name: str

    def __str__(self) -> str:
        return self.name


@dataclass(frozen=True)
class Size:
    """An integer expression, as a float."""

    value: Expr

    def __str__(self) -> str:
        return f"({self.value})" if " " in str(self.value) else str(self.value)


@dataclass(frozen=True)
class FloatOperation:
    op: str
    operands: tuple["FloatExpr", ...]

    def __str__(self) -> str:
        if self.op not in SYMBOLS:
            return f"{self.op}({', '.join(map(str, self.operands))})"
        nested = [isinstance(each, FloatOperation) and each.op in SYMBOLS for each in self.operands]
        pairs = zip(self.operands, nested, strict=True)
        return f" {SYMBOLS[self.op]} ".join(f"({a})" if inner else str(a) for a, inner in pairs)


FloatExpr = float | FloatName | Size | FloatOperation


def combine_floats(op: str, *operands: FloatExpr) -> FloatExpr:
    """Computes what is known already."""
    whole = FloatOperation(op, operands)
    if not all(isinstance(each, float) for each in operands):
        return whole
    try:
        return _OPERATIONS[op](*operands)
    except (ArithmeticError, ValueError):
        raise SignatureError(f"{whole} has no finite value") from None


def float_of(size: Expr) -> FloatExpr:
    return float(size) if isinstance(size, int) else Size(size)


def substitute_floats(
    expr: FloatExpr, float_named: Callable[[str], FloatExpr], size_of: Callable[[Expr], Expr]
) -> FloatExpr:
    """Replaces each named float, and each integer expression."""
    if isinstance(expr, FloatOperation):
        operands = (substitute_floats(each, float_named, size_of) for each in expr.operands)
        return combine_floats(expr.op, *operands)
    if isinstance(expr, Size):
        return float_of(size_of(expr.value))
    return float_named(expr.name) if isinstance(expr, FloatName) else expr


def names_in_float(expr: FloatExpr) -> Iterator[str]:
    if isinstance(expr, FloatOperation):
        for each in expr.operands:
            yield from names_in_float(each)
    elif isinstance(expr, Size):
        yield from names_in(expr.value)
    elif isinstance(expr, FloatName):
        yield expr.name


def float_to_json(
    expr: FloatExpr, size: Callable[[Expr], Any], slot: Callable[[str], int] | None = None
) -> Any:
    """Writes an expression. Only a launch plan has named floats, which `slot` numbers."""
    if isinstance(expr, FloatOperation):
        return {"op": expr.op, "args": [float_to_json(each, size, slot) for each in expr.operands]}
    if isinstance(expr, FloatName):
        assert slot
        return {"scalar": slot(expr.name)}
    return {"size": size(expr.value)} if isinstance(expr, Size) else expr
