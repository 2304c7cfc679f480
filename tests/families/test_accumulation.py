"""The matmuls that TensorRT 8.6 gets with a leading axis."""

import numpy as np
import pytest

from tests.support import llama
from tests.support.engines import need_builder
from tests.support.network_in_numpy import evaluate
from trtmc import BuildRequest
from trtmc._build.builder import read_model
from trtmc._tensorrt.adapter import TensorRT
from trtmc._tensorrt.network_index import NetworkIndex
from trtmc._tensorrt.tracked_network import track
from trtmc.families.accumulation import lift_half_matmuls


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
