"""Makes a library from the prebuilt launcher, with no linker.

The launcher's last segment grows to hold the plans, the device code and the manifest. It also gets
new symbol tables, in which each function's name points at one of plugin/launcher/entries.S.
"""

import json
import struct
from collections.abc import Mapping, Sequence
from typing import Any

from trtmc._base.packaged import packaged
from trtmc._library.kernel_library import FUNCTION_PREFIX, MANIFEST_SYMBOL
from trtmc.errors import CompileError

MAX_FUNCTIONS = 1024
_ENTRY_BYTES = 16
_PAGE = 4096

_HEADER = struct.Struct("<32xQQ8xH2xHH")  # phoff, shoff, phnum, shnum, shstrndx
_SEGMENT = struct.Struct("<IIQQQQQQ")  # type, flags, offset, vaddr, paddr, filesz, memsz, align
_SECTION = struct.Struct("<IIQQQQIIQQ")  # name, type, flags, addr, offset, size, and four more
_SYMBOL = struct.Struct("<IBBHQQ")  # name, info, other, section, value, size
_ADDRESS, _OFFSET, _SIZE = 3, 4, 5
_GLOBAL_OBJECT, _GLOBAL_FUNCTION = 0x11, 0x12
_TAGS = {".hash": 4, ".dynstr": 5, ".dynsym": 6, ".gnu.version": 0x6FFFFFF0}
_STRSZ_TAG = 10


def _append(data: bytearray, more: Any, alignment: int) -> int:
    data += bytes(-len(data) % alignment)
    data += more
    return len(data) - len(more)


def launch_data(plans: Sequence[Mapping[str, Any]], in_place: bool = False) -> bytearray:
    """Returns what plain_launcher.cc reads. `in_place` leaves the device code where it lies."""
    if len(plans) > MAX_FUNCTIONS:
        raise CompileError(f"a library holds at most {MAX_FUNCTIONS} plain kernels; make several")
    data = bytearray(8 * len(plans))
    offsets: dict[int, int] = {}

    def text(record: Mapping[str, Any]) -> int:
        return _append(data, json.dumps(record, separators=(",", ":")).encode() + b"\0", 1)

    def variant(code: Any, limits: Any, **rest: Any) -> int:
        if in_place:
            import numpy as np

            return text(rest | {"address": np.frombuffer(code, np.uint8).ctypes.data})
        if id(code) not in offsets:
            offsets[id(code)] = _append(data, code, 64)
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


def _string_at(table: bytes, offset: int) -> bytes:
    return table[offset : table.index(0, offset)]


class _Image:
    def __init__(self) -> None:
        self.bytes = bytearray(packaged("lib/libtrtmc_launcher.so").read_bytes())
        segments, self._table, segment_count, count, names = _HEADER.unpack_from(self.bytes)
        self._segments = range(segments, segments + segment_count * _SEGMENT.size, _SEGMENT.size)
        table = self.bytes[self._table :][: count * _SECTION.size]
        headers = [list(each) for each in _SECTION.iter_unpack(table)]
        strings = bytes(self.bytes[headers[names][_OFFSET] :][: headers[names][_SIZE]])
        self.sections = {_string_at(strings, each[0]).decode(): each for each in headers}

    def content(self, name: str) -> bytes:
        start, size = self.sections[name][_OFFSET], self.sections[name][_SIZE]
        return bytes(self.bytes[start : start + size])

    def replace_last_segment(self, contents: Mapping[str, Any]) -> None:
        """Gives the last segment new contents.

        The first of the sections is the one that is there already.
        """
        address = self.sections[next(iter(contents))][_ADDRESS]
        start = _append(self.bytes, b"", _PAGE)
        for name, content in contents.items():
            offset = _append(self.bytes, content, 8)
            self.sections[name][_ADDRESS : _SIZE + 1] = (
                address + offset - start,
                offset,
                len(content),
            )
        for index, header in enumerate(self.sections.values()):
            _SECTION.pack_into(self.bytes, self._table + index * _SECTION.size, *header)
        for place in self._segments:
            segment = list(_SEGMENT.unpack_from(self.bytes, place))
            if segment[3] == address:
                segment[2], segment[5:7] = start, [len(self.bytes) - start] * 2
                _SEGMENT.pack_into(self.bytes, place, *segment)

    def set_dynamic(self, values: Mapping[int, int]) -> None:
        start = self.sections[".dynamic"][_OFFSET]
        for index, (tag, _) in enumerate(struct.iter_unpack("<QQ", self.content(".dynamic"))):
            if tag in values:
                struct.pack_into("<QQ", self.bytes, start + 16 * index, tag, values[tag])


def launcher_with(functions: Sequence[str], data: bytearray, manifest: bytes) -> bytearray:
    image = _Image()
    strings = image.content(".dynstr")
    symbols = list(_SYMBOL.iter_unpack(image.content(".dynsym")))
    (entries,) = (each for each in symbols if _string_at(strings, each[0]) == b"trtmc_entries")
    home = list(image.sections).index(".trtmc_data")
    address = image.sections[".trtmc_data"][_ADDRESS] + _append(data, manifest, 8)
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
            ".hash": _hash_table([_string_at(strings, each[0]) for each in symbols]),
            ".dynsym": b"".join(_SYMBOL.pack(*each) for each in symbols),
            ".dynstr": strings,
            ".gnu.version": image.content(".gnu.version") + b"\1\0" * len(added),
        }
    )
    moved = {tag: image.sections[name][_ADDRESS] for name, tag in _TAGS.items()}
    image.set_dynamic(moved | {_STRSZ_TAG: len(strings)})
    return image.bytes
