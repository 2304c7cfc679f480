"""Kernels from a PyTorch extension or a torch package, and sizes that depend on the data."""

import numpy as np
import torch
from torch._subclasses import FakeTensorMode
from torch.fx.experimental.symbolic_shapes import ShapeEnv

import trtmc
from examples import nms
from tests.support.compiling import SOURCES, loaded, own_architecture
from tests.support.engines import assert_same, need_builder, need_gpu
from trtmc._bundle.bundle import Bundle
from trtmc._check.references import run_reference
from trtmc.compile import from_cuda, from_triton
from trtmc.runtime import Engine

ASKING = """import torch
import triton
import triton.language as tl

assert torch.cuda.is_available() and "NVIDIA" in torch.cuda.get_device_name(0)
MAJOR = torch.cuda.get_device_capability()[0]

@triton.heuristics({"BLOCK": lambda a: 1 << MAJOR + (a["x"].dtype == torch.float16)})
@triton.jit
def copy(x, y, n, BLOCK: tl.constexpr):
    i = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    tl.store(y + i, tl.load(x + i, i < n), i < n)
"""


def test_a_kernel_beside_an_extensions_host_code():
    signature = "x: T[N], slope: float -> y: T[N] where T in (fp16) call(x, y, T(slope), N)"
    launch = {"grid": "ceil_div(N, 256)", "block": 256, "architectures": own_architecture()}
    kernel = loaded(from_cuda(SOURCES / "torch_extension.cu", signature=signature, **launch))
    assert trtmc.check(kernel, torch.nn.functional.leaky_relu, {"slope": 0.25})


def test_a_module_that_asks_torch_for_the_gpu(tmp_path):
    (tmp_path / "k.py").write_text(ASKING)
    signature = "x: fp16[N] -> y: fp16[N] call(x, y, N)"
    module = from_triton(
        tmp_path / "k.py", signature=signature, grid="ceil_div(N, BLOCK)", architectures=80
    )
    assert module._code.plans["run"]["launches"][0][0]["grid"][0]["args"][1] == 512


def test_a_reference_gets_the_arrays_that_it_is_written_for():
    x = {"x": np.array([[1, 3]], np.float32)}
    assert run_reference(lambda x: x.var(-1), x)[0] == 2  # torch's, as this module imports it
    assert run_reference(lambda x: np.asarray(x.var(-1)), x)[0] == 1


def test_a_counted_output_is_a_new_symbol():
    operator = trtmc.torch.operator(trtmc.load_kernel(nms.LIBRARY), "tests::nms")
    with FakeTensorMode(shape_env=ShapeEnv()):
        keep, count = operator(torch.empty(9, 4), torch.empty(9))
    assert isinstance(keep.shape[0], torch.SymInt) and count.shape == ()


def test_a_module_with_nms(tmp_path):
    operator = trtmc.torch.operator(trtmc.load_kernel(nms.LIBRARY), "tests::nms")

    class Detector(torch.nn.Module):
        def forward(self, boxes, scores):
            kept = boxes.index_select(0, operator(boxes, scores)[0])
            return kept * kept.shape[0]

    need_builder()
    inputs = nms.detections(300)
    example = tuple(map(torch.from_numpy, inputs.values()))
    trtmc.torch.build(Detector().eval(), example, tmp_path / "bundle", optimization_level=0)
    assert Bundle(tmp_path / "bundle").manifest.engines[0].outputs == {"output": "float32[?, 4]"}
    need_gpu()
    found = Engine.load(tmp_path / "bundle").run(inputs)["output"]
    kept = inputs["boxes"][nms.in_numpy(**inputs)]
    assert_same(found, kept * len(kept))
