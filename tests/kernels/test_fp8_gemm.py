"""kernels/fp8_batched_gemm against its reference."""

import numpy as np
import pytest

import trtmc
from kernels.fp8_batched_gemm import reference
from tests.support.compiling import need_wgmma, own_architecture
from tests.support.engines import assert_same, need_builder, need_gpu
from tests.support.fp8 import ROUNDING, assert_close, load
from tests.support.launches import launches
from tests.support.tuning import without_search
from trtmc.autotune import Tuner
from trtmc.autotune.cache import read_entries
from trtmc.errors import KernelError, SignatureError
from trtmc.runtime import DeviceArray, Engine

MODES = ["tensor", "blocks"]


def problem(rng, mode, batch, m, n, k, valid_rows=None):
    """Each row and block has a size of its own, so a scale in the wrong place shows."""
    a, a_blocks = reference.quantize_blocks(rng.normal(size=(batch, m, k)))
    b, b_blocks = reference.quantize_weights(rng.normal(size=(batch, n, k)))
    named = {"a": a, "b": b}
    if mode == "tensor":
        named |= {"a_scale": np.float32(0.004), "b_scale": rng.uniform(0.002, 0.008, batch)}
    else:
        named["a_block_scales"] = a_blocks * rng.uniform(0.3, 1, a_blocks.shape)
        named["b_block_scales"] = b_blocks * rng.uniform(0.3, 1, b_blocks.shape)
    named = {name: v.astype(np.float32) if "scale" in name else v for name, v in named.items()}
    if valid_rows is not None:
        named["valid_rows"] = np.array(valid_rows, np.int32)
        for entry, rows in zip(a, valid_rows, strict=True):
            entry[max(rows, 0) :] = np.nan
    return named


SIZES = [
    (1, 1, 16, 16, None),
    (4, 203, 400, 656, [203, 0, 77, -5]),
    (2, 132, 272, 400, [132, 5]),  # where A's scales go in bulk
    (2, 13, 1040, 4112, [99, 9]),
    (3, 2100, 1168, 144, None),  # more tiles than multiprocessors, and two bands
]


@pytest.mark.parametrize("sizes", SIZES, ids=lambda each: "x".join(map(str, each[:4])))
@pytest.mark.parametrize("mode", MODES)
def test_every_config(rng, mode, sizes):
    need_wgmma()
    named = problem(rng, mode, *sizes)
    expected = reference.batched_gemm(**named)
    on_gpu = {name: DeviceArray.from_numpy(np.asarray(each)) for name, each in named.items()}
    outputs = list(ROUNDING)
    assert len(load().search.configs) >= 24
    for i, config in enumerate(load().search.configs):
        for output in outputs if expected.size < 10**6 else [outputs[i % 3]]:
            c = DeviceArray.empty(expected.shape, output)
            c.fill(0xFF)
            without_search(load())(**on_gpu, **config, T=output, out=c)
            assert_close(c.numpy(), expected, output, f"{config} {output}")


@pytest.mark.parametrize("sizes", SIZES[:4], ids=lambda each: "x".join(map(str, each[:4])))
@pytest.mark.parametrize("mode", MODES)
def test_every_config_with_block_scales_for_the_output(rng, mode, sizes):
    need_wgmma()
    named = problem(rng, mode, *sizes)
    expected = reference.batched_gemm(**named)
    for config in load("to_blocks").search.configs:
        c, scales = without_search(load("to_blocks"))(**named, **config)
        wanted = reference.quantize_blocks(expected)[1]
        np.testing.assert_allclose(scales, wanted, rtol=0.01, err_msg=str(config))
        assert_close(reference.dequantize_blocks(c, scales), expected, "fp8", str(config))


@pytest.mark.parametrize("mode", MODES)
def test_with_tuning_off(rng, mode):
    need_wgmma()
    named = problem(rng, mode, *SIZES[1]) | {"c_scale": np.float32([1, 2, 0.5, 4])}
    assert_close(load()(**named, T="fp8"), reference.batched_gemm(**named), "fp8")
    assert load()(
        **named
        | {"a": named["a"][:, :0]}
        | {name: each[..., :0] for name, each in named.items() if name == "a_block_scales"}
    ).shape == (4, 0, 400)


@pytest.mark.parametrize("dtype", ["float16", "bfloat16"])
def test_quantizing(rng, dtype):
    need_wgmma()
    x = (rng.normal(size=(3, 37, 400)) * rng.uniform(0, 50, (3, 37, 1))).astype(dtype)
    x[1, 5] = 0
    for found, expected in zip(
        load("quantize_blocks")(x), reference.quantize_blocks(x), strict=True
    ):
        assert_same(found, expected)
    for scale in (np.float32(0.05), np.float32([1, 0.3, 7])):
        assert_same(load("quantize")(x, scale), reference.quantize(x, scale))


@pytest.mark.parametrize("mode", MODES)
def test_in_an_engine_each_size_runs_its_tuned_config(rng, mode, tmp_path):
    need_builder()
    cache, batch, n, k = tmp_path / "tuning.json", 2, 2064, 2064
    named = problem(rng, mode, batch, 700, n, k)
    fed = {name: each for name, each in named.items() if name in ("a", "a_block_scales")}

    def cut(rows):
        return {name: v[:, :rows] if name == "a" else v[..., :rows] for name, v in fed.items()}

    tuner = Tuner(cache, buckets=[8, 64, 700])
    builder = trtmc.EngineBuilder(optimization_level=0, tuner=tuner)
    shapes = {name: [-1 if size == 700 else size for size in v.shape] for name, v in fed.items()}
    inputs = {name: builder.add_input(name, fed[name].dtype, shapes[name]) for name in fed}
    builder.add_output("c", load().add_to(builder.network, **named | inputs, T="fp16"))
    builder.add_profile({name: [cut(m)[name].shape for m in (1, 64, 700)] for name in fed})
    plan = builder.build()
    need_wgmma()
    assert not any(each.dropped for each in tuner.reports)
    engine, seen = Engine(plan), set()
    for rows in (1, 7, 9, 64, 65, 333, 700):
        own = named | cut(rows)
        assert_close(engine.run(cut(rows))["c"], reference.batched_gemm(**own), "fp16", rows)
        (config,) = (
            e.config for e in read_entries(cache) if e.bucket["M"][0] <= rows <= e.bucket["M"][1]
        )
        own = {name: DeviceArray.from_numpy(np.asarray(each)) for name, each in own.items()}
        c = DeviceArray.empty((batch, rows, n), "fp16")

        def direct(stream, own=own, config=config, c=c):
            load()(**own, **config, T="fp16", out=c, stream=stream)

        def in_engine(stream, own=own, c=c):
            engine.run({name: own[name] for name in fed}, outputs={"c": c}, stream=stream)

        (wanted,) = launches(direct)
        assert [each for each in launches(in_engine) if "fp8_gemm" in each[0]] == [wanted]
        seen.add(wanted[0])
    assert len(seen) > 1


def test_what_it_cannot_take(rng):
    need_builder()
    builder = trtmc.EngineBuilder()
    named = problem(rng, "tensor", 2, 3, 32, 32)
    for change, cause in (
        ({"b": named["b"][:, :24]}, "N % 16 is 8"),
        ({"a": named["a"][..., :8], "b": named["b"][..., :8]}, "K % 16 is 8"),
    ):
        with pytest.raises(SignatureError, match=cause):
            load().add_to(builder.network, **named | change)
    need_gpu()
    for change, cause in (
        ({"b_scale": None}, "give either a_scale and b_scale, or"),
        ({"b_scale": np.ones(3, np.float32)}, "one for each of the 2 batch entries"),
        *([] if own_architecture() == 90 else [({}, "needs a Hopper GPU")]),
    ):
        with pytest.raises(KernelError, match=cause):
            load()(**named | change)
