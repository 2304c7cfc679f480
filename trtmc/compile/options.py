"""GPU architectures, and the options of a CUDA C++ compilation. Each is checked as it enters."""

import os
import platform
import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import Any

Architectures = str | int | Iterable[str | int]
Defines = Mapping[str, object] | Iterable[str]


@dataclass(frozen=True, order=True)
class Architecture:
    capability: int
    suffix: str = ""  # "a" runs on that one GPU; "f" on the later ones of its family too

    def __str__(self) -> str:
        return f"{self.capability}{self.suffix}"


_THOR = Architecture(110)  # which CUDA 12 does not know


def target_machine() -> str:
    """Returns the processor that libraries are made for. Only Bazel's rules name another."""
    return os.environ.get("TRTMC_BAZEL_TARGET_MACHINE") or platform.machine()


def default_architectures(cuda_major: int = 13) -> list[Architecture]:
    """On aarch64, they include those of Jetson Orin, Jetson Thor and DGX Spark."""
    further = (87, 110, 121) if target_machine() == "aarch64" else ()
    found = sorted(map(Architecture, (75, 80, 86, 89, 90, 100, 120, *further)))
    return [each for each in found if each != _THOR or cuda_major > 12]


def listed(value: Any) -> list[Any]:
    """Returns a value as a list. One string or path stands for a list of it."""
    return [value] if isinstance(value, str | int | float | os.PathLike) else list(value or ())


def parse_architectures(names: Architectures) -> tuple[Architecture, ...]:
    """Takes 90, "90a", "9.0" and "sm_90a", and several in a string. None given, none returned."""
    found = set()
    for name in re.findall(r"[^\s,;]+", " ".join(map(str, listed(names)))):
        match = re.fullmatch(r"(?:sm_?|compute_)?([1-9][0-9]?)\.?([0-9])([af]?)", name.lower())
        if not match:
            raise ValueError(f"{name!r} is no GPU architecture; write one like 80, 90a or sm_120")
        found.add(Architecture(int(match[1] + match[2]), match[3]))
    return tuple(sorted(found))


def ptx_targets(targets: Iterable[Architecture]) -> list[Architecture]:
    """Returns the newest architecture whose PTX serves later GPUs, and on aarch64 one for Thor."""
    plain = sorted(each for each in targets if not each.suffix)
    lacks_thor = target_machine() == "aarch64" and _THOR not in plain
    return sorted({*plain[-1:], *[each for each in plain if lacks_thor and each < _THOR][-1:]})


def thread_count(threads: int | None) -> int:
    if threads is not None and (type(threads) is not int or threads < 0):
        raise ValueError(f"threads is {threads!r}; use a whole number, or 0 for every core")
    return threads or len(os.sched_getaffinity(0))


def parse_defines(defines: Defines) -> tuple[str, ...]:
    """Returns each macro as NAME or NAME=VALUE."""
    if isinstance(defines, Mapping):
        defines = [
            name if value is None else f"{name}={int(value) if isinstance(value, bool) else value}"
            for name, value in defines.items()
        ]
    for define in (texts := listed(defines)):
        if not re.fullmatch(r"[A-Za-z_]\w*(\([\w\s,.]*\))?(=[^\r\n\0]*(?<!\\))?", define, re.A):
            raise ValueError(f"{define!r} is no macro; write NAME or NAME=VALUE, on one line")
    return tuple(texts)


@dataclass(frozen=True)
class CudaOptions:
    architectures: tuple[Architecture, ...] = ()  # none stands for the compiler's defaults
    includes: tuple[str, ...] = ()
    defines: tuple[str, ...] = ()
    options: tuple[str, ...] = ()
    fast_math: bool = False
