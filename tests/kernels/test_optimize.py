"""trtmc.kernels.optimize on both families, and `trtmc bench`."""

import json
import re

import numpy as np
import pytest
from safetensors.numpy import save_file

import trtmc
from tests.support import gpt2, llama
from tests.support.engines import need_gpu
from tests.support.files import FIXTURES, LAYER_NORM, RESIDUAL_ADD, command
from tests.support.models import build, check_logits, kernels_in, let_swaps_gain
from trtmc import graph
from trtmc._bundle.bundle import Bundle
from trtmc._tensorrt.tracked_network import track
from trtmc.autotune.networks import problems_of
from trtmc.kernels import optimizer
from trtmc.kernels.decisions import is_faster


def deferred(writers, readers):
    return {"matmul.pre_norm": writers, "matmul.run_deferred": readers}


FAMILIES = {
    "gpt2": (gpt2, {"n_embd": 64, "n_positions": 80}),
    "llama": (llama, {"max_position_embeddings": 80}),
}
WIDTH_768 = {
    "gpt2": {"n_embd": 768, "n_head": 12, "n_inner": 64},
    "llama": {"hidden_size": 768, "num_attention_heads": 12},
}
WRITES = {"gpt2": {"cache_write": 2}, "llama": {"rotary_cache_write": 2}}
# The stream is in fp32 from the first residual add to the last.
STEP = {"decode_attention": 2, "matvec.qkv": 1, "matvec.qkv_wide": 1, "matvec.run_wide": 6}
# Only GPT-2 has a width here that lets its norms be deferred.
PROMPT = {
    "gpt2": {"matmul.qkv_deferred": 1, "matmul.run_wide": 1} | deferred(3, 2),
    "llama": {"matmul.qkv_wide": 1, "matmul.run_wide": 6},
}
FIRST = {"prompt_attention": 2, "matmul.qkv": 1}
ROWWISE = {"gpt2": {"add_layer_norm": 4, "bias_gelu": 2}, "llama": {"add_rms_norm": 3, "swiglu": 2}}
LOGITS = {"matvec.logits": 1}
SOUND_REASONS = {"", "slower", "for its blocks", "the blocks are no faster with it"}
PROMPTS_OWN = ("matmul", "prompt_attention")


@pytest.mark.parametrize("family", FAMILIES)
def test_a_kernel_that_wins_alone_breaks_no_fusion_of_tensorrts(
    family, tmp_path, monkeypatch, capsys
):
    module, options = FAMILIES[family]
    module.write_checkpoint(tmp_path, np.float16, **options)
    let_swaps_gain(monkeypatch, but=("prompt_attention",))
    bundle = build(tmp_path, optimize=True)
    assert kernels_in(bundle)[1] == STEP | WRITES[family] | LOGITS
    # Only what comes before the first attention, and after the last.
    write = dict.fromkeys(WRITES[family], 1)
    last = {"matmul.run_wide": 1} | deferred(1, 1) if family == "gpt2" else {"matmul.run_wide": 3}
    assert kernels_in(bundle)[0] == {"matmul.qkv": 1} | last | write | LOGITS
    assert "a kernel there would break a fusion" in capsys.readouterr().err


@pytest.mark.parametrize("family", FAMILIES)
def test_a_kernel_that_loses_alone_is_kept_if_its_blocks_win(family, tmp_path, monkeypatch, capsys):
    module, options = FAMILIES[family]
    module.write_checkpoint(tmp_path, np.float16, **options)
    let_swaps_gain(monkeypatch, but=PROMPTS_OWN, blocks_lose=())
    prompt = kernels_in(build(tmp_path, optimize=True))[0]
    assert prompt == FIRST | PROMPT[family] | WRITES[family] | LOGITS
    assert "kept: for its blocks" in capsys.readouterr().err


@pytest.mark.parametrize("family", FAMILIES)
def test_no_kernel_is_kept_if_the_blocks_are_slower(family, tmp_path, rng, monkeypatch, capsys):
    module, options = FAMILIES[family]
    model = module.write_checkpoint(tmp_path, np.float16, **options)
    let_swaps_gain(monkeypatch, blocks_lose=("",))
    bundle = build(tmp_path, optimize=True)
    assert kernels_in(bundle) == [{}, {}]
    shown = capsys.readouterr().err
    assert "not kept: the blocks are no faster with it" in shown and "Nothing reads" not in shown
    check_logits(bundle, lambda tokens: module.logits(*model, tokens), rng, 3e-2, capacity=80)


@pytest.mark.parametrize(
    "losers", [(), ("matmul",), ("matmul.qkv",)], ids=["all", "rowwise", "no qkv"]
)
@pytest.mark.parametrize("family", FAMILIES)
def test_every_swap_that_fits_gives_the_models_logits(
    family, losers, tmp_path, rng, monkeypatch, capsys
):
    module, options = FAMILIES[family]
    model = module.write_checkpoint(tmp_path, np.float16, **options)
    let_swaps_gain(monkeypatch, failing=losers)

    def transform(network, _):
        optimizer.optimize(network)
        for (problem,) in problems_of(track(network), None).values():
            call = problem.call_at({name: most for name, (_, most) in problem.ranges.items()})
            for own, values in zip(call.inputs, problem.values(call, None, False), strict=True):
                assert own.name != "positions" or 40 < values.max() < 80, problem.kernel

    bundle = build(tmp_path, graph_transform=transform)
    prompt = FIRST | PROMPT[family] if not losers else ROWWISE[family] | {"prompt_attention": 2}
    if "matmul.qkv" in losers:  # the norms then read the stream between the layers
        prompt = {"prompt_attention": 2, "matmul": 6, "matmul.run_wide": 6}
        if family == "gpt2":
            prompt |= {"add_layer_norm": 1, "layer_norm": 1, "matmul.run_wide": 2} | deferred(2, 2)
    assert kernels_in(bundle) == [each | WRITES[family] | LOGITS for each in (prompt, STEP)]
    assert "Nothing reads" not in capsys.readouterr().err
    replaced = [
        name for each in Bundle(bundle).manifest.engines[1].kernel_layers for name in each.replaces
    ]
    assert sum(name.endswith(".residual") for name in replaced) == 4
    assert not [name for name in replaced if name.startswith("trtmc.")]
    check_logits(bundle, lambda tokens: module.logits(*model, tokens), rng, 3e-2, capacity=80)


@pytest.mark.parametrize("losers", [(), ("matmul.qkv",)], ids=["all", "no qkv"])
@pytest.mark.parametrize("family", FAMILIES)
def test_a_gemm_beside_a_users_kernel_is_replaced_unless_tensorrt_could_fuse_it(
    family, losers, tmp_path, rng, monkeypatch
):
    module, options = FAMILIES[family]
    model = module.write_checkpoint(tmp_path, np.float16, **options | WIDTH_768[family])
    add = trtmc.load_kernel(RESIDUAL_ADD, name="my_family.residual_add")
    let_swaps_gain(monkeypatch, but=losers)

    def transform(network, _):
        graph.replace_all(network, "residual_add", add)
        optimizer.optimize(network)

    bundle = build(tmp_path, graph_transform=transform)
    common = {add.name: 4} | WRITES[family] | LOGITS
    # If q, k and v lose as one, they stay with TensorRT, which makes one GEMM of them.
    norms = {"add_layer_norm": 1, "layer_norm": 1} if family == "gpt2" else {}
    first = norms if losers else {"matmul.qkv": 2}
    assert kernels_in(bundle) == [
        common | {"prompt_attention": 2, "matmul": 6} | first,
        common | {"decode_attention": 2, "matvec": 6, "matvec.qkv": 2},
    ]
    check_logits(bundle, lambda tokens: module.logits(*model, tokens), rng, 3e-2, capacity=80)


def test_the_stream_between_kernels_may_pass_the_range_of_fp16(tmp_path, rng, monkeypatch):
    config, weights = gpt2.write_checkpoint(tmp_path, np.float16, **FAMILIES["gpt2"][1])
    for name, value in {"0.attn": 4e4, "0.mlp": 4e4, "1.attn": -4e4, "1.mlp": -4e4}.items():
        weights[f"h.{name}.c_proj.bias"][0] = value
    save_file({n: w.astype(np.float16) for n, w in weights.items()}, tmp_path / "model.safetensors")
    let_swaps_gain(monkeypatch)
    bundle = build(tmp_path, graph_transform=lambda network, _: optimizer.optimize(network))
    check_logits(bundle, lambda t: gpt2.logits(config, weights, t), rng, 3e-2, capacity=80)


@pytest.mark.parametrize("family", FAMILIES)
def test_the_flag_verifies_and_times_each_swap(family, tmp_path, rng):
    need_gpu()
    module, options = FAMILIES[family]
    model = module.write_checkpoint(tmp_path, np.float16, **options)
    flags = ["--optimize", "--optimization-level", 0, "--max-batch-size", 2]
    shown = command("build", ".", "-o", "bundle", *flags, cwd=tmp_path).stderr
    verdicts = re.findall(
        r"^\[trtmc\] (.+?)  +(\d+) .* us  +((?:not )?kept)(?:: (.*))?$", shown, re.M
    )
    assert len(verdicts) >= 13, shown
    assert {reason for *_, reason in verdicts} <= SOUND_REASONS, shown
    kept = [(title, int(count)) for title, count, verdict, _ in verdicts if verdict == "kept"]
    placed = sum(each.total() for each in kernels_in(tmp_path / "bundle"))
    for are_blocks in (False, True):
        assert placed == sum(n for title, n in kept if title.startswith("Blocks") == are_blocks)
    check_logits(tmp_path / "bundle", lambda t: module.logits(*model, t), rng, 3e-2, capacity=80)
    record = json.loads(command("bench", tmp_path / "bundle", "--json", "--batch", 2).stdout)
    assert record["tokens_per_second"]["median"] > 0
    assert any(name.startswith("trtmc.") for name in record["layers_us"]), record


def test_a_swap_that_is_slower_or_wrong_is_not_kept():
    def result(*times, failure=None):
        return graph.Verification("k", [], [graph.Measurement({}, 0, *t) for t in times], failure)

    assert is_faster(result((2, 1), (9, 8)))
    assert not is_faster(result((2, 1), (8, 9)))
    assert not is_faster(result(failure="it is wrong"))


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
