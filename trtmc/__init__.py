"""Bring your own kernel for TensorRT."""

import importlib
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from trtmc._build.builder import build
    from trtmc._build.own_builder import finalize
    from trtmc._build.refitting import refit
    from trtmc._build.request import BuildRequest, Profile
    from trtmc._build.rewriter import rewrite
    from trtmc._bundle.folders import export
    from trtmc._check.checker import check
    from trtmc._tensorrt.engine_builder import EngineBuilder
    from trtmc.byok.kernel import Kernel, load_kernel
    from trtmc.errors import TrtmcError

__version__ = "0.1.0"
__all__ = [
    "BuildRequest",
    "EngineBuilder",
    "Kernel",
    "Profile",
    "TrtmcError",
    "build",
    "check",
    "export",
    "finalize",
    "load_kernel",
    "refit",
    "rewrite",
]

# Imported on first use, so that `import trtmc` and `trtmc --help` stay instant.
_HOMES = {
    "BuildRequest": "_build.request",
    "EngineBuilder": "_tensorrt.engine_builder",
    "Kernel": "byok.kernel",
    "Profile": "_build.request",
    "TrtmcError": "errors",
    "build": "_build.builder",
    "check": "_check.checker",
    "export": "_bundle.folders",
    "finalize": "_build.own_builder",
    "load_kernel": "byok.kernel",
    "refit": "_build.refitting",
    "rewrite": "_build.rewriter",
}
_MODULES = (
    *("autotune", "byok", "compile", "errors", "families", "graph", "kernels", "runtime"),
    "torch",
)


def __getattr__(name: str) -> Any:
    if name in _MODULES:
        return importlib.import_module(f"trtmc.{name}")
    if name == "cmake_prefix_path":
        return str(importlib.import_module("trtmc._base.packaged").packaged("include").parent)
    if name not in _HOMES:
        raise AttributeError(f"module 'trtmc' has no attribute {name!r}")
    return getattr(importlib.import_module(f"trtmc.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return [*globals(), *_HOMES]
