"""Each example, as a user runs it."""

import numpy as np
import onnx

from tests.support import gpt2
from tests.support.engines import need_builder, need_gpu
from tests.support.files import ROOT, command, python
from tests.support.onnx_models import attention_export, write_model
from trtmc.runtime import why_no_gpu


def example(name, *flags, cwd=None):
    need_builder()
    shown = python(ROOT / f"examples/{name}.py", *flags, cwd=cwd).stdout
    assert ("needs a GPU" in shown) == bool(why_no_gpu())
    return shown


def test_identity_copy():
    shown = example("identity_copy")
    assert "3. Built and serialized the engine" in shown
    need_gpu()
    assert shown.endswith("6. The output equals the input\n")


def test_gpt2_residual_add(tmp_path):
    need_builder()
    gpt2.write_checkpoint(tmp_path, n_embd=768, n_head=12, n_inner=64, n_layer=1)
    script = ROOT / "examples/gpt2_residual_add.py"
    shown = python(script, "--model=.", "--optimization_level=0", cwd=tmp_path)
    assert "replaces h.0.attn.residual" in command("inspect", tmp_path / "model.bundle").stdout
    assert ("needs a GPU" in shown.stdout) == bool(why_no_gpu())
    need_gpu()
    assert "\nHello" in shown.stdout
    assert "matvec + bias" in shown.stderr and "not kept" not in shown.stderr, shown.stderr


def test_six_ways():
    shown = example("six_ways/six_ways")
    need_gpu()
    assert shown.count("matches NumPy") == 6


def test_signatures():
    shown = example("signatures")
    assert "'weight' is float16[512], but H = 768 from input 0 'x'" in shown
    need_gpu()
    assert "The engine and the direct call agree: True" in shown


def test_replace_layers():
    shown = example("replace_layers")
    assert "replaces mean, centre, square" in shown
    need_gpu()
    assert "layer_norm is verified" in shown


def test_onnx_embeddings(tmp_path, rng):
    text = """g (int64[B, T] input_ids, int64[B, T] attention_mask, int64[B, T] token_type_ids)
        => (float[B, T, 8] last_hidden_state) {
        masked = Mul(input_ids, attention_mask)
        ids = Add(masked, token_type_ids)
        rows = Gather(table, ids)
        last_hidden_state = LayerNormalization(rows, w, w)
    }"""
    (tmp_path / "onnx").mkdir()
    weights = {"table": rng.random((257, 8), "f"), "w": np.arange(8, dtype="f")}
    write_model(tmp_path / "onnx/model.onnx", text, weights)
    gpt2.write_tokenizer(tmp_path)
    shown = example("onnx_embeddings", f"--model={tmp_path}", "--optimization_level=0")
    assert "Replaced 1 LayerNorms" in shown
    need_gpu()
    assert shown.count("lowest cosine 1.0000") == 4


def test_onnx_attention(tmp_path):
    model = onnx.load(attention_export("bert_sdpa_script_17"))
    table = next(each for each in model.graph.initializer if "word_embeddings" in each.name)
    rows = np.resize(onnx.numpy_helper.to_array(table), (257, table.dims[1]))
    table.CopyFrom(onnx.numpy_helper.from_array(rows, table.name))
    (tmp_path / "onnx").mkdir()
    onnx.save(model, tmp_path / "onnx/model.onnx")
    gpt2.write_tokenizer(tmp_path)
    flags = f"--model={tmp_path}", "--max_length=64", "--optimization_level=0"
    shown = example("onnx_attention", *flags)
    need_gpu()
    assert shown.count("the lowest cosine of a token is") == 4


def test_fp8_experts():
    shown = example("fp8_experts")
    need_gpu()
    assert shown.count("from the unquantized GEMM") == 3


def test_mixture_of_experts():
    shown = example("mixture_of_experts")
    need_gpu()
    assert shown.count("from the unquantized layer") == 3


def test_nms():
    shown = example("nms")
    need_gpu()
    assert shown.count("as NumPy") == 3
