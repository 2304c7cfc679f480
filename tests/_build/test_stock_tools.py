"""Polygraphy, unchanged, on what trtmc writes."""

import json
import re
import shlex

import numpy as np
import pytest

import trtmc
from tests.support.engines import need_builder, need_gpu
from tests.support.files import CUDA_KERNELS, LAYER_NORM, OFFSETS, ROOT, command, kernel
from tests.support.onnx_models import (
    attention_export,
    attention_inputs,
    build_bundle,
    write_model,
)
from tests.support.stock_tools import polygraphy

PLUGIN = "lib/libtrtmc_byok_tvm_ffi.so"
# With no tactic source, TensorRT 8.6 needs no cuBLAS.
QUICKLY = ("--tactic-sources", "--builder-optimization-level", 0)


@pytest.fixture(autouse=True)
def _needs_a_builder():
    need_builder()


def compare(folder, model, inputs, tensorrt, tolerance=1e-5):
    """Holds `polygraphy run` with the arguments `tensorrt` against ONNX Runtime on a model."""
    need_gpu()
    np.savez(folder / "inputs.npz", **inputs)
    (folder / "loader.py").write_text(
        "import numpy\ndef load_data():\n    yield dict(numpy.load('inputs.npz'))\n"
    )
    given = "--data-loader-script", "loader.py"
    polygraphy("run", model, "--onnxrt", *given, "--save-outputs", "expected.json", cwd=folder)
    limits = "--atol", tolerance, "--rtol", tolerance
    shown = polygraphy(*tensorrt, *given, "--load-outputs", "expected.json", *limits, cwd=folder)
    assert "Pass Rate: 100.00%" in shown


def convert(folder):
    """Builds out/model.onnx into a bare plan."""
    flags = "--plugins", f"out/{PLUGIN}", "-o", "my.plan", "--convert-to", "trt", *QUICKLY
    polygraphy("convert", "out/model.onnx", *flags, cwd=folder)
    return folder / "my.plan"


def test_the_command_that_rewrite_prints(tmp_path, rng):
    name = "bert_sdpa_script_17"
    flags = ["--replace", "attention", ROOT / "examples/attention_triton.so", "run", "--cast"]
    flags += ["--replace", "layer_norm", LAYER_NORM, "run"]
    flags += ["--min-shapes", "*:1x1", "--max-shapes", "*:4x40"]
    shown = command("rewrite", attention_export(name), "out", *flags, cwd=tmp_path).stderr
    (line,) = re.findall("polygraphy run .*", shown)
    assert "add --fp16" in shown
    run = [*shlex.split(line)[1:], *QUICKLY, "--fp16"]
    polygraphy("convert", run[1], *run[3:], "-o", "my.plan", "--convert-to", "trt", cwd=tmp_path)
    record = json.loads(command("inspect", tmp_path / "my.plan", "--json").stdout)
    assert record["kernels"] == ["attention_triton", "layer_norm"]
    compare(tmp_path, attention_export(name), attention_inputs(name, rng, [37, 5, 20]), run, 3e-2)


def test_converted_types_and_updates_in_a_plan_that_trtmc_then_runs(tmp_path, rng):
    text = """g (float[4, 8] x, float[2, 8] rows, int32 at) => (float[4, 8] y, uint8[4, 8] z) {
        positive = Greater(x, zero)
        ones = mine.to_bytes(positive)
        z = mine.same_bytes(ones)
        numbers = Cast<to = 1>(ones)
        updated = mine.append(x, rows, at)
        both = Add(updated, x)
        y = Add(both, numbers)
    }"""
    source = write_model(tmp_path / "m.onnx", text, {"zero": np.float32(0)})
    kernels = [
        trtmc.load_kernel(CUDA_KERNELS, function, name=name, signature=signature)
        for name, function, signature in [
            ("to_bytes", "copy", "x: bool[*S] -> y: uint8[*S]"),
            ("same_bytes", "copy", "x: uint8[*S] -> y: uint8[*S]"),
            ("append", "append", kernel("append").signature),
        ]
    ]
    trtmc.rewrite(source, tmp_path / "out", kernels=kernels)
    plan = convert(tmp_path)
    x, rows = rng.standard_normal((4, 8), "f"), rng.standard_normal((2, 8), "f")
    np.savez(tmp_path / "in.npz", x=x, rows=rows, at=np.int32(1))
    tensors = "--inputs", tmp_path / "in.npz", "--outputs", tmp_path / "out.npz"
    assert "kernel that is not loaded: append" in command("run", plan, *tensors, status=1).stderr
    need_gpu()
    command("run", plan, *tensors, "--runtime-root", tmp_path / "out/lib")
    found = np.load(tmp_path / "out.npz")
    np.testing.assert_array_equal(found["z"], x > 0)
    updated = np.concatenate([x[:1], rows, x[3:]])
    np.testing.assert_allclose(found["y"], updated + x + (x > 0), atol=1e-6)


def test_an_exported_plan_needs_only_its_plugin_named(tmp_path, rng):
    text = "g (float[3, 8] x) => (float[3, 8] y) {{ a = Relu(x) y = {} }}"
    custom = write_model(tmp_path / "m.onnx", text.format("mine.plus_two(a)"))
    plain = write_model(tmp_path / "p.onnx", text.format("Add(a, two)"), {"two": np.float32(2)})
    kernels = [trtmc.load_kernel(OFFSETS[2], name="plus_two")]
    trtmc.export(build_bundle(custom, kernels=kernels, embed_kernels=True), tmp_path / "out")
    run = "run", "out/model.plan", "--trt", "--plugins", f"out/{PLUGIN}"
    compare(tmp_path, plain, {"x": rng.standard_normal((3, 8), "f")}, run)
