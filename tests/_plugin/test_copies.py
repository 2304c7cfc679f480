"""Several copies of the plugin and of tvm-ffi in one process. None needs TensorRT or a GPU."""

import pytest

import trtmc
from tests.support.deployed import stored_with
from tests.support.files import CPU_KERNELS, OFFSETS, PLUGIN, python
from trtmc._tensorrt.plugin_in_plan import library_for_plan

OPENING = f"""
import ctypes, sys
def opened(path):
    library = ctypes.CDLL(path)
    library.trtmc_take_error.restype = ctypes.c_char_p
    return library
folders = [each + "/lib/{PLUGIN.name}" for each in sys.argv[1:]]
KERNELS = {str(CPU_KERNELS)!r}
"""


@pytest.fixture(scope="module")
def folders(tmp_path_factory):
    home = tmp_path_factory.mktemp("folders")
    return [
        trtmc.export(
            stored_with(home / "b", {"add": (library, "run")}, {"id": f"engine{version}"}),
            home / f"v{version}",
        )
        for version, library in OFFSETS.items()
    ]


def run(program, *arguments):
    python("-c", OPENING + program, *arguments)


def test_the_first_copy_serves_all_and_has_each_folders_kernels(folders):
    program = """
first = opened(folders[0])
has = lambda engine: first.trtmc_engine_has_kernel(b"add", engine)
assert (has(b"engine1"), has(b"engine2")) == (1, 0)
second = opened(folders[1])
assert (has(b"engine1"), has(b"engine2"), has(b"engine3")) == (1, 1, 0)
assert second.trtmc_load_byok_kernel(KERNELS.encode(), b"copy", b"k") == 0
assert first.trtmc_is_kernel_loaded(b"k")
assert first.trtmc_load_byok_kernel(KERNELS.encode(), b"axpy", b"k") == -1
assert b"is bound to 'copy'" in second.trtmc_take_error()
"""
    run(program, *folders)


def test_python_binds_kernels_in_a_copy_that_is_open_already(folders):
    program = """
first = opened(folders[0])
import trtmc
trtmc.load_kernel(KERNELS, "axpy", name="k")
assert first.trtmc_is_kernel_loaded(b"k")
assert open("/proc/self/maps").read().count("tvm_ffi/lib/libtvm_ffi.so") == 0
"""
    run(program, folders[0])


def test_pythons_tvm_ffi_loads_after_a_folders_and_kernels_keep_the_plugins(folders):
    program = f"""
first = opened(folders[0])
assert first.trtmc_load_byok_kernel({bytes(OFFSETS[1])!r}, b"run", b"before") == 0
import tvm_ffi
assert list(tvm_ffi.Array([1, 2])) == [1, 2]
import numpy, pytest, trtmc
from tests.support.host import run_kernel
kernel = trtmc.load_kernel(KERNELS, "describe", signature="x: fp32[N] -> y: fp32[N]")
with pytest.raises(Exception, match="stream 4096"):
    run_kernel(3, kernel, {{"x": numpy.ones(2, "f")}}, stream=4096)
"""
    run(program, folders[0])


def test_the_library_in_a_plan_brings_all_it_needs(tmp_path):
    trtmc.load_kernel(CPU_KERNELS, "axpy", name="first")
    trtmc.load_kernel(CPU_KERNELS, "reverse", name="second")
    for engine in "ab":
        (tmp_path / engine).write_bytes(library_for_plan(engine, ["first", "second"]))
    program = f"""
for each in sys.argv[1:]:
    ctypes.CDLL(each)
plugin = opened("{PLUGIN.name}")
has = plugin.trtmc_engine_has_kernel
found = [has(k, e) for k in (b"first", b"second") for e in (b"a", b"b", b"c")]
assert found == [1, 1, 0] * 2, plugin.trtmc_take_error()
files = {{line.split()[4] for line in open("/proc/self/maps") if "memfd:trtmc" in line}}
assert len(files) == 3  # tvm-ffi, the plugin and the kernels, each once
"""
    run(program, tmp_path / "a", tmp_path / "b")
