"""Chooses the next token from its logits."""

import math
import numbers
from dataclasses import dataclass

import numpy as np

from trtmc.errors import TrtmcError
from trtmc.signature.scalars import is_integer


def _is_number(value: object, most: float) -> bool:
    return isinstance(value, numbers.Real) and 0 <= float(value) <= most and math.isfinite(value)


@dataclass(frozen=True)
class Sampling:
    """Greedy at temperature 0, and when nothing is given."""

    temperature: float | None = None
    top_k: int | None = None
    top_p: float | None = None
    seed: int | None = None

    def __post_init__(self) -> None:
        if self.temperature is not None and not _is_number(self.temperature, math.inf):
            raise ValueError(f"the temperature is {self.temperature!r}; use 0 or more")
        if self.top_p is not None and not (_is_number(self.top_p, 1) and self.top_p > 0):
            raise ValueError(f"top-p is {self.top_p!r}; use a number above 0, up to 1")
        for name, value in (("top-k", self.top_k), ("the seed", self.seed)):
            if value is not None and not (is_integer(value) and value >= 0):
                raise ValueError(f"{name} is {value!r}; use a whole number from 0 to 2^63 - 1")

    def choose(self, logits: np.ndarray, rng: np.random.Generator) -> int:
        best = int(logits.argmax())  # a NaN counts as the greatest
        if not np.isfinite(logits[best]):
            raise TrtmcError("the logits are not finite; check the kernels, or build in fp32")
        if self.temperature == 0 or (self.temperature, self.top_k, self.top_p) == (None,) * 3:
            return best
        tokens: np.ndarray = np.arange(logits.size)
        if self.top_k and self.top_k < logits.size:
            tokens = np.argpartition(-logits, self.top_k - 1)[: self.top_k]
        if self.top_p is not None:
            tokens = tokens[np.argsort(-logits[tokens])]
        with np.errstate(over="ignore"):
            scaled = (logits[tokens].astype(np.float64) - logits[best]) / (self.temperature or 1)
        mass = np.cumsum(np.exp(scaled))
        kept = mass[np.searchsorted(mass, (self.top_p or 1) * mass[-1])]
        return int(tokens[np.searchsorted(mass, rng.random() * kept, side="right")])
