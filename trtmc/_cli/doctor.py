"""Says which driver, GPU and TensorRT are here, and what they can do together."""

import argparse
import ctypes
from collections.abc import Iterator

import trtmc
from trtmc._base.extras import missing
from trtmc.errors import TrtmcError


def declare(parser: argparse.ArgumentParser) -> None:
    pass


def _tensorrt_lines(backend: str) -> Iterator[str]:
    from trtmc._cuda import device
    from trtmc._tensorrt.adapter import load_tensorrt

    try:
        tensorrt = load_tensorrt(backend)
    except TrtmcError as error:
        yield f"TensorRT: cannot be used: {error}"
        return
    yield f"TensorRT: {tensorrt}, with the plugin registered (--backend {backend})"
    limited = "can build engines, but not run them" if tensorrt.builds_without_gpu else None
    limited = limited or "can neither build nor run engines"
    gpus = device.list_gpus()
    if not gpus:
        yield f"  With no GPU, it {limited}."
    for index, gpu in enumerate(gpus):
        cause = tensorrt.why_not_on(gpu)
        able = f"{limited}: {cause}" if cause else "can build and run engines"
        yield f"  On GPU {index}, it {able}."


def _driver_version() -> str | None:
    """Asks the driver itself, which bindings of the wrong version could not."""
    try:
        ctypes.CDLL("libcuda.so.1").cuDriverGetVersion(ctypes.byref(number := ctypes.c_int()))
    except OSError:
        return None
    return f"{number.value // 1000}.{number.value % 1000 // 10}"


def execute(_: argparse.Namespace) -> None:
    from trtmc._cli.mismatches import driver_mismatches, processor_mismatches
    from trtmc._cuda import device
    from trtmc._plugin.library import load_plugin
    from trtmc._tensorrt.adapter import installed_backends

    for mismatch in processor_mismatches():
        raise TrtmcError(mismatch)
    print(f"trtmc: {trtmc.__version__}, with the plugin {load_plugin().path}")
    if cause := device.why_no_gpu():
        print(f"GPU: none, as {cause}")
    else:
        print(f"Driver: for CUDA {device.driver_version()}")
    if driver := _driver_version():
        print(*(f"Mismatch: {each}\n" for each in driver_mismatches(driver)), sep="", end="")
    for index, gpu in enumerate(device.list_gpus()):
        print(f"GPU {index}: {gpu}")
    for backend in installed_backends():
        print(*_tensorrt_lines(backend), sep="\n")
    if not installed_backends():
        print(missing("TensorRT", "tensorrt"))
