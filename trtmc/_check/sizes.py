"""The sizes at which a kernel is checked: those around a warp, a block and a vector."""

import random
from collections.abc import Iterator

from trtmc._signature.expressions import Expr
from trtmc._signature.rules import Box, first_where

Sizes = dict[str, int]

ANY_SIZE = (1, 2**31 - 1)
_AWKWARD = (1, 2, 3, 5, 8, 13, 31, 32, 33, 63, 65, 100, 127, 129, 255, 257, 511, 1000, 1025, 4099)
_SMALL = 3  # of the other dimensions, while one varies
_MIXED_POINTS = 24


def nearest(admitted: Expr, box: Box, wanted: Sizes) -> Sizes | None:
    """Returns sizes that the kernel takes: each the next from the wanted one up, or down."""
    sizes = {name: min(max(wanted[name], low), high) for name, (low, high) in box.items()}
    spans = dict(box)
    for name, (low, high) in box.items():
        found = first_where(admitted, spans | {name: (sizes[name], high)}, False)
        found = found or first_where(admitted, spans | {name: (low, sizes[name])}, True)
        if found is None:
            return None
        spans[name] = found[name], found[name]
    return {name: low for name, (low, _) in spans.items()}


def awkward_sizes(admitted: Expr, box: Box) -> list[Sizes]:
    small, rng = dict.fromkeys(box, _SMALL), random.Random(0)
    wanted = [{name: low for name, (low, _) in box.items()}]
    for name, (low, high) in box.items():
        ends = (low, high) if high < ANY_SIZE[1] else ()
        wanted += [small | {name: size} for size in (*_AWKWARD, *ends)]
    wanted += [{name: rng.choice(_AWKWARD[:-4]) for name in box} for _ in range(_MIXED_POINTS)]
    found = (nearest(admitted, box, each) for each in wanted)
    return list({tuple(each.items()): each for each in found if each is not None}.values())


def smaller_sizes(admitted: Expr, box: Box, sizes: Sizes) -> Iterator[Sizes]:
    """Yields neighbours that are smaller in one dimension, the smallest of each first."""
    for name, size in sizes.items():
        low = box[name][0]
        steps = {size - (size - low >> shift) for shift in range(size.bit_length())}
        for own in sorted(each for each in {*steps, *_AWKWARD} if low <= each < size):
            spans = {n: (s, s) for n, s in sizes.items()} | {name: (own, size - 1)}
            if found := first_where(admitted, spans, False):
                yield found
