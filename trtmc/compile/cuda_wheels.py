"""Where NVIDIA's wheels put a toolkit's files. Those of CUDA 12 have no nvcc."""

import os
import sys
from pathlib import Path

from trtmc._base.packaged import find_installed

_FOLDERS = {
    12: [
        f"nvidia/{each}"
        for each in ("cuda_runtime", "cuda_nvrtc", "nvfatbin", "cuda_nvcc", "cuda_cccl")
    ],
    13: ["nvidia/cu13"],
}
EXTRAS = {12: "cuda12", 13: "cuda"}


def bindings_major() -> int | None:
    """Returns the CUDA version of the cuda-bindings that Python would import."""
    for folder in filter(os.path.isdir, sys.path):
        for name in os.listdir(folder):
            if name.startswith("cuda_bindings-") and name.endswith(".dist-info"):
                return int(name.partition("-")[2].partition(".")[0])
    return None


def cuda_major() -> int:
    """Returns 12 where the extra `cuda12` is what compiles, and otherwise 13."""
    has_extra = find_installed("nvidia/nvfatbin/lib/libnvfatbin.so.12")
    return 12 if has_extra and bindings_major() == 12 else 13


def find_in_wheels(relative: str) -> Path | None:
    """Finds a file by its path in a toolkit."""
    found = (find_installed(f"{folder}/{relative}") for folder in _FOLDERS[cuda_major()])
    return next(filter(None, found), None)
