"""The ways to use each shipped kernel, as its manifest lists them."""

import functools
import json
from dataclasses import dataclass
from typing import Any

from trtmc.byok import shipped

# Reading a library takes a sixth of a second, and a model has hundreds of places for it.
load_once = functools.cache(shipped.load)


@dataclass(frozen=True)
class Fp32Residual:
    """The variant of a function that takes the residual stream in fp32."""

    function: str
    input: str
    is_passed_on: bool
    output_type: str | None


@dataclass(frozen=True)
class NormReader:
    """The variant of a GEMM that applies a deferred norm."""

    function: str
    biases: dict[str, str | None]


@dataclass(frozen=True)
class NormWriter:
    """The variants of a GEMM that write a deferred norm's moments."""

    pre_norm: str
    post_norm: str
    step: int


@dataclass(frozen=True)
class Rewrite:
    """A pattern, and the function that can replace it. kernels/defs.bzl describes the fields."""

    library: str
    title: str
    pattern: str
    order: int
    function: str
    scalars: dict[str, Any]
    transposed: list[str]
    variable: list[str]
    numbers: list[str]
    includes_fp32_cast: bool
    unless: list[str]
    alone: bool
    shared: bool
    fp32_residual: Fp32Residual | None
    norm_reader: NormReader | None
    norm_writer: NormWriter | None
    is_layer_norm: bool


_VARIANTS = {"fp32_residual": Fp32Residual, "norm_reader": NormReader, "norm_writer": NormWriter}


def read_rewrites() -> list[Rewrite]:
    """Returns those of all the shipped kernels, in the order to try them in."""
    found = []
    for library, path in shipped.manifests().items():
        for entry in json.loads(path.read_bytes())["rewrites"]:
            variants = {
                name: kind(**entry[name]) for name, kind in _VARIANTS.items() if entry[name]
            }
            found.append(Rewrite(library, **entry | variants))
    return sorted(found, key=lambda each: each.order)
