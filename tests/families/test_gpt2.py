"""Small GPT-2 checkpoints, against the model in NumPy."""

import dataclasses
import json

import ml_dtypes
import numpy as np
import pytest
from safetensors.numpy import load_file, save_file

import trtmc
from tests.support import gpt2
from tests.support.engines import need_builder, need_gpu
from tests.support.files import PLUGIN, RESIDUAL_ADD, command
from tests.support.models import build, check_logits
from trtmc import graph
from trtmc._bundle.bundle import Bundle, write_bundle
from trtmc._cuda.device import Gpu
from trtmc.errors import BundleError
from trtmc.runtime import Engine, TextGenerator, why_no_gpu


def test_fp32_in_a_batch_and_with_every_option(tmp_path, rng):
    options = {"activation_function": "gelu", "n_inner": 40, "tie_word_embeddings": False}
    model = gpt2.write_checkpoint(
        tmp_path, prefix="transformer.", scale_attn_by_inverse_layer_idx=True, **options
    )
    bundle = build(tmp_path, max_batch_size=3)
    assert Bundle(bundle).manifest.precision == "fp32"
    check_logits(bundle, lambda tokens: gpt2.logits(*model, tokens), rng, 1e-4)

    engine, tokens, lengths = Engine.load(bundle), rng.integers(0, 256, (3, 9)), np.array([9, 2, 5])
    inputs = {name: np.zeros((3, 4, 48, 8)) for name in engine.inputs}
    inputs |= {"token_ids": tokens, "positions": np.tile(np.arange(9), (3, 1))}
    found = engine.run(inputs | {"last_token": 9 * np.arange(3) + lengths - 1})["logits"]
    expected = [gpt2.logits(*model, row[:n])[-1] for row, n in zip(tokens, lengths, strict=True)]
    np.testing.assert_allclose(found, expected, atol=1e-4)


def test_fp16_with_the_cute_dsl_residual_add(tmp_path, rng):
    model = gpt2.write_checkpoint(tmp_path, np.float16, n_embd=768, n_inner=64, n_head=12)
    add, calls = trtmc.load_kernel(RESIDUAL_ADD), []

    def transform(network, engine_index):
        calls.append((engine_index, len(graph.replace_all(network, "residual_add", add))))

    bundle = build(tmp_path, graph_transform=transform, verify=not why_no_gpu())
    assert calls == [(0, 4), (1, 4)] and Bundle(bundle).manifest.precision == "fp16"
    check_logits(bundle, lambda tokens: gpt2.logits(*model, tokens), rng, 2e-2)


def test_the_command_on_shards_in_bf16_with_a_bare_vocabulary(tmp_path):
    need_builder()
    model = gpt2.write_checkpoint(tmp_path, ml_dtypes.bfloat16, n_layer=1)
    weights = load_file(tmp_path / "model.safetensors")
    shards = {name: f"part-{i % 2}.safetensors" for i, name in enumerate(weights)}
    for shard in set(shards.values()):
        save_file({n: a for n, a in weights.items() if shards[n] == shard}, tmp_path / shard)
    (tmp_path / "model.safetensors.index.json").write_text(json.dumps({"weight_map": shards}))
    tokenizer = gpt2.write_tokenizer(tmp_path)
    tokenizer.save_model(str(tmp_path))
    for name in ("model.safetensors", "tokenizer.json"):
        (tmp_path / name).unlink()
    options = ["--precision", "fp32", "--max-sequence-length", 20, "--optimization-level", 0]
    assert "Building engine 1" in command("build", ".", "-o", "b", *options, cwd=tmp_path).stderr
    need_gpu()

    def run(*flags):
        return json.loads(command("run", "b", "--prompt", "Héllo", *flags, cwd=tmp_path).stdout)

    result = run("--runtime-root", PLUGIN.parent)
    assert set(result) == {"text", "token_ids", "setup_ms", "prefill_ms", "decode_ms"}
    tokens = tokenizer.encode("Héllo").ids
    assert len(tokens) + len(result["token_ids"]) == 21  # until the sequence is full
    best = gpt2.logits(*model, tokens + result["token_ids"][:-1]).argmax(-1)
    assert result["token_ids"] == best[len(tokens) - 1 :].tolist()
    assert result["text"] == tokenizer.decode(result["token_ids"])

    sampled = run(
        "--temperature", 3, "--top-k", 50, "--top-p", 0.9, "--seed", 1, "--max-new-tokens", 8
    )
    generator = TextGenerator(tmp_path / "b")
    again, other = (
        generator.generate("Héllo", temperature=3, top_k=50, top_p=0.9, seed=seed, max_new_tokens=8)
        for seed in (1, 2)
    )
    assert sampled["token_ids"] == again.token_ids != other.token_ids

    old = Bundle(tmp_path / "b")
    members = {name: old.member(name) for name in old.names[1:]}
    stopping = dataclasses.replace(old.manifest.decoder, eos_token_ids=result["token_ids"][:1])
    write_bundle(tmp_path / "c", dataclasses.replace(old.manifest, decoder=stopping), members)
    assert TextGenerator(tmp_path / "c").generate("Héllo").token_ids == result["token_ids"][:1]
    write_bundle(tmp_path / "c", dataclasses.replace(old.manifest, gpu=Gpu("Old", "5.2")), members)
    with pytest.raises(BundleError, match=r"built for Old \(compute capability 5.2\)"):
        TextGenerator(tmp_path / "c").generate("Héllo")
