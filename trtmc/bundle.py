"""A model in one zip file: a manifest, engines and a tokenizer. docs/bundles.md has the format."""

import dataclasses
import json
import mmap
import os
import struct
import zipfile
import zlib
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from trtmc.device import Gpu
from trtmc.errors import BundleError
from trtmc.files import PathLike, atomic_write
from trtmc.records import from_record

FORMAT = "trtmc bundle"
VERSION = 1
_MANIFEST = "manifest.json"
_MAX_MANIFEST_BYTES = 1 << 26
_LOCAL_HEADER = struct.Struct("<4s22xHH")  # its mark, and the sizes of the name and the extras


@dataclass(frozen=True)
class KernelLayer:
    kernel: str
    layer: str
    replaces: list[str]
    table: list[str] = dataclasses.field(default_factory=list)  # a line for each row


@dataclass(frozen=True)
class EngineFacts:
    file: str
    inputs: dict[str, str]  # such as float16[?, 768]
    outputs: dict[str, str]
    kernel_layers: list[KernelLayer]


@dataclass(frozen=True)
class DecoderFacts:
    max_sequence_length: int
    max_batch_size: int
    vocab_size: int
    eos_token_ids: list[int]
    caches: dict[str, str]  # from each input to the output that updates it
    min_batch_size: int = 1  # of the step engine


@dataclass(frozen=True)
class Manifest:
    family: str
    task: str
    precision: str
    backend: str
    tensorrt_version: str
    gpu: Gpu | None  # none where TensorRT finishes the engine as it loads it
    kernels: list[str]
    engines: list[EngineFacts]
    decoder: DecoderFacts | None

    def record(self) -> dict[str, Any]:
        return {"format": FORMAT, "version": VERSION, **dataclasses.asdict(self)}


def write_bundle(path: PathLike, manifest: Manifest, members: Mapping[str, Any]) -> None:
    """Nothing is compressed, so an engine can be used where it lies."""
    text = json.dumps(manifest.record(), indent=1).encode()
    with atomic_write(path) as file, zipfile.ZipFile(file, "w") as archive:
        for name, data in {_MANIFEST: text, **members}.items():
            entry = zipfile.ZipInfo(name)
            entry.external_attr = 0o644 << 16
            archive.writestr(entry, data)


class Bundle:
    def __init__(self, path: PathLike) -> None:
        self.path = path
        if not os.path.isfile(path):
            raise FileNotFoundError(
                f"the bundle {path} does not exist; check the path, or build it"
            )
        with open(path, "rb") as file:
            if file.read(2) != b"PK":
                raise BundleError(f"{path} is no bundle; make one with trtmc build")
            try:
                self._entries = {
                    entry.filename: entry for entry in zipfile.ZipFile(file).infolist()
                }
            except (zipfile.BadZipFile, NotImplementedError, ValueError, OSError):
                raise self._damaged("it is cut short, or its directory cannot be read") from None
            self._data = memoryview(mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ))
        self.manifest = self._read_manifest()

    @property
    def names(self) -> Sequence[str]:
        return list(self._entries)

    def engine(self, index: int) -> memoryview:
        if index not in range(len(self.manifest.engines)):
            raise BundleError(f"{self.path} has no engine {index}; they are counted from 0")
        return self.member(self.manifest.engines[index].file)

    def member(self, name: str) -> memoryview:
        """A checked view of the file itself."""
        entry = self._entries.get(name)
        if entry is None:
            raise self._damaged(f"it has no {name}")
        if entry.compress_type != zipfile.ZIP_STORED:
            raise self._damaged(f"{name} is compressed")
        header = self._data[max(entry.header_offset, 0) :][: _LOCAL_HEADER.size]
        if len(header) == _LOCAL_HEADER.size:
            _, *sizes = _LOCAL_HEADER.unpack(header)
            data = self._data[entry.header_offset + len(header) + sum(sizes) :][: entry.file_size]
            if len(data) == entry.file_size and zlib.crc32(data) == entry.CRC:
                return data
        raise self._damaged(f"{name} fails its checksum")

    def _damaged(self, cause: str) -> BundleError:
        return BundleError(f"{self.path} is damaged: {cause}; copy or build it again")

    def _read_manifest(self) -> Manifest:
        data = self.member(_MANIFEST)
        try:
            if len(data) > _MAX_MANIFEST_BYTES:
                raise ValueError(f"it has over {_MAX_MANIFEST_BYTES} bytes")
            record = json.loads(bytes(data))
            if not isinstance(record, dict) or record.get("format") != FORMAT:
                raise BundleError(f"{self.path} is no bundle; make one with trtmc build")
            if record.get("version") != VERSION:
                raise BundleError(
                    f"{self.path} has format version {record.get('version')}, but this trtmc reads "
                    f"{VERSION}; upgrade trtmc"
                )
            manifest = from_record(Manifest, record)
            if not manifest.engines:
                raise ValueError("it lists no engine")
        except (ValueError, RecursionError) as error:
            raise self._damaged(f"its manifest cannot be read ({error})") from None
        return manifest
