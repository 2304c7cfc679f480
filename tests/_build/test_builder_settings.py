"""The settings of TensorRT's builder that trtexec has too."""

import numpy as np
import pytest

import trtmc
from tests.support.engines import need_builder
from tests.support.files import command
from tests.support.onnx_models import build_bundle, load_engine, reference, write_model
from trtmc._build import reading
from trtmc._tensorrt.adapter import load_tensorrt


@pytest.fixture
def model(tmp_path, rng):
    need_builder()
    text = "g (float[N, 8, 9, 9] x) => (float[N, 8, 7, 7] y) { y = Conv(x, w) }"
    return write_model(tmp_path / "m.onnx", text, {"w": rng.random((8, 8, 3, 3), "f")})


def config_of(model, **options):
    request = trtmc.BuildRequest(model, "unused", opt_shapes="x:1x8x9x9", **options)
    return next(reading.read_model(request).networks).config


@pytest.mark.parametrize(("tf32", "said"), [(False, "without TF32"), (True, "may use TF32")])
def test_an_fp32_build_says_whether_it_uses_tf32(model, capfd, tf32, said):
    assert config_of(model, tf32=tf32).get_flag(load_tensorrt().module.BuilderFlag.TF32) == tf32
    assert said in capfd.readouterr().err


def test_a_memory_pool_is_limited(model):
    workspace = load_tensorrt().module.MemoryPoolType.WORKSPACE
    assert (
        config_of(model, mem_pool_size="workspace:48").get_memory_pool_limit(workspace) == 48 << 20
    )


def test_several_profiles_under_trtexecs_flags(model, rng):
    flags = (
        "--profile=0 --optShapes=x:1x8x9x9 --profile=1 --minShapes=x:4x8x9x9 --maxShapes=x:6x8x9x9"
    )
    command("build", model, "-o", "b", "--optimization-level", 0, *flags.split(), cwd=model.parent)
    engine = load_engine(model.with_name("b"))
    for batch in (1, 5, 1):
        inputs = {"x": rng.random((batch, 8, 9, 9), "f")}
        np.testing.assert_allclose(engine.run(inputs)["y"], reference(model, inputs)[0], rtol=1e-4)
    with pytest.raises(ValueError, match=r"has the shape \[2, 8, 9, 9\]"):
        engine.run({"x": np.ones((2, 8, 9, 9), "f")})


def test_a_timing_cache_is_written_and_read(model, capfd):
    cache = model.with_name("timing.cache")
    options = {"opt_shapes": "x:1x8x9x9", "timing_cache_file": cache, "optimization_level": None}
    build_bundle(model, **options)
    if load_tensorrt().builds_without_gpu:
        assert "neither read nor written" in capfd.readouterr().err and not cache.exists()
        return
    size = cache.stat().st_size
    build_bundle(model, **options | {"opt_shapes": "x:2x8x9x9"})
    assert "cannot use" not in capfd.readouterr().err
    assert cache.stat().st_size > size
    cache.write_text("a user's notes")
    build_bundle(model, **options)
    assert "cannot use the timing cache" in capfd.readouterr().err
    assert cache.read_text() == "a user's notes"
