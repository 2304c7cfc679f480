"""What the tests of trtmc.compile share."""

import itertools

import pytest

import trtmc
from tests.support.engines import need_gpu
from tests.support.files import ROOT
from trtmc._cuda import device
from trtmc.runtime import why_no_gpu

SOURCES = ROOT / "tests/compile/sources"
SIX_WAYS = ROOT / "examples/six_ways"
AXPY = "x: fp32[N], y: fp32[N], a: float -> z: fp32[N]"
AXPY_LAUNCH = {"signature": f"{AXPY} call(x, y, z, a, N)", "grid": "ceil_div(N, 256)", "block": 256}
AXPY_FLAGS = [each for name, value in AXPY_LAUNCH.items() for each in (f"--{name}", value)]

_numbers = itertools.count()


def need_wgmma():
    need_gpu()
    if own_architecture() != 90:
        pytest.skip("This needs a Hopper GPU, since no other has wgmma")


def own_architecture():
    return 90 if why_no_gpu() else int(device.describe_gpu().capability.replace(".", ""))


def other_architecture():
    """One whose code, even as PTX, does not run on this machine's GPU."""
    return "100a" if own_architecture() == 90 else "90a"


def need_hopper():
    need_gpu()
    if own_architecture() < 90:
        pytest.skip("This needs a GPU of architecture 90 or newer")


def loaded(library, function=None, **options):
    """Under a name of its own. The test ends here if there is no GPU to run it on."""
    kernel = trtmc.load_kernel(library, function, name=f"compiled_{next(_numbers)}", **options)
    need_gpu()
    return kernel
