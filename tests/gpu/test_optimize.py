"""trtmc.kernels.optimize on both families, and `trtmc bench`."""

import collections
import json

import numpy as np
import pytest

from tests.support import gpt2, llama
from tests.support.engines import need_gpu
from tests.support.files import FIXTURES, LAYER_NORM, command
from tests.support.models import build, check_logits
from trtmc import graph
from trtmc.autotune.networks import problems_of
from trtmc.bundle import Bundle
from trtmc.kernels import optimizer

FAMILIES = {
    "gpt2": (gpt2, {"n_embd": 64, "n_positions": 80}),
    "llama": (llama, {"max_position_embeddings": 80}),
}
STEP = {"decode_attention": 2, "matvec.qkv": 2, "matvec": 6, "matvec.logits": 1}
EXPECTED = {
    "gpt2": [
        {"cache_write": 2, "matvec.logits": 1, "add_layer_norm": 4, "bias_gelu": 2},
        STEP | {"cache_write": 2},
    ],
    "llama": [
        {"rotary_cache_write": 2, "matvec.logits": 1, "add_rms_norm": 3, "swiglu": 2},
        STEP | {"rotary_cache_write": 2},
    ],
}


def kernels_in(bundle):
    return [
        collections.Counter(each.kernel.removeprefix("trtmc.") for each in engine.kernel_layers)
        for engine in Bundle(bundle).manifest.engines
    ]


def let_every_swap_gain(microseconds, monkeypatch):
    """Nothing is timed, so it needs no GPU to build, and no swap is left out by chance."""
    faster = graph.Measurement({"x": ()}, 0, 1 + microseconds, 1)
    monkeypatch.setattr(graph.verification.Trial, "run_over_range", lambda *_: [faster])
    monkeypatch.setattr("trtmc.tensorrt_adapter.TensorRT.require_gpu", lambda _: None)


@pytest.mark.parametrize("family", FAMILIES)
def test_a_small_gain_cuts_no_graph_of_tensorrts(family, tmp_path, monkeypatch, capsys):
    module, options = FAMILIES[family]
    module.write_checkpoint(tmp_path, np.float16, **options)
    let_every_swap_gain(5, monkeypatch)
    bundle = build(tmp_path, graph_transform=lambda network, _: optimizer.optimize(network))
    assert kernels_in(bundle) == [{"matvec.logits": 1}, EXPECTED[family][1]]
    assert capsys.readouterr().err.count("not worth a cut") == 3


@pytest.mark.parametrize("family", FAMILIES)
def test_every_swap_that_fits_gives_the_models_logits(family, tmp_path, rng, monkeypatch):
    module, options = FAMILIES[family]
    model = module.write_checkpoint(tmp_path, np.float16, **options)
    let_every_swap_gain(100, monkeypatch)
    distinct = []

    def transform(network, _):
        distinct.append(len(optimizer.optimize(network)))
        for (problem,) in problems_of(network, None).values():
            call = problem.call_at({name: most for name, (_, most) in problem.ranges.items()})
            for own, values in zip(call.inputs, problem.values(call, None, False), strict=True):
                assert own.name != "positions" or 40 < values.max() < 80, problem.kernel

    bundle = build(tmp_path, graph_transform=transform)
    assert kernels_in(bundle) == EXPECTED[family]
    assert distinct == [4, 7]
    check_logits(bundle, lambda tokens: module.logits(*model, tokens), rng, 3e-2, capacity=80)


@pytest.mark.parametrize("family", FAMILIES)
def test_the_flag_verifies_and_times_each_swap(family, tmp_path, rng):
    need_gpu()
    module, options = FAMILIES[family]
    model = module.write_checkpoint(tmp_path, np.float16, **options)
    flags = ["--optimize", "--optimization-level", 0, "--max-batch-size", 2]
    shown = command("build", ".", "-o", "bundle", *flags, cwd=tmp_path).stderr
    rows = [
        line.split() for line in shown.splitlines() if line.endswith((" kept", " slower", " cut"))
    ]
    assert len(rows) >= 11 and "not kept" not in shown, shown
    places = sum(next(int(w) for w in row if w.isdecimal()) for row in rows if row[-1] == "kept")
    assert places == sum(each.total() for each in kernels_in(tmp_path / "bundle"))
    check_logits(tmp_path / "bundle", lambda t: module.logits(*model, t), rng, 3e-2, capacity=80)
    record = json.loads(command("bench", tmp_path / "bundle", "--json", "--batch", 2).stdout)
    assert record["tokens_per_second"]["median"] > 0
    assert any(name.startswith("trtmc.") for name in record["layers_us"]), record


def test_a_swap_that_is_slower_or_wrong_is_not_kept():
    def result(*times, failure=None):
        return graph.Verification("k", [], [graph.Measurement({}, 0, *t) for t in times], failure)

    assert optimizer._is_faster(result((2, 1), (9, 8)))
    assert not optimizer._is_faster(result((2, 1), (8, 9)))
    assert not optimizer._is_faster(result(failure="it is wrong"))
    assert optimizer._is_faster(result((2, 1), (30, 8), (99, 98)), cuts=True)
    assert not optimizer._is_faster(result((30, 1), (9, 8), (99, 9)), cuts=True)


def test_bench_on_a_kernel_and_on_an_onnx_model(tmp_path):
    assert "needs the size H" in command("bench", LAYER_NORM, "B=4", status=1).stderr
    need_gpu()
    shown = command("bench", LAYER_NORM, "B=1..4", "H=768", "T=fp16").stdout
    assert [line.partition(":")[0] for line in shown.splitlines()[:3]] == [
        f"B={n} H=768" for n in (1, 2, 4)
    ]
    shapes = [each for n in ("min", "opt", "max") for each in (f"--{n}-shapes", "x:2x5x16")]
    model = FIXTURES / "torch_script_17.onnx"
    command("build", model, "-o", tmp_path / "bundle", "--optimization-level", 0, *shapes)
    assert "Layers, each waited for" in command("bench", tmp_path / "bundle").stdout
