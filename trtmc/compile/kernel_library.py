"""What a kernel library says about itself, read without running any of its code."""

import json
from dataclasses import dataclass
from pathlib import Path

from trtmc import elf
from trtmc.compile.manifest import MANIFEST_SYMBOL, MANIFEST_VERSION, functions_among
from trtmc.errors import KernelError


@dataclass(frozen=True)
class KernelLibrary:
    path: Path
    signatures: dict[str, str | None]  # for each function
    needs: list[str]


def read_library(path: Path) -> KernelLibrary:
    exports = elf.read_exports(path, MANIFEST_SYMBOL)
    functions = functions_among(exports.functions)
    declared = {}
    if exports.data is not None:
        try:
            manifest = json.loads(exports.data.rstrip(b"\0"))
            if manifest["version"] > MANIFEST_VERSION:
                raise KernelError(f"{path} was made by a newer trtmc; upgrade this one")
            declared = {name: entry["signature"] for name, entry in manifest["functions"].items()}
        except (ValueError, KeyError, TypeError, AttributeError, RecursionError) as error:
            raise KernelError(f"{path} has a damaged manifest ({error}); build it again") from None
    return KernelLibrary(path, {name: declared.get(name) for name in functions}, exports.needs)
