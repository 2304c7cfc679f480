"""Reads a shared library without loading it."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any


@dataclass(frozen=True)
class Exports:
    functions: list[str]
    needs: list[str]  # the libraries that it depends on
    data: bytes | None  # of the symbol that was asked for


def _read(library: Any, size: int, data_symbol: str | None) -> Exports:
    segments = list(library.iter_segments())
    if library["e_type"] != "ET_DYN" or max(s["p_offset"] + s["p_filesz"] for s in segments) > size:
        raise ValueError("it is cut short, or is another kind of ELF file")
    (dynamic,) = (segment for segment in segments if segment["p_type"] == "PT_DYNAMIC")
    functions, data = [], None
    for symbol in dynamic.iter_symbols():
        if symbol["st_shndx"] == "SHN_UNDEF":
            continue
        if symbol.name == data_symbol:
            library.stream.seek(
                next(library.address_offsets(symbol["st_value"], symbol["st_size"]))
            )
            data = library.stream.read(symbol["st_size"])
        elif symbol["st_info"]["type"] == "STT_FUNC":
            functions.append(symbol.name)
    return Exports(functions, [tag.needed for tag in dynamic.iter_tags("DT_NEEDED")], data)


def read_exports(path: Path, data_symbol: str | None = None) -> Exports:
    from elftools.elf.elffile import ELFFile  # the Bazel rules compile without it

    with path.open("rb") as file:
        try:
            return _read(ELFFile(file), path.stat().st_size, data_symbol)
        except Exception as error:  # damaged input makes the parser raise nearly anything
            raise ValueError(f"{path} is not a whole shared library: {error}") from None


def machine_of(path: Path) -> str:
    """Returns the processor that a library is for, as `uname -m` names it."""
    with path.open("rb") as file:
        number = int.from_bytes(file.read(20)[18:], "little")
    return {62: "x86_64", 183: "aarch64"}.get(number, f"the ELF machine {number}")
