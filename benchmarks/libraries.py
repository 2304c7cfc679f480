"""Where Bazel, or the GPU archive, puts the libraries that the benchmarks load."""

from pathlib import Path

ROOT = Path(__file__).parents[1]
IDENTITY = ROOT / "examples/identity_copy_kernel.so"
RESIDUAL_ADD = ROOT / "examples/residual_add.so"
DISPATCH_TOKENS = ROOT / "examples/dispatch_tokens.so"
COMBINE_TOKENS = ROOT / "examples/combine_tokens.so"
MINIMAL_PLUGIN = ROOT / "benchmarks/minimal_plugin.so"
