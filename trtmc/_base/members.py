"""The files of a bundle, read in place from a zip file or a folder."""

import hashlib
import mmap
import os
import re
import struct
import zipfile
import zlib
from collections.abc import Mapping
from pathlib import Path

from trtmc._base.files import PathLike
from trtmc._base.overwrites import note_input
from trtmc.errors import BundleError

MANIFEST = "manifest.json"
PLAN = "model.plan"  # in an exported folder. Triton Inference Server looks for that name.
CHECKSUMS = "SHA256SUMS"  # in an exported folder, as sha256sum writes it
_LOCAL_HEADER = struct.Struct("<4s22xHH")  # its mark, and the sizes of the name and the extras


def damaged(path: PathLike, cause: str) -> BundleError:
    return BundleError(f"{path} is damaged: {cause}; copy or build it again")


def checksums_of(files: Mapping[str, bytes | memoryview]) -> bytes:
    lines = (f"{hashlib.sha256(data).hexdigest()}  {name}\n" for name, data in files.items())
    return "".join(lines).encode()


def _mapped(path: PathLike) -> memoryview:
    note_input(path, "bundle")
    with open(path, "rb") as file:
        if os.fstat(file.fileno()).st_size == 0:
            return memoryview(b"")
        return memoryview(mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ))


class ZipMembers:
    def __init__(self, path: PathLike) -> None:
        self._path, self._data = path, _mapped(path)
        if bytes(self._data[:2]) != b"PK":
            raise BundleError(f"{path} is no bundle and no plan; make one with trtmc build")
        try:
            with zipfile.ZipFile(path) as archive:
                self._entries = {entry.filename: entry for entry in archive.infolist()}
        except (zipfile.BadZipFile, NotImplementedError, ValueError, OSError):
            raise damaged(path, "it is cut short, or its directory cannot be read") from None
        self.names = list(self._entries)

    def read(self, name: str) -> memoryview:
        entry = self._entries.get(name)
        if entry is None:
            raise damaged(self._path, f"it has no {name}")
        if entry.compress_type != zipfile.ZIP_STORED:
            raise damaged(self._path, f"{name} is compressed")
        header = self._data[max(entry.header_offset, 0) :][: _LOCAL_HEADER.size]
        if len(header) == _LOCAL_HEADER.size:
            _, *sizes = _LOCAL_HEADER.unpack(header)
            data = self._data[entry.header_offset + len(header) + sum(sizes) :][: entry.file_size]
            if len(data) == entry.file_size and zlib.crc32(data) == entry.CRC:
                return data
        raise damaged(self._path, f"{name} fails its checksum")

    def check_all(self) -> None:
        for name in self.names:
            self.read(name)


class FolderMembers:
    """The files of an exported folder. Each that has a checksum is checked as it is first used."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self._unchecked: dict[str, str] = {}
        self.names = sorted(each.name for each in folder.iterdir() if each.is_file())
        if CHECKSUMS in self.names:
            self._unchecked = self._read_checksums()

    def _read_checksums(self) -> dict[str, str]:
        digests = {}
        for line in bytes(self.read(CHECKSUMS)).decode("utf-8-sig", "replace").splitlines():
            if not (parts := re.fullmatch(r"([0-9a-f]{64}) [ *](.+)", line)):
                raise damaged(self.folder, f"its {CHECKSUMS} cannot be read")
            digests[parts[2]] = parts[1]
            note_input(self.path_of(parts[2]), "bundle")
        return digests

    def path_of(self, name: str) -> Path:
        if os.path.isabs(name) or ".." in name.split("/") or "\0" in name:
            raise damaged(self.folder, f"it names {name!r}, which is outside it")
        if not os.path.isfile(path := self.folder / name):
            raise damaged(self.folder, f"it has no {name}")
        if expected := self._unchecked.get(name):
            if hashlib.sha256(_mapped(path)).hexdigest() != expected:
                raise damaged(self.folder, f"{name} fails its checksum in {CHECKSUMS}")
            self._unchecked.pop(name, None)
        return path

    def read(self, name: str) -> memoryview:
        return _mapped(self.path_of(name))

    def check_all(self) -> None:
        for name in list(self._unchecked):
            self.path_of(name)


class PlanMembers:
    """A bare plan, as the one file of a bundle."""

    def __init__(self, path: PathLike) -> None:
        self._data, self.names = _mapped(path), [PLAN]

    def read(self, _name: str) -> memoryview:
        return self._data

    def check_all(self) -> None:
        """Only TensorRT can check a plan."""


def is_plan(start: bytes | memoryview) -> bool:
    """Whether a file starts as TensorRT's plans do: with a letter, `trt` and zeros."""
    return bytes(start[1:8]) == b"trt\0\0\0\0"


def _exported_folder(folder: Path) -> Path:
    """Returns the folder itself, or the latest version in a model repository or in one model."""
    if (folder / MANIFEST).is_file():
        return folder
    found = (each.parent for up in ("*", "*/*") for each in folder.glob(f"{up}/{MANIFEST}"))
    versions = [each for each in found if each.name.isdecimal()]
    if not versions:
        raise BundleError(f"{folder} has no {MANIFEST}; name a bundle, or an exported folder")
    if len(models := sorted({str(each.parent) for each in versions})) > 1:
        raise BundleError(f"{folder} has several models; name one of {', '.join(models)}")
    return max(versions, key=lambda each: int(each.name))


def open_members(path: PathLike) -> ZipMembers | FolderMembers | PlanMembers:
    if os.path.isdir(path):
        return FolderMembers(_exported_folder(Path(path).absolute()))
    if not os.path.isfile(path):
        raise FileNotFoundError(f"the bundle {path} does not exist; check the path, or build it")
    return PlanMembers(path) if is_plan(_mapped(path)) else ZipMembers(path)
