"""Operators in a torch that has CUDA. These need no TensorRT."""

import pytest
import torch
import torchvision
from torch.nn.functional import layer_norm

import trtmc
from examples import nms
from tests.support.files import LAYER_NORM, kernel

pytestmark = pytest.mark.skipif(not torch.cuda.is_available(), reason="This needs torch on a GPU")


@pytest.fixture(scope="module")
def norm():
    return trtmc.torch.operator(trtmc.load_kernel(LAYER_NORM), "cuda_tests::norm")


def random(*shape, dtype=torch.float32):
    return torch.randn(shape, dtype=dtype, device="cuda")


@pytest.mark.parametrize("dtype", [torch.float32, torch.float16, torch.bfloat16])
def test_eager_on_views_and_parameters(norm, dtype):
    weight, bias = torch.nn.Parameter(random(40, dtype=dtype)), random(41, dtype=dtype)[1:]
    for x in (
        random(3, 7, 40, dtype=dtype),
        random(40, 5, dtype=dtype).T,
        random(0, 40, dtype=dtype),
    ):
        torch.testing.assert_close(
            norm(x, weight, bias, eps=0.1), layer_norm(x, [40], weight, bias, 0.1)
        )


def test_torchs_own_checks_of_an_operator(norm):
    torch.library.opcheck(norm, (random(3, 40), random(40), random(40)))
    at = torch.tensor(2, dtype=torch.int32, device="cuda")
    append = trtmc.torch.operator(kernel("append"), "cuda_tests::append")
    torch.library.opcheck(append, (random(9, 4), random(2, 4), at))
    cache, rows = random(4, 9).T, random(2, 4)
    append(cache, rows, at)
    assert torch.equal(cache[2:4], rows)


@pytest.mark.parametrize("mode", ["default", "reduce-overhead"])
def test_under_torch_compile(norm, mode):
    weight, bias = random(40), random(40)
    compiled = torch.compile(lambda x: norm(x * 2, weight, bias) + x, fullgraph=True, mode=mode)
    for rows in (3, 3, 3, 17, 64):
        x = random(rows, 40)
        torch.testing.assert_close(compiled(x), layer_norm(x * 2, [40], weight, bias) + x)


def test_an_exported_program_calls_it(norm):
    class Norm(torch.nn.LayerNorm):
        def forward(self, x):
            return norm(x, self.weight, self.bias)

    dynamic = [{0: torch.export.Dim("rows")}]
    program = torch.export.export(Norm(40).cuda(), (random(3, 40),), dynamic_shapes=dynamic)
    x = random(11, 40)
    torch.testing.assert_close(program.module()(x), layer_norm(x, [40]))


def test_it_runs_on_the_current_stream(norm):
    """A CUDA graph captures only what its own stream is given."""
    x, weight, bias = random(5, 40), random(40), random(40)
    norm(x, weight, bias)
    with torch.cuda.graph(graph := torch.cuda.CUDAGraph()):
        y = norm(x, weight, bias)
    x.normal_()
    graph.replay()
    torch.testing.assert_close(y, layer_norm(x, [40], weight, bias))


@pytest.mark.parametrize("eager", [True, False])
def test_a_bound_operator(eager):
    @torch.library.custom_op(f"cuda_tests::own_{eager}", mutates_args=(), device_types="cuda")
    def own(x: torch.Tensor, a: float) -> torch.Tensor:
        return torch.zeros_like(x)

    trtmc.torch.bind(own, kernel("axpy"), eager=eager)
    x = random(9)
    torch.testing.assert_close(own(x, 3.0), 3 * x * eager)


@pytest.mark.parametrize("count", [0, 1, 5000])
def test_nms_matches_torchvisions(count):
    operator = trtmc.torch.operator(trtmc.load_kernel(nms.LIBRARY), "cuda_tests::nms")
    boxes, scores = (torch.from_numpy(each).cuda() for each in nms.detections(count).values())
    expected = torchvision.ops.nms(boxes, scores, nms.THRESHOLD)
    assert nms.in_numpy(boxes.cpu().numpy(), scores.cpu().numpy()).tolist() == expected.tolist()
    keep, kept = operator(boxes, scores, nms.THRESHOLD)
    assert (keep.tolist(), kept.item()) == (expected.tolist(), len(expected))
