"""What a pattern matches, and what it does not."""

import itertools
import random

import numpy as np
import pytest

import trtmc
from tests.support.engines import activation, constant, elementwise, need_builder, new_builder
from tests.support.files import LAYER_NORM, kernel
from tests.support.gpt2 import write_checkpoint
from tests.support.onnx_models import torch_exports, write_model
from trtmc import graph
from trtmc._base.dtypes import FLOAT16
from trtmc._build.reading import read_model
from trtmc._onnx.parsing import parse_model
from trtmc._tensorrt.tracked_network import track
from trtmc.errors import GraphError


def count(network, pattern):
    try:
        return len(graph.find(network, pattern))
    except GraphError as error:
        assert "has no instance" in str(error)
        return 0


def product_in_any_grouping(builder, factors, choose):
    factors = list(factors)
    while len(factors) > 1:
        at = choose.randrange(len(factors) - 1)
        factors[at : at + 2] = [elementwise(builder, "PROD", *factors[at : at + 2])]
    return factors[0]


def gelu(builder, x, root=2**0.5):
    scaled = elementwise(builder, "DIV", x, root)
    erf = builder.network.add_unary(scaled, builder.trt.UnaryOperation.ERF).get_output(0)
    return [x, 0.5, elementwise(builder, "SUM", 1.0, erf)]


@pytest.mark.parametrize("precision", [None, FLOAT16])
@pytest.mark.parametrize("path", torch_exports(), ids=lambda path: path.stem)
def test_the_forms_that_torch_exports(path, precision):
    builder = new_builder()
    parse_model(track(builder.network), path, precision, [])
    swaps = graph.replace_all(builder.network, "layer_norm", trtmc.load_kernel(LAYER_NORM))
    assert len(swaps) == 2
    found = {name: count(builder.network, name) for name in graph.PATTERNS}
    assert found == {
        "residual_add": 3,
        "layer_norm": 0,
        "rms_norm": 2,
        "gelu": 1,
        "gelu_tanh": 1,
        "swiglu": 1,
    }
    for match in graph.find(builder.network, "rms_norm"):
        assert match.scalars == {"eps": 1e-6} and tuple(match.inputs["weight"].shape) == (16,)


@pytest.mark.parametrize(("precision", "activation"), [("fp16", "gelu_new"), ("fp32", "gelu")])
def test_the_forms_of_gpt2(tmp_path, precision, activation):
    new_builder()
    write_checkpoint(tmp_path, activation_function=activation)
    found = {}

    def look(network, _):
        found.update({name: count(network, name) for name in graph.PATTERNS})
        found["adds"] = [each.layers for each in graph.find(network, "residual_add")]
        (match, _) = graph.find(network, "gelu" if activation == "gelu" else "gelu_tanh")
        found["ends"] = match.inputs["x"].name, match.outputs[0].name
        raise GraphError("seen enough")

    with pytest.raises(GraphError, match="seen enough"):
        trtmc.build(
            trtmc.BuildRequest(tmp_path, tmp_path / "b", precision=precision, graph_transform=look)
        )
    assert (found["layer_norm"], found["gelu"] + found["gelu_tanh"], found["swiglu"]) == (5, 2, 0)
    assert found["adds"] == [[f"h.{i}.{part}.residual"] for i in (0, 1) for part in ("attn", "mlp")]
    assert found["ends"] == ("h.0.mlp.c_fc", "h.0.mlp.act")


def test_every_order_and_grouping_of_a_product():
    builder, choose = new_builder(), random.Random(0)
    x = builder.add_input("x", "fp16", (2, 8))
    for order in [*itertools.permutations(range(3))] * 4:
        factors = gelu(builder, x)
        x = product_in_any_grouping(builder, [factors[i] for i in order], choose)
    assert count(builder.network, "gelu") == 24


def test_near_misses():
    builder, choose = new_builder(), random.Random(0)
    x, y = (builder.add_input(name, "fp32", (2, 8)) for name in "xy")
    product_in_any_grouping(builder, gelu(builder, x, root=1.5), choose)
    product_in_any_grouping(builder, [y, *gelu(builder, x)[1:]], choose)
    product_in_any_grouping(builder, [x, 0.6, gelu(builder, x)[2]], choose)
    elementwise(builder, "SUM", x, activation(builder, "RELU", x))
    for axes in (1, 3):
        square = elementwise(builder, "PROD", x, x)
        mean = builder.network.add_reduce(square, builder.trt.ReduceOperation.AVG, axes, True)
        root = elementwise(
            builder, "POW", elementwise(builder, "SUM", mean.get_output(0), 1e-5), -0.5
        )
        product_in_any_grouping(builder, [x, root, constant(builder, np.ones((1, 8), "f"))], choose)
    assert [count(builder.network, name) for name in graph.PATTERNS] == [0] * 6


def test_an_instance_that_leaks_is_explained():
    builder = new_builder()
    factors = gelu(builder, builder.add_input("x", "fp32", (8,)))
    builder.add_output("y", product_in_any_grouping(builder, factors, random.Random(0)))
    builder.add_output("gate", factors[2])
    with pytest.raises(GraphError, match="one is close, but 'gate' leaks"):
        graph.find(builder.network, "gelu")


def test_a_pattern_of_ones_own_with_two_outputs():
    builder = new_builder()
    parse_model(track(builder.network), torch_exports()[-1], None, [])
    pattern = "x, r, w: vector, b: vector, eps: float -> layer_norm(x + r, w, b, eps), x + r"
    (match,) = graph.find(builder.network, pattern)
    assert (match.scalars, len(match.outputs)) == ({"eps": 1e-3}, 2)
    fused = kernel(
        "copy",
        "x: T[*B, H], r: T[*B, H], w: T[H], b: T[H], epsilon: float -> y: T[*B, H], s: T[*B, H]",
    )
    (swap,) = graph.replace_all(builder.network, pattern, fused)
    assert swap.replaced == match.layers


def test_a_found_scalar_is_never_dropped():
    builder = new_builder()
    parse_model(track(builder.network), torch_exports()[-1], None, [])
    with pytest.raises(GraphError, match=r"found eps = 1e-06, but .* has no float 'eps'"):
        graph.replace_all(
            builder.network, "rms_norm", kernel("copy", "x: T[*B, H], w: T[H] -> y: T[*B, H]")
        )


def test_replace_all_changes_nothing_if_one_instance_does_not_fit():
    builder = new_builder()
    for width in (8, 6):
        activation(builder, "RELU", builder.add_input(f"x{width}", "fp32", (width,)))
    with pytest.raises(ValueError, match=r"float32\[6\]"):
        graph.replace_all(builder.network, "x -> relu(x)", kernel("copy", "x: T[8] -> y: T[8]"))
    assert builder.network.num_layers == 2


def test_outputs_that_share_inputs_and_regions_that_share_layers(tmp_path):
    need_builder()
    write_checkpoint(tmp_path)
    network = next(read_model(trtmc.BuildRequest(tmp_path, tmp_path / "bundle")).networks).network
    own = graph.Graph(network)
    three = own.find("x, a, b, c -> x @ a, x @ b, x @ c")
    assert [[t.name for t in each.outputs] for each in three] == [
        [f"h.{i}.attn.{n}.matmul" for n in "qkv"] for i in range(2)
    ]
    assert own.values(three[0].inputs["a"]).shape == (32, 32)
    assert own.values(three[0].inputs["x"]) is None

    named = 'q = "*.q", k = "*.k.updated", v = "*.v.updated", at = "positions" -> "*.context"'
    with pytest.raises(GraphError, match="leaks out of the region"):
        own.find(named)
    first, second = own.find(named, shared=True)
    assert second.inputs["q"].name == "h.1.attn.q"
    assert "h.0.attn.softmax" in first.layers and "mask" not in first.layers
    for text, cause in (
        ('x = "*.a" -> "*.b"', "no tensors with the names"),
        ('x = "*.q" -> "logits"', "must have the star"),
        ('x = "*.q" -> 3', "a name in quotes"),
        ('x = "*.q -> y', "quotes do not pair"),
    ):
        with pytest.raises(GraphError, match=cause):
            own.find(text)


def test_a_formula_sees_through_the_parsers_reshapes(tmp_path):
    text = "g (float[2, 4, 4] x) => (float[2, 4, 4] y) { p = Softmax(x)  y = MatMul(p, x) }"
    builder = new_builder()
    parse_model(track(builder.network), write_model(tmp_path / "m.onnx", text), None, [])
    assert count(builder.network, "x, v -> softmax(x) @ v") == 1


def test_a_miss_beside_a_layer_that_lacks_an_optional_input():
    builder = new_builder()
    x = builder.add_input("x", "fp32", [-1, 8])
    cut = builder.network.add_slice(x, [0, 0], [1, 1], [1, 1])
    cut.set_input(3, constant(builder, np.ones(2, np.int32)))
    own = graph.Graph(builder.network)
    with pytest.raises(GraphError, match="no instance of the pattern 'layer_norm'"):
        own.find("layer_norm")
    assert own.find("layer_norm", missing_ok=True) == []
    assert own.find('x = "in" -> "out"', missing_ok=True) == []


def test_the_nearest_miss_is_a_wrong_number():
    builder = new_builder()
    x = builder.add_input("x", "fp32", [4, 8])
    builder.add_output(
        "y", product_in_any_grouping(builder, gelu(builder, x, 1.5), random.Random(0))
    )
    with pytest.raises(GraphError, match=r"has the number (1\.5|0\.66+7), where the pattern has"):
        graph.find(builder.network, "gelu")


def test_the_nearest_miss_is_another_function():
    builder = new_builder()
    gate, up = (builder.add_input(name, "fp32", [4, 8]) for name in ("gate", "up"))
    curved = elementwise(builder, "PROD", gate, activation(builder, "TANH", gate))
    builder.add_output("y", elementwise(builder, "PROD", curved, up, "gated"))
    with pytest.raises(GraphError, match=r"is tanh.*sigmoid.*it ends at 'gated'"):
        graph.find(builder.network, "swiglu")
