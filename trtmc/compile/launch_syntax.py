"""Reads a launch as CUDA or Triton writes it: `k<<<grid, block>>>(x, N)` or `k[grid](x, N)`."""

import re
from collections.abc import Iterator
from dataclasses import dataclass

from trtmc._signature.tokens import MAX_LENGTH
from trtmc.compile.launch_plan import Launch
from trtmc.errors import SignatureError

_CUDA = re.compile(r"([^()\[\]]+?)<<<(.*)>>>\s*\((.*)\)", re.DOTALL)
_TRITON = re.compile(r"([^()\[\]<>]+)\[(.*?)\]\s*\((.*)\)", re.DOTALL)
_KEYWORD = re.compile(r"(\w+)\s*=(?!=)(.*)", re.DOTALL)
_STRING_OR_MARK = re.compile(r""""[^"]*"|'[^']*'|[()\[\],]""")


@dataclass(frozen=True)
class CudaLaunch:
    kernel: str
    call: str
    sizes: Launch


@dataclass(frozen=True)
class TritonLaunch:
    kernel: str
    call: str
    grid: str
    keywords: dict[str, str]


def _marks(text: str) -> Iterator[tuple[re.Match[str], int]]:
    """Yields each bracket, comma and string, with the depth of brackets after it."""
    depth = 0
    for mark in _STRING_OR_MARK.finditer(text):
        depth += (mark[0] in ("(", "[")) - (mark[0] in (")", "]"))
        if depth < 0:
            raise SignatureError(f"the brackets of {text!r} do not match")
        yield mark, depth


def _split(text: str) -> list[str]:
    commas = [mark.start() for mark, depth in _marks(text) if mark[0] == "," and depth == 0]
    bounds = zip([-1, *commas], [*commas, len(text)], strict=True)
    items = [text[start + 1 : end].strip() for start, end in bounds]
    return items if items[-1] else items[:-1]


def _extents(text: str) -> str:
    """Returns sizes without any `dim3(...)` or parentheses around them all."""
    own = text.strip().removeprefix("dim3").lstrip()
    first_end = next((mark.end() for mark, depth in _marks(own) if depth == 0), 0)
    return own[1:-1] if own.startswith("(") and first_end == len(own) else text


def parse_launch(text: str) -> CudaLaunch | TritonLaunch:
    if not isinstance(text, str) or len(text) > MAX_LENGTH:
        raise SignatureError(f"a launch is text of at most {MAX_LENGTH} characters: {text!r:.80}")
    own = text.strip().removesuffix(";").rstrip()
    if parts := _CUDA.fullmatch(own):
        if len(sizes := _split(parts[2])) not in (2, 3):
            raise SignatureError(
                f"{text!r} needs a grid, a block and any shared memory, and no stream; write "
                "several sizes as dim3(a, b)"
            )
        launch = Launch(_extents(sizes[0]), _extents(sizes[1]), None, sizes[2] if sizes[2:] else 0)
        return CudaLaunch(parts[1].strip(), ", ".join(_split(parts[3])), launch)
    if not (parts := _TRITON.fullmatch(own)):
        raise SignatureError(
            f"{text!r} is no launch; write kernel<<<grid, block>>>(arguments) for CUDA C++, or "
            "kernel[grid](arguments) for Triton"
        )
    items = {each: _KEYWORD.fullmatch(each) for each in _split(parts[3])}
    call = [each for each in _split(parts[3]) if not items[each]]
    keywords = {each[1]: each[2].strip() for each in items.values() if each}
    return TritonLaunch(parts[1].strip(), ", ".join(call), _extents(parts[2]), keywords)
