"""Gives a prebuilt library new data, with no linker. Its last segment is made for that."""

import struct
from collections.abc import Mapping
from pathlib import Path
from typing import Any

_HEADER = struct.Struct("<32xQQ8xH2xHH")  # phoff, shoff, phnum, shnum, shstrndx
_SEGMENT = struct.Struct("<IIQQQQQQ")  # type, flags, offset, vaddr, paddr, filesz, memsz, align
_SECTION = struct.Struct("<IIQQQQIIQQ")  # name, type, flags, addr, offset, size, and four more
ADDRESS, _OFFSET, _SIZE = 3, 4, 5


def append(data: bytearray, more: Any, alignment: int) -> int:
    data += bytes(-len(data) % alignment)
    data += more
    return len(data) - len(more)


def string_at(table: bytes, offset: int) -> bytes:
    return table[offset : table.index(0, offset)]


class ElfImage:
    def __init__(self, path: Path) -> None:
        self.bytes = bytearray(path.read_bytes())
        segments, self._table, segment_count, count, names = _HEADER.unpack_from(self.bytes)
        self._segments = range(segments, segments + segment_count * _SEGMENT.size, _SEGMENT.size)
        table = self.bytes[self._table :][: count * _SECTION.size]
        headers = [list(each) for each in _SECTION.iter_unpack(table)]
        strings = bytes(self.bytes[headers[names][_OFFSET] :][: headers[names][_SIZE]])
        self.sections = {string_at(strings, each[0]).decode(): each for each in headers}

    def content(self, name: str) -> bytes:
        start, size = self.sections[name][_OFFSET], self.sections[name][_SIZE]
        return bytes(self.bytes[start : start + size])

    def replace_last_segment(self, contents: Mapping[str, Any]) -> None:
        """Gives the last segment new contents.

        The first of the sections is the one that is there already.
        """
        address = self.sections[next(iter(contents))][ADDRESS]
        segments = {at: list(_SEGMENT.unpack_from(self.bytes, at)) for at in self._segments}
        ((place, segment),) = (each for each in segments.items() if each[1][3] == address)
        start = append(self.bytes, b"", segment[7])
        for name, content in contents.items():
            offset = append(self.bytes, content, 8)
            self.sections[name][ADDRESS : _SIZE + 1] = (
                address + offset - start,
                offset,
                len(content),
            )
        for index, header in enumerate(self.sections.values()):
            _SECTION.pack_into(self.bytes, self._table + index * _SECTION.size, *header)
        segment[2], segment[5:7] = start, [len(self.bytes) - start] * 2
        _SEGMENT.pack_into(self.bytes, place, *segment)

    def set_dynamic(self, values: Mapping[int, int]) -> None:
        start = self.sections[".dynamic"][_OFFSET]
        for index, (tag, _) in enumerate(struct.iter_unpack("<QQ", self.content(".dynamic"))):
            if tag in values:
                struct.pack_into("<QQ", self.bytes, start + 16 * index, tag, values[tag])
