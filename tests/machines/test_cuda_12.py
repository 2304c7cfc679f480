"""Libraries from the pinned CUDA 12, and the doctor's word to a machine that needs them."""

import os
import re
import sys

import numpy as np
import pytest

from tests.support.compiling import AXPY_FLAGS, SIX_WAYS, loaded, own_architecture
from tests.support.files import PLUGIN, ROOT, command
from trtmc import kernels
from trtmc._cli.mismatches import driver_mismatches

BUILT = ROOT / "tests/machines/cuda_12/examples/six_ways"


def releases_in(library):
    """Each cubin notes the ptxas that made it, which these fatbins leave readable."""
    return set(re.findall(rb"Cuda compilation tools, release (\d+)", library.read_bytes()))


def check_axpy(library, rng):
    assert releases_in(library) <= {b"12"}
    x, y = rng.integers(-99, 99, (2, 3001)).astype("f")
    np.testing.assert_array_equal(loaded(library)(x, y, 0.5), 0.5 * x + y)


@pytest.mark.parametrize("way", ["cubin", "cutlass", "nvcc", "nvrtc", "triton"])
def test_each_rule(way, rng):
    check_axpy(BUILT / f"axpy_{way}.so", rng)


def test_what_trtmc_ships_loads_on_a_driver_for_12():
    assert releases_in(SIX_WAYS / "axpy_nvcc.so") == {b"13"}
    shipped = [kernels.load(name).library for name in kernels.names()]
    found = [releases_in(each) for each in (*shipped, PLUGIN, *PLUGIN.parent.glob("*.fatbin"))]
    assert set().union(*found) == {b"12"}


@pytest.fixture
def with_the_extra():
    """The packages lie in the runfiles, or beside the GPU archive's own."""
    extra = next(ROOT.parent.glob("*trtmc_nvrtc_12/root"), ROOT / "cuda12")
    return {"PYTHONPATH": os.pathsep.join(map(os.path.abspath, [extra, *sys.path]))}


@pytest.mark.parametrize("source", ["axpy.cu", "axpy_triton.py"])
def test_the_command_with_the_extra(tmp_path, rng, with_the_extra, source):
    flags = AXPY_FLAGS if source == "axpy.cu" else [*AXPY_FLAGS[:4], "-DBLOCK=256"]
    flags = [*flags, "--arch", f"{own_architecture()},100", "-o", tmp_path / "k.so"]
    command("compile", SIX_WAYS / source, *flags, env=with_the_extra)
    assert releases_in(tmp_path / "k.so") == {b"12"}
    check_axpy(tmp_path / "k.so", rng)


def test_the_extra_says_where_nvcc_comes_from(tmp_path, with_the_extra):
    flags = *AXPY_FLAGS, "--compiler", "nvcc", "-o", tmp_path / "k.so"
    shown = command("compile", SIX_WAYS / "axpy.cu", *flags, env=with_the_extra, status=1)
    assert "no wheel for CUDA 12 has; name a --toolkit" in shown.stderr


def test_the_doctor_names_what_a_driver_cannot_load():
    assert list(driver_mismatches("13.0")) == []
    assert "for CUDA 12 or later" in "".join(driver_mismatches("11.8"))
    bindings, compiler, *_ = driver_mismatches("12.4")
    assert "cuda-bindings is for CUDA 13" in bindings and "trtmc[cuda12]" in bindings
    assert "trtmc compile uses CUDA 13" in compiler and "--cuda_version=12" in compiler
