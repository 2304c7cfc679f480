"""Runs Python code on sizes that are not known yet, and finds each result that it can have.

The code gets `Size` objects. Wherever its course depends on one, it is run again for each outcome
that the signature's conditions allow.
"""

import contextlib
import functools
import operator
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from typing import Any, TypeVar

from trtmc._signature.expressions import Expr, Name, combine, names_in, substitute
from trtmc._signature.rules import (
    Range,
    both,
    bounds_in,
    either,
    first_where,
    holds_throughout,
    negated,
    related,
)
from trtmc.errors import CompileError

MAX_VALUES, MAX_PATHS = 64, 4096
_WIDEST_SPAN = 1 << 20

_Result = TypeVar("_Result")
_Decision = tuple[Expr, Any]  # what is 1 where it holds, and the value that the code gets


class _NoSizeLeft(BaseException):
    """Ends a path that only an empty dimension takes. The code that is run must not catch it."""


def _joined(join: Callable[[Expr, Expr], Expr], truths: Sequence[Expr]) -> Expr:
    """Joins at least one, as a balanced tree."""
    if len(truths) == 1:
        return truths[0]
    return join(
        _joined(join, truths[: len(truths) // 2]), _joined(join, truths[len(truths) // 2 :])
    )


def needs_range(names: Iterable[str], what: str) -> CompileError:
    name = min(names)
    return CompileError(
        f"{what} follows from {name}, which has too many values to compile for; limit it in the "
        f"signature, as in `where {name} <= 4096` or `where {name} == 768`"
    )


class Explorer:
    """Follows every path of a function through a box of sizes, where some conditions hold."""

    def __init__(self, box: Mapping[str, Range], conditions: Sequence[Expr]) -> None:
        self._box, self._conditions = dict(box), conditions
        for name in box:
            own = _joined(both, [1, *(c for c in conditions if set(names_in(c)) == {name})])
            low, high = (first_where(own, {name: box[name]}, down) for down in (False, True))
            if low and high:
                self._box[name] = low[name], high[name]
        self._is_impossible = functools.cache(self._is_never)
        self.what = ""  # is being computed, for messages
        self._replayed: list[_Decision] = []
        self._taken: list[_Decision] = []
        self._pending: list[list[_Decision]] = []

    def size(self, expr: Expr) -> "int | Size":
        def known(leaf: Name) -> Expr:
            low, high = self._box[leaf.name]
            return low if low == high else leaf

        own = substitute(expr, known)
        return own if isinstance(own, int) else Size(own, self)

    def outcomes(self, function: Callable[[], _Result]) -> list[tuple[_Result, Expr]]:
        """Returns each distinct result, with what is 1 at the sizes that give it."""
        found: list[tuple[_Result, list[Expr]]] = []
        self._pending = [[]]
        for _ in range(MAX_PATHS):
            self._replayed, self._taken = self._pending.pop(), []
            with contextlib.suppress(_NoSizeLeft):
                result = function()
                if (paths := next((own for each, own in found if each == result), None)) is None:
                    found.append((result, paths := []))
                paths.append(_joined(both, [1, *(truth for truth, _ in self._taken)]))
            if not (self._pending or found):
                raise CompileError(f"the signature's conditions leave no size for {self.what}")
            if not self._pending:
                return [(each, _joined(either, own)) for each, own in found]
        raise needs_range((n for truth, _ in self._taken for n in names_in(truth)), self.what)

    def _is_never(self, truth: Expr) -> bool:
        return holds_throughout(negated(truth), self._box)

    def _here(self, truth: Expr) -> Expr:
        """Adds to a condition all that is known on this path about its own names."""
        known = (*self._conditions, *(each for each, _ in self._taken))
        names = set(names_in(truth))
        return _joined(both, [truth, *(each for each in known if names >= set(names_in(each)))])

    def _choose(self, options: Callable[[], Iterable[_Decision]]) -> Any:
        if len(self._taken) < len(self._replayed):
            chosen = self._replayed[len(self._taken)]
        elif possible := [
            each for each in options() if not self._is_impossible(self._here(each[0]))
        ]:
            chosen = possible[0]
            self._pending += [[*self._taken, each] for each in reversed(possible[1:])]
        else:
            raise _NoSizeLeft
        self._taken.append(chosen)
        return chosen[1]

    def decide(self, truth: Expr) -> bool:
        return bool(self._choose(lambda: [(truth, True), (negated(truth), False)]))

    def bit_length(self, expr: Expr) -> int:
        """Returns that of a value, counting a negative one as 0."""

        def options() -> Iterator[_Decision]:
            yield related(expr, "<=", 0), 0
            for bits in range(1, min(max(bounds_in(expr, self._box)[1], 0).bit_length(), 62) + 1):
                low, high = 1 << bits - 1, (1 << bits) - 1
                yield both(related(expr, ">=", low), related(expr, "<=", high)), bits

        return int(self._choose(options))

    def value(self, expr: Expr) -> int:
        return int(self._choose(lambda: [(related(expr, "==", v), v) for v in self._values(expr)]))

    def _values(self, expr: Expr) -> list[int]:
        values: list[int] = []
        low, high = bounds_in(expr, self._box)
        is_flag = isinstance(expr, Name) and (low, high) == (0, 1)
        # No code is compiled for an empty dimension, which few kernels could be.
        left = self._here(
            related(expr, ">=", 1 if isinstance(expr, Name) and low == 0 and not is_flag else low)
        )
        while point := first_where(left, self._box, False):
            if len(values) == MAX_VALUES or high - low > _WIDEST_SPAN:
                raise needs_range(names_in(expr), self.what)
            values.append(bounds_in(expr, {name: (size, size) for name, size in point.items()})[0])
            left = both(left, negated(related(expr, "==", values[-1])))
        return values


def _expression_of(value: Any) -> Expr | None:
    return value.expr if isinstance(value, Size) else int(value) if isinstance(value, int) else None


def _concrete(function: Callable[..., Any], is_reflected: bool = False) -> Any:
    """Returns an operator that takes its operands' values, one after another."""

    def method(size: "Size", *others: Any) -> Any:
        operands = [int(each) if isinstance(each, Size) else each for each in (size, *others)]
        return function(*(reversed(operands) if is_reflected else operands))

    return method


def _arithmetic(op: str, function: Callable[..., Any], is_reflected: bool = False) -> Any:
    def method(size: "Size", other: Any) -> Any:
        if (own := _expression_of(other)) is None:
            return _concrete(function, is_reflected)(size, other)
        operands = (own, size.expr) if is_reflected else (size.expr, own)
        return Size(combine(op, *operands), size.explorer)

    return method


def _comparison(relation: str, holds: bool, function: Callable[..., Any]) -> Any:
    def method(size: "Size", other: Any) -> Any:
        if (own := _expression_of(other)) is not None:
            return size.explorer.decide(related(size.expr, relation, own)) == holds
        return _concrete(function)(size, other) if isinstance(other, float) else NotImplemented

    return method


class Size:
    """An integer that follows from a kernel's dimensions."""

    def __init__(self, expr: Expr, explorer: Explorer) -> None:
        self.expr, self.explorer = expr, explorer

    def __index__(self) -> int:
        return self.explorer.value(self.expr)

    def __bool__(self) -> bool:
        return not self.explorer.decide(related(self.expr, "==", 0))

    def __neg__(self) -> "Size":
        return Size(combine("sub", 0, self.expr), self.explorer)

    def bit_length(self) -> int:
        return self.explorer.bit_length(combine("max", self.expr, (-self).expr))

    __add__ = __radd__ = _arithmetic("add", operator.add)
    __mul__ = __rmul__ = _arithmetic("mul", operator.mul)
    __sub__, __rsub__ = (_arithmetic("sub", operator.sub, each) for each in (False, True))
    __mod__, __rmod__ = (_arithmetic("mod", operator.mod, each) for each in (False, True))
    __floordiv__ = _arithmetic("floor_div", operator.floordiv)
    __rfloordiv__ = _arithmetic("floor_div", operator.floordiv, True)
    __eq__, __ne__ = _comparison("==", True, operator.eq), _comparison("==", False, operator.ne)
    __le__, __gt__ = _comparison("<=", True, operator.le), _comparison("<=", False, operator.gt)
    __ge__, __lt__ = _comparison(">=", True, operator.ge), _comparison(">=", False, operator.lt)
    __truediv__, __rtruediv__ = (_concrete(operator.truediv, each) for each in (False, True))
    __lshift__, __rlshift__ = (_concrete(operator.lshift, each) for each in (False, True))
    __rshift__, __rrshift__ = (_concrete(operator.rshift, each) for each in (False, True))
    __pow__, __rpow__ = (_concrete(operator.pow, each) for each in (False, True))
    __and__ = __rand__ = _concrete(operator.and_)
    __or__ = __ror__ = _concrete(operator.or_)
    __abs__, __hash__ = _concrete(abs), _concrete(hash)


def next_power_of_2(size: "int | Size") -> int:
    """As Triton's, but 1 for an empty size."""
    if isinstance(size, Size):
        return 1 << size.explorer.bit_length(combine("sub", size.expr, 1))
    return 1 << max(size - 1, 0).bit_length()


def ceil_div(a: Any, b: Any) -> Any:
    return (a + b - 1) // b
