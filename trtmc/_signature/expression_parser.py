"""Reads the integer expressions inside a signature."""

import contextlib
import re
from collections.abc import Callable, Iterator
from typing import TypeVar

from trtmc._signature.expressions import INT64, SYMBOLS, Axis, Expr, Name, Operation, combine
from trtmc._signature.tokens import Token, Tokens
from trtmc.errors import SignatureError

MAX_DEPTH = 24

_Item = TypeVar("_Item")
_BY_SYMBOL = {symbol: op for op, symbol in SYMBOLS.items()}
_FUNCTIONS = {name: name for name in ("min", "max", "ceil_div", "floor_div")} | {"cdiv": "ceil_div"}


def _depth(expr: Expr) -> int:
    return 1 + max(_depth(expr.left), _depth(expr.right)) if isinstance(expr, Operation) else 0


class ExpressionParser:
    def __init__(self, tokens: Tokens) -> None:
        self.tokens = tokens
        self.uses: list[Token] = []  # every name that an expression has used
        self._nesting = 0

    def listed(self, item: Callable[[], _Item], close: str) -> list[_Item]:
        """Items between commas, up to and including the closing mark."""
        items = []
        while not self.tokens.accept(close):
            items.append(item())
            if self.tokens.peek().text != close and not self.tokens.accept(","):
                self.tokens.expected(f"',' or {close!r}")
        return items

    def expression(self) -> Expr:
        result = self._term()
        while self.tokens.peek().text in ("+", "-"):
            mark = self.tokens.take()
            result = self._combine(_BY_SYMBOL[mark.text], result, self._term(), mark)
        return result

    def _term(self) -> Expr:
        result = self._factor()
        while self.tokens.peek().text in ("*", "//", "%", "/"):
            mark = self.tokens.take()
            if mark.text == "/":
                self.tokens.fail("say how to round: a // b, or ceil_div(a, b)", mark)
            result = self._combine(_BY_SYMBOL[mark.text], result, self._factor(), mark)
        return result

    @contextlib.contextmanager
    def nested(self) -> Iterator[None]:
        self._nesting += 1
        if self._nesting > MAX_DEPTH:
            self.tokens.fail(f"an expression nests deeper than the limit of {MAX_DEPTH}")
        yield
        self._nesting -= 1

    def _factor(self) -> Expr:
        with self.nested():
            return self.primary()

    def primary(self) -> Expr:
        tokens = self.tokens
        token = tokens.peek()
        if tokens.accept("-"):
            return self._combine("sub", 0, self._factor(), token)
        if tokens.accept("("):
            inner = self.expression()
            tokens.expect(")")
            return inner
        if token.kind == "int":
            if len(token.text) > 32 or int(token.text) not in INT64:
                tokens.fail("this number overflows 64 bits")
            return int(tokens.take().text)
        tokens.name("a whole number or a dimension's name")
        if token.text in _FUNCTIONS and tokens.accept("("):
            op = _FUNCTIONS[token.text]
            operands = self.listed(self.expression, ")")
            if len(operands) < 2 or (len(operands) > 2 and op.endswith("div")):
                tokens.fail(f"{token.text} takes two operands", token)
            result = operands[0]
            for operand in operands[1:]:
                result = self._combine(op, result, operand, token)
            return result
        if tokens.peek().text == "(":
            tokens.fail(f"there is no function {token.text!r}; use {', '.join(_FUNCTIONS)}", token)
        return self.named(token)

    def named(self, token: Token) -> Expr:
        self.uses.append(token)
        return Name(token.text)

    def _combine(self, op: str, left: Expr, right: Expr, token: Token) -> Expr:
        try:
            result = combine(op, left, right)
        except SignatureError as error:
            self.tokens.fail(str(error), token)
        if _depth(result) > MAX_DEPTH:
            self.tokens.fail(f"an expression nests deeper than the limit of {MAX_DEPTH}", token)
        return result


class _AxisParser(ExpressionParser):
    def named(self, token: Token) -> Expr:
        match = re.fullmatch(r"input_([0-9]{1,3})", token.text)
        if not match or not self.tokens.accept("["):
            self.tokens.fail("write a dimension like input_0[1]", token)
        axis = self.expression()
        if not isinstance(axis, int):
            self.tokens.fail("an axis is a whole number", token)
        self.tokens.expect("]")
        return Axis(int(match[1]), axis)


def parse_axis_expression(text: str) -> Expr:
    """Parses an expression outside a signature, such as `2 * input_0[1]`."""
    parser = _AxisParser(Tokens(text))
    result = parser.expression()
    if parser.tokens.peek().kind != "end":
        parser.tokens.expected("an operator")
    return result
