"""What does not fit together is said as soon as it is known, and what fits gets no word."""

import contextlib
import dataclasses
import itertools

import numpy as np
import pytest
import tvm_ffi

import trtmc
from tests.support.compiling import other_architecture, own_architecture
from tests.support.engines import assert_same, need_gpu, new_builder
from tests.support.onnx_models import build_bundle, load_engine, write_model
from trtmc._bundle.bundle import Bundle, write_bundle
from trtmc._cuda.device import Gpu
from trtmc._tensorrt.kernel_scopes import kernel_scope
from trtmc.autotune import search
from trtmc.compile import export_library, from_cuda, from_triton
from trtmc.errors import SignatureError, TrtmcError
from trtmc.runtime import DeviceArray, Engine, why_no_gpu

COPY = "x: fp32[N] -> y: fp32[N]"
HEADERS = "#include <cuda_bf16.h>\n#include <cuda_fp16.h>\n#include <cuda_fp8.h>\n"
_numbers = itertools.count()


def plain(parameters="const float* x, float* y", signature=COPY, body="", before="", **launch):
    text = f"{HEADERS}__global__ void {before} k({parameters}) {{ {body} }}"
    launch = {"grid": 1, "block": 1, "architectures": own_architecture()} | launch
    return from_cuda(text=text, signature=signature, **launch)


def build(module, *sizes, **scalars):
    """Builds an engine for one size, or for a profile of three."""
    builder, kernel = new_builder(), trtmc.load_kernel(module, name=f"misfit_{next(_numbers)}")
    x = builder.add_input("x", "fp32", [-1 if sizes[1:] else sizes[0]])
    builder.add_output("y", kernel.add_to(builder.network, x, **scalars))
    if sizes[1:]:
        builder.add_profile({"x": [[size] for size in sizes]})
    return builder.build()


@pytest.mark.parametrize("compiler", ["nvrtc", "nvcc"])
@pytest.mark.parametrize(
    ("parameters", "signature", "warning"),
    [
        ("float* out, const float* in", COPY, "parameter 1 points to const, but the signature"),
        (
            "const half2* x, half2* y",
            COPY.replace("fp32", "bf16"),
            "half2, but the signature passes",
        ),
        ("const __nv_fp8x4_e5m2* x, int* y", COPY.replace("fp32", "fp8"), "to __nv_fp8_e5m2"),
        (
            "void* x, void* y, int n, int m",
            "x: fp32[M, N] -> y: fp32[M, N] call(x, y, M, N)",
            "order",
        ),
        ("const half2* __restrict__ x, float4* y", COPY.replace("fp32", "fp16"), None),
    ],
)
def test_doubtful_parameters(capfd, compiler, parameters, signature, warning):
    for _ in ("compiled", "cached"):
        plain(parameters, signature, compiler=compiler)
        said = capfd.readouterr().err
        assert warning in said if warning else not said
        assert all(
            line.startswith("[trtmc] k in text.cu") or "order" in line for line in said.splitlines()
        )


def test_swapped_scalars_of_a_triton_kernel(tmp_path, capfd):
    (script := tmp_path / "k.py").write_text(
        "import triton\n@triton.jit\ndef k(x_ptr, y_ptr, n, scale):\n    pass\n"
    )
    for scalars, is_swapped in (("scale: float, n: int", True), ("n: int, scale: float", False)):
        signature = f"x: fp32[N], {scalars} -> y: fp32[N]"
        from_triton(script, signature=signature, grid=1, architectures=90)
        assert ("if that order is wrong" in capfd.readouterr().err) == is_swapped


STATIC = "__shared__ float s[8192]; s[threadIdx.x] = *x; __syncthreads(); *y = s[int(*x)];"


@pytest.mark.parametrize(
    ("launch", "fitting", "beyond", "cause"),
    [
        ({"block": "N"}, 1024, 1025, "block along axis 0 is 1025, where the limit is 1024"),
        ({"block": "N, 2"}, 512, 513, "block's threads is 1026"),
        ({"block": "N", "before": "__launch_bounds__(128)"}, 128, 129, "limit is 128"),
        ({"grid": "1, N"}, 65535, 65536, "grid along axis 1 is 65536"),
        ({"shared_memory": "N * sizeof(fp32)"}, 16000, 60000, "shared memory, in bytes, is 240000"),
        ({"shared_memory": "N", "body": STATIC}, 30000, 210000, "shared memory"),
        (
            {"block": "N * EACH", "search": search(EACH=[4, 1])},
            256,
            257,
            "block along axis 0 is 1028",
        ),
    ],
)
def test_a_launch_beyond_a_limit(capfd, launch, fitting, beyond, cause):
    module = plain(**launch)
    build(module, 1, 1, fitting)
    assert "cannot run" not in capfd.readouterr().err
    for sizes in ([beyond], [beyond] * 3):
        with pytest.raises(SignatureError, match=f"cannot run at N = {beyond}: .*{cause}"):
            build(module, *sizes)
    build(module, 1, 1, beyond)
    assert cause in capfd.readouterr().err


def test_a_users_own_network_gets_a_warning(capfd):
    builder, kernel = new_builder(), trtmc.load_kernel(plain(block="N"), name="in_own_network")
    network = builder._tensorrt.create_network()
    kernel.add_to(network, trtmc.byok.add_input(network, "x", "fp32", [4096]))
    assert "in_own_network cannot run at N = 4096" in capfd.readouterr().err


def test_a_profile_that_breaks_a_where(capfd):
    module = plain(signature=f"{COPY} where N <= 100")
    build(module, 1, 8, 100)
    assert not capfd.readouterr().err
    build(module, 1, 8, 101)
    assert "cannot run at N = 101: it needs N <= 100" in capfd.readouterr().err


def test_the_launcher_checks_a_stated_alignment():
    run = plain("const float4* x, float* y", f"{COPY} where aligned(x, 16)")["run"]
    whole = np.zeros(16, "f")
    start = -whole.ctypes.data % 16 // 4
    aligned, shifted = (tvm_ffi.from_dlpack(whole[start + i :][:4]) for i in (0, 1))
    with pytest.raises(RuntimeError, match="'x' is not aligned to 16 bytes"):
        run(shifted, aligned)
    with pytest.raises(RuntimeError, match="'x' is not on a GPU"):  # the next check
        run(aligned, shifted)


def test_a_slice_is_refused_by_a_call_and_copied_by_an_engine():
    vectors = "const float4* x, float4* y", f"{COPY} where aligned(x, y, 16)", "*y = *x;"
    plan = build(module := plain(*vectors), 4)
    need_gpu()
    whole = DeviceArray.empty((8,), "float32")
    whole.upload(np.arange(8, dtype="f"))
    shifted = dataclasses.replace(whole, pointer=whole.pointer + 4, shape=(4,))
    with pytest.raises(SignatureError, match="'x' is not aligned to 16 bytes"):
        trtmc.load_kernel(module, name="vectors")(shifted)
    found = Engine(plan).run({"x": shifted})["y"]
    assert_same(found.numpy(), np.arange(1, 5, dtype="f"))


@pytest.mark.parametrize(
    "clause", ["aligned(x, 3)", "aligned(x, 512)", "aligned(z, 16)", "aligned(16)"]
)
def test_a_malformed_alignment(clause):
    with pytest.raises(SignatureError, match=r"power of 2|no tensor|expected a tensor"):
        plain(signature=f"{COPY} where {clause}")


@pytest.fixture(scope="module")
def twice():
    module = plain(body="y[threadIdx.x] = 2 * x[threadIdx.x];", block="N")
    return trtmc.load_kernel(module, name="Twice")


def operator_bundle(folder, kernel, given="float[8]", declared="float[8]", **options):
    text = f"m ({given} x) => ({declared} y) {{ y = mine.Twice(x) }}"
    return build_bundle(write_model(folder / "m.onnx", text), kernels=[kernel], **options)


@pytest.mark.parametrize(
    ("parameters", "signature", "fits"),
    [
        ("void* a, void* b", "a: T[*S] -> b: T[*S] where T in (fp16, fp32)", True),
        ("void* x, void* y", COPY.replace("fp32", "int32"), False),
        ("void* x, void* y", "x: fp32[M, N] -> y: fp32[M, N]", False),
        ("void* x, void* y", "x: fp32[N] -> y: fp32[4]", False),
        ("void* x, void* y, float a", "x: fp32[N], a: float -> y: fp32[N]", False),
    ],
)
def test_a_library_of_another_signature(tmp_path, capfd, twice, parameters, signature, fits):
    bundle = operator_bundle(tmp_path, twice)
    other = export_library(tmp_path / "other.so", plain(parameters, signature))
    trtmc.export(bundle, tmp_path / "out", kernels={"Twice": other})
    warning = f"the engine passes it float32[8], float32[8], but its signature is {signature}"
    assert (warning not in capfd.readouterr().err) == fits
    with kernel_scope({"Twice": other}), contextlib.suppress(*[TrtmcError] * bool(why_no_gpu())):
        Engine.load(bundle)
    assert (warning not in capfd.readouterr().err) == fits


def test_a_library_for_another_gpu(tmp_path, capfd, twice):
    bundle = Bundle(operator_bundle(tmp_path, twice))
    gpu = Gpu("GPU A", str(own_architecture() / 10))
    plans = {bundle.manifest.engines[0].file: bundle.engine(0)}
    write_bundle(tmp_path / "tied", dataclasses.replace(bundle.manifest, gpu=gpu), plans)
    for architecture, fits in ((own_architecture(), True), (other_architecture(), False)):
        library = export_library(tmp_path / f"{fits}.so", plain(architectures=architecture))
        trtmc.export(tmp_path / "tied", tmp_path / str(fits), kernels={"Twice": library})
        assert ("but the engine is for GPU A" not in capfd.readouterr().err) == fits


@pytest.mark.parametrize(
    ("declared", "warning"), [("int32[8]", "as int32[8]"), ("float[9]", "as float32[9]")]
)
def test_a_model_that_declares_another_output(tmp_path, capfd, twice, declared, warning):
    operator_bundle(tmp_path, twice, declared="float[N]")
    assert "model declares" not in capfd.readouterr().err
    operator_bundle(tmp_path, twice, declared=declared)
    assert f"declares 'y' {warning}, but Twice makes it float32[8]" in capfd.readouterr().err


@pytest.mark.parametrize(("given", "declared"), [("float16", "float16"), ("float", "int32")])
def test_cast_serves_a_custom_operator(tmp_path, twice, given, declared):
    bundle = operator_bundle(tmp_path, twice, f"{given}[8]", f"{declared}[8]", cast=True)
    assert Bundle(bundle).manifest.engines[0].outputs == {"y": f"{declared}[8]"}
    x = np.arange(8, dtype="f" if given == "float" else given)
    assert_same(load_engine(bundle).run({"x": x})["y"], (2 * x).astype(declared))


def test_an_embedded_library_whose_own_signature_differs(tmp_path, capfd):
    module = plain("void* x, void* y", COPY.replace("fp32", "int32"))
    kernel = trtmc.load_kernel(module, name="Other", signature=COPY)
    path = write_model(tmp_path / "m.onnx", "m (float[8] x) => (float[8] y) { y = mine.Other(x) }")
    build_bundle(path, kernels=[kernel], embed_kernels=True)
    assert "does not fit the kernel Other" in capfd.readouterr().err


ROWS = """import triton, triton.language as tl
{decorator}
@triton.jit
def k(x, y, N: tl.constexpr):
    tl.store(y + tl.arange(0, N), tl.load(x + tl.arange(0, N)))
"""


@pytest.mark.parametrize(
    ("decorator", "warning"),
    [
        ("", None),
        ("@triton.heuristics({'N': lambda a: 4})", "N in place of its @triton.heuristics"),
    ],
)
def test_a_triton_constant_fixes_its_dimension(tmp_path, capfd, decorator, warning):
    (script := tmp_path / "k.py").write_text(ROWS.format(decorator=decorator))
    launch = {"grid": 1, "architectures": own_architecture()}
    module = from_triton(script, signature=f"{COPY}  # rows", constants={"N": 8}, **launch)
    said = capfd.readouterr().err
    assert warning in said if warning else not said
    build(module, 8)
    with pytest.raises(SignatureError, match="it needs N == 8"):
        build(module, 16)
