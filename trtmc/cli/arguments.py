"""Flags that several subcommands have."""

import argparse
import ast
import contextlib
from collections.abc import Iterator, Sequence
from typing import Any


class UsageError(Exception):
    """The flags are wrong, whatever the files hold."""


@contextlib.contextmanager
def checking_usage() -> Iterator[None]:
    try:
        yield
    except ValueError as error:
        raise UsageError(str(error)) from None


def literal(text: str) -> Any:
    """A value as Python would write it, or else the text."""
    try:
        return ast.literal_eval(text.strip())
    except (ValueError, SyntaxError, TypeError, RecursionError, MemoryError):
        return text.strip()


def assignments(texts: Sequence[str]) -> dict[str, str]:
    found = {}
    for text in texts:
        name, equals, value = (each.strip() for each in text.partition("="))
        if not (name and equals) or name in found:
            raise UsageError(f"{text!r} must be NAME=VALUE, with each name once")
        found[name] = value
    return found


def declare_kernels(parser: argparse.ArgumentParser, purpose: str) -> None:
    group = parser.add_argument_group("kernels", f"{purpose} Repeat all three for each kernel.")
    for flag, about in (
        ("library", "a TVM-FFI library"),
        ("function", "a function that it exports"),
        ("name", "the name that the model knows it by"),
    ):
        group.add_argument(
            f"--byok-{flag}", action="append", default=[], metavar=flag.upper(), help=about
        )


def named_kernels(options: argparse.Namespace) -> list[tuple[str, str, str]]:
    """Each one's library, function and name."""
    lists = options.byok_library, options.byok_function, options.byok_name
    if len(set(map(len, lists))) > 1:
        raise UsageError(
            "give --byok-library, --byok-function and --byok-name once for each kernel"
        )
    return list(zip(*lists, strict=True))
