"""The shipped norms and attentions, in every config, on awkward sizes and poisoned outputs."""

import dataclasses

import numpy as np
import pytest

from kernels.add_norm import reference as add_norm
from kernels.bias_gelu.reference import bias_gelu
from kernels.cache_write import reference as cache_write
from kernels.decode_attention.reference import decode_attention
from kernels.flash_attention.reference import flash_attention
from kernels.layer_norm.reference import layer_norm
from kernels.prompt_attention.reference import prompt_attention
from kernels.swiglu.reference import swiglu
from tests.support.compiling import need_wgmma
from tests.support.kernel_checks import TOLERANCES, check, random_arrays
from trtmc import kernels
from trtmc._check.values import relative_errors
from trtmc.runtime import DeviceArray

pytestmark = pytest.mark.parametrize("dtype", TOLERANCES)
SHAPES = [(1, 1), (3, 7), (2, 5, 768), (67, 1001), (2, 40008)]
WINDOWS = (1, 37, 290)


@pytest.fixture
def random(rng, dtype):
    return random_arrays(rng, dtype)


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
