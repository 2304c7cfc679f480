"""A search's rule: conditions in Python's syntax, as an integer expression that is 0 or 1.

In that form the plugin can compute it, and it can be proved for whole ranges of sizes.
"""

import ast
import functools
import itertools
from collections.abc import Mapping
from typing import Any

from trtmc._base.dtypes import DType, find_dtype
from trtmc._signature.expressions import OPERATIONS, Expr, Name, Operation, combine, names_in
from trtmc.errors import SignatureError

Range = tuple[int, int]  # the min and the max
Box = Mapping[str, Range]

MAX_LENGTH, MAX_NODES = 4096, 512
_MAX_SPLITS = 20_000
_ARITHMETIC = {ast.Add: "add", ast.Sub: "sub", ast.Mult: "mul", ast.FloorDiv: "floor_div"}
_ARITHMETIC |= {ast.Mod: "mod"}
_FUNCTIONS = ("min", "max", "ceil_div")
_NEGATED = {ast.NotEq: ast.Eq, ast.NotIn: ast.In, ast.IsNot: ast.Is}

UNKNOWN = Name("?")  # of a name whose value, and even whose kind, is yet to be seen
PRESENT = object()  # an input that is not None


def _is_call(node: ast.AST) -> bool:
    if not isinstance(node, ast.Call) or not isinstance(node.func, ast.Name):
        return False
    return node.func.id in _FUNCTIONS and len(node.args) == 2 and not node.keywords


def _check_value(node: ast.AST) -> None:
    parts: list[Any] = []
    if isinstance(node, ast.BinOp) and type(node.op) in _ARITHMETIC:
        parts = [node.left, node.right]
    elif isinstance(node, ast.UnaryOp) and isinstance(node.op, ast.USub):
        parts = [node.operand]
    elif _is_call(node):
        parts = node.args  # type: ignore[attr-defined]
    elif not isinstance(node, ast.Name) and not (
        isinstance(node, ast.Constant) and isinstance(node.value, int | float | str | None)
    ):
        raise SignatureError(
            f"a rule cannot have {ast.unparse(node)!r} there; it compares names and numbers, with "
            f"+ - * // % and {', '.join(_FUNCTIONS)} of two operands"
        )
    for part in parts:
        _check_value(part)


def _check_condition(node: ast.AST) -> None:
    if isinstance(node, ast.BoolOp):
        for each in node.values:
            _check_condition(each)
    elif isinstance(node, ast.UnaryOp) and isinstance(node.op, ast.Not):
        _check_condition(node.operand)
    elif isinstance(node, ast.Compare):
        _check_value(node.left)
        for op, right in zip(node.ops, node.comparators, strict=True):
            among = isinstance(op, ast.In | ast.NotIn)
            if among and not (isinstance(right, ast.Tuple | ast.List) and len(node.ops) == 1):
                raise SignatureError("in a rule, `in` is followed by a list, such as (8, 16)")
            for each in right.elts if among else [right]:  # type: ignore[attr-defined]
                _check_value(each)
    else:
        _check_value(node)


@functools.lru_cache(maxsize=1024)
def parse_rule(text: str) -> ast.expr:
    if len(text) > MAX_LENGTH:
        raise SignatureError(f"a rule has {len(text)} characters; the limit is {MAX_LENGTH}")
    try:
        tree = ast.parse(f"({text}\n)", mode="eval").body
    except (SyntaxError, ValueError, RecursionError, MemoryError) as error:
        cause = getattr(error, "msg", None) or "it nests too deep"
        raise SignatureError(f"the rule {text!r:.200} cannot be read: {cause}") from None
    if sum(1 for _ in ast.walk(tree)) > MAX_NODES:
        raise SignatureError(f"the rule {text!r:.200} is too long; make it a list of rules")
    _check_condition(tree)
    return tree


def names_of(text: str) -> set[str]:
    nodes = list(ast.walk(parse_rule(text)))
    functions = [node.func for node in nodes if isinstance(node, ast.Call)]
    return {node.id for node in nodes if isinstance(node, ast.Name) and node not in functions}


def both(left: Expr, right: Expr) -> Expr:
    if isinstance(left, int) or isinstance(right, int):
        return 0 if 0 in (left, right) else right if left == 1 else left
    return left if left == right else combine("min", left, right)


def negated(truth: Expr) -> Expr:
    if isinstance(truth, Operation) and (truth.op, truth.left) == ("sub", 1):
        return truth.right
    return combine("sub", 1, truth)


def either(left: Expr, right: Expr) -> Expr:
    if isinstance(left, int) or isinstance(right, int):
        return 1 if 1 in (left, right) else right if left == 0 else left
    return combine("max", left, right)


def related(left: Expr, relation: str, right: Expr) -> Expr:
    """Returns an expression that is 1 where a relation holds: <=, >= or ==."""
    if relation == "==":
        return both(related(left, "<=", right), related(right, "<=", left))
    low, high = (left, right) if relation == "<=" else (right, left)
    if isinstance(low, int) and isinstance(high, int):
        return int(low <= high)
    return combine("max", 0, combine("min", 1, combine("add", combine("sub", high, low), 1)))


class _Translator:
    def __init__(self, values: Mapping[str, Any]) -> None:
        self.values = values

    def value(self, node: Any) -> Any:
        if isinstance(node, ast.Constant):
            return node.value
        if isinstance(node, ast.Name):
            return self.values[node.id] if node.id in self.values else find_dtype(node.id)
        if isinstance(node, ast.UnaryOp):
            op, operands = "sub", [0, self.value(node.operand)]
        elif isinstance(node, ast.BinOp):
            op, operands = _ARITHMETIC[type(node.op)], [*map(self.value, (node.left, node.right))]
        else:
            op, operands = node.func.id, [*map(self.value, node.args)]
        if UNKNOWN in operands:
            return UNKNOWN
        if op == "sub" and all(isinstance(each, int | float) for each in operands):
            return operands[0] - operands[1]
        return combine(op, *map(_integer, operands))

    def truth(self, node: Any) -> Expr:
        if isinstance(node, ast.BoolOp):
            join, result = (both, 1) if isinstance(node.op, ast.And) else (either, 0)
            decided, found = 1 - result, result
            for each in node.values:
                found = join(found, self.truth(each))  # type: ignore[assignment]
                if found == decided:
                    break
            return found
        if isinstance(node, ast.UnaryOp) and isinstance(node.op, ast.Not):
            return negated(self.truth(node.operand))
        if not isinstance(node, ast.Compare):
            value = self.value(node)
            return negated(_compare(value, ast.Eq, 0)) if _is_symbolic(value) else int(bool(value))
        pairs = zip(node.ops, itertools.pairwise([node.left, *node.comparators]), strict=True)
        return functools.reduce(both, (self._comparison(type(op), *each) for op, each in pairs))

    def _comparison(self, op: Any, left: Any, right: Any) -> Expr:
        if op in _NEGATED:
            return negated(self._comparison(_NEGATED[op], left, right))
        if op is ast.In:
            each = (self._comparison(ast.Eq, left, item) for item in right.elts)
            return functools.reduce(either, [0, *each])
        return _compare(self.value(left), ast.Eq if op is ast.Is else op, self.value(right))


def _is_symbolic(value: Any) -> bool:
    return isinstance(value, Name | Operation)


def _integer(value: Any) -> Expr:
    if value is None:
        raise SignatureError("it computes with a None; test for that first, as in `x is None or`")
    if not isinstance(value, int) and not _is_symbolic(value):
        shown = "a tensor" if value is PRESENT else repr(str(value))
        raise SignatureError(f"it uses {shown} as a whole number")
    return int(value) if isinstance(value, int) else value


def _compare(left: Any, op: Any, right: Any) -> Expr:
    if UNKNOWN in (left, right):
        return UNKNOWN
    if isinstance(left, DType) or isinstance(right, DType):
        left, right = find_dtype(left), find_dtype(right)
    if op is ast.Eq:
        if None in (left, right) or not (_is_symbolic(left) or _is_symbolic(right)):
            return int(left == right)
        return related(_integer(left), "==", _integer(right))
    low, high = (left, right) if op in (ast.Lt, ast.LtE) else (right, left)
    strict = op in (ast.Lt, ast.Gt)
    if isinstance(low, int | float) and isinstance(high, int | float):
        return int(low < high if strict else low <= high)
    low, high = _integer(low), _integer(high)
    return negated(related(high, "<=", low)) if strict else related(low, "<=", high)


def translate(rules: tuple[str, ...], values: Mapping[str, Any]) -> Expr:
    """Returns an expression that is 1 where all the rules hold.

    A name that stands for itself in `values` stays in the result.
    """
    translator = _Translator(values)
    result: Expr = 1
    for text in rules:
        try:
            result = both(result, translator.truth(parse_rule(text)))
        except SignatureError as error:
            raise SignatureError(f"the rule {text!r}: {error}") from None
        if result == 0:
            break
    return result


def bounds_in(expr: Any, box: Box) -> Range:
    """Returns bounds of an expression's values in a box. At a single point they are exact."""
    if not isinstance(expr, Operation):
        return (expr, expr) if isinstance(expr, int) else box[expr.name]
    left, right = bounds_in(expr.left, box), bounds_in(expr.right, box)
    if expr.op in ("floor_div", "ceil_div", "mod") and right[0] < 1:
        return -(2**63), 2**63
    if expr.op == "mod" and (right[0] != right[1] or left[0] // right[0] != left[1] // right[0]):
        return 0, right[1] - 1
    corners = [OPERATIONS[expr.op](a, b) for a in left for b in right]
    return min(corners), max(corners)


def _first_failure(truth: Expr, box: Box, downwards: bool) -> dict[str, int] | bool:
    """Finds sizes at which `truth` is 0. Returns True if there are none, and False if unsure."""
    names, boxes = set(names_in(truth)), [dict(box)]
    for _ in range(_MAX_SPLITS):
        part = boxes.pop()
        lower, upper = bounds_in(truth, part)
        if lower < 1:
            name = max(names, key=lambda n: (part[n][1] - part[n][0], n), default="")
            if upper < 1 or part[name][0] == part[name][1]:
                return {each: ends[downwards] for each, ends in part.items()}
            middle = sum(part[name]) // 2
            halves = (middle + 1, part[name][1]), (part[name][0], middle)
            boxes += [part | {name: each} for each in (halves[::-1] if downwards else halves)]
        if not boxes:
            return True
    return False


def holds_throughout(truth: Expr, box: Box) -> bool:
    """Whether `truth` can soon be shown to hold at all the sizes of a box."""
    return _first_failure(truth, box, False) is True


def first_where(truth: Expr, box: Box, downwards: bool) -> dict[str, int] | None:
    """Finds sizes at which `truth` holds, from one end of a box."""
    found = _first_failure(negated(truth), box, downwards)
    return None if isinstance(found, bool) else found
