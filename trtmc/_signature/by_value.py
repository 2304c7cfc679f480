"""Numbers of a stated type, vectors and structs, which a plain kernel takes by value."""

import re
from dataclasses import dataclass

STRUCT = "struct"


@dataclass(frozen=True)
class Number:
    """The type of one number in a kernel's parameter."""

    kind: str  # signed, unsigned, float or bfloat
    size: int  # in bytes

    @property
    def is_float(self) -> bool:
        return self.kind in ("float", "bfloat")


@dataclass(frozen=True)
class Vector:
    """One of CUDA's vector types. A number is one of a single lane."""

    number: Number
    lanes: int = 1

    @property
    def alignment(self) -> int:
        return self.number.size if self.lanes == 3 else min(self.lanes * self.number.size, 16)


_IN_CUDA = {
    **{"char": Number("signed", 1), "uchar": Number("unsigned", 1)},
    **{"short": Number("signed", 2), "ushort": Number("unsigned", 2)},
    **{"int": Number("signed", 4), "uint": Number("unsigned", 4)},
    **{"long": Number("signed", 8), "ulong": Number("unsigned", 8)},
    **{"longlong": Number("signed", 8), "ulonglong": Number("unsigned", 8)},
    **{"half": Number("float", 2), "float": Number("float", 4), "double": Number("float", 8)},
}
_NUMBERS = _IN_CUDA | {"bool": Number("unsigned", 1)}
_NUMBERS |= dict.fromkeys(("bf16", "bfloat16"), Number("bfloat", 2))
_NUMBERS |= {f"{n}{8 * size}": Number("float", size) for n in ("fp", "float") for size in (2, 4, 8)}
_NUMBERS |= {f"int{8 * size}": Number("signed", size) for size in (1, 2, 4, 8)}
_NUMBERS |= {f"uint{8 * size}": Number("unsigned", size) for size in (1, 2, 4, 8)}
_OTHER_VECTORS = {"dim3": Vector(_IN_CUDA["uint"], 3), "bfloat162": Vector(_NUMBERS["bf16"], 2)}


def find_vector(name: str) -> Vector | None:
    """Returns the type that a name such as `half`, `int64` or `float3` stands for."""
    if name in _NUMBERS:
        return Vector(_NUMBERS[name])
    if (parts := re.fullmatch(r"([a-z]+)([234])", name)) and parts[1] in _IN_CUDA:
        return Vector(_IN_CUDA[parts[1]], int(parts[2]))
    return _OTHER_VECTORS.get(name)
