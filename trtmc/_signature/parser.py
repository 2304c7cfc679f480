"""Reads a signature. docs/signatures.md has the notation."""

import functools
from collections.abc import Container
from typing import Any

from trtmc._base.dtypes import INT32, DType, find_dtype
from trtmc._signature import model
from trtmc._signature.call_parser import WORDS, CallParser
from trtmc._signature.expressions import Expr, Name, combine
from trtmc._signature.model import (
    CallArgument,
    Condition,
    ScalarSpec,
    Signature,
    Star,
    TensorSpec,
    TensorUse,
    tensors_in,
)
from trtmc._signature.scalars import checked_scalar
from trtmc._signature.tokens import Token
from trtmc.errors import SignatureError

_CLAUSES = ("workspace", "allocates", "zeroed", "where", "call")
_OPTIONS_OF_A_CALL = ("out", "stream")


class _Parser(CallParser):
    def __init__(self, text: str, is_one_of_several: bool) -> None:
        super().__init__(text)
        self.is_one_of_several = is_one_of_several
        self.zeroed: list[Token] = []
        self.type_variables: list[Token] = []
        self.workspaces: list[TensorSpec] = []
        self.allocates: Expr = 0
        self.choices: dict[str, tuple[DType, ...]] = {}
        self.conditions: list[Condition] = []
        self.alignments: dict[str, int] = {}
        self.call: list[CallArgument] | None = None
        self.without_call = self.tokens.text

    def signature(self) -> Signature:
        tokens = self.tokens
        first = tokens.peek()
        enclosed = tokens.accept("(")
        parameters = self.listed(self._parameter, ")" if enclosed else "->")
        if enclosed:
            tokens.expect("->")
        outputs = (
            self.listed(self._output, ")") if tokens.accept("(") else self._several(self._output)
        )
        while tokens.peek().kind != "end":
            self._clause()
        inputs = [each for each in parameters if isinstance(each, TensorSpec)]
        if not 1 <= len(inputs) <= model.MAX_TENSORS or not 1 <= len(outputs) <= model.MAX_TENSORS:
            tokens.fail(f"a kernel has 1 to {model.MAX_TENSORS} inputs, and as many outputs", first)
        if len(set(outputs)) < len(outputs):
            tokens.fail("an input is listed twice among the outputs", first)
        counts = self._take_counts(inputs, outputs)
        self._check_names(inputs, counts)
        for token in self.zeroed:
            spec = self.declared.get(token.text)
            if spec not in (*outputs, *self.workspaces) or spec in inputs:
                tokens.fail(f"{token.text!r} is no new output and no workspace", token)
        if self.call is None:
            tensors = [*inputs, *self.workspaces, *(each for each in outputs if each not in inputs)]
            self.call = [TensorUse(each.name) for each in tensors]
            self.call += [Name(each.name) for each in parameters if isinstance(each, ScalarSpec)]
        passed = set(tensors_in(self.call))
        for output in () if self.is_one_of_several else outputs:
            if output.name not in passed:
                tokens.fail(f"call(...) leaves out the output {output.name!r}")
        return Signature(
            tokens.text.strip(),
            tuple(parameters),
            tuple(outputs),
            tuple(self.workspaces),
            self.allocates,
            tuple(self.choices.items()),
            tuple(self.conditions),
            tuple(self.call),
            self.without_call.strip(),
            tuple(self.alignments.items()),
            tuple(dict.fromkeys(each.text for each in self.zeroed)),
            tuple(counts.items()),
            tuple(self.lengths.items()),
        )

    def _take_counts(self, inputs: list[TensorSpec], outputs: list[TensorSpec]) -> dict[str, Expr]:
        """Finds the outputs that size others, and takes their bounds from among the conditions."""
        new = {each.name: each for each in outputs if each not in inputs}
        uses = {token.text: token for token in reversed(self.uses) if token.text in new}
        counts = {}
        for name, token in uses.items():
            bounds = [c for c in self.conditions if (c.left, c.relation) == (Name(name), "<=")]
            if (new[name].dtype, new[name].dims) != (INT32, ()):
                self.tokens.fail(f"to be a size, {name!r} must be declared int32[]", token)
            if len(bounds) != 1:
                self.tokens.fail(f"a count needs one bound, as in: where {name} <= N", token)
            counted = sum(each.dims[:1] == (Name(name),) for each in new.values())
            if sum(each.text == name for each in self.uses) != counted + 1:
                self.tokens.fail(f"{name!r} can only be the whole first axis of an output", token)
            self.conditions.remove(bounds[0])
            counts[name] = bounds[0].right
        return counts

    def _several(self, item: Any) -> list[Any]:
        items = [item()]
        while self.tokens.accept(",") and not self._at_clause():
            items.append(item())
        return items

    def _at_clause(self) -> bool:
        token = self.tokens.peek()
        following = self.tokens.peek(1)
        is_keyword = token.text in _CLAUSES and following.text != ":"
        if token.text == "zeroed":  # a parameter or a dimension may have that name
            is_keyword = following.kind == "name" and following.text not in (*_CLAUSES, "in")
        return token.kind == "end" or token.text == ";" or is_keyword

    def _clause(self) -> None:
        tokens = self.tokens
        token = tokens.peek()
        if tokens.accept("workspace"):
            self.workspaces += self._several(lambda: self._declare_tensor(self._new_name()))
        elif tokens.accept("allocates"):
            self.allocates = combine("add", self.allocates, self.expression())
        elif tokens.accept("zeroed"):
            self.zeroed += self._several(lambda: tokens.name("an output or a workspace"))
        elif tokens.accept("where"):
            self._several(self._condition)
        elif tokens.accept("call"):
            if self.call is not None:
                tokens.fail("there is a call already", token)
            tokens.expect("(")
            self.call = self.call_arguments()
            rest = "" if tokens.peek().kind == "end" else tokens.text[tokens.peek().start :]
            self.without_call = tokens.text[: token.start] + rest
        elif not tokens.accept(";"):
            tokens.expected("',' or one of " + ", ".join(_CLAUSES))

    def _new_name(self) -> Token:
        token = self.tokens.name("a name")
        if token.text in self.declared:
            self.tokens.fail(f"{token.text!r} is declared twice", token)
        if "." in token.text or token.text in WORDS:
            self.tokens.fail(f"{token.text!r} cannot be a name", token)
        self.tokens.expect(":")
        return token

    def _parameter(self) -> TensorSpec | ScalarSpec:
        tokens = self.tokens
        name = self._new_name()
        if name.text in _OPTIONS_OF_A_CALL:
            tokens.fail(f"{name.text!r} is an option of every call; use another name", name)
        if tokens.peek(1).text == "[" and tokens.peek().text != "list":
            return self._declare_tensor(name, may_be_optional=True)
        kind = tokens.accept("int", "float", "bool", "str", "list")
        if kind is None:
            tokens.expected(
                "a tensor like T[M, N], or int, float, bool, str, list[int] or list[float]"
            )
        if kind == "list":
            tokens.expect("[")
            kind = f"{tokens.accept('int', 'float') or tokens.expected('int or float')}s"
            tokens.expect("]")
        spec = ScalarSpec(name.text, kind, optional=self._optional_mark())
        if tokens.accept("="):
            start = tokens.peek()
            value = self.listed(self.literal, "]") if tokens.accept("[") else self.literal()
            try:
                default = None if value is None else checked_scalar(spec, value)
            except SignatureError as error:
                tokens.fail(str(error), start)
            spec = ScalarSpec(name.text, kind, default, spec.optional or value is None)
        self.declared[name.text] = spec
        return spec

    def _optional_mark(self) -> bool:
        if self.tokens.accept("|"):
            self.tokens.expect("None")
            return True
        return bool(self.tokens.accept("?"))

    def _declare_tensor(self, name: Token, may_be_optional: bool = False) -> TensorSpec:
        tokens = self.tokens
        token = tokens.name("a type")
        dtype = find_dtype(token.text) or token.text
        if isinstance(dtype, str):
            if not (dtype[0].isupper() and dtype.isidentifier()):
                tokens.fail(
                    f"{dtype!r} is no type, and a type variable starts with a capital", token
                )
            self.type_variables.append(token)
        tokens.expect("[")
        dims = self.dims(model.MAX_RANK)
        if may_be_optional and sum(isinstance(dim, Star) for dim in dims) > 1:
            tokens.fail("an input's shape can have only one *", token)
        optional = may_be_optional and self._optional_mark()
        if may_be_optional and tokens.accept("="):
            tokens.expect("None")
            optional = True
        spec = self.declared[name.text] = TensorSpec(name.text, dtype, dims, optional)
        return spec

    def _output(self) -> TensorSpec:
        tokens = self.tokens
        if tokens.peek(1).text == ":":
            return self._declare_tensor(self._new_name())
        token = tokens.name("an output")
        updated = self.declared.get(token.text)
        if not isinstance(updated, TensorSpec) or updated.optional:
            tokens.fail(
                "write an output like y: T[N], or name a required input that it updates", token
            )
        return updated

    def _condition(self) -> None:
        tokens = self.tokens
        start = tokens.peek()
        if (start.text, tokens.peek(1).text) == ("aligned", "("):
            self._alignment()
            return
        if tokens.peek(1).text == "in":
            variable = tokens.name("a type variable")
            tokens.take()
            tokens.expect("(")
            self.choices[variable.text] = tuple(self.listed(self._concrete_type, ")"))
            if not self.choices[variable.text]:
                tokens.fail("name at least one type", start)
            return
        left = self.expression()
        relation = tokens.accept("==", "<=", ">=", "<", ">") or tokens.expected("a comparison")
        right = self.expression()
        text = f"{left} {relation} {right}"
        if relation in "<>":
            right = combine("sub" if relation == "<" else "add", right, 1)
            relation += "="
        self.conditions.append(Condition(left, relation, right, text))

    def _alignment(self) -> None:
        tokens = self.tokens
        names: list[Token] = []
        tokens.take(), tokens.take()
        while not names or tokens.peek().kind != "int":
            names.append(token := tokens.name("a tensor, or a number of bytes"))
            if not isinstance(self.declared.get(token.text), TensorSpec):
                tokens.fail(f"{token.text!r} is no tensor declared above", token)
            tokens.expect(",")
        token = tokens.take()
        if token.text not in (str(1 << power) for power in range(model.MAX_ALIGNMENT.bit_length())):
            tokens.fail(f"an alignment is a power of 2, up to {model.MAX_ALIGNMENT} bytes", token)
        tokens.accept(",")
        tokens.expect(")")
        for name in (each.text for each in names):
            self.alignments[name] = max(int(token.text), self.alignments.get(name, 1))

    def _concrete_type(self) -> DType:
        token = self.tokens.name("a type")
        return find_dtype(token.text) or self.tokens.fail(f"{token.text!r} is no type", token)

    def _check_names(self, inputs: list[TensorSpec], counts: Container[str]) -> None:
        fail = self.tokens.fail
        dims = [dim for each in inputs for dim in each.dims]
        starred = {dim.name for dim in dims if isinstance(dim, Star)}
        sizes = {
            name
            for dim in dims
            if not isinstance(dim, Star)
            for name, _ in model.solve(dim, Name(""))
        }
        for token in self.stars:
            if token.text not in starred or token.text in self.declared:
                fail(f"no input's shape defines *{token.text}", token)
        for token in self.elements:
            if self.kind_of(token.text) != "ints":
                fail(f"{token.text!r} is no list[int], so no element of it is a size", token)
        for token in (each for each in self.uses if each.text not in counts):
            declared = self.declared.get(token.text)
            if declared is None and token.text not in sizes | starred:
                fail(f"{token.text!r} is in no input's shape, and is no int parameter", token)
            if declared is not None and getattr(declared, "kind", None) != "int":
                fail(f"{token.text!r} is no whole number, so it cannot be in an expression", token)
        for token in self.type_variables:
            if token.text in self.declared:
                fail(f"{token.text!r} is both a type and a parameter", token)
            if token.text not in {each.dtype for each in inputs} | set(self.choices):
                fail(f"no input has the type {token.text}; add: where {token.text} in (...)", token)
        if unused := set(self.choices) - {token.text for token in self.type_variables}:
            fail(f"no tensor has the type {min(unused)}")


@functools.lru_cache(maxsize=256)
def _parse(text: str, is_one_of_several: bool) -> Signature:
    return _Parser(text, is_one_of_several).signature()


def parse_signature(text: str, *, is_one_of_several: bool = False) -> Signature:
    """Parses a signature. The call of one of several launches may leave outputs out."""
    if not isinstance(text, str):
        raise TypeError(f"a signature is a string, not {type(text).__name__}")
    return _parse(text, is_one_of_several)
