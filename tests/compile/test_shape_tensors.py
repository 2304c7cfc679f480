"""An output whose size comes from a shape tensor, as a resize's does."""

import numpy as np
import pytest

import trtmc
from tests.support.compiling import own_architecture
from tests.support.engines import assert_same, load, need_gpu, new_builder
from tests.support.onnx_models import build_bundle, load_engine, write_model
from trtmc.compile import from_cuda
from trtmc.errors import SignatureError

SOURCE = """__global__ void repeat(const float* x, float* y, int2 from, int width) {
  y[blockIdx.x * width + threadIdx.x] = x[blockIdx.x % from.x * from.y + threadIdx.x % from.y];
}"""
X = np.arange(6, dtype="f").reshape(2, 3)


def repeated(shape):
    return np.tile(X, shape)[: shape[0], : shape[1]]


def repeating(name, scalars, height, width):
    signature = f"""x: fp32[H, W], {scalars} -> y: fp32[{height}, {width}]
        call(x, y, int2(H, W), {width})"""
    launch = {"grid": height, "block": width, "architectures": own_architecture()}
    return trtmc.load_kernel(from_cuda(text=SOURCE, signature=signature, **launch), name=name)


@pytest.fixture(scope="module")
def by_list():
    return repeating("Repeat", "size: list[int]", "size[0]", "size[1]")


def network():
    builder = new_builder()
    x, like = builder.add_input("x", "fp32", X.shape), builder.add_input("like", "fp32", [-1, -1])
    builder.add_profile({"like": [(1, 1), (4, 4), (9, 9)]})
    return builder, x, builder.network.add_shape(like).get_output(0)


def check(engine, expected=repeated):
    for shape in ((1, 1), (5, 7), (9, 2)):
        assert_same(engine.run({"x": X, "like": np.zeros(shape, "f")})["y"], expected(shape))


def test_a_list(by_list):
    builder, x, shape = network()
    builder.add_output("y", by_list.add_to(builder.network, x, shape))
    check(load(builder))


def test_an_int():
    kernel = repeating("repeat_by_ints", "height: int, width: int", "height", "width")
    builder, x, shape = network()
    height = builder.network.add_slice(shape, [0], [1], [1]).get_output(0)
    builder.add_output("y", kernel.add_to(builder.network, x, width=5, height=height))
    check(load(builder), lambda shape: repeated((shape[0], 5)))


def test_a_direct_call_takes_plain_numbers(by_list):
    need_gpu()
    assert_same(by_list(X, [3, 4]), repeated((3, 4)))


def test_a_custom_operators_further_input(tmp_path, by_list):
    text = """m (float[2, 3] x, float[A, B] like) => (float[A, B] y) {
        size = Shape(like)
        made = mine.Repeat(x, size)
        y = Add(made, like)
    }"""
    ranges = {"min_shapes": "like:1x1", "max_shapes": "like:9x9"}
    model = write_model(tmp_path / "m.onnx", text)
    check(load_engine(build_bundle(model, kernels=[by_list], **ranges)))


def test_what_is_no_such_tensor(by_list):
    builder, x, shape = network()
    with pytest.raises(ValueError, match="integers and rank 0 or 1"):
        by_list.add_to(builder.network, x, x)
    first = builder.network.add_slice(shape, [0], [1], [1]).get_output(0)
    with pytest.raises(SignatureError, match="'size' has 1 elements, but needs 2"):
        by_list.add_to(builder.network, x, first)
