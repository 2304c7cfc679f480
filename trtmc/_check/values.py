"""Holds a kernel's outputs against the right ones, and says where they differ."""

import numpy as np

from trtmc.errors import VerificationError


def relative_errors(found: np.ndarray, expected: np.ndarray) -> np.ndarray:
    """Returns each difference, over the expected value's size plus the typical one's."""
    found, expected = found.astype(np.float64), expected.astype(np.float64)
    finite = np.isfinite(expected)
    typical = np.sqrt(np.mean(np.square(expected[finite]))) if finite.any() else 0
    with np.errstate(all="ignore"):
        errors = np.abs(found - expected) / (np.abs(expected) + typical)
    same = (found == expected) | (np.isnan(found) & np.isnan(expected))
    return np.where(same, 0, np.nan_to_num(errors, nan=np.inf, posinf=np.inf))


def _span(mask: np.ndarray, axis: int) -> str:
    hits = np.flatnonzero(mask.any(axis=tuple(a for a in range(mask.ndim) if a != axis)))
    if hits.size == mask.shape[axis]:
        return ":"
    steps = set(np.diff(hits).tolist())
    step = f":{min(steps)}" if len(steps) == 1 and min(steps) > 1 else ""
    return f"{hits[0]}:{hits[-1] + 1}{step}"


def describe_elements(mask: np.ndarray, what: str) -> str:
    """Counts the marked elements, and gives the first and the slice that holds them all."""
    first = [int(each) for each in np.unravel_index(mask.argmax(), mask.shape)]
    count = np.count_nonzero(mask)
    spans = [_span(mask, axis) for axis in range(mask.ndim)]
    within = f", all in [{', '.join(spans)}]" if count > 1 and set(spans) != {":"} else ""
    return f"{count} of the {mask.size} elements of {what}, first at {first}{within}"


def compare(
    name: str, found: np.ndarray, expected: np.ndarray, tolerance: float | None, source: str
) -> float:
    """Returns the largest error. With no tolerance, the values must be equal.

    `source` says where the expected values are from, as in "the layers give".
    """
    what = f"the output {name!r}"
    if found.shape != expected.shape:
        raise VerificationError(f"{what} has the shape {found.shape}, not {expected.shape}")
    errors = relative_errors(found, expected)
    if (wrong := errors > tolerance if tolerance else errors + (found != expected) > 0).any():
        first = np.unravel_index(wrong.argmax(), wrong.shape)
        raise VerificationError(
            f"it has a wrong value in {describe_elements(wrong, what)}: {found[first]}, where "
            f"{source} {expected[first]}; the largest error is {errors.max():.1e}, and "
            f"the tolerance {tolerance or 0:.1e}"
        )
    return float(errors.max(initial=0))
