"""A real Triton Inference Server reads our model repositories. It opens no port.

This build has no backend for TensorRT, so one that does nothing stands in its place.
"""

import re
import shutil
import subprocess

import pytest

import trtmc
from tests.support.deployed import stored_with, triton_reads
from tests.support.files import RESIDUAL_ADD, ROOT, command
from trtmc._base.packaged import find_installed
from trtmc._bundle.bundle import Port
from trtmc.errors import BundleError

BATCHED = [Port("x", True, "bfloat16", [-1, -1, 3]), Port("y", False, "bool", [-1])]
OTHERS = [Port("a", True, "float32", []), Port("n", True, "int64", [2], is_shape=True)]


def bundle(folder, ports):
    return stored_with(folder / "m.bundle", {"add": (RESIDUAL_ADD, "run")}, {"ports": ports})


def verdict(repository):
    """Returns the model's line in the table that the server prints as it starts."""
    # With no GPU, the server would refuse a TensorRT model before it came to the rest.
    for config in repository.glob("*/config.pbtxt"):
        config.write_text(config.read_text() + "instance_group { kind: KIND_CPU }\n")
    server = find_installed("pytriton/tritonserver/bin/tritonserver")
    flags = [f"--allow-{each}=false" for each in ("http", "grpc", "metrics")]
    flags += [f"--model-repository={repository}", f"--backend-directory={repository.parent}"]
    (repository.parent / "tensorrt").mkdir()
    backend = repository.parent / "tensorrt/libtriton_tensorrt.so"
    shutil.copy(ROOT / "tests/host/idle_backend.so", backend)
    with subprocess.Popen([server, *flags], stderr=subprocess.PIPE, text=True) as process:
        try:
            return next(line for line in process.stderr if re.match(r"\| m +\|", line))
        finally:
            process.kill()


def test_every_kind_of_tensor(tmp_path):
    shown = command("export", bundle(tmp_path, BATCHED + OTHERS), tmp_path / "models", "--triton")
    assert "'a' is a scalar" in shown.stderr and "--scalars-as-vectors" in shown.stderr
    assert "| READY" in verdict(tmp_path / "models")


def test_a_batch_axis(tmp_path):
    flags = "--triton", "--max-batch-size", 8
    command("export", bundle(tmp_path, BATCHED), tmp_path / "models", *flags)
    config, tensors = triton_reads(tmp_path / "models/m/config.pbtxt")
    assert config.max_batch_size == 8 and config.HasField("dynamic_batching")
    assert tensors == {"x": ("TYPE_BF16", [-1, 3]), "y": ("TYPE_BOOL", [1])}
    assert "| READY" in verdict(tmp_path / "models")


def test_the_server_does_refuse_a_bad_config(tmp_path):
    trtmc.export(bundle(tmp_path, BATCHED + OTHERS), tmp_path / "models", triton=True)
    for config in tmp_path.glob("models/*/config.pbtxt"):
        config.write_text(config.read_text().replace("dims: [1]", "dims: [1] reshape {}"))
    assert "cannot have empty reshape" in verdict(tmp_path / "models")


@pytest.mark.parametrize("port", OTHERS, ids=lambda each: each.name)
def test_a_tensor_with_no_batch_axis(tmp_path, port):
    with pytest.raises(BundleError, match=f"'{port.name}' .* its first axis is no batch"):
        trtmc.export(
            bundle(tmp_path, [*BATCHED, port]), tmp_path / "r", triton=True, max_batch_size=2
        )
