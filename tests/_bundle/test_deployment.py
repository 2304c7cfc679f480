"""Two versions of a model, whose kernels have one name, in bundles, folders and a C++ host."""

import os
import shutil
import subprocess
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest

import trtmc
from tests.support import gpt2
from tests.support.deployed import triton_reads
from tests.support.engines import need_builder, need_gpu
from tests.support.files import OFFSETS, RESIDUAL_ADD, ROOT, command, python
from tests.support.onnx_models import write_model
from tests.support.registering import WAYS
from trtmc import graph
from trtmc._bundle.bundle import Bundle
from trtmc._tensorrt.adapter import load_tensorrt
from trtmc.byok import add_kernel, kernel_scope
from trtmc.errors import KernelError
from trtmc.runtime import Engine, TextGenerator

MODEL = "model (float[N, 8] x) => (float[N, 8] y) { a = Relu(x) b = mine.offset(a) y = Mul(b, x) }"
X = np.random.default_rng(0).standard_normal((37, 8), np.float32)


def expected(version):
    return (np.maximum(X, 0) + version) * X


def build_versions(folder):
    need_builder()
    model = write_model(folder / "model.onnx", MODEL)

    def build(version):
        library = shutil.copyfile(OFFSETS[version], folder / f"gone_{version}.so")
        flags = ["--byok-library", library, "--byok-function", "run", "--byok-name", "offset"]
        flags += ["--min-shapes", "x:1x8", "--max-shapes", "x:64x8", "--optimization-level", 0]
        command("build", model, "-o", folder / f"v{version}.bundle", "--embed-kernels", *flags)
        library.unlink()
        return folder / f"v{version}.bundle"

    with ThreadPoolExecutor() as pool:
        return dict(zip(OFFSETS, pool.map(build, OFFSETS), strict=True))


@pytest.fixture(scope="module")
def bundles(tmp_path_factory):
    return build_versions(tmp_path_factory.mktemp("versions"))


def run_plain_host(folder, plans, kernels, status=0):
    need_gpu()
    if not load_tensorrt().version.startswith("8.6"):
        pytest.skip("The plain host is written for TensorRT 8.6")
    mapped = {each.split()[-1] for each in Path("/proc/self/maps").read_text().splitlines()}
    (tensorrt,) = (each for each in mapped if "/libnvinfer.so" in each)
    X.tofile(folder / "x")
    arguments = [tensorrt, folder / "lib/libtrtmc_byok_tvm_ffi.so", folder / "x", *X.shape, *plans]
    passed = ("LD_LIBRARY_PATH", "CUDA_VISIBLE_DEVICES")  # for the driver
    result = subprocess.run(
        [ROOT / "tests/host/plain_host", *map(str, arguments)],
        env={n: os.environ[n] for n in passed if n in os.environ} | {"TRTMC_KERNELS": str(kernels)},
        capture_output=True,
        text=True,
        timeout=120,
    )
    assert result.returncode == status, result.stderr
    return result


def output_of(plan):
    return np.fromfile(f"{plan}.out", np.float32).reshape(X.shape)


def test_two_versions_run_side_by_side(bundles):
    with pytest.raises(KernelError, match="trust_kernels=True"):
        Engine.load(bundles[1])
    need_gpu()
    engines = [(v, Engine.load(path, trust_kernels=True)) for v, path in bundles.items()]
    with kernel_scope({"offset": OFFSETS[2]}):
        engines.append((2, Engine.load(bundles[1], trust_kernels=True)))
        engines.append((2, Engine(Bundle(bundles[1]).engine(0))))
    with ThreadPoolExecutor(4) as pool:
        for version, y in pool.map(lambda e: (e[0], e[1].run({"x": X})["y"]), engines * 8):
            np.testing.assert_allclose(y, expected(version), rtol=1e-6)


def test_a_moved_folder_runs_with_no_python(bundles, tmp_path):
    command("export", bundles[2], tmp_path / "folder")
    folder = (tmp_path / "folder").rename(tmp_path / "moved elsewhere")
    mapped = run_plain_host(folder, [folder / "model.plan"], "").stdout
    assert "libpython" not in mapped and f"{folder}/lib/libtvm_ffi.so" in mapped
    from_python = Engine.load(folder, trust_kernels=True).run({"x": X})["y"]
    np.testing.assert_array_equal(output_of(folder / "model.plan"), from_python)
    np.testing.assert_allclose(from_python, expected(2), rtol=1e-6)

    other = trtmc.export(bundles[1], tmp_path / "other")
    refused = run_plain_host(other, [folder / "model.plan"], other, status=1).stderr
    assert "[logger] kernel 'offset': it is not loaded" in refused

    np.savez(tmp_path / "in.npz", x=X)
    tensors = ["--inputs", tmp_path / "in.npz", "--outputs", tmp_path / "out.npz"]
    command("run", folder, "--trust-kernels", "--runtime-root", folder / "lib", *tensors)
    np.testing.assert_array_equal(np.load(tmp_path / "out.npz")["y"], from_python)


def test_a_plain_host_runs_both_versions_of_a_repository(bundles, tmp_path):
    for version, path in bundles.items():
        model = {"model_name": "model", "model_version": version}
        trtmc.export(path, tmp_path / "models", triton=True, **model)
    _, tensors = triton_reads(tmp_path / "models/model/config.pbtxt")
    assert tensors == {"x": ("TYPE_FP32", [-1, 8]), "y": ("TYPE_FP32", [-1, 8])}
    plans = {version: tmp_path / f"models/model/{version}/model.plan" for version in bundles}
    run_plain_host(plans[1].parent, plans.values(), tmp_path / "models")
    assert Bundle(bundles[1]).manifest.engines[0].ports is not None
    for version, plan in plans.items():
        np.testing.assert_allclose(output_of(plan), expected(version), rtol=1e-6)


def test_text_from_a_bundle_that_holds_its_kernel_and_from_its_folder(tmp_path):
    need_builder()
    kernel = trtmc.load_kernel(RESIDUAL_ADD, name="deployed.add")
    gpt2.write_checkpoint(tmp_path / "model", n_embd=768, n_inner=64, n_layer=1)

    def swap(network, _):
        for add in graph.layers(network, "h.*.residual"):
            inputs = [add.get_input(0), add.get_input(1)]
            graph.replace(network, inputs=inputs, outputs=[add.get_output(0)], kernel=kernel)

    options = {"precision": "fp16", "optimization_level": 0, "embed_kernels": True}
    trtmc.build(
        trtmc.BuildRequest(tmp_path / "model", tmp_path / "b", graph_transform=swap, **options)
    )
    folder = trtmc.export(tmp_path / "b", tmp_path / "folder")
    need_gpu()
    tokens = TextGenerator(tmp_path / "b").generate("Hello", max_new_tokens=8).token_ids
    for path in (tmp_path / "b", folder):
        shown = command("run", path, "--trust-kernels", "--prompt", "Hello", "--max-new-tokens", 8)
        assert f'"token_ids": {tokens}' in shown.stdout


def test_a_kernel_that_is_not_loaded_cannot_be_embedded(tmp_path):
    need_builder()

    def extend(network, _):
        specs = [{"dims": "same_as_input_0", "dtype": "float32"}]
        inputs = [network.get_input(0)]
        (z,) = add_kernel(network, kernel_name="never.loaded", inputs=inputs, output_specs=specs)
        network.mark_output(z)

    model = write_model(tmp_path / "m.onnx", "m (float[4] x) => (float[4] y) { y = Relu(x) }")
    with pytest.raises(KernelError, match=r"never\.loaded cannot be embedded"):
        trtmc.build(
            trtmc.BuildRequest(model, tmp_path / "b", graph_transform=extend, embed_kernels=True)
        )


@pytest.mark.parametrize("steps", WAYS)
def test_each_way_into_the_registry(steps):
    python("-m", "tests.support.registering", load_tensorrt().module.__name__, *steps.split())
