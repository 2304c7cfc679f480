"""What a kernel library says about itself, read without running any of its code."""

import json
import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from pathlib import Path

from trtmc._base import elf
from trtmc._base.log import warn
from trtmc._signature.limits import LaunchLimits
from trtmc._signature.search import Search
from trtmc.errors import KernelError

FUNCTION_PREFIX = "__tvm_ffi_"
MANIFEST_SYMBOL = "trtmc_manifest"
MANIFEST_VERSION = 3  # one with no listed configs is written as 2, and with no search as 1
_ON_EVERY_HOST = re.compile(
    r"(ld-linux-(x86-64|aarch64)|lib(c|cuda|dl|gcc_s|m|pthread|rt|stdc\+\+|tvm_ffi))\.so[.0-9]*"
)


@dataclass(frozen=True)
class KernelLibrary:
    path: Path
    signatures: dict[str, str | None]  # for each function
    needs: list[str]
    searches: dict[str, Search]
    launches: dict[str, tuple[LaunchLimits, ...]]  # of the plain kernels


def functions_among(symbols: Iterable[str]) -> list[str]:
    """Returns the TVM-FFI functions. Its data has the same prefix, with one more underscore."""
    found = (re.fullmatch(f"{FUNCTION_PREFIX}([^_.][^.]*)", each) for each in symbols)
    return sorted(each[1] for each in found if each)


def variant_names(searches: Mapping[str, Search]) -> set[str]:
    return {name + suffix for name, s in searches.items() for suffix in s.variants if suffix}


def read_library(path: Path) -> KernelLibrary:
    exports = elf.read_exports(path, MANIFEST_SYMBOL)
    functions = functions_among(exports.functions)
    declared, searches, launches = {}, {}, {}
    if exports.data is not None:
        try:
            manifest = json.loads(exports.data.rstrip(b"\0"))
            if manifest["version"] > MANIFEST_VERSION:
                raise KernelError(f"{path} was made by a newer trtmc; upgrade this one")
            entries = manifest["functions"].items()
            declared = {name: entry.get("signature") for name, entry in entries}
            searches = {n: Search.from_record(e["search"]) for n, e in entries if "search" in e}
            launches = {
                name: tuple(map(LaunchLimits.from_record, entry.get("launches", ())))
                for name, entry in entries
            }
        except (
            ValueError,
            OverflowError,
            KeyError,
            TypeError,
            AttributeError,
            RecursionError,
        ) as error:
            raise KernelError(f"{path} has a damaged manifest ({error}); build it again") from None
    variants = variant_names(searches)
    signatures = {name: declared.get(name) for name in functions if name not in variants}
    return KernelLibrary(path, signatures, exports.needs, searches, launches)


def warn_of_other_needs(kernel_name: str, path: Path, holder: str) -> None:
    """Names the libraries that a kernel needs, and that a host may lack."""
    if others := [each for each in read_library(path).needs if not _ON_EVERY_HOST.fullmatch(each)]:
        warn(f"{kernel_name} needs {', '.join(others)}, which {holder} will not hold")
