"""Flags that several subcommands have."""

import argparse
import ast
import contextlib
import os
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
    """Reads a value as Python would write it, or else returns the text."""
    try:
        return ast.literal_eval(text.strip())
    except (ValueError, SyntaxError, TypeError, RecursionError, MemoryError):
        return text.strip()


def literals(text: str) -> list[Any]:
    """Reads values with commas between them. A comma may also follow the last."""
    texts = text.strip().removesuffix(",").split(",")
    if not all(each.strip() for each in texts):
        raise UsageError(f"{text!r} has an empty value; write the values like 8,16")
    return list(map(literal, texts))


def assignments(texts: Sequence[str]) -> dict[str, str]:
    found = {}
    for text in texts:
        name, equals, value = (each.strip() for each in text.partition("="))
        if not (name and equals) or name in found:
            raise UsageError(f"{text!r} must be NAME=VALUE, with each name once")
        found[name] = value
    return found


def printable(line: str) -> str:
    """Escapes control characters, so that a file's text cannot steer the terminal."""
    return "".join(char if char.isprintable() else repr(char)[1:-1] for char in line)


def declare_problem(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add(
        "settings",
        nargs="*",
        metavar="NAME=VALUE",
        help="for the signature's names, as in M=1..4096 N=768 T=fp16 eps=1e-6 bias=True",
    )
    add("--function", metavar="NAME", help="by default the only one, or run")
    add("--signature", help="for a library that carries none")
    add("--inputs", metavar="FILE", help="values for inputs, as .npz or .safetensors")


def _setting(text: str) -> Any:
    minimum, dots, maximum = text.partition("..")
    is_range = dots and minimum.isdecimal() and maximum.isdecimal()
    return (int(minimum), int(maximum)) if is_range else literal(text)


def problem_of(options: argparse.Namespace) -> dict[str, Any]:
    """Returns the keywords of Tuner.tune."""
    from trtmc._base.tensor_files import read_tensors

    given = {name: _setting(text) for name, text in assignments(options.settings).items()}
    return given | (read_tensors(options.inputs) if options.inputs else {})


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
    """Returns the library, function and name of each kernel that the --byok flags give."""
    lists = options.byok_library, options.byok_function, options.byok_name
    if len(set(map(len, lists))) > 1:
        raise UsageError(
            "give --byok-library, --byok-function and --byok-name once for each kernel"
        )
    return list(zip(*lists, strict=True))


def declare_target(parser: argparse.ArgumentParser) -> None:
    about = "where pip has installed trtmc for the machine that will run it"
    parser.add_argument("--target-packages", metavar="DIR", help=about)


def declare_trust(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--trust-kernels", action="store_true", help="run the native code that the bundle holds"
    )
    declare_kernels(parser, "A bundle loads no native code by itself.")


def kernels_by_name(options: argparse.Namespace) -> dict[str, tuple[str, str]]:
    found: dict[str, tuple[str, str]] = {}
    for library, function, name in named_kernels(options):
        first = found.setdefault(name, (library, function))
        if (os.path.realpath(first[0]), first[1]) != (os.path.realpath(library), function):
            raise UsageError(f"{name} cannot be a function of both {first[0]} and {library}")
    return found
