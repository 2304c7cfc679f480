"""Outputs whose size depends on the data, wherever a kernel can run."""

import numpy as np
import pytest

import trtmc
from examples import nms
from tests.support import host
from tests.support.compiling import SOURCES, own_architecture
from tests.support.engines import activation, assert_same, load, need_gpu, new_builder
from tests.support.files import command, kernel
from tests.support.onnx_models import build_bundle, load_engine, write_model
from trtmc._cuda import device
from trtmc.compile import export_library, from_cuda
from trtmc.errors import KernelError, SignatureError, VerificationError
from trtmc.runtime import DeviceArray

SIGNATURE = """x: T[N, H], flags: fp32[N], extra: int = 0
    -> rows: T[count, H], indices: int32[count], count: int32[]
    where T in (fp32, fp16, int8, int64), count <= N
    call(x, flags, rows, indices, count, N, H, extra)"""
MODEL = """m (float[N, 4] x, float[N] flags) => (float[K, 4] y, float[K] kept) {
    rows, indices = mine.Select(x, flags)
    y = Relu(rows)
    kept = Gather(flags, indices)
}"""
RANGES = {"min_shapes": "x:1x4,flags:1", "max_shapes": "x:64x4,flags:64"}


def reference(x, flags):
    return x[flags > 0], np.flatnonzero(flags > 0)


@pytest.fixture(scope="module")
def library(tmp_path_factory):
    launch = {"grid": "min(N, 1)", "block": 1, "architectures": own_architecture()}
    module = from_cuda(SOURCES / "select_rows.cu", signature=SIGNATURE, **launch)
    return export_library(tmp_path_factory.mktemp("counts") / "select.so", module)


@pytest.fixture(scope="module")
def select(library):
    return trtmc.load_kernel(library, name="Select")


def samples(rng, dtype="float32", width=4):
    """With none kept, all, and some."""
    for rows, shift in ((5, -9), (64, 9), (1, 9), (33, 0)):
        x = (9 * rng.standard_normal((rows, width))).astype(dtype)
        yield {"x": x, "flags": rng.standard_normal(rows, "f") + shift}


def network(select, dtype="float32", width=4, **scalars):
    builder = new_builder()
    x, flags = builder.add_input("x", dtype, [-1, width]), builder.add_input("flags", "fp32", [-1])
    sizes = (1, 16, 64)
    builder.add_profile({"x": [(n, width) for n in sizes], "flags": [(n,) for n in sizes]})
    return builder, select.add_to(builder.network, x, flags, **scalars)


@pytest.mark.parametrize(
    ("dtype", "width"), [("float32", 4), ("float16", 3), ("int8", 3), ("int64", 2)]
)
def test_outputs_that_share_a_count(select, rng, dtype, width):
    builder, outputs = network(select, dtype, width)
    for name, tensor in zip(("rows", "indices", "count"), outputs, strict=True):
        builder.add_output(name, tensor)
    engine = load(builder)
    assert engine.outputs["rows"].shape == (-1, width)
    for inputs in samples(rng, dtype, width):
        found, (rows, indices) = engine.run(inputs), reference(**inputs)
        assert_same(found["rows"], rows)
        assert (found["indices"].tolist(), found["count"]) == (indices.tolist(), len(rows))


def test_tensorrts_layers_and_further_kernels_read_it(select, rng):
    builder, (rows, _, _) = network(select)
    rows = kernel("reverse").add_to(builder.network, activation(builder, "RELU", rows))
    builder.add_output("y", rows)
    engine = load(builder)
    for inputs in samples(rng):
        assert_same(engine.run(inputs)["y"], reference(**inputs)[0].clip(0)[::-1, ::-1])


def test_one_count_after_another(select, rng):
    builder, (rows, _, _) = network(select)
    largest = builder.network.add_reduce(rows, builder.trt.ReduceOperation.MAX, 1 << 1, False)
    builder.add_output("y", select.add_to(builder.network, rows, largest.get_output(0))[0])
    engine = load(builder)
    for inputs in samples(rng):
        rows = reference(**inputs)[0]
        assert_same(engine.run(inputs)["y"], rows[rows.max(1) > 0])


def test_padded_outputs_in_a_cuda_graph(select, rng):
    builder, (rows, _, count) = network(select.padded())
    builder.add_output("rows", rows)
    builder.add_output("count", count)
    engine, x = load(builder), rng.standard_normal((9, 4), "f")
    inputs = {"x": DeviceArray.from_numpy(x), "flags": DeviceArray.from_numpy(np.ones(9, "f"))}
    outputs = engine.run(inputs)
    graph = device.Graph(lambda stream: engine.run(inputs, outputs=outputs, stream=stream))
    for kept in (7, 2, 0):
        inputs["flags"].upload((np.arange(9) < kept).astype("f"))
        graph.launch(0)
        assert outputs["count"].numpy() == kept
        assert_same(outputs["rows"].numpy(), np.where(np.arange(9)[:, None] < kept, x, 0))


def test_only_a_counted_kernel_can_be_padded():
    with pytest.raises(SignatureError, match="no output whose size depends on the data"):
        kernel("reverse").padded()


def test_a_direct_call(select, rng):
    need_gpu()
    empty = {"x": np.zeros((0, 4), "f"), "flags": np.zeros(0, "f")}
    for inputs in (*samples(rng), empty):
        rows, indices, count = select(**inputs)
        assert_same(rows, reference(**inputs)[0])
        assert indices.shape == (count,)


def test_a_count_beyond_its_bound_is_held_there_and_reported(select):
    builder, (rows, _, _) = network(select, extra=10**6)
    builder.add_output("y", activation(builder, "RELU", rows))
    engine, inputs = load(builder), {"x": np.ones((5, 4), "f"), "flags": np.ones(5, "f")}
    with pytest.raises(KernelError, match=r"'Select': it counts 1000005, .* its bound, 5"):
        engine.run(inputs)
    with pytest.raises(KernelError, match="'Select': it counts -4"):
        select.padded()(**inputs, extra=-9)
    assert len(select(**inputs)[0]) == 5


def test_check_takes_the_true_size(select):
    need_gpu()
    assert len(trtmc.check(select, reference, {"T": "fp32", "H": 3})) > 10
    with pytest.raises(VerificationError, match="Select is faulty at H=1 N=1"):
        trtmc.check(select, reference, {"T": "fp32", "extra": 1})


def test_a_custom_operator_to_an_exported_folder(tmp_path, library, rng):
    model, bundle = write_model(tmp_path / "m.onnx", MODEL), tmp_path / "bundle"
    flags = ["--byok-library", library, "--byok-function", "run", "--byok-name", "Select"]
    flags += [each for n, v in RANGES.items() for each in (f"--{n.replace('_', '-')}", v)]
    new_builder()
    command("build", model, "-o", bundle, "--optimization-level", 0, "--embed-kernels", *flags)
    assert "output y: float32[?, 4]" in command("inspect", bundle).stdout
    folder = trtmc.export(bundle, tmp_path / "folder")
    need_gpu()
    for inputs in list(samples(rng))[::3]:
        np.savez(tmp_path / "in.npz", **inputs)
        files = "--inputs", tmp_path / "in.npz", "--outputs", tmp_path / "out.npz"
        command("run", folder, "--trust-kernels", *files)
        found = np.load(tmp_path / "out.npz")
        assert_same(found["y"], reference(**inputs)[0].clip(0))
        assert_same(found["kept"], inputs["flags"][inputs["flags"] > 0])


def test_verify_holds_a_custom_operator_against_its_reference(tmp_path, library, capfd):
    text = MODEL.replace("[N", "[9")
    model, plain = write_model(tmp_path / "m.onnx", text), trtmc.load_kernel(library, name="Select")
    build_bundle(model, kernels=[plain.padded()])
    need_gpu()
    right = trtmc.load_kernel(library, name="Select", reference=reference)
    bundle = build_bundle(model, kernels=[right], verify=True)
    assert "against its reference" in capfd.readouterr().err
    assert load_engine(bundle).outputs["y"].shape == (-1, 4)
    wrong = trtmc.load_kernel(
        library, name="Select", reference=lambda x, flags: reference(-x, flags)
    )
    with pytest.raises(VerificationError, match="where the reference gives"):
        build_bundle(model, kernels=[wrong], verify=True)


@pytest.mark.parametrize("version", [2, 3])
@pytest.mark.parametrize("count", [0, 1, 3000])
def test_nms_in_the_test_host(version, count):
    need_gpu()
    inputs = nms.detections(count)
    keep, kept = host.run_kernel(version, trtmc.load_kernel(nms.LIBRARY), inputs, min_rows=0)
    assert_same(keep if version == 3 else keep[:kept], nms.in_numpy(**inputs))
