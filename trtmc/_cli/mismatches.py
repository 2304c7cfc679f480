"""What is installed here that does not fit the machine or its driver, each with its cure."""

import importlib.metadata
import platform
from collections.abc import Iterator

from trtmc._base.elf import machine_of
from trtmc._base.packaged import packaged, tvm_ffi_folder
from trtmc._plugin.library import LIBRARY_NAME
from trtmc.compile.cuda_wheels import bindings_major, cuda_major, find_in_wheels

_NEED_CUDA_13 = {
    "tensorrt-cu13-libs": "install tensorrt-cu12 in its place",
    "tensorrt-lean-cu13-libs": "install tensorrt-lean-cu12 in its place",
    "tensorrt-rtx-cu13-libs": "install tensorrt-rtx-cu12 in its place",
    "nvidia-cutlass-dsl-libs-cu13": "trtmc has CuTe DSL only for CUDA 13, so upgrade the driver",
}
_FOR_CUDA_12 = "run: pip install 'trtmc[cuda12]'"


def processor_mismatches() -> Iterator[str]:
    libraries = {
        "trtmc": packaged(f"lib/{LIBRARY_NAME}"),
        "apache-tvm-ffi": tvm_ffi_folder() / "lib/libtvm_ffi.so",
    }
    for package, path in libraries.items():
        if (own := machine_of(path)) != (here := platform.machine()):
            yield f"{package} is built for {own}, but this is {here}; install its wheel for {here}"


def driver_mismatches(version: str) -> Iterator[str]:
    """`version` is that of the newest CUDA that the driver serves."""
    if (major := int(version.partition(".")[0])) >= 13:
        return
    if major < 12:
        yield f"trtmc needs a driver for CUDA 12 or later, and this is for {version}; upgrade it"
        return
    if bindings_major() != 12:
        yield f"cuda-bindings is for CUDA 13, and the driver for {version}; {_FOR_CUDA_12}"
    if cuda_major() == 13 and find_in_wheels("include/cuda.h"):
        yield (
            f"trtmc compile uses CUDA 13, whose code this driver cannot load; {_FOR_CUDA_12}, or "
            "name a CUDA 12 with --toolkit. With Bazel, give --cuda_version=12"
        )
    for package, cure in _NEED_CUDA_13.items():
        if any(importlib.metadata.distributions(name=package)):
            yield f"{package} needs a driver for CUDA 13; {cure}"
