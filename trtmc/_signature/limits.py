"""What a plain kernel's launch must stay within, so that a build can tell before the GPU does."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Any

from trtmc._signature.expressions import (
    Expr,
    from_record,
    product,
    to_record,
)

_MAX_GRID, _MAX_BLOCK = (2**31 - 1, 65535, 65535), (1024, 1024, 64)
MAX_THREADS = 1024
# For a block, by compute capability. The others have the most that any GPU has.
_SHARED_KIB, _MOST_SHARED_KIB = {75: 64, 80: 163, 86: 99, 87: 163, 89: 99, 120: 99, 121: 99}, 227


def shared_memory_of(capability: int | None) -> int:
    """Returns the bytes that a block can have on a GPU, or with None on any."""
    return _SHARED_KIB.get(capability or 0, _MOST_SHARED_KIB) * 1024


@dataclass(frozen=True)
class LaunchLimits:
    """The sizes of one compiled kernel's launch, in the signature's names, and its own limits."""

    variant: str  # what its config adds to the function's name
    types: tuple[tuple[str, str], ...]  # of the type variables
    grid: tuple[Expr, ...]
    block: tuple[Expr, ...]
    shared_memory: Expr
    max_threads: int = MAX_THREADS
    static_shared_memory: int = 0
    max_shared_memory: int = shared_memory_of(None)  # of the GPUs that it has code for
    position: int = 0  # among the kernel's launches

    def bounds(self, capability: int | None) -> Iterator[tuple[str, Expr, int]]:
        """Yields what each size is called, the size, and its limit."""
        for what, sizes, limits in (
            ("grid", self.grid, _MAX_GRID),
            ("block", self.block, _MAX_BLOCK),
        ):
            for axis, (size, limit) in enumerate(zip(sizes, limits, strict=False)):
                yield f"its {what} along axis {axis}", size, limit
        yield "the number of its block's threads", product(self.block), self.max_threads
        room = min(self.max_shared_memory, shared_memory_of(capability)) - self.static_shared_memory
        yield "its dynamic shared memory, in bytes,", self.shared_memory, room

    def record(self) -> dict[str, Any]:
        own = {name: each for name, each in vars(self).items() if name != "position" or each}
        return own | {
            "types": dict(self.types),
            "grid": list(map(to_record, self.grid)),
            "block": list(map(to_record, self.block)),
            "shared_memory": to_record(self.shared_memory),
        }

    @classmethod
    def from_record(cls, record: Mapping[str, Any]) -> "LaunchLimits":
        return cls(
            str(record["variant"]),
            tuple((name, str(dtype)) for name, dtype in record["types"].items()),
            tuple(map(from_record, record["grid"])),
            tuple(map(from_record, record["block"])),
            from_record(record["shared_memory"]),
            int(record["max_threads"]),
            int(record["static_shared_memory"]),
            int(record["max_shared_memory"]),
            int(record.get("position", 0)),
        )
