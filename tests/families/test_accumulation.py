"""The forms in which TensorRT gets a family's fp16 matmuls, and what they sum in."""

import numpy as np
import pytest

from tests.support import llama
from tests.support.engines import need_builder
from tests.support.models import build, check_logits
from tests.support.network_in_numpy import evaluate
from trtmc import BuildRequest
from trtmc._build.reading import accumulation_step, read_model
from trtmc._tensorrt.adapter import TensorRT, load_tensorrt
from trtmc._tensorrt.network_index import NetworkIndex
from trtmc._tensorrt.tracked_network import track
from trtmc.families.accumulation import accumulate_in_fp32, lift_half_matmuls
from trtmc.graph import Graph


def ranks_of_matmuls(network):
    live = NetworkIndex(network).live_nodes()
    return {len(node.outputs[0].shape) for node in live if node.kind == "MATRIX_MULTIPLY"}


@pytest.mark.parametrize(("precision", "ranks"), [("fp16", {3, 4}), ("fp32", {2, 4})])
def test_half_matmuls_get_rank_3_and_compute_the_same(precision, ranks, tmp_path, monkeypatch):
    need_builder()
    monkeypatch.setattr(TensorRT, "sums_plain_matrices_in_fp16", True)
    llama.write_checkpoint(tmp_path, np.float16)
    request = BuildRequest(tmp_path, tmp_path / "b", precision=precision, optimization_level=0)
    builder = next(read_model(request).networks)
    inputs = {"token_ids": [[5, 9, 2]], "positions": [[0, 1, 2]], "last_token": [2]}
    inputs = {name: np.array(each) for name, each in inputs.items()}
    before = evaluate(builder.network, inputs)["logits"]
    lift_half_matmuls(track(builder.network))
    assert ranks_of_matmuls(builder.network) == ranks
    np.testing.assert_allclose(evaluate(builder.network, inputs)["logits"], before, atol=1e-3)
    builder.build()


def test_held_to_fp32_they_compute_the_same(tmp_path):
    need_builder()
    llama.write_checkpoint(tmp_path, np.float16)
    network = next(read_model(BuildRequest(tmp_path, tmp_path / "b")).networks).network
    inputs = {"token_ids": [[5, 9, 2]], "positions": [[0, 1, 2]], "last_token": [2]}
    inputs = {name: np.array(each) for name, each in inputs.items()}
    before = evaluate(network, inputs)["logits"]
    accumulate_in_fp32(track(network))
    gemms = [n for n in NetworkIndex(network).live_nodes() if n.kind == "MATRIX_MULTIPLY"]
    assert [Graph(network).dtype(node.outputs[0]) for node in gemms] == ["float32"] * 19
    np.testing.assert_allclose(evaluate(network, inputs)["logits"], before, atol=2e-2)


@pytest.mark.parametrize(
    ("options", "is_free", "step"),
    [
        ({}, False, accumulate_in_fp32),
        ({"fp32_accumulation": False}, True, lift_half_matmuls),
        ({"optimize": True}, True, accumulate_in_fp32),
        ({"optimize": True}, False, lift_half_matmuls),
        ({"optimize": True, "fp32_accumulation": True}, False, accumulate_in_fp32),
    ],
)
def test_the_default_yields_to_the_flag(options, is_free, step, tmp_path, monkeypatch):
    monkeypatch.setattr(TensorRT, "fuses_casts_into_gemms", is_free)
    assert accumulation_step(BuildRequest(tmp_path, tmp_path / "b", **options)) is step


@pytest.mark.parametrize("is_external", [False, True])
def test_fp32_accumulation_widens_the_weights_only_on_8_6(tmp_path, rng, is_external):
    need_builder()
    options = {"hidden_size": 512, "intermediate_size": 2048, "num_hidden_layers": 1}
    model = llama.write_checkpoint(tmp_path, np.float16, **options)
    size = build(tmp_path, external_weights=is_external).stat().st_size  # it is the default
    weights = (tmp_path / "model.safetensors").stat().st_size
    is_widened = not (load_tensorrt().fuses_casts_into_gemms or is_external)
    copies = 1 if is_external else 2 * (1 + is_widened)  # each engine has its own
    assert size // weights == copies  # the rest is the engines' code
    check_logits(tmp_path / "bundle", lambda tokens: llama.logits(*model, tokens), rng, 1e-2)
