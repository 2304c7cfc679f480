"""--optimize leaves no launch to a norm between two GEMMs, and takes weights that are inputs."""

import collections

import ml_dtypes
import numpy as np
import onnx
import pytest

from tests.support import llama, models
from tests.support.models import let_swaps_gain
from tests.support.onnx_models import (
    build_bundle,
    kernels_in,
    load_engine,
    reference,
    relative_error,
    write_model,
)

BLOCKS = 4
RANGES = {"min_shapes": "x:1x1x{0}", "opt_shapes": "x:2x70x{0}", "max_shapes": "x:2x70x{0}"}
BLOCK = {
    "after": """
        p{i} = MatMul(h{i}, up{i})  q{i} = Add(p{i}, up_bias{i})  r{i} = Relu(q{i})
        s{i} = MatMul(r{i}, down{i})  t{i} = Add(s{i}, down_bias{i})  u{i} = Add(t{i}, h{i})
        h{next} = LayerNormalization<epsilon = 0.01>(u{i}, scale{i}, shift{i})
    """,
    "before": """
        n{i} = LayerNormalization<epsilon = 0.01>(h{i}, scale{i}, shift{i})
        p{i} = MatMul(n{i}, up{i})  q{i} = Add(p{i}, up_bias{i})  r{i} = Relu(q{i})
        s{i} = MatMul(r{i}, down{i})  t{i} = Add(s{i}, down_bias{i})  h{next} = Add(t{i}, h{i})
    """,
}


def write_blocks(path, rng, norms, width, also=""):
    """`also` names a tensor that is a second output."""
    shapes = {"up": (width, 96), "down": (96, width), "up_bias": (96,)}
    shapes |= dict.fromkeys(("down_bias", "scale", "shift"), (width,))
    weights = {
        f"{name}{i}": np.float32(rng.normal(size=shape) * (0.1 if len(shape) == 2 else 1))
        for name, shape in shapes.items()
        for i in range(BLOCKS)
    }
    body = "".join(BLOCK[norms].format(i=i, next=i + 1) for i in range(BLOCKS))
    tensor = f"float[B, S, {width}]"
    # As in an export, something reads only the shape of a norm's result.
    body += f"shape = Shape(h1)  y = Reshape(h{BLOCKS}, shape)"
    outputs = f"{tensor} y" + (also and f", {tensor} {also}")
    return write_model(path, f"g ({tensor} x) => ({outputs}) {{ h0 = Neg(x) {body} }}", weights)


def build(path, width):
    ranges = {name: each.format(width) for name, each in RANGES.items()}
    return build_bundle(path, precision="fp16", optimize=True, **ranges)


def count_kernels(bundle):
    found = collections.Counter(each.removeprefix("trtmc.") for each in kernels_in(bundle))
    del found["copy"]
    return found


def check_values(path, bundle, inputs):
    found = load_engine(bundle).run(inputs)
    names = [each.name for each in onnx.load(path).graph.output]
    for name, expected in zip(names, reference(path, inputs), strict=True):
        assert relative_error(found[name], expected) < 3e-3


DEFERRED = {"matmul": 1, "matmul.run_deferred": 3, "matmul.post_norm": 4, "layer_norm": 1}


@pytest.mark.parametrize(
    ("norms", "width", "also", "expected"),
    [
        ("after", 128, "", DEFERRED),
        ("after", 128, "h2", DEFERRED | {"matmul": 2, "matmul.run_deferred": 2, "layer_norm": 2}),
        ("after", 72, "", {"matmul": 8, "layer_norm": 4}),
        (
            "before",
            128,
            "h2",
            {"matmul": 1, "matmul.pre_norm": 3, "matmul.run_deferred": 3, "matmul.run_wide": 1},
        ),
    ],
    ids=["after", "one is an output", "too odd a width", "before"],
)
def test_norms_between_gemms_are_deferred(
    norms, width, also, expected, tmp_path, rng, monkeypatch, capsys
):
    let_swaps_gain(monkeypatch, failing=("matvec",), builds=True)
    path = write_blocks(tmp_path / "model.onnx", rng, norms, width, also)
    bundle = build(path, width)
    assert count_kernels(bundle) == expected
    assert "Nothing reads" not in capsys.readouterr().err
    for shape in ((2, 70), (1, 1)):
        x = rng.normal(3, 1, size=(*shape, width)) * rng.uniform(0.1, 3, size=(*shape, 1))
        check_values(path, bundle, {"x": np.float32(x)})


@pytest.mark.parametrize(
    ("precision", "is_external"), [("fp16", False), ("fp16", True), ("bf16", True)]
)
def test_an_rms_norm_needs_no_constants(precision, is_external, tmp_path, rng, monkeypatch):
    let_swaps_gain(monkeypatch)
    dtype, tolerance = (np.float16, 3e-2) if precision == "fp16" else (ml_dtypes.bfloat16, 0.2)
    model = llama.write_checkpoint(tmp_path, dtype, hidden_size=128, max_position_embeddings=80)
    options = {"precision": precision, "external_weights": is_external}
    bundle = models.build(tmp_path, optimize=True, **options)
    expected = {"matmul.pre_norm": 3, "matmul.qkv_deferred": 1, "matmul.run_deferred": 2}
    assert models.kernels_in(bundle)[0].items() >= expected.items()
    models.check_logits(bundle, lambda t: llama.logits(*model, t), rng, tolerance, capacity=80)


def test_weights_that_are_inputs_are_read_as_they_lie(tmp_path, rng, monkeypatch):
    let_swaps_gain(monkeypatch, failing=("matvec",))
    text = """g (float[70, 40] x, float[40, 72] w) => (float[70, 72] y) {
        p = MatMul(x, w)  q = Add(p, bias)  y = Relu(q)
    }"""
    path = write_model(tmp_path / "model.onnx", text, {"bias": rng.standard_normal(72, np.float32)})
    bundle = build_bundle(path, precision="fp16", optimize=True)
    assert count_kernels(bundle) == {"matmul.run_kn": 1}
    shapes = {"x": (70, 40), "w": (40, 72)}
    check_values(path, bundle, {n: rng.standard_normal(s, np.float32) for n, s in shapes.items()})
