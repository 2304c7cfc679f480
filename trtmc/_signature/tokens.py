"""The words of a signature, and errors that point at one."""

import re
from dataclasses import dataclass
from typing import NoReturn

from trtmc.errors import SignatureError

MAX_LENGTH = 16384

_TOKEN = re.compile(
    r"""(?P<space>[\s\ufeff\u200b]+|\#[^\n]*)
      | (?P<float>(?:[0-9]+\.[0-9]*|\.[0-9]+)(?:[eE][-+]?[0-9]+)?|[0-9]+[eE][-+]?[0-9]+)
      | (?P<int>[0-9]+(?:_[0-9]+)*)
      | (?P<name>[A-Za-z_][A-Za-z0-9_]*(?:\.[A-Za-z_][A-Za-z0-9_]*)*)
      | (?P<string>"[^"\n\0]*"|'[^'\n\0]*')
      | (?P<mark>->|//|\*\*|==|<=|>=|[-+*/%<>()\[\],:;=?|×−→≤≥])""",  # noqa: RUF001
    re.VERBOSE,
)
_PLAIN = {"×": "*", "−": "-", "→": "->", "≤": "<=", "≥": ">="}  # noqa: RUF001


@dataclass(frozen=True)
class Token:
    kind: str
    text: str
    start: int


class Tokens:
    def __init__(self, text: str) -> None:
        if len(text) > MAX_LENGTH:
            raise SignatureError(
                f"the signature has {len(text)} characters; the limit is {MAX_LENGTH}"
            )
        self.text = text.lstrip("\ufeff").replace("\r\n", "\n").replace("\r", "\n")
        self._tokens = []
        self._position = start = 0
        while start < len(self.text):
            match = _TOKEN.match(self.text, start)
            if not match:
                self.fail(f"{self.text[start]!r} has no meaning here", Token("", "", start))
            if match.lastgroup != "space":
                self._tokens.append(
                    Token(match.lastgroup or "", _PLAIN.get(match[0], match[0]), start)
                )
            start = match.end()
        self._tokens.append(Token("end", "", len(self.text.rstrip())))

    def peek(self, ahead: int = 0) -> Token:
        return self._tokens[min(self._position + ahead, len(self._tokens) - 1)]

    def take(self) -> Token:
        token = self.peek()
        self._position += 1
        return token

    def accept(self, *texts: str) -> str | None:
        return self.take().text if self.peek().text in texts else None

    def expect(self, text: str) -> None:
        if not self.accept(text):
            self.expected(repr(text))

    def expected(self, what: str) -> NoReturn:
        found = self.peek()
        self.fail(f"expected {what}, but found {repr(found.text) if found.text else 'the end'}")

    def name(self, what: str) -> Token:
        if self.peek().kind != "name":
            self.expected(what)
        return self.take()

    def fail(self, cause: str, token: Token | None = None) -> NoReturn:
        start = (token or self.peek()).start
        before = self.text[:start].rpartition("\n")[2]
        line = before + self.text[start:].partition("\n")[0]
        number = self.text.count("\n", 0, start) + 1
        caret = " " * len(before.expandtabs()) + "^"
        raise SignatureError(f"signature, line {number}: {cause}\n  {line.expandtabs()}\n  {caret}")
