"""The plugin in the real registry of TensorRT 10 or 11. Their lean runtimes need no GPU for it."""

import json

import pytest
import tensorrt_lean as trt

from tests.support.files import IDENTITY, PLUGIN, python
from tests.support.registering import WAYS
from trtmc._base.packaged import find_installed, tvm_ffi_folder
from trtmc._tensorrt.adapter import TensorRT
from trtmc.byok import load_byok_kernel

SPEC = {"num_inputs": 1, "num_outputs": 2, "workspace_bytes": 0}
SPEC["outputs"] = [{"dims": [3], "dtype": "half"}] * 2


def create(spec):
    load_byok_kernel(IDENTITY, "run", "identity")
    return TensorRT(trt).create_plugin("layer", {"kernel_name": "identity", "shape_spec": spec})


def test_tensorrt_calls_the_plugin_through_its_own_interfaces():
    plugin = create(json.dumps(SPEC))
    core, build = (
        plugin.get_capability_interface(each)
        for each in (trt.PluginCapabilityType.CORE, trt.PluginCapabilityType.BUILD)
    )
    assert (core.plugin_name, core.plugin_version, core.plugin_namespace) == (
        "TvmFfiKernel",
        "1",
        "",
    )
    assert (build.num_outputs, build.metadata_string) == (2, "identity")


def test_a_bad_contract_is_reported_and_gives_no_null(capfd):
    assert create("{") is not None
    assert "kernel 'identity': shape_spec" in capfd.readouterr().err


@pytest.mark.parametrize("steps", WAYS)
def test_each_way_into_the_registry(steps):
    python("-m", "tests.support.registering", "tensorrt_lean", *steps.split())


def test_a_host_that_is_no_python_opens_the_plugin_first():
    """A library that is preloaded starts before Python does."""
    folders = find_installed("tensorrt_lean_libs"), tvm_ffi_folder() / "lib"
    env = {"LD_PRELOAD": str(PLUGIN), "LD_LIBRARY_PATH": ":".join(map(str, folders))}
    program = (
        "import tensorrt_lean as t; print([c.name for c in t.get_plugin_registry().all_creators])"
    )
    assert "TvmFfiKernel" in python("-c", program, env=env).stdout
