"""A plain kernel's halves, vectors and structs, from lists and computed floats."""

import ml_dtypes
import numpy as np
import pytest

from tests.support.compiling import SOURCES, loaded, own_architecture
from tests.support.engines import load, new_builder
from trtmc import load_kernel
from trtmc.compile import from_cuda
from trtmc.errors import SignatureError

SCALARS = "a: float = 0.3, flag: bool = True, v: list[float] = [1, 2, 3], s: list[int] = [4, -5]"
PARAMS = "struct(flag, x, N, s[1], float4(v[0], 0, 0, 1 / N), half(a), struct(int64(N * N), y))"
X = np.arange(4, dtype="f") + 7


def compiled(kernel, call, dtype="fp32", where="", **options):
    signature = f"x: {dtype}[N], {SCALARS} -> y: fp32[9] {where} call({call})"
    launch = {"grid": 1, "block": 1, "architectures": own_architecture()}
    return from_cuda(
        SOURCES / "by_value.cu", kernel=kernel, signature=signature, **launch, **options
    )


def test_halves_are_rounded_as_numpy_rounds(rng):
    kernel = loaded(compiled("numbers", "y, half(a), bf16(a), a / N, rsqrt(N), uint8(200)"))
    edges = [0.0, -0.0, 65504, 65520, 2**-24, 2**-25, 3 * 2**-25, 1 + 2**-11, np.inf, np.nan]
    for a in (*edges, *rng.standard_normal(50) * 10.0 ** rng.integers(-9, 6, 50)):
        a = np.float32(a)
        with np.errstate(over="ignore"):
            expected = [np.float16(a), ml_dtypes.bfloat16(a), a / 4, 0.5, 200]
        np.testing.assert_array_equal(kernel(X, a=float(a))[:5], list(map(float, expected)))


def test_vectors():
    call = "y, float3(v), int2(s), half2(N, v[2] / 2), dim3(N, 1, s[0])"
    kernel = loaded(compiled("vectors", call))
    assert kernel(X, v=[0.5, 6, 7]).tolist() == [0.5, 6, 7, 4, -5, 4, 3.5, 4, 4]
    with pytest.raises(SignatureError, match=r"len\(v\) is 2, but must be 3"):
        kernel(X, v=[1, 2])


@pytest.mark.parametrize("compiler", ["nvrtc", "nvcc"])
def test_a_struct_in_an_engine(compiler):
    kernel = load_kernel(compiled("fields", PARAMS, compiler=compiler), name=f"fields_{compiler}")
    builder = new_builder()
    x = builder.add_input("x", "fp32", [-1])
    builder.add_output("y", kernel.add_to(builder.network, x, a=0.75, v=[2.5]))
    builder.add_profile({"x": [[2], [4], [4]]})
    engine = load(builder)
    for n in (2, 4):
        assert engine.run({"x": X[:n]})["y"].tolist() == [1, 8, n, -5, 2.5, 1 / n, 0.75, n * n, 0]


def test_a_scalar_of_the_tensors_type():
    kernel = loaded(compiled("typed", "y, T(a)", "T", "where T in (fp16, fp32)"))
    assert [kernel(X.astype(each))[0] for each in "ef"] == [np.float16(0.3), np.float32(0.3)]


@pytest.mark.parametrize(
    ("kernel", "call", "cause"),
    [
        ("fields", PARAMS.replace("int64(N * N)", "N"), "parameter 0 has other types"),
        ("fields", PARAMS.replace("s[1]", "a"), "parameter 0 has other types"),
        ("fields", PARAMS.replace("half(a)", "bf16(a)"), "parameter 0 has other types"),
        ("fields", "struct(x, y)", "parameter 0 must have 16 bytes"),
        ("vectors", "y, int3(N, N, N), int2(s), half2(v), dim3(N, N, N)", "parameter 1 has other"),
        ("vectors", "y, float3(v), int2(v), half2(v), dim3(N, N, N)", r"cannot hold v\[0\]"),
        ("numbers", "y, bf16(a), bf16(a), a, a, N", "parameter 1 has other types"),
        ("numbers", "y, half(a), bf16(a), a, v, N", "pass the elements of a list"),
    ],
)
def test_what_does_not_fit_does_not_compile(kernel, call, cause):
    with pytest.raises(SignatureError, match=cause):
        compiled(kernel, call)
