"""The CMake example, with an exported folder as its package. tests/workspace tries the wheel."""

import os
import shutil
import subprocess

import numpy as np

import trtmc
from tests.support import manual
from tests.support.engines import need_builder, need_gpu
from tests.support.files import IDENTITY, ROOT, command
from tests.support.onnx_models import build_bundle, write_model
from trtmc._base.packaged import find_installed, tvm_ffi_folder
from trtmc._library.kernel_library import read_library
from trtmc._signature.parser import parse_signature
from trtmc.compile import load_module


def program(name, folder):
    return find_installed(f"{folder}/{name}") or shutil.which(name)


def test_the_version_is_the_packages():
    text = (ROOT / "trtmc/lib/cmake/trtmc/trtmcConfigVersion.cmake").read_text()
    assert f"set(PACKAGE_VERSION {trtmc.__version__})" in text
    assert os.path.isfile(f"{trtmc.cmake_prefix_path}/lib/cmake/trtmc/trtmcConfig.cmake")


def test_it_builds_installs_and_passes_its_tests(tmp_path):
    need_builder()
    model = write_model(tmp_path / "m.onnx", "m (float[9] x) => (float[9] y) { y = mine.same(x) }")
    kernels = [trtmc.load_kernel(IDENTITY, name="same")]
    options = {"kernels": kernels, "embed_kernels": True, "optimization_level": 0}
    trtmc.build(trtmc.BuildRequest(model, tmp_path / "bundle", **options))
    folder = trtmc.export(tmp_path / "bundle", tmp_path / "exported folder")
    variables = os.environ | manual.with_command(tmp_path) | {"PYTHONPATH": ""}

    def run(*words):
        result = subprocess.run(words, cwd=tmp_path, env=variables, capture_output=True, text=True)
        assert result.returncode == 0, result.stdout + result.stderr
        return result.stdout

    cmake, ctest = (program(name, "cmake/data/bin") for name in ("cmake", "ctest"))
    settings = [f"-DCMAKE_PREFIX_PATH={folder}", f"-DCMAKE_MAKE_PROGRAM={program('ninja', 'bin')}"]
    run(cmake, "-S", ROOT / "examples/cmake", "-B", "build", "-GNinja", *settings)
    run(cmake, "--build", "build")
    assert "100% tests passed" in run(ctest, "--test-dir", "build", "--no-tests=error")
    run(cmake, "--install", "build", "--prefix", "installed")
    assert run("installed/bin/load_folder", folder, folder).count("are loaded") == 2

    need_gpu()
    np.savez(tmp_path / "in.npz", x=np.arange(9, dtype=np.float32))
    flags = ["--byok-library", "installed/lib/identity_copy_kernel.so", "--byok-function", "run"]
    flags += ["--byok-name", "same", "--inputs", "in.npz", "--outputs", "out.npz"]
    command("run", "bundle", "--runtime-root", "installed/lib", *flags, cwd=tmp_path)
    assert np.load(tmp_path / "out.npz")["y"].tolist() == list(range(9))


def test_a_signature_passes_through_whole(tmp_path):
    signature = "x: fp32[N], s: str = '#;$<a>' -> y: fp32[N]  # a thread's share\n"
    signature += "where N % 8 == 0; call(x, y)"
    (tmp_path / "k.cu").write_text("__global__ void k(const float* x, float* y) { *y = *x; }")
    (tmp_path / "CMakeLists.txt").write_text(
        f"""cmake_minimum_required(VERSION 3.21)
        project(p CXX)
        find_package(trtmc REQUIRED)
        trtmc_add_kernel_library(k SOURCES k.cu ARCHITECTURES 90 OPTIONS --grid 1 --block 1
            SIGNATURE "{signature}")"""
    )
    need_builder()
    model = write_model(tmp_path / "m.onnx", "m (float[9] x) => (float[9] y) { y = Neg(x) }")
    folder = trtmc.export(build_bundle(model), tmp_path / "package")
    variables = os.environ | manual.with_command(tmp_path) | {"PYTHONPATH": ""}
    settings = [f"-DCMAKE_PREFIX_PATH={folder}", f"-DCMAKE_MAKE_PROGRAM={program('ninja', 'bin')}"]
    for words in (["-S", ".", "-B", "build", "-GNinja", *settings], ["--build", "build"]):
        cmake = program("cmake", "cmake/data/bin")
        subprocess.run([cmake, *words], cwd=tmp_path, env=variables, check=True)
    found = parse_signature(load_module(tmp_path / "build/k.so").signatures["run"])
    assert found.scalars[0].default == "#;$<a>"
    assert [each.text for each in found.conditions] == ["N % 8 == 0"]


def test_a_kernel_of_two_launches(tmp_path):
    (tmp_path / "CMakeLists.txt").write_text(f"""cmake_minimum_required(VERSION 3.21)
project(p NONE)
set(CMAKE_FIND_LIBRARY_PREFIXES lib)
set(CMAKE_FIND_LIBRARY_SUFFIXES .so)
find_package(trtmc REQUIRED)
trtmc_add_kernel_library(mean SOURCES "{ROOT}/tests/compile/sources/split_sum.cu" ARCHITECTURES 90
  SIGNATURE "x: fp32[M, N], by: list[float] -> y: fp32[M] workspace sums: fp32[M] zeroed sums"
  LAUNCHES "add_up<<<M, N>>>(x, sums, N)" "finish<<<M, 1>>>(sums, y, by[0] / N)")""")
    variables = os.environ | manual.with_command(tmp_path) | {"PYTHONPATH": ""}
    cmake, ninja = program("cmake", "cmake/data/bin"), program("ninja", "bin")
    settings = [f"-DCMAKE_PREFIX_PATH={trtmc.cmake_prefix_path}", f"-DCMAKE_MAKE_PROGRAM={ninja}"]
    settings += [f"-DTRTMC_TVM_FFI={tvm_ffi_folder()}/lib/libtvm_ffi.so"]
    for words in (["-S", ".", "-B", "build", "-GNinja", *settings], ["--build", "build"]):
        subprocess.run([cmake, *words], cwd=tmp_path, env=variables, check=True)
    launches = read_library(tmp_path / "build/mean.so").launches["run"]
    assert [str(each.block[0]) for each in launches] == ["N", "1"]
