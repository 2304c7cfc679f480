"""From a failing layer to the smallest shape that shows its fault."""

import shutil

import numpy as np
import pytest

import trtmc
from tests.support.compiling import AXPY_LAUNCH, SIX_WAYS, own_architecture
from tests.support.engines import need_gpu, new_builder
from tests.support.files import FIXTURES, LAYER_NORM, command, kernel, python
from trtmc._check.saved_calls import read_saved_call
from trtmc._check.sizes import ANY_SIZE, awkward_sizes
from trtmc._check.values import describe_elements
from trtmc._signature.dispatch_table import truth_of
from trtmc._signature.expressions import Name
from trtmc._signature.parser import parse_signature
from trtmc.compile import export_library, from_cuda
from trtmc.errors import KernelError, VerificationError
from trtmc.runtime import Engine

# It forgets the columns past its block, and reads far away if it is told to.
SOURCE = """__global__ void root(const float* x, float* y, int width, long far) {
  const int at = blockIdx.x * width + threadIdx.x;
  if (threadIdx.x < width) y[at] = sqrtf(x[at + far]);
  for (int i = threadIdx.x + 96; i < width; i += 96) y[blockIdx.x * width + i] = 0;
}"""
SIGNATURE = "x: fp32[M, N], far: int = 0 -> y: fp32[M, N] call(x, y, N, far)"


@pytest.fixture(scope="module")
def library(tmp_path_factory):
    launch = {"grid": "M", "block": 96, "architectures": own_architecture()}
    module = from_cuda(text=SOURCE, signature=SIGNATURE, **launch)
    return export_library(tmp_path_factory.mktemp("debugging") / "root.so", module)


def plan_of(library, **scalars):
    builder = new_builder()
    x = builder.add_input("x", "fp32", [2, 5])
    builder.add_output("y", trtmc.load_kernel(library).add_to(builder.network, x, **scalars))
    layers = map(builder.network.get_layer, range(builder.network.num_layers))
    next(each for each in layers if each.name.startswith("root/")).name = "the root"
    return builder.build()


def test_a_sound_kernel_passes_in_every_type(tmp_path):
    (tmp_path / "plain.py").write_text(
        "def norm(x, weight, bias, eps):\n"
        "    x, weight, bias = (each.astype(float) for each in (x, weight, bias))\n"
        "    x -= x.mean(-1, keepdims=True)\n"
        "    return x / (x.var(-1, keepdims=True) + eps) ** 0.5 * weight + bias\n"
    )
    need_gpu()
    shown = command(
        "check", LAYER_NORM, "--reference", f"{tmp_path}/plain.py:norm", "H=8..300", "B=1..9"
    )
    assert "layer_norm matches its reference, in " in shown.stdout


def test_the_smallest_failing_shape_and_where_the_values_lie(library):
    need_gpu()
    root = trtmc.load_kernel(library, reference=lambda x: np.sqrt(x))
    with np.errstate(invalid="ignore"):
        assert trtmc.check(root, settings={"N": (1, 96)})
        with pytest.raises(VerificationError, match=r"at M=1 N=97 .* first at \[0, 96\]"):
            trtmc.check(root)


@pytest.mark.parametrize(
    ("fault", "cause"),
    [
        ("wrong_value", "a wrong value"),
        ("unwritten_tail", "leaves unwritten"),
        ("write_past_end", "past the end of the output 'z'"),
        ("changed_input", "it changes"),
    ],
)
def test_each_fault_is_named(fault, cause):
    need_gpu()
    with pytest.raises(VerificationError, match=f"at S=1 .*{cause}"):
        trtmc.check(kernel("faulty_add"), lambda x, y: x + y, {"fault": fault})


def test_optional_inputs_are_tried_both_ways():
    need_gpu()
    seen = set()
    trtmc.check(kernel("axpy"), lambda x, y: seen.add(y is None) or x + (0 if y is None else y))
    assert seen == {False, True}


def test_a_nan_names_its_layer_and_is_replayed(library, tmp_path, monkeypatch):
    plan, x = plan_of(library), np.ones((2, 5), "f")
    need_gpu()
    x[1, 3] = -1
    assert np.isnan(Engine(plan).run({"x": x})["y"]).sum() == 1
    with monkeypatch.context() as patched:
        patched.setenv("TRTMC_DEBUG", "1")
        patched.setenv("TRTMC_DEBUG_DIR", str(tmp_path))
        engine = Engine(plan)
        engine.run({"x": abs(x)})
        cause = r"layer 'the root', output 0 has NaN in 1 of its 10 elements, first at \[1, 3\]; no"
        with pytest.raises(KernelError, match=cause):
            engine.run({"x": x})
    (saved,) = tmp_path.iterdir()
    shown = command("check", library, "--replay", saved, status=1).stderr
    assert "it has NaN in 1 of the 10 elements of the output 'y', first at [1, 3]" in shown


def test_an_illegal_address_names_its_layer_in_another_process(library, tmp_path):
    (tmp_path / "plan").write_bytes(plan_of(library, far=2**42))
    need_gpu()
    program = f"""import numpy as np, pathlib, trtmc
trtmc.load_kernel({str(library)!r})
engine = trtmc.runtime.Engine(pathlib.Path("plan").read_bytes())
try:
    engine.run({{"x": np.ones((2, 5), "f")}})
except trtmc.TrtmcError as error:
    print(error, flush=True)
import os; os._exit(0)"""
    variables = {"TRTMC_DEBUG": "1", "TRTMC_DEBUG_DIR": "saved"}
    shown = python("-c", program, cwd=tmp_path, env=variables).stdout
    assert "in the layer 'the root', it has failed on the GPU: an illegal memory access" in shown
    (saved,) = (tmp_path / "saved").iterdir()
    assert "illegal" in command("check", library, "--replay", saved, status=1).stderr.lower()


def test_the_stored_call_opens(tmp_path):
    named = read_saved_call(FIXTURES / "saved_call_v1", kernel("axpy"))
    assert (named.pop("x").tolist(), named) == ([1, 2, 3], {"y": None, "a": 0.5})
    with pytest.raises(ValueError, match="with other arguments"):
        read_saved_call(FIXTURES / "saved_call_v1", kernel("reverse"))
    copy = shutil.copytree(
        FIXTURES / "saved_call_v1", tmp_path / "copy", copy_function=shutil.copyfile
    )
    (copy / "0.bin").write_bytes(b"cut")
    with pytest.raises(ValueError, match=r"0\.bin has 3 bytes, and not 12"):
        read_saved_call(copy, kernel("axpy"))


def test_the_shapes_keep_to_the_signature():
    signature = parse_signature("x: fp32[M, K] -> y: fp32[M] where K % 24 == 0, M <= K, K <= 480")
    admitted = truth_of(signature.conditions, {name: Name(name) for name in "MK"})
    points = awkward_sizes(admitted, dict.fromkeys("KM", ANY_SIZE))
    assert len(points) > 20 and all(p["K"] % 24 == 0 and p["M"] <= p["K"] <= 480 for p in points)


def test_wrong_values_are_given_as_a_slice():
    mask = np.zeros((4, 9), bool)
    mask[:, 1::2] = True
    assert describe_elements(mask, "y").endswith("first at [0, 1], all in [:, 1:8:2]")


@pytest.mark.parametrize(
    ("reference", "cause"),
    [("ref.py", "write it as file.py:function"), ("ref.py:lost", "has no function 'lost'")],
)
def test_a_reference_that_cannot_be_had(library, tmp_path, reference, cause):
    (tmp_path / "ref.py").write_text("")
    assert (
        cause in command("check", library, "--reference", reference, cwd=tmp_path, status=1).stderr
    )


def test_line_info():
    modules = (
        from_cuda(SIX_WAYS / "axpy.cu", **AXPY_LAUNCH, architectures=90, line_info=each)
        for each in (False, True)
    )
    assert [b".debug_line" in each._code.binaries()[0] for each in modules] == [False, True]
