"""Qwen2, Qwen3 and Mistral, against transformers on checkpoints that it wrote."""

import json
import shutil

import numpy as np
import pytest

from tests.support.engines import need_builder, need_gpu
from tests.support.files import FIXTURES, python
from tests.support.gpt2 import write_tokenizer
from tests.support.models import build, kernels_in, let_swaps_gain
from tests.support.network_in_numpy import evaluate
from trtmc import BuildRequest
from trtmc._build.reading import read_model
from trtmc.errors import CheckpointError
from trtmc.kernels import optimize
from trtmc.runtime import TextGenerator

FAMILIES = ["mistral", "qwen2", "qwen3"]


def copy_checkpoint(family, folder, **options):
    for each in (FIXTURES / "families" / family).iterdir():
        shutil.copyfile(each, folder / each.name)
    config = json.loads((folder / "config.json").read_text())
    (folder / "config.json").write_text(json.dumps(config | options))
    write_tokenizer(folder)


def check_logits(bundle, tolerance):
    need_gpu()
    generator, recorded = TextGenerator(bundle), np.load(bundle.with_name("expected.npz"))
    tokens, expected = recorded["tokens"].tolist(), recorded["logits"]
    for length in (1, 20):
        found = [generator.prefill(tokens[:length]), *map(generator.step, tokens[length:])]
        assert np.abs(found - expected[length - 1 :]).max() < tolerance * expected.std()


@pytest.mark.parametrize("family", FAMILIES)
def test_the_networks_in_numpy(tmp_path, family):
    need_builder()
    copy_checkpoint(family, tmp_path)
    prefill, decode = read_model(BuildRequest(tmp_path, tmp_path / "b", precision="fp32")).networks
    recorded, caches = np.load(tmp_path / "expected.npz"), {}
    steps = [(prefill, np.arange(20)), *((decode, np.array([at])) for at in range(20, 32))]
    for builder, positions in steps:
        inputs = {"token_ids": recorded["tokens"][positions][None], "positions": positions[None]}
        found = evaluate(builder.network, inputs | caches | {"last_token": [len(positions) - 1]})
        caches = {n.replace(".updated", ".cache"): x for n, x in found.items() if ".updated" in n}
        np.testing.assert_allclose(found["logits"][0], recorded["logits"][positions[-1]], atol=1e-4)


@pytest.mark.parametrize("family", FAMILIES)
def test_in_fp32(tmp_path, capfd, family):
    copy_checkpoint(family, tmp_path)
    bundle = build(tmp_path, precision="fp32")
    assert "does not read" not in capfd.readouterr().err
    check_logits(bundle, 1e-4)


@pytest.mark.parametrize("is_external", [False, True])
@pytest.mark.parametrize("family", FAMILIES)
def test_with_every_kernel_that_fits(tmp_path, monkeypatch, family, is_external):
    copy_checkpoint(family, tmp_path)
    let_swaps_gain(monkeypatch)
    bundle = build(tmp_path, optimize=True, external_weights=is_external)
    write = "normed_cache_write" if family == "qwen3" else "rotary_cache_write"
    function = ".windowed" * (family == "mistral")
    for own, attention in zip(kernels_in(bundle), ("prompt", "decode"), strict=True):
        assert own[write] == own[f"{attention}_attention{function}"] == 2
        assert own.total() == 13
    check_logits(bundle, 3e-2)


@pytest.mark.parametrize("family", FAMILIES)
def test_in_bf16(tmp_path, monkeypatch, family):
    copy_checkpoint(family, tmp_path)
    let_swaps_gain(monkeypatch)
    check_logits(build(tmp_path, precision="bf16", optimize=True, external_weights=True), 0.2)


@pytest.mark.parametrize("window", [None, 32])
def test_a_window_that_hides_nothing_keeps_the_attention_kernels(tmp_path, monkeypatch, window):
    copy_checkpoint("mistral", tmp_path, sliding_window=window)
    let_swaps_gain(monkeypatch)
    bundle = build(tmp_path, graph_transform=lambda network, _: optimize(network))
    assert kernels_in(bundle)[1]["decode_attention"] == 2


@pytest.mark.parametrize(
    ("family", "option"),
    [
        ("qwen2", {"use_sliding_window": True}),
        ("qwen3", {"use_sliding_window": True}),
        ("qwen3", {"quantization_config": {"bits": 4}}),
        ("mistral", {"sliding_window": 0}),
    ],
)
def test_an_option_that_it_lacks_is_refused_by_name(tmp_path, family, option):
    copy_checkpoint(family, tmp_path, **option)
    with pytest.raises(CheckpointError, match=next(iter(option))):
        build(tmp_path)


def test_a_users_own_family_goes_first(tmp_path):
    need_builder()
    copy_checkpoint("qwen2", tmp_path)
    program = """import trtmc.families
trtmc.families.register_family("qwen2", lambda checkpoint: exit("my own"))
trtmc.build(trtmc.BuildRequest(".", "bundle"))"""
    assert "my own" in python("-c", program, cwd=tmp_path, status=1).stderr
