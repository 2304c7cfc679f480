"""Triton and CuTe DSL."""

import dataclasses

import numpy as np
import pytest

from tests.support.compiling import (
    AXPY,
    AXPY_FLAGS,
    AXPY_LAUNCH,
    SIX_WAYS,
    SOURCES,
    loaded,
    need_hopper,
    other_architecture,
    own_architecture,
)
from tests.support.engines import assert_same, load, new_builder
from tests.support.files import command
from trtmc.compile import from_cutedsl, from_triton
from trtmc.errors import CompileError, KernelError
from trtmc.runtime import DeviceArray

X = np.arange(700, dtype=np.float32)
AXPY_TRITON = {
    "signature": AXPY_LAUNCH["signature"],
    "grid": "ceil_div(N, BLOCK)",
    "constants": {"BLOCK": 256},
}


@pytest.mark.parametrize(
    ("script", "flags"),
    [
        ("cutedsl", ["--signature", AXPY]),
        ("triton", [*AXPY_FLAGS[:4], "-DBLOCK=256", "--num-warps", 2]),
    ],
)
def test_the_command(tmp_path, script, flags):
    targets = sorted({80, own_architecture()})
    flags = [*flags, "--arch", ",".join(map(str, targets)), "-o", tmp_path / "k.so"]
    command("compile", SIX_WAYS / f"axpy_{script}.py", *flags, env={"CUDA_VISIBLE_DEVICES": ""})
    assert f"sm_{targets[0]}" in command("inspect", tmp_path / "k.so").stdout
    assert_same(loaded(tmp_path / "k.so")(X, X, 2.0), 3 * X)


def test_triton_serves_any_alignment_type_and_absent_input(rng):
    module = from_triton(
        SOURCES / "triton_kernels.py",
        kernel="affine",
        signature="""x: T[M, H], bias: T[H]?, scale: float = 1.0 -> y: T[M, H]
            where T in (fp32, fp16) call(x, bias, y, scale, M, H)""",
        grid="M, ceil_div(H, BLOCK)",
        architectures=own_architecture(),
    )
    affine = loaded(module)
    for dtype in (np.float32, np.float16):
        for shape in [(16, 1024), (3, 1024), (3, 1001), (0, 16)]:
            x, bias = (rng.integers(-9, 9, each).astype(dtype) for each in (shape, shape[-1]))
            assert_same(affine(x, bias, 0.5), 0.5 * x + bias)
            assert_same(affine(x), x)
    whole = DeviceArray.from_numpy(X)
    shifted = dataclasses.replace(whole, pointer=whole.pointer + 4, shape=(16, 32))
    assert_same(affine(shifted).numpy(), X[1:513].reshape(16, 32))


def test_tritons_scratch_memory_comes_from_the_workspace(rng):
    module = from_triton(
        SOURCES / "triton_kernels.py",
        kernel="matmul",
        signature="""a: fp16[M, K], b: fp16[N, K] -> c: fp16[M, N]
            where K % 16 == 0, N % 16 == 0 call(a, b, c, M, N, K)""",
        grid="ceil_div(M, TILE), ceil_div(N, TILE)",
        constants={"TILE": 128},
        num_stages=3,
        architectures=max(90, own_architecture()),
    )
    assert "workspace triton_scratch: uint8[" in module.signatures["run"]
    need_hopper()
    a, b = (rng.integers(-3, 4, (rows, 208)).astype(np.float16) for rows in (300, 272))
    builder = new_builder()
    rows = builder.add_input("a", "fp16", (-1, 208))
    builder.add_output("c", loaded(module).add_to(builder.network, rows, b))
    builder.add_profile({"a": [(1, 208), (64, 208), (300, 208)]})
    assert_same(load(builder).run({"a": a})["c"], a @ b.T)


@pytest.mark.parametrize("script", ["cutedsl", "triton"])
def test_no_code_for_the_gpu(script):
    path, other = SIX_WAYS / f"axpy_{script}.py", other_architecture()
    if script == "triton":
        module = from_triton(path, **AXPY_TRITON, architectures=other)
    else:
        module = from_cutedsl(path, signature=AXPY, architectures=other)
    axpy = loaded(module)
    with pytest.raises(KernelError, match=f"has code for sm_{other}, but the GPU needs sm_"):
        axpy(X, X, 1.0)


@pytest.mark.parametrize(
    ("script", "old", "new"),
    [
        ("triton", "a * tl.load", "absent * tl.load"),
        ("cutedsl", "a * gX", "absent * gX"),
        ("triton", "import triton\n", "import absent\n"),
    ],
)
def test_an_error_names_the_users_file_and_line(tmp_path, script, old, new):
    text = (SIX_WAYS / f"axpy_{script}.py").read_text()
    (tmp_path / "mine.py").write_text(text.replace(old, new))
    line = text[: text.index(old)].count("\n") + 1
    with pytest.raises(CompileError, match=rf'mine\.py(:|", line ){line}\b') as error:
        if script == "triton":
            from_triton(tmp_path / "mine.py", **AXPY_TRITON, architectures=90)
        else:
            from_cutedsl(tmp_path / "mine.py", architectures=90)
    assert "absent" in str(error.value)


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"constants": {}}, "give the constant BLOCK"),
        ({"constants": {"BLOCK": 64, "TILE": 1}}, "axpy has no parameter 'TILE'"),
        ({"signature": AXPY}, "axpy takes x, y, z, a, n, but the signature passes 4"),
        (
            {"signature": f"{AXPY} call(x, y, z, N, a)"},
            "a is annotated fp32, but the signature passes i32",
        ),
        ({"kernel": "saxpy"}, "must name a triton.jit function: axpy"),
        ({"architectures": 75}, "needs architecture 80 or newer"),
    ],
)
def test_what_triton_refuses(options, cause):
    with pytest.raises(CompileError, match=cause):
        from_triton(SIX_WAYS / "axpy_triton.py", **AXPY_TRITON | {"architectures": 90} | options)
