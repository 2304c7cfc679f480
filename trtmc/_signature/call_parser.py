"""Reads the arguments of a signature's call(...), and the expressions that use its parameters."""

from collections.abc import Iterator
from typing import Any

from trtmc._signature import model
from trtmc._signature.by_value import STRUCT, find_vector
from trtmc._signature.expression_parser import MAX_DEPTH, ExpressionParser
from trtmc._signature.expressions import Expr, Name, product
from trtmc._signature.float_expressions import (
    SYMBOLS,
    UNARY,
    FloatExpr,
    FloatName,
    FloatOperation,
    combine_floats,
    float_of,
)
from trtmc._signature.model import (
    ByValue,
    CallArgument,
    Dims,
    Literal,
    ScalarSpec,
    Star,
    TensorSpec,
    TensorUse,
)
from trtmc._signature.tokens import Token, Tokens
from trtmc.errors import SignatureError

WORDS = {"None": None, "True": True, "False": False, "true": True, "false": False}
_BY_SYMBOL = {symbol: op for op, symbol in SYMBOLS.items()}


def _depth(expr: FloatExpr) -> int:
    return 1 + max(map(_depth, expr.operands)) if isinstance(expr, FloatOperation) else 0


class CallParser(ExpressionParser):
    def __init__(self, text: str) -> None:
        super().__init__(Tokens(text))
        self.declared: dict[str, TensorSpec | ScalarSpec] = {}
        self.stars: list[Token] = []
        self.elements: list[Token] = []  # each list of integers whose element has been used
        self.lengths: dict[str, int] = {}  # the least that each list must have

    def kind_of(self, name: str) -> str | None:
        return getattr(self.declared.get(name), "kind", None)

    def _index(self, close: str, indices: range) -> int:
        start, index = self.tokens.peek(), self.expression()
        if not isinstance(index, int) or index not in indices:
            self.tokens.fail(f"write a whole number from {indices[0]} to {indices[-1]}", start)
        self.tokens.expect(close)
        return index

    def _element(self, name: str, index: int) -> str:
        self.lengths[name] = max(index + 1, self.lengths.get(name, 0))
        return model.element_name(name, index)

    def named(self, token: Token) -> Expr:
        if not self.tokens.accept("["):
            return super().named(token)
        self.elements.append(token)
        return Name(self._element(token.text, self._index("]", range(model.MAX_LIST_LENGTH))))

    def primary(self) -> Expr:
        tokens = self.tokens
        if (tokens.peek().text, tokens.peek(1).text) == ("len", "("):
            tokens.take(), tokens.take()
            if self.kind_of((token := tokens.name("a list")).text) not in model.LISTS:
                tokens.fail(f"{token.text!r} is no list declared above", token)
            tokens.expect(")")
            return Name(model.length_name(token.text))
        if self._at_stride():
            strides = self._strides()
            return strides[self._index(")", range(-len(strides), len(strides)))]
        return super().primary()

    def _at_stride(self, ahead: int = 0) -> bool:
        tokens = self.tokens
        return tokens.peek(ahead).text.endswith(".stride") and tokens.peek(ahead + 1).text == "("

    def _strides(self) -> list[Expr]:
        """Takes `x.stride(`, and returns all the strides of `x`. A star counts as one axis."""
        token, _ = self.tokens.take(), self.tokens.take()
        spec = self.declared.get(name := token.text.removesuffix(".stride"))
        if not isinstance(spec, TensorSpec) or not spec.dims:
            self.tokens.fail(f"{name!r} is no tensor with axes that is declared above", token)
        sizes = [Name(dim.name) if isinstance(dim, Star) else dim for dim in spec.dims]
        return [product(sizes[axis + 1 :]) for axis in range(len(sizes))]

    def dims(self, most: int, sizes: bool = True) -> Dims:
        def dim() -> Expr | Star:
            start = self.tokens.peek()
            if self.tokens.accept("*"):
                self.stars.append(self.tokens.name("a name"))
                return Star(self.stars[-1].text)
            size = self.expression()
            if sizes and isinstance(size, int) and size < 0:
                self.tokens.fail("a size cannot be negative; give a dynamic one a name", start)
            return size

        start = self.tokens.peek()
        dims = tuple(self.listed(dim, "]"))
        if len(dims) > most:
            self.tokens.fail(f"this has {len(dims)} entries; the limit is {most}", start)
        return dims

    def literal(self) -> Any:
        tokens = self.tokens
        if tokens.peek().text in WORDS:
            return WORDS[tokens.take().text]
        if tokens.peek().kind == "string":
            return tokens.take().text[1:-1]
        sign = -1 if tokens.accept("-") else 1
        if tokens.peek().kind == "float" or tokens.peek().text == "inf":
            return sign * float(tokens.take().text)
        if tokens.peek().kind != "int" or len(tokens.peek().text) > 32:
            tokens.expected("a number, a quoted string, True, False or None")
        return sign * int(tokens.take().text)

    def call_arguments(self) -> list[CallArgument]:
        """Reads arguments up to and including the closing parenthesis."""
        return [each for group in self.listed(self._argument_group, ")") for each in group]

    def _argument_group(self) -> list[CallArgument]:
        if not (self.tokens.peek().text == "*" and self._at_stride(1)):
            return [self._argument()]
        self.tokens.take()
        strides = self._strides()
        self.tokens.expect(")")
        return list(strides)

    def _argument(self) -> CallArgument:
        tokens = self.tokens
        token, is_call = tokens.peek(), tokens.peek(1).text == "("
        if token.text == "Tensor" and is_call:
            tokens.take(), tokens.take()
            use = self._tensor_use(as_object=True)
            tokens.expect(")")
            return use
        if is_call and (
            token.text == STRUCT or token.text[:1].isupper() or find_vector(token.text)
        ):
            if not self._at_stride():
                with self.nested():
                    return self._by_value()
        declared = self.declared.get(token.text)
        if isinstance(declared, TensorSpec):
            return self._tensor_use(as_object=False)
        if declared is not None and tokens.peek(1).text in (",", ")"):
            return Name(tokens.take().text)
        if tokens.accept("["):
            return self.dims(model.MAX_LIST_LENGTH, sizes=False)
        if token.kind == "string" or token.text in WORDS:
            return Literal(self.literal())
        if not self._has_float():
            return self.expression()
        value = self._float_sum()
        return Literal(value) if isinstance(value, float) else value

    def _tensor_use(self, as_object: bool) -> TensorUse:
        token = self.tokens.name("a tensor")
        if not isinstance(self.declared.get(token.text), TensorSpec):
            self.tokens.fail(f"{token.text!r} is no tensor declared above", token)
        dims = self.dims(model.MAX_RANK) if self.tokens.accept("[") else None
        return TensorUse(token.text, dims, as_object)

    def _by_value(self) -> ByValue:
        token, _ = self.tokens.take(), self.tokens.take()
        fields, vector = self.call_arguments(), find_vector(token.text)
        types = {each.dtype for each in self.declared.values() if isinstance(each, TensorSpec)}
        if token.text != STRUCT and vector is None and token.text not in types:
            self.tokens.fail(f"{token.text!r} is no type; write a struct as struct(...)", token)
        lanes, first = vector.lanes if vector else 1, fields[0] if fields else None
        if vector and len(fields) == 1 and isinstance(first, Name):
            if (kind := self.kind_of(first.name)) in model.LISTS:
                names = [self._element(first.name, lane) for lane in range(lanes)]
                fields = [Name(each) if kind == "ints" else FloatName(each) for each in names]
        if not fields or (token.text != STRUCT and len(fields) != lanes):
            count = "some" if token.text == STRUCT else lanes
            self.tokens.fail(f"{token.text} takes {count} values, not {len(fields)}", token)
        return ByValue(token.text, tuple(fields))

    def _tokens_of_operand(self) -> Iterator[tuple[Token, Token]]:
        """Yields each token up to the comma or bracket that ends this argument, with the next."""
        depth = ahead = 0
        while (token := self.tokens.peek(ahead)).kind != "end":
            depth += (token.text in ("(", "[")) - (token.text in (")", "]"))
            if depth < 0 or (depth == 0 and token.text == ","):
                return
            yield token, self.tokens.peek(ahead := ahead + 1)

    def _is_float(self, token: Token, following: Token) -> bool:
        if token.kind == "float" or token.text in ("/", "**", "inf"):
            return True
        if following.text == "(":
            return token.text in UNARY
        return self.kind_of(token.text) == ("floats" if following.text == "[" else "float")

    def _has_float(self) -> bool:
        return any(self._is_float(*pair) for pair in self._tokens_of_operand())

    def _float_sum(self) -> FloatExpr:
        if not self._has_float():
            return float_of(self.expression())
        result = self._float_term()
        while self.tokens.peek().text in ("+", "-"):
            mark = self.tokens.take()
            result = self._float_operation(mark, result, self._float_term())
        return result

    def _float_term(self) -> FloatExpr:
        result = self._float_factor()
        while self.tokens.peek().text in ("*", "/", "//", "%"):
            if (mark := self.tokens.take()).text in ("//", "%"):
                self.tokens.fail(f"put parentheses around the whole numbers of {mark.text}", mark)
            result = self._float_operation(mark, result, self._float_factor())
        return result

    def _float_factor(self) -> FloatExpr:
        with self.nested():
            if (mark := self.tokens.peek()).text == "-":
                self.tokens.take()
                return self._float_operation(mark, -1.0, self._float_factor(), op="mul")
            base = self._float_primary()
            if (mark := self.tokens.peek()).text != "**":
                return base
            self.tokens.take()
            return self._float_operation(mark, base, self._float_factor())

    def _float_primary(self) -> FloatExpr:
        tokens = self.tokens
        token, following = tokens.peek(), tokens.peek(1)
        if tokens.accept("("):
            inner = self._float_sum()
            tokens.expect(")")
            return inner
        if following.text == "(" and token.text in (*UNARY, "min", "max"):
            tokens.take(), tokens.take()
            operands, count = self.listed(self._float_sum, ")"), 1 if token.text in UNARY else 2
            if len(operands) != count:
                tokens.fail(f"among floats, {token.text} takes {count} operands", token)
            return self._float_operation(token, *operands, op=token.text)
        if token.kind == "mark" or not self._is_float(token, following):
            return float_of(self.primary())
        if tokens.take().text not in self.declared:
            return float(token.text)
        if not tokens.accept("["):
            return FloatName(token.text)
        return FloatName(self._element(token.text, self._index("]", range(model.MAX_LIST_LENGTH))))

    def _float_operation(self, mark: Token, *operands: FloatExpr, op: str = "") -> FloatExpr:
        try:
            result = combine_floats(op or _BY_SYMBOL[mark.text], *operands)
        except SignatureError as error:
            self.tokens.fail(str(error), mark)
        if _depth(result) > MAX_DEPTH:
            self.tokens.fail(f"an expression nests deeper than the limit of {MAX_DEPTH}", mark)
        return result
