"""The shipped kernels, in every config, on awkward sizes and poisoned outputs."""

import dataclasses

import numpy as np
import pytest

from kernels.add_norm import reference as add_norm
from kernels.bias_gelu.reference import bias_gelu
from kernels.cache_write import reference as cache_write
from kernels.decode_attention.reference import decode_attention
from kernels.flash_attention.reference import flash_attention
from kernels.layer_norm.reference import layer_norm
from kernels.matmul.reference import matmul
from kernels.matvec.reference import ACTIVATIONS, matvec
from kernels.prompt_attention.reference import prompt_attention
from kernels.swiglu.reference import swiglu
from tests.support.compiling import need_wgmma
from tests.support.engines import need_gpu
from trtmc import kernels
from trtmc._base.dtypes import parse_dtype
from trtmc._check.memory import check_memory
from trtmc._check.values import relative_errors
from trtmc._cuda import device
from trtmc._signature.call import TensorType
from trtmc.byok.kernel import call_of, load_kernel, named_arguments
from trtmc.runtime import DeviceArray

# In units of the expected value's size plus the typical one's: the output's rounding, and for a
# GEMM also that of its normalized input or its weights.
TOLERANCES = {"float16": 2**-9, "bfloat16": 2**-6}
pytestmark = pytest.mark.parametrize("dtype", TOLERANCES)
SHAPES = [(1, 1), (3, 7), (2, 5, 768), (67, 1001), (2, 40008)]
WINDOWS = (1, 37, 290)


@pytest.fixture
def random(rng, dtype):
    need_gpu()
    own = parse_dtype(dtype).numpy
    return lambda *shape, by=1, about=0: (about + by * rng.normal(size=shape)).astype(own)


def check(kernel, arguments, expected, dtype, tolerance=None):
    arrays = {name: a for name, a in arguments.items() if isinstance(a, np.ndarray)}
    types = {name: TensorType(parse_dtype(a.dtype), a.shape) for name, a in arrays.items()}
    usage = call_of(kernel, named_arguments(kernel, (), arguments | types)).usage
    for config, _ in usage.allowed:
        call = call_of(kernel, named_arguments(kernel, (), arguments | types | config))
        if config in (usage.allowed[0][0], usage.allowed[-1][0]):
            check_memory(kernel.name, call, [arrays[each.name] for each in call.inputs])
        out = [DeviceArray.empty(t.type.shape, t.dtype) for t in call.outputs if t.updates is None]
        for each in out:
            each.fill(0xFF)
        found = kernel(**arguments, **config, out=out)
        pairs = (found, expected) if isinstance(found, tuple) else ([found], [expected])
        for own, wanted in zip(*pairs, strict=True):
            assert relative_errors(own, wanted).max() <= (tolerance or TOLERANCES[dtype]), config


@pytest.mark.parametrize("shape", SHAPES, ids=str)
@pytest.mark.parametrize("name", ["add_rms_norm", "add_layer_norm"])
def test_add_and_norm(random, dtype, name, shape):
    named = {"x": random(*shape, by=3), "residual": random(*shape, about=40), "eps": 1e-3}
    named |= {n: random(shape[-1]) for n in ("weight", "bias")[: 1 + ("layer" in name)]}
    check(kernels.load(name), named, getattr(add_norm, name)(**named), dtype)


@pytest.mark.parametrize("shape", [*SHAPES, (9, 1024)], ids=str)
def test_layer_norm(random, dtype, shape):
    named = {"x": random(*shape, about=5), "eps": 1e-3}
    named |= {name: random(shape[-1]) for name in ("weight", "bias")}
    found = kernels.load("layer_norm")(**named)
    assert relative_errors(found, layer_norm(**named)).max() <= TOLERANCES[dtype]


@pytest.mark.parametrize("shape", SHAPES, ids=str)
def test_activations(random, dtype, shape):
    x, up, bias = random(*shape, by=4), random(*shape), random(shape[-1])
    x.flat[:2] = [-3e4, 200][: x.size]
    check(kernels.load("swiglu"), {"gate": x, "up": up}, swiglu(x, up), dtype)
    for approximate in (False, True):
        named = {"x": x, "bias": bias, "approximate": approximate}
        check(kernels.load("bias_gelu"), named, bias_gelu(**named), dtype)


def test_tensors_that_start_at_odd_addresses(random, dtype):
    x = random(1 + 4 * 64)
    whole = DeviceArray.from_numpy(x)
    odd = dataclasses.replace(whole, pointer=whole.pointer + 2, shape=(4, 64))
    x, weight = x[1:].reshape(4, 64), random(64)
    found = kernels.load("swiglu")(odd, odd), kernels.load("add_rms_norm")(odd, odd, weight)[0]
    for own, wanted in zip(
        found, (swiglu(x, x), add_norm.add_rms_norm(x, x, weight)[0]), strict=True
    ):
        assert relative_errors(own.numpy(), wanted).max() <= TOLERANCES[dtype]


@pytest.mark.parametrize(
    ("batch", "length", "heads", "size"), [(1, 1, 1, 2), (3, 5, 3, 64), (2, 9, 2, 22)]
)
def test_cache_write(random, rng, dtype, batch, length, heads, size):
    named = {n: random(batch * length, heads * size) for n in "kv"}
    named |= {f"{n}_cache": random(batch, heads, 11, size) for n in "kv"}
    named["positions"] = np.int32([rng.permutation(13)[:length] - 1 for _ in range(batch)])
    check(kernels.load("cache_write"), named, cache_write.cache_write(**named), dtype)
    named |= {"q": random(batch * length, 3 * heads * size)}
    named |= {n: random(11, size // 2) for n in ("cos", "sin")}
    check(kernels.load("rotary_cache_write"), named, cache_write.rotary_cache_write(**named), dtype)


@pytest.mark.parametrize(("length", "heads", "size"), [(1, 1, 16), (5, 3, 128), (9, 2, 512)])
def test_cache_write_after_a_norm(random, rng, dtype, length, heads, size):
    named = {n: random(2 * length, heads * size, by=300) for n in "kv"}
    named |= {f"{n}_cache": random(2, heads, 11, size) for n in "kv"}
    named["positions"] = np.int32([rng.permutation(13)[:length] - 1 for _ in range(2)])
    named |= {"q": random(2 * length, 3 * heads * size, by=0.1), "eps": 1e-2}
    named |= {n: random(11, size // 2) for n in ("cos", "sin")}
    named |= {f"{n}_weight": random(size) for n in "qk"}
    check(kernels.load("normed_cache_write"), named, cache_write.normed_cache_write(**named), dtype)


@pytest.mark.parametrize(
    ("heads", "group", "capacity", "size", "positions"),
    [
        (1, 1, 1, 8, [0]),
        (3, 3, 300, 64, [0, 16, 299, -1, 4000]),
        (2, 11, 77, 40, [41, 15]),
        (2, 4, 4099, 128, [4098, 1500]),
        (4, 1, 130, 72, [129]),
    ],
)
def test_decode_attention(random, dtype, heads, group, capacity, size, positions):
    named = {
        "q": random(len(positions), heads * group * size, by=2),
        "positions": np.int32(positions),
    }
    for name in ("k_cache", "v_cache"):
        named[name] = random(len(positions), heads, capacity, size)
        for cache, position in zip(named[name], positions, strict=True):
            cache[:, position + 1 :] = np.nan  # which it must not read
    for scale in (None, 0.05):
        own = named | {"scale": scale}
        check(kernels.load("decode_attention"), own, decode_attention(**own), dtype)
    for own in (named | {"window": each} for each in WINDOWS):
        check(kernels.load("decode_attention", "windowed"), own, decode_attention(**own), dtype)


def prompt_positions(rng, capacity, length):
    in_order = [np.arange(length), np.arange(length) + (capacity - length) // 2]
    return np.int32([*in_order, rng.integers(-3, capacity + 9, length), [-1] * length])


@pytest.mark.parametrize(
    ("heads", "group", "capacity", "size", "length"),
    [(1, 1, 1024, 8, 1), (3, 4, 1100, 64, 261), (2, 2, 1030, 128, 140), (1, 3, 1024, 72, 64)],
)
def test_flash_attention_on_a_cache(random, rng, dtype, heads, group, capacity, size, length):
    need_wgmma()
    named = {name: random(4, heads, capacity, size) for name in ("k_cache", "v_cache")}
    named["q"] = random(4 * length, heads * group * size, by=2)
    named["positions"] = prompt_positions(rng, capacity, length)
    for own in (named | {"window": each} for each in (0, *WINDOWS)):
        check(kernels.load("flash_attention", "cached"), own, prompt_attention(**own), dtype)


@pytest.mark.parametrize(
    ("heads", "group", "capacity", "size", "length"),
    [
        (1, 1, 1, 8, 1),
        (3, 3, 300, 64, 131),
        (2, 5, 77, 40, 17),
        (2, 2, 700, 128, 300),
        (4, 1, 130, 72, 64),
    ],
)
def test_prompt_attention(random, rng, dtype, heads, group, capacity, size, length):
    positions = prompt_positions(rng, capacity, length)
    named = {"q": random(4 * length, heads * group * size, by=2), "positions": positions}
    for name in ("k_cache", "v_cache"):
        named[name] = random(4, heads, capacity, size)
        for cache, own in zip(named[name], positions, strict=True):
            cache[:, max(own.max() + 1, 0) :] = np.nan  # which it must not read
    for scale in (None, 0.05):
        own = named | {"scale": scale}
        check(kernels.load("prompt_attention"), own, prompt_attention(**own), dtype)
    for own in (named | {"window": each} for each in WINDOWS):
        check(kernels.load("prompt_attention", "windowed"), own, prompt_attention(**own), dtype)


@pytest.mark.parametrize(
    ("batch", "queries", "keys", "heads", "group", "size"),
    [
        (1, 1, 1, 1, 1, 8),
        (3, 197, 197, 3, 1, 64),
        (2, 70, 901, 2, 3, 32),
        (2, 333, 130, 1, 2, 72),
        (2, 515, 515, 2, 2, 128),
        (2, 140, 301, 2, 1, 256),
        (1, 129, 129, 1, 1, 160),
        (9, 260, 260, 4, 3, 16),  # more tiles than multiprocessors
    ],
)
def test_flash_attention(random, rng, dtype, batch, queries, keys, heads, group, size):
    need_wgmma()
    named = {"q": random(batch, queries, heads * group, size, by=2)}
    named |= {name: random(batch, keys, heads, size) for name in "kv"}
    mask = random(batch, keys)
    mask[rng.random(mask.shape) < 0.3] = mask[1:2] = mask[:, : keys // 2] = -np.inf
    cases = [{}, {"causal": True}, {"window": 100, "scale": -0.05}, {"mask": mask}]
    cases += [{"window": 1}, {"window": 150, "causal": True, "mask": mask, "scale": 0.05}]
    for own in (named | each for each in cases):
        check(kernels.load("flash_attention"), own, flash_attention(**own), dtype)
    for shape in ((batch, 1, queries), (1, heads * group, queries), (batch, heads * group, 1)):
        bias = random(*shape, keys, by=2)
        expected = flash_attention(**named, mask=bias)
        check(kernels.load("flash_attention", "biased"), named | {"bias": bias}, expected, dtype)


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
