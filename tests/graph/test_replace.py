"""Finding layers, and rewiring around a kernel."""

import re

import numpy as np
import pytest

from tests.support.engines import activation, constant, elementwise, need_gpu, new_builder
from tests.support.files import RESIDUAL_ADD, kernel
from trtmc import graph, load_kernel
from trtmc._tensorrt.network_index import network_outputs
from trtmc._tensorrt.tracked_network import track
from trtmc.errors import GraphError, SignatureError
from trtmc.graph.trials import build_region, shapes_met
from trtmc.graph.view import NetworkView


class Axpy:
    """total = 2 * x + y, read by two layers, and itself the first of three outputs."""

    def __init__(self, dtype="fp32"):
        self.builder = builder = new_builder()
        self.network = builder.network
        self.x, self.y = (builder.add_input(name, dtype, (-1, 768)) for name in "xy")
        self.scaled = elementwise(builder, "PROD", self.x, 2.0, "block.scale")
        self.total = elementwise(builder, "SUM", self.scaled, self.y, "block.sum")
        builder.add_output("total", self.total)
        builder.add_output("square", elementwise(builder, "PROD", self.total, self.total, "square"))
        builder.add_output("relu", activation(builder, "RELU", self.total))
        builder.add_profile(dict.fromkeys("xy", ((1, 768), (4, 768), (9, 768))))

    def replace(self, **changes):
        arguments = {"inputs": [self.x, self.y], "outputs": [self.total], "kernel": kernel("axpy")}
        return graph.replace(self.network, **arguments | changes)


def test_layers_by_name_glob_and_type():
    model = Axpy()
    names = [each.name for each in graph.layers(model.network, "block.*")]
    assert names == ["block.scale", "block.sum"]
    assert graph.layer(model.network, "square").op.name == "PROD"
    (relu,) = graph.layers(model.network, type=model.builder.trt.LayerType.ACTIVATION)
    assert graph.layers(model.network, relu.name, type="activation")[0].type.name == "RELU"
    with pytest.raises(GraphError, match=r"no layer is named 'blok.sum'; try block.sum"):
        graph.layer(model.network, "blok.sum")
    with pytest.raises(GraphError, match="2 layers are named"):
        graph.layer(model.network, "block.*")


def test_a_graph_tells_producers_constants_types_and_kernels():
    model = Axpy("fp16")
    own = graph.Graph(model.network)
    scale = own.producer(model.scaled)
    assert scale.name == "block.scale" and own.producer(model.x) is None
    assert [own.is_constant(scale.get_input(i)) for i in (0, 1)] == [False, True]
    assert (own.dtype(model.scaled), own.kernel_layers()) == ("float16", [])
    add = load_kernel(RESIDUAL_ADD)
    for _ in range(2):  # the second replaces the first
        total = model.network.get_output(0)
        swap = own.replace(inputs=[model.scaled, model.y], outputs=[total], kernel=add)
    assert [each.name for each in own.kernel_layers()] == [swap.layer]
    assert own.dtype(swap.outputs[0]) == "float16"


def test_every_consumer_is_rewired_and_outputs_keep_name_type_and_order():
    model = Axpy()
    swap = model.replace(scalars={"a": 2})
    assert (swap.replaced, swap.casts) == (["block.scale", "block.sum"], [])
    (new,) = swap.outputs
    square = graph.layer(model.network, "square")
    assert square.get_input(0) is square.get_input(1) is new is model.network.get_output(0)
    assert graph.layers(model.network, type="ACTIVATION")[0].get_input(0) is new
    outputs = [(each.name, each.dtype.name) for each in network_outputs(model.network)]
    assert outputs == [("total", "FLOAT"), ("square", "FLOAT"), ("relu", "FLOAT")]
    assert graph.layers(model.network, "block.*") == []
    assert b"cuda_kernels.axpy" in bytes(model.builder.build())


def test_casts_are_inserted_only_on_request():
    model, half = Axpy(), load_kernel(RESIDUAL_ADD)
    inputs = [model.scaled, model.y]
    with pytest.raises(SignatureError, match=r"it is declared float16.*pass cast=True"):
        model.replace(inputs=inputs, kernel=half)
    swap = model.replace(inputs=inputs, kernel=half, cast=True)
    assert swap.casts == ["x: float32 -> float16", "y: float32 -> float16", "z: float16 -> float32"]
    assert model.network.get_output(0).dtype.name == "FLOAT"


@pytest.mark.parametrize(
    ("changes", "cause"),
    [
        (lambda m: {"inputs": [m.x]}, "reads 'y', which is not among the inputs"),
        (lambda m: {"outputs": [m.network.get_output(1)]}, "'total' leaks out of the region"),
        (lambda m: {"inputs": [m.y], "outputs": [m.scaled]}, "is not computed from the inputs"),
        (lambda m: {"inputs": [m.total]}, "both an input and an output"),
        (lambda m: {"outputs": [m.total, m.scaled]}, "name a tensor for each"),
        (lambda m: {"inputs": [m.x, Axpy().y]}, "belongs to another network"),
        (
            lambda m: {"kernel": kernel("copy", "x: T[M, N], y: T[M, N] -> z: T[M, 7]")},
            "its output 'z' is float32[?, 7], but 'total' is float32[?, 768]",
        ),
    ],
)
def test_a_refused_region_changes_nothing(changes, cause):
    model = Axpy()
    before = model.network.num_layers
    with pytest.raises(GraphError, match=re.escape(cause)):
        model.replace(**changes(model))
    assert model.network.num_layers == before


def test_a_kernel_may_get_a_regions_input_in_another_form():
    model, add = Axpy("fp16"), load_kernel(RESIDUAL_ADD)
    doubled = elementwise(model.builder, "SUM", model.x, model.x, "doubled")
    with pytest.raises(GraphError, match="which is not among the inputs"):
        model.replace(kernel=add, inputs=[doubled, model.y])
    with pytest.raises(TypeError, match="instead_of must be a list"):
        model.replace(kernel=add, inputs=[doubled, model.y], instead_of=model.x)
    swap = model.replace(kernel=add, inputs=[doubled, model.y], instead_of=[model.x])
    assert swap.replaced == ["block.scale", "block.sum"]
    need_gpu()
    (result,) = graph.verify(model.network)
    assert [each.layers_us for each in result.measurements] == [None] * 3


def test_a_leak_names_its_reader():
    model = Axpy()
    elementwise(model.builder, "SUB", model.scaled, 1.0, "spy")
    with pytest.raises(GraphError, match=r"'block.scale.out' leaks out of the region: 'spy' reads"):
        model.replace()


def test_a_kernel_cannot_feed_itself():
    builder = new_builder()
    x = builder.add_input("x", "fp32", (4,))
    first = activation(builder, "RELU", x)
    between = activation(builder, "TANH", first)
    two = kernel("copy", "a: T[N], b: T[N] -> c: T[N], d: T[N]")
    outputs = [first, activation(builder, "RELU", between)]
    with pytest.raises(GraphError, match="is computed from an output of the region"):
        graph.replace(builder.network, inputs=[x, between], outputs=outputs, kernel=two)


def test_a_region_is_replaced_once():
    model = Axpy()
    model.replace()
    with pytest.raises(GraphError, match="is replaced already"):
        model.replace()


def test_a_region_of_many_kinds_of_layer_is_copied_for_verify(rng):
    builder = new_builder()
    network, trt = builder.network, builder.trt
    x = builder.add_input("x", "fp32", (-1, 2, 8, 8))
    weights = rng.standard_normal((4, 2, 3, 3), np.float32)
    convolution = network.add_convolution_nd(x, 4, (3, 3), weights)
    convolution.stride_nd, convolution.padding_nd = (2, 2), (1, 1)
    pooling = network.add_pooling_nd(convolution.get_output(0), trt.PoolingType.MAX, (2, 2))
    shuffle = network.add_shuffle(pooling.get_output(0))
    shuffle.first_transpose, shuffle.reshape_dims = (0, 2, 3, 1), (0, -1)
    plain = trt.MatrixOperation.NONE
    matrix = constant(builder, np.ones((shuffle.get_output(0).shape[1], 5), np.float32))
    product = network.add_matrix_multiply(shuffle.get_output(0), plain, matrix, plain)
    softmax = network.add_softmax(product.get_output(0))
    softmax.axes = 2
    builder.add_output("y", softmax.get_output(0))
    shrinking = kernel("copy", "x: T[N, 2, 8, 8] -> y: T[N, 5]")
    graph.replace(network, inputs=[x], outputs=[softmax.get_output(0)], kernel=shrinking)

    view = NetworkView(track(network))
    (record,) = view.swap_log.records
    (met,) = shapes_met(view.tracked, [record], [{"x": [(n, 2, 8, 8) for n in (1, 1, 6)]}])
    assert met == [{"x": (1, 2, 8, 8)}, {"x": (6, 2, 8, 8)}]
    assert tuple(x.shape) == (-1, 2, 8, 8)
    plans = [bytes(build_region(view, record, met[1:2], each, 0)) for each in (False, True)]
    assert [b"cuda_kernels.copy" in plan for plan in plans] == [False, True]
