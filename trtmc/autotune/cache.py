"""The tuning cache: one JSON file, with a line for each entry. docs/tuning.md has the format."""

import dataclasses
import fcntl
import json
import math
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from trtmc._base.files import PathLike, atomic_write, check_writable
from trtmc._base.overwrites import note_input
from trtmc._base.records import JsonFormat, OtherFormatError, OtherVersionError
from trtmc._signature.dispatch_table import Choice, mode_key
from trtmc.errors import TuningError

FORMAT = JsonFormat("trtmc tuning cache", version=1, max_bytes=1 << 26)
_ROLE = "tuning cache"


@dataclass(frozen=True)
class Entry:
    kernel: str  # for the reader, and to tell that the kernel has changed
    function: str
    content: str  # a digest of its library, its signature and its search
    gpu: str
    types: dict[str, str]
    none: list[str]
    scalars: dict[str, Any]
    bucket: dict[str, list[int]]
    config: dict[str, Any]
    microseconds: float
    complete: bool = True  # whether every candidate had its turn

    def __post_init__(self) -> None:
        for name, ends in self.bucket.items():
            if len(ends) != 2 or not 0 <= ends[0] <= ends[1] < 2**63:
                raise ValueError(f"the range of {name} cannot be {ends}")
        if not 0 <= self.microseconds < math.inf:
            raise ValueError(f"a time cannot be {self.microseconds}")

    @property
    def choice(self) -> Choice:
        mode = {"types": self.types, "none": self.none, "scalars": self.scalars}
        bucket = {name: (low, high) for name, (low, high) in self.bucket.items()}
        return Choice(mode, bucket, self.config, self.microseconds)

    @property
    def key(self) -> tuple[Any, ...]:
        own = self.choice
        return (
            self.function,
            self.content,
            self.gpu,
            mode_key(own.mode),
            *sorted(own.bucket.items()),
        )


@dataclass(frozen=True)
class StoredMeasurement:
    shapes: dict[str, list[int]]
    error: float
    layers_us: float
    kernel_us: float

    def __post_init__(self) -> None:
        for number in (self.error, self.layers_us, self.kernel_us):
            if not 0 <= number < math.inf:
                raise ValueError(f"an error or a time cannot be {number}")


@dataclass(frozen=True)
class StoredTrial:
    """Some kernels beside the layers of TensorRT's that they would replace."""

    kernel: str  # for the reader
    key: str  # a digest of the libraries, the layers, the shapes, the TensorRT and its settings
    gpu: str
    measurements: list[StoredMeasurement]


@dataclass(frozen=True)
class Contents:
    entries: list[Entry]
    trials: list[StoredTrial] = dataclasses.field(default_factory=list)


def read_entries(path: Path) -> list[Entry]:
    return read_contents(path).entries


def read_contents(path: Path) -> Contents:
    """Reads a cache. A file that does not exist is an empty one."""
    if not path.exists():
        return Contents([])
    if not path.is_file():
        raise TuningError(f"the tuning cache {path} is no file; name one")
    try:
        FORMAT.check_size(path.stat().st_size)
        return FORMAT.read(Contents, path.read_bytes())
    except OtherFormatError:
        raise TuningError(f"{path} is no tuning cache; name another file") from None
    except OtherVersionError as error:
        raise TuningError(f"the tuning cache {path} {error}") from None
    except ValueError as error:
        raise TuningError(
            f"the tuning cache {path} is damaged ({error}); mend it, or delete it and tune again"
        ) from None


def _merged(entries: Iterable[Entry]) -> list[Entry]:
    """Returns one entry for each key, sorted.

    A later entry replaces an earlier one, unless it was cut short and that one was not.
    """
    by_key: dict[tuple[Any, ...], Entry] = {}
    for each in entries:
        if each.complete or not (each.key in by_key and by_key[each.key].complete):
            by_key[each.key] = each
    return sorted(by_key.values(), key=lambda each: (each.kernel, each.key))


def _joined(old: Contents, new: Contents) -> Contents:
    trials = {(each.kernel, each.key, each.gpu): each for each in (*old.trials, *new.trials)}
    return Contents(_merged([*old.entries, *new.entries]), [trials[key] for key in sorted(trials)])


def _text_of(contents: Contents) -> str:
    def lines(records: Iterable[Any]) -> str:
        return ",\n".join(json.dumps(dataclasses.asdict(each)) for each in records)

    header = json.dumps(FORMAT.header).removesuffix("}")
    trials = f', "trials": [\n{lines(contents.trials)}\n]' if contents.trials else ""
    return f'{header}, "entries": [\n{lines(contents.entries)}\n]{trials}}}\n'


class TuningCache:
    """What a cache file holds, or with no path, records that last as long as the object."""

    def __init__(self, path: PathLike | None) -> None:
        self.path = None if path is None else Path(path).absolute()
        self._contents = Contents([])
        self.refresh()

    def __str__(self) -> str:
        return "the tuning cache" + (f" {self.path}" if self.path else "")

    @property
    def entries(self) -> list[Entry]:
        return self._contents.entries

    @property
    def trials(self) -> list[StoredTrial]:
        return self._contents.trials

    def refresh(self) -> None:
        if self.path:
            note_input(self.path, _ROLE)
            self._contents = read_contents(self.path)

    def check_writable(self) -> None:
        if self.path:
            check_writable(self.path, _ROLE)

    def add(self, record: Entry | StoredTrial) -> None:
        new = Contents([record]) if isinstance(record, Entry) else Contents([], [record])
        if self.path is None:
            self._contents = _joined(self._contents, new)
            return
        real = self.path.resolve()
        # The file itself is replaced at each write, so the lock is on another.
        with open(real.with_name(f".{real.name}.lock"), "ab") as lock:
            fcntl.flock(lock, fcntl.LOCK_EX)
            self._contents = _joined(read_contents(real), new)
            if len(text := _text_of(self._contents)) > FORMAT.max_bytes:
                raise TuningError(f"{self} is full, at {FORMAT.max_bytes} bytes; start another")
            with atomic_write(real, role=_ROLE) as file:
                file.write(text.encode())
