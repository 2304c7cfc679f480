"""Cuts the ranges of a kernel's dimensions into buckets."""

import bisect
import itertools
import math
from collections.abc import Callable, Container, Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from trtmc._signature.rules import Box, Range
from trtmc._signature.scalars import is_integer

MakeBuckets = Callable[[int, int], Iterable[int]] | Sequence[int]
BucketOf = Callable[[int], int]

MAX_BUCKETS = 4096


@dataclass(frozen=True)
class Bucket:
    ranges: dict[str, Range]
    timed: dict[str, int]  # the sizes that stand for it


def describe_sizes(sizes: Mapping[str, Any]) -> str:
    """Takes numbers and ranges."""
    pairs = {name: (s, s) if isinstance(s, int) else s for name, s in sizes.items()}
    return " ".join(f"{n}={a}" + (f"..{b}" if a != b else "") for n, (a, b) in pairs.items())


def chosen_for(setting: Any, name: str) -> Any:
    """Returns a setting's value for a name. A setting is one for all, or a dict by name."""
    return setting.get(name) if isinstance(setting, Mapping) else setting


def _checked(size: Any, name: str) -> int:
    if not is_integer(size) or size < 0:
        raise ValueError(f"a bucket of {name} is {size!r}; use whole numbers")
    return int(size)


def _mapping(name: str, span: Range, make: MakeBuckets | None, given: BucketOf | None) -> BucketOf:
    if make is None:
        return given or (lambda size: 1 << (size - 1).bit_length())
    made = itertools.islice(make(*span) if callable(make) else make, MAX_BUCKETS + 1)
    sizes = sorted({_checked(size, name) for size in made})
    if not 1 <= len(sizes) <= MAX_BUCKETS:
        raise ValueError(f"{name} needs from 1 to {MAX_BUCKETS} buckets")

    def bucket_of(size: int) -> int:
        if given is None:
            return sizes[min(bisect.bisect_left(sizes, size), len(sizes) - 1)]
        if (found := given(size)) not in sizes:
            raise ValueError(f"bucket_of gives {found!r} for {name} = {size}, which is no bucket")
        return found

    return bucket_of


def _cut(name: str, span: Range, bucket_of: BucketOf) -> list[tuple[Range, int]]:
    start, max_size = span
    pieces: list[tuple[Range, int]] = []
    last = -1
    while start <= max_size and len(pieces) <= MAX_BUCKETS:
        own = _checked(bucket_of(start), name)
        sizes = range(start, max_size + 1)
        end = (
            start + bisect.bisect_right(sizes, own, key=lambda s: _checked(bucket_of(s), name)) - 1
        )
        if own <= last or end < start or bucket_of(end) != own:
            raise ValueError(f"bucket_of must not fall as {name} grows, but does after {start}")
        pieces.append(((start, end), min(max(own, start), end)))
        start, last = end + 1, own
    return pieces


def make_buckets(
    ranges: Box, make: Any = None, bucket_of: Any = None, key: Container[str] | None = None
) -> list[Bucket]:
    """Cuts ranges of sizes into buckets.

    By default a bucket ends at a power of 2. An empty tensor needs no tuning. With a
    search's `key`, any other dimension is by default one bucket.
    """
    cuts = []
    for name, (min_size, max_size) in ranges.items():
        span = max(min_size, 1), max_size
        settings = chosen_for(make, name), chosen_for(bucket_of, name)
        if min_size == max_size:
            cuts.append([((min_size, max_size), max_size)])
        elif key is not None and name not in key and all(each is None for each in settings):
            cuts.append([(span, max_size)])
        else:
            mapping = _mapping(name, span, *settings)
            cuts.append(_cut(name, span, mapping))
    if math.prod(map(len, cuts)) > MAX_BUCKETS:
        raise ValueError(f"{describe_sizes(ranges)} has over {MAX_BUCKETS} buckets; give fewer")
    pieces = (dict(zip(ranges, each, strict=True)) for each in itertools.product(*cuts))
    return [
        Bucket({n: p[0] for n, p in own.items()}, {n: p[1] for n, p in own.items()})
        for own in pieces
    ]


def is_covered(box: Box, by: Sequence[Box]) -> bool:
    left = [dict(box)]
    for cover in by:
        pieces, left = left, []
        for piece in pieces:
            if any(cover[n][0] > high or cover[n][1] < low for n, (low, high) in piece.items()):
                left.append(piece)
                continue
            for name, (low, high) in list(piece.items()):
                start, end = cover[name]
                outside = (low, start - 1), (end + 1, high)
                left += [piece | {name: each} for each in outside if each[0] <= each[1]]
                piece[name] = max(low, start), min(high, end)
    return not left
