"""Loads the FP8 GEMM, and holds its results against exact ones."""

import numpy as np

import trtmc
from tests.support.files import FP8_GEMM

# Half a unit in the last place of the output.
ROUNDING = {"bf16": 2**-8, "fp16": 2**-11, "fp8": 2**-4}


def load(function="run"):
    return trtmc.load_kernel(FP8_GEMM, function)


def assert_close(found, expected, output, what=""):
    """The tensor cores' sums of 128 products are good to about 2^-11 of a typical result."""
    error = np.abs(found.astype(np.float32) - expected)
    allowed = ROUNDING[output] * np.abs(expected) + 2**-9 * (
        np.abs(expected).max() / 4 + (output == "fp8")
    )
    assert (error <= allowed).all(), f"{what}: off by {(error / allowed).max()} times the limit"
    assert not found.astype(np.float32)[~expected.any(-1)].any(), what
