"""Where Bazel, or the GPU archive, puts what the tests use."""

import os
import subprocess
import sys
from pathlib import Path

import trtmc

ROOT = Path(__file__).parents[2]
FIXTURES = ROOT / "tests/fixtures"
PLUGIN = ROOT / "trtmc/lib/libtrtmc_byok_tvm_ffi.so"
IDENTITY = ROOT / "examples/identity_copy_kernel.so"
RESIDUAL_ADD = ROOT / "examples/residual_add.so"
LAYER_NORM = ROOT / "kernels/layer_norm/layer_norm.so"
FP8_GEMM = ROOT / "kernels/fp8_batched_gemm/fp8_batched_gemm.so"
TACTICS = ROOT / "tests/support/kernels/tactics.so"
VARIANTS = ROOT / "tests/support/kernels/variants.so"
CPU_KERNELS = ROOT / "tests/support/kernels/cpu_kernels.so"
CUDA_KERNELS = ROOT / "tests/support/kernels/cuda_kernels.so"
OFFSETS = {version: ROOT / f"tests/support/kernels/offset_v{version}.so" for version in (1, 2)}


def kernel(function, signature=None, library=CUDA_KERNELS):
    """One of tests/support/kernels/kernels.cc."""
    return trtmc.load_kernel(library, function, signature=signature)


def python(*arguments, status=0, cwd=None, env=None):
    """Runs a fresh process."""
    path = os.pathsep.join(map(os.path.abspath, sys.path))
    result = subprocess.run(
        [sys.executable, *map(str, arguments)],
        env=os.environ | {"PYTHONPATH": path, "HF_HUB_OFFLINE": "1"} | (env or {}),
        cwd=cwd,
        capture_output=True,
        encoding="utf-8",
        timeout=600,
        check=False,
    )
    assert result.returncode == status, result.stdout + result.stderr
    return result


def command(*arguments, **options):
    result = python("-m", "trtmc", *arguments, **options)
    assert "Traceback" not in result.stderr
    return result
