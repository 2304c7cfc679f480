"""GPU architectures, and the options of a CUDA C++ compilation."""

import re
from collections.abc import Iterable
from dataclasses import dataclass


@dataclass(frozen=True, order=True)
class Architecture:
    capability: int
    suffix: str = ""  # "a" runs on that one GPU; "f" on the later ones of its family too

    def __str__(self) -> str:
        return f"{self.capability}{self.suffix}"


DEFAULT_ARCHITECTURES = tuple(Architecture(each) for each in (75, 80, 86, 89, 90, 100, 120))


def parse_architectures(names: Iterable[str | int]) -> tuple[Architecture, ...]:
    """Takes 90, "90a", "9.0" and "sm_90a", and several in a string. None given, none returned."""
    found = set()
    for name in re.findall(r"[^\s,;]+", " ".join(map(str, names))):
        match = re.fullmatch(r"(?:sm_?|compute_)?([1-9][0-9]?)\.?([0-9])([af]?)", name.lower())
        if not match:
            raise ValueError(f"{name!r} is no GPU architecture; write one like 80, 90a or sm_120")
        found.add(Architecture(int(match[1] + match[2]), match[3]))
    return tuple(sorted(found))


@dataclass(frozen=True)
class CudaOptions:
    architectures: tuple[Architecture, ...] = ()
    includes: tuple[str, ...] = ()
    defines: tuple[str, ...] = ()
    options: tuple[str, ...] = ()
    fast_math: bool = False

    @property
    def targets(self) -> tuple[Architecture, ...]:
        return self.architectures or DEFAULT_ARCHITECTURES

    @property
    def ptx_target(self) -> Architecture | None:
        """The newest architecture whose PTX also serves later GPUs."""
        return max((each for each in self.targets if not each.suffix), default=None)
