"""Checkpoints in bf16: in TensorRT's own type, and where it has none, in kernels alone."""

import ml_dtypes
import numpy as np
import pytest
from safetensors.numpy import save_file

import trtmc
from tests.support import gpt2, llama
from tests.support.engines import need_builder
from tests.support.models import build, check_logits, kernels_in, let_swaps_gain
from trtmc._base.dtypes import BFLOAT16
from trtmc._bundle.bundle import Bundle
from trtmc._tensorrt.adapter import TensorRT, load_tensorrt
from trtmc.errors import CheckpointError, GraphError, TrtmcError
from trtmc.runtime import TextGenerator

BF16 = {"precision": "bf16", "optimize": True}


@pytest.fixture
def without_bf16(monkeypatch):
    """Makes any TensorRT lack it."""
    need_builder()
    dtype = TensorRT.dtype
    monkeypatch.setattr(TensorRT, "has_bf16", False)
    monkeypatch.setattr(TensorRT, "dtype", lambda s, t: None if t == BFLOAT16 else dtype(s, t))
    let_swaps_gain(monkeypatch)


def write_checkpoint(folder, **options):
    model = llama.write_checkpoint(folder, ml_dtypes.bfloat16, attention_bias=True, **options)
    return lambda tokens: llama.logits(*model, tokens)


@pytest.mark.parametrize("is_external", [False, True])
def test_with_kernels(tmp_path, rng, monkeypatch, is_external):
    need_builder()
    logits = write_checkpoint(tmp_path)
    if not (is_external or load_tensorrt().has_bf16):
        with pytest.raises(ValueError, match="has no bf16"):
            build(tmp_path, external_weights=False, **BF16)
        return
    let_swaps_gain(monkeypatch)
    bundle = build(tmp_path, external_weights=is_external, **BF16)
    assert [each.total() for each in kernels_in(bundle)] == [13, 13]
    if is_external:
        write_checkpoint(tmp_path / "other", rope_theta=501.0)
        with pytest.raises(CheckpointError, match="in more than its weights"):
            trtmc.refit(bundle, tmp_path / "other", tmp_path / "refitted")
        trtmc.refit(bundle, tmp_path, bundle := tmp_path / "refitted")
    check_logits(bundle, logits, rng, 0.2)


@pytest.mark.usefixtures("without_bf16")
def test_more_carried_weights_than_a_plain_record_holds(tmp_path, rng):
    logits = write_checkpoint(tmp_path, num_hidden_layers=14)
    bundle = build(tmp_path, max_batch_size=2, max_prefill_length=20, **BF16)
    for engine in Bundle(bundle).manifest.engines:
        types = [each.partition("[")[0] for each in engine.inputs.values()]
        assert set(types) == {"bfloat16", "int32"} and types.count("bfloat16") > 200
    check_logits(bundle, logits, rng, 0.4)


@pytest.mark.usefixtures("without_bf16")
def test_activations_that_overflow_fp16(tmp_path, rng):
    """The MLP's weights fit fp16, but the product of its gate and its other projection does not."""
    config, weights = llama.write_checkpoint(tmp_path, ml_dtypes.bfloat16)
    for name, by in (("gate", 2.0**9), ("up", 2.0**9), ("down", 2.0**-18)):
        key = f"layers.0.mlp.{name}_proj.weight"
        weights[key] = weights[key] * by
    stored = {f"model.{name}": each.astype(ml_dtypes.bfloat16) for name, each in weights.items()}
    save_file(stored, tmp_path / "model.safetensors")
    bundle = build(tmp_path, **BF16)
    check_logits(bundle, lambda tokens: llama.logits(config, weights, tokens), rng, 0.3)
    with pytest.raises(TrtmcError, match="overflows fp16"):
        TextGenerator(build(tmp_path, optimize=True, external_weights=True)).generate("Hello")


@pytest.mark.usefixtures("without_bf16")
def test_what_would_need_tensorrts_own_layers_is_refused(tmp_path):
    gpt2.write_checkpoint(tmp_path, np.float16, n_embd=64)
    with pytest.raises(GraphError, match="no kernel takes the place of embedding;"):
        build(tmp_path, **BF16)
    for options in ({"optimize": False}, {"graph_transform": print}, {"external_weights": False}):
        with pytest.raises(ValueError, match="has no bf16, except for a checkpoint with"):
            build(tmp_path, **BF16 | options)
