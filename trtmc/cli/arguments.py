"""Flags that several subcommands have."""

import argparse
import contextlib
from collections.abc import Iterator


class UsageError(Exception):
    """The flags are wrong, whatever the files hold."""


@contextlib.contextmanager
def checking_usage() -> Iterator[None]:
    try:
        yield
    except ValueError as error:
        raise UsageError(str(error)) from None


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
