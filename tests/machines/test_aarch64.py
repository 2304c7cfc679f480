"""What the rules make for aarch64, run under qemu. No GPU of such a machine is at hand."""

import shutil
import subprocess

import pytest

import trtmc
from tests.support.deployed import stored_with
from tests.support.files import RESIDUAL_ADD, ROOT
from trtmc._base.elf import machine_of
from trtmc._base.packaged import packaged
from trtmc._library.device_code import architectures_in
from trtmc.errors import KernelError

BUILT = ROOT / "tests/machines/aarch64"
PLUGIN = BUILT / "plugin/libtrtmc_byok_tvm_ffi.so"
WAYS = ("cubin", "cutlass", "nvcc", "nvrtc", "triton")


def pinned(group, pattern):
    return next(ROOT.parent.glob(f"*trtmc_{group}/root/{pattern}"))


def tvm_ffi():
    return next(BUILT.glob("*/root/tvm_ffi/lib/libtvm_ffi.so"))


def emulated(program, *arguments, folders=None):
    folders = folders or [PLUGIN.parent, tvm_ffi().parent]
    path = ":".join(
        map(str, [*folders, pinned("gcc_aarch64", "lib/gcc/*/*/libstdc++.so.6").parent])
    )
    command = [pinned("qemu", "bin/qemu-*"), "-L", pinned("qemu", "*/sysroot")]
    command += ["-U", "XML_OUTPUT_FILE"]  # where doctest would report in place of printing
    command += ["-E", f"LD_LIBRARY_PATH={path}", BUILT / program, *arguments]
    result = subprocess.run(command, cwd=BUILT, capture_output=True, text=True, timeout=200)
    assert result.returncode == 0, result.stdout + result.stderr
    return result.stdout


def test_the_plugins_host_tests():
    assert "Status: SUCCESS" in emulated("tests/host/enqueue_test")


@pytest.mark.parametrize("way", WAYS)
def test_each_rules_library_loads(way):
    library = BUILT / f"examples/six_ways/axpy_{way}.so"
    assert machine_of(library) == "aarch64"
    emulated("examples/load_kernel", library, "run", "axpy")
    if way != "cutlass":  # which names its own
        found = {
            each.removeprefix("sm_").rstrip("af") for each in architectures_in(library.read_bytes())
        }
        assert found >= {"87", "90", "110", "121"}


def test_the_plugin_has_code_for_orin_and_ptx_for_thor():
    assert {"sm_87", "compute_100", "sm_120"} <= set(architectures_in(PLUGIN.read_bytes()))


def test_an_export_for_that_machine(tmp_path):
    packages = tmp_path / "packages"
    shutil.copytree(packaged("include").parent, packages / "trtmc")
    shutil.copytree(tvm_ffi().parents[1], packages / "tvm_ffi")
    (packages / "trtmc/lib" / PLUGIN.name).unlink()
    shutil.copy(PLUGIN, packages / "trtmc/lib")
    bundle = stored_with(tmp_path / "b", {"add": (RESIDUAL_ADD, "run")})
    with pytest.raises(KernelError, match="add is for x86_64, but the plugin is for aarch64"):
        trtmc.export(bundle, tmp_path / "f", target_packages=packages)
    kernels = {"add": BUILT / "examples/six_ways/axpy_nvcc.so"}
    folder = trtmc.export(bundle, tmp_path / "f", kernels=kernels, target_packages=packages)
    assert {machine_of(each) for each in folder.rglob("*.so")} == {"aarch64"}
    library = next(folder.glob("kernels/*/*.so"))
    emulated("examples/load_kernel", library, "run", "add", folders=[folder / "lib"])
