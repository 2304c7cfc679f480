"""A checkpoint is read as transformers reads it, or refused by name."""

import json

import numpy as np
import pytest
from safetensors.numpy import load_file, save_file

from tests.support import gpt2, llama
from tests.support.engines import need_builder
from tests.support.files import FIXTURES
from trtmc import BuildRequest, graph
from trtmc._base.records import from_record
from trtmc._build.reading import read_model
from trtmc.errors import CheckpointError
from trtmc.families.rope import RopeConfig

ROPES = json.loads((FIXTURES / "transformers.json").read_text())["ropes"]
FAMILIES = [(gpt2, "wte.weight"), (llama, "model.embed_tokens.weight")]


def head_of(folder):
    need_builder()
    view = graph.Graph(next(read_model(BuildRequest(folder, folder / "bundle")).networks).network)
    return np.array(view.values(view.layer("lm_head.weight").get_output(0)))


@pytest.mark.parametrize("name", ROPES)
def test_rotary_angles_are_those_of_transformers(name):
    config, expected = ROPES[name]["config"], ROPES[name]["frequencies"]
    found = from_record(RopeConfig, config).frequencies(config["head_dim"])
    np.testing.assert_allclose(found, expected, rtol=1e-5)


@pytest.mark.parametrize("keeps_embedding", [True, False])
@pytest.mark.parametrize(("family", "embedding"), FAMILIES)
def test_a_stored_head_counts_though_the_weights_are_tied(
    tmp_path, family, embedding, keeps_embedding
):
    family.write_checkpoint(tmp_path)
    tensors = load_file(tmp_path / "model.safetensors")
    head = tensors["lm_head.weight"] = 2 * tensors[embedding]
    if not keeps_embedding:
        del tensors[embedding]
    save_file(tensors, tmp_path / "model.safetensors")
    np.testing.assert_array_equal(head_of(tmp_path), head)


@pytest.mark.parametrize("family", [gpt2, llama])
@pytest.mark.parametrize("option", [{"is_causal": False}, {"layer_types": ["sliding_attention"]}])
def test_other_attention_is_refused(tmp_path, family, option):
    family.write_checkpoint(tmp_path, **option)
    with pytest.raises(CheckpointError, match=next(iter(option))):
        head_of(tmp_path)


def test_tensors_that_the_family_does_not_read_are_named(tmp_path, capfd):
    config, _ = llama.write_checkpoint(tmp_path, attention_bias=True)
    head_of(tmp_path)
    assert "does not read" not in capfd.readouterr().err
    (tmp_path / "config.json").write_text(json.dumps(config | {"attention_bias": False}))
    head_of(tmp_path)
    assert "model.layers.0.self_attn.k_proj.bias" in capfd.readouterr().err


def test_gpt2_takes_the_common_names_of_its_sizes(tmp_path):
    config, weights = gpt2.write_checkpoint(tmp_path)
    config["hidden_size"], config["num_hidden_layers"] = config.pop("n_embd"), config.pop("n_layer")
    (tmp_path / "config.json").write_text(json.dumps(config))
    np.testing.assert_array_equal(head_of(tmp_path), weights["wte.weight"])


def test_the_config_names_the_weights_and_an_adapter_is_mentioned(tmp_path, capfd):
    _, weights = gpt2.write_checkpoint(tmp_path, transformers_weights="own.safetensors")
    (tmp_path / "model.safetensors").rename(tmp_path / "own.safetensors")
    (tmp_path / "adapter_config.json").write_text("{}")
    np.testing.assert_array_equal(head_of(tmp_path), weights["wte.weight"])
    assert "has an adapter" in capfd.readouterr().err
