"""What a kernel library says about itself, read without running any of its code."""

import json
import re
import struct
from dataclasses import dataclass
from pathlib import Path

from trtmc import elf
from trtmc.compilers.manifest import MANIFEST_SYMBOL, MANIFEST_VERSION
from trtmc.errors import KernelError

_FUNCTION_PREFIX = "__tvm_ffi_"
_FATBIN = struct.Struct("<IHHQ")  # magic, version, the header's size, the entries' size
_ENTRY = struct.Struct(
    "<HxxIQ12xI8xQ"
)  # kind, the header's size, the code's size, capability, flags
_CUBIN_START = re.compile(rb"\x7fELF\x02\x01\x01[\x33\x41].{8}\x02\x00\xbe\x00", re.DOTALL)
_PTX = 1
_SUFFIXES = {0x100000: "a", 0x200000: "f"}


@dataclass(frozen=True)
class KernelLibrary:
    path: Path
    signatures: dict[str, str | None]  # for each function
    needs: list[str]


def read_library(path: Path) -> KernelLibrary:
    exports = elf.read_exports(path, MANIFEST_SYMBOL)
    functions = [
        symbol.removeprefix(_FUNCTION_PREFIX)
        for symbol in sorted(exports.functions)
        if symbol.startswith(_FUNCTION_PREFIX) and not symbol.startswith(_FUNCTION_PREFIX + "_")
    ]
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


def architectures_in(data: bytes) -> list[str]:
    """Such as sm_90a for a cubin and compute_120 for PTX, from any library, fatbin or cubin."""
    found: set[tuple[bool, int, str]] = set()
    for match in re.finditer(re.escape(struct.pack("<IHH", 0xBA55ED50, 1, _FATBIN.size)), data):
        offset = match.start() + _FATBIN.size
        end = offset + _FATBIN.unpack_from(data, match.start())[3] if offset <= len(data) else 0
        while offset + _ENTRY.size <= end <= len(data):
            kind, header, size, capability, flags = _ENTRY.unpack_from(data, offset)
            suffix = "".join(letter for bit, letter in _SUFFIXES.items() if flags & bit)
            found.add((kind == _PTX, capability, suffix))
            offset += max(header + size, _ENTRY.size)
    if not found:
        for match in _CUBIN_START.finditer(data):
            flags = int.from_bytes(data[match.start() + 48 : match.start() + 52], "little")
            found.add((False, (flags >> 8 if match[0][7] == 0x41 else flags) & 0xFF, ""))
    return [
        f"{'compute' if ptx else 'sm'}_{number}{suffix}" for ptx, number, suffix in sorted(found)
    ]
