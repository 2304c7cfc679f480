"""matvec and matmul, in every config, on awkward sizes and poisoned outputs."""

import numpy as np
import pytest

from kernels.matmul.reference import matmul, moments_of, post_norm, pre_norm, run_deferred
from kernels.matvec.reference import ACTIVATIONS, matvec
from tests.support.engines import need_gpu
from tests.support.kernel_checks import TOLERANCES, check, random_arrays
from trtmc import kernels
from trtmc._check.values import relative_errors
from trtmc._cuda import device
from trtmc.autotune import Tuner
from trtmc.byok.kernel import load_kernel
from trtmc.runtime import DeviceArray

pytestmark = pytest.mark.parametrize("dtype", TOLERANCES)
WEIGHTS = ("weight", "up_weight", "q_weight", "k_weight", "v_weight")


@pytest.fixture
def random(rng, dtype):
    return random_arrays(rng, dtype)


PRODUCTS = [("matvec", *each) for each in [(1, 1, 8), (1, 577, 576), (8, 100, 3080), (19, 33, 200)]]
# On Hopper, these weights are streamed.
PRODUCTS += [
    ("matvec", *each)
    for each in [(1, 2301, 1408), (3, 1600, 2112), (8, 3100, 1024), (7, 1590, 4160)]
]
PRODUCTS += [("matmul", *each) for each in [(1, 4, 8), (33, 132, 3080), (261, 68, 200)]]
# On Hopper, K is in 2, 1, 4 and 3 slices, and the last has whole stages copied at once.
PRODUCTS += [
    ("matmul", *each) for each in [(23, 140, 1160), (150, 900, 520), (70, 36, 4104), (24, 72, 1600)]
]
# Its blocks load alone, share the weights, and share x.
PRODUCTS += [("matmul", *each) for each in [(100, 264, 72), (300, 40, 584), (200, 376, 712)]]


@pytest.mark.parametrize(("name", "rows", "n", "k"), PRODUCTS)
def test_products(random, dtype, name, rows, n, k):
    def weight(count=n):
        return random(count, k, by=k**-0.5)

    reference = {"matvec": matvec, "matmul": matmul}[name]
    base = {"x": random(rows, k, about=1), "weight": weight()}
    rms = {"norm_weight": random(k), "eps": 1e-3}
    layer = rms | {"norm_bias": random(k)}
    cases = [{}, {"bias": random(n), "residual": random(rows, n)}]
    cases += [layer | {"bias": random(n), "activation": each} for each in ACTIVATIONS]
    cases += [cases[1] | {"activation": "relu"}, {"bias": random(n), "up_weight": weight()}]
    cases += [norm | {"up_weight": weight(), "activation": "silu"} for norm in ({}, rms)]
    for case in cases:
        check(kernels.load(name), base | case, reference(**base | case), dtype)
    if name == "matvec":
        check(kernels.load(name, "logits"), base | layer, reference(**base | layer), dtype)

    wide = {"x": base["x"].astype(np.float32) * 1e5}  # beyond fp16
    for case in (base | wide | each for each in (cases[2], cases[-1])):
        check(kernels.load(name, "run_wide"), case | {"Y": dtype}, reference(**case), dtype)
    stream = {"residual": random(rows, n).astype(np.float32), "bias": random(n)}
    for y in (dtype, "fp32"):
        check(
            kernels.load(name, "run_wide"),
            base | stream | {"Y": y},
            reference(**base | stream),
            dtype,
        )
    parts = {
        "q": (weight(), random(n)),
        "k": (weight(12 if n % 8 else 8), None),
        "v": (weight(24), random(24)),
    }
    named = {
        f"{p}_{kind}": v
        for p, own in parts.items()
        for kind, v in zip(("weight", "bias"), own, strict=True)
    }
    for function, x in (("qkv", base["x"]), ("qkv_wide", wide["x"])):
        expected = [reference(x, *own, **rms) for own in parts.values()]
        check(kernels.load(name, function), {"x": x} | named | rms, expected, dtype)


@pytest.mark.parametrize("k", [72, 712])  # fewer steps than stages, and more
@pytest.mark.parametrize("extra", ["bias", "up_weight", "residual"])
def test_matmul_with_several_tiles_for_each_multiprocessor(random, dtype, extra, k):
    rows, n = 2100, 2120
    shapes = {"bias": (n,), "up_weight": (n, k), "residual": (rows, n)}
    named = {
        "x": random(rows, k, by=k**-0.5),
        "weight": random(n, k),
        extra: random(*shapes[extra]),
    }
    named["activation"] = {"bias": "relu", "up_weight": "silu", "residual": "none"}[extra]
    check(kernels.load("matmul"), named, matmul(**named), dtype)


@pytest.mark.parametrize("name", ["matvec", "matmul"])
def test_a_wide_stream_keeps_the_digits_that_a_narrow_one_loses(random, dtype, name):
    kernel, x, weight = kernels.load(name, "run_wide"), random(5, 72), random(20, 72)
    start = random(5, 20, about=9000)
    total = kernel(x, weight, residual=start, Y="fp32")
    np.testing.assert_allclose(total, matvec(x, weight, residual=start), rtol=1e-6)
    np.testing.assert_allclose(
        kernel(x, -weight, residual=total, Y="fp32"), start.astype(float), rtol=1e-6
    )
    np.testing.assert_array_equal(kernel(x, -weight, residual=total, Y=dtype), start)
    with pytest.raises(Exception, match="an x in fp32 needs norm_weight"):
        kernel(x.astype(np.float32), weight)


def test_matmul_takes_the_larger_workspace_that_stored_engines_pass(random, dtype):
    shipped = kernels.load("matmul")
    signature = str(shipped.signature).replace("normed: T[R,", "normed: T[max(R, min(2 * R, 64)),")
    assert signature != str(shipped.signature)
    kernel = load_kernel(shipped.library, name="roomy_matmul", signature=signature)
    named = {"x": random(5, 72), "weight": random(20, 72), "norm_weight": random(72)}
    check(kernel, named, matmul(**named), dtype)


@pytest.mark.parametrize(("name", "rows"), [("matvec", 1), ("matmul", 200)])
@pytest.mark.parametrize("width", [1024, 2048])
def test_a_chain_of_overlapping_launches_keeps_its_order(random, dtype, name, rows, width):
    """Each reads what the one before wrote, and overwrites what that one read."""
    kernel = kernels.load(name)
    shift = DeviceArray.from_numpy(np.roll(np.eye(width), 1, 0).astype(dtype))
    x = random(rows, width)
    buffers = DeviceArray.from_numpy(x), DeviceArray.from_numpy(x)

    def chain(stream):
        for i in range(100):
            kernel(buffers[i % 2], shift, out=buffers[1 - i % 2], stream=stream)

    chain(0)
    graph = device.Graph(chain)
    for _ in range(20):
        graph.launch(0)
    np.testing.assert_array_equal(buffers[0].numpy(), np.roll(x, 2100, 1))


# On Hopper: one row, slices of K, blocks that share x, and several tiles for each multiprocessor.
@pytest.mark.parametrize(
    ("rows", "n", "k"), [(1, 8, 8), (33, 136, 3080), (261, 376, 200), (2100, 2120, 136)]
)
def test_weights_in_the_other_layout(random, dtype, rows, n, k):
    def weight(count=n):
        return random(count, k, by=k**-0.5)

    def transposed(named):
        return {name: a.T.copy() if name in WEIGHTS else a for name, a in named.items()}

    base = {"x": random(rows, k), "weight": weight()}
    layer = {"norm_weight": random(k), "norm_bias": random(k), "activation": "relu"}
    gate = {"up_weight": weight(), "activation": "silu"}
    for case in ({"bias": random(n), "residual": random(rows, n)}, layer, gate):
        check(
            kernels.load("matmul", "run_kn"), transposed(base | case), matmul(**base | case), dtype
        )
    named = {"q_weight": weight(), "k_weight": weight(8), "v_weight": weight(72)}
    expected = [matmul(base["x"], each) for each in named.values()]
    check(kernels.load("matmul", "qkv_kn"), transposed(named) | {"x": base["x"]}, expected, dtype)


# The longest rows have more moments than a thread holds.
@pytest.mark.parametrize(
    ("rows", "n", "k"), [(1, 4, 64), (33, 132, 4288), (261, 376, 192), (2100, 2120, 128)]
)
def test_a_gemm_after_a_deferred_norm(random, dtype, rows, n, k):
    def weight(count=n):
        return random(count, k, by=k**-0.5)

    x = (random(rows, k, about=1) * random(rows, 1, about=4)).astype(dtype)
    cases = [
        {"bias": random(n), "activation": "gelu"},
        {"up_weight": weight(), "activation": "silu"},
    ]
    for count, case in zip((2, 1), cases, strict=True):
        rows_in = {"x": x, "moments": moments_of(x, count).astype(np.float32)}
        named = rows_in | case | {"weight": weight()}
        check(kernels.load("matmul", "run_deferred"), named, run_deferred(**named), dtype)
    parts = {"q_weight": weight(), "k_weight": weight(8), "v_weight": weight(24)}
    expected = [run_deferred(**rows_in, weight=each) for each in parts.values()]
    check(kernels.load("matmul", "qkv_deferred"), rows_in | parts, expected, dtype)


@pytest.mark.parametrize(
    ("rows", "n", "k"), [(1, 64, 8), (33, 192, 3080), (261, 1216, 200), (2100, 2112, 72)]
)
def test_a_gemm_before_a_deferred_norm(random, dtype, rows, n, k):
    residual = random(rows, n, by=3, about=1)
    base = {"x": random(rows, k), "weight": random(n, k, by=k**-0.5), "residual": residual}
    normalized = {"residual_moments": moments_of(residual).astype(np.float32)}
    normalized |= {"residual_weight": random(n), "bias": random(n), "eps": 0.5}
    for named in (base, base | normalized):
        check(kernels.load("matmul", "post_norm"), named, post_norm(**named), dtype)
    rms = {"residual": residual.astype(np.float32), "norm_weight": random(n), "count": 1}
    for named, y in ((base | {"bias": random(n)}, dtype), (base | rms | {"eps": 0.5}, "fp32")):
        check(kernels.load("matmul", "pre_norm"), named | {"Y": y}, pre_norm(**named), dtype)


@pytest.mark.parametrize(
    ("function", "problem"),
    [
        ("run_deferred", {"K": 4288, "N": 64, "M": 1}),
        ("run_deferred", {"K": 4288, "N": 64, "M": 2}),
        ("post_norm", {"K": 64, "N": 1216, "residual_moments": True}),
    ],
)
def test_the_configs_agree_on_a_tuners_random_moments(dtype, function, problem):
    need_gpu()
    with Tuner() as tuner:
        tuner.tune(kernels.load("matmul", function), R=70, T=dtype, **problem)
    assert [each.dropped for each in tuner.reports] == [{}]


@pytest.mark.parametrize("size", [0, 1e-3, 1e9])
def test_a_deferred_norm_is_the_norm_whatever_the_streams_size(random, rng, dtype, size):
    x, first = random(70, 40, by=min(size, 1)), random(128, 40, by=0.1)
    stream, norm_weight = np.float32(size * rng.normal(size=(70, 128))), random(128)
    stream[::2, 100] *= 1e5  # a massive activation
    y, moments, scaled = kernels.load("matmul", "pre_norm")(
        x, first, residual=stream, norm_weight=norm_weight, count=1, Y="fp32"
    )
    weight = random(36, 128, by=0.1)
    found = kernels.load("matmul", "run_deferred")(scaled, moments, weight)
    expected = matmul(y, weight, norm_weight=norm_weight)
    assert relative_errors(found, expected).max() <= 2 * TOLERANCES[dtype]
