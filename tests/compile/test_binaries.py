"""A ready cubin, fatbin or PTX."""

import contextlib
import random
import re

import numpy as np
import pytest

import trtmc
from tests.support.compiling import (
    AXPY,
    AXPY_FLAGS,
    AXPY_LAUNCH,
    SIX_WAYS,
    loaded,
    other_architecture,
    own_architecture,
)
from tests.support.engines import assert_same
from tests.support.files import command
from trtmc.compile import from_binary, from_cuda
from trtmc.errors import CompileError, KernelError

X = np.arange(1000, dtype=np.float32)


@pytest.fixture(scope="module")
def files(tmp_path_factory):
    kept, own, other = tmp_path_factory.mktemp("kept"), own_architecture(), other_architecture()
    from_cuda(SIX_WAYS / "axpy.cu", **AXPY_LAUNCH, architectures=[own, other], keep=kept)
    found = {kind: kept / f"axpy.sm_{own}.{kind}" for kind in ("cubin", "ptx")}
    return found | {"fatbin": SIX_WAYS / "ready.fatbin", "other": kept / f"axpy.sm_{other}.cubin"}


@pytest.mark.parametrize("kind", ["cubin", "fatbin", "ptx"])
def test_the_command_needs_no_compiler(files, kind, tmp_path):
    nothing = {"PATH": str(tmp_path), "CXX": "absent"}
    command("compile", files[kind], *AXPY_FLAGS, "-o", tmp_path / "k.so", env=nothing)
    expected = f"{'compute' if kind == 'ptx' else 'sm'}_{own_architecture()}"
    assert expected in command("inspect", tmp_path / "k.so").stdout
    assert_same(loaded(tmp_path / "k.so")(X, X, 2.0), 3 * X)


@pytest.mark.parametrize("kind", ["cubin", "fatbin", "ptx"])
@pytest.mark.parametrize("start", [0, 1])
def test_a_view_of_memory(files, kind, start):
    data = b"." * start + files[kind].read_bytes()
    assert_same(loaded(from_binary(memoryview(data)[start:], **AXPY_LAUNCH))(X, X, 2.0), 3 * X)


def test_the_memory_is_not_copied(files):
    data = bytearray(files["ptx"].read_bytes() + b"\0")
    module = from_binary(data, **AXPY_LAUNCH)
    assert b".entry axpy" not in trtmc.load_kernel(module, name="in_place").library.read_bytes()
    axpy = loaded(module)
    fma = re.search(rb"fma\.rn\.f32\s+([^,]+),([^,]+),([^,]+),[^;]+;", data)
    data[fma.start() : fma.end()] = (b"mul.f32 %s,%s,%s;" % fma.groups()).ljust(len(fma[0]))
    assert_same(axpy(X, X, 2.0), 2 * X)


def test_a_cubin_for_another_gpu(files):
    axpy = loaded(from_binary(files["other"], **AXPY_LAUNCH))
    with pytest.raises(
        KernelError, match=f"has code for .*, but the GPU needs sm_{own_architecture()}"
    ):
        axpy(X, X, 2.0)


def test_a_driver_that_is_too_old_is_named(files):
    future = re.sub(rb"\.version \S+", b".version 99.0", files["ptx"].read_bytes())
    axpy = loaded(from_binary(future, **AXPY_LAUNCH))
    with pytest.raises(KernelError, match=r"the driver is for CUDA \d+\.\d, which is too old"):
        axpy(X, X, 2.0)


@pytest.mark.parametrize(
    ("call", "cause"),
    [
        ("x, y, z, a", "has 5 parameters, but the signature passes 4"),
        ("x, y, a, z, N", "parameter 3 of axpy has 4 bytes, so it cannot be 'z'"),
    ],
)
def test_the_parameters_are_checked_before_the_first_launch(files, call, cause):
    axpy = loaded(
        from_binary(files["cubin"], **AXPY_LAUNCH | {"signature": f"{AXPY} call({call})"})
    )
    with pytest.raises(KernelError, match=cause):
        axpy(X, X, 2.0)


def test_what_is_refused(files):
    cubin, fatbin = files["cubin"].read_bytes(), files["fatbin"].read_bytes()
    typed = "x: T[N] -> y: T[N] where T in (fp16, fp32)"
    for code, options, cause in [
        (b"", {}, "no cubin, fatbin or PTX"),
        (SIX_WAYS / "axpy_nvcc.so", {}, "no cubin, fatbin or PTX"),
        (cubin[:-1], {}, "cut short"),
        (fatbin[:-1], {}, "cut short"),
        (cubin, {"kernel": "saxpy"}, "has no kernels named saxpy; .*: axpy"),
        (cubin, {"signature": typed}, "each type needs a kernel of its own"),
        (cubin, {"signature": typed, "kernel": "axpy_{T}"}, "no kernels named axpy_float16"),
    ]:
        with pytest.raises(CompileError, match=cause):
            from_binary(code, **AXPY_LAUNCH | options)


@pytest.mark.parametrize("kind", ["cubin", "fatbin", "ptx"])
def test_damaged_code_is_read_or_refused(files, kind):
    rng, whole = random.Random(0), files[kind].read_bytes()
    for _ in range(400):
        data = bytearray(whole[: rng.choice([len(whole), rng.randrange(1, 200)])])
        for _ in range(rng.randrange(4)):
            data[rng.randrange(min(len(data), 128))] = rng.randrange(256)
        with contextlib.suppress(CompileError):
            found = from_binary(data, **AXPY_LAUNCH, kernel="axpy").architectures
            assert len(data) == len(whole) or kind == "ptx"
            assert all(re.fullmatch(r"(sm|compute)_\d+[af]*", each) for each in found)
