"""New weights in an ONNX model's engine, with no new build."""

import zipfile

import numpy as np
import onnx
import pytest

import trtmc
from tests.support.engines import need_gpu
from tests.support.files import FIXTURES, command
from tests.support.onnx_models import (
    attention_export,
    attention_inputs,
    attention_ranges,
    build_bundle,
    load_engine,
    name_nodes,
    reference,
    relative_error,
    write_model,
)
from trtmc._build import onnx_refitting, refitting
from trtmc._bundle.bundle import Bundle
from trtmc._cuda import device
from trtmc._tensorrt.adapter import TensorRT
from trtmc._tensorrt.engine_builder import EngineBuilder
from trtmc.errors import BundleError, CheckpointError

MODEL = """g (float[N, 3, 8, 8] x) => (float[N, 2] y) {
    filtered = Conv<strides = [2, 2]>(x, filters, offsets)
    normal = BatchNormalization(filtered, gain, shift, mean, variance)
    active = LeakyRelu<alpha = 0.1>(normal)  flat = Flatten(active)
    hidden = MatMul(flat, first)  centred = LayerNormalization(hidden, scale, bias)
    y = Gemm<transB = 1>(centred, last, classes)
}"""
SHAPES = {"filters": (4, 3, 2, 2), "first": (64, 16), "last": (2, 16), "classes": (2,)}
SHAPES |= dict.fromkeys(("offsets", "gain", "shift", "mean", "variance"), (4,))
SHAPES |= dict.fromkeys(("scale", "bias"), (16,))
RANGE = {"min_shapes": "x:1x3x8x8", "max_shapes": "x:5x3x8x8"}


def write(path, seed, text=MODEL, **shapes):
    rng = np.random.default_rng(seed)
    weights = {name: rng.normal(size=each).astype("f") for name, each in (SHAPES | shapes).items()}
    weights["variance"] = 1 + weights["variance"] ** 2
    return name_nodes(write_model(path, text, weights, opset=17))


@pytest.fixture
def bundle(tmp_path, monkeypatch):
    """With no GPU it has a record, but its engine is not refittable."""
    if device.why_no_gpu():
        build = EngineBuilder.build

        def build_fixed(builder):
            builder.config.clear_flag(builder.trt.BuilderFlag.REFIT)
            return build(builder)

        monkeypatch.setattr(EngineBuilder, "build", build_fixed)
        monkeypatch.setattr(TensorRT, "require_gpu", lambda _: None)
    return build_bundle(write(tmp_path / "old.onnx", 0), refittable=True, **RANGE)


@pytest.mark.parametrize(
    ("options", "tolerance"),
    [
        ({}, 1e-4),
        ({"precision": "fp16", "optimization_level": None}, 1e-2),
        ({"precision": "fp16", "keep_fp32": ["hidden"]}, 1e-2),
    ],
    ids=str,
)
def test_a_refitted_engine_computes_the_new_model(tmp_path, rng, options, tolerance):
    need_gpu()
    bundle = build_bundle(write(tmp_path / "old.onnx", 0), refittable=True, **RANGE, **options)
    inputs = {"x": rng.normal(size=(5, 3, 8, 8)).astype("f")}
    for seed in (1, 2):  # a refitted bundle can be refitted again
        path, source, bundle = write(tmp_path / "new.onnx", seed), bundle, tmp_path / f"{seed}"
        command("refit", source, path, "-o", bundle)
        expected = reference(path, inputs)[0]
        assert relative_error(load_engine(bundle).run(inputs)["y"], expected) < tolerance
        assert relative_error(load_engine(source).run(inputs)["y"], expected) > 0.1


def test_a_fine_tuned_transformer(tmp_path, rng):
    need_gpu()
    name, path = "bert_eager_script_17", tmp_path / "new.onnx"
    options = attention_ranges(name) | {"precision": "fp16", "refittable": True}
    bundle = build_bundle(attention_export(name), tmp_path, **options)
    model = onnx.load(attention_export(name))
    for each in model.graph.initializer:
        if (values := onnx.numpy_helper.to_array(each)).dtype == "f" and values.size > 1:
            changed = values * rng.uniform(0.5, 1.5, values.shape).astype("f")
            each.CopyFrom(onnx.numpy_helper.from_array(changed, each.name))
    onnx.save(model, path)
    trtmc.refit(bundle, path, tmp_path / "refitted")
    inputs = attention_inputs(name, rng, [9, 4])
    (found,) = load_engine(tmp_path / "refitted").run(inputs).values()
    assert relative_error(found, reference(path, inputs)[0]) < 1e-2


def test_other_weights_alone_pass_the_comparison(tmp_path, bundle, monkeypatch):
    changed = []

    def note_changes(plan, _, old, new):
        changed.extend(key for key in new.weights if new.weights[key] != old.weights[key])
        return plan

    monkeypatch.setattr(refitting, "check_bundle", lambda _: None)
    monkeypatch.setattr(refitting, "refit_plan", note_changes)
    trtmc.refit(bundle, write(tmp_path / "same.onnx", 0), tmp_path / "same")
    assert not changed
    trtmc.refit(bundle, write(tmp_path / "new.onnx", 1), tmp_path / "new")
    assert {"filtered (kernel)", "filtered (bias)"} < set(changed)


@pytest.mark.parametrize(
    ("old", "new", "shapes"),
    [
        ("0.1", "0.2", {}),
        ("LeakyRelu<alpha = 0.1>", "Tanh", {}),
        ("[2, 2]>", "[1, 1], dilations = [4, 4]>", {}),
        ("LayerNormalization", "LayerNormalization<epsilon = 0.5>", {}),
        ("[N, 2]", "[N, 3]", {"last": (3, 16), "classes": (3,)}),
    ],
)
def test_more_than_other_weights_is_refused(tmp_path, bundle, old, new, shapes):
    path = write(tmp_path / "new.onnx", 0, MODEL.replace(old, new), **shapes)
    with pytest.raises(CheckpointError, match="in more than its weights"):
        trtmc.refit(bundle, path, tmp_path / "refitted")
    assert not (tmp_path / "refitted").exists()


def test_another_value_that_is_no_weight_is_refused(tmp_path):
    need_gpu()
    text = "g (float[2, 6] x) => (float[2, 3] y) { y = Slice(x, starts, ends, axes) }"
    for name, start in (("old", 0), ("new", 2)):
        values = {"starts": [start], "ends": [start + 3], "axes": [1]}
        write_model(tmp_path / f"{name}.onnx", text, {k: np.int64(v) for k, v in values.items()})
    bundle = build_bundle(tmp_path / "old.onnx", refittable=True)
    with pytest.raises(CheckpointError, match="build it anew"):
        trtmc.refit(bundle, tmp_path / "new.onnx", tmp_path / "refitted")


def test_what_could_not_be_refitted_is_refused_by_name(tmp_path):
    path = write(tmp_path / "m.onnx", 0)
    for options in ({"optimize": True}, {"graph_transform": print}, {"embed_plugin": True}):
        with pytest.raises(ValueError, match=f"could not repeat what {next(iter(options))} does"):
            trtmc.BuildRequest(path, "b", refittable=True, **options)
    with pytest.raises(ValueError, match="refittable does not apply to a checkpoint"):
        trtmc.BuildRequest(tmp_path, "b", refittable=True)
    with pytest.raises(BundleError, match="--refittable"):
        trtmc.refit(build_bundle(path, **RANGE), path, tmp_path / "refitted")


@pytest.mark.parametrize(
    ("text", "cause"),
    [("[", "cannot be read"), ('{"format": "trtmc refit record", "version": 2}', "upgrade trtmc")],
)
def test_a_record_that_cannot_be_read(tmp_path, bundle, text, cause):
    with zipfile.ZipFile(tmp_path / "bad", "w") as archive:
        for name in (good := Bundle(bundle)).names:
            archive.writestr(name, text if name == "refit.json" else good.member(name))
    with pytest.raises(BundleError, match=cause):
        trtmc.refit(tmp_path / "bad", tmp_path / "old.onnx", tmp_path / "refitted")


def test_a_record_of_version_1_is_still_read():
    data = (FIXTURES / "refit_v1.json").read_bytes()
    settings = onnx_refitting.FORMAT.read(onnx_refitting.RefitRecord, data).settings()
    assert settings["keep_fp32"] == ["hidden"]
    assert settings["profiles"][0].max_shapes == {"x": [5, 3, 8, 8]}
