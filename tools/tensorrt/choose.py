"""Chooses the TensorRT for examples and tests. It runs on the host's python3, 3.8 or newer.

    choose.py SETTING FOLDER VERSION

It prints the name of a pinned group. When SETTING is the user's own Python, it prints nothing, and
fills FOLDER with a package that gives Python VERSION that one's TensorRT.
"""

from __future__ import annotations

import ctypes
import json
import os
import subprocess
import sys
from pathlib import Path

import download

_PINNED = {"8.6": "tensorrt_8_6", "rtx": "tensorrt_rtx"}
_CAPABILITY_MAJOR = 75  # CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR
_PLATFORMS = ["manylinux_2_17_x86_64", "manylinux_2_28_x86_64"]


def _gpu_generation() -> int | None:
    try:
        driver = ctypes.CDLL("libcuda.so.1")
    except OSError:
        return None
    major = ctypes.c_int()
    if driver.cuInit(0) or driver.cuDeviceGetAttribute(ctypes.byref(major), _CAPABILITY_MAJOR, 0):
        return None
    return major.value


def pinned_for(generation: int | None) -> str:
    """8.6 runs on every GPU up to Hopper. TensorRT-RTX builds with no GPU, and runs on 12.x."""
    if generation is None or generation == 12:
        return "rtx"
    if generation <= 9:
        return "8.6"
    sys.exit(
        f"No pinned TensorRT runs on a GPU of compute capability {generation}.x. Install TensorRT "
        "10 or 11, and set TRTMC_TENSORRT to the absolute path of the Python that imports it."
    )


def _borrow(python: str, folder: Path, version: str) -> None:
    """Pairs the libraries that `python` loads with their bindings for Python `version`."""
    probe = subprocess.run(
        [python, "-I", str(Path(__file__).with_name("probe.py"))],
        capture_output=True,
        text=True,
        check=False,
    )
    if probe.returncode != 0:
        sys.exit(f"TRTMC_TENSORRT: {python} cannot import TensorRT:\n{probe.stderr}")
    found = json.loads(probe.stdout.splitlines()[-1])
    with download.scratch_folder() as scratch:
        wheel = download.pip_download(found["bindings"], _PLATFORMS, scratch, version)
        download.unpack_wheel(wheel, folder)
    package = found["package"]
    (folder / package).mkdir()
    (folder / package / "__init__.py").write_text(
        "import ctypes\n"
        + "".join(f"ctypes.CDLL({library!r})\n" for library in found["libraries"])
        + f"from {package}_bindings import *\nfrom {package}_bindings import __version__\n"
    )


def main(setting: str, folder: str, version: str) -> None:
    is_pinned_python = version == download.PYTHON_VERSION
    if setting == "auto":
        setting = pinned_for(_gpu_generation()) if is_pinned_python else "rtx"
    if setting == "8.6" and not is_pinned_python:
        sys.exit(f"TRTMC_TENSORRT is 8.6, which has no wheel for the toolchain's Python {version}")
    if setting in _PINNED:
        print(_PINNED[setting] + ("" if is_pinned_python else "_" + version.replace(".", "_")))
    elif os.path.isabs(setting) and os.path.isfile(setting) and os.access(setting, os.X_OK):
        _borrow(setting, Path(folder), version)
    else:
        sys.exit(f"TRTMC_TENSORRT is {setting!r}: use auto, 8.6, rtx or a Python's absolute path")


if __name__ == "__main__":
    try:
        main(*sys.argv[1:])
    except download.DownloadError as failure:
        sys.exit(str(failure))
