"""A model's manifest, engines and tokenizer. docs/bundles.md has the format."""

import dataclasses
import json
import zipfile
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from trtmc._base.files import PathLike, atomic_write
from trtmc._base.members import MANIFEST, PLAN, PlanMembers, damaged, open_members
from trtmc._base.records import JsonFormat, OtherFormatError, OtherVersionError
from trtmc._cuda.device import Gpu
from trtmc._tensorrt.kernel_layer import BUILT_IN_KERNELS
from trtmc._tensorrt.plan_contents import backend_of, stored_layers
from trtmc.errors import BundleError

FORMAT = JsonFormat("trtmc bundle", version=2, max_bytes=1 << 26)
WEIGHTS = "weights.bin"
BARE_PLAN = "plan"  # the family of one that another builder wrote
TOKENIZER_FILES = (
    "tokenizer.json",
    "tokenizer_config.json",
    "special_tokens_map.json",
    "chat_template.jinja",
)


@dataclass(frozen=True)
class KernelLayer:
    kernel: str
    layer: str
    replaces: list[str]
    table: list[str] = dataclasses.field(default_factory=list)  # a line for each row
    # What the layer passes to the kernel: each a tensor's type, or the kind of a scalar.
    arguments: list[str] = dataclasses.field(default_factory=list)


@dataclass(frozen=True)
class Port:
    """An input or output as TensorRT shows it to any host."""

    name: str
    is_input: bool
    dtype: str
    shape: list[int]
    is_shape: bool = False  # whether its values are sizes
    aliases: str | None = None  # the input whose address it must have


@dataclass(frozen=True)
class EngineFacts:
    file: str
    inputs: dict[str, str]  # such as float16[?, 768]
    outputs: dict[str, str]
    kernel_layers: list[KernelLayer]
    id: str = ""
    ports: list[Port] | None = None  # none if the engine could not be loaded where it was built


@dataclass(frozen=True)
class DecoderFacts:
    max_sequence_length: int
    max_batch_size: int
    vocab_size: int
    eos_token_ids: list[int]
    caches: dict[str, str]  # from each input to the output that updates it
    min_batch_size: int = 1  # of the step engine
    max_prefill_length: int | None = None  # if it is less than max_sequence_length


@dataclass(frozen=True)
class WeightFacts:
    size: int  # in bytes
    networks: list[str]  # a digest of each engine's network, as its family made it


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
    weights: WeightFacts | None = None  # if they are outside the engines

    def record(self) -> dict[str, Any]:
        """Returns it in the lowest version that can say it, which older releases then read."""
        record = FORMAT.header | dataclasses.asdict(self)
        if not (self.weights or (self.decoder and self.decoder.max_prefill_length)):
            del record["weights"]
            (record["decoder"] or {}).pop("max_prefill_length", None)
            record["version"] = 1
        return record

    def text(self) -> bytes:
        return json.dumps(self.record(), indent=1).encode()


def write_bundle(path: PathLike, manifest: Manifest, members: Mapping[str, Any]) -> None:
    """Writes a bundle with nothing compressed, so that an engine can be used where it lies.

    A member is bytes, or an iterator over blocks of them.
    """
    with atomic_write(path) as file, zipfile.ZipFile(file, "w") as archive:
        for name, data in {MANIFEST: manifest.text(), **members}.items():
            entry = zipfile.ZipInfo(name)
            entry.external_attr = 0o644 << 16
            if isinstance(data, Iterator):
                with archive.open(entry, "w", force_zip64=True) as member:
                    member.writelines(data)
            else:
                archive.writestr(entry, data)


def _manifest_of_plan(path: PathLike, plan: memoryview) -> Manifest:
    """Returns what a plan tells with no GPU, which is neither its tensors nor its layers' names."""
    try:
        stored = [each for each in stored_layers(plan) if each.kernel not in BUILT_IN_KERNELS]
    except ValueError as error:
        raise damaged(path, str(error)) from None
    if len(ids := {each.engine_id for each in stored}) > 1:
        raise BundleError(f"{path} has layers from several models; rewrite the whole model at once")
    layers = [KernelLayer(x.kernel, f"{x.kernel}/{i}", [], x.configs) for i, x in enumerate(stored)]
    kernels = sorted({each.kernel for each in stored})
    engine = EngineFacts(PLAN, {}, {}, layers, min(ids, default=""))
    return Manifest(
        BARE_PLAN, "inference", "model", backend_of(plan), "", None, kernels, [engine], None
    )


class Bundle:
    """A zip file, the folder that it was exported to, or a bare plan."""

    def __init__(self, path: PathLike) -> None:
        self.path = path
        self.members = open_members(path)
        self.manifest = self._read_manifest()

    @property
    def names(self) -> Sequence[str]:
        return self.members.names

    def engine(self, index: int) -> memoryview:
        if index not in range(len(self.manifest.engines)):
            raise BundleError(f"{self.path} has no engine {index}; they are counted from 0")
        return self.member(self.manifest.engines[index].file)

    def member(self, name: str) -> memoryview:
        """Returns a member's bytes, as a view of the file itself."""
        return self.members.read(name)

    def _read_manifest(self) -> Manifest:
        if isinstance(self.members, PlanMembers):
            return _manifest_of_plan(self.path, self.member(PLAN))
        data = self.member(MANIFEST)
        try:
            manifest = FORMAT.read(Manifest, data)
            if not manifest.engines:
                raise ValueError("it lists no engine")
            length = manifest.decoder.max_prefill_length if manifest.decoder else None
            if length is not None and length < 1:
                raise ValueError("max_prefill_length must be above 0")
        except OtherFormatError:
            raise BundleError(f"{self.path} is no bundle; make one with trtmc build") from None
        except OtherVersionError as error:
            raise BundleError(f"{self.path} {error}") from None
        except ValueError as error:
            raise damaged(self.path, f"its manifest cannot be read ({error})") from None
        return manifest
