"""Compiles a kernel that lies in a PyTorch extension, beside host code that is not needed."""

import dataclasses
import importlib.util
import re
from collections.abc import Iterable
from pathlib import Path

from trtmc._base.packaged import find_installed
from trtmc.compile.options import CudaOptions
from trtmc.compile.sources import Source
from trtmc.errors import CompileError

_PREFIXES = ("ATen/", "c10/", "THC/", "torch/")
# As torch.utils.cpp_extension compiles: CUDA's operators for half would clash with torch's.
_DEFINES = (
    "__CUDA_NO_HALF_OPERATORS__",
    "__CUDA_NO_HALF_CONVERSIONS__",
    "__CUDA_NO_HALF2_OPERATORS__",
    "__CUDA_NO_BFLOAT16_CONVERSIONS__",
    "TORCH_EXTENSION_NAME=extension",
    "C10_CUDA_NO_CMAKE_CONFIGURE_FILE",  # which a torch without CUDA lacks
)
_NO_CODE = re.compile(
    rb"""//[^\n]*|/\*.*?\*/|"(?:\\.|[^"\\\n])*"|'(?:\\.|[^'\\\n])'|^[ \t]*#(?:\\\r?\n|[^\n])*""",
    re.DOTALL | re.MULTILINE,
)
_SCOPE = re.compile(rb"\b(?:namespace[\s\w:]*|extern\s*)$")
_FOR_TORCH = re.compile(rb"\bTensor(?:List)?\b.*\)\s*$", re.DOTALL)
_BINDINGS = re.compile(rb"\s*(?:PYBIND11_MODULE|TORCH_LIBRARY\w*)\s*\(")
_FOR_DEVICE = re.compile(rb"__global__|__device__|DEVICE")


def torch_header_among(names: Iterable[str]) -> str | None:
    return min((each for each in names if each.startswith(_PREFIXES)), default=None)


def with_torch_headers(options: CudaOptions, header: str) -> CudaOptions:
    """Adds the installed torch's headers to the options. torch is not imported."""
    spec = importlib.util.find_spec("torch")
    package = Path(spec.origin).parent if spec and spec.origin else None
    # conda's torch has them in its prefix.
    places = [each / "include" for each in (package, *package.parents[3:4])] if package else []
    if (
        include := next((each for each in places if (each / "ATen/ATen.h").exists()), None)
    ) is None:
        raise CompileError(
            f"the source includes {header}, and torch's headers are not installed; run: pip "
            "install torch, or move the __global__ function to a file of its own"
        )
    folders = [
        Path(__file__).with_name("torch_stand_ins"),
        include,
        include / "torch/csrc/api/include",
    ]
    folders += filter(None, [find_installed("nvidia/cu13/include/cusparse.h")])
    includes = (str(each.parent if each.suffix == ".h" else each) for each in folders)
    return dataclasses.replace(
        options,
        includes=(*options.includes, *includes),
        defines=(*_DEFINES, *options.defines),
        options=("--expt-relaxed-constexpr", "--diag-suppress=177", *options.options),
    )


def _blank(text: bytes) -> bytes:
    return re.sub(rb"[^\n]", b" ", text)


def without_host_functions(source: Source) -> Source:
    """Empties the functions that take or return a tensor, and drops the bindings. Lines stay.

    They are often written for an older torch, and would instantiate every other kernel.
    """
    code = _NO_CODE.sub(lambda found: _blank(found[0]), source.text)
    pieces, copied = [], 0
    start = opening = depth = 0  # of the declaration, of its body, and of braces inside namespaces
    for mark in re.finditer(rb"[{};]", code):
        if mark[0] == b"{" and (depth or not _SCOPE.search(code[start : mark.start()])):
            opening = opening if depth else mark.start()
            depth += 1
        elif mark[0] == b"}" and depth > 1:
            depth -= 1
        elif mark[0] == b"}" and depth:
            head, depth = code[start:opening], 0
            if bindings := _BINDINGS.match(head):
                first = start + len(bindings[0]) - len(bindings[0].lstrip())
                pieces += [source.text[copied:first], _blank(code[first : mark.end()])]
                copied = mark.end()
            elif _FOR_TORCH.search(head) and not _FOR_DEVICE.search(head):
                body = _blank(code[opening : mark.end()])
                pieces += [source.text[copied:opening], b"{ throw 0; }", body]
                copied = mark.end()
        if depth == 0:
            start = mark.end()
    return Source(source.name, b"".join([*pieces, source.text[copied:]]))
