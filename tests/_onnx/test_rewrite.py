"""trtmc rewrite, with no TensorRT: NumPy stands in for each kernel as the result is evaluated."""

import json
import subprocess

import numpy as np
import onnx
import pytest
from onnx.reference import ReferenceEvaluator
from onnx.reference.op_run import OpRun

import trtmc
from kernels.layer_norm.reference import layer_norm
from tests.support.files import CUDA_KERNELS, FIXTURES, LAYER_NORM, ROOT, VARIANTS, command
from tests.support.onnx_models import (
    ATTENTION_EXPORTS,
    GatherElements,
    attention_export,
    attention_inputs,
    attention_ranges,
    reference,
    relative_error,
    write_model,
)
from trtmc.autotune import Tuner
from trtmc.autotune.cache import Entry, TuningCache
from trtmc.autotune.tuner import content_of
from trtmc.byok.kernel import read_kernel
from trtmc.errors import GraphError, KernelError


def kernel(name, signature=None, function="copy"):
    return read_kernel(CUDA_KERNELS, function, name=name, signature=signature)


def norm():
    return read_kernel(LAYER_NORM)


def evaluate(path, inputs, **functions):
    """Each function gets a kernel's inputs, and then its scalars."""

    class TvmFfiKernel(OpRun):
        op_domain = "trtmc"

        def _run(self, *tensors, kernel_name=None, shape_spec=None):
            spec = json.loads(shape_spec)
            assert [str(x.dtype) for x in tensors] == [each["dtype"] for each in spec["inputs"]]
            scalars = [each["value"] for each in spec["arguments"] if "value" in each]
            results = functions[kernel_name](*tensors, *scalars)
            results = results if isinstance(results, tuple) else (results,)
            pairs = zip(results, spec["outputs"], strict=True)
            return tuple(y.astype(each["dtype"]) for y, each in pairs)

    onnx.checker.check_model(path)
    with np.errstate(all="ignore"):
        evaluator = ReferenceEvaluator(onnx.load(path), new_ops=[GatherElements, TvmFfiKernel])
        return evaluator.run(None, inputs)


def contracts(path):
    nodes = onnx.load(path, load_external_data=False).graph.node
    fields = ({a.name: a.s.decode() for a in n.attribute} for n in nodes if n.domain == "trtmc")
    return [(each["kernel_name"], json.loads(each["shape_spec"])) for each in fields]


def operators(path):
    return [node.op_type for node in onnx.load(path, load_external_data=False).graph.node]


def attention_in(layout):
    """Returns a kernel's shapes, and the same in NumPy."""
    q, k, to_heads, back = {
        "BHSD": ("B, H, S, D", "B, G, K, D", lambda x: x, lambda y: y),
        "BSHD": ("B, S, H, D", "B, K, H, D", *[lambda x: x.swapaxes(1, 2)] * 2),
        "merged": ("B, S, D", "B, K, D", lambda x: x[:, None], lambda y: y[:, 0]),
    }[layout]

    def attend(q, k, v, mask, scale):
        q, k, v = map(to_heads, (q, k, v))
        k, v = (x.repeat(q.shape[1] // x.shape[1], 1) for x in (k, v))
        mask = mask[:, None, None] if mask.ndim == 2 else mask[:, None]
        scores = q @ k.swapaxes(2, 3) * scale + (
            mask if mask.dtype.kind == "f" else 3e4 * (mask - 1)
        )
        shares = np.exp(scores - scores.max(-1, keepdims=True))
        return back(shares / shares.sum(-1, keepdims=True) @ v)

    return (
        f"q: fp32[{q}], k: fp32[{k}], v: fp32[{k}], mask: {{}}, scale: float -> y: fp32[{q}]",
        attend,
    )


@pytest.mark.parametrize(
    ("name", "layout", "mask"),
    [
        *((name, "BSHD", "fp32[B, S, K]") for name in ATTENTION_EXPORTS),
        ("bert_sdpa_script_17", "BHSD", "int32[B, K]"),
        ("bert_sdpa_dynamo_23", "BHSD", "fp32[B, K]"),
        ("llama_sdpa_script_17", "BHSD", "fp32[B, S, K]"),
        ("llama_eager_dynamo_18", "merged", "fp32[B, S, K]"),
    ],
)
def test_attentions_and_then_norms(tmp_path, rng, name, layout, mask):
    signature, attend = attention_in(layout)
    replace = [("attention", kernel("attend", signature.format(mask)))]
    replace = [("layer_norm", norm())] * (not name.startswith("llama")) + replace
    source = attention_export(name)
    path = trtmc.rewrite(source, tmp_path / "out", replace=replace, **attention_ranges(name))
    assert not {"Softmax", "Attention", "LayerNormalization"} & set(operators(path))
    for lengths in ([1], [37, 5, 20]):
        inputs = attention_inputs(name, rng, lengths)
        (found,) = evaluate(path, inputs, attend=attend, layer_norm=layer_norm)
        assert relative_error(found, reference(source, inputs)[0]) < 1e-4


def test_shapes_that_an_old_operator_set_computes(tmp_path, rng):
    text = """g (float[B, S, 8] x) => (float[B, 2, S, 4] y) {
        sizes = Shape(x)
        batch = Gather(sizes, zero)
        length = Gather(sizes, one)
        b = Unsqueeze<axes = [0]>(batch)
        s = Unsqueeze<axes = [0]>(length)
        shape = Concat<axis = 0>(b, s, heads)
        split = Reshape(x, shape)
        q = Transpose<perm = [0, 2, 1, 3]>(split)
        k = Transpose<perm = [0, 2, 3, 1]>(split)
        scores = MatMul(q, k)
        shares = Softmax<axis = 3>(scores)
        y = MatMul(shares, q)
    }"""
    weights = {"zero": np.int64(0), "one": np.int64(1), "heads": np.array([2, 4])}
    source = write_model(tmp_path / "m.onnx", text, weights, opset=11)
    signature, attend = attention_in("BSHD")
    replace = [("attention", kernel("attend", signature.format("fp32[B, S, K]")))]
    ranges = {"min_shapes": "x:1x1x8", "max_shapes": "x:3x9x8"}
    path = trtmc.rewrite(source, tmp_path / "out", replace=replace, **ranges)
    x = {"x": rng.standard_normal((2, 5, 8), "f")}
    assert relative_error(evaluate(path, x, attend=attend)[0], reference(source, x)[0]) < 1e-5


@pytest.mark.parametrize("source", sorted(FIXTURES.glob("torch_*.onnx")), ids=lambda p: p.stem)
def test_each_exporters_norms(tmp_path, rng, source):
    path = trtmc.rewrite(source, tmp_path / "out", replace=[("layer_norm", norm())])
    x = {"x": rng.standard_normal((2, 5, 16)).astype("e" if "fp16" in source.name else "f")}
    assert contracts(path)
    for found, expected in zip(
        evaluate(path, x, layer_norm=layer_norm), reference(source, x), strict=True
    ):
        assert relative_error(found, expected) < (5e-3 if "fp16" in source.name else 1e-5)


BLOCKS = """g (float[N, 2048] x) => (float[N, 2048] y, float[N, 2048] z) {
    a = mine.Block(x, scale)
    b = mine.Square(a)
    idle = Neg(x)
    y = Gelu(b)
    z = If(yes) <
        then_branch = t () => (float[N, 2048] p) { p = Add(a, big) },
        else_branch = e () => (float[N, 2048] q) { q = Neg(a) }
    >
}
<domain: "mine", opset_import: ["": 20]>
Block (u, w) => (v) { n = LayerNormalization(u, w) v = Relu(n) }
<domain: "mine", opset_import: ["": 20]>
Square (u) => (v) { t = Abs(u) v = Mul(t, t) }
"""


def test_all_else_stays_as_it_was(tmp_path, rng):
    weights = {name: rng.standard_normal(2048, "f") for name in ("scale", "big", "spare")}
    source = write_model(tmp_path / "m.onnx", BLOCKS, weights | {"yes": np.array(True)}, opset=20)
    model = onnx.load(source)
    model.doc_string, model.producer_name, model.graph.node[1].name = "About", "me", "squaring"
    onnx.helper.set_model_props(model, {"licence": "mine"})
    (tmp_path / "data").mkdir()
    onnx.save(model, source, save_as_external_data=True, location="data/w", size_threshold=64)
    before = onnx.load(source, load_external_data=False)

    shown = command(
        "rewrite", source, tmp_path / "my out", "--replace", "layer_norm", LAYER_NORM, "run"
    )
    path = tmp_path / "my out/model.onnx"
    assert f"trtexec '--onnx={path}'" in shown.stderr and "polygraphy run" in shown.stderr
    after = onnx.load(path, load_external_data=False)
    assert after.graph.node[-4:] == before.graph.node[1:]
    assert after.opset_import.pop().domain == "trtmc"
    for each in (before, after):
        each.graph.ClearField("node"), each.graph.ClearField("value_info")
    assert after == before
    subprocess.run(["sha256sum", "--quiet", "-c", "SHA256SUMS"], cwd=path.parent, check=True)
    x = {"x": rng.standard_normal((3, 2048), "f")}
    for found, expected in zip(
        evaluate(path, x, layer_norm=layer_norm), reference(source, x), strict=True
    ):
        assert relative_error(found, expected) < 1e-5


def test_weights_past_two_gigabytes_are_copied_and_never_read_whole(tmp_path):
    text = "g (int64[N] i) => (float[N, 4] y) { r = Gather(table, i) y = mine.twice(r) }"
    model = onnx.load(source := write_model(tmp_path / "m.onnx", text))
    table = model.graph.initializer.add(name="table", data_type=1, dims=[140_000_000, 4])
    table.data_location = table.EXTERNAL
    table.external_data.add(key="location", value="table.bin")
    onnx.save(model, source)
    with (tmp_path / "table.bin").open("wb") as file:
        file.truncate(size := 140_000_000 * 16)
    path = trtmc.rewrite(source, tmp_path / "out", kernels=[kernel("twice", function="axpy")])
    assert (path.parent / "table.bin").stat().st_size == size and path.stat().st_size < 4096
    (path.parent / "table.bin").unlink()


def test_a_custom_operator_keeps_its_name_and_passes_its_shape_on(tmp_path, rng):
    text = """g (float[B, 3, S, 8] x) => (float[B, 3, S, 8] y) {
        q = mine.scale<a = 0.5>(x)
        y = Attention(q, x, x)
    }"""
    model = onnx.load(source := write_model(tmp_path / "m.onnx", text, opset=23))
    model.graph.node[0].name = "halving"
    onnx.save(model, source)
    signature, attend = attention_in("BSHD")
    replace = [("attention", kernel("attend", signature.format("fp32[B, K]")))]
    options = {"replace": replace, "kernels": [kernel("scale", function="axpy")]}
    path = trtmc.rewrite(source, tmp_path / "out", **options)
    assert onnx.load(path).graph.node[0].name == "halving"
    x = rng.standard_normal((2, 3, 7, 8), "f")
    (found,) = evaluate(path, {"x": x}, attend=attend, scale=np.multiply)
    q, k = (each.swapaxes(1, 2) for each in (x / 2, x))
    assert relative_error(found, attend(q, k, k, np.zeros((2, 7)), 8**-0.5).swapaxes(1, 2)) < 1e-5


def rewritten(folder, types, nodes, *kernels, **options):
    text = "g ({}[N, 8] x) => ({}[N, 8] y) {{ {} }}".format(*types.split(), nodes)
    source = write_model(folder / "m.onnx", text)
    return trtmc.rewrite(source, folder / "out", kernels=kernels, **options)


def test_casts_are_made_only_if_asked_for(tmp_path):
    half = kernel("k", "x: fp16[*S] -> y: fp16[*S]")
    with pytest.raises(GraphError, match="--cast"):
        rewritten(tmp_path, "float float", "y = mine.k(x)", half)
    path = rewritten(tmp_path, "float float", "y = mine.k(x)", half, cast=True)
    (y,) = evaluate(path, {"x": np.full((1, 8), 1.0001, "f")}, k=np.negative)
    assert y.dtype == "f" and (y == -1).all()


def test_bytes_travel_in_words_and_stay_so_between_kernels(tmp_path):
    to_bytes = kernel("a", "x: bool[*S] -> y: uint8[*S]")
    again = kernel("b", "x: uint8[*S] -> y: uint8[*S]")
    nodes = "p = mine.a(x) q = mine.b(p) y = Cast<to = 1>(q)"
    path = rewritten(tmp_path, "bool float", nodes, to_bytes, again)
    assert [name for name, _ in contracts(path)] == [
        "trtmc.pack_bytes",
        "a",
        "b",
        "trtmc.unpack_bytes",
    ]
    edges = (each for _, spec in contracts(path) for each in spec["inputs"] + spec["outputs"])
    assert {each["dtype"] for each in edges} == {"int32"}
    casts = (node for node in onnx.load(path).graph.node if node.op_type == "Cast")
    assert onnx.TensorProto.UINT8 not in [node.attribute[0].i for node in casts]


def test_an_update_in_place_becomes_one_of_a_copy(tmp_path):
    path = rewritten(tmp_path, "float float", "y = mine.k(x)", kernel("k", "x: T[N, 8] -> x"))
    ((_, spec),) = contracts(path)
    assert (spec["outputs"][0]["updates"], spec["outputs"][0]["aliased"]) == (0, False)


@pytest.mark.parametrize(
    ("signature", "nodes", "cause"),
    [
        ("x: T[*S] -> y: int4[*S]", "q = mine.k(x) y = Neg(x)", "'y' is int4, which a stock"),
        (
            "x: T[*S] -> y: uint8[*S]",
            "q = mine.k(x) r = Abs(q) y = Cast<to = 1>(r)",
            "'r' reads 'q'",
        ),
        ("x: T[N, 8] -> y: T[n, 8], n: int32[] where n <= N", "y = mine.k(x)", "--padded"),
    ],
)
def test_what_a_stock_builder_cannot_take(tmp_path, signature, nodes, cause):
    with pytest.raises(GraphError, match=cause):
        rewritten(tmp_path, "float float", nodes, kernel("k", signature))
    assert not (tmp_path / "out").exists()


def test_a_type_that_only_newer_builders_have_is_named(tmp_path, capfd):
    rewritten(tmp_path, "int64 int64", "y = mine.k(x)", kernel("k", "x: T[*S] -> y: T[*S]"))
    assert "int64, so the model needs TensorRT 10 or later" in capfd.readouterr().err


def test_a_tuning_cache_gives_its_tables(tmp_path):
    variants = read_kernel(VARIANTS, name="k")
    config = {"THREADS": 256, "EACH": 4}
    mode = {"types": {}, "scalars": {}, "none": []}
    entry = {"bucket": {"S": [200, 800]}, "config": config, "microseconds": 2.0, "complete": True}
    TuningCache(tmp_path / "cache").add(
        Entry("k", "run", content_of(variants), "GPU", **mode, **entry)
    )
    tuner = Tuner(tmp_path / "cache", gpu="GPU")
    ((_, spec),) = contracts(
        rewritten(tmp_path, "float float", "y = mine.k(x)", variants, tuner=tuner)
    )
    row = spec["table"]["rows"][0]
    assert row["ranges"] == [[200, 800]]
    assert spec["table"]["configs"][row["config"]]["name"] == "THREADS=256 EACH=4"


def test_the_same_rewrite_gives_the_same_files(tmp_path):
    source, flags = (
        FIXTURES / "torch_script_17.onnx",
        ("--replace", "layer_norm", LAYER_NORM, "run"),
    )
    for name in "ab":
        command("rewrite", source, tmp_path / name, *flags)
    assert (tmp_path / "a/SHA256SUMS").read_text() == (tmp_path / "b/SHA256SUMS").read_text()
    again = command("rewrite", tmp_path / "a/model.onnx", tmp_path / "c", *flags, status=1)
    assert "has been rewritten; start from the original" in again.stderr
    assert (
        "is no empty folder" in command("rewrite", source, tmp_path / "a", *flags, status=1).stderr
    )
    assert "nothing to rewrite" in command("rewrite", source, tmp_path / "c", status=2).stderr


def test_a_library_for_another_processor_is_refused(tmp_path):
    data = bytearray((ROOT / "examples/identity_copy_kernel.so").read_bytes())
    data[18] = 183
    (tmp_path / "k.so").write_bytes(data)
    with pytest.raises(KernelError, match="is for aarch64, but the plugin is for x86_64"):
        rewritten(tmp_path, "float float", "y = mine.k(x)", read_kernel(tmp_path / "k.so"))
