"""Makes a library from the prebuilt launcher, with no linker.

The launcher's last segment grows to hold the plans, the device code and the manifest. It also gets
new symbol tables, in which each function's name points at one of plugin/launcher/entries.S.
"""

import json
import struct
from collections.abc import Mapping, Sequence
from typing import Any

from trtmc._base.packaged import packaged
from trtmc._library.elf_image import ADDRESS, ElfImage, append, string_at
from trtmc._library.kernel_library import FUNCTION_PREFIX, MANIFEST_SYMBOL
from trtmc.errors import CompileError

MAX_FUNCTIONS = 1024
_ENTRY_BYTES = 16

_SYMBOL = struct.Struct("<IBBHQQ")  # name, info, other, section, value, size
_GLOBAL_OBJECT, _GLOBAL_FUNCTION = 0x11, 0x12
_TAGS = {".hash": 4, ".dynstr": 5, ".dynsym": 6, ".gnu.version": 0x6FFFFFF0}
_STRSZ_TAG = 10


def launch_data(plans: Sequence[Mapping[str, Any]], in_place: bool = False) -> bytearray:
    """Returns what plain_launcher.cc reads. `in_place` leaves the device code where it lies."""
    if len(plans) > MAX_FUNCTIONS:
        raise CompileError(f"a library holds at most {MAX_FUNCTIONS} plain kernels; make several")
    data = bytearray(8 * len(plans))
    offsets: dict[int, int] = {}

    def text(record: Mapping[str, Any]) -> int:
        return append(data, json.dumps(record, separators=(",", ":")).encode() + b"\0", 1)

    def variant(code: Any, limits: Any, **rest: Any) -> int:
        if in_place:
            import numpy as np

            return text(rest | {"address": np.frombuffer(code, np.uint8).ctypes.data})
        if id(code) not in offsets:
            offsets[id(code)] = append(data, code, 64)
        return text(rest | {"offset": offsets[id(code)]})

    for index, plan in enumerate(plans):
        launches = [[variant(**each) for each in own] for own in plan["launches"]]
        offset = text({**plan, "launches": launches})
        struct.pack_into("<Q", data, 8 * index, offset)
    return data


def _hash_table(names: Sequence[bytes]) -> bytes:
    buckets, chains = [0] * len(names), [0] * len(names)
    for index, name in enumerate(names):
        value = 0
        for byte in name:
            value = ((value << 4) + byte) & 0xFFFFFFFF
            value = (value ^ (value >> 24 & 0xF0)) & 0x0FFFFFFF
        if index:
            chains[index], buckets[value % len(names)] = buckets[value % len(names)], index
    return struct.pack(f"<{2 + 2 * len(names)}I", len(names), len(names), *buckets, *chains)


def launcher_with(functions: Sequence[str], data: bytearray, manifest: bytes) -> bytearray:
    image = ElfImage(packaged("lib/libtrtmc_launcher.so"))
    strings = image.content(".dynstr")
    symbols = list(_SYMBOL.iter_unpack(image.content(".dynsym")))
    (entries,) = (each for each in symbols if string_at(strings, each[0]) == b"trtmc_entries")
    home = list(image.sections).index(".trtmc_data")
    address = image.sections[".trtmc_data"][ADDRESS] + append(data, manifest, 8)
    added = {MANIFEST_SYMBOL: (_GLOBAL_OBJECT, 0, home, address, len(manifest))}
    for index, name in enumerate(functions):
        entry = entries[4] + _ENTRY_BYTES * index
        added[FUNCTION_PREFIX + name] = (_GLOBAL_FUNCTION, 0, entries[3], entry, _ENTRY_BYTES)
    for name, rest in added.items():
        symbols.append((len(strings), *rest))
        strings += name.encode() + b"\0"
    image.replace_last_segment(
        {
            ".trtmc_data": data,
            ".hash": _hash_table([string_at(strings, each[0]) for each in symbols]),
            ".dynsym": b"".join(_SYMBOL.pack(*each) for each in symbols),
            ".dynstr": strings,
            ".gnu.version": image.content(".gnu.version") + b"\1\0" * len(added),
        }
    )
    moved = {tag: image.sections[name][ADDRESS] for name, tag in _TAGS.items()}
    image.set_dynamic(moved | {_STRSZ_TAG: len(strings)})
    return image.bytes
