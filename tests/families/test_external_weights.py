"""Weights that are stored once, beside the engines; refitting them; and prompts in chunks."""

import json
import zipfile

import ml_dtypes
import numpy as np
import pytest
from safetensors.numpy import load_file, save_file

import trtmc
from tests.support import gpt2, llama
from tests.support.compiling import need_wgmma
from tests.support.engines import need_builder, need_gpu
from tests.support.files import ROOT, command
from tests.support.models import build, check_logits, kernels_in, let_swaps_gain
from tests.support.network_in_numpy import evaluate
from tests.support.stock_tools import stock_python
from trtmc._build import reading
from trtmc._bundle.bundle import Bundle
from trtmc._cuda import device
from trtmc.errors import BundleError, CheckpointError, TrtmcError
from trtmc.runtime import TextGenerator
from trtmc.runtime.decoding import Decoding

FAMILIES = {"gpt2": (gpt2, {"n_embd": 64}), "llama": (llama, {"attention_bias": True})}


def write_checkpoint(family, folder, dtype=np.float16):
    """Returns the model's function from tokens to logits."""
    module, options = FAMILIES[family]
    model = module.write_checkpoint(folder, dtype, **options)
    return lambda tokens: module.logits(*model, tokens)


def change_weights(folder, change):
    path = folder / "model.safetensors"
    save_file({name: change(name, each) for name, each in load_file(path).items()}, path)


@pytest.fixture
def no_gpu_to_optimize(monkeypatch):
    let_swaps_gain(monkeypatch, failing=("",))  # so any trial would leave its kernel out


@pytest.mark.parametrize("tied", [True, False])
def test_the_networks_and_their_file_in_numpy(tmp_path, rng, tied):
    need_builder()
    options = {"tie_word_embeddings": tied, "attention_bias": True}
    config, weights = llama.write_checkpoint(tmp_path, **options)
    model = reading.read_model(trtmc.BuildRequest(tmp_path, tmp_path / "b", external_weights=True))
    prefill, decode = model.networks
    stored = np.frombuffer(b"".join(model.weights.blocks()), "f")
    count = sum(each.size for each in weights.values())
    assert count <= stored.size == model.weights.size // 4 < count + 64 * len(weights)

    tokens, caches = rng.integers(0, 256, 21), {}
    for own, positions in [(prefill, np.arange(9)), (prefill, np.arange(9, 20)), (decode, [20])]:
        inputs = {"token_ids": tokens[positions][None], "positions": np.array([positions])}
        for each in map(own.network.get_input, range(own.network.num_inputs)):
            if "@" in each.name:
                values = stored[int(each.name.rpartition("@")[2]) // 4 :]
                inputs[each.name] = values[: np.prod(each.shape)].reshape(tuple(each.shape))
        found = evaluate(own.network, inputs | caches | {"last_token": [len(positions) - 1]})
        caches = {n.replace(".updated", ".cache"): x for n, x in found.items() if ".updated" in n}
        expected = llama.logits(config, weights, tokens)[positions[-1]]
        np.testing.assert_allclose(found["logits"][0], expected, atol=1e-4)


@pytest.mark.parametrize(("dtype", "tolerance"), [(np.float32, 1e-4), (np.float16, 3e-2)])
@pytest.mark.parametrize("family", FAMILIES)
def test_in_tensorrts_own_layers(tmp_path, rng, family, dtype, tolerance):
    logits = write_checkpoint(family, tmp_path, dtype)
    check_logits(build(tmp_path, external_weights=True), logits, rng, tolerance)


@pytest.mark.usefixtures("no_gpu_to_optimize")
@pytest.mark.parametrize("family", FAMILIES)
def test_optimize_places_every_kernel_with_no_trial(tmp_path, rng, capsys, family):
    logits = write_checkpoint(family, tmp_path)
    options = {"max_sequence_length": 48, "max_batch_size": 2}
    bundle = build(tmp_path, external_weights=True, optimize=True, **options)
    shown = capsys.readouterr().err
    assert "kept: not timed" in shown and "TensorRT keeps" not in shown
    write = "cache_write" if family == "gpt2" else "rotary_cache_write"
    assert kernels_in(bundle) == [
        {f"{gemm}.qkv": 1, f"{gemm}.qkv_wide": 1, f"{gemm}.run_wide": 6, "matvec.logits": 1}
        | {attention: 2, write: 2}
        for gemm, attention in [("matmul", "prompt_attention"), ("matvec", "decode_attention")]
    ]
    check_logits(bundle, logits, rng, 3e-2)


@pytest.mark.usefixtures("no_gpu_to_optimize")
def test_a_long_prompt_in_chunks_on_the_kernel_for_large_caches(tmp_path, rng):
    config, weights = llama.write_checkpoint(tmp_path, np.float16, max_position_embeddings=1100)
    bundle = build(tmp_path, external_weights=True, optimize=True, max_prefill_length=400)
    need_wgmma()
    assert kernels_in(bundle)[0]["flash_attention.cached"] == 2
    tokens, generator = rng.integers(0, 256, 1100).tolist(), TextGenerator(bundle)
    found = generator.prefill(tokens[:-1]), generator.step(tokens[-1])
    expected = llama.logits(config, weights, tokens)[-2:]
    assert np.abs(found - expected).max() < 3e-2 * expected.std()


def test_a_large_model_has_them_with_optimize_and_no_transform(tmp_path, monkeypatch):
    need_builder()
    write_checkpoint("llama", tmp_path)

    def has_them(optimize=True, **options):
        request = trtmc.BuildRequest(tmp_path, "b", optimize=optimize, **options)
        return bool(reading.read_model(request).weights)

    assert not has_them()
    monkeypatch.setattr(reading, "_MAX_WEIGHTS_IN_ENGINES", 1000)
    assert has_them() and not has_them(optimize=False)
    assert not has_them(external_weights=False) and not has_them(graph_transform=print)


def test_a_bf16_weight_beyond_fp16_is_named_and_nothing_is_written(tmp_path):
    write_checkpoint("llama", tmp_path, ml_dtypes.bfloat16)
    change_weights(tmp_path, lambda name, x: np.full_like(x, 1e5) if "1.mlp.up" in name else x)
    with pytest.raises(CheckpointError, match=r"layers.1.mlp.up_proj.weight is not finite"):
        build(tmp_path, external_weights=True)
    assert not [each for each in tmp_path.iterdir() if "bundle" in each.name or "part" in each.name]


@pytest.mark.usefixtures("no_gpu_to_optimize")
def test_a_refitted_bundle_equals_one_that_is_built_anew(tmp_path, rng):
    old, new = tmp_path / "old", tmp_path / "new"
    write_checkpoint("llama", old)
    config, weights = llama.write_checkpoint(new, np.float16, attention_bias=True, eos_token_id=7)
    change_weights(new, lambda _, values: values[::-1].copy())
    weights = {name: values[::-1] for name, values in weights.items()}
    bundle = build(old, external_weights=True, optimize=True, max_prefill_length=20)
    command("refit", bundle, new, "-o", tmp_path / "refitted")
    refitted, built = Bundle(tmp_path / "refitted"), Bundle(build(new, external_weights=True))
    assert refitted.member("weights.bin") == built.member("weights.bin")
    assert refitted.member("weights.bin") != Bundle(bundle).member("weights.bin")
    assert refitted.engine(1) == Bundle(bundle).engine(1)
    assert refitted.manifest.decoder.eos_token_ids == [7]
    check_logits(refitted.path, lambda t: llama.logits(config, weights, t), rng, 3e-2)


def test_refit_refuses_what_is_more_than_other_weights(tmp_path):
    llama.write_checkpoint(tmp_path, np.float16)
    bundle, output = build(tmp_path, external_weights=True), tmp_path / "refitted"
    for options in (
        {"rope_theta": 501.0},
        {"rms_norm_eps": 1e-6},
        {"tie_word_embeddings": False},
        {"num_hidden_layers": 1},
        {"intermediate_size": 80},
    ):
        llama.write_checkpoint(tmp_path / "other", np.float16, **options)
        with pytest.raises(CheckpointError, match="in more than its weights"):
            trtmc.refit(bundle, tmp_path / "other", output)
    with pytest.raises(ValueError, match="that is the bundle"):
        trtmc.refit(bundle, tmp_path, bundle)
    with pytest.raises(BundleError, match="refit its bundle"):
        trtmc.refit(trtmc.export(bundle, tmp_path / "folder"), tmp_path, output)
    with pytest.raises(BundleError, match="--external-weights"):
        trtmc.refit(ROOT / "tests/fixtures/gpt2_v1.bundle", tmp_path, output)
    assert not output.exists()


@pytest.mark.usefixtures("no_gpu_to_optimize")
def test_an_exported_folder_runs_in_a_host_that_knows_only_the_names(tmp_path, rng):
    logits = write_checkpoint("llama", tmp_path)
    bundle = build(tmp_path, external_weights=True, optimize=True)
    shown = command("inspect", folder := trtmc.export(bundle, tmp_path / "folder")).stdout
    assert "Weights: weights.bin, 0.1 MB" in shown and "@" not in shown
    with pytest.raises(BundleError, match="--no-external-weights"):
        trtmc.export(bundle, tmp_path / "models", triton=True)
    need_gpu()
    np.save(tmp_path / "tokens.npy", tokens := rng.integers(0, 256, 30))
    stock_python(ROOT / "tests/support/plain_prefill.py", folder, cwd=tmp_path)
    expected = logits(tokens)[-1]
    assert np.abs(np.load(tmp_path / "logits.npy") - expected).max() < 3e-2 * expected.std()


def test_weights_that_are_cut_short_or_have_no_room(tmp_path, monkeypatch):
    write_checkpoint("llama", tmp_path)
    bundle = Bundle(build(tmp_path, external_weights=True))
    with zipfile.ZipFile(tmp_path / "cut", "w") as archive:
        for name in bundle.names:
            archive.writestr(name, bundle.member(name)[: 512 if name == "weights.bin" else None])
    need_gpu()
    with pytest.raises(BundleError, match=r"weights\.bin ends before"):
        TextGenerator(tmp_path / "cut").prefill([1])
    call = device.call
    monkeypatch.setattr(device, "call", lambda f, *a: 9 if f == "cuMemGetInfo" else call(f, *a))
    with pytest.raises(TrtmcError, match=r"the weights and the KV cache of .* need .* of GPU"):
        TextGenerator(bundle.path).prefill([1])
    with pytest.raises(TrtmcError, match=r"the weights of .* need .* of GPU memory"):
        build(tmp_path, external_weights=True)


@pytest.mark.usefixtures("no_gpu_to_optimize")
@pytest.mark.parametrize("options", [{}, {"external_weights": True, "optimize": True}], ids=str)
def test_a_batch_of_prompts_that_end_in_different_chunks(tmp_path, rng, options):
    logits = write_checkpoint("llama", tmp_path)
    bundle = Bundle(build(tmp_path, max_prefill_length=16, max_batch_size=4, **options))
    assert json.loads(bytes(bundle.member("manifest.json")))["version"] == 2
    need_gpu()
    decoding = Decoding(bundle, bundle.manifest.decoder)
    for lengths in ([3, 40, 16, 17], [47, 32], [5, 2]):
        texts = [rng.integers(0, 256, length + 1).tolist() for length in lengths]
        expected = np.array([logits(each)[-2:] for each in texts])
        decoding.prefill([each[:-1] for each in texts])
        first = decoding.logits()
        decoding.force_step([each[-1] for each in texts], lengths)
        found = np.stack([first, decoding.logits()], 1)
        assert np.abs(found - expected).max() < 3e-2 * expected.std()
