"""The FP8 GEMM of experts whose rows lie one after another, and the example's routing."""

import numpy as np
import pytest

import trtmc
from kernels.fp8_batched_gemm import reference
from tests.support.compiling import need_wgmma
from tests.support.engines import need_gpu
from tests.support.files import ROOT
from tests.support.fp8 import assert_close, load
from tests.support.tuning import without_search
from trtmc.runtime import DeviceArray

# The rows, N, K, and where each expert's rows end.
SIZES = {
    "one row": (1, 256, 16, [1]),
    "uneven": (700, 512, 400, [3, 3, 131, 147, 420, 700]),
    "rows left over": (300, 256, 256, [0, 17, 90]),
    "ends out of range": (200, 768, 128, [-4, 150, 20, 9999, 7]),
    "more tiles than multiprocessors": (5000, 1280, 144, [2300, 2301, 4999, 5000]),
    "many experts": (150, 256, 128, list(range(0, 150, 2))),
}


def operands(rng, m, n, k, ends):
    """Each row and block has a size of its own, so a scale in the wrong place shows."""
    a, a_scales = reference.quantize_blocks(rng.normal(size=(1, m, k)))
    b, b_scales = reference.quantize_weights(rng.normal(size=(len(ends), n, k)) / k**0.5)
    scales = (each * rng.uniform(0.3, 1, each.shape) for each in (a_scales[0], b_scales))
    return a[0], b, *(each.astype(np.float32) for each in scales), np.int32(ends)


def poisoned(shape, dtype):
    array = DeviceArray.empty(shape, dtype)
    array.fill(0xFF)
    return array


@pytest.mark.parametrize("case", SIZES)
@pytest.mark.parametrize("output", ["bf16", "fp16"])
def test_every_config_of_experts(rng, case, output):
    need_wgmma()
    m, n, k, ends = SIZES[case]
    given = operands(rng, m, n - 16, k, ends)
    expected, kernel = reference.experts(*given), load("experts")
    for config in kernel.search.configs:
        c = poisoned(expected.shape, output)
        without_search(kernel)(*map(DeviceArray.from_numpy, given), **config, T=output, out=c)
        assert_close(c.numpy(), expected, output, str(config))


@pytest.mark.parametrize("case", SIZES)
def test_every_config_of_experts_with_swiglu(rng, case):
    need_wgmma()
    given = operands(rng, *SIZES[case])
    expected, kernel = reference.experts_swiglu(*given), load("experts_swiglu")
    wanted = reference.quantize_blocks(expected[None])[1][0]
    for config in kernel.search.configs:
        c, scales = poisoned(expected.shape, "fp8"), poisoned(wanted.shape, "fp32")
        without_search(kernel)(*map(DeviceArray.from_numpy, given), **config, out=(c, scales))
        np.testing.assert_allclose(scales.numpy(), wanted, rtol=0.02, err_msg=str(config))
        found = reference.dequantize_blocks(c.numpy()[None], scales.numpy()[None])[0]
        assert_close(found, expected, "fp8", str(config))


@pytest.mark.parametrize(("tokens", "experts", "top_k"), [(1, 128, 8), (333, 8, 2), (50, 40, 32)])
def test_the_examples_routing(rng, tokens, experts, top_k):
    need_gpu()
    dispatch, combine = (
        trtmc.load_kernel(ROOT / f"examples/{name}_tokens.so") for name in ("dispatch", "combine")
    )
    x = rng.standard_normal((tokens, 2176)).astype(np.float16)
    logits = (rng.integers(-20, 20, (tokens, experts)) / 8).astype(np.float16)  # with ties
    a, scales, ends, places, weights = dispatch(x, logits, top_k=top_k)
    chosen = np.argsort(-logits, axis=1, kind="stable")[:, :top_k]
    np.testing.assert_array_equal(ends, np.bincount(chosen.ravel(), minlength=experts).cumsum())
    np.testing.assert_array_equal(np.searchsorted(ends, places, side="right"), chosen)
    np.testing.assert_array_equal(np.sort(places.ravel()), np.arange(places.size))
    shares = np.exp(np.take_along_axis(logits, chosen, 1).astype(np.float32))
    np.testing.assert_allclose(weights, shares / shares.sum(1, keepdims=True), rtol=1e-4)
    rows = reference.dequantize_blocks(a[None], scales[None])[0]
    np.testing.assert_allclose(rows[places], x[:, None].repeat(top_k, 1), rtol=2**-4, atol=1e-4)
    c = rng.standard_normal(a.shape).astype(np.float16)
    exact = np.einsum("tk,tkh->th", weights, c[places])
    np.testing.assert_allclose(combine(c, places, weights), exact, atol=2e-3)
