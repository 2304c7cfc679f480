"""The flags that put kernels into a model, which `build` and `rewrite` share."""

import argparse
import os
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

from trtmc._cli.arguments import UsageError, checking_usage, declare_kernels, named_kernels

if TYPE_CHECKING:
    from trtmc.byok.kernel import Kernel


def declare_replacing(parser: argparse.ArgumentParser) -> tuple[Any, Any, Any]:
    """Returns the groups of flags for replacing, for custom operators, and for searches."""
    replacing = parser.add_argument_group("replacing layers")
    replacing.add_argument(
        "--replace",
        nargs=3,
        action="append",
        default=[],
        metavar=("PATTERN", "LIBRARY", "FUNCTION"),
        help="put a kernel in place of each instance of a pattern",
    )
    replacing.add_argument(
        "--signature",
        nargs=2,
        action="append",
        default=[],
        metavar=("LIBRARY", "SIGNATURE"),
        help="for a library that carries none; LIBRARY:FUNCTION for one of its functions",
    )
    replacing.add_argument(
        "--cast", action="store_true", help="insert the casts that a kernel needs"
    )
    operators = parser.add_argument_group("custom operators", "NAME is a kernel's --byok-name.")
    operators.add_argument(
        "--padded",
        action="append",
        default=[],
        metavar="NAME",
        help="keep a kernel's counted outputs at the size of their bounds",
    )
    searches = parser.add_argument_group("kernels that have a search")
    searches.add_argument("--tuning-cache", metavar="FILE", help="as from trtmc tune")
    searches.add_argument(
        "--tuning-gpu", metavar="NAME", help="whose entries to use; by default, this machine's"
    )
    declare_kernels(
        parser, "Binds an ONNX model's custom operator, or names a kernel of --replace."
    )
    return replacing, operators, searches


def _signature_key(text: str) -> tuple[str, str]:
    library, colon, function = text.rpartition(":")
    if not colon or os.path.exists(text):
        library, function = text, ""
    return os.path.realpath(library), function


class KernelFlags:
    """What those flags say. Making it checks them, and reads no file.

    Attributes:
        operators: The library, function and name of each kernel that no --replace uses.
    """

    def __init__(self, options: argparse.Namespace) -> None:
        from trtmc.graph.patterns import parse_pattern

        with checking_usage():
            for pattern, _, _ in options.replace:
                parse_pattern(pattern)
        real, named = os.path.realpath, named_kernels(options)
        self._options = options
        self._signatures = {_signature_key(library): text for library, text in options.signature}
        self._names = {(real(library), function): name for library, function, name in named}
        replacing = {(real(library), function) for _, library, function in options.replace}
        self.operators = [each for each in named if (real(each[0]), each[1]) not in replacing]
        used = {key for pair in (*self._names, *replacing) for key in (pair, (pair[0], ""))}
        if unused := set(self._signatures) - used:
            raise UsageError(f"--signature names {min(unused)[0]}, which no kernel is taken from")
        self.check_operator_names(options.padded)

    def check_operator_names(self, names: list[str]) -> None:
        if unknown := set(names) - {name for _, _, name in self.operators}:
            raise UsageError(f"no custom operator's kernel has the --byok-name {min(unknown)}")

    def kernels(
        self, load: Callable[..., "Kernel"]
    ) -> tuple[list[tuple[str, "Kernel"]], list["Kernel"]]:
        """Returns each pattern with its kernel, and the custom operators' kernels."""

        def kernel(library: str, function: str, name: str | None = None) -> "Kernel":
            real = os.path.realpath(library)
            name = name or self._names.get((real, function))
            text = self._signatures.get((real, function), self._signatures.get((real, "")))
            found = load(library, function, name=name, signature=text)
            return found.padded() if name in self._options.padded else found

        swaps = [(pattern, kernel(*named)) for pattern, *named in self._options.replace]
        return swaps, [kernel(*each) for each in self.operators]
