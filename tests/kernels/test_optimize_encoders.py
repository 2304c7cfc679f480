"""trtmc.kernels.optimize on ONNX exports."""

import collections
import json

import pytest

from tests.support.engines import need_gpu
from tests.support.files import command
from tests.support.models import let_swaps_gain
from tests.support.onnx_models import (
    attention_export,
    attention_inputs,
    attention_ranges,
    build_bundle,
    kernels_in,
    load_engine,
    reference,
    relative_error,
)

NORM_AFTER = {"flash_attention": 1, "matmul.qkv": 1, "matmul": 3, "layer_norm": 3}
NORM_BEFORE = {"flash_attention": 1, "matmul.qkv": 1, "matmul.run_wide": 3, "layer_norm": 1}
EXPORTS = {
    "bert_eager_script_17": NORM_AFTER,
    "bert_sdpa_script_17": NORM_AFTER,
    "bert_sdpa_dynamo_18": NORM_AFTER,
    "bert_sdpa_dynamo_23": NORM_AFTER,
    "vit_eager_dynamo_18": NORM_BEFORE,
    "vit_sdpa_script_17": NORM_BEFORE,
    "llama_sdpa_script_17": {"flash_attention.biased": 1, "matmul.qkv": 1, "matmul.run_wide": 3},
}


def check_values(name, bundle, rng):
    engine = load_engine(bundle)
    for lengths in ([40, 3, 17, 33], [1], [9, 9]):
        inputs = attention_inputs(name, rng, lengths)
        expected = reference(attention_export(name), inputs)[0]
        assert relative_error(engine.run(inputs)["y"], expected) < 0.02


@pytest.mark.parametrize("name", EXPORTS)
def test_kernels_cover_a_whole_block(name, tmp_path, rng, monkeypatch, capsys):
    let_swaps_gain(monkeypatch, failing=("matvec",))
    options = {"precision": "fp16", "optimize": True} | attention_ranges(name)
    bundle = build_bundle(attention_export(name), tmp_path, **options)
    placed = collections.Counter(each.removeprefix("trtmc.") for each in kernels_in(bundle))
    del placed["copy"]
    assert placed == EXPORTS[name]
    assert "TensorRT keeps" not in capsys.readouterr().err
    check_values(name, bundle, rng)


def test_the_table_says_what_tensorrt_keeps_and_why(tmp_path, monkeypatch, capsys):
    let_swaps_gain(monkeypatch, but=("matvec", "matmul.qkv"), blocks_lose=("flash", "matvec"))
    name = "bert_sdpa_script_17"
    options = {"precision": "fp16", "optimize": True} | attention_ranges(name)
    bundle = build_bundle(attention_export(name), tmp_path, **options)
    assert not {"trtmc.flash_attention", "trtmc.matmul.qkv"} & set(kernels_in(bundle))
    kept = [line for line in capsys.readouterr().err.splitlines() if "TensorRT keeps" in line]
    assert len(kept) == 2
    assert "query/MatMul" in kept[0] and kept[0].endswith(": it is faster")
    assert kept[1].endswith(": it is replaced only with its whole block")


def test_a_second_build_times_nothing(tmp_path, rng):
    need_gpu()
    name = "vit_sdpa_script_17"
    flags = ["--precision", "fp16", "--optimize", "--optimization-level", 0, "--tune"]
    flags += ["--tuning-cache", "tuning.json"]
    flags += [each for n in ("min", "opt", "max") for each in (f"--{n}-shapes", "*:4x3x8x8")]
    tables, caches = [], []
    for _ in range(2):
        shown = command("build", attention_export(name), "-o", "b", *flags, cwd=tmp_path).stderr
        tables.append([line for line in shown.splitlines() if " us  " in line])
        caches.append(json.loads((tmp_path / "tuning.json").read_text()))
    assert "Tuning" not in shown and "off by" not in shown
    assert tables[0] == tables[1] and any("Blocks" in line for line in tables[0])
    assert caches[0] == caches[1] and len(caches[0]["trials"]) == len(tables[0])
    inputs = attention_inputs(name, rng, [1] * 4)
    expected = reference(attention_export(name), inputs)[0]
    assert relative_error(load_engine(tmp_path / "b").run(inputs)["y"], expected) < 0.02
